"""Which pixels a prediction rests on, found by running the layers' own backward passes to the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from scratchnet.analysis.inspection import Probe
from scratchnet.backend import Array, Step, batch_first, ceil_div, to_host
from scratchnet.backend.device import even_runs
from scratchnet.config import one_of, whole_number
from scratchnet.engine import Batch, Examples, jobs
from scratchnet.engine.branches import with_runs_as_chains
from scratchnet.engine.logits import up_to_logits
from scratchnet.ensembles import paths
from scratchnet.layer_names import by_name
from scratchnet.layers import Activation, BatchNormalization, Chain, Conv2D, Graph, Layer, LeakyReLU
from scratchnet.models import Model
from scratchnet.utils import class_indices

MOST_CLASSES_AT_ONCE = 10  # which share one forward pass
IMAGES_PER_CLASS = 4  # that repay tracing one more backward pass


@dataclass(frozen=True)
class _InputGradients(jobs.Predict):
    """(N, K, ...): one forward pass, then a backward pass for each of K upstream gradients, y (N, K, outputs)."""

    logits: bool
    with_backward = True

    def chain(self, model: Layer) -> Chain:
        return (self.logits and up_to_logits(model)) or super().chain(model)

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        caches = chain.forward(jobs.inside(examples.x, step), step)[1]
        upstream = (jobs.inside(dy, step) for dy in examples.y.swapaxes(0, 1))
        return [step.xp.stack([batch_first(chain.backpropagate(dy, caches, step)) for dy in upstream], axis=1)]


def shap_values(
    model: Model,
    images: ArrayLike,
    background: ArrayLike,
    *,
    samples: int = 200,
    classes: Sequence[int] | None = None,
    logits: bool = False,
    seed: int = 0,
) -> np.ndarray:
    """(N, classes, H, W, C): how much each pixel moves each output from its mean over the background images.

    By expected gradients: (image − b) · gradient, averaged over background images b and points on the line from b
    to the image. `samples` points are used for each image, rounded up so that every b gets equally many. With
    `logits` it explains the scores before the softmax, which vary more smoothly and need fewer samples.
    """
    (x, output_shape), background = model.checked_inputs(images), model.checked_inputs(background)[0]
    if len(output_shape) != 1 or len(background) == 0:
        raise ValueError("SHAP values need a model with one vector of outputs, and at least one background image.")
    chosen = class_indices(range(output_shape[0]) if classes is None else classes, output_shape[0])
    rounds = ceil_div(whole_number("samples", samples), len(background))
    rng = np.random.default_rng(seed)
    source = np.tile(np.arange(len(background)), rounds)
    # Each b gets one point in every 1/rounds of its line, and together the points cover the line evenly.
    offsets = (rng.permutation(len(background)) + 0.5) / len(background)
    along = ((np.arange(rounds)[:, None] + offsets) / rounds).reshape(-1, *[1] * (x.ndim - 1))
    values = np.zeros((len(x), len(chosen), *x.shape[1:]))
    at_once = min(ceil_div(len(x), IMAGES_PER_CLASS), MOST_CLASSES_AT_ONCE)
    with model.engine() as engine:
        for row, image in enumerate(x.astype(np.float64)):
            for batch in even_runs(len(source), engine.inference_batch_size):
                towards = image - background[source[batch]]
                for part in even_runs(len(chosen), at_once):
                    upstream = (chosen[part, None] == np.arange(output_shape[0]))[None].repeat(len(towards), axis=0)
                    points = Batch(Examples(image - along[batch] * towards, upstream))
                    gradients = to_host(engine.run(_InputGradients(logits), points)[0])
                    values[row, part] += (gradients * towards[:, None]).sum(axis=0) / len(source)
    return values.astype(model.dtype)


def grad_cam(model: Model, images: ArrayLike, classes: ArrayLike | None = None, layer: str | None = None) -> np.ndarray:
    """(N, H, W) from 0 to 1: where a Conv2D, by default the last, finds evidence for each image's class.

    The layer's feature maps are weighted by the mean gradient of the class's logit. `classes` are numbers, by
    default the predicted ones. For an ensemble this is the mean over its members.
    """
    x, output_shape = model.checked_inputs(images)
    if model.ends:
        raise ValueError("Grad-CAM needs a model with one output: sn.Model(model.input, model.outputs[-1]).")
    chosen = (
        model.predict(x, verbose=0).argmax(axis=-1) if classes is None else class_indices(classes, output_shape[-1])
    )
    examples = Examples(x, np.broadcast_to(chosen, len(x))[:, None, None] == np.arange(output_shape[-1]))
    heat = np.zeros(x.shape[:3], np.float32)
    for path in map(Chain, paths(model)):
        probe = Probe(model, path, {"maps": _activated(path, layer)})
        for rows, seen in probe.run(_InputGradients(logits=True), examples):
            evidence = np.maximum((seen["maps"] * seen["dmaps"].mean(axis=(1, 2), keepdims=True)).sum(axis=-1), 0)
            heat[rows] += [_resized(each, *x.shape[1:3]) for each in evidence]
    return heat / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-30)


def _activated(path: Chain, name: str | None) -> Layer:
    """The Conv2D of this name, or the last of the activations and BatchNorms that follow it."""
    convs = {name: each for name, each in by_name(path).items() if isinstance(each, Conv2D)}
    if not convs:
        raise ValueError("Grad-CAM needs a model with a Conv2D.")
    last = convs[one_of("layer", name or list(convs)[-1], list(convs))]
    runs = (run for each in path.walk() if isinstance(each, Graph) for run, _ in with_runs_as_chains(each)[0])
    row = next((run.layers for run in runs if isinstance(run, Chain) and last in run.layers), [last])
    followers = takewhile(
        lambda each: isinstance(each, Activation | BatchNormalization | LeakyReLU), row[row.index(last) + 1 :]
    )
    return [last, *followers][-1]


def _resized(values: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))
