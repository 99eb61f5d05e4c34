"""A readable, fast CNN framework with hand-written backprop, on NumPy and CuPy."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from scratchnet import (
    activations,
    callbacks,
    initializers,
    layers,
    losses,
    metrics,
    models,
    optimizers,
    recipes,
    regularizers,
    saving,
    utils,
)
from scratchnet.gradient_check import gradcheck
from scratchnet.layers import Input
from scratchnet.models import Model, Sequential, load_model

if TYPE_CHECKING:
    from scratchnet import analysis, cli, commands, data, datasets, experiments, mpi, preprocessing

__version__ = "0.1.0"
__all__ = [
    "Input",
    "Model",
    "Sequential",
    "activations",
    "analysis",
    "callbacks",
    "cli",
    "commands",
    "data",
    "datasets",
    "experiments",
    "gradcheck",
    "initializers",
    "layers",
    "load_model",
    "losses",
    "metrics",
    "models",
    "mpi",
    "optimizers",
    "preprocessing",
    "recipes",
    "regularizers",
    "saving",
    "utils",
]


def __getattr__(name: str) -> ModuleType:
    """The remaining modules load at first use, because pandas and matplotlib are slow to import."""
    if name in __all__:
        return importlib.import_module(f"scratchnet.{name}")
    raise AttributeError(f"module 'scratchnet' has no attribute {name!r}")
