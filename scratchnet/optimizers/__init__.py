"""Optimizers, and schedules for their learning rates."""

from scratchnet.config import resolve
from scratchnet.optimizers import schedules
from scratchnet.optimizers.base import LearningRate as LearningRate
from scratchnet.optimizers.base import Optimizer
from scratchnet.optimizers.muon import Muon
from scratchnet.optimizers.rules import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, Nadam, RMSprop

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "Nadam",
    "Optimizer",
    "RMSprop",
    "get",
    "schedules",
]

BY_NAME = {kind.__name__.lower(): kind for kind in (SGD, RMSprop, Adagrad, Adadelta, Adam, AdamW, Adamax, Nadam, Muon)}


def get(optimizer: str | Optimizer) -> Optimizer:
    """From a name such as "adam", or an optimizer itself."""
    return resolve("optimizer", optimizer, Optimizer, BY_NAME)
