"""Stretches and window kernels on each device, against NumPy. tests/integration runs this file under sanitizers."""

import numpy as np
import pytest
from helpers import normal
from hypothesis import given
from hypothesis import strategies as st
from strategies import fitting_images, paddings, pairs

from scratchnet.backend import Window, get_device, solo_step, to_host
from scratchnet.backend.cuda import generate, launch
from scratchnet.backend.device import COPY, SUM, WHERE, Instruction, Stretch, Temporary
from scratchnet.layers import conv

sizes = st.integers
batches = st.tuples(sizes(1, 5), sizes(1, 6), sizes(1, 9), sizes(1, 70)) | st.tuples(sizes(1, 300), sizes(1, 40))
floats = st.sampled_from([np.float32, np.float64])


@pytest.fixture(params=["cpu", "double", "real_gpu"])
def device(request, tiny_blocks):
    if request.param != "cpu":
        request.getfixturevalue(request.param)
    return get_device("cpu" if request.param == "cpu" else "gpu")


def play(device, shape, *instructions):
    with np.errstate(all="ignore"):
        for call in device.calls([Stretch(shape, [Instruction(*each) for each in instructions])]):
            call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint64, np.uint8, np.int32, np.bool_])
def test_every_formula_is_numpys(device, dtype):
    values = np.array([-2.5, -1, 0, 0.5, 1, 3, 7, np.nan, np.inf] if np.dtype(dtype).kind == "f" else range(9))
    a, b = (each.astype(dtype) for each in np.meshgrid(values, values))
    instructions, expected = [], []
    for function in (generate.FORMULAS | generate.OF_FLOATS).keys() - {COPY, WHERE}:
        try:
            with np.errstate(all="ignore"):
                result = function(*(a, b)[: function.nin])
        except TypeError:
            continue  # NumPy has no such operation on this type
        if generate.has_formula(function, [result.dtype, a.dtype]):
            inputs = [device.xp.asarray(each) for each in (a, b)[: function.nin]]
            instructions.append((function, inputs, device.xp.empty(a.shape, dtype=result.dtype)))
            expected.append(result)
    play(device, a.shape, *instructions)
    assert len(instructions) > 10
    for (function, _, out), result in zip(instructions, expected, strict=True):
        np.testing.assert_allclose(to_host(out), result, rtol=1e-6, err_msg=function.__name__)


@given(batches, floats, st.data(), st.booleans())
def test_a_stretch_broadcasts_follows_strides_and_sums(device, monkeypatch, shape, dtype, data, few_threads):
    monkeypatch.setattr(launch, "BLOCKS", 2 if few_threads else 4096)  # so that threads loop
    x, wide = normal(*shape, dtype=dtype), normal(*shape[:-1], 2 * shape[-1], seed=1, dtype=dtype)
    small = normal(*(data.draw(st.sampled_from([1, n])) for n in shape[data.draw(sizes(0, len(shape))) :]), dtype=dtype)
    ours, strided, factor = device.xp.asarray(x.copy()), device.xp.asarray(wide)[..., ::-2], device.xp.asarray(small)
    mask, product, total = Temporary(np.dtype(bool)), Temporary(x.dtype), device.xp.empty(shape[-1:], dtype=dtype)
    play(
        *(device, shape, (np.greater, [ours, dtype(0.5)], mask), (np.multiply, [strided, factor], product)),
        *((WHERE, [mask, ours, product], ours), (SUM, [ours], total)),
    )
    expected = np.where(x > 0.5, x, wide[..., ::-2] * small)
    np.testing.assert_array_equal(to_host(ours), expected)
    np.testing.assert_allclose(to_host(total), expected.reshape(-1, shape[-1]).sum(axis=0), atol=1e-3, rtol=1e-4)


@given(pairs(1, 4), pairs(1, 2), pairs(1, 3), paddings, floats, st.data())
def test_the_window_kernels_match_the_plain_code(gpu, monkeypatch, taps, dilation, strides, padding, dtype, data):
    monkeypatch.setattr(launch, "BLOCKS", data.draw(st.sampled_from([2, 4096])))
    span = [(t - 1) * d + 1 for t, d in zip(taps, dilation, strict=True)]
    samples, *size, channels = data.draw(fitting_images(span, padding))
    window, xp, step = (
        Window.over(size, taps, strides, padding, dilation),
        get_device(gpu).xp,
        solo_step(samples, dtype),
    )
    x, dpatches = (
        normal(*size, samples, channels, dtype=dtype),
        normal(*window.out, samples, window.tap_count, channels),
    )
    for name, given_ in (("im2col", x), ("col2im", dpatches.astype(dtype))):
        expected = getattr(conv, name)(given_, window, step)
        getattr(launch, name)(window, xp.asarray(given_), out := xp.empty(expected.shape, dtype=dtype))
        np.testing.assert_allclose(to_host(out), expected, atol=1e-5)


@pytest.mark.parametrize("wrong", [lambda y: y.T, lambda y: y.astype(np.int32), lambda y: np.ones(y.shape)])
def test_the_double_checks_arguments_against_the_c_signature(double, wrong):
    xp, window = get_device("gpu").xp, Window.over((2, 2), (1, 1), (1, 1), "valid")
    with pytest.raises(TypeError, match=r"does not fit const real\* x"):
        launch.im2col(window, wrong(xp.ones((2, 2, 2, 2))), xp.ones((8, 2)))
