"""The options of a training run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scratchnet.backend import Shape

DEFAULT_RECIPE = "wide5"


@dataclass(frozen=True)
class Settings:
    """The same names as on the command line. None leaves a choice to the recipe."""

    data: Path | None = None
    download: bool = False
    shape: Shape | None = None
    label_column: str | None = None
    recipe: Any = None  # a name, "FILE.py:NAME", a Recipe or a body; by default that of `from_model`, or wide5
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    folds: int | None = None
    group_column: str | None = None
    group_size: int | None = None
    refit: bool = False
    seed: int = 0
    device: str = "cpu"
    out: Path | None = None
    resume: bool = False
    pictures: str | None = None
    eager: bool = False
    from_model: Path | None = None
    also: Sequence[Path] = ()
    pseudo_label: bool = False
    flip: str | bool | None = None
    class_weight: str | Mapping[Any, float] | None = None  # "balanced", "cat=2,dog=1" or {"cat": 2, "dog": 1}

    def __post_init__(self) -> None:
        for name in ("data", "out", "from_model"):  # so that text will do
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path).expanduser())
        also = [self.also] if isinstance(self.also, str | Path) else self.also or ()
        object.__setattr__(self, "also", tuple(Path(path).expanduser() for path in also))
