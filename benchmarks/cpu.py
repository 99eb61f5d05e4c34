"""Speed and memory on the CPU, beside PyTorch, Keras and ONNX Runtime. Needs: pip install ".[bench]" """

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contest import Entry, Result, contest, hardware
from engines import OURS
from networks import NAMED, description

import scratchnet as sn
from scratchnet.tables import text_table

EAGER = ["PyTorch", "PyTorch channels-last"]
FASTEST = [*EAGER, "ONNX Runtime"]
PEERS = {"eager": EAGER, "fastest": FASTEST, "all": [*FASTEST, "PyTorch channels-last compiled", "Keras"]}
PASS_WORK = 4e10  # multiply-adds forward


class Row(NamedTuple):
    network: str
    task: str
    peer: str
    ours: Result
    theirs: Result

    @property
    def ratios(self) -> np.ndarray:
        """Lowest, median and highest, pass by pass."""
        return np.percentile(np.divide(self.ours.speeds, self.theirs.speeds), [0, 50, 100])

    def cells(self) -> tuple[str, ...]:
        low, median, high = self.ratios
        memory = f"{self.ours.peak_mib:,.0f} / {self.theirs.peak_mib:,.0f}" if self.task == "training" else ""
        speeds = f"{self.ours.speed:,.0f}", f"{self.theirs.speed:,.0f}"
        return self.network, self.task, *speeds, self.peer, f"{median:.2f} ({low:.2f}–{high:.2f})", memory


def compare(name: str, peers: list[str], tasks: list[str], work: float, options: argparse.Namespace) -> list[Row]:
    entries = [Entry(engine, name, work, options.data) for engine in (OURS, *peers)]
    rows = []
    for task, results in contest(entries, tasks, options.passes).items():
        print(f"{name}, {task}:", ", ".join(f"{e} {result.speed:,.0f}" for e, result in results.items()), flush=True)
        ours, ranked = results.pop(OURS), sorted(results, key=lambda engine: -results[engine].speed)
        shown = [ranked[0], next(engine for engine in ranked if engine in EAGER)][: 1 + (task == "one_image")]
        rows += [Row(name, task.replace("_", " "), peer, ours, results[peer]) for peer in dict.fromkeys(shown)]
    return rows


def draw_chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure  # here, or every engine's process would hold it in memory

    figure = Figure((9, 1.2 + 0.13 * len(rows)), layout="constrained")
    for axes, task in zip(figure.subplots(1, 2, sharex=True, sharey=True), ("training", "inference"), strict=True):
        chosen = [row for row in rows if row.task == task]
        low, median, high = np.array([row.ratios for row in chosen]).T
        names = [f"drawn {row.network}" if row.network.isdecimal() else row.network for row in chosen]
        axes.barh(names, median, xerr=[median - low, high - median], color=np.where(median < 1, "#c0504d", "#3b75af"))
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=task.capitalize(), xlabel="speed, as a ratio to the fastest peer")
        axes.yaxis.set_inverted(True)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "networks", nargs="*", help=f"recipes, 'layer NAME', or seeds to draw from (default: {' '.join(NAMED)} 1..12)"
    )
    parser.add_argument("--data", help="labelled images for the networks that they fit (default: noise)")
    parser.add_argument("--peers", choices=PEERS, default="all", help="drawn networks meet eager PyTorch only")
    parser.add_argument("--passes", type=sn.cli.at_least(1), default=5, help="after two to warm up (default: 5)")
    parser.add_argument("--chart", type=Path, default="runs/cpu.png", help="default: %(default)s")
    options = parser.parse_args()
    print(f"{hardware()}; PyTorch {version('torch')}", end="\n\n", flush=True)
    rows = []
    for name in options.networks or [*NAMED, *map(str, range(1, 13))]:
        if name.isdecimal():
            print(f"{name} is {description(name)}")
            rows += compare(name, EAGER, ["training", "inference"], PASS_WORK / 4, options)
        else:
            rows += compare(name, PEERS[options.peers], ["training", "inference", "one_image"], PASS_WORK, options)
    header = ("Network", "Task", "Images/s", "Peer's", "Peer", "Ratio (range)", "Peak MiB / peer's")
    print(f"\n{text_table([header, *(row.cells() for row in rows)], '<<>><<>')}")
    for task in ("training", "inference"):
        if drawn := [row.ratios[1] for row in rows if row.network.isdecimal() and row.task == task]:
            print(f"Drawn networks, {task}: geometric mean {np.exp(np.log(drawn).mean()):.2f}, worst {min(drawn):.2f}")
    draw_chart(rows, options.chart)


if __name__ == "__main__":
    main()
