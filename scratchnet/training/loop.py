"""The loop over epochs."""

import math
import warnings
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Protocol

import numpy as np

from scratchnet.backend import Array, Device, module_of
from scratchnet.engine import Batch, Engine
from scratchnet.metrics import Metric
from scratchnet.training.feeds import Feed
from scratchnet.training.progress import Progress
from scratchnet.training.trainable import Trainable, score_names

Logs = dict[str, float]

SCHEDULE_ENDED = "The learning rate's schedule has ended at 0, so nothing more is learnt. Compile with a new optimizer."


class Scores(dict[str, Any]):
    """A dict that answers Keras 2's keys with today's."""

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(renaming_hint(name, self) or name)


def renaming_hint(name: str, names: Container[str]) -> str:
    new = {"acc": "accuracy", "val_acc": "val_accuracy", "lr": "learning_rate"}.get(name, "")
    return f'Keras 3 has no "{name}". Write "{new}".' if new in names else ""


class Tally:
    """Scores summed on the device, so that each row counts once whatever the size of its batch."""

    def __init__(self, device: Device, metrics: Iterable[str | Metric]) -> None:
        self._device, self._names = device, score_names(metrics)
        self._sums: Array = 0
        self._rows = 0

    def add(self, sums: Array, batch: Batch) -> "Tally":
        self._sums = self._sums + sums
        self._rows += batch.size
        return self

    def logs(self) -> Logs:
        """The means so far. This waits for a GPU."""
        return dict(zip(self._names, (self._device.to_host(self._sums).sum(axis=0) / self._rows).tolist(), strict=True))


def score(model: Trainable, engine: Engine, batches: Iterable[Batch], progress: Progress) -> Logs:
    tally = Tally(engine.device, model.metrics)
    for batch in batches:
        tally.add(engine.test(batch, model.loss), batch)
        progress.advance(batch.size, tally.logs)
    return progress.wait_for(tally.logs)


def train_step(model: Trainable, engine: Engine, batch: Batch) -> Array:
    sums = engine.train(batch, model.loss, model.optimizer, model.steps_taken)
    model.steps_taken += 1
    return sums


def check_finite(model: Trainable, loss: float, when: str) -> None:
    if math.isfinite(loss) and all(module_of(w.value).isfinite(w.value).all() for w in model.weights):
        return
    model.optimizer.clear_slots()  # or they would spoil sound weights that are put back
    raise FloatingPointError(
        f"Training diverged {when}: the loss is {loss:.4g}, and it or a weight is not finite. Likely causes are NaN or "
        "infinite values in the data, unscaled inputs, "
        f"or too high a learning rate ({model.optimizer.learning_rate:g})."
    )


class Listener(Protocol):
    """What a run needs of a callback, beside its `on_` methods."""

    runs_last: ClassVar[bool]

    @property
    def saved_attributes(self) -> tuple[str, ...]: ...

    @property
    def wants_batch_logs(self) -> bool: ...


@dataclass
class Run:
    """One call of `fit`. Callbacks see it as `self.run`."""

    model: Trainable
    engine: Engine
    training: Feed
    validation: Feed | None
    callbacks: list[Listener]
    shuffle: bool
    verbose: int
    next_epoch: int
    epochs: int

    def fit(self) -> None:
        self.model.claim_optimizer()
        self.model.stop_training = False
        self.callbacks.sort(key=lambda callback: callback.runs_last)
        params = {"epochs": self.epochs, "steps": self.training.steps, "verbose": self.verbose}
        ended_before = self.model.optimizer.schedule_has_ended  # before any checkpoint is restored
        try:
            for callback in self.callbacks:
                vars(callback).update(run=self, model=self.model, params=params)
            self._notify("on_train_begin", {})
            try:
                with self.engine.running():
                    self.engine.expect((self.training.steps or 1) * (self.epochs - self.next_epoch))
                    logs = self._run_epochs(ended_before)
            except BaseException:
                self._notify("on_train_abort")
                raise
            self._notify("on_train_end", logs)
        finally:
            for callback in self.callbacks:
                vars(callback).pop("run", None)

    def _run_epochs(self, ended_before: bool) -> Logs:
        logs: Logs = {}
        while (epoch := self.next_epoch) < self.epochs and not self.model.stop_training:
            if self.model.optimizer.schedule_has_ended:
                if ended_before:
                    raise ValueError(SCHEDULE_ENDED)
                warnings.warn(SCHEDULE_ENDED, stacklevel=4)  # an error would cost the caller what this call has learnt
            self._notify("on_epoch_begin", epoch, {})
            with Progress(f"Epoch {epoch + 1}/{self.epochs}", self.training.steps, self.verbose) as progress:
                logs = Scores(self._train_epoch(progress))
                check_finite(self.model, logs["loss"], f"in epoch {epoch + 1}")
                if self.validation:
                    scores = score(self.model, self.engine, self.validation.epoch(), Progress("", None, verbose=0))
                    logs |= {f"val_{name}": value for name, value in scores.items()}
                progress.finish(logs)
            self.next_epoch += 1
            self._notify("on_epoch_end", epoch, logs)
        return logs

    def _train_epoch(self, progress: Progress) -> Logs:
        model, tally = self.model, Tally(self.engine.device, self.model.metrics)
        shuffle = np.random.default_rng([model.seed, model.steps_taken]) if self.shuffle else None
        wants_batch_logs = any(callback.wants_batch_logs for callback in self.callbacks)  # they wait for a GPU
        for index, batch in enumerate(self.training.epoch(self.next_epoch, shuffle)):
            self._notify("on_train_batch_begin", index, {})
            tally.add(train_step(model, self.engine, batch), batch)
            if wants_batch_logs:
                self._notify("on_train_batch_end", index, tally.logs())
            progress.advance(batch.size, tally.logs)
            if model.stop_training:
                break
        return progress.wait_for(tally.logs)

    def _notify(self, event: str, *arguments: object) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(*arguments)
