"""How a model's training images decide the preparation of its pictures."""

import numpy as np
import pytest
from competitions import day_or_night, disc, photo
from helpers import SPARSE
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import scratchnet as sn
from scratchnet import layers
from scratchnet.pixels import pixel_style, preparation

DIGITS = sn.data.generated_digits(60).images


def images_of(draw):
    rng = np.random.default_rng(0)
    return np.stack([np.atleast_3d(draw(index % 3, rng)) for index in range(30)])


def fitted(x, style=None):
    model = sn.Sequential([layers.Flatten(), layers.Dense(2, "softmax")])
    model.compile("sgd", SPARSE)
    model.pixel_style = style
    model.fit(x, np.arange(len(x)) % 2, verbose=0)
    return model


@pytest.fixture
def read(tmp_path):
    def read(picture, model):
        picture.save(tmp_path / "a.png")
        model.save(tmp_path / "model.npz")
        model = sn.load_model(tmp_path / "model.npz")
        return sn.data.read_for_model([tmp_path / "a.png"], model.input_shape, model.pixel_style).images[0]

    return read


def drawing():
    return ImageOps.expand(Image.fromarray(255 - DIGITS[0, ..., 0]).resize((140, 140)), (70, 5, 10, 30), 255)


@pytest.mark.parametrize(
    ("images", "kind"),
    [
        (DIGITS, "digits"),
        (255 - DIGITS.repeat(3, axis=-1), "digits"),
        (DIGITS * np.array([1, 0, 0]), "photos"),  # colour, place, strength or size could be what tells the classes
        (np.concatenate([DIGITS, np.roll(DIGITS, 4, axis=2)]), "photos"),
        (np.concatenate([DIGITS, DIGITS // 2]), "photos"),
        (np.concatenate([DIGITS, np.pad(DIGITS[:, ::2, ::2], ((0, 0), (7, 7), (7, 7), (0, 0)))]), "photos"),
        (images_of(disc), "photos"),
        (images_of(disc).min(axis=-1), "photos"),
    ],
)
def test_only_images_that_cropping_would_not_change_are_digits(images, kind):
    assert preparation(pixel_style(images)).pictures == kind


CHANGES = {
    "-1 to 1": lambda x: x / 127.5 - 1,
    "standardised": lambda x: (x / 255 - 0.13) / 0.31,
    "dark on light": lambda x: 255 - x,
    "flat rows": lambda x: x.reshape(*x.shape[:-3], -1) / 255,
    "no channel axis": lambda x: x[..., 0] / 255,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_drawing_gets_the_training_range(read, change):
    assert_allclose(read(drawing(), fitted(change(DIGITS))), change(read(drawing(), fitted(DIGITS))), atol=1e-5)


@pytest.mark.parametrize("change", [lambda x: x, lambda x: x / 255, lambda x: x / 127.5 - 1])
@pytest.mark.parametrize("draw", [photo, disc, day_or_night])
def test_a_photo_gets_the_training_range_and_is_never_inverted(read, draw, change):
    model = fitted(change(images := images_of(draw)))
    for image in images[:3]:
        assert_allclose(read(Image.fromarray(image.squeeze()), model), change(image), atol=1e-6)


def test_dark_training_photos_do_not_darken_a_picture(read):
    images = images_of(photo) // 4
    assert_array_equal(read(Image.fromarray(images[0]), fitted(images)), images[0])


def test_an_unknown_range_is_refused_until_it_is_set_and_fit_keeps_the_choice(read):
    images = images_of(photo)
    with pytest.raises(ValueError, match=r'model\.pixel_style = .*"range"'):
        read(Image.fromarray(images[0]), fitted(images / 51 - 2))
    assert_allclose(
        read(Image.fromarray(images[0]), fitted(images / 51 - 2, {"range": (-2, 3)})), images[0] / 51 - 2, atol=1e-6
    )


def test_a_model_fitted_on_batches_asks_for_its_style(read):
    model = sn.Sequential([layers.Flatten(), layers.Dense(2, "softmax")])
    model.compile("sgd", SPARSE)
    model.fit([(DIGITS / 255, np.arange(60) % 2)], verbose=0)
    with pytest.raises(ValueError, match=r"model\.pixel_style = "):
        read(drawing(), model)
    model.pixel_style = {"pictures": "digits", "range": (0, 1)}
    image = read(drawing(), model)
    assert (image[0].max(), image.max()) == (0, 1)


def test_flat_colour_rows_ask_for_their_shape(read):
    images = images_of(photo)
    model = fitted(images.reshape(30, -1))
    with pytest.raises(ValueError, match=r'pixel_style\["shape"\]'):
        read(Image.fromarray(images[0]), model)
    model.pixel_style["shape"] = (16, 16, 3)
    assert_array_equal(read(Image.fromarray(images[0]), model), images[0].ravel())


def test_an_opposite_background_is_refused_until_a_kind_is_chosen(read):
    model = fitted(DIGITS[:, 6:22, 6:22])
    with pytest.raises(ValueError, match=r"dark ink on a light background.*--pictures"):
        read(drawing(), model)
    for kind, corner in (("digits", 0), ("photos", 255)):
        model.pixel_style["pictures"] = kind
        assert read(drawing(), model)[0, -1] == corner


@pytest.mark.parametrize(("trained", "given"), [(DIGITS / 127.5 - 1, DIGITS / 255), (DIGITS / 255, DIGITS / 127.5 - 1)])
def test_an_array_in_a_shifted_range_is_refused(tmp_path, trained, given):
    np.save(tmp_path / "a.npy", given)
    with pytest.raises(ValueError, match="Rescale"):
        sn.data.read_for_model([tmp_path / "a.npy"], (28, 28, 1), pixel_style(trained))


def test_an_ensemble_keeps_what_its_members_agree_on(read):
    def member(x, names):
        model = fitted(x)
        model.class_names = names
        return model

    def ensemble(x, names):
        return sn.Sequential([sn.Input((28, 28, 1)), layers.Ensemble([member(DIGITS, ["a", "b"]), member(x, names)])])

    model = ensemble(DIGITS[:30], ["a", "b"])
    assert set(model.predict_labels(DIGITS)) <= {"a", "b"}
    assert_array_equal(read(drawing(), model), read(drawing(), fitted(DIGITS)))
    with pytest.raises(ValueError, match="different class_names"):
        ensemble(DIGITS, ["b", "a"])
    for other in (DIGITS / 255, 255 - DIGITS):
        with pytest.raises(ValueError, match="pixel_style must agree"):
            ensemble(other, ["a", "b"])
