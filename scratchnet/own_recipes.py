"""Recipes of users' own: a Recipe or a function that returns layers, given as an object or as FILE.py:NAME."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from scratchnet import recipes
from scratchnet.engine.logits import up_to_logits
from scratchnet.layers import Chain, Layer
from scratchnet.recipes import Recipe
from scratchnet.settings import DEFAULT_RECIPE
from scratchnet.utils import seeded


def names_a_file(recipe: object) -> bool:
    return isinstance(recipe, str) and recipe.rpartition(":")[0].endswith(".py")


def as_recipe(given: Any) -> Recipe:
    """A built-in recipe by its name, or a user's, which is checked. A function gets the default recipe's settings."""
    if not names_a_file(given):
        return recipes.get(given) if isinstance(given, str) else _checked(given)
    file, _, name = given.rpartition(":")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise FileNotFoundError(f"{file}: there is no such file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    with _pointing_into(path):
        defined = runpy.run_path(str(path), run_name="recipe_file")
        if name not in defined:
            own = [key for key, each in defined.items() if isinstance(each, Recipe) or _is_from_file(each)]
            raise ValueError(f"it defines no {name!r}, only: {', '.join(own) or 'imports'}.")
        return replace(_checked(defined[name]), title=name)


def own_classes(recipe: Recipe) -> dict[str, Any]:
    """What is defined beside its body, as `custom_objects`."""
    return getattr(recipe.body, "__globals__", {})


def _is_from_file(value: object) -> bool:
    return getattr(value, "__module__", None) == "recipe_file"


def _checked(given: Any) -> Recipe:
    if not isinstance(given, Recipe) and (not callable(given) or isinstance(given, Layer)):
        raise ValueError(f"A recipe is a Recipe, or a function that returns layers; got {type(given).__name__}.")
    recipe = given if isinstance(given, Recipe) else replace(recipes.get(DEFAULT_RECIPE), body=given)
    with seeded(0):
        first, second = recipe.body(), recipe.body()
    if not isinstance(first, list | tuple) or not all(isinstance(layer, Layer) for layer in first):
        raise ValueError(f"{recipe.name} must return a list of layers, with no Input; got {first!r:.80}.")
    if not set(Chain(first).walk()).isdisjoint(Chain(second).walk()):
        raise ValueError(f"{recipe.name} must make new layers at every call, or folds would share their weights.")
    if up_to_logits(Chain(first)):
        raise ValueError(f"{recipe.name} must leave out the classifier: Dense(classes) and its softmax are added.")
    return recipe


@contextmanager
def _pointing_into(path: Path) -> Iterator[None]:
    """Report any error as one message, with the file's line."""
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path.name}, line {lines[-1]}" if lines else path.name
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise ValueError(f"{place}: {kind}{error}") from error
