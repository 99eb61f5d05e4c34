"""Users' layers, losses, optimizers and regularizers, traced and not."""

import copy

import numpy as np
import pytest
from helpers import SPARSE, Residual, Scale, assert_same_weights, blobs, normal

import scratchnet as sn
from scratchnet import layers
from scratchnet.engine.stand_ins import is_traceable

either_way = pytest.mark.parametrize("traceable", [False, True])


def opted(kind, traceable):
    return type(kind.__name__, (kind,), {"traceable": traceable})


def assert_trains_as_eagerly(stack, optimizer="sgd", loss=SPARSE, device="cpu"):
    model = sn.Sequential([sn.Input((8, 8, 1)), layers.Rescaling(0.01), *stack], device=device, dtype="float64")
    model.compile(optimizer, loss)
    twin, before = copy.deepcopy(model), model.get_weights()
    twin.run_eagerly = True
    losses = [each.fit(*blobs(22), 6, 2, 0).history["loss"] for each in (model, twin)]
    np.testing.assert_allclose(*losses, rtol=1e-9)
    assert_same_weights(model, twin, 1e-9)
    assert not any(np.array_equal(a, b) for a, b in zip(before, model.get_weights(), strict=True))
    return model


def head(**options):
    return [layers.Flatten(), layers.Dense(3, "softmax", **options)]


def test_a_subclass_that_overrides_traced_code_must_opt_in_again():
    mine = opted(Scale, True)
    assert is_traceable(mine())
    assert is_traceable(type("Configured", (mine,), {"__init__": lambda self: mine.__init__(self, 2), "note": print})())
    assert not is_traceable(Scale())
    assert not is_traceable(type("Changed", (mine,), {"backward": Scale.backward})())
    assert not is_traceable(type("Changed", (layers.Dropout,), {"mask_shape": lambda self, x: x.shape})(0.5))


@either_way
@pytest.mark.parametrize("threads", [1, 3])
def test_a_layer_with_built_in_layers_inside(workers, traceable, threads):
    workers(threads)
    body = layers.Chain([layers.Conv2D(2, 3, padding="same", use_bias=False), layers.BatchNormalization(), Scale(2)])
    assert_trains_as_eagerly([layers.Conv2D(2, 3, activation="tanh"), opted(Residual, traceable)(body), *head()])


@either_way
@pytest.mark.filterwarnings("ignore:Residual is not traceable")
def test_on_the_gpu(gpu, traceable):
    assert_trains_as_eagerly([opted(Residual, traceable)(opted(Scale, traceable)()), *head()], device=gpu)


def test_a_traceable_layers_python_runs_only_while_tracing():
    calls = []

    class Counting(Scale):
        traceable = True

        def forward(self, x, step):
            calls.append(type(x))
            return super().forward(x, step)

    model = sn.Sequential([sn.Input((1,)), Counting()])
    model.compile("sgd", "mse")
    model.fit(normal(50, 1), normal(50, 1), batch_size=1, verbose=0)
    assert len(calls) < 5
    model.compile("sgd", "mse", run_eagerly=True)
    calls.clear()
    model.fit(normal(50, 1), normal(50, 1), batch_size=1, verbose=0)
    assert calls == [np.ndarray] * 50


def test_a_layer_that_caches_on_self_is_right_on_several_threads(workers):
    class Remembering(Scale):
        def forward(self, x, step):
            self.x = x
            return x * self.gain, None

        def backward(self, dy, cache, step):
            return super().backward(dy, self.x, step)

    workers(2)
    assert_trains_as_eagerly([Remembering(), layers.Tanh(), layers.BatchNormalization(), *head()])


@either_way
def test_an_optimizer_and_a_regularizer_see_whole_tensors(workers, tiny_blocks, traceable):
    class Normalized(sn.optimizers.Optimizer):
        slot_count = 1

        def update(self, w, g, slots, rate, step):
            assert w.shape == g.shape == slots[0].shape in ((64, 3), (3,))
            w -= rate * g / step.xp.sqrt((g * g).sum()) / len(w)

    class Norm(sn.regularizers.Regularizer):
        def penalty(self, w):
            return (w * w).sum() ** 0.5

        def gradient(self, w):
            return w / self.penalty(w)

    workers(2)
    assert_trains_as_eagerly(head(kernel_regularizer=opted(Norm, traceable)()), opted(Normalized, traceable)(0.1))


def test_a_traceable_optimizer_cannot_freeze_the_step_count():
    class Counting(sn.optimizers.Optimizer):
        traceable = True

        def update(self, w, g, slots, rate, step):
            w -= rate * g / (1 + self.iterations)

    with pytest.raises(ValueError, match=r"Counting cannot be traced.*iterations"):
        assert_trains_as_eagerly(head(), Counting(0.1))


@either_way
def test_a_loss(workers, traceable):
    class Doubled(sn.losses.SparseCategoricalCrossentropy):
        def value_and_gradient(self, targets, outputs, step):
            return tuple(2 * each for each in super().value_and_gradient(targets, outputs, step))

    workers(2)
    assert_trains_as_eagerly(head(), loss=opted(Doubled, traceable)())


@either_way
def test_a_chain_with_its_own_backward_runs_it(traceable):
    class Reversed(layers.Chain):
        def backward(self, dy, caches, step):
            return super().backward(-dy, caches, step)

    model = sn.Sequential([sn.Input((1,)), opted(Reversed, traceable)([layers.Dense(1, kernel_initializer="ones")])])
    model.compile("sgd", "mse")
    assert model.gradients([[1.0]], [[0.0]])["dense/kernel"] == -2


class Branches(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = {"only": [layers.Dense(2)]}

    def build(self, input_shape):
        self.inner["only"][0].connect(input_shape)

    def forward(self, x, step):
        return self.inner["only"][0].forward(x, step)

    def backward(self, dy, cache, step):
        return self.inner["only"][0].backpropagate(dy, cache, step), {}


def test_inner_layers_in_a_dict_train_and_are_saved(tmp_path):
    model = assert_trains_as_eagerly([Branches(), *head()])
    model.save(tmp_path / "model.npz")
    assert len(model.weights) == 4
    assert_same_weights(model, sn.load_model(tmp_path / "model.npz", {"Branches": Branches}))


def test_a_gradient_for_an_unknown_weight_raises():
    class Unregistered(Scale):
        def backward(self, dy, x, step):
            return dy, {"gain": dy[0], "offset": dy[0]}

    model = sn.Sequential([sn.Input((1,)), Unregistered()])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="gradient for 'offset', which add_weight never made"):
        model.train_on_batch([[1.0]], [[0.0]])


@pytest.mark.parametrize("form", [lambda w: w.T, lambda w: w.T.tolist(), lambda w: np.broadcast_to(w[0], (2, 2))])
def test_a_weight_that_is_assigned_trains(form):
    model, start = sn.Sequential([sn.Input((2,)), dense := layers.Dense(2)]), normal(2, 2)
    dense.kernel = form(start)
    model.compile(sn.optimizers.SGD(0.2), "mse")
    model.fit(normal(64, 2), normal(64, 2), 8, 10, 0)
    np.testing.assert_allclose(dense.kernel, np.eye(2), atol=1e-3)
    np.testing.assert_array_equal(start, normal(2, 2))


def test_a_weight_of_another_shape_is_refused():
    model = sn.Sequential([sn.Input((2,)), dense := layers.Dense(2)])
    dense.bias = np.zeros(1)
    with pytest.raises(ValueError, match=r"dense/bias must keep its shape \(2,\)"):
        model.predict_on_batch(normal(1, 2))
