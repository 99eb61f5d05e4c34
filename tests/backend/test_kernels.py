"""Each device's twins against the plain definitions. tests/integration runs this file again under AddressSanitizer."""

import numpy as np
import pytest
from helpers import normal
from hypothesis import given
from hypothesis import strategies as st
from strategies import fitting_images, paddings, pairs

from scratchnet import losses, optimizers
from scratchnet.backend import Step, Window, get_device, solo_step
from scratchnet.backend.cuda import launch, twins
from scratchnet.backend.workers import Shard
from scratchnet.layers import pooling, resampling

sizes = st.integers
batches = st.tuples(sizes(1, 5), sizes(1, 6), sizes(1, 9), sizes(1, 70)) | st.tuples(sizes(1, 300), sizes(1, 40))


@st.composite
def windowed(draw, most_dilation=1):
    taps, dilation, padding = draw(pairs(1, 4)), draw(pairs(1, most_dilation)), draw(paddings)
    samples, *size, channels = draw(
        fitting_images([(t - 1) * d + 1 for t, d in zip(taps, dilation, strict=True)], padding)
    )
    return normal(*size, samples, channels), Window.over(size, taps, draw(pairs(1, 3)), padding, dilation)


def arrays(count, *shape):
    return [normal(*shape, seed=seed) for seed in range(count)]


def pool_and_back(step, x, window):
    y, wins = pooling.max_pool(step, x, window)
    return y, pooling.max_pool_backward(step, y + 5, window, wins)


def shares(x, window, taps):
    return normal(*window.out, x.shape[2], taps, x.shape[3])


def points(shape):
    return [4 * each + 2 for each in arrays(2, *shape[:3])]


def case(function, arguments, *strategies):
    return st.builds(lambda *drawn: (function, arguments(*drawn)), *strategies)


CASES = {
    "rectify": case(
        Step.rectify,
        lambda s, slope, terms: (normal(*s), slope, True, *arrays(terms, s[-1])),
        *(batches, st.sampled_from([0, 0.1, 2]), sizes(0, 2)),
    ),
    "channel_affine": case(
        Step.channel_affine, lambda s, shift: (normal(*s), normal(s[-1]), shift), batches, sizes(0, 2)
    ),
    "channel_mix": case(
        Step.channel_mix,
        lambda s: (normal(*s), normal(s[-1]), normal(*s, seed=1), *arrays(3, s[-1])[1:]),
        batches,
    ),
    "masked": case(
        Step.masked, lambda s, axes: (normal(*s), normal(*s[-axes:], seed=1) > 0, 2, 0.5), batches, sizes(1, 4)
    ),
    "channel_sums": case(Step.channel_sums, lambda s: [normal(*s)], batches),
    "channel_dots": case(Step.channel_dots, lambda s: arrays(2, *s), batches),
    "im2col": case(Step.im2col, tuple, windowed(2)),
    "col2im": case(
        Step.col2im, lambda w, one: (shares(*w, 1 if one else w[1].tap_count), w[1]), windowed(2), st.booleans()
    ),
    "window_sums": case(pooling.window_sums, tuple, windowed()),
    "max_pool": case(pool_and_back, lambda w: (w[0].round(), w[1]), windowed()),  # rounded, for ties
    "uniform": case(Step.uniform, lambda *drawn: drawn, sizes(0, 2**53), batches),
    "bernoulli": case(Step.bernoulli, lambda *drawn: drawn, sizes(0, 2**53), batches, st.floats(0, 1)),
    "sample_bilinear": case(
        resampling.sample_bilinear, lambda w, edge: (w[0], *points(w[0].shape), edge), windowed(), st.booleans()
    ),
    "softmax_cross_entropy": case(
        losses.softmax_cross_entropy,
        lambda n, classes, scale: (scale * normal(n, classes), abs(normal(n, classes, seed=1))),
        *(sizes(1, 300), sizes(2, 12), st.sampled_from([1, 1000])),
    ),
}


def test_no_twin_is_left_out():
    assert set(twins.TWINS) == {*CASES, "max_pool_backward"}


@pytest.mark.parametrize("name", CASES)
@given(st.data(), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_a_twin_matches_its_definition(gpu, monkeypatch, name, data, dtype, few_blocks):
    monkeypatch.setattr(launch, "BLOCKS", 2 if few_blocks else 4096)  # so that threads loop
    function, arguments = data.draw(CASES[name])
    results = []
    plain = get_device("cpu")
    plain.twins = {}
    for device in (plain, get_device("cpu"), get_device(gpu)):
        rows = arguments[1][-2] if name in ("uniform", "bernoulli") else 1
        step = Step(Shard(device, range(3, 3 + rows), 999), dtype, number=7)
        moved = [
            step.xp.asarray(a.astype(dtype) if a.dtype.kind == "f" else a) if isinstance(a, np.ndarray) else a
            for a in arguments
        ]
        result = function(step, *moved)
        results.append([device.to_host(each) for each in (result if isinstance(result, tuple) else [result])])
    tolerance = 200 * np.finfo(dtype).eps
    for expected, *of_twins in zip(*results, strict=True):
        for actual in of_twins:
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


def test_long_sums_take_two_stages(gpu):
    x, step = normal(50, 60, 7, 3, dtype=np.float64), solo_step(7, np.float64, gpu)
    np.testing.assert_allclose(step.device.to_host(step.channel_sums(step.xp.asarray(x))), x.sum(axis=(0, 1, 2)))


def test_strided_and_integer_arrays_are_converted_for_the_kernel(gpu):
    x, step = np.arange(24).reshape(4, 6), solo_step(6, device=gpu)
    np.testing.assert_equal(step.device.to_host(step.channel_sums(step.xp.asarray(x).T)), x.sum(axis=1))


def test_one_update_takes_more_tensors_than_one_launch_holds(gpu, monkeypatch):
    monkeypatch.setattr(twins, "BLOCKS", 8)
    step, adam = solo_step(1, device=gpu), optimizers.Adam(amsgrad=True)
    tensors = [(normal(n), normal(n, seed=1), abs(normal(3, n, seed=2))) for n in range(1, 700, 7)]
    moved = [tuple(map(step.xp.asarray, each)) for each in tensors]
    twins.update(step, moved, twins.Rule("Adam", 0.9, 0.999, 1e-7, True), step.full((1,), 0.1), None)
    for (w, g, slots), on_gpu in zip(tensors, moved, strict=True):
        adam.update(w, g, list(slots), 0.1, solo_step(1))
        np.testing.assert_allclose(step.device.to_host(on_gpu[0]), w, atol=1e-5)
        np.testing.assert_allclose(step.device.to_host(on_gpu[2]), slots, atol=1e-6)


@pytest.mark.parametrize(
    "wrong",
    [lambda step, y: y.T, lambda step, y: y.astype(np.float64), lambda step, y: 0, lambda step, y: np.ones((2, 3))],
)
def test_the_double_checks_arguments_against_the_c_signature(double, wrong):
    step = solo_step(2, device="gpu")
    y = step.empty((2, 3))
    with pytest.raises(TypeError, match=r"does not fit real\* out"):
        launch.launch_over(step, "uniform", 1, 6, np.uint64(0), None, np.int64(0), wrong(step, y))
