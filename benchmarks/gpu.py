"""Checks the GPU against the CPU, then times training on both beside PyTorch. It needs no data files.

Each part has its own process, so that one crash does not hide the rest.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from contest import Entry, contest
from engines import OURS
from networks import NAMED

import scratchnet as sn
from scratchnet.backend import get_device
from scratchnet.tables import text_table

DEVICES = ("gpu", "gpu-graph")
EAGER = ("PyTorch CUDA", "PyTorch CUDA channels-last")
PEERS = (*EAGER, "PyTorch CUDA channels-last autocast", "PyTorch CUDA channels-last compiled")
CPU_WORK, GPU_WORK = 3e10, 6e11  # of one pass, in multiply-adds forward


def passes_check(device: str, part: str) -> bool:
    status = subprocess.run([sys.executable, Path(__file__).with_name("gpu_check.py"), device, part]).returncode
    print(
        f"{device}, {part}: {f'FAILED with exit status {status}' if status else 'all agree with the CPU'}", flush=True
    )
    return status == 0


def timing_table(name: str, passes: int) -> str:
    entries = [Entry(f"{OURS} cpu", name, CPU_WORK)]
    entries += [Entry(f"{OURS} {device}", name, GPU_WORK, device=device) for device in DEVICES]
    entries += [Entry(peer, name, GPU_WORK) for peer in PEERS]
    speeds = {engine: result.speed for engine, result in contest(entries, ["training"], passes)["training"].items()}
    cpu, eager = speeds.get(f"{OURS} cpu"), max((speeds.get(peer, 0) for peer in EAGER), default=0)
    rows = [(f"Training {name}", "Images/s", "× the CPU", "× eager PyTorch")]
    for engine, speed in speeds.items():
        to_cpu, to_eager = (f"{speed / base:.2f}" if base else "" for base in (cpu, eager))
        rows.append((engine, f"{speed:,.0f}", to_cpu, to_eager))
    return text_table(rows, "<>>>")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NAMED, help="default: %(default)s")
    parser.add_argument("--passes", type=sn.cli.at_least(1), default=3, help="after two to warm up (default: 3)")
    options = parser.parse_args()
    card = get_device("gpu").xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}. PyTorch and gpu-graph use TF32 if the card has it; gpu uses float32.\n", flush=True)
    with ThreadPoolExecutor(4) as threads:
        passed = list(threads.map(lambda part: passes_check(*part), product(DEVICES, ("layers", "recipes"))))
    for name in options.networks:
        print(f"\n{timing_table(name, options.passes)}", flush=True)
    sys.exit(not all(passed))


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
