"""Adding up the workers' gradients and handing them to the optimizer."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from scratchnet.backend import Array, Step
from scratchnet.backend.cuda import twins
from scratchnet.layers.base import Weight
from scratchnet.optimizers import SGD, Adam, AdamW, Optimizer, Rates, RMSprop


def gather_gradients(step: Step) -> Sequence[dict[Weight, Array]]:
    """Shares that add up to the batch's gradients. Between processes they travel as one message."""
    if step.shard.cluster.size == 1 or not step.gradients:
        return step.shard.gather(step.gradients)
    parts = [gradient.reshape(-1) for gradient in step.gradients.values()]
    bounds = [0, *accumulate(map(len, parts))]
    total = step.shard.sum(step.xp.concatenate(parts, out=step.empty((bounds[-1],))))
    return [{weight: total[slice(*part)] for weight, part in zip(step.gradients, pairwise(bounds), strict=True)}]


def update_weights(step: Step, shares: Sequence[dict[Weight, Array]], optimizer: Optimizer, rates: Rates) -> None:
    """Update this worker's part of the weights: in blocks that stay in the cache, or on a GPU in one launch."""
    blocks = [(w, block) for w in shares[0] for block in step.device.blocks(w.value.size, 2 * step.dtype.itemsize)]
    blocks.sort(key=lambda item: item[1].start - item[1].stop)  # dealt out by size, so that all get as much
    rule, tensors = None if step.device.name == "cpu" else _kernel_rule(optimizer), []
    for weight, block in blocks[step.shard.rank :: step.shard.threads]:
        w, slots = weight.value.reshape(-1)[block], optimizer.slots(weight)[:, block]
        first, *others = (share[weight].reshape(-1)[block] for share in shares)
        g = sum(others, first)
        if weight.regularizer:
            g = g + weight.regularizer.gradient(w)
        if rule:
            tensors.append((w, g, slots))
        else:
            optimizer.apply(w, g, list(slots), rates, step)
    if rule:
        twins.update(step, tensors, rule, *rates)


def _kernel_rule(optimizer: Optimizer) -> twins.Rule | None:
    """None for a user's own class, whose formulas the kernel does not know."""
    if type(optimizer) is SGD:
        return twins.Rule("SGD", optimizer.momentum, variant=optimizer.nesterov)
    if type(optimizer) is RMSprop:
        return twins.Rule("RMSprop", optimizer.momentum, optimizer.rho, optimizer.epsilon)
    if type(optimizer) is Adam or type(optimizer) is AdamW:
        return twins.Rule("Adam", optimizer.beta_1, optimizer.beta_2, optimizer.epsilon, optimizer.amsgrad)
    return None
