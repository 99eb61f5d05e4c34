"""Time and peak memory of `read_images` beside plain `pandas.read_csv`: python benchmarks/read_csv.py train.csv"""

import argparse
import multiprocessing
import time
from collections.abc import Callable

import pandas as pd
from peak_memory import peak_mib

from scratchnet.data.reading import read_images

READERS: dict[str, Callable[[str], object]] = {"pandas.read_csv": pd.read_csv, "read_images": read_images}


def measure(reader: str, path: str) -> tuple[float, float]:
    """Seconds to read, and the peak MiB of the whole process, imports included."""
    start = time.perf_counter()
    READERS[reader](path)
    return time.perf_counter() - start, peak_mib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts (default: 3)")
    options = parser.parse_args()

    runs: dict[str, list[tuple[float, float]]] = {reader: [] for reader in READERS}
    for _ in range(options.repeats):
        for reader in READERS:
            with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
                runs[reader].append(fresh_process.apply(measure, (reader, options.csv)))

    plain, ours = (min(results) for results in runs.values())
    for reader, (seconds, peak) in zip(READERS, (plain, ours), strict=True):
        print(f"{reader:16} {seconds:6.2f} s {peak:7.0f} MiB")
    print(f"{'ratio':16} {ours[0] / plain[0]:6.2f}   {ours[1] / plain[1]:7.2f}")


if __name__ == "__main__":
    main()
