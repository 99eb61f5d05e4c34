"""The folder that a run writes into. It belongs to one run, and to one process at a time."""

import itertools
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scratchnet.data.layouts import RUN_OUTPUTS
from scratchnet.files import atomic_write

RUNS = Path("runs")
SETTINGS_FILE = "settings.json"
RUN_FILES = (SETTINGS_FILE, *RUN_OUTPUTS, "submission.csv", "metrics.json", "report.html")


@contextmanager
def claimed_folder(out: Path | None, settings: Mapping[str, Any], resume: bool) -> Iterator[Path]:
    """Yield a folder that is new, or with `resume` holds a run. Nothing else is touched."""
    folder = (run_to_resume(out) if resume else out) or _new_folder(settings["recipe"])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)  # the system releases it if the process dies
    except Timeout:
        raise ValueError(f"Another run is under way in {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise ValueError(f"Cannot write into {folder}: {error.strerror}. Choose another --out.") from None
    with lock:
        _check_ownership(folder, resume)
        for leftover in (*folder.glob("checkpoints/*/.*.partial"), *folder.glob(".*.partial")):
            leftover.unlink()
        write_json(folder / SETTINGS_FILE, settings)
        yield folder


def run_to_resume(out: Path | None) -> Path | None:
    """`out`, or else the latest run."""
    return out or max((path.parent for path in RUNS.glob(f"[0-9]*/{SETTINGS_FILE}")), default=None)


def saved_settings(out: Path | None) -> dict[str, Any]:
    """Those of the run that resuming would go on with, if there is one."""
    folder = run_to_resume(out)
    return read_json(folder / SETTINGS_FILE) if folder and (folder / SETTINGS_FILE).is_file() else {}


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def _check_ownership(folder: Path, resume: bool) -> None:
    present = [name for name in RUN_FILES if (folder / name).exists()]
    if not present:
        if resume:
            print(f"There is no run to resume in {folder}: starting afresh.")
    elif SETTINGS_FILE not in present:
        raise ValueError(f"{folder} already holds {present[0]}. Choose another --out.")
    elif not resume:
        raise ValueError(f"{folder} already holds a run. Pass --resume to go on with it, or choose another --out.")
    else:
        print(f"Resuming the run in {folder}.")


def _new_folder(recipe: str) -> Path:
    stem = RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{recipe}"
    candidates = itertools.chain([stem], (Path(f"{stem}-{count}") for count in itertools.count(2)))
    return next(folder for folder in candidates if not folder.exists())
