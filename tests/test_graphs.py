import copy
import gc
import importlib.metadata
import pickle
import weakref

import numpy as np
import pytest
from helpers import SPARSE, Scale, assert_same_weights, blobs, normal, run_layer, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st

import scratchnet as sn
from scratchnet import layers
from scratchnet.engine.convolution import no_transform
from scratchnet.engine.plan import Planner, flattened


def branching(**options):
    """A fork of each kind, a shared layer, and a nested model that shares one with the outer."""
    sn.utils.set_random_seed(0)
    inputs = sn.Input((8, 8, 1))
    x = layers.Conv2D(4, 3, padding="same", activation="relu")(inputs / 255 - 0.5)
    shared = layers.Conv2D(4, 3, padding="same")
    x = x + layers.BatchNormalization()(shared(layers.Tanh()(shared(x))))
    x = x * layers.Dense(4, "sigmoid")(layers.GlobalAveragePooling2D()(x))
    pooled = layers.MaxPooling2D()(layers.Conv2D(2, 3, padding="same", activation="relu")(x))
    x = layers.concatenate([pooled, layers.AveragePooling2D()(sn.Sequential([shared, layers.Dropout(0.1)])(x))])
    model = sn.Model(inputs, layers.Dense(3, "softmax")(layers.Flatten()(x)), **options)
    model.compile(sn.optimizers.Adam(0.01), SPARSE, ["accuracy"])
    return model


def test_a_graph_learns_and_eager_mode_takes_the_same_steps():
    fast, eager = branching(dtype="float64"), branching(dtype="float64")
    eager.run_eagerly = True
    for model in (fast, eager):
        assert model.fit(*blobs(), epochs=4, verbose=0).history["accuracy"][-1] > 0.9
    assert_same_weights(fast, eager, 1e-5)


def test_the_gpu_trains_a_graph_as_the_cpu_does(gpu):
    def squeezed(device):
        sn.utils.set_random_seed(0)
        x = layers.Conv2D(2, 1)(t := sn.Input((8, 8, 1)))
        model = sn.Model(t, layers.concatenate([x * layers.GlobalAveragePooling2D()(x), t]), device=device)
        model.compile("sgd", "mse")
        model.train_on_batch(normal(2, 8, 8, 1), normal(2, 8, 8, 3))
        return model

    on_cpu, on_gpu = squeezed("cpu"), squeezed(gpu)
    assert_same_weights(on_cpu, on_gpu, 1e-5)
    x = normal(2, 8, 8, 1)
    np.testing.assert_allclose(on_gpu.get_layer("conv2d")(x), on_cpu.get_layer("conv2d")(x), atol=1e-5)


@st.composite
def graphs(draw):
    tensors = [sn.Input((4, 4, 2))]
    makers = [
        layers.ReLU,
        layers.Tanh,
        lambda: layers.MaxPooling2D(2, 1, "same"),
        lambda: layers.Conv2D(2, 2, 1, "same"),
    ]
    shared = layers.Conv2D(2, 3, padding="same", activation="relu")
    for _ in range(draw(st.integers(1, 8))):
        earlier = st.just(tensors[-1]) | st.sampled_from(tensors)
        if draw(st.booleans()):
            tensors.append(draw(st.sampled_from([*makers, lambda: shared]))()(draw(earlier)))
        else:
            merge = draw(st.sampled_from([layers.add, layers.multiply, layers.average]))
            tensors.append(merge([tensors[-1], *draw(st.lists(earlier, min_size=1, max_size=2))]))
    return sn.Model(tensors[0], tensors[-1], dtype="float64")


@settings(max_examples=40)
@given(graphs())
def test_opening_and_planning_a_graph_change_no_output_and_no_gradient(model):
    x, step = normal(2, 4, 4, 2, dtype=np.float64), sn.backend.solo_step(2, np.float64)
    fast = run_layer(model, x, fast=True)
    y, cache = model.forward(sn.backend.batch_inside(x), step)
    dx = model.backpropagate(sn.backend.batch_inside(normal(*x.shape, seed=1, dtype=np.float64)), cache, step)
    plain = [*map(sn.backend.batch_first, (y, dx)), *(step.gradients[weight] for weight in model.trainable_weights)]
    for got, wanted in zip(fast, plain, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-8)


def test_pooling_is_moved_forward_inside_a_branch():
    x = sn.Input((8, 8, 1))
    model = sn.Model(x, layers.MaxPooling2D()(layers.ReLU()(layers.Conv2D(1, 3, 1, "same")(x))) + layers.AvgPool2D()(x))
    Planner(no_transform).plan(model)
    (conv,) = (each for each in model.walk() if isinstance(each, layers.Conv2D))
    assert type(conv.convolve.__self__.pool) is layers.MaxPooling2D


def test_a_graph_opens_into_runs_and_forks():
    kinds = " ".join(type(each).__name__ for each in flattened(branching()))
    assert kinds == "Rescaling Rescaling Conv2D Graph Graph Graph Flatten Dense"


def test_a_graph_is_saved_copied_and_cloned(tmp_path):
    model, (x, y) = branching(), blobs(12)
    model.train_on_batch(x, y)
    model.save(filepath=tmp_path / "model.keras")
    clone = sn.models.clone_model(model)
    assert not clone.compiled and not np.allclose(clone.get_weights()[0], model.get_weights()[0])
    model.save_weights(tmp_path / "model.weights.h5")
    clone.load_weights(tmp_path / "model.weights.h5")
    loaded = sn.saving.load_model(tmp_path / "model.keras", compile=False)
    assert not loaded.compiled
    for twin in (loaded, clone, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert [layer.name for layer in twin.layers] == [layer.name for layer in model.layers]
        np.testing.assert_array_equal(twin.predict_on_batch(x), model.predict_on_batch(x))
        assert sn.Model(twin.input, twin.layers[-2].output).predict_on_batch(x).shape == (12, 96)


def test_weights_from_another_architecture_are_refused_whole(tmp_path):
    branching().save_weights(path := tmp_path / "weights.npz")
    with pytest.raises(ValueError, match="another architecture"):
        (model := small_cnn()).load_weights(path)
    assert_same_weights(model, small_cnn())
    with pytest.raises(ValueError, match="load_weights"):
        sn.load_model(path)
    with pytest.raises(FileExistsError):
        model.save(path, overwrite=False)


@pytest.mark.parametrize("make", [small_cnn, branching])
def test_every_layers_output_can_be_predicted_at_once(make, tmp_path):
    model, x = make(), blobs(5)[0]
    inner = [layer for layer in model.layers if not isinstance(layer, layers.InputLayer)]
    names = [layer.name for layer in inner]
    sn.Model(model.inputs, [*(layer.output for layer in inner), model.output]).save(tmp_path / "all.npz")
    *outputs, last = sn.load_model(tmp_path / "all.npz").predict(x, batch_size=2, verbose=0)
    np.testing.assert_allclose(last, model.predict_on_batch(x), atol=1e-5)
    assert [layer.name for layer in inner] == names
    seen = sn.analysis.activations(model, x)
    for layer, output in zip(inner, outputs, strict=True):
        if layer.name != "conv2d_1":  # which is shared
            np.testing.assert_allclose(output, seen[layer.name], atol=1e-5)


def test_a_model_may_start_in_the_middle_of_another():
    model, x = small_cnn(), blobs(4)[0]
    middle = model.get_layer(index=4).output
    front, back = sn.Model(model.input, middle), sn.Model(middle, model.output)
    np.testing.assert_allclose(back(front(x)), model(x), atol=1e-6)


def test_outputs_follow_a_changed_sequential():
    model, x = (
        sn.Sequential([layers.InputLayer((3,)), layers.Dense(3), layers.Dense(2, input_shape=(9,))]),
        normal(2, 3),
    )
    model.layers.insert(1, layers.Rescaling(2))
    np.testing.assert_allclose(sn.Model(model.inputs, model.layers[-1].output)(x), model(x))
    assert model.pop().units == 2
    assert model.output.shape == (None, 3)


def test_keras_ways_to_give_the_input_shape():
    late = sn.Sequential([layers.Dense(2)])
    late.build((None, 3))
    declared = sn.Sequential([sn.Input((3,), dtype="float32"), layers.Dense(2)])
    for model in (late, declared, sn.Sequential([layers.Dense(2, input_dim=3)])):
        assert [weight.shape for weight in model.weights] == [(3, 2), (2,)]


def test_arithmetic_on_tensors():
    t, x = sn.Input((3,), name="numbers"), normal(2, 3)
    model = sn.Model(t, (np.float32(2) * t + 1) * (1 - t) / 4 - t * t)
    np.testing.assert_allclose(model(x).numpy(), (2 * x + 1) * (1 - x) / 4 - x * x, rtol=1e-5)
    assert model.layers[0].name == "numbers"


def test_a_layer_without_weights_serves_at_several_shapes_and_draws_anew():
    t, pool, drop = sn.Input((8, 8, 1)), layers.MaxPooling2D(), layers.Dropout(0.5)
    small, first, second = sn.Model(t, [pool(pool(t)), drop(t), drop(t)])(np.ones((2, 8, 8, 1)), training=True)
    assert small.shape == (2, 2, 2, 1)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("wrap", [lambda layer: layer, lambda layer: sn.Sequential([layer])])
def test_a_call_on_arrays_draws_new_numbers_only_in_training(wrap):
    drop, x = wrap(layers.Dropout(0.5)), np.ones((4, 50))
    np.testing.assert_array_equal(drop(x), x)
    assert set(np.unique(drop(x, training=True))) == {0, 2}
    assert not np.array_equal(drop(x, training=True), drop(x, training=True))


def test_predict_takes_batches_and_stops_at_the_length_of_an_endless_source():
    model, (x, y) = small_cnn(), blobs(10)

    class Endless:
        def __len__(self):
            return 2

        def __iter__(self):
            while True:
                yield from [(x[:6], y[:6]), (x[6:], y[6:])]

    for source in (Endless(), iter([x[:3], x[3:]]), [(x, y)]):
        np.testing.assert_allclose(model.predict(source, verbose=0), model.predict_on_batch(x), atol=1e-6)
    assert len(model.predict(Endless(), steps=1, verbose=0)) == 6
    assert model.evaluate(Endless(), verbose=0) == pytest.approx(model.evaluate(x, y, verbose=0))


def test_a_users_merging_layer_runs_untraced():
    class Difference(layers.Layer):
        takes_list = True

        def forward(self, x, step):
            return x[0] - x[1], None

        def backward(self, dy, cache, step):
            return [dy, -dy], {}

    t, x = sn.Input((2,)), normal(3, 2)
    y, dx, _ = run_layer(sn.Model(t, Difference()([Scale(3)(t), t])), x, np.ones_like(x), fast=True)
    np.testing.assert_allclose([y, dx], [2 * x, np.full_like(x, 2)], rtol=1e-6)


def test_training_false_holds_a_nested_models_statistics_while_its_weights_learn(tmp_path):
    t, base = sn.Input((2,)), sn.Sequential([layers.BatchNormalization(), layers.Dropout(0.5)], name="base")
    sn.Model(t, base(t, training=False)).save(tmp_path / "model.npz")
    model, x = sn.load_model(tmp_path / "model.npz"), normal(8, 2) + 5
    model.compile("sgd", "mse")
    assert model.evaluate(x, -x, verbose=0) == pytest.approx(model.train_on_batch(x, -x))
    gamma, _, mean, _ = model.get_layer("base").get_weights()
    assert (gamma < 1).all() and (mean == 0).all()
    assert sn.gradcheck(model).ok


def test_gradcheck_passes_a_graph_and_names_a_wrong_merge():
    class Forgetful(layers.Multiply):
        def backward(self, dy, x, step):
            return [dy, dy], {}

    assert sn.gradcheck(branching(), entries=4).ok
    t = sn.Input((3,))
    model = sn.Model(t, layers.Dense(2)(t + Forgetful()([t, layers.Tanh()(t)])))
    assert sn.gradcheck(model).wrong_layer == "forgetful"


def test_a_graph_is_explained_as_the_same_network_of_residuals_is():
    def body():
        return [layers.Conv2D(1, 3, padding="same", activation="tanh"), layers.BatchNormalization(), layers.ReLU()]

    t = y = sn.Input((8, 8, 1))
    for layer in body():
        y = layer(y)
    graph = sn.Model(t, layers.Dense(3, "softmax")(layers.Flatten()(y + t)))
    chain = sn.Sequential([t, layers.Residual(body()), layers.Flatten(), layers.Dense(3, "softmax")])
    chain.set_weights(graph.get_weights())
    x = normal(3, 8, 8, 1)
    for explain in (
        sn.analysis.grad_cam,
        lambda model, x: sn.analysis.feature_maps(model, x)["conv2d"],
        lambda model, x: sn.analysis.shap_values(model, x[:1], x, samples=6, logits=True),
    ):
        np.testing.assert_allclose(explain(graph, x), explain(chain, x), atol=1e-5)
    assert sn.analysis.plot_filters(graph)


def test_a_graph_resumes_exactly(tmp_path):
    class Stop(sn.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 1:
                raise KeyboardInterrupt

    whole, resumed, data = branching(), branching(), blobs(32)
    whole.fit(*data, epochs=2, verbose=0)
    with pytest.raises(KeyboardInterrupt):
        branching().fit(*data, epochs=2, verbose=0, callbacks=[Stop(), sn.callbacks.BackupAndRestore(tmp_path)])
    history = resumed.fit(*data, epochs=2, verbose=0, callbacks=[sn.callbacks.BackupAndRestore(tmp_path)])
    assert_same_weights(whole, resumed)
    assert history.history == whole.history.history


def test_cross_entropy_takes_an_average_of_softmaxes():
    t, members = sn.Input((4,)), [layers.Dense(3, "softmax") for _ in range(2)]
    graph = sn.Model(t, layers.average([member(t) for member in members]))
    ensemble, x, y = sn.Sequential([t, layers.Ensemble(members)]), normal(5, 4), [0, 1, 2, 0, 1]
    for model in (graph, ensemble):
        model.compile("sgd", SPARSE)
    assert graph.evaluate(x, y, verbose=0) == pytest.approx(-np.log(graph(x)[range(5), y]).mean().item(), rel=1e-5)
    for got, wanted in zip(graph.gradients(x, y).values(), ensemble.gradients(x, y).values(), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-6)


def test_the_version_is_the_installed_one():
    assert sn.__version__ == importlib.metadata.version("scratchnet")


def test_a_subclass_that_only_builds_a_graph_is_saved(tmp_path):
    class Net(sn.Model):
        def __init__(self, units):
            super().__init__(t := sn.Input((3,)), layers.Dense(units)(t))

    (model := Net(2)).save(tmp_path / "model.npz")
    loaded, x = sn.load_model(tmp_path / "model.npz", {"Net": Net}), normal(4, 3)
    assert type(loaded) is Net
    np.testing.assert_array_equal(loaded.predict_on_batch([x]), model.predict_on_batch(x))


def test_a_dropped_graph_frees_its_layers_without_the_collector():
    gc.disable()
    try:
        layer = weakref.ref(sn.Model(t := sn.Input((3,)), t + layers.Tanh()(t)).layers[1])
        assert layer() is None
    finally:
        gc.enable()


def test_summary_names_each_layers_inputs(capsys):
    branching().summary(line_length=120, expand_nested=True, show_trainable=True)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "add Add (None, 8, 8, 4) 0 - conv2d, batch_normalization" in lines
    assert "dropout Dropout (None, 8, 8, 4) 0 -" in lines


class Subclassed(sn.Model):
    def call(self, x):
        return x


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: sn.Model([t, sn.Input((3,))], t), "one input"),
        (lambda t: sn.Model(t, t + sn.Input((3,))), "not the model's input"),
        (lambda t: sn.Model(t, normal(2, 3)), "must be tensors"),
        (lambda t: sn.Model(t, [t + 1, t]).fit(normal(2, 3), normal(2, 3)), r"model.outputs\[0\]"),
        (lambda t: sn.Model(t, [t + 1, t])(t), "several outputs"),
        (lambda t: sn.Model(t, [t + 1, t]).compile("adam", ["mse", "mse"]), "several outputs"),
        (lambda t: Subclassed(), r"sn.Model\(inputs, outputs\)"),
        (lambda t: small_cnn().fit_generator, r"model.fit\(batches"),
        (lambda t: small_cnn().predict_classes, "argmax"),
        (lambda t: layers.Add()(t), "list of inputs"),
        (lambda t: sn.Sequential([t, layers.Add()]), "needs an sn.Model"),
        (lambda t: layers.Dense(2)([t, t]), "one input"),
        (lambda t: t + layers.Dense(2)(t), "one shape"),
        (lambda t: layers.concatenate([t, t], axis=0), "axis of a sample"),
        (lambda t: layers.concatenate([t, layers.Reshape((3, 1))(t)]), "differ only"),
        (lambda t: layers.Dropout(0.5)(t, training=True), "training=True"),
        (lambda t: [(model := sn.Model(t, t + 1)).layers.pop(), model.summary()], "cannot be changed"),
    ],
)
def test_misuse_gets_the_line_to_write(call, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        call(sn.Input((3,)))
