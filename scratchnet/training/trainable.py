"""The part of a model that the loop, callbacks and checkpoints work on."""

from collections.abc import Sequence
from typing import Any

from scratchnet import losses, optimizers
from scratchnet.config import one_of
from scratchnet.layers import Chain
from scratchnet.utils import seed_or_next

ACCURACY_NAMES = ("accuracy", "acc", "categorical_accuracy", "sparse_categorical_accuracy")


class Trainable(Chain):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed_or_next(None)  # of the shuffling
        self.steps_taken = 0
        self.compiled = self.stop_training = self.run_eagerly = False
        self._mark = object()  # for its optimizer to know it by, without a reference cycle

    def compile(
        self,
        optimizer: str | optimizers.Optimizer = "rmsprop",
        loss: Any = None,
        metrics: Sequence[str] | None = None,
        *,
        run_eagerly: bool = False,
    ) -> None:
        """Choose what `fit` minimises and how. The one metric is accuracy.

        With `run_eagerly`, every step runs the layers' own code on real arrays, so prints and breakpoints work.
        """
        metrics = [metrics] if isinstance(metrics, str) else metrics or []
        self.metrics = [one_of("metric", name, ACCURACY_NAMES) for name in metrics]
        if len(self.metrics) > 1:
            raise ValueError(f"{' and '.join(self.metrics)} are the same metric; name it once.")
        self.optimizer, self.loss = optimizers.get(optimizer), losses.get(loss)
        self.compiled, self.run_eagerly = True, bool(run_eagerly)

    def claim_optimizer(self) -> None:
        """Its step count, schedule and learning rate can follow only one model."""
        if self.optimizer.owner not in (None, self._mark):
            raise ValueError("This optimizer has trained another model. Compile each model with a new optimizer.")
        self.optimizer.owner = self._mark
