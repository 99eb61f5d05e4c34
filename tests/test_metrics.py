import copy

import numpy as np
import pytest
from helpers import SPARSE, assert_same_weights, normal

import scratchnet as sn
from scratchnet import layers, losses, metrics

BINARY = "binary_crossentropy"


def head(*stack, loss=BINARY, scores=("accuracy",), shape=(4,), **options):
    model = sn.Sequential([sn.Input(shape), *stack], **options)
    model.compile("adam", loss, scores)
    return model


def test_scores_come_in_the_order_of_compile_and_ties_count_for_top_k():
    chosen = [metrics.SparseTopKCategoricalAccuracy(3), "acc", metrics.TopKCategoricalAccuracy(2, name="top2")]
    model = head(layers.Softmax(), loss=SPARSE, scores=chosen)
    x, y = [[4, 3, 2, 1]] * 4 + [[2, 1, 1, 0]], [0, 1, 2, 3, 2]
    assert model.evaluate(x, y, batch_size=3, verbose=0)[1:] == [0.8, 0.2, 0.6]
    names = ["loss", "sparse_top_k_categorical_accuracy", "acc", "top2"]
    history = model.fit(x, y, validation_data=(x, y), verbose=0).history
    assert list(history) == [*model.metrics_names, *(f"val_{name}" for name in names)]


@pytest.mark.parametrize(
    ("stack", "loss", "metric", "expected"),
    [
        ([layers.Sigmoid()], BINARY, "accuracy", 1),
        ([layers.Sigmoid(), layers.Reshape((1,))], BINARY, "accuracy", 1),
        ([layers.Sigmoid()], BINARY, metrics.BinaryAccuracy(threshold=0.9), 0.5),
        ([layers.Sigmoid()], "mse", "accuracy", 1),
        ([layers.Identity()], losses.BinaryCrossentropy(from_logits=True), "accuracy", 0.75),
        ([layers.Identity()], losses.BinaryCrossentropy(from_logits=True), metrics.BinaryAccuracy(threshold=0), 1),
    ],
)
def test_binary_accuracy_sees_the_models_own_outputs(stack, loss, metric, expected):
    model = head(*stack, loss=loss, scores=[metric], shape=(1,))
    assert model.evaluate([-1, 0.2, 1, 3], [0, 1, 1, 1], verbose=0)[1] == expected


@pytest.mark.parametrize(("device", "threads"), [("cpu", 1), ("cpu", 3), ("gpu-graph", 1)])
@pytest.mark.parametrize("task", ["autoencoder", "one unit", "classes"])
def test_eager_and_fast_agree(double, workers, tiny_blocks, task, device, threads):
    workers(threads)
    x, options = np.random.default_rng(0).random((14, 4, 4, 1)), {"shape": (4, 4, 1), "dtype": "float64"}
    stack, y, loss, scores = {
        "autoencoder": ([layers.Conv2D(1, 3, 1, "same", activation="sigmoid")], x[..., 0], BINARY, ["mae", "mse"]),
        "one unit": ([layers.Flatten(), layers.Dense(1, "sigmoid")], np.arange(14) % 3 == 0, BINARY, ["accuracy"]),
        "classes": (
            *([layers.Flatten(), layers.Dense(7)], np.eye(7)[np.arange(14) % 7]),
            *("mae", ["accuracy", "top_k_categorical_accuracy"]),
        ),
    }[task]
    plain = head(*copy.deepcopy(stack), loss=loss, scores=scores, **options)
    fast = head(*stack, loss=loss, scores=scores, device=device, **options)
    fast.set_weights(plain.get_weights())
    plain.run_eagerly, weights = True, {1: 3} if task == "one unit" else None
    histories = [each.fit(x, y, 7, 2, 0, shuffle=False, class_weight=weights).history for each in (plain, fast)]
    np.testing.assert_allclose(*(list(each.values()) for each in histories), atol=1e-9)
    assert_same_weights(plain, fast, 1e-9)


@pytest.mark.parametrize(
    ("units", "loss", "scores", "message"),
    [
        (1, BINARY, ["AUC"], "metric must be one of 'accuracy'.*'binary_accuracy'"),
        (1, BINARY, ["categorical_accuracy"], "at least two classes"),
        (4, SPARSE, ["binary_accuracy"], "shaped like the output"),
        (4, SPARSE, [metrics.TopKCategoricalAccuracy(k) for k in (2, 3)], "same name"),
    ],
)
def test_a_metric_that_does_not_suit_is_refused(units, loss, scores, message):
    with pytest.raises(ValueError, match=message):
        head(layers.Dense(units, "sigmoid"), loss=loss, scores=scores).evaluate(normal(4, 4), [0, 1, 0, 1])


def test_a_missing_class_is_answered_with_those_there_are():
    with pytest.raises(AttributeError, match=r"no Precision.*BinaryAccuracy.*classification_report"):
        metrics.Precision()


class WithinHalf(metrics.Metric):
    """Untraced, so it may branch on values."""

    def measure(self, targets, outputs, step):
        return step.xp.asarray([float(abs(error)) < 0.5 for error in (outputs - targets)[:, 0]])


class TracedMargin(metrics.Metric):
    traceable = True

    def measure(self, targets, outputs, step):
        return abs(outputs[:, 0] - 0.5)


@pytest.mark.parametrize("threads", [1, 2])
def test_own_and_built_in_metrics_are_saved_and_follow_changes(workers, tmp_path, threads):
    workers(threads)
    chosen = [WithinHalf(), TracedMargin("margin"), metrics.BinaryAccuracy(threshold=0.9), metrics.MeanSquaredError()]
    model = head(layers.Sigmoid(), loss="mse", scores=chosen, shape=(1,))
    x, y = np.log([1 / 3, 3, 3, 3]), [0, 1, 1, 0]  # outputs of 1/4 and 3/4
    expected = {"loss": 3 / 16, "within_half": 0.75, "margin": 0.25, "binary_accuracy": 0.5}
    expected["mean_squared_error"] = 3 / 16
    model.save(tmp_path / "model.npz")
    loaded = sn.load_model(tmp_path / "model.npz", {"WithinHalf": WithinHalf, "TracedMargin": TracedMargin})
    for each in (model, loaded):
        assert each.train_on_batch(x, y, return_dict=True) == pytest.approx(expected)
    chosen[2].threshold = 0.5
    assert model.train_on_batch(x, y)[3] == 0.75


def test_one_unit_is_split_by_class_and_its_logit_gives_the_label():
    model = head(layers.Identity(), loss=losses.BinaryCrossentropy(from_logits=True), shape=(1,))
    for ones in range(10, 50, 5):  # the accuracy is the share of ones
        history = model.fit(np.ones(50), np.arange(50) < ones, validation_split=0.2, verbose=0).history
        assert history["val_accuracy"] == history["accuracy"] == [ones / 50]
    assert list(model.predict_labels([-0.1, 0.1])) == [0, 1]
