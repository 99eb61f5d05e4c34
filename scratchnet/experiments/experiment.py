"""Training a recipe on one split or on folds, in one process or under mpiexec in many."""

import copy
import io
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from scratchnet import mpi
from scratchnet.analysis.metrics import best_epochs, epoch_table
from scratchnet.backend import get_device
from scratchnet.backend.cluster import Cluster
from scratchnet.callbacks import BackupAndRestore, Callback, LearningRateScheduler
from scratchnet.classifiers import finished, wrapped
from scratchnet.data import Competition, ImageSet
from scratchnet.data.layouts import BEFORE_PSEUDO_LABELS
from scratchnet.experiments.extra_rows import CONFIDENCE, confident_rows, pseudo_label_recipe, repeats
from scratchnet.experiments.outcome import Outcome, held_out_table, notice, write_predictions
from scratchnet.experiments.plan import REFIT, Plan
from scratchnet.experiments.rows import Rows, fingerprints, stacked
from scratchnet.experiments.run_folder import claimed_folder
from scratchnet.layers import Affine, Ensemble, TestTimeAugmentation
from scratchnet.models import Model, Sequential
from scratchnet.settings import Settings
from scratchnet.training.loop import Logs
from scratchnet.utils import seeded

Networks = dict[int, Sequential]  # by fold, and perhaps REFIT
PSEUDO_SEEDS = 1 << 15  # added to a fold's number


class Experiment:
    """Use it in a `with` block, which claims the run's folder. Everything is checked before any training.

    Under mpiexec every process makes the same calls, and only the first prints and writes.
    """

    def __init__(self, settings: Settings, data: Competition) -> None:
        self.device = get_device(settings.device).name
        self.plan = Plan(settings, data)
        self.settings, self.data, self.recipe = self.plan.settings, data, self.plan.recipe
        self._folds = range(1, len(self.plan.validation.splits) + 1)
        self._seconds: dict[str, float] = {}  # of each fit

    def __enter__(self) -> "Experiment":
        with ExitStack() as stack:
            self.cluster, folder = stack.enter_context(mpi.world()), Path()
            if self.cluster.writes_files:
                folder = stack.enter_context(
                    claimed_folder(self.settings.out, self.plan.identity, self.settings.resume)
                )
            else:
                stack.enter_context(redirect_stdout(io.StringIO()))
            self.folder = self.cluster.broadcast(folder)
            self._announce()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None:
            self._point_to_results()
        elif isinstance(error, KeyboardInterrupt | OSError):
            error.add_note(f"To go on from the last finished epoch, add: --resume --out {self.folder}")
        self._stack.__exit__(kind, error, traceback)

    def train(self) -> Model:
        """Return the model: that of the one split, the ensemble of the folds, or the refitted one.

        With pseudo-labels, the results from before them are written into a folder of their own.
        """
        networks = self._each_fold(self._fit_fold)
        if self.settings.refit:
            networks[REFIT] = self._refit(epoch_table(self._history(networks)))
        model, self.outcome = self._conclude(networks)
        if not self.settings.pseudo_label:
            return model
        before = self.outcome.keep(self.folder / BEFORE_PSEUDO_LABELS, model) if self.cluster.writes_files else None
        taught = self._each_fold(lambda fold, cluster: self._fit_pseudo_labels(fold, networks[fold], cluster))
        if self.settings.refit:
            taught[REFIT] = self._fit_pseudo_labels(REFIT, networks[REFIT], self.cluster)
        model, outcome = self._conclude(taught)
        self.outcome = replace(outcome, before_pseudo_labels=before)
        return model

    def write_model(self, model: Model) -> None:
        """Save model.npz."""
        if self.cluster.writes_files:
            model.save(self.folder / "model.npz")

    def write_submission(self, model: Model) -> None:
        """Label the test set, if there is one, with its own ids and the competition's column names.

        Its probabilities are kept beside that.
        """
        if self.cluster.writes_files:
            write_predictions(self.folder, model, self.data)

    def write_report(self, model: Model) -> dict[str, Any]:
        """Print and return the scores, and write them with the history, the validation rows and report.html."""
        return self.outcome.report(self.folder, model) if self.cluster.writes_files else {}

    def _announce(self) -> None:
        images, ranks = self.data.train.images, f" in {self.cluster.size} processes" * (self.cluster.size > 1)
        lines = [
            notice(self.plan),
            f"Training {self.recipe.name} on the {self.device[:3].upper()}{ranks} with {len(images):,} images of "
            f"{'x'.join(map(str, images.shape[1:]))} in {len(self.plan.class_names)} classes. "
            f"Results go to {self.folder}.",
            *self.plan.remarks(),
        ]
        print(*filter(None, lines), sep="\n", flush=True)

    def _point_to_results(self) -> None:
        print(f"Results are in {self.folder}.")
        uses = {
            f"{BEFORE_PSEUDO_LABELS}/submission.csv": "The submission from before pseudo-labels",
            "submission.csv": "The file to submit",
            "report.html": "The report, to open in a browser",
        }
        for name, use in uses.items():
            if (self.folder / name).exists():
                print(f"{use}: {self.folder / name}")
        if caveat := notice(self.plan):
            print(caveat)

    def _each_fold(self, fit: Callable[[int, Cluster], Sequential]) -> Networks:
        if (teams := min(len(self._folds), self.cluster.size)) > 1:
            with self.cluster.teams(teams) as (team, members):
                for fold in self._folds[team::teams]:
                    fit(fold, members)
        return {fold: fit(fold, self.cluster) for fold in self._folds}  # those trained above come from checkpoints

    def _fit_fold(self, fold: int, cluster: Cluster) -> Sequential:
        if len(self._folds) > 1:
            print(f"Fold {fold} of {len(self._folds)}", flush=True)
        rows = self.plan.training_rows(fold)
        model = self.plan.new_model(fold, len(rows.images), self.device)
        self._fit(model, fold, rows, self.recipe.epochs, self.recipe.callbacks(), cluster)
        if model.stop_training and self.plan.is_extended:
            print(f"It stopped early, after epoch {len(model.history.epoch)}, so more epochs would change nothing.")
        return model

    def _refit(self, table: pd.DataFrame) -> Sequential:
        """With no rows left to validate on, follow the learning rates and the best epoch that validation found."""
        epochs = best_epochs(table)["best_epoch_by_moving_average"]
        callbacks: list[Callback] = [LearningRateScheduler(lambda epoch, _: table["learning_rate"][epoch])]
        if self.recipe.cycle:
            epochs, callbacks = self.recipe.epochs, []
        print(f"Refitting on all rows for {epochs} epochs")
        rows = self.plan.training_rows(REFIT)
        model = self.plan.new_model(REFIT, len(rows.images), self.device)
        return self._fit(model, REFIT, rows, epochs, callbacks, self.cluster)

    def _fit_pseudo_labels(self, fold: int, teacher: Sequential, cluster: Cluster) -> Sequential:
        """A copy of the fold's own network trains on its labels, since any other has seen its validation rows."""
        images, held_out = cast(ImageSet, self.data.test).images, self.plan.validation_rows(fold)
        probabilities = cluster.broadcast(self._probabilities(teacher, images))
        pseudo = confident_rows(images, probabilities).without(held_out.prints)
        whose = "Refit: " if fold == REFIT else f"Fold {fold}: " * (len(self._folds) > 1)
        share = f"{len(pseudo.images):,} of {len(images):,}"
        print(f"{whose}Pseudo-labelling the {share} test images of which the model is over {CONFIDENCE:.0%} sure.")
        if not len(pseudo.images):
            return teacher
        rows, done = self.plan.training_rows(fold), teacher.history
        rows = stacked([rows, *[pseudo] * repeats(len(pseudo.images), len(rows.images))])
        recipe = pseudo_label_recipe(self.recipe, len(done.epoch))
        with seeded(self.settings.seed << 16 | PSEUDO_SEEDS + fold):
            stack = copy.deepcopy(teacher.layers)
            model = recipe.model_of(stack, images.shape[1:], device=self.device, rows=len(rows.images))
        # The test images left over are the hard ones, so none of the set counts as new any more.
        model.trained_on = [np.union1d(teacher.trained_on[0], np.setdiff1d(fingerprints(images), held_out.prints))]
        self._fit(model, fold, rows, recipe.epochs, [], cluster, f"-pseudo-labels-after-{len(done.epoch)}")
        model.history.history = {name: values + model.history.history[name] for name, values in done.history.items()}
        return model

    def _fit(
        self,
        model: Sequential,
        fold: int,
        rows: Rows,
        epochs: int,
        callbacks: list[Callback],
        cluster: Cluster,
        stage: str = "",
    ) -> Sequential:
        name, stopwatch = ("refit" if fold == REFIT else f"fold-{fold}") + stage, _Stopwatch()
        model.trained_on, model.run_eagerly = [np.union1d(model.trained_on[0], rows.prints)], self.settings.eager
        self._describe(model)
        backup = BackupAndRestore(self.folder / "checkpoints" / name, delete_checkpoint=False)
        model.fit(
            rows.images,
            rows.classes,
            self.recipe.batch_size,
            epochs,
            validation_data=None if fold == REFIT else self.plan.validation_rows(fold)[:2],
            class_weight=self.plan.class_weight(rows.classes),
            callbacks=[*callbacks, stopwatch, backup],
            cluster=cluster,
        )
        self._describe(model)  # one decision, whatever this fold's rows measure or its checkpoint holds
        self._seconds[name] = stopwatch.seconds
        return model

    def _describe(self, model: Model) -> None:
        model.class_names, model.pixel_style = self.plan.class_names.tolist(), self.plan.style.copy()
        model.metadata["submission_columns"] = list(self.data.submission_columns)

    def _history(self, networks: Networks) -> pd.DataFrame:
        tables = {fold: pd.DataFrame(dict(networks[fold].history.history)) for fold in self._folds}
        table = pd.concat(tables, names=["fold", "epoch"]).reset_index()
        return table.assign(epoch=table["epoch"] + 1)

    def _conclude(self, networks: Networks) -> tuple[Model, Outcome]:
        validation = self.plan.validation
        outputs = [self._probabilities(networks[fold], self.plan.validation_rows(fold).images) for fold in self._folds]
        held_out = held_out_table(validation, self.plan.class_names, np.concatenate(outputs))
        outcome = Outcome(self.plan, self.device, self._history(networks), held_out, sum(self._seconds.values()))
        first, *others = kept = [networks[REFIT]] if REFIT in networks else list(networks.values())
        members = list(map(self._with_views, kept))
        model = wrapped(Ensemble(members), first, self.recipe.name) if others else members[0]
        return model if model is first else finished(model, first), outcome

    def _with_views(self, model: Sequential) -> Sequential:
        views = [Affine(**view, name=f"view_{number}") for number, view in enumerate(self.recipe.views, 1)]
        return wrapped(TestTimeAugmentation(model, views), model, self.recipe.name) if views else model

    def _probabilities(self, network: Sequential, images: np.ndarray) -> np.ndarray:
        probabilities = (model := self._with_views(network)).predict(images, verbose=0)
        model.release_memory()
        return probabilities


class _Stopwatch(Callback):
    """Seconds spent in finished epochs, over all restarts. It also logs the learning rate that each began with."""

    saved_attributes = ("seconds",)
    seconds = 0.0

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._start, self._learning_rate = time.perf_counter(), float(self.model.optimizer.learning_rate)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.seconds += time.perf_counter() - self._start
        logs["learning_rate"] = self._learning_rate
