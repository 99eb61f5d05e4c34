"""Starting values for weights. They are drawn with NumPy, so both devices start alike."""

import math
from collections.abc import Callable

import numpy as np

from scratchnet.backend import Shape
from scratchnet.config import Configurable, resolve
from scratchnet.utils import seed_or_next

TRUNCATED_DEVIATION = 0.87962566103423978  # of a unit normal cut off at ±2


class Initializer(Configurable):
    """Called with a shape, it returns a weight of that shape."""

    def __call__(self, shape: Shape) -> np.ndarray:
        raise NotImplementedError


class Constant(Initializer):
    """One value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        self.value = float(value)

    def __call__(self, shape: Shape) -> np.ndarray:
        return np.full(shape, self.value)


class Zeros(Constant):
    """All 0."""

    def __init__(self) -> None:
        super().__init__(0)


class Ones(Constant):
    """All 1."""

    def __init__(self) -> None:
        super().__init__(1)


class RandomUniform(Initializer):
    """Uniform from `minval` to `maxval`."""

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = float(minval), float(maxval), seed

    def __call__(self, shape: Shape) -> np.ndarray:
        return np.random.default_rng(seed_or_next(self.seed)).uniform(self.minval, self.maxval, shape)


class _VarianceScaling(Initializer):
    """Chooses the variance that keeps signals the same size from layer to layer."""

    counts_fan_out: bool  # Glorot: 2 / (fan_in + fan_out). He, for ReLU: 2 / fan_in.
    normal: bool

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed

    def __call__(self, shape: Shape) -> np.ndarray:
        *window, inputs, outputs = shape if len(shape) > 1 else shape * 2
        variance = 2 / (math.prod(window) * (inputs + outputs * self.counts_fan_out))
        rng = np.random.default_rng(seed_or_next(self.seed))
        if not self.normal:
            return rng.uniform(-1, 1, shape) * math.sqrt(3 * variance)
        values = rng.standard_normal(shape)
        while (outside := np.abs(values) > 2).any():
            values[outside] = rng.standard_normal(outside.sum())
        return values * math.sqrt(variance) / TRUNCATED_DEVIATION


class GlorotUniform(_VarianceScaling):
    """Uniform, with variance 2 / (fan in + fan out)."""

    counts_fan_out, normal = True, False


class GlorotNormal(_VarianceScaling):
    """Truncated normal, with variance 2 / (fan in + fan out)."""

    counts_fan_out, normal = True, True


class HeUniform(_VarianceScaling):
    """Uniform, with variance 2 / fan in."""

    counts_fan_out, normal = False, False


class HeNormal(_VarianceScaling):
    """Truncated normal, with variance 2 / fan in."""

    counts_fan_out, normal = False, True


BY_NAME: dict[str, Callable[[], Initializer]] = {
    "zeros": Zeros,
    "ones": Ones,
    "uniform": RandomUniform,
    "random_uniform": RandomUniform,
    "glorot_uniform": GlorotUniform,
    "glorot_normal": GlorotNormal,
    "he_uniform": HeUniform,
    "he_normal": HeNormal,
}


def get(initializer: str | Initializer) -> Initializer:
    """From a name such as "he_normal", or an initializer itself."""
    return resolve("initializer", initializer, Initializer, BY_NAME)
