"""Showing how far a pass over the data has got: a bar on a terminal or in a notebook, plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Mapping

from tqdm import tqdm

BAR_SECONDS = 0.25
LINE_SECONDS = 30


class Progress:
    """verbose 0 shows nothing, 1 shows progress, and 2 only the closing line."""

    def __init__(self, title: str, steps: int | None, verbose: int) -> None:
        self._title, self._steps, self._verbose = title, steps, verbose
        self._done = self._images = 0
        self._start = self._shown = self._latest = time.perf_counter()
        self._bar = None
        if verbose == 1 and sys.stdout and (sys.stdout.isatty() or type(sys.stdout).__module__.startswith("ipykernel")):
            layout = "{percentage:3.0f}%|{bar:12}| {desc}" if steps else "{desc}"
            self._bar = tqdm(total=steps, file=sys.stdout, leave=False, bar_format=layout, dynamic_ncols=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, images: int, logs: Callable[[], Mapping[str, float]] = dict) -> None:
        """Count one batch. `logs` may have to wait for a GPU, so it is called only when there is something to show."""
        self._done += 1
        self._images += images
        self._latest = time.perf_counter()
        if self._verbose != 1 or self._latest - self._shown < (LINE_SECONDS if self._bar is None else BAR_SECONDS):
            return
        scores = self.wait_for(logs)
        self._shown = self._latest
        remaining = "?"
        if self._steps:
            remaining = tqdm.format_interval((self._latest - self._start) * (self._steps / self._done - 1))
        line = self._line(scores, f"{remaining} left")
        if self._bar is None:
            print(f"{line} (step {self._done}/{self._steps or '?'})", flush=True)
        else:
            self._bar.n = self._done
            self._bar.set_description_str(line)

    def wait_for(self, logs: Callable[[], Mapping[str, float]]) -> dict[str, float]:
        """A GPU has finished the batches counted so far only once their logs are here, so the clock is read then."""
        scores = dict(logs())
        self._latest = time.perf_counter()
        return scores

    def finish(self, logs: Mapping[str, float]) -> None:
        self.__exit__()
        if self._verbose:
            print(self._line(logs, f"{time.perf_counter() - self._start:.1f} s"), flush=True)

    def _line(self, logs: Mapping[str, float], clock: str) -> str:
        scores = [f"{name} {value:{'.3g' if name == 'learning_rate' else '.4f'}}" for name, value in logs.items()]
        speed = self._images / max(self._latest - self._start, 1e-9)
        return "  ".join([self._title, *scores, f"{speed:,.0f} images/s", clock])
