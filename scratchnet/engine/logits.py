"""Cross-entropy is computed from logits, so it takes a model without its last softmax."""

import copy
import warnings

import numpy as np

from scratchnet.backend import Array, Step, solo_step
from scratchnet.engine.plan import flattened, function_of
from scratchnet.layers import Chain, Ensemble, Identity, Layer, Sigmoid, Softmax
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.losses import CategoricalCrossentropy, Loss


def scored_chain(model: Layer, loss: Loss) -> Chain:
    """The layers whose output the loss takes."""
    logits = up_to_logits(model) if isinstance(loss, CategoricalCrossentropy) else None
    if logits is None and isinstance(loss, CategoricalCrossentropy) and not loss.from_logits:
        raise ValueError(
            'Cross-entropy needs a model that ends in activation="softmax", '
            f"or else loss=sn.losses.{type(loss).__name__}(from_logits=True)."
        )
    return logits or Chain(flattened(model))


def up_to_logits(model: Layer) -> Chain | None:
    """None if the model ends in neither softmax nor sigmoid."""
    *body, last = list(flattened(model)) or [Identity()]
    squashing = function_of(last.activation if isinstance(last, KernelLayer) else last)
    members = last.members if isinstance(last, Ensemble) else [Chain(last.layers)] if isinstance(last, Chain) else []
    if (members and all(map(up_to_logits, members))) or (type(squashing) is Softmax and not _is_softmax(squashing)):
        return Chain([*body, last, _Log()])
    if type(squashing) not in (Softmax, Sigmoid):
        return None
    if isinstance(last, KernelLayer):
        body.append(linear := copy.copy(last))
        linear.activation = Identity()
    return Chain(body)


def _is_softmax(layer: Layer) -> bool:
    """Whether the loss's gradient through the layer is the one that it has without it."""
    (z, targets), step = np.random.default_rng(0).random((2, 3, 4)), solo_step(3, np.float64)
    loss, chain = CategoricalCrossentropy(), Chain([layer, _Log()])
    log_p, caches = chain.forward(z, step)
    through = chain.backpropagate(loss.value_and_gradient(targets, log_p, step)[1], caches, step)
    if not (same := np.allclose(through, loss.value_and_gradient(targets, z, step)[1])):
        warnings.warn("The code of Softmax has been changed, so the loss no longer skips it.", stacklevel=1)
    return same


class _Log(Layer):
    """The logits of given probabilities."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        x = step.xp.maximum(x, 1e-30)
        return step.xp.log(x), x

    def backward(self, dy: Array, x: Cache, step: Step) -> tuple[Array, Grads]:
        return dy / x, {}
