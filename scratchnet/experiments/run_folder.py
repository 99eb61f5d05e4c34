"""The folder that a run writes into. It belongs to one run, and to one process at a time."""

import itertools
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scratchnet.files import atomic_write

RUNS = Path("runs")
SETTINGS_FILE = "settings.json"
RUN_FILES = (
    *(SETTINGS_FILE, "checkpoints", "model.npz", "submission.csv", "metrics.json", "report.html"),
    *("history.csv", "epochs.csv", "validation.csv"),
)


@contextmanager
def claimed_folder(out: Path | None, settings: Mapping[str, Any], resume: bool) -> Iterator[Path]:
    """Yield a folder that is new, or with `resume` holds a run of the same settings. Nothing else is touched."""
    folder = out or (resume and _latest_run()) or _new_folder(settings["recipe"])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)  # the system releases it if the process dies
    except Timeout:
        raise ValueError(f"Another run is under way in {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise ValueError(f"Cannot write into {folder}: {error.strerror}. Choose another --out.") from None
    with lock:
        _check_ownership(folder, settings, resume)
        for leftover in (*folder.glob("checkpoints/*/.*.partial"), *folder.glob(".*.partial")):
            leftover.unlink()
        write_json(folder / SETTINGS_FILE, settings)
        yield folder


def saved_settings(out: Path | None) -> dict[str, Any]:
    """Those of the run that resuming would go on with, if there is one."""
    folder = out or _latest_run()
    if folder is None or not (folder / SETTINGS_FILE).is_file():
        return {}
    try:
        return dict(json.loads((folder / SETTINGS_FILE).read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / SETTINGS_FILE} is damaged: {error}") from None


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def _check_ownership(folder: Path, settings: Mapping[str, Any], resume: bool) -> None:
    present = [name for name in RUN_FILES if (folder / name).exists()]
    if not present:
        if resume:
            print(f"There is no run to resume in {folder}: starting afresh.")
    elif SETTINGS_FILE not in present:
        raise ValueError(f"{folder} already holds {present[0]}. Choose another --out.")
    elif not resume:
        raise ValueError(f"{folder} already holds a run. Pass --resume to go on with it, or choose another --out.")
    else:
        saved = saved_settings(folder)
        changes = [
            f"{key} was {saved.get(key)} and is now {new}" for key, new in settings.items() if saved.get(key) != new
        ]
        if changes:
            raise ValueError(
                f"Cannot resume the run in {folder}: {'; '.join(changes)}. Go back to those, or choose another --out."
            )
        print(f"Resuming the run in {folder}.")


def _latest_run() -> Path | None:
    return max((path.parent for path in RUNS.glob(f"[0-9]*/{SETTINGS_FILE}")), default=None)


def _new_folder(recipe: str) -> Path:
    stem = RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{recipe}"
    candidates = itertools.chain([stem], (Path(f"{stem}-{count}") for count in itertools.count(2)))
    return next(folder for folder in candidates if not folder.exists())
