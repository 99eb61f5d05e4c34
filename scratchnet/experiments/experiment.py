"""Training a recipe on one split or on folds, in one process or under mpiexec in many."""

import io
import time
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scratchnet import mpi, recipes
from scratchnet.analysis.metrics import best_epochs, epoch_table
from scratchnet.backend import get_device
from scratchnet.backend.cluster import Cluster
from scratchnet.callbacks import BackupAndRestore, Callback, LearningRateScheduler
from scratchnet.config import number, whole_number
from scratchnet.data import Competition, write_submission
from scratchnet.experiments.datasets import GENERATED_NOTICE, data_digest
from scratchnet.experiments.outcome import Outcome
from scratchnet.experiments.run_folder import claimed_folder, saved_settings
from scratchnet.experiments.validation import RANDOM_ROWS, choose_validation
from scratchnet.layers import Affine, Ensemble, Input, Layer, TestTimeAugmentation
from scratchnet.models import Sequential
from scratchnet.optimizers.schedules import OneCycle
from scratchnet.pixels import brightest, check_pixels, pixel_style, preparation
from scratchnet.settings import Settings
from scratchnet.training.loop import Logs
from scratchnet.utils import seeded

GENERATED_EPOCHS = 5
MOST_PROBABILITY_COLUMNS = 100


class Experiment:
    """Use it in a `with` block, which claims the run's folder. Everything is checked before any training.

    Under mpiexec every process makes the same calls, and only the first prints and writes.
    """

    def __init__(self, settings: Settings, data: Competition) -> None:
        self.settings, self.data = settings, data
        self.device = get_device(settings.device).name
        self._plan(settings)
        if settings.resume and (begun := saved_settings(settings.out)) and begun != self._identity():
            self._plan(_as_begun(settings, begun))
        self.class_names, self.classes = np.unique(np.asarray(self.validation.rows.labels), return_inverse=True)
        self.style = data.pixel_style or pixel_style(data.train.images)
        if settings.pictures:
            self.style = self.style | {"pictures": settings.pictures}
        self.preparation = preparation(self.style)
        for name, other in (("The test set", data.test), ("The validation set", data.val), ("Dig-MNIST", data.dig)):
            if other:
                check_pixels(other.images, self.style, name)
        self._seconds: dict[str, float] = {}  # of each fit

    def __enter__(self) -> "Experiment":
        with ExitStack() as stack:
            self.cluster, folder = stack.enter_context(mpi.world()), Path()
            if self.cluster.writes_files:
                folder = stack.enter_context(claimed_folder(self.settings.out, self._identity(), self.settings.resume))
            else:
                stack.enter_context(redirect_stdout(io.StringIO()))
            self.folder = self.cluster.broadcast(folder)
            self._announce()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None:
            print(f"Results are in {self.folder}." + f"\n{GENERATED_NOTICE}" * self.data.generated)
        elif isinstance(error, KeyboardInterrupt | OSError):
            error.add_note(f"To go on from the last finished epoch, add: --resume --out {self.folder}")
        self._stack.__exit__(kind, error, traceback)

    def train(self) -> Sequential:
        """Return the model: that of the one split, the ensemble of the folds, or the refitted one."""
        folds = range(1, len(self.validation.splits) + 1)
        if (teams := min(len(folds), self.cluster.size)) > 1:
            with self.cluster.teams(teams) as (team, members):
                for fold in folds[team::teams]:
                    self._fit_fold(fold, members)
        models = [self._fit_fold(fold, self.cluster) for fold in folds]  # those trained above come from checkpoints
        history = pd.concat(
            pd.DataFrame({"fold": fold, "epoch": np.add(model.history.epoch, 1)} | model.history.history)
            for fold, model in zip(folds, models, strict=True)
        ).reset_index(drop=True)
        models = [self._with_views(model) for model in models]
        if self.settings.refit:
            final = self._with_views(self._refit(epoch_table(history)))
        else:
            final = self._joined(Ensemble(models), models[0]) if len(models) > 1 else models[0]
        self.outcome = Outcome(self.validation.rows, history, self._held_out(models), sum(self._seconds.values()))
        final.class_names, final.pixel_style = self.class_names.tolist(), self.style.copy()
        final.metadata["submission_columns"] = list(self.data.submission_columns)
        return final

    def write_model(self, model: Sequential) -> None:
        """Save model.npz."""
        if self.cluster.writes_files:
            model.save(self.folder / "model.npz")

    def write_submission(self, model: Sequential) -> None:
        """Label the test set, if there is one, with its own ids and the competition's column names."""
        if self.cluster.writes_files and (test := self.data.test) and test.ids is not None:
            labels = model.predict_labels(test.images)
            write_submission(self.folder / "submission.csv", test.ids, labels, self.data.submission_columns)

    def write_report(self, model: Sequential) -> dict[str, Any]:
        """Print and return the scores, and write them with the history, the validation rows and report.html."""
        source = "generated digits" if self.data.generated else str(self.settings.data or "Kannada-MNIST")
        settings = self._identity() | {"device": self.device, "data": source}
        return self.outcome.write(self.folder, model, self.data, settings) if self.cluster.writes_files else {}

    def _plan(self, settings: Settings) -> None:
        if len(names := np.unique(np.asarray(self.data.train.labels))) < 2:
            raise ValueError(f"Training needs at least two classes; every label is {names[0]}.")
        self.recipe = _chosen_recipe(settings, self.data)
        self.validation = choose_validation(settings, self.recipe, self.data)

    def _announce(self) -> None:
        images, ranks = self.data.train.images, f" in {self.cluster.size} processes" * (self.cluster.size > 1)
        shape, (factor, pooled) = "x".join(map(str, images.shape[1:])), recipes.shrinking(images.shape[1:])
        is_unused = self.data.val is not None and self.validation.rows is self.data.train
        lines = [
            self.data.generated and GENERATED_NOTICE,
            f"Training {self.recipe.name} on the {self.device[:3].upper()}{ranks} with {len(images):,} images of "
            f"{shape} in {len(self.class_names)} classes. Results go to {self.folder}.",
            f"Pictures are prepared at {shape} as {self.preparation}; --pictures overrides that."
            if self.preparation
            else "The pixels have no usual range, so the model takes pictures only once its pixel_style gives one.",
            factor > 1 and f"The network first pools them to {pooled[0]}x{pooled[1]}.",
            f"Validating on {self.validation.description}.",
            is_unused and "The data's own validation set is scored only at the end.",
        ]
        print(*filter(None, lines), sep="\n", flush=True)

    def _fit_fold(self, fold: int, cluster: Cluster) -> Sequential:
        training, validation = self.validation.splits[fold - 1]
        if len(self.validation.splits) > 1:
            print(f"Fold {fold} of {len(self.validation.splits)}", flush=True)
        held_out = self.validation.rows.images[validation], self.classes[validation]
        return self._fit(fold, training, self.recipe.epochs, self.recipe.callbacks(), cluster, held_out)

    def _refit(self, table: pd.DataFrame) -> Sequential:
        """With no rows left to validate on, follow the learning rates and the best epoch that validation found."""
        epochs = best_epochs(table)["best_epoch_by_moving_average"]
        callbacks: list[Callback] = [LearningRateScheduler(lambda epoch, _: table["learning_rate"][epoch])]
        if self.recipe.cycle:
            epochs, callbacks = self.recipe.epochs, []
        print(f"Refitting on all rows for {epochs} epochs")
        return self._fit(0, np.arange(len(self.classes)), epochs, callbacks, self.cluster, None)

    def _fit(
        self, fold: int, rows: np.ndarray, epochs: int, callbacks: list[Callback], cluster: Cluster, held_out: Any
    ) -> Sequential:
        images, name, stopwatch = self.validation.rows.images, f"fold-{fold}" if fold else "refit", _Stopwatch()
        with seeded(self.settings.seed << 16 | fold):
            model = self.recipe.model(
                images.shape[1:], len(self.class_names), brightest=brightest(images), device=self.device, rows=len(rows)
            )
        model.pixel_style, model.run_eagerly = self.style, self.settings.eager
        model.fit(
            *(images[rows], self.classes[rows], self.recipe.batch_size, epochs),
            validation_data=held_out,
            callbacks=[
                *callbacks,
                stopwatch,
                BackupAndRestore(self.folder / "checkpoints" / name, delete_checkpoint=False),
            ],
            cluster=cluster,
        )
        model.pixel_style = self.style.copy()  # one decision, whatever this fold's rows measure
        self._seconds[name] = stopwatch.seconds
        return model

    def _with_views(self, model: Sequential) -> Sequential:
        views = [Affine(**view) for view in self.recipe.views]
        return self._joined(TestTimeAugmentation(model, views), model) if views else model

    def _joined(self, layer: Layer, like: Sequential) -> Sequential:
        model = Sequential([Input(like.input_shape or ()), layer], device=self.device, name=self.recipe.name)
        model.compile(self.recipe.optimizer(OneCycle(self.recipe.learning_rate, 1)), like.loss, like.metrics)
        model.optimizer.iterations = 1  # its training is over, so `fit` asks for a new optimizer
        model.run_eagerly = self.settings.eager
        return model

    def _held_out(self, models: list[Sequential]) -> pd.DataFrame:
        """Each validation row, with the prediction of the model that did not train on it."""
        parts = [validation for _, validation in self.validation.splits]
        outputs = []
        for model, part in zip(models, parts, strict=True):
            outputs.append(model.predict(self.validation.rows.images[part], verbose=0))
            model.release_memory()
        rows, probabilities, names = np.concatenate(parts), np.concatenate(outputs), self.class_names
        table = {"row": rows, "label": names[self.classes[rows]], "predicted": names[probabilities.argmax(axis=1)]}
        if self.validation.groups is not None:
            table["group"] = self.validation.groups[rows]
        if self.validation.rows.ids is not None:
            table["id"] = self.validation.rows.ids[rows]
        if len(names) <= MOST_PROBABILITY_COLUMNS:
            table |= {f"p({name})": column for name, column in zip(names, probabilities.T, strict=True)}
        else:
            table["p_label"] = probabilities[np.arange(len(rows)), self.classes[rows]]
            table["p_predicted"] = probabilities.max(axis=1)
        return pd.DataFrame(table).sort_values("row")

    def _identity(self) -> dict[str, Any]:
        """What decides the result, and so may not change on resuming."""
        return {
            "recipe": self.recipe.name,
            "epochs": self.recipe.epochs,
            "batch_size": self.recipe.batch_size,
            "lr": self.recipe.learning_rate,
            "folds": self.recipe.folds,
            "validation": self.validation.description,
            "refit": self.settings.refit,
            "seed": self.settings.seed,
            "data": data_digest(self.validation.rows),
        }


def _as_begun(settings: Settings, begun: dict[str, Any]) -> Settings:
    """What the options leave open stays as the run began with it, even if the defaults have changed since."""
    was_random = settings.group_size is None and begun.get("validation") == RANDOM_ROWS
    return replace(
        settings,
        epochs=settings.epochs or begun.get("epochs"),
        batch_size=settings.batch_size or begun.get("batch_size"),
        group_size=0 if was_random else settings.group_size,
    )


def _chosen_recipe(settings: Settings, data: Competition) -> recipes.Recipe:
    recipe = recipes.get(settings.recipe)
    suited = recipe.suited_to(len(data.train.images))
    recipe = suited if settings.epochs is None else replace(recipe, batch_size=suited.batch_size)
    changes: dict[str, Any] = {"epochs": min(recipe.epochs, GENERATED_EPOCHS)} if data.generated else {}
    for name in ("epochs", "batch_size", "folds"):
        if getattr(settings, name) is not None:
            changes[name] = whole_number(name, getattr(settings, name))
    if settings.lr is not None:
        changes["learning_rate"] = number("lr", settings.lr)
    return replace(recipe, **changes)


class _Stopwatch(Callback):
    """Seconds spent in finished epochs, over all restarts. It also logs the learning rate that each began with."""

    saved_attributes = ("seconds",)
    seconds = 0.0

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._start, self._learning_rate = time.perf_counter(), float(self.model.optimizer.learning_rate)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.seconds += time.perf_counter() - self._start
        logs["learning_rate"] = self._learning_rate
