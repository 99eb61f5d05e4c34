"""The order of axes inside a model.

Callers pass (N, H, W, C). Layers see the batch axis second to last: images are (H, W, N, C) and vectors (N, C).
One pixel of the whole batch is then one contiguous run, which makes slicing rows and columns cheap.
"""

from scratchnet.backend.device import Array, Shape


def batch_inside(x: Array) -> Array:
    """(N, ..., C) -> (..., N, C), as a view."""
    return x.transpose(*range(1, x.ndim - 1), 0, x.ndim - 1)


def batch_first(x: Array) -> Array:
    """(..., N, C) -> (N, ..., C), as a view."""
    return x.transpose(x.ndim - 2, *range(x.ndim - 2), x.ndim - 1)


def sample_shape(x: Array) -> Shape:
    """(..., N, C) -> the shape of one sample, (..., C)."""
    return (*x.shape[:-2], x.shape[-1])
