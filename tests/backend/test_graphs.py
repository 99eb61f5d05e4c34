"""device="gpu-graph": captured steps, and products straight through cuBLAS."""

import numpy as np
import pytest
from helpers import SPARSE, Scale, assert_same_weights, blobs, normal, relative_error, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_gpu import card, cublas
from strategies import LAYERS

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import solo_step
from scratchnet.backend.cuda.graph import Graph

DEVICES = ("gpu", "gpu-graph")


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
    small_cnn(device="gpu-graph").predict_on_batch(blobs(2)[0])
    assert cublas.last.compute_type == expected


def test_replays_match_uncaptured_steps_across_a_rate_change_and_a_short_batch(gpu):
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


@pytest.mark.parametrize(("device", "most_launches"), [("gpu", 202), ("gpu-graph", 3)])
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


def test_a_users_layer_runs_uncaptured_and_says_so(gpu):
    model = sn.Sequential([sn.Input((1,)), Scale(), layers.Dense(1)], device="gpu-graph")
    model.compile(sn.optimizers.SGD(0.05), "mse")
    with pytest.warns(UserWarning, match="Scale is not traceable, so this model runs uncaptured"):
        losses = model.fit(normal(64, 1), 2 * normal(64, 1), 4, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < 1e-3


@pytest.mark.parametrize("misuse", [lambda xp, a: a @ a, lambda xp, a: float(a.sum()), lambda xp, a: xp.asarray([1])])
def test_a_failed_capture_reports_its_cause_and_ends(double, misuse):
    xp = solo_step(1, device="gpu").xp
    a = xp.ones((2, 2))
    with pytest.raises(RuntimeError, match="captur"):
        Graph(xp, lambda: misuse(xp, a))
    assert float(a.sum()) == 4
