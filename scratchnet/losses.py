"""What training minimises. A loss gives one value for each sample, and that value's gradient."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Array, Shape, Step, solo_step
from scratchnet.config import Configurable, number, only_defaults, resolve
from scratchnet.layers.activations import log_softmax
from scratchnet.utils import class_indices

LEAST_PROBABILITY = 1e-7  # where binary cross-entropy has no logits to start from


class Loss(Configurable):
    """A subclass writes `value_and_gradient`."""

    def __init__(self, **keras_options: Any) -> None:
        keras_options.pop("name", None)  # the history's key is always "loss"
        defaults = {"reduction": "sum_over_batch_size", "axis": -1, "ignore_class": None, "dtype": None}
        only_defaults(type(self).__name__, keras_options, **defaults)

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        """For outputs of shape (N, ...): the losses (N,), and each one's gradient with respect to its outputs."""
        raise NotImplementedError

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        """The mean loss of a model's predictions."""
        return float(self.per_sample(y_true, y_pred).mean())

    def per_sample(self, y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
        """The loss of each of a model's predictions."""
        outputs = np.asarray(y_pred, np.float64)
        targets = self.checked_targets(np.asarray(y_true), outputs.shape[1:])
        if len(targets) != len(outputs):
            raise ValueError(f"There are {len(targets)} targets for {len(outputs)} predictions.")
        return self.value_and_gradient(targets, outputs, solo_step(len(outputs), np.float64))[0]

    def classes(self, targets: np.ndarray) -> np.ndarray | None:
        """Each row's class number, if the targets are classes."""
        return None

    def checked_targets(self, targets: np.ndarray, output_shape: Shape) -> np.ndarray:
        """`targets` in the form that `value_and_gradient` takes, or a ValueError."""
        if (*targets.shape[1:], 1) == output_shape:
            targets = targets[..., None]
        if targets.shape[1:] != output_shape or targets.dtype.kind not in "biuf":
            raise ValueError(
                f"{type(self).__name__} needs numeric targets shaped like the model's output, {(None, *output_shape)}; "
                f'got {targets.dtype} of shape {targets.shape}. Class numbers need "sparse_categorical_crossentropy".'
            )
        return targets


class MeanSquaredError(Loss):
    """mean((output − target)²) over each sample's values."""

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        error = (outputs - targets.astype(step.dtype)).reshape(len(outputs), -1)
        return (error * error).mean(axis=1), (error * (2 / error.shape[1])).reshape(outputs.shape)


class MeanAbsoluteError(Loss):
    """mean(|output − target|) over each sample's values."""

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        error = outputs - targets.astype(step.dtype)
        return sample_means(abs(error), step), step.xp.sign(error) / math.prod(outputs.shape[1:])


class Crossentropy(Loss):
    """Always computed from logits, which cannot overflow: training leaves out a model's final softmax or sigmoid.

    `from_logits` says that the model has none. Label smoothing spreads that much of each target evenly.
    """

    def __init__(self, from_logits: bool = False, label_smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.from_logits = bool(from_logits)
        self.label_smoothing = number("label_smoothing", label_smoothing, below=1)

    def classes(self, targets: np.ndarray) -> np.ndarray | None:
        if targets.shape[1:] == (1,):
            return (targets[:, 0] > 0.5).astype(np.int64)
        return classes_of(targets) if targets.ndim <= 2 else None


class BinaryCrossentropy(Crossentropy):
    """−t log p − (1 − t) log(1 − p) with p = sigmoid(z), averaged over each sample's values. The gradient is p − t."""

    def per_sample(self, y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
        p = np.clip(np.asarray(y_pred, np.float64), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return super().per_sample(y_true, y_pred if self.from_logits else np.log(p / (1 - p)))

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        xp, z = step.xp, outputs
        t = targets.astype(step.dtype) * (1 - self.label_smoothing) + self.label_smoothing / 2
        e = xp.exp(-abs(z))  # at most 1, so nothing overflows
        losses = xp.maximum(z, 0) + xp.log1p(e) - t * z  # log(1 + exp z) − t z
        p = xp.where(z > 0, 1, e) / (1 + e)
        return sample_means(losses, step), (p - t) / math.prod(z.shape[1:])

    def checked_targets(self, targets: np.ndarray, output_shape: Shape) -> np.ndarray:
        targets = super().checked_targets(targets, output_shape)
        if (low := targets.min()) < -1e-3 or targets.max() > 1 + 1e-3:  # resampled images may be a rounding outside
            raise ValueError(
                f"{type(self).__name__} needs targets from 0 to 1; got {low:g} to {targets.max():g}. "
                'Divide pixels by 255. More than two classes need "sparse_categorical_crossentropy".'
            )
        return targets


class CategoricalCrossentropy(Crossentropy):
    """−Σ target · log softmax(logits), for one-hot targets. The gradient is softmax(logits) − target."""

    def per_sample(self, y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
        return super().per_sample(y_true, y_pred if self.from_logits else np.log(np.maximum(y_pred, 1e-30)))

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        targets = targets.astype(step.dtype) * (1 - self.label_smoothing) + self.label_smoothing / outputs.shape[-1]
        log_p = log_softmax(outputs, step)
        total = targets.sum(axis=-1, keepdims=True)  # 1, unless the targets are not probabilities
        return -(targets * log_p).sum(axis=-1), step.xp.exp(log_p) * total - targets


class SparseCategoricalCrossentropy(CategoricalCrossentropy):
    """The same, for targets that are class numbers."""

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        one_hot = targets[:, None] == step.xp.arange(outputs.shape[-1])
        return super().value_and_gradient(one_hot, outputs, step)

    def checked_targets(self, targets: np.ndarray, output_shape: Shape) -> np.ndarray:
        if targets.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{type(self).__name__} needs one class number for each row; got targets of shape {targets.shape}. "
                'For one-hot rows use "categorical_crossentropy".'
            )
        return class_indices(targets.reshape(-1), output_shape[-1])


def classes_of(targets: Array) -> Array:
    """Class numbers, from class numbers or one-hot rows."""
    return targets if targets.ndim == 1 else targets.argmax(axis=-1)


def sample_means(values: Array, step: Step) -> Array:
    """(N, ...) -> (N,)."""
    if values.size == len(values):
        return values.reshape(-1)
    return values.astype(step.dtype, copy=False).reshape(len(values), -1).mean(axis=1)


BY_NAME: dict[str, Callable[..., Loss]] = {
    "binary_crossentropy": BinaryCrossentropy,
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
    "mean_absolute_error": MeanAbsoluteError,
    "mean_squared_error": MeanSquaredError,
    "mae": MeanAbsoluteError,
    "mse": MeanSquaredError,
}
_FUNCTIONS: dict[object, str] = {}


def _function(name: str) -> Callable[..., np.ndarray]:
    def function(y_true: ArrayLike, y_pred: ArrayLike, **options: Any) -> np.ndarray:
        """The loss of each sample, with the options of its class. `compile` takes this function too."""
        return BY_NAME[name](**options).per_sample(y_true, y_pred)

    _FUNCTIONS[function] = function.__name__ = function.__qualname__ = name
    return function


binary_crossentropy = _function("binary_crossentropy")
categorical_crossentropy = _function("categorical_crossentropy")
sparse_categorical_crossentropy = _function("sparse_categorical_crossentropy")
mean_absolute_error = mae = MAE = _function("mean_absolute_error")
mean_squared_error = mse = MSE = _function("mean_squared_error")


def get(loss: str | Loss | Callable[..., Any]) -> Loss:
    """From a name such as "mse", a function of this module, or a loss itself."""
    if inspect.isfunction(loss) and loss not in _FUNCTIONS:
        raise ValueError(f"{loss.__name__} has no gradient. Subclass sn.losses.Loss, and write value_and_gradient.")
    return resolve("loss", _FUNCTIONS[loss] if inspect.isfunction(loss) else loss, Loss, BY_NAME)
