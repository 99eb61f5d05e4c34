"""Training a recipe on one split or on folds, and writing what came of it."""

import hashlib
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scratchnet import recipes
from scratchnet.analysis.metrics import accuracy_interval, best_epochs, epoch_table, group_accuracy
from scratchnet.analysis.report import Results, Scored, report_html
from scratchnet.backend import get_device
from scratchnet.callbacks import BackupAndRestore, Callback, LearningRateScheduler
from scratchnet.config import number, whole_number
from scratchnet.data import Competition, write_submission, write_table
from scratchnet.experiments.datasets import GENERATED_NOTICE
from scratchnet.experiments.run_folder import claimed_folder, write_json
from scratchnet.experiments.validation import choose_validation
from scratchnet.files import atomic_write
from scratchnet.layers import Affine, Ensemble, Input, Layer, TestTimeAugmentation
from scratchnet.models import Sequential
from scratchnet.pixels import check_pixels, pixel_style
from scratchnet.settings import Settings
from scratchnet.training.loop import Logs
from scratchnet.utils import set_random_seed

GENERATED_EPOCHS = 5


class Experiment:
    """Use it in a `with` block, which claims the run's folder. Everything is checked before any training."""

    def __init__(self, settings: Settings, data: Competition) -> None:
        self.settings, self.data = settings, data
        self.device = get_device(settings.device).name
        self.recipe = _chosen_recipe(settings, data)
        self.class_names, self.classes = np.unique(np.asarray(data.train.labels), return_inverse=True)
        if len(self.class_names) < 2:
            raise ValueError(f"Training needs at least two classes; every label is {self.class_names[0]}.")
        self.style = pixel_style(data.train.images)
        for name, other in (("The test set", data.test), ("Dig-MNIST", data.dig)):
            if other:
                check_pixels(other.images, self.style, name)
        self.validation = choose_validation(settings, self.recipe, data.train)
        self.splits = self.validation.splits
        self.train_seconds = 0.0

    def __enter__(self) -> "Experiment":
        self._claim = ExitStack()
        self.folder = self._claim.enter_context(
            claimed_folder(self.settings.out, self._identity(), self.settings.resume)
        )
        images = self.data.train.images
        if self.data.generated:
            print(GENERATED_NOTICE)
        print(
            f"Training {self.recipe.name} on the {self.device[:3].upper()} with {len(images):,} images of "
            f"{'×'.join(map(str, images.shape[1:]))} in {len(self.class_names)} classes. Results go to {self.folder}.\n"
            f"Validating on {self.validation.description}.",
            flush=True,
        )
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        self._claim.close()
        if error is None:
            print(f"Results are in {self.folder}." + f"\n{GENERATED_NOTICE}" * self.data.generated)
        elif isinstance(error, KeyboardInterrupt | OSError):
            error.add_note(f"To go on from the last finished epoch, add: --resume --out {self.folder}")

    def train(self) -> Sequential:
        """Return the model: the best epoch of the one split, the ensemble of the folds, or the refitted one."""
        images, members, histories, predictions = self.data.train.images, [], [], []
        for fold, (training, validation) in enumerate(self.splits, start=1):
            if len(self.splits) > 1:
                print(f"Fold {fold} of {len(self.splits)}")
            model = self._fit(f"fold-{fold}", fold, training, self.recipe.epochs, self.recipe.callbacks(), validation)
            histories.append(
                pd.DataFrame({"fold": fold, "epoch": np.add(model.history.epoch, 1)} | model.history.history)
            )
            members.append(model := self._with_views(model))
            predictions.append(model.predict(images[validation], verbose=0))
        self.history = pd.concat(histories, ignore_index=True)
        self.validation_rows = np.concatenate([validation for _, validation in self.splits])
        self.validation_probabilities = np.concatenate(predictions)[np.argsort(self.validation_rows)]
        self.validation_rows.sort()
        if self.settings.refit:
            model = self._with_views(self._refit())
        elif len(members) > 1:
            model = self._joined(Ensemble(members), model)
        model.class_names, model.pixel_style = self.class_names.tolist(), self.style
        model.metadata["submission_columns"] = list(self.data.submission_columns)
        return model

    def write_submission(self, model: Sequential) -> None:
        """Label the test set, if there is one, with its own ids and the competition's column names."""
        if (test := self.data.test) and test.ids is not None:
            labels = model.predict_labels(test.images)
            write_submission(self.folder / "submission.csv", test.ids, labels, self.data.submission_columns)

    def write_report(self, model: Sequential) -> dict[str, Any]:
        """Print and return the scores, and write them with the history, the validation rows and report.html."""
        results = self._results(model)
        print("\n".join(f"{title}: {value}" for title, value in results.headlines()), flush=True)
        write_table(self.folder / "history.csv", self.history)
        write_table(self.folder / "epochs.csv", epoch_table(self.history))
        write_table(self.folder / "validation.csv", self._validation_table(results.validation))
        write_json(self.folder / "metrics.json", results.metrics)
        with atomic_write(self.folder / "report.html") as file:
            file.write(report_html(results).encode())
        return results.metrics

    def _fit(
        self,
        name: str,
        index: int,
        training: np.ndarray,
        epochs: int,
        callbacks: list[Callback],
        validation: np.ndarray | None = None,
    ) -> Sequential:
        images, stopwatch = self.data.train.images, _Stopwatch()
        set_random_seed(self.settings.seed << 16 | index)
        brightest = max(abs(float(images.max())), abs(float(images.min()))) or 1
        model = self.recipe.model(
            images.shape[1:], len(self.class_names), brightest=brightest, device=self.device, rows=len(training)
        )
        backup = BackupAndRestore(self.folder / "checkpoints" / name, delete_checkpoint=False)
        model.fit(
            images[training],
            self.classes[training],
            batch_size=self.recipe.batch_size,
            epochs=epochs,
            validation_data=None if validation is None else (images[validation], self.classes[validation]),
            callbacks=[*callbacks, stopwatch, backup],
        )
        self.train_seconds += stopwatch.seconds
        return model

    def _joined(self, layer: Layer, like: Sequential) -> Sequential:
        model = Sequential([Input(like.input_shape or ()), layer], device=self.device, name=self.recipe.name)
        model.compile(self.recipe.optimizer(self.recipe.learning_rate), like.loss, like.metrics)
        return model

    def _with_views(self, model: Sequential) -> Sequential:
        views = [Affine(**view) for view in self.recipe.views]
        return self._joined(TestTimeAugmentation(model, views), model) if views else model

    def _refit(self) -> Sequential:
        """With no rows left to validate on, follow the learning rates and the best epoch that validation found."""
        table = epoch_table(self.history)
        epochs = best_epochs(table)["best_epoch_by_moving_average"]
        callbacks: list[Callback] = [LearningRateScheduler(lambda epoch, _: table["learning_rate"][epoch])]
        if self.recipe.one_cycle:
            epochs, callbacks = self.recipe.epochs, []
        print(f"Refitting on all rows for {epochs} epochs")
        return self._fit("refit", 0, np.arange(len(self.classes)), epochs, callbacks)

    def _results(self, model: Sequential) -> Results:
        train, rows = self.data.train, self.validation_rows
        predicted = self.class_names[self.validation_probabilities.argmax(axis=1)]
        validation = Scored(train.images[rows], self.class_names[self.classes[rows]], predicted)
        others = {
            name: Scored(part.images, part.labels, model.predict_labels(part.images))
            for name, part in (("dig", self.data.dig), ("test", self.data.test))
            if part and part.labels is not None
        }
        metrics: dict[str, Any] = {"val_accuracy": validation.accuracy}
        by_group = None
        if self.validation.groups is not None:
            by_group = group_accuracy(validation.labels, predicted, self.validation.groups[rows])
            metrics["val_accuracy_interval"] = accuracy_interval(by_group)
        metrics |= {f"{name}_accuracy": scored.accuracy for name, scored in others.items()}
        if "dig" in others:
            metrics["blended_score"] = (7 * validation.accuracy + others["dig"].accuracy) / 8
        metrics |= best_epochs(epoch_table(self.history))
        metrics |= {"train_seconds": self.train_seconds, "generated_data": self.data.generated}
        source = "generated digits" if self.data.generated else str(self.settings.data or "Kannada-MNIST")
        settings = self._identity() | {"device": self.device, "data": source}
        notice = GENERATED_NOTICE if self.data.generated else None
        return Results(
            model, self.data, self.history, validation, others.get("dig"), metrics, settings, notice, by_group
        )

    def _validation_table(self, validation: Scored) -> pd.DataFrame:
        table = {"row": self.validation_rows, "label": validation.labels, "predicted": validation.predicted}
        if self.validation.groups is not None:
            table["group"] = self.validation.groups[self.validation_rows]
        probabilities = zip(self.class_names, self.validation_probabilities.T, strict=True)
        return pd.DataFrame(table | {f"p({name})": column for name, column in probabilities})

    def _identity(self) -> dict[str, Any]:
        """What decides the result, and so may not change on resuming."""
        digest = hashlib.sha256(np.ascontiguousarray(self.data.train.images).data)
        digest.update(repr((self.data.train.images.shape, self.class_names.tolist())).encode() + self.classes.tobytes())
        return {
            "recipe": self.recipe.name,
            "epochs": self.recipe.epochs,
            "batch_size": self.recipe.batch_size,
            "lr": self.recipe.learning_rate,
            "folds": self.recipe.folds,
            "validation": self.validation.description,
            "refit": self.settings.refit,
            "seed": self.settings.seed,
            "data": digest.hexdigest()[:16],
        }


def _chosen_recipe(settings: Settings, data: Competition) -> recipes.Recipe:
    recipe = recipes.get(settings.recipe)
    usual_epochs = min(recipe.epochs, GENERATED_EPOCHS) if data.generated else recipe.epochs
    return replace(
        recipe,
        epochs=usual_epochs if settings.epochs is None else whole_number("epochs", settings.epochs),
        batch_size=recipe.batch_size
        if settings.batch_size is None
        else whole_number("batch_size", settings.batch_size),
        learning_rate=recipe.learning_rate if settings.lr is None else number("lr", settings.lr),
        folds=recipe.folds if settings.folds is None else settings.folds,
    )


class _Stopwatch(Callback):
    """Seconds spent in finished epochs, over all restarts. It also logs each one's learning rate."""

    saved_attributes = ("seconds",)
    seconds = 0.0

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._start, self._learning_rate = time.perf_counter(), self.model.optimizer.learning_rate

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.seconds += time.perf_counter() - self._start
        logs["learning_rate"] = self._learning_rate
