"""Traced array code gives what NumPy gives, or raises."""

import itertools
import random

import numpy as np
import pytest
from helpers import normal, run_layer
from hypothesis import given, settings
from hypothesis import strategies as st

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import get_device, to_host
from scratchnet.backend.device import Stretch
from scratchnet.engine.functions import Namespace
from scratchnet.engine.fuse import compiled
from scratchnet.engine.trace import Trace

SHAPE = (4, 4, 3, 5)


def assigned(a, index, value, add=False):
    if add:
        a[index] += value
    else:
        a[index] = value
    return a


# Each takes xp, two arrays of SHAPE and a vector, and gives an array of SHAPE. Some change their arguments.
STATEMENTS = [
    lambda xp, a, b, v: a + b,
    lambda xp, a, b, v: a * v + 1,
    lambda xp, a, b, v: (a - v) / 3,
    lambda xp, a, b, v: 2 - a / (v * v + 1),
    lambda xp, a, b, v: a * 1 + 0,
    lambda xp, a, b, v: xp.where(a > 0, a, 0.2 * a),
    lambda xp, a, b, v: xp.where(b >= 0, a, a * 0.5),
    lambda xp, a, b, v: xp.where(~(a < b), v, 0.0),
    lambda xp, a, b, v: xp.maximum(a, 0) - abs(b),
    lambda xp, a, b, v: xp.tanh(a) ** 2 + xp.arctan(b),
    lambda xp, a, b, v: a - a.mean(axis=(0, 1, 2)),
    lambda xp, a, b, v: a * b.sum(axis=(0, 1), keepdims=True) / 9,
    lambda xp, a, b, v: a / (b.var(axis=-1, keepdims=True) + 1),
    lambda xp, a, b, v: a - b.max(axis=0),
    lambda xp, a, b, v: a @ (v[:, None] * v) / 4,
    lambda xp, a, b, v: a.swapaxes(0, 1),
    lambda xp, a, b, v: a[::-1],
    lambda xp, a, b, v: a.copy(),
    lambda xp, a, b, v: a.T.copy().reshape(SHAPE),
    lambda xp, a, b, v: xp.concatenate((a[:1] * 2, b[1:])),
    lambda xp, a, b, v: xp.stack([a[..., 0], *b[..., 1:].transpose(3, 0, 1, 2)], axis=-1),
    lambda xp, a, b, v: xp.pad(a[1:], [(1, 0), (0, 0), (0, 0), (0, 0)], constant_values=2),
    lambda xp, a, b, v: a.take(xp.arange(4) - 1, axis=1),
    lambda xp, a, b, v: a[..., [4, 0, 0, -1, 2]].copy(),
    lambda xp, a, b, v: xp.cumsum(a, axis=1) / 4,
    lambda xp, a, b, v: xp.clip(a, -1, 1),
    lambda xp, a, b, v: xp.zeros(SHAPE),
    lambda xp, a, b, v: xp.zeros_like(a) + xp.arange(5),
    lambda xp, a, b, v: a.__imul__(0.5),
    lambda xp, a, b, v: a.__iadd__(b),
    lambda xp, a, b, v: assigned(a, np.s_[1:], b[:-1]),
    lambda xp, a, b, v: assigned(a, np.s_[::2], b[1::2] * v, add=True),
    lambda xp, a, b, v: assigned(assigned(xp.zeros(SHAPE), np.s_[::2], a[:2] * 2, True), np.s_[1::2], b[:2], True),
    lambda xp, a, b, v: assigned(assigned(xp.zeros(SHAPE), np.s_[:3], a[:3], True), np.s_[1:], b[:3], True),
    lambda xp, a, b, v: a + v.__iadd__(1),
]
programs = st.lists(
    st.tuples(st.sampled_from(STATEMENTS), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12
)


def results(program, xp, x, v):
    values = [x, x + 1, x * x, xp.sin(x)]
    for statement, first, second in program:
        values = [statement(xp, values[first], values[second], v), *values[:3]]
    return [values[0], values[-1], x, v]


def assert_traces_exactly(program, device):
    host, trace = [normal(*shape, dtype=np.float64) for shape in (SHAPE, SHAPE[-1:])], Trace(device)
    moved = [device.xp.asarray(each.copy()) for each in host]
    traced = results(program, Namespace(trace), *map(trace.outside, moved))
    outs = [device.xp.empty(each.shape, dtype=np.float64) for each in traced]
    for each, out in zip(traced, outs, strict=True):
        trace.deliver(each, out)
    calls = compiled(trace)
    for _ in range(2):  # the second time, memory holds what the first left
        for call in calls:
            call()
        for actual, expected in zip(outs, results(program, np, *host), strict=True):
            np.testing.assert_allclose(to_host(actual), expected, rtol=1e-9, atol=1e-9)


@settings(max_examples=600)
@given(programs)
def test_drawn_programs_on_the_cpu(tiny_blocks, program):
    assert_traces_exactly(program, get_device("cpu"))


@settings(max_examples=40)
@given(programs)
def test_drawn_programs_on_the_gpu(gpu, program):
    assert_traces_exactly(program, get_device(gpu))


def test_elementwise_layers_and_their_sums_fuse(monkeypatch):
    pieces, calls = [], type(get_device("cpu")).calls
    monkeypatch.setattr("scratchnet.backend.cpu.Cpu.calls", lambda self, work: pieces.extend(work) or calls(self, work))
    stack = [layers.BatchNormalization(), layers.LeakyReLU(), layers.Dropout(0.5), layers.Tanh()]
    run_layer(layers.Chain(stack), normal(2, 8, 8, 3), fast=True)
    large = [piece for piece in pieces if isinstance(piece, Stretch) and piece.shape == (8, 8, 2, 3)]
    assert len(large) == 4  # up to the mean, up to the variance, up to backward's sums, and the rest


def traceable(formula, **attributes):
    class Mine(layers.Layer):
        traceable = True

        def forward(self, x, step):
            return formula(self, x, step.xp), None

    vars(layer := Mine()).update(attributes)
    return layer


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        (lambda self, x, xp: x if x.max() > 0 else -x, "needs an array's values"),
        (lambda self, x, xp: x / float(x.sum() + 1), "needs an array's values"),
        (lambda self, x, xp: np.asarray(x), "needs an array's values"),
        (lambda self, x, xp: x + x[x > 0].sum(), "use where"),
        (lambda self, x, xp: x + np.unique(x)[0], "unique cannot be traced"),
        (lambda self, x, xp: x + xp.asarray(np.random.rand(*x.shape)), "change from call to call"),
        (lambda self, x, xp: x * random.random(), "change from call to call"),
        (lambda self, x, xp, count=itertools.count(): x + next(count), "change from call to call"),  # noqa: B008
        (lambda self, x, xp: setattr(self, "x", x) or x, "keeps state on self"),
        (lambda self, x, xp: self.seen.append(1) or x, "keeps state on self"),
    ],
)
def test_what_cannot_be_traced_raises_and_names_the_layer(formula, reason):
    model = sn.Sequential([sn.Input((3,)), layers.Dense(2), layers.Residual(traceable(formula, seen=[]))])
    with pytest.raises(ValueError, match=f"Mine cannot be traced: .*{reason}"):
        model.predict_on_batch(normal(4, 3))


def test_a_random_branch_is_refused_whichever_way_it_falls():
    class Sometimes(layers.Identity):
        traceable = True

        def forward(self, x, step):
            return x if np.random.rand() < 2 else -x, None

    with pytest.raises(ValueError, match=r"Sometimes cannot be traced: .*step\.bernoulli"):
        sn.Sequential([Sometimes()]).predict_on_batch(normal(4, 3))


def test_an_array_attribute_is_followed_when_it_changes_in_place():
    layer = traceable(lambda self, x, xp: x * self.mask, mask=np.ones(3, np.float32))
    model, x = sn.Sequential([layer]), normal(4, 3)
    model.predict_on_batch(x)
    layer.mask[0] = 0
    np.testing.assert_array_equal(model.predict_on_batch(x), x * [0, 1, 1])
