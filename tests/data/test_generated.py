import numpy as np
import pytest

from scratchnet.data.generated import generated_digits


@pytest.mark.parametrize("count", [1, 7, 25, np.int64(40)])
def test_any_count_gives_uint8_images_with_balanced_labels(count):
    digits = generated_digits(count)
    assert (digits.images.shape, digits.images.dtype) == ((count, 28, 28, 1), np.uint8)
    assert (digits.labels.shape, digits.labels.dtype) == ((count,), np.int64)
    assert digits.ids is None
    per_class = np.bincount(digits.labels, minlength=10)
    assert len(per_class) == 10
    assert np.ptp(per_class) <= 1


@pytest.mark.parametrize("count", [0, -3, 2.5, "10", None, True])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match=f"count must be .* got {count!r}"):
        generated_digits(count)


def test_the_seed_decides_the_images_and_their_order():
    first, again, other = (generated_digits(50, seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.images, again.images)
    np.testing.assert_array_equal(first.labels, again.labels)
    assert not np.array_equal(first.images, other.images)
    assert not np.array_equal(first.labels, other.labels)


def test_every_image_is_a_different_thin_centred_digit(monkeypatch):
    monkeypatch.setattr("scratchnet.data.generated.CHUNK", 8)  # several chunks per outline, the last one partial
    images = generated_digits(400).images[..., 0]
    assert len(np.unique(images, axis=0)) == 400

    inked = images > 0
    assert np.all((inked.mean(axis=(1, 2)) > 0.03) & (inked.mean(axis=(1, 2)) < 0.35))
    long_side = np.maximum(inked.any(axis=1).sum(axis=1), inked.any(axis=2).sum(axis=1))
    assert np.all((long_side >= 17) & (long_side <= 22))
    for axis in (1, 2):
        profile = images.sum(axis=axis)  # (N, 28)
        np.testing.assert_allclose(profile @ np.arange(28) / profile.sum(axis=1), 14, atol=2.5)


def test_labels_match_the_shapes():
    """The nearest class mean names most digits of another seed; chance is 10%."""
    train, test = generated_digits(1000, seed=0), generated_digits(300, seed=1)
    means = np.stack([train.images[train.labels == digit].mean(axis=0) for digit in range(10)])
    distances = ((test.images[:, None] - means) ** 2).sum(axis=(2, 3, 4))  # (N, 10)
    assert np.mean(distances.argmin(axis=1) == test.labels) > 0.7
