"""From a job and the shape of a batch to the calls that each worker makes."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from scratchnet.backend import Array
from scratchnet.backend.device import Work
from scratchnet.backend.workers import Shard
from scratchnet.config import Configurable, is_built_in
from scratchnet.engine.fuse import fused
from scratchnet.engine.stand_ins import TracedShard, attributes, culprit
from scratchnet.engine.trace import Trace, TraceError
from scratchnet.layers import Chain

StepCode = Callable[[Chain, Shard], list[Array]]


@dataclass
class Program:
    work: list[list[Work]]  # of each shard
    results: list[Array]
    read: list[Array]  # every array that outlives a step
    written: list[Array]
    untraced: list[Any]  # layers and the like


def traced_program(
    code: StepCode,
    chain: Chain,
    helpers: Any,
    shards: Sequence[Shard],
    plan: Callable[[Chain, Shard], None],
    refused: set[type],
    twice: bool,
) -> Program:
    """Tracing `twice` shows numbers that change from call to call. Edited classes that fail are added to `refused`."""

    def trace(real: Shard, earlier: Trace | None = None) -> tuple[TracedShard, list[Array]]:
        shard = TracedShard(real, earlier, refused)
        plan(own_chain := shard.stand_in((chain, helpers))[0], shard)
        before = {key: attributes(each) for key, (_, each) in shard.copies.items() if isinstance(each, Configurable)}
        with np.errstate(all="ignore"):
            results = code(own_chain, shard)
        shard.check_copies(before)
        shard.copies.clear()
        return shard, results

    try:
        traced, values = zip(*map(trace, shards), strict=True)
        if twice:
            trace(shards[0], traced[0].trace)[0].trace.clear()
    except Exception as error:
        kind = type(culprit(error))
        if isinstance(error, MemoryError | Warning) or kind in (type(None), *refused):
            raise
        reason = f"{kind.__name__} cannot be traced: {error.args[0] if isinstance(error, TraceError) else repr(error)}"
        if not is_built_in(kind):
            raise ValueError(f"{reason}. Change that, or set traceable = False.") from error
        warnings.warn(f"{reason}. So its code runs at every step.", stacklevel=1)
        refused.add(kind)
        return traced_program(code, chain, helpers, shards, plan, refused, twice)
    results = []
    for parts in zip(*values, strict=True):
        stops = list(accumulate(map(len, parts)))
        results.append(shards[0].xp.empty((stops[-1], *parts[0].shape[1:]), dtype=parts[0].dtype))
        for part, stop in zip(parts, stops, strict=True):
            part.trace.deliver(part, results[-1][stop - len(part) : stop])
    ops, tables = [op for shard in traced for op in shard.trace.ops], shards[0].meeting.tables.values()
    passing = {id(None), *(id(row) for table in tables for row in table)}
    read, written = (
        [array for key, array in {id(v.memory.array): v.memory.array for v in views}.items() if key not in passing]
        for views in ([v for op in ops for v in op.reads + op.outputs], [v for op in ops for v in op.outputs])
    )
    return Program([fused(shard.trace) for shard in traced], results, read, written, traced[0].untraced)
