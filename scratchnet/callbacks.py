"""Code that runs at set moments of `fit`."""

import csv
import inspect
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from scratchnet.archive import write_archive
from scratchnet.checkpoints import restore_checkpoint, run_settings, save_checkpoint
from scratchnet.config import Configurable, number, one_of, only_defaults, whole_number
from scratchnet.files import StrPath, when_unlocked
from scratchnet.saving import model_tree, weights_tree
from scratchnet.tables import inert
from scratchnet.training.loop import Logs, Run, Scores, renaming_hint


class Callback:
    """Override any of the `on_` methods. Epochs and batches count from 0."""

    model: Any  # the Sequential
    params: dict[str, Any]  # epochs, steps and verbose
    run: Run  # only during `fit`, because it holds the data
    runs_last: ClassVar[bool] = False
    saved_attributes: ClassVar[tuple[str, ...]] = ()  # what a checkpoint keeps: numbers, text, arrays, lists, dicts

    @property
    def wants_batch_logs(self) -> bool:
        return any(
            vars(cls).keys() & {"on_train_batch_end", "on_batch_end"}
            for cls in type(self).__mro__
            if cls is not Callback
        )

    def on_train_begin(self, logs: Logs) -> None: ...

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        """`logs` holds the epoch's means so far. Overriding this makes each step wait for a GPU."""
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs) -> None: ...

    def on_batch_end(self, batch: int, logs: Logs) -> None: ...

    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...

    def on_train_end(self, logs: Logs) -> None: ...

    def on_train_abort(self) -> None:
        """Called in place of `on_train_end` when an error or Ctrl-C ends an epoch."""

    def _say(self, message: str) -> None:
        if getattr(self, "verbose", 0) and self.run.engine.cluster.rank == 0:
            print(message, flush=True)


class History(Callback):
    """What `fit` returns. `history` maps each score's name to its value after every epoch."""

    saved_attributes = ("epoch", "history")

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = Scores()

    def on_train_end(self, logs: Logs) -> None:
        self.history = Scores(self.history)  # a checkpoint restores a plain dict

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)


class LearningRateScheduler(Callback):
    """Sets each epoch's learning rate to `schedule(epoch, learning_rate)`, or to `schedule(epoch)`."""

    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        arguments = [epoch, float(self.model.optimizer.learning_rate)]
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments.pop()
        self.model.optimizer.learning_rate = rate = self.schedule(*arguments)
        self._say(f"Epoch {epoch + 1}: the learning rate is {rate:.3g}.")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["learning_rate"] = float(self.model.optimizer.learning_rate)


class CSVLogger(Callback):
    """Writes a row for each epoch: its number, from 0, and its scores in alphabetical order."""

    def __init__(self, filename: StrPath, separator: str = ",", append: bool = False) -> None:
        self.path, self.separator, self.append = Path(filename), separator, bool(append)

    def on_train_begin(self, logs: Logs) -> None:
        self.names: list[str] = []
        if self.run.engine.cluster.writes_files:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.open("a" if self.append else "w").close()  # to fail now and not after an epoch

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.names = self.names or sorted(logs)
        rows: list[list[object]] = [["epoch", *self.names], [epoch, *(logs.get(name, "NA") for name in self.names)]]
        if self.run.engine.cluster.writes_files:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                new_rows = rows[1:] if self.path.stat().st_size else rows
                csv.writer(file, delimiter=self.separator).writerows(map(inert, row) for row in new_rows)


class _Monitor(Callback, Configurable):
    """Follows one score and remembers its best value."""

    def __init__(self, monitor: str, mode: str, min_delta: float, verbose: int) -> None:
        self.monitor, self.mode, self.verbose = monitor, mode, verbose
        self.min_delta = number("min_delta", min_delta)
        falls, rises = monitor.endswith(("loss", "error", "mae", "mse")), monitor.endswith(("accuracy", "acc"))
        if one_of("mode", mode, ("auto", "min", "max")) == "auto" and not (falls or rises):
            raise ValueError(f'Should {monitor!r} rise or fall? Pass mode="max" or mode="min".')
        self.sign = -1 if mode == "min" or (mode == "auto" and falls) else 1
        self.best: float | None = None

    def improved(self, logs: Logs) -> bool:
        if self.monitor not in logs:
            hint = renaming_hint(self.monitor, logs)
            raise ValueError(
                f"{type(self).__name__} monitors {self.monitor!r}, but the scores are {', '.join(logs)}. "
                + (hint or "Those that start with val_ need validation_split or validation_data.")
            )
        if better := self.beats(logs[self.monitor], self.best):
            self.best = logs[self.monitor]
        return better

    def beats(self, value: float, other: float | None) -> bool:
        return not math.isnan(value) and (other is None or self.sign * (value - other) > self.min_delta)


class ReduceLROnPlateau(_Monitor):
    """Multiplies the learning rate by `factor` after `patience` epochs without improvement."""

    saved_attributes = ("best", "wait", "cooling")

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(monitor, mode, min_delta, verbose)
        self.factor = number("factor", factor, below=1)
        self.patience = whole_number("patience", patience, least=0)
        self.cooldown = whole_number("cooldown", cooldown, least=0)
        self.min_lr = number("min_lr", min_lr)

    def on_train_begin(self, logs: Logs) -> None:
        self.best, self.wait, self.cooling = None, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        optimizer = self.model.optimizer
        logs["learning_rate"] = float(optimizer.learning_rate)
        if self.cooling:
            self.cooling -= 1
        if self.improved(logs):
            self.wait = 0
        elif not self.cooling:
            self.wait += 1
            if self.wait >= self.patience and optimizer.learning_rate > self.min_lr:
                optimizer.learning_rate = max(optimizer.learning_rate * self.factor, self.min_lr)
                self.wait, self.cooling = 0, self.cooldown
                self._say(f"{self.monitor} has stalled: the learning rate is now {optimizer.learning_rate:.3g}.")


class EarlyStopping(_Monitor):
    """Stops after `patience` epochs without improvement. Only one that also beats `baseline` renews the patience.

    `restore_best_weights` brings back the best epoch's weights and moving statistics, however training ends.
    """

    saved_attributes = ("best", "wait", "best_epoch", "best_weights", "stopped_epoch")

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0.0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta, verbose)
        self.patience = whole_number("patience", patience, least=0)
        self.baseline = None if baseline is None else number("baseline", baseline, least=-math.inf)
        self.restore_best_weights = bool(restore_best_weights)
        self.start_from_epoch = whole_number("start_from_epoch", start_from_epoch, least=0)

    def on_train_begin(self, logs: Logs) -> None:
        self.best, self.wait, self.best_epoch, self.stopped_epoch = None, 0, 0, 0
        self.best_weights: list[Any] = []

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if epoch < self.start_from_epoch:
            return
        self.wait += 1
        if self.improved(logs):
            self.best_epoch = epoch
            if self.beats(logs[self.monitor], self.baseline):
                self.wait = 0
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
        elif self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            self._say(f"{self.monitor} has not improved since epoch {self.best_epoch + 1}: stopping.")

    def on_train_end(self, logs: Logs) -> None:
        if self.best_weights:
            self.model.set_weights(self.best_weights)
            self._say(f"Keeping epoch {self.best_epoch + 1}, with {self.monitor} {self.best:.4f}.")

    def on_train_abort(self) -> None:
        EarlyStopping.on_train_end(self, {})  # a subclass's may count on a finished run


class ModelCheckpoint(_Monitor):
    """Saves the model after each epoch, or each best one. `filepath` may hold fields such as {epoch} and {val_loss}.

    With `save_weights_only`, the file is one for `load_weights`. A best epoch must also beat `initial_value_threshold`.
    """

    saved_attributes = ("best",)

    def __init__(
        self,
        filepath: StrPath,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        *,
        initial_value_threshold: float | None = None,
        **keras_options: Any,
    ) -> None:
        only_defaults("ModelCheckpoint", keras_options, save_freq="epoch")
        super().__init__(monitor, mode, 0, verbose)
        self.best = initial_value_threshold
        self.save_weights_only = bool(save_weights_only)
        self.filepath, self.save_best_only = str(filepath), bool(save_best_only)

    def get_config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("monitor", "save_best_only", "mode")}

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.save_best_only and not self.improved(logs):
            return
        try:
            path = Path(self.filepath.format(epoch=epoch + 1, **logs))
        except KeyError as error:
            known = f"there are only epoch, {', '.join(logs)}. {renaming_hint(error.args[0], logs)}"
            raise ValueError(f"{self.filepath} names {error}, but {known}".strip()) from None
        tree = weights_tree(self.model) if self.save_weights_only else model_tree(self.model)
        write_archive(path, tree, self.run.engine.cluster.writing)
        self._say(f"Saved {path}.")


class BackupAndRestore(Callback):
    """Saves a checkpoint after each epoch. The same `fit` call, run again, goes on from it exactly."""

    runs_last = True  # to save what the others did this epoch, and to restore after they have reset

    def __init__(self, backup_dir: StrPath, *, delete_checkpoint: bool = True, **keras_options: Any) -> None:
        only_defaults("BackupAndRestore", keras_options, save_freq="epoch", double_checkpoint=False)
        self.path = Path(backup_dir) / "checkpoint.npz"
        self.delete_checkpoint = bool(delete_checkpoint)

    def on_train_begin(self, logs: Logs) -> None:
        if self.run.engine.cluster.writes_files:
            self.path.parent.mkdir(parents=True, exist_ok=True)  # to fail now and not after an epoch
        self.settings = run_settings(self.run)
        restore_checkpoint(self.path, self.run, self.settings)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        save_checkpoint(self.path, self.run, self.settings)

    def on_train_end(self, logs: Logs) -> None:
        if self.delete_checkpoint and self.run.engine.cluster.writes_files:
            when_unlocked(lambda: self.path.unlink(missing_ok=True))
