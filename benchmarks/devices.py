"""The CPU against the GPU: each recipe, batch sizes from 1 to 1,024, and each kind of layer. It needs no data.

The GPU is first checked against the CPU. PyTorch joins for the recipes if it is installed.
Each part has its own process, so that one crash does not hide the rest.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import gpu_check
from contest import Entry, contest, hardware
from devices_chart import TASKS, Speeds, draw_chart
from engines import OURS
from networks import layer_kinds
from step_cost import cost_table
from tqdm import tqdm

import scratchnet as sn
from scratchnet.backend import GpuUnavailableError, get_device
from scratchnet.tables import text_table

# A column shows the fastest of its engines.
CPU_PEERS = {"PyTorch CPU": ["PyTorch", "PyTorch channels-last"]}
GPU_PEERS = {
    "PyTorch GPU": ["PyTorch CUDA", "PyTorch CUDA channels-last"],
    "PyTorch GPU autocast": ["PyTorch CUDA channels-last autocast"],
    "PyTorch GPU compiled": ["PyTorch CUDA channels-last compiled"],
}
RATIOS = [("GPU", "CPU"), ("GPU", "PyTorch GPU")]
GPU_WORK = 60  # times the CPU's, in a pass
MOST_STEPS = 200  # in a pass

Columns = dict[str, list[str]]


class Scope(NamedTuple):
    recipes: Sequence[str]  # the first is also timed at each batch size
    batch_sizes: Sequence[int]
    layers: Sequence[str]
    work: float  # of a pass on the CPU, in multiply-adds forward
    passes: int
    batch_size: int | None = None  # in place of each network's own


def found_card() -> bool:
    try:
        runtime = get_device("gpu").xp.cuda.runtime
    except GpuUnavailableError as error:
        print(*str(error).splitlines()[:-1], "So this is the CPU half only.", sep="\n")  # less its hint at --device
        return False
    print(f"GPU: {runtime.getDeviceProperties(0)['name'].decode()}. Both frameworks may use TF32 if it has that.")
    return True


def installed_peers(has_card: bool) -> Columns:
    if not find_spec("torch"):
        print("PyTorch is not installed, so there are no peers.")
        return {}
    import torch

    print(f"PyTorch {torch.__version__}")
    return CPU_PEERS | (GPU_PEERS if has_card and torch.cuda.is_available() else {})


def in_own_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Its result, or None if it fails."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(function, *arguments).result()
        except Exception as error:
            print(f"{function.__name__} failed: {error!r}", error.__cause__ or "", file=sys.stderr)
            return None


def examine_card(scope: Scope) -> bool:
    """Whether it agrees with the CPU. This also prints what a step asks of it."""
    passed = True
    for part, names in (("layers", scope.layers), ("recipes", scope.recipes)):
        print(f"\nRelative differences from the CPU, for {part}")
        passed &= bool(in_own_process(gpu_check.check, "gpu", part, names))
    print("The GPU agrees with the CPU." if passed else "The GPU FAILED its check, so its speeds mean little.")
    costs = in_own_process(cost_table, scope.recipes)
    print(f"\n{costs or 'Counting a step FAILED.'}")
    return passed and bool(costs)


def measure(case: Entry, columns: Columns, passes: int) -> dict[str, dict[str, float]]:
    """Images/s by task and column."""
    entries = [
        replace(case, engine=engine, work=case.work * GPU_WORK, device="gpu")
        if "GPU" in column
        else replace(case, engine=engine)
        for column, engines in columns.items()
        for engine in engines
    ]
    return {
        task: {
            column: max(speeds)
            for column, engines in columns.items()
            if (speeds := [results[engine].speed for engine in engines if engine in results])
        }
        for task, results in contest(entries, TASKS, passes).items()
    }


def speed_table(title: str, speeds: Speeds, columns: Columns) -> str:
    ratios = [pair for pair in RATIOS if set(pair) <= columns.keys()]
    rows = [(title, "Images/s in", *columns, *map(" / ".join, ratios))]
    for task in TASKS:
        for name, by_task in speeds.items():
            speed = by_task[task]
            cells = [f"{speed[column]:,.0f}" if column in speed else "failed" for column in columns]
            cells += [f"{speed[a] / speed[b]:.2f}" if {a, b} <= speed.keys() else "" for a, b in ratios]
            rows.append((name, task, *cells))
    return text_table(rows, "<<" + ">" * (len(rows[0]) - 2))


def compare(scope: Scope, ours: Columns, peers: Columns) -> dict[str, Speeds]:
    """Print each table as soon as it is complete."""

    def case(network: str, batch_size: int | None = scope.batch_size) -> Entry:
        return Entry(OURS, network, scope.work, batch_size=batch_size, most_steps=MOST_STEPS)

    first, sections = scope.recipes[0], {}
    for title, cases, columns in [
        ("Recipe", {name: case(f"recipe {name}") for name in scope.recipes}, ours | peers),
        (f"Batch size of {first}", {str(size): case(f"recipe {first}", size) for size in scope.batch_sizes}, ours),
        ("Layer, in a small network", {name: case(f"layer {name}") for name in scope.layers}, ours),
    ]:
        timed = tqdm(cases.items(), title, leave=False, disable=None)  # a bar, on a terminal only
        sections[title] = {name: measure(entry, columns, scope.passes) for name, entry in timed}
        print(f"\n{speed_table(title, sections[title], columns)}")
    print("The row Identity is that network alone.")
    return sections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", help="the first is also timed at each batch size (default: all)")
    parser.add_argument("--passes", type=sn.cli.at_least(1), help="after two to warm up (default: 3)")
    parser.add_argument("--tiny", action="store_true", help="a few short cases, only to see that it runs")
    parser.add_argument("--no-peers", action="store_true", help="leave PyTorch out")
    parser.add_argument("--chart", type=Path, default="runs/devices.png", help="default: %(default)s")
    options = parser.parse_args()
    scope = Scope(list(sn.recipes.RECIPES), [2**power for power in range(11)], list(layer_kinds()), 5e9, 3)
    if options.tiny:
        scope = Scope(["sprint"], [1], ["Identity"], work=1, passes=1, batch_size=4)
    recipes = [sn.recipes.get(name).name for name in options.recipes]
    scope = scope._replace(recipes=recipes or scope.recipes, passes=options.passes or scope.passes)

    print(f"CPU: {hardware()}")
    has_card = found_card()
    ours = {"CPU": [f"{OURS} cpu"]} | ({"GPU": [f"{OURS} gpu"]} if has_card else {})
    peers = {} if options.no_peers else installed_peers(has_card)
    passed = not has_card or examine_card(scope)
    sections = compare(scope, ours, peers)
    draw_chart(sections, [*ours, *peers], options.chart)
    print(f"\nThe chart is in {options.chart}.")
    cells = [speed for speeds in sections.values() for by_task in speeds.values() for speed in by_task.values()]
    sys.exit(not (passed and all(ours.keys() <= speed.keys() for speed in cells)))


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
