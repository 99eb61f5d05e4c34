"""The chart of devices.py: a row for each of its tables, and a column for each task."""

from pathlib import Path

import numpy as np

TASKS = ("training", "inference")
MARKERS = "os^vDP"

Speeds = dict[str, dict[str, dict[str, float]]]  # images/s by case, task and column


def draw_chart(sections: dict[str, Speeds], columns: list[str], path: Path) -> None:
    from matplotlib.figure import Figure  # here, or every engine's process would hold it in memory
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

    heights = [1 + 0.2 * len(speeds) for speeds in sections.values()]
    figure = Figure((11, 0.5 + sum(heights)), layout="constrained")
    grid = figure.subplots(len(sections), len(TASKS), sharey="row", height_ratios=heights, squeeze=False)
    for row, (title, speeds) in zip(grid, sections.items(), strict=True):
        for axes, task in zip(row, TASKS, strict=True):
            line = "-" if all(map(str.isdecimal, speeds)) else ""  # batch sizes form a curve
            for column, marker in zip(columns, MARKERS, strict=False):
                values = [by_task[task].get(column, np.nan) for by_task in speeds.values()]
                axes.plot(values, list(speeds), marker + line, label=column)
            axes.set(title=f"{title}: {task}", xlabel="images/s", xscale="log", ylim=(len(speeds) - 0.5, -0.5))
            low, high = axes.get_xlim()
            axes.set_xlim(low / 1.6, high * 1.6)  # wide enough for a labelled tick
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
            axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
            axes.grid(alpha=0.3)
    figure.legend(handles=grid[0, 0].lines, loc="outside upper center", ncols=len(columns))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
