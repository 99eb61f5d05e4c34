"""Captured steps, and products straight through cuBLAS."""

import sys

import numpy as np
import pytest
from helpers import SPARSE, Scale, assert_same_weights, blobs, normal, relative_error, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_gpu import card, cublas
from strategies import LAYERS

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import GpuUnavailableError, get_device, solo_step
from scratchnet.backend.cuda.graph import Graph
from scratchnet.engine.convolution.cost import cheapest_transforms

DEVICES = ("cpu", "gpu-graph")


@given(st.tuples(*[st.integers(1, 9)] * 3), st.tuples(*[st.sampled_from(["plain", "transposed", "strided"])] * 2))
def test_products_take_operands_in_any_layout(gpu, sizes, layouts):
    step, host, moved = solo_step(1, np.float64, "gpu-graph"), [], []
    for shape, layout in zip((sizes[:2], sizes[1:]), layouts, strict=True):
        host.append(normal(*shape, dtype=np.float64))
        if layout == "transposed":
            moved.append(step.xp.asarray(host[-1].T.copy()).T)
        else:
            repeats = 1 + (layout == "strided")
            moved.append(step.xp.asarray(host[-1].repeat(repeats, axis=1))[:, ::repeats])
    step.device.matmul(*moved, out := step.xp.empty(sizes[::2], dtype=np.float64))
    assert relative_error(step.device.to_host(out), host[0] @ host[1]) < 1e-12


@pytest.mark.parametrize(("capability", "expected"), [("60", 68), ("75", 68), ("90", 77)], ids=["P100", "T4", "H100"])
def test_tf32_is_used_where_the_card_has_it(double, monkeypatch, capability, expected):
    monkeypatch.setattr(card.spec, "compute_capability", capability)
    device = get_device("gpu")
    for shape in ((3, 2, 2), (2, 2)):
        device.matmul(*(device.xp.ones(shape, dtype=np.float32) for _ in range(3)))
    assert (cublas.last.compute_type, cublas.last.stacked_compute_type) == (expected, 68)


@pytest.mark.parametrize(("capability", "transforms"), [("60", True), ("75", True), ("80", False), ("90", False)])
def test_cards_without_tf32_transform_a_large_convolution(double, monkeypatch, capability, transforms):
    monkeypatch.setattr(card.spec, "compute_capability", capability)
    window = sn.backend.Window.over((14, 14), (5, 5), (1, 1), "same")
    assert bool(cheapest_transforms(get_device("gpu").costs, window, 128, 64, 128)) == transforms


def test_each_card_gets_its_own_cublas_handle(double, monkeypatch):
    monkeypatch.setattr(card.spec, "cards", 2)
    for index in (0, 1):
        monkeypatch.setattr(card.spec, "in_use", index)
        assert small_cnn(device="gpu").predict_on_batch(blobs(2)[0]).sum() == pytest.approx(2)


def test_replays_match_the_cpu_across_a_rate_change_and_a_short_batch(gpu):
    models = [small_cnn(sn.optimizers.AdamW(0.01), device, "float64") for device in DEVICES]
    (x, y), results = blobs(30), []
    for model in models:
        halving = sn.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
        history = model.fit(x, y, 8, 4, 0, [halving], validation_data=(x[:7], y[:7])).history
        results.append(
            [*history.values(), model.predict(x, 4, verbose=0)[:4, 0], model.predict(x, 4, verbose=0)[-4:, 0]]
        )
    assert_same_weights(*models, 1e-8)
    np.testing.assert_allclose(*results, atol=1e-8)


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=2)
@given(st.data())
def test_every_layer_is_captured(gpu, kind, data):
    layer, shape = data.draw(LAYERS[kind])
    stack = [sn.Input(shape[1:]), layers.Dense(shape[-1]), layer, layers.Flatten(), layers.Dense(2, "softmax")]
    model = sn.Sequential(stack, dtype="float64")
    start, results = model.get_weights(), []
    for device in DEVICES:
        model = sn.Sequential(stack, device=device, dtype="float64")
        model.set_weights(start)
        model.compile("sgd", SPARSE)
        model.fit(normal(12, *shape[1:]), np.arange(12) % 2, 3, shuffle=False, verbose=0)
        results.append(np.concatenate([weight.ravel() for weight in model.get_weights()]))
    np.testing.assert_allclose(*results, atol=1e-9)


@pytest.mark.parametrize(("device", "most_launches"), [("gpu", 3), ("auto", 3), ("gpu-graph", 3)])
def test_a_step_takes_few_launches_and_no_transfer(double, device, most_launches):
    counts = []
    for steps in (4, 5):
        model = small_cnn(device=device)
        double.clear()
        model.fit(*blobs(), 8, steps_per_epoch=steps, verbose=0)
        counts.append(double.copy())
    ((kind, per_step),) = (counts[1] - counts[0]).items()
    assert kind == "launches"
    assert per_step <= most_launches


def refuse_capture(monkeypatch, model):
    def begin_capture(self):
        raise RuntimeError("cudaErrorStreamCaptureUnsupported")

    monkeypatch.setattr(card.Stream, "begin_capture", begin_capture)


def drop_a_launch(monkeypatch, model):
    def launch(self):
        for work in self._work[:10] + self._work[11:]:
            work()

    monkeypatch.setattr(card.Graph, "launch", launch)


FAULTS = {
    "Capturing a step failed .*CaptureUnsupported": refuse_capture,
    "A replayed step differed": drop_a_launch,
    "A replayed step differed from": lambda monkeypatch, model: monkeypatch.setattr(
        card.Graph, "launch", lambda self: None
    ),
    "nvmath-python is not installed": lambda monkeypatch, model: monkeypatch.setitem(
        sys.modules, "nvmath.bindings", None
    ),
    "Scale is not traceable": lambda monkeypatch, model: model.layers.insert(1, Scale()),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_in_capturing_costs_one_line_and_no_step(double, monkeypatch, reason):
    on_cpu, on_gpu, required = models = [small_cnn(None, device, "float64") for device in ("cpu", "gpu", "gpu-graph")]
    for model in models:
        FAULTS[reason](monkeypatch, model)
    with pytest.warns(UserWarning, match=f"^{reason}.*, so this model runs uncaptured") as said:
        losses = [model.fit(*blobs(40), 8, verbose=0).history["loss"] for model in (on_cpu, on_gpu)]
    assert len(said) == 1
    np.testing.assert_allclose(*losses)
    assert_same_weights(on_cpu, on_gpu, 1e-8)
    with pytest.raises(GpuUnavailableError, match=f"^{reason}.*gpu-graph requires capture"):
        required.fit(*blobs(40), 8, verbose=0)


def test_a_graph_that_does_nothing_is_caught_on_the_same_batch_again(double, monkeypatch):
    monkeypatch.setattr(card.Graph, "launch", lambda self: None)
    model, x = small_cnn(device="gpu"), blobs(4)[0]
    model.predict_on_batch(x)
    with pytest.warns(UserWarning, match="differed"):
        model.predict_on_batch(x)


@pytest.mark.parametrize("misuse", [lambda xp, a: a @ a, lambda xp, a: float(a.sum()), lambda xp, a: xp.asarray([1])])
def test_a_failed_capture_reports_its_cause_and_ends(double, misuse):
    xp = solo_step(1, device="gpu").xp
    a = xp.ones((2, 2))
    with pytest.raises(RuntimeError, match="captur"):
        Graph(xp, lambda: misuse(xp, a))
    assert float(a.sum()) == 4
