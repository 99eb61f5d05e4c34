"""What a worker does with its rows of a batch: predict them, score them, or learn from them."""

from dataclasses import dataclass

import numpy as np

from scratchnet.backend import Array, Step, batch_first, batch_inside
from scratchnet.backend.workers import Shard
from scratchnet.layers import Chain
from scratchnet.layers.base import Cache
from scratchnet.losses import Loss
from scratchnet.optimizers import Optimizer
from scratchnet.training.clock import Clock
from scratchnet.training.examples import Batch, Examples, classes_of
from scratchnet.training.update import gather_gradients, update_weights


@dataclass
class Predict:
    """`out` gets the outputs."""

    chain: Chain
    dtype: np.dtype
    batch: Batch
    out: Array

    def arrays(self) -> list[Array]:
        inputs = [array for array in (*self.batch.examples, self.batch.rows) if array is not None]
        return [self.out, *inputs, *(weight.value for weight in self.chain.all_weights)]

    def run(self, shard: Shard) -> None:
        _, self.out[shard.slice], _ = self._forward(Step(shard, self.dtype, with_backward=False))

    def _forward(self, step: Step) -> tuple[Examples, Array, Cache]:
        examples = self.batch.take(step.shard.slice)
        y, caches = self.chain.forward(step.copy(batch_inside(examples.x)), step)
        return examples, batch_first(y), caches


@dataclass
class Test(Predict):
    """`out` gets a row for each worker: its sum of losses and its count of right answers."""

    loss: Loss

    def run(self, shard: Shard) -> None:
        self._score(Step(shard, self.dtype, with_backward=False))

    def _score(self, step: Step) -> tuple[Array, Cache]:
        """Returns the gradient of the batch's mean loss with respect to the outputs, and the layers' caches."""
        (_, targets, weight), outputs, caches = self._forward(step)
        losses, doutputs = self.loss.value_and_gradient(targets, outputs, step)
        if weight is not None:
            weight = step.copy(weight)
            losses, doutputs = losses * weight, doutputs * weight[:, None]
        penalties = (w.regularizer.penalty(w.value) for w in self.chain.trainable_weights if w.regularizer)
        self.out[step.shard.rank, 0] = sum((len(outputs) * penalty for penalty in penalties), losses.sum())
        if outputs.ndim == 2:
            self.out[step.shard.rank, 1] = (outputs.argmax(axis=1) == classes_of(targets)).sum()
        return doutputs / step.batch_size, caches


@dataclass
class Train(Test):
    optimizer: Optimizer
    clock: Clock

    def arrays(self) -> list[Array]:
        return [*super().arrays(), *self.clock.arrays(), *map(self.optimizer.slots, self.chain.trainable_weights)]

    def run(self, shard: Shard) -> None:
        step = Step(shard, self.dtype, training=True, number=self.clock.steps_taken)
        step.last_in_backward = next((layer for layer in self.chain.layers if layer.trainable_weights), None)
        doutputs, caches = self._score(step)
        self.chain.backward(step.copy(batch_inside(doutputs)), caches, step)
        rates = self.optimizer.rates(self.clock.learning_rate, self.clock.iteration, step)
        shares = gather_gradients(step)  # from here on, no worker reads the model
        update_weights(step, shares, self.optimizer, rates)
        if shard.rank == 0:
            for update in step.updates:  # the same in every worker
                update()
            self.clock.tick()
