"""How training scales with cores: measured for one and two, and calculated for more.

For the calculation, a step is prepared for that many workers. One core then makes each worker's calls in turn, from one
meeting of the workers to the next, and the slowest worker's time counts. To that are added the meetings and the part of
a step outside the workers. It cannot show the cores competing for memory.
"""

import argparse
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from contest import Entry, contest, hardware
from engines import OURS
from networks import network
from threadpoolctl import threadpool_limits

import scratchnet as sn
from scratchnet.backend.workers import Meeting, Workers, play
from scratchnet.tables import text_table

CALCULATED = (4, 8, 16)
PASS_WORK = 4e10  # multiply-adds forward: long enough for worker processes to start during the warm-ups
MEETING_SECONDS = 50e-6  # assumed, for each doubling of the workers


class Steps(sn.callbacks.Callback):
    """Notes when each step begins, and stops after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.starts = seconds, list[float]()

    def on_train_batch_begin(self, batch: int, logs: dict[str, float]) -> None:
        self.starts.append(time.perf_counter())
        self.model.stop_training = len(self.starts) > 4 and self.starts[-1] - self.starts[0] > self.seconds


def step_times(name: str, seconds: float) -> np.ndarray:
    chosen, steps = network(f"recipe {name}"), Steps(seconds)
    chosen.model.fit(*chosen.examples(1e10), chosen.batch_size, 10**6, 0, [steps])
    return np.diff(steps.starts)


def measured(name: str, passes: int) -> float:
    """Two cores' speed over one's, with the two taking turns."""
    entries = [Entry(f"{OURS} {cores}", f"recipe {name}", PASS_WORK, cores=cores) for cores in (1, 2)]
    one, two = contest(entries, ["training"], passes)["training"].values()
    return float(np.median(np.divide(two.speeds, one.speeds)))


def calculated(name: str, cores: int, seconds: float) -> float:
    spared = []  # in each step, by the workers running side by side

    def in_turn(_: Workers, tasks: Sequence[Any], __: Meeting) -> None:
        start, tapes, longest = time.perf_counter(), [stages(*task.args) for task in tasks], 0.0
        for stage in zip(*tapes, strict=True):
            longest += max(map(duration, stage)) + MEETING_SECONDS * np.log2(len(tasks))
        spared.append(time.perf_counter() - start - longest)

    with (
        threadpool_limits(1, "blas"),
        mock.patch.object(Workers, "run", in_turn),
        mock.patch("scratchnet.engine.engine.claim_cores", partial(nullcontext, cores)),
        mock.patch("scratchnet.engine.crew.PROCESS_SECONDS", np.inf),
    ):
        return float(np.min(step_times(name, seconds) - spared[:-1]))


def stages(tape: Sequence[Any]) -> list[list[Any]]:
    parts: list[list[Any]] = [[]]
    for call in tape:
        parts.append([]) if isinstance(getattr(call.func, "__self__", None), Meeting) else parts[-1].append(call)
    return parts


def duration(calls: Sequence[Any]) -> float:
    start = time.perf_counter()
    play(calls)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=list(sn.recipes.RECIPES))
    parser.add_argument("--seconds", type=float, default=1, help="for each calculation (default: 1)")
    parser.add_argument("--passes", type=sn.cli.at_least(1), default=7, help="of each measurement (default: 7)")
    options = parser.parse_args()
    print(f"{hardware()}\n")
    rows = [("Speed, to one core's", "2, measured", *(f"{cores}, calculated" for cores in CALCULATED))]
    for name in options.recipes:
        one, *more = (calculated(name, cores, options.seconds) for cores in (1, *CALCULATED))
        rows.append((name, f"{measured(name, options.passes):.2f}", *(f"{one / each:.1f}" for each in more)))
    print(text_table(rows, "<>>>>"))


if __name__ == "__main__":
    main()
