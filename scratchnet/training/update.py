"""Adding up the workers' gradients and handing them to the optimizer."""

import numpy as np

from scratchnet.backend import Array, Step
from scratchnet.backend.workers import Shard, Workers
from scratchnet.layers.base import Weight
from scratchnet.optimizers import Optimizer

FEWEST_BLOCKS_PER_THREAD = 3
FLUSH_EVERY = 64  # steps
NEGLIGIBLE = 1e-30


def update_weights(shares: list[dict[Weight, Array]], optimizer: Optimizer, workers: Workers, dtype: np.dtype) -> None:
    """Weights are updated block by block, in the cache, and large models by all threads."""
    optimizer.iterations += 1
    blocks = []
    for weight in shares[0]:
        arrays = weight.value.reshape(-1), optimizer.slots(weight), [share[weight].reshape(-1) for share in shares]
        blocks += [(weight, block, *arrays) for block in weight.device.blocks(weight.value.size, 2 * dtype.itemsize)]

    def run(shard: Shard) -> None:
        step = Step(shard, dtype)
        for weight, block, values, all_slots, gradients in blocks[shard.rank :: shard.worker_count]:
            w, slots = values[block], all_slots[:, block]
            g = sum((gradient[block] for gradient in gradients[1:]), gradients[0][block])
            if weight.regularizer:
                g = g + weight.regularizer.gradient(w)
            optimizer.apply(w, g, [slots[index] for index in range(len(slots))], step)
            if optimizer.iterations % FLUSH_EVERY == 0:
                # A dead unit's averages decay into subnormal numbers, on which CPUs are many times slower.
                slots *= abs(slots) > NEGLIGIBLE

    full_blocks = len(blocks) - len(shares[0])
    workers.run(run, full_blocks, FEWEST_BLOCKS_PER_THREAD)
