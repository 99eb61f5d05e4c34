"""The loop over epochs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from scratchnet.backend import Array, Device
from scratchnet.training.engine import Engine
from scratchnet.training.examples import Batch
from scratchnet.training.feeds import Feed
from scratchnet.training.progress import Progress

if TYPE_CHECKING:
    from scratchnet.callbacks import Callback
    from scratchnet.models import Sequential

Logs = dict[str, float]


class Tally:
    """Scores summed on the device, so that each row counts once whatever the size of its batch."""

    def __init__(self, device: Device, metrics: list[str]) -> None:
        self._device, self._names = device, ["loss", *metrics]
        self._sums: Array = 0
        self._rows = 0

    def add(self, sums: Array, batch: Batch) -> "Tally":
        self._sums = self._sums + sums
        self._rows += batch.size
        return self

    def logs(self) -> Logs:
        """The means so far. This waits for a GPU."""
        return dict(
            zip(self._names, (self._device.to_host(self._sums).sum(axis=0) / self._rows).tolist(), strict=False)
        )


def score(model: "Sequential", engine: Engine, batches: Iterable[Batch], progress: Progress) -> Logs:
    tally = Tally(engine.device, model.metrics)
    for batch in batches:
        tally.add(engine.test(batch, model.loss), batch)
        progress.advance(batch.size, tally.logs)
    return tally.logs()


def train_step(model: "Sequential", engine: Engine, batch: Batch) -> Array:
    sums = engine.train(batch, model.loss, model.optimizer, model.steps_taken)
    model.steps_taken += 1
    return sums


def check_finite(model: "Sequential", loss: float, when: str) -> None:
    if math.isfinite(loss) and all(w.device.xp.isfinite(w.value).all() for w in model.weights):
        return
    raise FloatingPointError(
        f"Training diverged {when}: the loss is {loss:.4g}, and it or a weight is not finite. Likely causes are NaN or "
        "infinite values in the data, unscaled inputs, "
        f"or too high a learning rate ({model.optimizer.learning_rate:g})."
    )


@dataclass
class Run:
    """One call of `fit`. Callbacks see it as `self.run`."""

    model: "Sequential"
    engine: Engine
    training: Feed
    validation: Feed | None
    callbacks: list["Callback"]
    shuffle: bool
    verbose: int
    next_epoch: int
    epochs: int

    def fit(self) -> None:
        self.model.stop_training = False
        self.callbacks.sort(key=lambda callback: callback.runs_last)
        for callback in self.callbacks:
            callback.run = self
        logs: Logs = {}
        self._notify("on_train_begin", logs)
        while self.next_epoch < self.epochs and not self.model.stop_training:
            epoch = self.next_epoch
            self._notify("on_epoch_begin", epoch, {})
            with Progress(f"Epoch {epoch + 1}/{self.epochs}", self.training.steps, self.verbose) as progress:
                logs = self._train_epoch(progress)
                check_finite(self.model, logs["loss"], f"in epoch {epoch + 1}")
                if self.validation:
                    scores = score(self.model, self.engine, self.validation.epoch(), Progress("", None, verbose=0))
                    logs |= {f"val_{name}": value for name, value in scores.items()}
                progress.finish(logs)
            self.next_epoch += 1
            self._notify("on_epoch_end", epoch, logs)
        self._notify("on_train_end", logs)
        self.callbacks = []  # they refer back to this, and the cycle would keep the engine's memory

    def _train_epoch(self, progress: Progress) -> Logs:
        model, tally = self.model, Tally(self.engine.device, self.model.metrics)
        shuffle = np.random.default_rng([model.seed, model.steps_taken]) if self.shuffle else None
        wants_batch_logs = any(callback.wants_batch_logs for callback in self.callbacks)  # they wait for a GPU
        for index, batch in enumerate(self.training.epoch(shuffle)):
            self._notify("on_train_batch_begin", index, {})
            tally.add(train_step(model, self.engine, batch), batch)
            if wants_batch_logs:
                self._notify("on_train_batch_end", index, tally.logs())
            progress.advance(batch.size, tally.logs)
            if model.stop_training:
                break
        return tally.logs()

    def _notify(self, event: str, *arguments: object) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(*arguments)
