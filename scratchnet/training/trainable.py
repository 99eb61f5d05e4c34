"""The part of a model that the loop, callbacks and checkpoints work on."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scratchnet import losses, optimizers
from scratchnet.config import only_defaults
from scratchnet.layers import Graph
from scratchnet.metrics import Metric
from scratchnet.metrics import get as get_metric
from scratchnet.utils import seed_or_next


def score_names(metrics: Iterable[str | Metric]) -> list[str]:
    return ["loss", *(each if isinstance(each, str) else each.name for each in metrics)]


class Trainable(Graph):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed_or_next(None)  # of the shuffling
        self.steps_taken = 0
        self.trained_on: list[np.ndarray] = []  # for each network, hashes of the images that an Experiment gave it
        self.compiled = self.stop_training = self.run_eagerly = False
        self._mark = object()  # for its optimizer to know it by, without a reference cycle

    def compile(
        self,
        optimizer: str | optimizers.Optimizer = "rmsprop",
        loss: Any = None,
        metrics: Sequence[str | Metric] | None = None,
        *,
        run_eagerly: bool = False,
        **keras_options: Any,
    ) -> None:
        """Choose what `fit` minimises and how, and what else it reports: `metrics` are names or Metric objects.

        With `run_eagerly`, every step runs the layers' own code on real arrays, so prints and breakpoints work.
        """
        defaults = {"loss_weights": None, "weighted_metrics": None, "steps_per_execution": 1, "jit_compile": "auto"}
        only_defaults("compile", keras_options, **defaults, auto_scale_loss=True)
        chosen = [metrics] if isinstance(metrics, str | Metric) else list(metrics or ())
        if len(set(names := score_names(map(get_metric, chosen)))) < len(names):
            raise ValueError(f"Two of the scores {', '.join(names)} have the same name. Give a metric name=...")
        self.optimizer, self.loss, self.metrics = optimizers.get(optimizer), losses.get(loss), chosen
        self.compiled, self.run_eagerly = True, bool(run_eagerly)

    @property
    def metrics_names(self) -> list[str]:
        """What `evaluate` returns, in order."""
        return score_names(self.metrics)

    def claim_optimizer(self) -> None:
        """Its step count, schedule and learning rate can follow only one model."""
        if self.optimizer.owner not in (None, self._mark):
            raise ValueError("This optimizer has trained another model. Compile each model with a new optimizer.")
        self.optimizer.owner = self._mark
