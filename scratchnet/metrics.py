"""Scores that are reported but not trained on. A metric gives one value for each sample, and their mean is reported."""

import re
from collections.abc import Callable
from typing import NoReturn

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import Configurable, number, resolve, whole_number
from scratchnet.losses import Loss, SparseCategoricalCrossentropy, classes_of, sample_means


class Metric(Configurable):
    """A subclass writes `measure`. `name` is its key in the history: by default the class's name, in snake case."""

    name: str

    def __init_subclass__(cls) -> None:
        words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", cls.__name__)
        cls.name = vars(cls).get("name", words.lower())

    def __init__(self, name: str | None = None) -> None:
        self.name = name or self.name

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        """(N,), for outputs (N, ...) as `predict` gives them, and targets as the loss takes them."""
        raise NotImplementedError(f"{type(self).__name__} must define measure(targets, outputs, step).")


class CategoricalAccuracy(Metric):
    """How often the highest output is the target's class."""

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        return sample_means(outputs.argmax(axis=-1) == classes_of(targets), step)


class SparseCategoricalAccuracy(CategoricalAccuracy):
    """The same. Both take class numbers and one-hot rows."""


class TopKCategoricalAccuracy(Metric):
    """How often fewer than k outputs are higher than that of the target's class."""

    def __init__(self, k: int = 5, name: str | None = None) -> None:
        super().__init__(name)
        self.k = whole_number("k", k)

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        is_target = classes_of(targets)[..., None] == step.xp.arange(classes := outputs.shape[-1])
        own = step.xp.where(is_target, outputs, 0).sum(axis=-1, keepdims=True)
        return sample_means((outputs <= own).astype(step.dtype).sum(axis=-1) > classes - self.k, step)


class SparseTopKCategoricalAccuracy(TopKCategoricalAccuracy):
    """The same. Both take class numbers and one-hot rows."""


class BinaryAccuracy(Metric):
    """How often the target is 1 where the output is above `threshold`, and 0 elsewhere. For logits, pass 0."""

    def __init__(self, name: str | None = None, *, threshold: float = 0.5) -> None:
        super().__init__(name)
        self.threshold = number("threshold", threshold, least=-1e30)

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        return sample_means((outputs > self.threshold).astype(step.dtype) == targets.astype(step.dtype), step)


class MeanAbsoluteErrorMetric(Metric):
    """mean(|output − target|)."""

    name = "mean_absolute_error"

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        return sample_means(abs(outputs - targets.astype(step.dtype)), step)


class MeanSquaredErrorMetric(Metric):
    """mean((output − target)²)."""

    name = "mean_squared_error"

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        return sample_means((outputs - targets.astype(step.dtype)) ** 2, step)


# A model file names a class, so these two cannot be called what the losses are.
MeanAbsoluteError, MeanSquaredError = MeanAbsoluteErrorMetric, MeanSquaredErrorMetric
BY_RANK = (CategoricalAccuracy, SparseCategoricalAccuracy, TopKCategoricalAccuracy, SparseTopKCategoricalAccuracy)
BY_VALUE = (BinaryAccuracy, MeanAbsoluteError, MeanSquaredError)
BY_NAME: dict[str, Callable[[], Metric]] = {
    **dict.fromkeys(("accuracy", "acc"), CategoricalAccuracy),
    **{kind().name: kind for kind in (*BY_RANK, *BY_VALUE)},
    "mae": MeanAbsoluteError,
    "mse": MeanSquaredError,
}


def get(metric: str | Metric) -> Metric:
    """From a name such as "accuracy", which stays its name, or a metric itself."""
    found = resolve("metric", metric, Metric, BY_NAME)
    found.name = metric if isinstance(metric, str) else found.name
    return found


def suited(metric: str | Metric, loss: Loss, output_shape: Shape) -> Metric:
    """`get`, for a model with this loss and output. As in Keras, "accuracy" is binary if the last axis has one unit."""
    if isinstance(metric, str) and metric.lower() in ("accuracy", "acc") and output_shape[-1] == 1:
        return BinaryAccuracy(metric)
    found = get(metric)
    if isinstance(found, BY_RANK) and output_shape[-1] == 1:
        raise ValueError(f'{found.name} needs an output for each of at least two classes. For one, use "accuracy".')
    if isinstance(found, BY_VALUE) and isinstance(loss, SparseCategoricalCrossentropy):
        raise ValueError(f'{found.name} needs targets shaped like the output. For class numbers, use "accuracy".')
    return found


def __getattr__(name: str) -> NoReturn:
    known = ", ".join(kind.__name__.removesuffix("Metric") for kind in (*BY_RANK, *BY_VALUE))
    raise AttributeError(
        f"scratchnet.metrics has no {name}. It has {known}, and Metric to subclass. "
        "For precision and recall, call sn.analysis.classification_report after training."
    )
