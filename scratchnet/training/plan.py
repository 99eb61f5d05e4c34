"""Rewrites of a model's layer list that give the same results with less work. The layers stay as they are."""

import copy
from collections.abc import Iterable, Iterator
from typing import TypeVar

from scratchnet.backend import Array, Step
from scratchnet.layers import (
    Activation,
    BatchNormalization,
    Chain,
    Conv2D,
    Dense,
    Ensemble,
    Identity,
    Layer,
    LeakyReLU,
    MaxPooling2D,
    ReLU,
    Residual,
    Sigmoid,
    Softmax,
    TestTimeAugmentation,
)
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.fused import FusedNorm, PooledConv
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.losses import CategoricalCrossentropy, Loss

SomeLayer = TypeVar("SomeLayer", bound=Layer)


def plan(model: Layer) -> Chain:
    """The fastest equivalent of `model`. It shares the model's weights."""
    planned: list[Layer] = []
    for layer in _pooling_first(flattened(model)):
        last, rectifies = planned[-1] if planned else None, type(_function(layer)) in (ReLU, LeakyReLU)
        linear = last if (type(last) is Conv2D or type(last) is Dense) and type(last.activation) is Identity else None
        if type(layer) is MaxPooling2D and type(last) is Conv2D and _keeps_order(last.activation):
            planned[-1] = PooledConv(last, layer)
        elif type(layer) is BatchNormalization and linear and linear.use_bias:
            unbiased = _changed(linear, use_bias=False, own_weights={"kernel": linear.own_weights["kernel"]})
            planned[-1:] = [unbiased, FusedNorm(layer, Identity(), linear)]
        elif type(layer) is BatchNormalization:
            planned.append(FusedNorm(layer, Identity(), None))
        elif rectifies and type(last) is PooledConv and type(last.conv.activation) is Identity:
            last.conv = _changed(last.conv, activation=_function(layer))
        elif rectifies and (linear or (type(last) is FusedNorm and type(last.activation) is Identity)):
            planned[-1] = _changed(planned[-1], activation=_function(layer))
        elif type(layer) is Residual:
            planned.append(Residual(plan(layer.body), plan(layer.shortcut)))
        elif type(layer) is Ensemble or type(layer) is TestTimeAugmentation:
            planned.append(Ensemble(map(plan, layer.members)))
        else:
            planned.append(layer)
    return Chain(planned)


def _pooling_first(layers: Iterable[Layer]) -> list[Layer]:
    """An activation that keeps values in order can follow max pooling, where there are fewer of them."""
    ordered: list[Layer] = []
    for layer in layers:
        place = len(ordered)
        while type(layer) is MaxPooling2D and place and _keeps_order(ordered[place - 1]):
            place -= 1
        ordered.insert(place, layer)
    return ordered


def _changed(layer: SomeLayer, **attributes: object) -> SomeLayer:
    """A copy that shares the weights."""
    changed = copy.copy(layer)
    vars(changed).update(attributes)
    return changed


def without_final_squashing(planned: Chain) -> Chain | None:
    """The chain up to its logits, or None if it ends in neither softmax nor sigmoid."""
    *body, last = planned.layers or [Identity()]
    if type(_function(last)) in (Softmax, Sigmoid):
        return Chain(body)
    if isinstance(last, KernelLayer) and type(_function(last.activation)) in (Softmax, Sigmoid):
        return Chain([*body, _changed(last, activation=Identity())])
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
