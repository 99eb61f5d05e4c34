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


class RandomNormal(Initializer):
    """Normal, with this mean and standard deviation."""

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = float(mean), float(stddev), seed

    def __call__(self, shape: Shape) -> np.ndarray:
        return np.random.default_rng(seed_or_next(self.seed)).normal(self.mean, self.stddev, shape)


class TruncatedNormal(RandomNormal):
    """Normal, but values more than two deviations from the mean are drawn again."""

    def __call__(self, shape: Shape) -> np.ndarray:
        rng = np.random.default_rng(seed_or_next(self.seed))
        values = rng.standard_normal(shape)
        while (outside := np.abs(values) > 2).any():
            values[outside] = rng.standard_normal(outside.sum())
        return self.mean + self.stddev * values


class _VarianceScaling(Initializer):
    """Chooses the variance that keeps signals the same size from layer to layer."""

    counts_fan_out: bool  # Glorot: 2 / (fan_in + fan_out). He, for ReLU: 2 / fan_in.
    normal: bool
    gain = 2

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed

    def __call__(self, shape: Shape) -> np.ndarray:
        *window, inputs, outputs = shape if len(shape) > 1 else shape * 2
        variance = self.gain / (math.prod(window) * (inputs + outputs * self.counts_fan_out))
        if self.normal:
            return TruncatedNormal(0, 1, self.seed)(shape) * math.sqrt(variance) / TRUNCATED_DEVIATION
        return RandomUniform(-1, 1, self.seed)(shape) * math.sqrt(3 * variance)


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


class LecunUniform(HeUniform):
    """Uniform, with variance 1 / fan in."""

    gain = 1


class LecunNormal(HeNormal):
    """Truncated normal, with variance 1 / fan in."""

    gain = 1


BY_NAME: dict[str, Callable[[], Initializer]] = {
    "zeros": Zeros,
    "ones": Ones,
    "uniform": RandomUniform,
    "random_uniform": RandomUniform,
    "glorot_uniform": GlorotUniform,
    "glorot_normal": GlorotNormal,
    "he_uniform": HeUniform,
    "he_normal": HeNormal,
    "lecun_uniform": LecunUniform,
    "lecun_normal": LecunNormal,
    "normal": RandomNormal,
    "random_normal": RandomNormal,
    "truncated_normal": TruncatedNormal,
}
globals().update(BY_NAME)  # Keras also has initializers.he_normal(seed)
BY_NAME |= {name.replace("_", ""): kind for name, kind in BY_NAME.items()}  # and "HeNormal"


def get(initializer: str | Initializer) -> Initializer:
    """From a name such as "he_normal", or an initializer itself."""
    return resolve("initializer", initializer, Initializer, BY_NAME)
