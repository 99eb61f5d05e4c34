"""What a worker does with its rows of a batch. The same code runs eagerly, on real arrays, and under a trace."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from scratchnet import metrics
from scratchnet.backend import Array, Step, batch_first, batch_inside
from scratchnet.engine.batch import Examples
from scratchnet.engine.clock import Clock
from scratchnet.engine.logits import scored_chain
from scratchnet.engine.plan import flattened
from scratchnet.layers import Chain, Layer
from scratchnet.layers.base import Cache
from scratchnet.layers.weights import Weight
from scratchnet.losses import Loss
from scratchnet.optimizers import Optimizer


@dataclass(frozen=True)
class Predict:
    """The outputs. A job's results are arrays, which the engine joins along their first axis over the workers."""

    training = with_backward = False

    def chain(self, model: Layer) -> Chain:
        return Chain(flattened(model))

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        return [batch_first(chain.forward(inside(examples.x, step), step)[0])]


@dataclass(frozen=True)
class Test(Predict):
    """A row with the sum of the losses, and that of each of the model's metrics."""

    loss: Loss

    def chain(self, model: Layer) -> Chain:
        chain, shape = scored_chain(model, self.loss), model.output_shape or ()
        chain.metrics = [metrics.suited(each, self.loss, shape) for each in getattr(model, "metrics", ())]
        return chain

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        return [self.score(chain, examples, step)[0]]

    def score(self, chain: Any, examples: Examples, step: Step) -> tuple[Array, Array, Cache]:
        """That row, the gradient of the batch's mean loss with respect to the outputs, and the layers' caches."""
        (x, targets, weight), stand_in = examples, step.shard.stand_in
        y, caches = chain.forward(inside(x, step), step)
        outputs = batch_first(y)
        losses, doutputs = stand_in(self.loss).value_and_gradient(targets, outputs, step)
        if weight is not None:
            weight = weight.astype(step.dtype)
            losses, doutputs = losses * weight, doutputs * weight[:, None]
        penalties = (
            stand_in(w.regularizer).penalty(stand_in(w.value)) for w in chain.trainable_weights if w.regularizer
        )
        columns = [sum(penalties, losses)]
        for metric in chain.metrics:
            seen = outputs if type(metric) in metrics.BY_RANK else chain.to_outputs(outputs, step)  # logits rank alike
            columns.append(stand_in(metric).measure(targets, seen, step))
        scores = step.xp.stack(columns, axis=1).astype(np.float64).sum(axis=0, keepdims=True)
        return scores, doutputs / step.batch_size, caches


@dataclass(frozen=True)
class Gradients(Test):
    """The batch's gradient for each trainable weight, as the optimizer would get it."""

    training = with_backward = True

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        shares = self.backward(chain, examples, step)[1]
        gradients = (_total(weight, shares[weight], step) for weight in chain.trainable_weights)
        return [gradient[None][: step.shard.rank == 0] for gradient in gradients]

    def backward(self, chain: Chain, examples: Examples, step: Step) -> tuple[Array, dict[Weight, Any]]:
        """The scores, and for each weight the shares that add up to its gradient."""
        scores, doutputs, caches = self.score(chain, examples, step)
        first = next((place for place, layer in enumerate(chain.layers) if layer.trainable_weights), len(caches))
        Chain(chain.layers[first:]).backward(inside(doutputs, step), caches[first:], step)
        weights = chain.trainable_weights
        gradients = [step.gradients[w] if w in step.gradients else step.full(w.shape, 0) for w in weights]
        if step.shard.cluster.size == 1 or not weights:
            return scores, dict(zip(weights, zip(*step.shard.gather(gradients), strict=True), strict=True))
        total = step.shard.sum(step.xp.concatenate([each.reshape(-1) for each in gradients]))  # as one message
        parts = pairwise([0, *accumulate(each.size for each in gradients)])
        return scores, {w: [total[slice(*part)].reshape(w.shape)] for w, part in zip(weights, parts, strict=True)}


@dataclass(frozen=True)
class Train(Gradients):
    """One step of training, and the scores from before it."""

    optimizer: Optimizer
    clock: Clock

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        stand_in, optimizer = step.shard.stand_in, step.shard.stand_in(self.optimizer)
        rates = optimizer.rates(stand_in(self.clock.learning_rate), stand_in(self.clock.iteration), step)
        scores, shares = self.backward(chain, examples, step)  # from here on, no worker reads the model or the clock
        clips = self.optimizer.clipnorm or self.optimizer.global_clipnorm
        factors = self.optimizer.clip_factors(_squared_norms(shares, step), step) if clips and shares else None
        places = {weight: place for place, weight in enumerate(shares)}

        def update(weight: Weight) -> None:
            slots = [slot.reshape(weight.shape) for slot in stand_in(self.optimizer.slots(weight))]
            g, place = _total(weight, shares[weight], step), places[weight]
            g = g if factors is None else g * factors[place : place + 1]
            optimizer.apply(stand_in(weight.value), g, slots, rates, step)

        for weight in sorted(shares, key=lambda weight: -weight.value.size):
            step.shard.divide(partial(update, weight), weight.shape)
        if step.shard.rank == 0:
            for change in step.updates:  # the same in every worker
                change()
            for counter in stand_in((self.clock.steps_taken, self.clock.iteration)):
                counter += 1
        return [scores]


def inside(x: Array, step: Step) -> Array:
    """As layers see a batch."""
    return step.xp.ascontiguousarray(batch_inside(x), dtype=step.dtype)


def _squared_norms(shares: dict[Weight, list[Array]], step: Step) -> Array:
    """Σ g² for each weight. The threads take turns at them, and meet before any weight changes."""
    squares, shard = step.full((len(shares),), 0), step.shard
    for place, weight in list(enumerate(shares))[shard.rank :: shard.meeting.size]:
        g = _total(weight, shares[weight], step)
        squares[place] = (g * g).sum()
    return sum(part for (part,) in shard.gather([squares]))


def _total(weight: Weight, shares: list[Array], step: Step) -> Array:
    gradient, stand_in = sum(shares[1:], shares[0]), step.shard.stand_in
    return gradient + stand_in(weight.regularizer).gradient(stand_in(weight.value)) if weight.regularizer else gradient
