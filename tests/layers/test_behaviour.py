"""What particular layers promise."""

import numpy as np
import pytest
from helpers import SPARSE, blobs, normal, run_layer, small_cnn

import scratchnet as sn
from scratchnet import layers


def lit_pixel(row, column, rows=200, shape=(9, 13)):
    x = np.zeros((rows, *shape, 1), np.float32)
    x[:, row, column] = 1
    return x


def centres(images):
    """(N, 2): each image's centre of mass."""
    grid = np.indices(images.shape[1:3])
    return np.einsum("nhw,ahw->na", images[..., 0], grid) / images.sum(axis=(1, 2))


@pytest.mark.parametrize("layer", [layers.MaxPooling2D, layers.GlobalMaxPooling2D])
@pytest.mark.parametrize(("window", "winner"), [([1, 1, 1, 1], 0), ([0, 1, 1, 0], 1)])
def test_of_equal_values_the_first_gets_the_whole_gradient(gpu, layer, window, winner):
    x = np.float32(window).reshape(1, 2, 2, 1)
    for device in ("cpu", gpu):
        dx = run_layer(layer(), x, device=device)[1]
        assert dx.ravel().tolist() == [normal(1, seed=1)[0] * (place == winner) for place in range(4)]


def test_pooling_ignores_its_padding():
    x = np.full((1, 3, 3, 1), -5, np.float32)
    for kind in (layers.MaxPooling2D, layers.AveragePooling2D):
        np.testing.assert_array_equal(run_layer(kind(2, padding="same"), x)[0], x[:, :2, :2])


def test_batch_norm_is_accurate_around_a_large_mean():
    y = run_layer(layers.BatchNormalization(epsilon=0), normal(64, 8, 8, 2) + 1e4)[0]
    np.testing.assert_allclose(y.std(axis=(0, 1, 2)), 1, atol=1e-3)


def test_batch_norm_evaluates_well_after_twenty_steps():
    model, (x, y) = small_cnn(), blobs(320)
    last_step = [model.train_on_batch(x[i : i + 16], y[i : i + 16]) for i in range(0, 320, 16)][-1]
    assert model.evaluate(x, y, verbose=0)[1] >= last_step[1] - 0.05 > 0.8


def test_batch_norm_survives_a_last_batch_of_one_row():
    model = sn.Sequential([sn.Input((4,)), layers.Dense(4), layers.BatchNormalization(), layers.Dense(2, "softmax")])
    model.compile(sn.optimizers.SGD(0), SPARSE)
    x = normal(33, 4)
    model.fit(x, np.arange(33) % 2, batch_size=32, verbose=0)
    np.testing.assert_allclose(model.layers[1].moving_variance, (x @ model.layers[0].kernel).var(axis=0), rtol=0.3)


def test_batch_norm_averages_plainly_until_its_weights_are_set():
    layer = layers.BatchNormalization(momentum=0.9)
    model = sn.Sequential([sn.Input((1,)), layer])
    model.compile(sn.optimizers.SGD(0), "mse")
    for mean in (10, 20):
        model.train_on_batch([mean - 1, mean + 1], [0, 0])
    assert layer.moving_mean == pytest.approx(15)
    model.set_weights(model.get_weights())
    model.train_on_batch([24, 26], [0, 0])
    assert layer.moving_mean == pytest.approx(16)


def test_dropout_drops_its_rate_and_keeps_the_mean():
    layer, x = layers.Dropout(0.3), np.ones((50, 20, 20, 5), np.float32)
    y = run_layer(layer, x)[0]
    assert (y == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert y.mean() == pytest.approx(1, abs=0.01)
    for other in (run_layer(layer, x, number=1)[0], *(np.roll(y, 1, axis) for axis in range(4))):
        assert abs(np.corrcoef(y.ravel(), other.ravel())[0, 1]) < 0.015
    np.testing.assert_array_equal(run_layer(layer, x, training=False)[0], x)


def test_spatial_dropout_drops_whole_channels():
    y = run_layer(layers.SpatialDropout2D(0.5), np.ones((20, 3, 3, 8), np.float32))[0]
    assert (y == y[:, :1, :1]).all()
    assert set(y.ravel()) == {0, 2}


def test_unit_normalization_leaves_blank_images_blank():
    x = normal(2, 3, 4, 2) * np.float32([0, 7]).reshape(2, 1, 1, 1)
    y = run_layer(layers.UnitNormalization((1, 2, 3)), x)[0]
    np.testing.assert_allclose(np.linalg.norm(y.reshape(2, -1), axis=1), [0, 1], atol=1e-6)


@pytest.mark.parametrize(("shift", "axis", "reach"), [((0, 0.25), 1, 13 / 4), ((0.25, 0), 0, 9 / 4)])
def test_a_shift_moves_along_its_own_axis_only(shift, axis, reach):
    moved = centres(run_layer(layers.RandomAffine(shift=shift), lit_pixel(4, 6))[0]) - (4, 6)
    assert np.abs(moved[:, 1 - axis]).max() < 1e-5
    assert (moved[:, axis].min(), moved[:, axis].max()) == pytest.approx((-reach, reach), abs=0.2)


def test_rotation_is_in_degrees_about_the_centre():
    down, across = (centres(run_layer(layers.RandomAffine(rotation=30), lit_pixel(4, 11))[0]) - (4, 6)).T
    np.testing.assert_allclose(np.hypot(down, across), 5, atol=0.1)
    assert np.degrees(np.abs(np.arctan2(down, across))).max() == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize(("flip", "mirrored"), [("horizontal", (1, 10)), ("vertical", (7, 2))])
def test_half_of_the_images_are_flipped(flip, mirrored):
    places = centres(run_layer(layers.RandomAffine(flip=flip), lit_pixel(1, 2))[0])
    assert set(map(tuple, places)) == {(1, 2), mirrored}
    assert (places == mirrored).all(axis=1).mean() == pytest.approx(0.5, abs=0.1)


def test_fill_modes_repeat_the_edge_or_give_zeros():
    x = np.ones((8, 6, 6, 1), np.float32)
    np.testing.assert_allclose(run_layer(layers.RandomAffine(shift=0.5), x)[0], 1, atol=1e-6)
    assert run_layer(layers.RandomAffine(shift=0.5, fill_mode="constant"), x)[0].min() == 0


@pytest.mark.parametrize(
    ("name", "variance"),
    [("glorot_uniform", 2 / 900), ("glorot_normal", 2 / 900), ("he_uniform", 2 / 360), ("he_normal", 2 / 360)],
)
def test_initializers_scale_with_the_fans(name, variance):
    assert sn.initializers.get(name)((3, 3, 40, 60)).var() == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Conv2D(0, 3), "filters must be a whole number"),
        (lambda: layers.Conv2D(4, 3, padding="full"), "'valid', 'same'; got 'full'"),
        (lambda: layers.Dropout(1), "below 1"),
        (lambda: layers.Dense(3, activation="rule"), "activation must be one of"),
        (lambda: layers.Conv2D(4, 5).connect((3, 3, 1)), "conv2d: a 5×5 window does not fit its 3×3 input"),
        (lambda: layers.MaxPooling2D().connect((784,)), "max_pooling2d: expected images"),
        (lambda: layers.Reshape((5, 5)).connect((24,)), "cannot be reshaped"),
        (lambda: layers.BatchNormalization(axis=1).connect((4, 4, 3)), "channels are always last"),
        (lambda: layers.UnitNormalization(0).connect((4,)), "axis must name axes of a sample"),
    ],
)
def test_bad_arguments_are_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_argument_that_is_not_implemented_raises():
    with pytest.raises(ValueError, match="groups"):
        layers.Conv2D(4, 3, groups=2)


def test_lines_are_thin_lie_near_an_edge_and_mark_a_share_of_the_images():
    blank, layer = np.zeros((1000, 28, 20, 1), np.float32), layers.RandomLines(0.4, value=255, seed=1)
    drawn = run_layer(layer, blank)[0][..., 0]
    marked = drawn[drawn.any(axis=(1, 2))] > 0
    heights, widths = marked.any(axis=2).sum(axis=1), marked.any(axis=1).sum(axis=1)
    assert (len(marked) / 1000, np.mean(heights > widths)) == pytest.approx((0.4, 0.5), abs=0.06)
    assert (np.minimum(heights, widths).max(), np.maximum(heights, widths).min(), drawn.max()) == (3, 10, 255)
    assert not drawn[:, 9:19, 7:13].any()
    assert not run_layer(layer, blank, training=False)[0].any()
