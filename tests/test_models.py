import copy
import itertools
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import SPARSE, Residual, Scale, assert_same_weights, blobs, normal, small_cnn

import scratchnet as sn
from scratchnet import layers
from scratchnet.training.splits import stratified_split


def test_fit_learns_and_reports_each_epoch():
    history = small_cnn().fit(*blobs(), epochs=6, validation_split=0.25, verbose=0).history
    assert list(history) == ["loss", "accuracy", "val_loss", "val_accuracy"]
    assert history["loss"][-1] < history["loss"][0] / 2
    assert history["val_accuracy"][-1] == 1


def test_a_seed_fixes_the_result_and_another_changes_it():
    first, again, other = (small_cnn(seed=seed) for seed in (1, 1, 2))
    for model in (first, again, other):
        model.fit(*blobs(), epochs=2, verbose=0)
    assert_same_weights(first, again)
    assert not np.allclose(first.get_weights()[0], other.get_weights()[0])


def test_two_calls_of_fit_equal_one_of_twice_the_epochs():
    once, twice = small_cnn(), small_cnn()
    once.fit(*blobs(), epochs=2, verbose=0)
    for _ in range(2):
        twice.fit(*blobs(), verbose=0)
    assert_same_weights(once, twice)


def test_a_prediction_is_the_same_alone_and_changes_nothing():
    model, (x, y) = small_cnn(), blobs(64)
    model.fit(x, y, verbose=0)
    weights, original = model.get_weights(), x.copy()
    together = model.predict(x, verbose=0)
    kept = together.copy()
    np.testing.assert_allclose(model.predict_on_batch(x[5:6]), together[5:6], atol=1e-6)
    np.testing.assert_allclose(model.predict(x, batch_size=7, verbose=0), together, atol=1e-6)
    np.testing.assert_equal([model.get_weights(), x, together], [weights, original, kept])
    assert model.predict(x[:0], verbose=0).shape == (0, 3)


def test_memory_for_prediction_does_not_grow_with_the_rows():
    def extra_bytes(rows):
        model, x = small_cnn(), np.zeros((rows, 8, 8, 1), np.uint8)
        tracemalloc.start()
        out = model.predict(x, verbose=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - out.nbytes

    assert extra_bytes(280_000) < 1.2 * extra_bytes(28_000)


def test_each_row_counts_once_in_a_short_last_batch():
    model = sn.Sequential([sn.Input((2,)), layers.Softmax()])
    model.compile("sgd", SPARSE, ["accuracy"])
    x, y = [[1, 0]] * 5, [0, 0, 0, 0, 1]
    assert model.evaluate(x, y, batch_size=4, verbose=0, return_dict=True)["accuracy"] == 0.8
    assert model.fit(x, y, batch_size=4, verbose=0).history["accuracy"] == [0.8]


def test_numpy_float64_options_leave_everything_float32():
    dtypes = set()

    class Spy(layers.Identity):
        def backward(self, dy, x, step):
            dtypes.update([x.dtype, dy.dtype])
            return dy, {}

        def forward(self, x, step):
            return x, x

    half = np.float64(0.5)
    stack = [layers.Dense(4), layers.Rescaling(half), layers.Dropout(half), layers.LeakyReLU(half), Spy()]
    model = sn.Sequential([*stack, layers.BatchNormalization(momentum=half), layers.Dense(2, "softmax")])
    model.compile(sn.optimizers.Adam(half), sn.losses.SparseCategoricalCrossentropy(label_smoothing=half))
    model.train_on_batch(normal(4, 3, dtype=np.float64), [0, 1, 0, 1], class_weight={0: half})
    dtypes.update(array.dtype for weight in model.weights for array in (weight.value, model.optimizer.slots(weight)))
    assert dtypes == {np.dtype("float32")}


def test_class_weight_two_equals_repeating_the_class():
    weighted, repeated = (sn.Sequential([sn.Input((2,)), layers.Dense(2, "softmax")]) for _ in range(2))
    repeated.set_weights(weighted.get_weights())
    weighted.compile(sn.optimizers.SGD(0.2), SPARSE)
    repeated.compile(sn.optimizers.SGD(0.3), SPARSE)
    weighted.fit([[1, 2], [3, 1]], [0, 1], class_weight={1: 2}, verbose=0)
    repeated.fit([[1, 2], [3, 1], [3, 1]], [0, 1, 1], verbose=0)
    assert_same_weights(weighted, repeated, 1e-6)


def test_frozen_layers_keep_their_weights_and_statistics():
    model = small_cnn()
    for layer in model.layers[:6]:
        layer.trainable = False
    before = model.get_weights()
    model.fit(*blobs(), verbose=0)
    unchanged = [np.array_equal(a, b) for a, b in zip(before, model.get_weights(), strict=True)]
    assert unchanged == [True] * 6 + [False] * 7


@pytest.mark.parametrize("source", [list, itertools.cycle])
def test_batches_from_an_iterable_train_like_arrays(source):
    (x, y), from_arrays, from_batches = blobs(), small_cnn(), small_cnn()
    batches = [(x[i : i + 32], y[i : i + 32]) for i in range(0, 96, 32)]
    expected = from_arrays.fit(x, y, epochs=2, shuffle=False, validation_data=(x, y), verbose=0).history
    history = from_batches.fit(source(batches), epochs=2, steps_per_epoch=3, validation_data=batches, verbose=0).history
    assert_same_weights(from_arrays, from_batches)
    assert history["val_loss"] == pytest.approx(expected["val_loss"])


def test_a_generator_that_runs_out_is_an_error():
    with pytest.raises(ValueError, match="ran out"):
        small_cnn().fit(iter([blobs()]), epochs=2, verbose=0)


def test_a_model_builds_from_input_shape_or_from_data_and_takes_pandas():
    declared, lazy = sn.Sequential(), sn.Sequential([layers.Dense(2, "softmax")])
    declared.add(layers.Conv2D(2, 3, input_shape=(8, 8, 1)))
    assert declared.predict(np.zeros((1, 8, 8)), verbose=0).shape == (1, 6, 6, 2)
    lazy.compile("adam", SPARSE)
    lazy.fit(pd.DataFrame(normal(4, 3), index=[9, 7, 5, 3]), pd.Series([0, 1, 0, 1]), verbose=0)
    assert lazy.count_params() == 8


def test_a_model_of_another_models_layers_shares_their_weights():
    model, (x, y) = small_cnn(), blobs()
    same = sn.Sequential(model.layers)
    model.fit(x, y, verbose=0)
    np.testing.assert_array_equal(same.predict(x, verbose=0), model.predict(x, verbose=0))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_by_itself(clone):
    model = small_cnn()
    model.fit(*blobs(), verbose=0)
    twin = clone(model)
    for each in (model, twin):
        each.fit(*blobs(), verbose=0)
    assert_same_weights(model, twin)


def test_a_users_nested_layer_trains_as_the_first_layer():
    model = sn.Sequential([sn.Input((1,)), Residual(Scale())])
    model.compile(sn.optimizers.SGD(0.2), "mse")
    model.fit(normal(64, 1), 5 * normal(64, 1), epochs=20, verbose=0)
    assert model.get_weights()[0] == pytest.approx(4, abs=1e-3)


def test_summary_lists_shapes_and_counts(capsys):
    small_cnn().summary()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "conv2d Conv2D (None, 8, 8, 6) 60" in lines
    assert "dense_1 Dense (None, 3) 39" in lines
    assert lines[-1] == "Total parameters: 1,323 (1,287 trainable, 36 not)"


def test_progress_is_plain_lines_off_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("scratchnet.training.progress.LINE_SECONDS", 0)
    small_cnn().fit(*blobs(64), validation_split=0.25)
    *steps, last = capsys.readouterr().out.split("\n")[:-1]
    assert len(steps) == 2
    assert all(word in steps[0] for word in ("Epoch 1/1", "loss", "accuracy", "images/s", "left"))
    assert "val_accuracy" in last
    assert "".join([*steps, last]).isprintable()


def test_progress_is_a_bar_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("scratchnet.training.progress.BAR_SECONDS", 0)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    small_cnn().fit(*blobs(64))
    out = capsys.readouterr().out
    assert "\r 50%|" in out
    assert out.count("\n") == 1


@pytest.mark.parametrize("fault", ["data", "rate"])
def test_a_loss_that_is_not_finite_stops_training_with_the_cause(fault):
    model, (x, y) = small_cnn(sn.optimizers.SGD(1e30 if fault == "rate" else 0.01)), blobs()
    x[3] = np.nan if fault == "data" else x[3]
    with pytest.raises(FloatingPointError, match=r"in epoch 1.*NaN.*learning rate"):
        model.fit(x, y, epochs=3, verbose=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x, y: m.fit(x, y[:-1]), "same number of rows"),
        (lambda m, x, y: m.fit(x), "Targets are missing"),
        (lambda m, x, y: m.fit(x, y, batch_size=0), "batch_size must be"),
        (lambda m, x, y: m.fit(x, y.astype(str)), "np.unique"),
        (lambda m, x, y: m.fit(x, sn.utils.to_categorical(y)), '"categorical_crossentropy"'),
        (lambda m, x, y: m.fit(x, y, class_weight={3: 1}), "classes are 0 to 2"),
        (lambda m, x, y: m.fit(x, y, validation_split=1), "below 1"),
        (lambda m, x, y: m.predict(x.reshape(-1, 64)), r"\(None, 8, 8, 1\); got \(96, 64\)"),
        (lambda m, x, y: m.predict(x[0]), r"x\[None\]"),
        (lambda m, x, y: m.compile("adam", SPARSE, ["auc"]), "metric must be one of"),
        (lambda m, x, y: m.add(m.layers[0]), "already in this model"),
        (lambda m, x, y: m.set_weights(m.get_weights()[::-1]), "conv2d/kernel has shape"),
        (lambda m, x, y: sn.Sequential(m.layers).fit(x, y), "compile"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(call, message):
    model = small_cnn()
    with pytest.raises(ValueError, match=message):
        call(model, *blobs())
    assert_same_weights(model, small_cnn())


def test_a_split_of_sorted_rows_has_every_class_on_both_sides():
    labels = np.repeat(np.arange(10), 10)
    kept, held_out = stratified_split(labels, 0.2)
    assert np.bincount(labels[held_out]).tolist() == [2] * 10
    assert sorted([*kept, *held_out]) == list(range(100))
    x, y = blobs(99)
    history = small_cnn().fit(x[np.argsort(y)], np.sort(y), epochs=6, validation_split=1 / 3, verbose=0).history
    assert history["val_accuracy"][-1] > 0.9


def test_a_class_of_one_row_stays_in_training():
    kept, held_out = stratified_split(np.array(["a"] * 9 + ["b"]), 0.5)
    assert 9 in kept
    assert len(held_out) == 5


def test_short_unshuffled_epochs_go_on_through_the_arrays():
    whole, short = small_cnn(), small_cnn()
    whole.fit(*blobs(80), epochs=2, shuffle=False, verbose=0)
    short.fit(*blobs(80), epochs=3, steps_per_epoch=2, shuffle=False, verbose=0)
    assert_same_weights(whole, short)


def test_a_source_of_batches_hears_of_each_epochs_end():
    class Source:
        def __init__(self):
            self.events = []

        def __len__(self):
            return 2

        def __getitem__(self, index):
            self.events.append(index)
            return blobs(6)

        def on_epoch_end(self):
            self.events.append("end")

    training, validation = Source(), Source()
    small_cnn().fit(training, epochs=2, validation_data=validation, verbose=0)
    assert training.events == validation.events == [0, 1, "end"] * 2


def test_one_sigmoid_unit_gives_labels_by_a_threshold():
    model = sn.Sequential([sn.Input((1,)), layers.Sigmoid()])
    assert model.predict_labels([[-0.1], [0.1]]).tolist() == [0, 1]
    model.class_names = ["no", "yes"]
    assert model.predict_labels([[3], [-3]]).tolist() == ["yes", "no"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_has_no_label(value):
    model, x = small_cnn(), blobs(6)[0]
    x[4, 2, 2] = value
    with pytest.raises(ValueError, match="Row 4 has no label: its input"):
        model.predict_labels(x)
    model.layers[-1].bias.fill(np.nan)
    with pytest.raises(ValueError, match="Row 0 has no label: its output"):
        model.predict_labels(x[:4])


def test_popped_and_appended_layers_take_effect(tmp_path):
    model, (x, y) = small_cnn(), blobs()
    model.fit(x, y, verbose=0)
    model.predict_on_batch(x)
    model.layers.pop()
    np.testing.assert_array_equal(model.predict_on_batch(x), sn.Sequential(model.layers).predict_on_batch(x))
    model.layers.append(layers.Dense(7))
    assert model.predict_on_batch(x).shape == (96, 7)
    model.layers.pop()
    model.add(layers.Dense(5, "softmax"))
    model.fit(x, y, verbose=0)
    model.save(tmp_path / "model.npz")
    assert sn.load_model(tmp_path / "model.npz").layers[-1].kernel.shape == (12, 5)


def test_a_layer_added_to_a_nested_model_takes_effect():
    inner, x = sn.Sequential([layers.Dense(4)]), normal(2, 3)
    outer = sn.Sequential([sn.Input((3,)), sn.Sequential([inner])])
    outer.predict_on_batch(x)
    inner.add(layers.Dense(1))
    np.testing.assert_array_equal(outer.predict_on_batch(x), inner.predict_on_batch(x), strict=True)


@pytest.mark.parametrize("around", [lambda inner: [inner, layers.Dense(2)], lambda inner: [layers.Residual(inner)]])
def test_a_nested_change_that_does_not_fit_is_refused_until_it_is_undone(around):
    inner, x = sn.Sequential([layers.Dense(3)]), normal(2, 3)
    outer = sn.Sequential([sn.Input((3,)), *around(inner)])
    before = outer.predict_on_batch(x)
    inner.add(layers.Dense(1))
    for _ in range(2):
        with pytest.raises(ValueError, match=r"no longer fit together.*\(1,\)"):
            outer.predict_on_batch(x)
    inner.layers.pop()
    np.testing.assert_array_equal(outer.predict_on_batch(x), before)
