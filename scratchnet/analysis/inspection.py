"""Looking inside data and models."""

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Step, batch_first, batch_inside, get_device, solo_step
from scratchnet.backend.workers import Shard
from scratchnet.config import whole_number
from scratchnet.layers import Conv2D, Ensemble, Layer, RandomAffine
from scratchnet.models import Sequential
from scratchnet.training.examples import checked_inputs
from scratchnet.training.plan import flattened

AUGMENT_VALUES = 1 << 18  # at a time


def principal_components(images: ArrayLike, count: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """The `count` directions of greatest variance, shaped like images, and the share of the variance in each."""
    images = np.asarray(images)
    rows = images.reshape(len(images), -1).astype(np.float32)
    _, spread, directions = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    share = spread**2 / max((spread**2).sum(), 1e-30)
    return directions[:count].reshape(-1, *images.shape[1:]), share[:count]


def augment(layer: RandomAffine, images: ArrayLike, copies: int = 1) -> np.ndarray:
    """(copies, N, H, W, C) as float32: differently distorted copies of each image."""
    images = checked_inputs(images, None)
    out = np.empty((whole_number("copies", copies), *images.shape), np.float32)
    device, size = get_device("cpu"), max(1, AUGMENT_VALUES // images[0].size)
    for copy, start in np.ndindex(copies, -(-len(images) // size)):
        shard = Shard(device, range(len(images))[start * size : (start + 1) * size], len(images))
        step = Step(shard, np.float32, training=True, with_backward=False, number=copy)
        out[copy, shard.slice] = batch_first(layer.forward(step.copy(batch_inside(images[shard.slice])), step)[0])
    return out


def feature_maps(model: Sequential, images: ArrayLike) -> dict[str, np.ndarray]:
    """The (N, H, W, filters) output of each Conv2D, by its name. Of an ensemble, the first member's."""
    x, maps = model.checked_inputs(images)[0], {}
    with model.engine() as engine:
        step = solo_step(len(x), model.dtype, model.device, with_backward=False)
        y = step.copy(batch_inside(step.xp.asarray(x)))
        for layer in paths(model)[0]:
            y, _ = layer.forward(y, step)
            if isinstance(layer, Conv2D):
                maps[layer.name] = engine.device.to_host(batch_first(y))
    return maps


def paths(model: Layer) -> list[list[Layer]]:
    """The layers from input to output: one list, or one for each member of a final ensemble."""
    *body, last = flattened(model)
    if isinstance(last, Ensemble):
        return [[*body, *path] for member in last.members for path in paths(member)]
    return [[*body, last]]
