"""Rewrites of a model's layer list that give the same results with less work. The layers stay as they are."""

import copy
from collections.abc import Iterator

from scratchnet.backend import Array, Step
from scratchnet.layers import (
    Activation,
    BatchNormalization,
    Chain,
    Conv2D,
    Ensemble,
    Identity,
    Layer,
    LeakyReLU,
    MaxPooling2D,
    ReLU,
    Sigmoid,
    Softmax,
)
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.fused import ActivatedNorm, PooledConv
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.losses import CategoricalCrossentropy, Loss


def plan(model: Layer) -> Chain:
    """The fastest equivalent of `model`. It shares the model's weights."""
    planned: list[Layer] = []
    for layer in flattened(model):
        held_back: list[Layer] = []
        # An activation that keeps values in order can follow the pooling, where there are fewer of them.
        while type(layer) is MaxPooling2D and planned and _keeps_order(planned[-1]):
            held_back.insert(0, planned.pop())
        last = planned[-1] if planned else None
        if type(layer) is MaxPooling2D and type(last) is Conv2D and _keeps_order(last.activation):
            planned[-1] = PooledConv(last, layer)
        elif type(layer) is Ensemble:
            planned.append(Ensemble(map(plan, layer.members)))
        else:
            planned.append(layer)
        planned += held_back
    fused: list[Layer] = []
    for layer in planned:
        if fused and type(fused[-1]) is BatchNormalization and type(_function(layer)) in (ReLU, LeakyReLU):
            fused[-1] = ActivatedNorm(fused[-1], _function(layer))
        else:
            fused.append(layer)
    return Chain(fused)


def without_final_squashing(planned: Chain) -> Chain | None:
    """The chain up to its logits, or None if it ends in neither softmax nor sigmoid."""
    *body, last = planned.layers or [Identity()]
    if type(_function(last)) in (Softmax, Sigmoid):
        return Chain(body)
    if isinstance(last, KernelLayer) and type(_function(last.activation)) in (Softmax, Sigmoid):
        linear = copy.copy(last)  # shares the weights
        linear.activation = Identity()
        return Chain([*body, linear])
    if type(last) is Ensemble and all(without_final_squashing(plan(member)) for member in last.members):
        return Chain([*body, last, _Log()])
    return None


def scored_chain(planned: Chain, loss: Loss) -> Chain:
    """The layers whose output the loss takes."""
    if not isinstance(loss, CategoricalCrossentropy):
        return planned
    logits = without_final_squashing(planned)
    if logits is None and not loss.from_logits:
        raise ValueError(
            'Cross-entropy needs a model that ends in activation="softmax", '
            f"or else loss=sn.losses.{type(loss).__name__}(from_logits=True)."
        )
    return logits or planned


class _Log(Layer):
    """The logits of given probabilities."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        x = step.xp.maximum(x, 1e-30)
        return step.xp.log(x), x

    def backward(self, dy: Array, x: Cache, step: Step) -> tuple[Array, Grads]:
        return dy / x, {}


def flattened(layer: Layer) -> Iterator[Layer]:
    """The layers in order, with nested chains opened up."""
    if isinstance(layer, Chain) and type(layer).forward is Chain.forward:
        for inner in layer.layers:
            yield from flattened(inner)
    else:
        yield layer


def _function(layer: Layer) -> Layer:
    return _function(layer.activation) if type(layer) is Activation else layer


def _keeps_order(layer: Layer) -> bool:
    return type(_function(layer)) in (Identity, ReLU, LeakyReLU)
