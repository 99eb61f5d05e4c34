"""The options of a training run."""

from dataclasses import dataclass
from pathlib import Path

from scratchnet.backend import Shape


@dataclass(frozen=True)
class Settings:
    """The same names as on the command line. None leaves a choice to the recipe."""

    data: Path | None = None
    download: bool = False
    shape: Shape | None = None
    label_column: str | None = None
    recipe: str = "wide5"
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

    def __post_init__(self) -> None:
        for name in ("data", "out"):  # so that text will do
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path).expanduser())
