"""All that is decided and checked before an experiment trains: its recipe, and the rows that each fold may see."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from scratchnet import recipes
from scratchnet.config import number, one_of, whole_number
from scratchnet.data import Competition
from scratchnet.experiments.datasets import data_digest
from scratchnet.experiments.extra_rows import read_also
from scratchnet.experiments.rows import NO_PRINTS, Rows, digest, fingerprints, stacked
from scratchnet.experiments.run_folder import run_to_resume, saved_settings
from scratchnet.experiments.saved_start import FROM_RATE, SavedStart
from scratchnet.experiments.validation import RANDOM_ROWS, choose_validation
from scratchnet.layers.augmentation import FLIPS
from scratchnet.models import Sequential
from scratchnet.own_recipes import as_recipe
from scratchnet.pixels import brightest, check_pixels, pixel_style, preparation
from scratchnet.settings import DEFAULT_RECIPE, Settings
from scratchnet.utils import seeded

GENERATED_EPOCHS = 5
REFIT = 0  # in place of a fold's number


class Plan:
    """Folds count from 1."""

    def __init__(self, settings: Settings, data: Competition) -> None:
        self.begun = saved_settings(settings.out) if settings.resume else {}
        self.settings = settings = _as_begun(settings, self.begun)
        self.data = data
        self.style = data.pixel_style or pixel_style(data.train.images)
        if settings.pictures:
            self.style = self.style | {"pictures": settings.pictures}
        self._check_data()
        self.start = SavedStart(settings) if settings.from_model else None
        self._also = read_also(settings, data.train, self.style)
        self.recipe, self._has_small_set_schedule = self._chosen_recipe()
        self.validation = self._planned = choose_validation(settings, self.recipe, data)
        images, labels = self.validation.rows.images, np.asarray(self.validation.rows.labels)
        self.class_names, classes = np.unique(labels, return_inverse=True)
        self._rows = Rows(images, classes, fingerprints(images))
        self._weights = _named_weights(settings.class_weight, self.class_names)
        if self.start:
            self.start.check_images(images)
            self.validation = self.start.unseen(self.validation, self._rows.prints)
        if self.start or self.recipe.body not in (each.body for each in recipes.RECIPES.values()):
            self._check_network()
        self.identity = self._identity()
        if self.begun:
            self._check_resumable()

    def validation_rows(self, fold: int) -> Rows:
        return self._rows.take(np.arange(0) if fold == REFIT else self.validation.splits[fold - 1][1])

    def training_rows(self, fold: int) -> Rows:
        """Rows of --also are left out if they are copies of the fold's validation rows, or by the same writers."""
        if fold == REFIT:
            return stacked([self._rows, *(rows for rows, _ in self._also)])
        training, held_out = self.validation.splits[fold - 1]
        parts = [self._rows.take(training)]
        for rows, groups in self._also:
            if groups is not None and self.validation.groups is not None:
                rows = rows.take(~np.isin(groups.astype(str), self.validation.groups[held_out].astype(str)))
            parts.append(rows.without(self._rows.prints[held_out]))
        return stacked(parts)

    def new_model(self, fold: int, rows: int, device: str) -> Sequential:
        images = self._rows.images
        with seeded(self.settings.seed << 16 | fold):
            if self.start:
                stack = self.start.layers(fold, self.class_names)
                model = self.recipe.model_of(stack, images.shape[1:], device=device, rows=rows)
            else:
                shape, classes = images.shape[1:], len(self.class_names)
                model = self.recipe.model(shape, classes, brightest=brightest(images), device=device, rows=rows)
        model.trained_on = [self.start.seen(fold) if self.start else NO_PRINTS]
        return model

    def class_weight(self, classes: np.ndarray) -> dict[int, float] | None:
        """For these training rows. Balanced, each class has the same total, and the mean over the rows is 1."""
        if self._weights == "balanced":
            present, counts = np.unique(classes, return_counts=True)
            return dict(zip(present.tolist(), (counts.mean() / counts).tolist(), strict=True))
        return self._weights and {n: self._weights.get(str(name), 1) for n, name in enumerate(self.class_names)}

    def remarks(self) -> Iterator[str]:
        """What a user should know of these decisions."""
        images, start = self.data.train.images, self.start
        shape, (factor, pooled) = "x".join(map(str, images.shape[1:])), recipes.shrinking(images.shape[1:])
        if prepared := preparation(self.style):
            yield f"Pictures are prepared at {shape} as {prepared}; --pictures overrides that."
        else:
            yield "The pixels have no usual range, so the model takes pictures only once its pixel_style gives one."
        if start:
            head = "" if start.has_classes(self.class_names) else ", with a new head for these classes"
            yield f"Going on from {start.path}{head}, at a learning rate of {self.recipe.learning_rate:g}."
        elif factor > 1:
            yield f"The network first pools them to {pooled[0]}x{pooled[1]}."
        if self.recipe.flip and prepared and prepared.pictures == "digits":
            yield "These look like digits or letters, which --flip turns into other shapes."
        yield f"Validating on {self.validation.description}."
        planned, held_out = (np.concatenate([rows for _, rows in v.splits]) for v in (self._planned, self.validation))
        if start and not np.array_equal(planned, held_out):
            yield f"{start.path} was trained on rows of that split, so validation takes {len(held_out):,} new to it."
        if self.data.val is not None and self.validation.rows is self.data.train:
            yield "The data's own validation set is scored only at the end."
        if added := sum(len(rows.images) for rows, _ in self._also):
            yield f"--also adds {added:,} images to training, less any copies of validation images."

    def _check_data(self) -> None:
        data = self.data
        if len(names := np.unique(np.asarray(data.train.labels))) < 2:
            raise ValueError(f"Training needs at least two classes; every label is {names[0]}.")
        for name, other in (("The test set", data.test), ("The validation set", data.val), ("Dig-MNIST", data.dig)):
            if other:
                check_pixels(other.images, self.style, name)
        if self.settings.pseudo_label and not data.test:
            raise ValueError("--pseudo-label needs a test set, such as a test.csv beside train.csv.")

    def _check_network(self) -> None:
        if (shape := self.new_model(1, 1, "cpu").output_shape) != self.class_names.shape:
            raise ValueError(f"{self.recipe.name} gives outputs of shape {shape}. End its layers with Flatten().")

    def _chosen_recipe(self) -> tuple[recipes.Recipe, bool]:
        """The recipe with the options applied, and whether it got a cycle only because the set is small."""
        settings, start = self.settings, self.start
        usual = start.model.name if start and start.model.name in recipes.RECIPES else DEFAULT_RECIPE
        given = as_recipe(settings.recipe or usual)
        suited = given.suited_to(len(self.data.train.images) + sum(len(rows.images) for rows, _ in self._also))
        is_suited = self.begun.get("small_set_schedule") if self.begun else settings.epochs is None
        recipe = suited if is_suited else replace(given, batch_size=suited.batch_size)
        changes: dict[str, Any] = {"epochs": min(recipe.epochs, GENERATED_EPOCHS)} if self.data.generated else {}
        for name in ("epochs", "batch_size", "folds"):
            if getattr(settings, name) is not None:
                changes[name] = whole_number(name, getattr(settings, name))
        if settings.lr is not None:
            changes["learning_rate"] = number("lr", settings.lr)
        elif start:
            changes["learning_rate"] = float(f"{FROM_RATE * recipe.learning_rate:g}")
        if settings.flip:
            changes["flip"] = one_of("flip", "horizontal" if settings.flip is True else settings.flip, FLIPS[1:])
        return replace(recipe, **changes), recipe.cycle is not given.cycle

    def _identity(self) -> dict[str, Any]:
        """What decides the result. An option that is off is None."""
        also = [column for rows, _ in self._also for column in (rows.prints, rows.classes)]
        return {
            "recipe": self.recipe.name,
            "epochs": self.recipe.epochs,
            "batch_size": self.recipe.batch_size,
            "lr": self.recipe.learning_rate,
            "small_set_schedule": self._has_small_set_schedule or None,
            "folds": self.recipe.folds,
            "validation": self.validation.description,
            "refit": self.settings.refit,
            "seed": self.settings.seed,
            "data": data_digest(self.validation.rows),
            "from": self.start and digest(*self.start.model.get_weights()),
            "also": digest(*also) if also else None,
            "pseudo_label": self.settings.pseudo_label or None,
            "flip": self.recipe.flip,
            "class_weight": self._weights,
        }

    @property
    def is_extended(self) -> bool:
        return self.recipe.epochs > self.begun.get("epochs", self.recipe.epochs)

    def _check_resumable(self) -> None:
        """Only pseudo-labels and more epochs may be added."""
        folder, begun = run_to_resume(self.settings.out), self.begun
        free = ("pseudo_label", "epochs") if self.is_extended else ("pseudo_label",)
        changed = [key for key, now in self.identity.items() if key not in free and begun.get(key) != now]
        if changed:
            changes = "; ".join(f"{key} was {begun.get(key)} and is now {self.identity[key]}" for key in changed)
            raise ValueError(
                f"Cannot resume the run in {folder}: {changes}. Go back to those, or choose another --out."
            )
        if self.is_extended and self.recipe.cycle:
            raise ValueError(
                f"Cannot extend the run in {folder}: its learning rate follows one cycle, which was laid out for "
                f"{begun['epochs']} epochs and ends at 0. Once it has finished, start a new cycle from its weights, "
                f"with --from {folder} and another --out in place of --resume."
            )


def _as_begun(settings: Settings, begun: dict[str, Any]) -> Settings:
    """What the options leave open stays as the run began with it, even if the defaults have changed since."""
    was_random = settings.group_size is None and begun.get("validation") == RANDOM_ROWS
    return replace(
        settings,
        epochs=begun.get("epochs") if settings.epochs is None else settings.epochs,
        batch_size=begun.get("batch_size") if settings.batch_size is None else settings.batch_size,
        group_size=0 if was_random else settings.group_size,
        pseudo_label=bool(settings.pseudo_label or begun.get("pseudo_label")),
    )


def _named_weights(given: str | Mapping[Any, float] | None, names: np.ndarray) -> Any:
    """None, "balanced", or a weight by the name of each class that was given one."""
    if not given or given == "balanced":
        return given or None
    if isinstance(given, str):
        try:
            given = {name.strip(): float(weight) for name, weight in (each.rsplit("=", 1) for each in given.split(","))}
        except ValueError:
            raise ValueError(f"--class-weight must be balanced, or like cat=2,dog=0.5; got {given!r}.") from None
    known = list(map(str, names))
    return {
        one_of("A class in --class-weight", str(name), known): number(f"The weight of class {name}", weight)
        for name, weight in given.items()
    }
