"""report.html: one offline page about a finished run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scratchnet.analysis import charts, galleries
from scratchnet.analysis.attributions import grad_cam, shap_values
from scratchnet.analysis.inspection import paths
from scratchnet.analysis.metrics import classification_report, comparable, likeliest_classes
from scratchnet.analysis.page import element, page, picture, table
from scratchnet.data import Competition
from scratchnet.layers import RandomAffine
from scratchnet.models import Model, Sequential

BACKGROUND_IMAGES = 100
EXPLAINED_IMAGES = 4
MOST_GROUPS = 50
PCA_WORK = 3e9  # rows² × pixels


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

    def headlines(self) -> list[tuple[str, str]]:
        metrics, held_out = self.metrics, "Out-of-fold" if self.settings["folds"] else "Validation"
        titles = {
            "val_accuracy": f"{held_out} accuracy",
            "dig_accuracy": "Dig-MNIST accuracy",
            "test_accuracy": "Test accuracy",
            "own_val_accuracy": "Accuracy on the data's own validation set",
            "blended_score": "Blended score, (7 x validation + Dig) / 8, with weights fitted to the leaderboard",
        }
        best = f"{metrics['best_epoch_by_mean']} by mean, {metrics['best_epoch_by_moving_average']} by moving average"
        scores = [(title, f"{metrics[name]:.2%}") for name, title in titles.items() if name in metrics]
        if self.by_group is not None:
            title = f"95% interval over {len(self.by_group)} held-out writers or groups"
            scores.insert(1, (title, "{:.2%} to {:.2%}".format(*metrics["val_accuracy_interval"])))
        return [
            *scores,
            ("Epoch of best validation accuracy", best),
            ("Training time", f"{metrics['train_seconds']:,.0f} s"),
        ]


def report_html(results: Results) -> str:
    parts = [element("p", results.notice, 'class="notice"')] if results.notice else []
    sections = {"Scores": _scores, "Data": _data, "Errors": _errors, "What the model sees": _inside, "Set-up": _set_up}
    for title, section in sections.items():
        parts += [element("h2", title), *section(results)]
    return page(f"scratchnet run: {results.settings['recipe']}", parts)


def _scores(results: Results) -> Iterator[str]:
    yield table(results.headlines())
    if results.settings["validation"] == "random rows":
        yield element("p", "A random split puts the same writers on both sides, so expect less on new handwriting.")
    if results.by_group is not None:
        yield picture(charts.plot_group_accuracy(results.by_group))
        worst = results.by_group.nsmallest(MOST_GROUPS, "accuracy")
        rows = [(group, f"{accuracy:.2%}", f"{images:,}") for group, accuracy, images in worst.itertuples()]
        yield table(rows, ("Group, worst first", "Accuracy", "Images"))
    yield picture(charts.plot_history(results.history))
    yield element("p", "Training scores include dropout and augmentation, so they can be the lower ones.")


def _data(results: Results) -> Iterator[str]:
    images, labels = results.data.train.images, np.asarray(results.data.train.labels)
    yield picture(charts.plot_class_counts(labels))
    yield picture(galleries.plot_samples(images, labels))
    for layer in paths(results.model)[0]:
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
    members, names = paths(results.model), np.asarray(results.model.class_names)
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
    yield picture(galleries.plot_grad_cam(images, grad_cam(model, images), list(names[probabilities.argmax(axis=1)])))
    yield picture(galleries.plot_filters(model))
    yield picture(galleries.plot_feature_maps(model, images[-1]))


def _set_up(results: Results) -> Iterator[str]:
    yield table((name, value) for name, value in results.settings.items() if value is not None)
    summaries: list[str] = []
    results.model.summary(print_fn=summaries.append)
    yield element("pre", summaries[0])
    members = paths(results.model)
    if len(members) > 1:
        Sequential(members[0], name="first member", device=results.model.device).summary(print_fn=summaries.append)
        yield element("pre", summaries[1])


def _some(images: np.ndarray, count: int) -> np.ndarray:
    return images[np.random.default_rng(0).permutation(len(images))[:count]]
