"""Cross-entropy is computed from logits, so it takes a model without its last softmax or sigmoid."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from scratchnet.backend import Array, Step, solo_step
from scratchnet.engine.branches import averaged, flattened
from scratchnet.engine.plan import function_of
from scratchnet.layers import Chain, Flatten, Identity, Layer, Reshape, Sigmoid, Softmax
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.losses import LEAST_PROBABILITY, BinaryCrossentropy, CategoricalCrossentropy, Crossentropy, Loss
from scratchnet.metrics import Metric


class Scored(Chain):
    """The layers whose output the loss takes. `to_outputs` leads from there to the model's own, for the metrics."""

    metrics: Sequence[Metric] = ()

    def __init__(self, layers: Iterable[Layer], to_outputs: Callable[[Array, Step], Array]) -> None:
        super().__init__(layers)
        self.to_outputs = to_outputs


def scored_chain(model: Layer, loss: Loss) -> Scored:
    is_binary = isinstance(loss, BinaryCrossentropy)
    logits = up_to_logits(model, is_binary) if isinstance(loss, Crossentropy) else None
    if logits is None and isinstance(loss, Crossentropy) and not loss.from_logits:
        raise ValueError(
            f'Cross-entropy needs a model that ends in activation="{"sigmoid" if is_binary else "softmax"}", '
            f"or else loss=sn.losses.{type(loss).__name__}(from_logits=True)."
        )
    return logits or Scored(flattened(model), lambda y, step: y)


def up_to_logits(model: Layer, binary: bool = False) -> Scored | None:
    """None if the model ends in neither softmax nor sigmoid."""
    *body, last = list(flattened(model)) or [Identity()]
    squashing = function_of(last.activation if isinstance(last, KernelLayer) else last)
    natural, inverse = (Sigmoid, _Logit()) if binary else (Softmax, _Log())
    if type(squashing) in (Sigmoid, natural) and (type(squashing) is not natural or _undoes(inverse, squashing)):
        if isinstance(last, KernelLayer):
            body.append(linear := copy.copy(last))
            linear.activation = Identity()
        return Scored(body, lambda z, step: squashing.forward(z, step)[0])
    members = [Chain(last.layers)] if isinstance(last, Chain) else averaged(last)
    if body and isinstance(last, Reshape | Flatten) and binary:  # as after an autoencoder's Dense
        members = [Chain(body)]
    if type(squashing) in (Softmax, Sigmoid) or (members and all(up_to_logits(each, binary) for each in members)):
        return Scored([*body, last, inverse], inverse.undone)
    return None


def _undoes(inverse: Layer, layer: Layer) -> bool:
    """Whether the loss's gradient through both layers is the one that it has without them."""
    (z, targets), step = np.random.default_rng(0).random((2, 3, 4)), solo_step(3, np.float64)
    loss, chain = BinaryCrossentropy() if type(layer) is Sigmoid else CategoricalCrossentropy(), Chain([layer, inverse])
    logits, caches = chain.forward(z, step)
    through = chain.backpropagate(loss.value_and_gradient(targets, logits, step)[1], caches, step)
    if not (same := np.allclose(through, loss.value_and_gradient(targets, z, step)[1])):
        name = type(layer).__name__
        warnings.warn(f"The code of {name} has been changed, so the loss no longer skips it.", stacklevel=1)
    return same


class _Log(Layer):
    """The logits of given probabilities."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        x = step.xp.maximum(x, 1e-30)
        return step.xp.log(x), x

    def backward(self, dy: Array, x: Cache, step: Step) -> tuple[Array, Grads]:
        return dy / x, {}

    def undone(self, z: Array, step: Step) -> Array:
        return step.xp.exp(z)


class _Logit(_Log):
    """The same, where each probability stands alone."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        p = step.xp.minimum(step.xp.maximum(x, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
        return step.xp.log(p / (1 - p)), p * (1 - p)

    def undone(self, z: Array, step: Step) -> Array:
        return 1 / (1 + step.xp.exp(-z))
