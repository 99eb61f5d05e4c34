"""How the plain layers run fast: their code is traced once, simplified, fused, and then played for every batch."""

from scratchnet.engine.batch import Batch, Examples
from scratchnet.engine.engine import Engine

__all__ = ["Batch", "Engine", "Examples"]
