"""The `scratchnet` command's options, which the examples share. The work is in commands.py."""

import argparse
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any, TextIO

from scratchnet.backend import GpuUnavailableError, Shape, get_device
from scratchnet.backend.selection import DEVICE_NAMES
from scratchnet.extras import MissingExtraError
from scratchnet.layers.augmentation import FLIPS
from scratchnet.own_recipes import names_a_file
from scratchnet.pixels import PICTURE_KINDS
from scratchnet.recipes import RECIPES
from scratchnet.settings import DEFAULT_RECIPE, Settings

USER_ERRORS = (ValueError, OSError, FloatingPointError, MemoryError, GpuUnavailableError, MissingExtraError)
RECIPE_CHOICES = f"{', '.join(RECIPES)}, or FILE.py:NAME for your own"
MODEL_HELP = "a model.npz, or a run's folder"
INPUT_HELP = "a pixel CSV, IDX file, .npy, .npz, picture or folder of pictures"


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    with plain_errors():
        get_device(getattr(options, "device", "cpu"))
        from scratchnet import commands  # here, so that --help need not wait for pandas and matplotlib

        getattr(commands, options.command)(settings_of(options) if options.command == "train" else options)


def parse_settings(description: str | None, recipe: str = DEFAULT_RECIPE) -> Settings:
    """Read the options of `scratchnet train` from a script's command line. A missing GPU is reported at once."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    _add_training_options(parser, recipe)
    settings = settings_of(parser.parse_args())
    get_device(settings.device)
    return settings


def settings_of(options: argparse.Namespace) -> Settings:
    options.recipe = options.recipe or (None if options.from_model else options.usual_recipe)
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what a user can put right into one message and a non-zero exit, with no traceback."""
    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stdout and _SteadyOutput(sys.stdout)):
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            yield
    except (*USER_ERRORS, KeyboardInterrupt) as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        headline = "Interrupted." if interrupted else f"error: {str(error) or type(error).__name__}"
        print(headline, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(130 if interrupted else 1)


class _SteadyOutput:
    """Standard output that cannot end a run, whether it lacks a character or its reader has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)


class _Once(argparse.Action):
    """argparse would drop all but the last value."""

    def __call__(self, parser: argparse.ArgumentParser, options: Any, value: Any, name: str | None = None) -> None:
        if getattr(options, self.dest) is not None:
            parser.error(f"{name} was given twice, and takes one file or folder")
        setattr(options, self.dest, value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scratchnet", description="Train and use convolutional networks on NumPy or CuPy.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=summary, description=summary)

    def model_command(name: str, summary: str, inputs: str | int) -> argparse.ArgumentParser:
        added = command(name, summary)
        added.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
        added.add_argument("inputs", type=Path, metavar="INPUT", nargs=inputs, help=INPUT_HELP)
        added.add_argument(
            "--set",
            choices=("train", "val", "test", "dig"),
            help="which, if INPUT holds several (default: the first that will do of test, val and train)",
        )
        _add_common_options(added)
        return added

    train = command("train", "Train a recipe, and write its model, submission and report.")
    _add_training_options(train, DEFAULT_RECIPE)

    predict = model_command("predict", "Label images, in the form of submission.csv.", "+")
    predict.add_argument("--out", type=Path, metavar="FILE", help="the CSV to write (default: print it)")
    predict.add_argument("--probabilities", action="store_true", help="give a column for each class")

    model_command("evaluate", "Print accuracy, precision, recall and F1 on labelled images.", "+")

    explain = model_command("explain", "Draw which pixels the predictions rest on.", "+")
    explain.add_argument("--out", type=Path, default="explanation.png", metavar="FILE", help="default: %(default)s")
    explain.add_argument("--method", choices=("shap", "grad-cam"), default="shap", help="default: %(default)s")
    explain.add_argument(
        "--rows", type=at_least(0), nargs="+", help="the images to explain, from 0 (default: the first 5)"
    )
    explain.add_argument(
        "--background",
        action=_Once,
        type=Path,
        metavar="FILE",
        help="SHAP's reference images (default: INPUT, or blank if it is small)",
    )

    blend = command("blend", "Make one model that averages the probabilities of several.")
    blend.add_argument("models", type=Path, nargs="+", metavar="MODEL", help=MODEL_HELP)
    blend.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as blend.npz")

    compare = command("compare", "Put the scores and settings of finished runs side by side.")
    compare.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a run's folder")

    export = command("export", "Write a model as ONNX, with its preprocessing.")
    export.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    export.add_argument("--out", type=Path, required=True, metavar="FILE", help="such as model.onnx")

    gradcheck = command("gradcheck", "Check hand-derived gradients against finite differences.")
    gradcheck.add_argument(
        "model", type=Path, nargs="?", metavar="MODEL", help="a model.npz (default: every layer and loss)"
    )
    gradcheck.add_argument("--recipe", type=_recipe, metavar="NAME", help="check this recipe's network")
    return parser


def _add_training_options(parser: argparse.ArgumentParser, recipe: str) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--data", type=Path, action=_Once, metavar="DIR", help="a competition's folder or zip, or any labelled images"
    )
    source.add_argument("--download", action="store_true", help="fetch Kannada-MNIST from its authors, and cache it")
    parser.set_defaults(usual_recipe=recipe)
    parser.add_argument("--recipe", type=_recipe, metavar="NAME", help=f"{RECIPE_CHOICES} (default: {recipe})")
    parser.add_argument("--epochs", type=at_least(1), metavar="N", help="default: the recipe's")
    parser.add_argument("--batch-size", type=at_least(1), metavar="N", help="default: the recipe's")
    parser.add_argument(
        "--lr", type=_learning_rate, metavar="X", help="the first learning rate (default: the recipe's)"
    )
    parser.add_argument("--folds", type=at_least(2), metavar="K", help="cross-validate, and keep the K models as one")
    groups = parser.add_mutually_exclusive_group()
    groups.add_argument("--group-column", metavar="NAME", help="validate on whole groups, such as writers, named here")
    groups.add_argument(
        "--group-size", type=at_least(0), metavar="N", help="the same, for each N rows; 0 for no groups"
    )
    parser.add_argument("--refit", action="store_true", help="then train the final model on all rows")
    parser.add_argument("--seed", type=at_least(0), default=Settings.seed, metavar="N", help="default: %(default)s")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the results (default: a new folder under runs/)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out, or the latest under runs/")
    parser.add_argument("--shape", type=_shape, metavar="HxW[xC]", help="of rows that do not show it, or for pictures")
    _add_common_options(parser)
    add = parser.add_argument_group("after the first submission").add_argument
    add("--from", dest="from_model", type=Path, action=_Once, metavar="MODEL", help=f"go on from {MODEL_HELP}")
    add("--also", type=Path, nargs="+", action="extend", metavar="PATH", help="more labelled images, only to train on")
    add("--pseudo-label", action="store_true", help="then train further on the test images that the model is sure of")
    add("--flip", nargs="?", const=FLIPS[1], choices=FLIPS[1:], help="mirror photos at random (alone: %(const)s)")
    add(
        "--class-weight",
        "--class-weights",
        nargs="?",
        const="balanced",
        metavar="WEIGHTS",
        help="for uneven classes: balanced, or like cat=2,dog=0.5 (alone: %(const)s)",
    )


def _add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label-column", metavar="NAME", help="or first, last or none, where a CSV does not show it")
    parser.add_argument(
        "--pictures",
        choices=PICTURE_KINDS,
        help="crop and centre single digits, or keep photos whole (default: as the training images suggest)",
    )
    parser.add_argument("--eager", action="store_true", help="run the layers' own code at every step, for debugging")
    parser.add_argument(
        "--device",
        choices=DEVICE_NAMES,
        default="cpu",
        help="only auto falls back to the CPU; gpu-graph requires graph capture, which gpu tries (default: cpu)",
    )


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return whole_number


def _recipe(text: str) -> str:
    if text not in RECIPES and not names_a_file(text):
        raise argparse.ArgumentTypeError(f"must be {RECIPE_CHOICES}, not {text}")
    return text


def _learning_rate(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a positive number such as 0.001, not {text}")


def _shape(text: str) -> Shape:
    sizes = text.lower().replace(",", "x").split("x")
    if len(sizes) not in (2, 3) or not all(size.isdecimal() and int(size) > 0 for size in sizes):
        raise argparse.ArgumentTypeError(f"must look like 28x20 or 32x32x3, not {text}")
    return tuple(map(int, sizes))
