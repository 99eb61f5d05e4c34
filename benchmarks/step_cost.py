"""What the engine asks of a GPU in one uncaptured training step."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from unittest import mock

from networks import network

from scratchnet.backend.device import Call, Stretch, Work
from scratchnet.backend.gpu import Gpu
from scratchnet.tables import text_table


def bytes_of(operands: Iterable[Any]) -> int:
    """Each array counts once, and a broadcast axis not at all. Scalars and temporaries never reach memory."""
    arrays = {(a.data.ptr, a.shape, a.strides): a for a in operands if hasattr(getattr(a, "data", None), "ptr")}
    return sum(
        a.itemsize * math.prod(size for size, stride in zip(a.shape, a.strides, strict=True) if stride)
        for a in arrays.values()
    )


def cost_of(piece: Work) -> Counter[str]:
    if isinstance(piece, Stretch):
        return Counter(bytes=bytes_of(each for _, inputs, out in piece.instructions for each in (*inputs, out)))
    if isinstance(piece, list):
        return Counter(flop=sum(2 * out.size * a.shape[-1] for a, _, out in piece), bytes=sum(map(bytes_of, piece)))
    return Counter(bytes=bytes_of([*getattr(piece, "args", ()), *getattr(piece, "keywords", {}).values()]))


def step_cost(recipe: str) -> Counter[str]:
    total: Counter[str] = Counter()
    plain_calls = Gpu.calls

    def counted_calls(gpu: Gpu, work: Sequence[Work]) -> list[Call]:
        calls = plain_calls(gpu, work)
        return [partial(total.update, sum(map(cost_of, work), Counter(launches=len(calls)))), *calls]

    with mock.patch.multiple(Gpu, calls=counted_calls, repeating=lambda gpu, run, *_, **__: run):
        chosen = network(f"recipe {recipe}", "gpu")
        x, y = chosen.examples(work=0)
        for _ in range(3):  # the first is traced, and the second would be captured
            total.clear()
            chosen.model.train_on_batch(x[: chosen.batch_size], y[: chosen.batch_size])
    return total


def cost_table(recipes: Sequence[str]) -> str:
    rows = [("One GPU step of", "Launches", "GFLOP in products", "MB read and written")]
    for recipe in recipes:
        cost = step_cost(recipe)
        rows.append((recipe, str(cost["launches"]), f"{cost['flop'] / 1e9:.2f}", f"{cost['bytes'] / 1e6:,.0f}"))
    return text_table(rows, "<>>>")
