"""Every layer and recipe on a GPU against the CPU: python benchmarks/gpu_check.py DEVICE layers|recipes"""

import argparse
import sys
from collections.abc import Callable, Container, Iterator
from functools import partial

import numpy as np

import scratchnet as sn
from scratchnet.gradient_check.samples import SAMPLE_BATCH, one_of_each

TOLERANCES = {"float64": 1e-7, "float32": 2e-2}  # TF32 keeps ten bits
STEPS, BATCH_SIZE = 4, 3  # enough for a graph to be captured and replayed

Builder = Callable[[], list[sn.layers.Layer]]


def layer_cases() -> Iterator[tuple[str, tuple[int, ...], Builder]]:
    def around(index: int) -> list[sn.layers.Layer]:
        return [sn.layers.Dense(SAMPLE_BATCH[-1]), one_of_each()[index], sn.layers.Flatten()]

    for index, layer in enumerate(one_of_each()):
        yield type(layer).__name__, SAMPLE_BATCH[1:], partial(around, index)


def recipe_cases() -> Iterator[tuple[str, tuple[int, ...], Builder]]:
    for name, recipe in sn.recipes.RECIPES.items():
        side = max(recipe.smallest_side, 12)
        yield name, (side, side, 1), recipe.body


def outcome(shape: tuple[int, ...], body: Builder, device: str, dtype: str) -> np.ndarray:
    """Predictions, and in float64 the change that training makes. In float32 a flipped ReLU would drown that."""
    sn.utils.set_random_seed(0)
    model = sn.Sequential([sn.Input(shape), *body(), sn.layers.Dense(3, "softmax")], device=device, dtype=dtype)
    model.compile(sn.optimizers.Adam(epsilon=0.01), "sparse_categorical_crossentropy")
    x = np.random.default_rng(0).standard_normal((STEPS * BATCH_SIZE + 2, *shape))
    before, predictions = model.get_weights(), model.predict(x, BATCH_SIZE, verbose=0)
    model.fit(x, np.arange(len(x)) % 3, BATCH_SIZE, verbose=0)
    changes = [after - start for after, start in zip(model.get_weights(), before, strict=True)]
    return np.concatenate([array.ravel() for array in [predictions, *changes * (dtype == "float64")]])


def check(device: str, part: str, names: Container[str] | None = None) -> bool:
    passed = True
    for name, shape, body in layer_cases() if part == "layers" else recipe_cases():
        if names is not None and name not in names:
            continue
        errors = {}
        for dtype in TOLERANCES:
            expected, actual = (outcome(shape, body, each, dtype) for each in ("cpu", device))
            errors[dtype] = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        ok = all(errors[dtype] < tolerance for dtype, tolerance in TOLERANCES.items())
        print(
            f"{device:10} {name:24}",
            *(f"{d} {e:.0e} " for d, e in errors.items()),
            "ok" if ok else "FAILED",
            flush=True,
        )
        passed &= ok
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("gpu", "gpu-graph"))
    parser.add_argument("part", choices=("layers", "recipes"))
    sys.exit(not check(**vars(parser.parse_args())))
