"""Looking inside data and models."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Array, Step, batch_first, ceil_div, get_device, to_host
from scratchnet.backend.workers import Shard
from scratchnet.config import whole_number
from scratchnet.engine import Batch, Engine, Examples, jobs
from scratchnet.engine.outputs import Outputs
from scratchnet.engine.stand_ins import is_traceable
from scratchnet.engine.untraced import copied
from scratchnet.ensembles import paths
from scratchnet.layer_names import by_name
from scratchnet.layers import Chain, Conv2D, Layer, RandomAffine
from scratchnet.layers.base import Cache, Grads
from scratchnet.models import Model
from scratchnet.training.examples import checked_inputs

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
    for copy, start in np.ndindex(copies, ceil_div(len(images), size)):
        rows = slice(start * size, (start + 1) * size)
        step = Step(
            Shard(device, range(len(images))[rows], len(images)),
            np.float32,
            training=True,
            with_backward=False,
            number=copy,
        )
        out[copy, rows] = batch_first(layer.forward(jobs.inside(images[rows], step), step)[0])
    return out


def activations(model: Model, x: ArrayLike) -> dict[str, np.ndarray]:
    """Every layer's output in inference, (N, ...), by its name. Nested layers are included."""
    return _outputs(model, model, by_name(model), x)


def feature_maps(model: Model, images: ArrayLike) -> dict[str, np.ndarray]:
    """The (N, H, W, filters) output of each Conv2D, by its name. Of an ensemble, the first member's."""
    path = Chain(paths(model)[0])
    return _outputs(
        model, path, {name: each for name, each in by_name(path).items() if isinstance(each, Conv2D)}, images
    )


def _outputs(model: Model, root: Layer, layers: Mapping[str, Layer], x: ArrayLike) -> dict[str, np.ndarray]:
    probe, parts = Probe(model, root, layers), []
    for _, seen in probe.run(Outputs(), Examples(model.checked_inputs(x)[0])):
        parts.append(seen)
    return {name: np.concatenate([part[name] for part in parts]) for name in layers if parts and name in parts[0]}


class Probe:
    """Runs a copy of `root` in which some layers note their first output under their name, and dy under "d" + name."""

    def __init__(self, model: Model, root: Layer, layers: Mapping[str, Layer]) -> None:
        self._seen: dict[str, Array] = {}
        with model.engine():  # the weights are then on the device, and the copy shares them
            self._copy = copied(root, copies=(copies := {}))  # type: ignore[var-annotated]
        for name, layer in layers.items():
            twin = copies[id(layer)][1]
            twin.__class__ = self._noting(type(layer), name, is_traceable(layer))
        self._engine = Engine(self._copy, get_device(model.device), model.dtype)
        self._engine.eager = model.run_eagerly or not all(map(is_traceable, root.walk()))

    def run(self, job: jobs.Predict, examples: Examples) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
        """The rows of each batch, and what was noted."""
        seen, run = self._seen, job.run

        class Noting(jobs.Predict):
            with_backward, chain = job.with_backward, staticmethod(job.chain)

            def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
                seen.clear()
                run(chain, examples, step)
                return [batch_first(each) for each in seen.values()]

        with self._engine.running() as engine:
            for start in range(0, len(examples.x), size := engine.inference_batch_size):
                results = engine.run(Noting(), Batch(Batch(examples).take(rows := slice(start, start + size))))
                yield rows, dict(zip(seen, map(to_host, results), strict=True))

    def _noting(self, kind: Any, name: str, traceable: bool) -> type:
        note: Callable[[str, Array], Array] = self._seen.setdefault

        def forward(layer: Layer, x: Array, step: Step) -> tuple[Array, Cache]:
            y, cache = kind.forward(layer, x, step)
            note(name, y)
            return y, cache

        def backward(layer: Layer, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
            note(f"d{name}", dy)
            return kind.backward(layer, dy, cache, step)

        return type(kind.__name__, (kind,), {"forward": forward, "backward": backward, "traceable": traceable})
