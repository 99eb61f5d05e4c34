"""The CPU's twins of max_pool and its backward pass. NumPy's argmax is slow, so these compare pairs."""

import math
from typing import Any, TypeAlias

from scratchnet.backend.device import Array
from scratchnet.backend.step import Step
from scratchnet.backend.windows import Slide, Window

Wins: TypeAlias = list[tuple[Any, ...]]  # for each band of rows: its place, and who won across and down


def max_pool(step: Step, x: Array, window: Window) -> tuple[Array, Wins]:
    """A window's maximum is the maximum of its rows' maxima, so this pools across and then down."""
    padded, y, wins = step.pad(x, window, -math.inf), step.empty((*window.out, *x.shape[2:])), []
    for inputs, outputs, down in _bands(window.down, padded, step):
        narrow = step.empty((down.padded, *y.shape[1:]))
        wins_across = _running_max(padded[inputs].swapaxes(0, 1), window.across, narrow.swapaxes(0, 1), step)
        wins.append((inputs, outputs, down, wins_across, _running_max(narrow, down, y[outputs], step)))
    return y, wins


def max_pool_backward(step: Step, dy: Array, window: Window, wins: Wins) -> Array:
    dpadded = step.empty((window.down.padded, window.across.padded, *dy.shape[2:]))
    dpadded[window.down.reach if window.down.stride == window.down.taps else 0 :] = 0
    for inputs, outputs, down, wins_across, wins_down in wins:
        dnarrow = step.empty((down.padded, *dy.shape[1:]))
        _running_max_backward(dy[outputs], wins_down, down, dnarrow, step)
        _running_max_backward(dnarrow.swapaxes(0, 1), wins_across, window.across, dpadded[inputs].swapaxes(0, 1), step)
    return step.unpad(dpadded, window)


def _bands(down: Slide, padded: Array, step: Step) -> list[tuple[slice, slice, Slide]]:
    """(input rows, output rows, path): as many rows at a time as stay in the cache."""
    if not down.is_separable:
        return [(slice(None), slice(None), down)]
    blocks = step.device.blocks(down.out, down.stride * padded.strides[0])
    return [(inputs, outputs, slide) for outputs in blocks for inputs, slide in [down.part(outputs)]]


def _running_max(x: Array, slide: Slide, out: Array, step: Step) -> list[Array]:
    """Pool the first axis into `out`. For each tap but the first, return where it beat all before it."""
    best, wins = x[slide.tap(0)], []
    for tap in range(1, slide.taps):
        rival = x[slide.tap(tap)]
        if step.with_backward:
            wins.append(step.greater(rival, best))
        best = step.xp.maximum(best, rival, out=out)
    if slide.taps == 1:
        out[...] = best
    return wins


def _running_max_backward(dy: Array, wins: list[Array], slide: Slide, dx: Array, step: Step) -> None:
    """From the last tap to the first, each takes the gradient where it won and leaves the rest."""
    xp, overlapping = step.xp, slide.stride < slide.taps
    dx[slide.reach if slide.stride == slide.taps else 0 :] = 0
    shares = [step.empty(dy.shape) if overlapping else dx[slide.tap(tap)] for tap in range(slide.taps)]
    for tap in range(slide.taps - 1, 0, -1):
        xp.multiply(dy, wins[tap - 1], out=shares[tap])
        dy = xp.subtract(dy, shares[tap], out=shares[0])
    if slide.taps == 1:
        shares[0][...] = dy
    if overlapping:
        for tap, share in enumerate(shares):
            dx[slide.tap(tap)] += share
