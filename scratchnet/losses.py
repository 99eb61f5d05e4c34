"""What training minimises. A loss gives one value for each sample, and that value's gradient."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Array, Shape, Step, solo_step
from scratchnet.config import Configurable, number, resolve
from scratchnet.layers.activations import log_softmax
from scratchnet.utils import class_indices


class Loss(Configurable):
    """A subclass writes `value_and_gradient`."""

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> tuple[Array, Array]:
        """For outputs of shape (N, ...): the losses (N,), and each one's gradient with respect to its outputs."""
        raise NotImplementedError

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        """The mean loss of a model's predictions."""
        outputs = np.asarray(y_pred, np.float64)
        targets = self.checked_targets(np.asarray(y_true), outputs.shape[1:])
        if len(targets) != len(outputs):
            raise ValueError(f"There are {len(targets)} targets for {len(outputs)} predictions.")
        return float(self.value_and_gradient(targets, outputs, solo_step(len(outputs), np.float64))[0].mean())

    def checked_targets(self, targets: np.ndarray, output_shape: Shape) -> np.ndarray:
        """`targets` in the form that `value_and_gradient` takes, or a ValueError."""
        if targets.ndim == 1 and output_shape == (1,):
            targets = targets[:, None]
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


class CategoricalCrossentropy(Loss):
    """−Σ target · log softmax(logits), for one-hot targets. The gradient is softmax(logits) − target.

    It is always computed from logits, which cannot overflow: training leaves out a model's final softmax or
    sigmoid. `from_logits` says that the model has none. Label smoothing spreads that much of each target evenly.
    """

    def __init__(self, from_logits: bool = False, label_smoothing: float = 0.0) -> None:
        self.from_logits = bool(from_logits)
        self.label_smoothing = number("label_smoothing", label_smoothing, below=1)

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        return super().__call__(y_true, y_pred if self.from_logits else np.log(np.maximum(y_pred, 1e-30)))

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


BY_NAME: dict[str, Callable[[], Loss]] = {
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
    "mean_squared_error": MeanSquaredError,
    "mse": MeanSquaredError,
}


def get(loss: str | Loss) -> Loss:
    """From a name such as "mse", or a loss itself."""
    return resolve("loss", loss, Loss, BY_NAME)
