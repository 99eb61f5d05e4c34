"""Adding up the workers' gradients and handing them to the optimizer."""

from collections.abc import Sequence

from scratchnet.backend import Array, Step
from scratchnet.layers.base import Weight
from scratchnet.optimizers import Optimizer, Rates


def update_weights(step: Step, shares: Sequence[dict[Weight, Array]], optimizer: Optimizer, rates: Rates) -> None:
    """Update this worker's part of the weights, in blocks that stay in the cache."""
    blocks = [(w, block) for w in shares[0] for block in step.device.blocks(w.value.size, 2 * step.dtype.itemsize)]
    blocks.sort(key=lambda item: item[1].start - item[1].stop)  # dealt out by size, so that all get as much
    for weight, block in blocks[step.shard.rank :: len(shares)]:
        w = weight.value.reshape(-1)[block]
        first, *others = (share[weight].reshape(-1)[block] for share in shares)
        g = sum(others, first)
        if weight.regularizer:
            g = g + weight.regularizer.gradient(w)
        optimizer.apply(w, g, list(optimizer.slots(weight)[:, block]), rates, step)
