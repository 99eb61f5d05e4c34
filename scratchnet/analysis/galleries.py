"""Figures of images. Images are (N, H, W, C), in any range."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from scratchnet.analysis.drawing import RED, in_rows, picture_grid, red_and_blue, visible
from scratchnet.analysis.inspection import augment, feature_maps, principal_components
from scratchnet.analysis.metrics import comparable
from scratchnet.ensembles import paths
from scratchnet.layers import Conv2D, RandomAffine
from scratchnet.models import Model

COLUMNS = 10
MOST_CLASSES = 12  # rows of a gallery


def plot_samples(images: np.ndarray, labels: ArrayLike) -> Figure:
    """Images of each class, evenly spaced through the data."""
    labels = np.asarray(labels)
    names = np.unique(labels)
    members = [np.flatnonzero(labels == name) for name in names[:MOST_CLASSES]]
    rows = [visible(images[each[:: max(1, len(each) // COLUMNS)][:COLUMNS]]) for each in members]
    title = "Samples" if len(names) <= MOST_CLASSES else f"Samples of the first {MOST_CLASSES} of {len(names)} classes"
    return picture_grid(rows, title, row_names=list(names[:MOST_CLASSES]), ylabel="class")


def plot_augmentation(layer: RandomAffine, images: np.ndarray) -> Figure:
    """Each image, and the distortions that training might show of it."""
    rows = visible(np.concatenate([images[None], augment(layer, images, COLUMNS - 1)]).swapaxes(0, 1))
    return picture_grid(list(rows), "Augmentation", column_names=["original", *range(1, COLUMNS)], xlabel="random copy")


def plot_pca(images: np.ndarray, count: int = 2 * COLUMNS) -> Figure:
    """The first `count` principal components, as red and blue images."""
    components, shares = principal_components(images, count)
    flat = components.mean(axis=-1)
    pictures = red_and_blue(flat, np.abs(flat).max(axis=(1, 2), keepdims=True))
    captions = in_rows([(f"{share:.1%}", "black") for share in shares], COLUMNS)
    return picture_grid(
        in_rows(pictures, COLUMNS), "Principal components, with their share of the variance", captions=captions
    )


def plot_predictions(images: np.ndarray, predicted: ArrayLike, labels: ArrayLike | None = None) -> Figure:
    """Each image over its predicted class, which is red where `labels` disagree."""
    labels, predicted = comparable(predicted if labels is None else labels, predicted)
    captions = [(guess, "black" if guess == true else RED) for guess, true in zip(predicted, labels, strict=True)]
    return picture_grid(in_rows(visible(images), COLUMNS), "Predictions", captions=in_rows(captions, COLUMNS))


def plot_mistakes(images: np.ndarray, labels: ArrayLike, predicted: ArrayLike) -> Figure:
    """For the classes with most mistakes, the first of them, each over what it was taken for."""
    labels, predicted = comparable(labels, predicted)
    wrong = labels != predicted
    names, counts = np.unique(labels[wrong], return_counts=True)
    worst = np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])
    members = [np.flatnonzero(wrong & (labels == name))[:COLUMNS] for name in names[worst]]
    return picture_grid(
        [visible(images[each]) for each in members] or [visible(images[:0])],
        f"Mistakes: {wrong.sum():,} of {len(wrong):,} images",
        row_names=list(names[worst]),
        captions=[[(guess, RED) for guess in predicted[each]] for each in members],
        xlabel="under each image: the predicted class" if members else "",
        ylabel="true class" if members else "",
    )


def plot_filters(model: Model) -> Figure:
    """The first Conv2D's kernels, averaged over their input channels."""
    conv = next((layer for part in paths(model)[0] for layer in part.walk() if isinstance(layer, Conv2D)), None)
    if conv is None:
        raise ValueError("The model has no Conv2D.")
    kernels = conv.get_weights()[0].mean(axis=2).transpose(2, 0, 1)
    pictures = red_and_blue(kernels, np.abs(kernels).max(axis=(1, 2), keepdims=True))
    return picture_grid(in_rows(pictures, 16), "Filters of the first convolution: red is positive, blue negative")


def plot_feature_maps(model: Model, image: np.ndarray) -> Figure:
    """For one (H, W, C) image, the most varied channels of each Conv2D."""
    maps, rows = feature_maps(model, image[None]), []
    for (output,) in maps.values():
        strongest = np.argsort(-output.std(axis=(0, 1)))[: COLUMNS - 1]
        down, across = (np.arange(new) * old // new for new, old in zip(image.shape[:2], output.shape, strict=False))
        channels = [visible(output[down][:, across][..., [channel]])[..., 0] for channel in strongest]
        rows.append([visible(image), *(colormaps["magma"](channel)[..., :3] for channel in channels)])
    return picture_grid(
        rows or [[]],
        "Feature maps",
        row_names=list(maps),
        column_names=["input"],
        xlabel="most varied channels",
        ylabel="layer",
    )


def plot_shap(images: np.ndarray, values: np.ndarray, class_names: Sequence[object] | None = None) -> Figure:
    """`values` from `shap_values`, over a faint copy of each image. Each row has its own colour scale."""
    rows = []
    for picture, pushes in zip(visible(images), values.sum(axis=-1), strict=True):
        ink = np.abs(picture - np.median(picture))
        rows.append([picture, *red_and_blue(pushes, np.percentile(np.abs(pushes), 99.8)) * (1 - 0.12 * ink)])
    names = range(values.shape[1]) if class_names is None else class_names
    title = "SHAP values: red pixels push toward a class, blue away from it"
    return picture_grid(rows, title, column_names=["input", *names], xlabel="class")


def plot_grad_cam(images: np.ndarray, heat: np.ndarray, names: Sequence[object] = ()) -> Figure:
    """`heat` from `grad_cam`, under each image and laid over it."""
    pictures = visible(images)
    overlays = 0.35 * pictures + 0.65 * colormaps["inferno"](heat)[..., :3]
    title = "Grad-CAM: bright regions support the class"
    return picture_grid(
        [pictures, overlays], title, row_names=["input", "evidence"], column_names=names, xlabel="class"
    )
