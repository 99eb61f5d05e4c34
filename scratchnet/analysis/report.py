"""report.html: one offline page about a finished run."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scratchnet.analysis import charts, galleries
from scratchnet.analysis.attributions import grad_cam, shap_values
from scratchnet.analysis.metrics import MOVING_EPOCHS, classification_report, comparable, likeliest_classes
from scratchnet.analysis.page import element, page, picture, table
from scratchnet.data import Competition
from scratchnet.ensembles import networks
from scratchnet.layers import Conv2D, Input, RandomAffine
from scratchnet.models import Model, Sequential
from scratchnet.pixels import preparation

BACKGROUND_IMAGES = 100
EXPLAINED_IMAGES = 4
MOST_GROUPS = 50
PCA_WORK = 3e9  # rows² × pixels
SET_NAMES = {"dig": "Dig-MNIST", "test": "the test set", "own_val": "the data's own validation set"}
SCORE_TITLES = {
    "val_accuracy": "Validation accuracy",
    "dig_accuracy": "Dig-MNIST accuracy",
    "test_accuracy": "Test accuracy",
    "own_val_accuracy": "Accuracy on the data's own validation set",
    "blended_score": "Blended score",
}


@dataclass(frozen=True)
class Scored:
    images: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(np.equal(*comparable(self.labels, self.predicted)).mean())


@dataclass(frozen=True)
class Results:
    model: Model
    data: Competition
    history: pd.DataFrame  # a row for each fold and epoch
    validation: Scored
    dig: Scored | None
    metrics: dict[str, Any]
    settings: dict[str, Any]
    notice: str | None
    by_group: pd.DataFrame | None  # from group_accuracy, if whole groups were held out

    @property
    def is_handwriting(self) -> bool:
        prepared = preparation(self.model.pixel_style)
        is_digits = prepared is not None and prepared.pictures == "digits"
        return not self.data.generated and (is_digits or "whole writers" in self.settings["validation"])

    @property
    def group_word(self) -> str:
        return "writer" if "writer" in self.settings["validation"].lower() else "group"

    def headlines(self) -> list[tuple[str, str, str]]:
        """Each score's title, its value, and what it is in plain words."""
        metrics = self.metrics
        best = f"{metrics['best_epoch_by_mean']} by mean, {metrics['best_epoch_by_moving_average']} by moving average"
        return [
            *self._validation_scores(),
            *self._other_scores(),
            ("Epoch of best validation accuracy", best, f"the moving average is over {MOVING_EPOCHS} epochs"),
            ("Training time", f"{metrics['train_seconds']:,.0f} s", "all epochs together"),
        ]

    def _validation_scores(self) -> Iterator[tuple[str, str, str]]:
        metrics, count = self.metrics, len(self.validation.labels)
        title, meaning = "Validation accuracy", f"right answers on {count:,} images that were kept out of training"
        if self.settings["folds"]:
            title, meaning = (
                "Out-of-fold accuracy",
                f"right answers on {count:,} images, each by the fold that left it out",
            )
        yield title, f"{metrics['val_accuracy']:.2%}", meaning + ", before the refit" * self.settings["refit"]
        if self.by_group is not None and len(self.by_group) > 1:
            title = f"95% interval over {len(self.by_group)} held-out {self.group_word}s"
            interval = "{:.2%} to {:.2%}".format(*metrics["val_accuracy_interval"])
            yield title, interval, f"where the accuracy over many such {self.group_word}s is likely to lie"

    def _other_scores(self) -> Iterator[tuple[str, str, str]]:
        metrics = self.metrics
        for name, rows in metrics["scored_rows"].items():
            if not rows["count"]:
                yield "Not scored", SET_NAMES[name], "the model was trained on its images"
                continue
            which = (
                f"the {rows['count']:,} of its {rows['of']:,}" if rows["count"] < rows["of"] else f"its {rows['of']:,}"
            )
            meaning = f"right answers on {which} images that were never trained on"
            meaning += ": other writers and another scanner, so it is harder" * (name == "dig")
            yield SCORE_TITLES[f"{name}_accuracy"], f"{metrics[f'{name}_accuracy']:.2%}", meaning
        if "blended_score" in metrics:
            meaning = "a guess at the leaderboard: 7 parts validation to 1 of Dig-MNIST, with weights fitted to it"
            yield SCORE_TITLES["blended_score"], f"{metrics['blended_score']:.2%}", meaning
        if before := metrics.get("before_pseudo_labels"):
            scores = ", ".join(f"{title} {before[key]:.2%}" for key, title in SCORE_TITLES.items() if key in before)
            yield "Before pseudo-labels", scores, "the same run, before it trained on its own labels for the test set"


def report_html(results: Results) -> str:
    parts = [element("p", results.notice, 'class="notice"')] if results.notice else []
    sections = {"Scores": _scores, "Data": _data, "Errors": _errors, "What the model sees": _inside, "Set-up": _set_up}
    for title, section in sections.items():
        parts += [element("h2", title), *section(results)]
    return page(f"scratchnet run: {results.settings['recipe']}", parts)


def _scores(results: Results) -> Iterator[str]:
    yield table(results.headlines())
    if results.settings["validation"] == "random rows" and results.is_handwriting:
        yield element("p", "A random split puts the same writers on both sides, so expect less on new handwriting.")
    if results.by_group is not None:
        yield picture(charts.plot_group_accuracy(results.by_group))
        worst = results.by_group.nsmallest(MOST_GROUPS, "accuracy")
        rows = [(group, f"{accuracy:.2%}", f"{images:,}") for group, accuracy, images in worst.itertuples()]
        yield table(rows, (f"{results.group_word.title()}, worst first", "Accuracy", "Images"))
    yield picture(charts.plot_history(results.history))
    yield element("p", "Training scores include dropout and augmentation, so they can be the lower ones.")


def _data(results: Results) -> Iterator[str]:
    images, labels = results.data.train.images, np.asarray(results.data.train.labels)
    yield picture(charts.plot_class_counts(labels))
    yield picture(galleries.plot_samples(images, labels))
    for layer in networks(results.model)[0]:
        if isinstance(layer, RandomAffine):
            yield picture(galleries.plot_augmentation(layer, _some(images, 4)))
    yield picture(galleries.plot_pca(_some(images, int((PCA_WORK / images[0].size) ** 0.5))))


def _errors(results: Results) -> Iterator[str]:
    for name, scored in (("Validation", results.validation), ("Dig-MNIST", results.dig)):
        if scored:
            scores = classification_report(scored.labels, scored.predicted)
            rows = [(row[0], *(f"{score:.4f}" for score in row[1:4]), f"{row[4]:,}") for row in scores.itertuples()]
            yield element("h3", name)
            yield picture(charts.plot_confusion_matrix(scored.labels, scored.predicted, f"Confusion matrix: {name}"))
            yield table(rows, ("Class", "Precision", "Recall", "F1", "Images"))
            yield picture(galleries.plot_mistakes(scored.images, scored.labels, scored.predicted))
    images = _some((results.data.test or results.validation).images, 40)
    yield element("h3", "Test images" if results.data.test else "Validation images")
    yield picture(galleries.plot_predictions(images, results.model.predict_labels(images)))


def _inside(results: Results) -> Iterator[str]:
    members, names = networks(results.model), np.asarray(results.model.class_names)
    model = Sequential(members[0], device=results.model.device)
    if len(members) > 1:
        yield element("p", "These figures show the ensemble's first member.")
    _, first_of_each_class = np.unique(results.validation.labels, return_index=True)
    images = results.validation.images[first_of_each_class[: galleries.COLUMNS]]
    probabilities = model.predict(images, verbose=0)
    explained = np.unique(np.linspace(0, len(images) - 1, EXPLAINED_IMAGES).astype(int))
    classes = likeliest_classes(probabilities[explained], galleries.COLUMNS)
    background = _some(results.data.train.images, BACKGROUND_IMAGES)
    values = shap_values(model, images[explained], background, samples=len(background), classes=classes, logits=True)
    yield picture(galleries.plot_shap(images[explained], values, list(names[classes])))
    yield element("p", f"Each class's score before the softmax, against {len(background)} training images.")
    if not any(isinstance(layer, Conv2D) for layer in model.walk()):
        return
    yield picture(galleries.plot_grad_cam(images, grad_cam(model, images), list(names[probabilities.argmax(axis=1)])))
    yield picture(galleries.plot_filters(model))
    yield picture(galleries.plot_feature_maps(model, images[-1]))


def _set_up(results: Results) -> Iterator[str]:
    yield table((name, value) for name, value in results.settings.items() if value is not None)
    model, summaries = results.model, list[str]()
    if len(members := networks(model)) > 1:
        yield element("p", f"The model is an ensemble of {len(members)} networks. This is the first.")
        model = Sequential(
            [Input(model.input_shape or ()), *copy.deepcopy(members[0])], name=model.name, device=model.device
        )
    model.summary(print_fn=summaries.append)
    yield element("pre", summaries[0])


def _some(images: np.ndarray, count: int) -> np.ndarray:
    return images[np.random.default_rng(0).permutation(len(images))[:count]]
