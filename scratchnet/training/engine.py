"""One batch through a model: split over the workers, forward, backward, update."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

import numpy as np

from scratchnet.backend import Array, Device, Shape, Step, batch_first, batch_inside, get_device
from scratchnet.backend.cores import claim_cores
from scratchnet.backend.workers import Shard, Workers
from scratchnet.layers import Chain, Layer
from scratchnet.layers.base import Weight
from scratchnet.losses import CategoricalCrossentropy, Loss
from scratchnet.optimizers import Optimizer
from scratchnet.training.examples import Batch, classes_of
from scratchnet.training.plan import plan, without_final_squashing
from scratchnet.training.update import update_weights

SHARD_VALUES = 200_000  # activations that a shard must have for its thread to earn its keep
INFERENCE_VALUES = 1 << 22  # in a worker's widest activation, when the batch size is ours to choose


@contextmanager
def running(model: Layer, devices: list[Device], dtype: np.dtype) -> Iterator["Engine"]:
    """An engine for `model`. `devices` starts with the model's own, and is extended to one for each worker."""
    for weight in model.weights:
        weight.move(devices[0], dtype)
    with claim_cores() as cores:
        count = cores if devices[0].name == "cpu" else 1
        devices += [get_device("cpu") for _ in range(count - len(devices))]
        with closing(Workers(devices[:count])) as workers:
            yield Engine(model, devices[0], workers, dtype)


class Engine:
    """Scores are returned as sums, (loss, correct answers), and stay on the device: nothing here waits for a GPU."""

    def __init__(self, model: Layer, device: Device, workers: Workers, dtype: np.dtype) -> None:
        self.model, self.device, self.workers, self.dtype = model, device, workers, dtype
        self.planned = plan(model)
        sizes = [math.prod(layer.output_shape) for layer in model.walk() if layer.output_shape]
        self.fewest_rows = -(-SHARD_VALUES // sum(sizes))
        self.inference_batch_size = len(workers) * min(max(INFERENCE_VALUES // max(sizes), 1), 1024)

    def predict(self, x: np.ndarray, out: np.ndarray) -> None:
        def run(shard: Shard) -> None:
            step = Step(shard, self.dtype, with_backward=False)
            y, _ = self.planned.forward(step.copy(batch_inside(step.xp.asarray(x[shard.slice]))), step)
            out[shard.slice] = shard.device.to_host(batch_first(y))

        self.workers.run(run, len(x), self.fewest_rows)

    def test(self, batch: Batch, loss: Loss) -> Array:
        def run(shard: Shard) -> Array:
            return self._score(batch, loss, Step(shard, self.dtype, with_backward=False))

        return self._total(self.workers.run(run, len(batch.rows), self.fewest_rows), batch)

    def train(self, batch: Batch, loss: Loss, optimizer: Optimizer, number: int) -> Array:
        def run(shard: Shard) -> tuple[Array, Step]:
            step = Step(shard, self.dtype, training=True, number=number)
            return self._score(batch, loss, step), step

        scores, steps = zip(*self.workers.run(run, len(batch.rows), self.fewest_rows), strict=True)
        total = self._total(list(scores), batch)
        update_weights([step.gradients for step in steps], optimizer, self.workers, self.dtype)
        for update in steps[0].updates:  # the same in every worker
            update()
        return total

    def _score(self, batch: Batch, loss: Loss, step: Step) -> Array:
        chain = scored_chain(self.planned, loss)
        x, targets, weight = batch.examples.take(batch.rows[step.shard.slice])
        y, caches = chain.forward(step.copy(batch_inside(x)), step)
        outputs = batch_first(y)
        losses, doutputs = loss.value_and_gradient(targets, outputs, step)
        if weight is not None:
            weight = step.copy(weight)
            losses, doutputs = losses * weight, doutputs * weight[:, None]
        if step.with_backward:
            step.last_in_backward = next((layer for layer in chain.layers if layer.trainable_weights), None)
            chain.backward(step.copy(batch_inside(doutputs / step.batch_size)), caches, step)
        score = step.xp.zeros(2, dtype=np.float64)
        score[0] = losses.sum()
        if outputs.ndim == 2:
            score[1] = (outputs.argmax(axis=1) == classes_of(targets)).sum()
        return score

    def _total(self, scores: list[Array], batch: Batch) -> Array:
        total: Array = sum(scores[1:], scores[0])
        for weight in self._regularized:
            if weight.regularizer and weight.trainable:
                with np.errstate(all="ignore"):
                    total[0] += len(batch.rows) * weight.regularizer.penalty(weight.value)
        return total

    @cached_property
    def _regularized(self) -> list[Weight]:
        return [weight for weight in self.model.weights if weight.regularizer]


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


def check_scoring(output_shape: Shape, loss: Loss, accuracy: bool) -> None:
    classifies = len(output_shape) == 1 and output_shape[0] > 1
    if not classifies and (accuracy or isinstance(loss, CategoricalCrossentropy)):
        raise ValueError(
            "Cross-entropy and accuracy need one output for each of at least two classes, as from Flatten and "
            f"Dense(classes); this model's output has shape {(None, *output_shape)}."
        )
