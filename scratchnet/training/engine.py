"""Running batches through a model: choosing the workers, and replaying steps that have run before."""

import math
import operator
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.backend import Array, Device, get_device
from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.backend.cores import claim_cores
from scratchnet.backend.cuda.graph import Graph
from scratchnet.backend.replay import Replay, run_and_record
from scratchnet.backend.workers import Shard, Workers, share, split
from scratchnet.config import is_built_in
from scratchnet.layers import Chain, Layer
from scratchnet.losses import Loss
from scratchnet.optimizers import Optimizer
from scratchnet.training import jobs
from scratchnet.training.clock import Clock
from scratchnet.training.examples import Batch, Examples
from scratchnet.training.plan import plan, scored_chain

THREAD_VALUES = 100_000  # activations that take as long as one more thread holds up the others
MOST_PREPARED = 8
COUNTERS = {"iterations", "_learning_rate", "first_learning_rate", "steps_taken", "stop_training"}  # no job reads these


@dataclass
class _Prepared:
    job: jobs.Predict
    replayable: bool
    runs: int = 0
    replay: Replay | None = None


class Engine:
    """Use it inside `with engine.running():`. Results stay on the device, and last until the next call."""

    def __init__(self, model: Layer, device: Device, dtype: np.dtype, cluster: Cluster) -> None:
        self.model, self.device, self.dtype, self.cluster = model, device, dtype, cluster
        self._devices = [get_device(device.name)]  # our own, since each has working memory
        self._clock = Clock(device)
        self._replan()

    @contextmanager
    def running(self) -> Iterator["Engine"]:
        with claim_cores() as cores, Workers(cores) as self._workers:
            count = cores if self.device.name == "cpu" else 1
            if count != len(self._devices):
                self._devices = [get_device("cpu") for _ in range(count)]
                self._prepared.clear()
            self._notice_changes()
            yield self

    @property
    def inference_batch_size(self) -> int:
        rows = min(max(self.device.inference_values // max(self._sizes), 1), 1024)
        return len(self._devices) * (rows // 16 * 16 or rows)  # whole vector registers

    def for_each_shard(self, task: Callable[[Shard], object], rows: int) -> None:
        self._workers.run(task, self._shards(rows))

    def predict(self, x: np.ndarray) -> Array:
        def job(batch: Batch) -> jobs.Predict:
            out = self.device.xp.empty((len(x), *(self.model.output_shape or ())), dtype=self.dtype)
            return jobs.Predict(self.planned, self.dtype, batch, out)

        return self._run(job, Batch(Examples(x)))

    def test(self, batch: Batch, loss: Loss) -> Array:
        """(workers, 2): sums of the losses and of the right answers."""
        return self._of_cluster(self._run(lambda own: jobs.Test(*self._scoring(own, loss)), batch, loss), batch.size)

    def train(self, batch: Batch, loss: Loss, optimizer: Optimizer, steps_taken: int) -> Array:
        """Take one step, and return what `test` would have before it."""
        self._clock.set(steps_taken, optimizer.iterations + 1, optimizer.learning_rate)
        scores = self._run(
            lambda own: jobs.Train(*self._scoring(own, loss), optimizer, self._clock), batch, loss, optimizer
        )
        self._clock.expect_tick()
        optimizer.iterations += 1
        if self.device.name == "cpu":
            optimizer.flush_subnormals()
        return self._of_cluster(scores, batch.size)

    def _of_cluster(self, scores: Array, rows: int) -> Array:
        if self.cluster.size == 1:
            return scores
        repeated = rows < self.cluster.size and self.cluster.rank > 0  # see _shards
        total = scores.sum(axis=0, keepdims=True) * (not repeated)
        self.device.on_host(self.cluster.add_up, total)
        return total

    def _scoring(self, batch: Batch, loss: Loss) -> tuple[Chain, np.dtype, Batch, Array, Loss]:
        scores = self.device.xp.zeros((len(self._devices), 2), dtype=np.float64)
        return scored_chain(self.planned, loss), self.dtype, batch, scores, loss

    def _run(self, new_job: Callable[[Batch], jobs.Predict], batch: Batch, *helpers: Loss | Optimizer) -> Array:
        if helpers:  # callbacks may have run since the last batch; between a prediction's batches nothing does
            self._notice_changes()
        key = (*helpers, batch.form)
        if prepared := self._prepared.pop(key, None):
            prepared.job.batch.overwrite(batch, self.device)
        else:
            self._watch(helpers)
            prepared = _Prepared(new_job(batch.own_copy(self.device)), self._can_replay())
        try:
            self._run_prepared(prepared, batch.size)
        except MemoryError as error:
            advice = f"Try batch_size={batch.size // 2} (--batch-size {batch.size // 2})."
            raise MemoryError(
                f"Out of memory on device {self.device.name} at batch size {batch.size}: {error}\n"
                + (advice if batch.size > 1 else "Try a smaller model or smaller images.")
            ) from error
        prepared.runs += 1
        self._prepared[key] = prepared  # as the most recent
        if len(self._prepared) > MOST_PREPARED:
            del self._prepared[next(iter(self._prepared))]
        return prepared.job.out

    def _run_prepared(self, prepared: _Prepared, rows: int) -> None:
        job, on_cpu = prepared.job, self.device.name == "cpu"
        if prepared.replay:
            prepared.replay(self._workers)
        elif prepared.replayable and on_cpu and (prepared.runs or isinstance(job, jobs.Train)):
            prepared.replay = run_and_record(job, self._shards(rows), self._workers)
        elif prepared.replayable and prepared.runs:
            graph = Graph(self.device.xp, lambda: self.for_each_shard(job.run, rows))
            prepared.replay = lambda workers: graph.launch()
            graph.launch()
        else:
            self.for_each_shard(job.run, rows)

    def _can_replay(self) -> bool:
        """Other people's code may do things that a recording would miss, such as drawing from np.random."""
        foreign = [type(each) for each in self._watched if not is_built_in(type(each))]
        if foreign and self.device.name == "gpu-graph":
            warnings.warn(f"{foreign[0].__name__} is not built in, so this model runs uncaptured.", stacklevel=1)
        return not foreign and (
            self.device.name == "cpu" or (self.device.name == "gpu-graph" and self.cluster.size == 1)
        )

    def _shards(self, rows: int) -> list[Shard]:
        """Arithmetic divides among n threads but their turns at the interpreter add up, so the best n is a root."""
        cluster = self.cluster if rows >= self.cluster.size else ALONE  # too few to share: each process takes all
        own = share(range(rows), cluster.rank, cluster.size)
        worthwhile = math.isqrt(int(len(own) * sum(self._sizes) / THREAD_VALUES))
        return split(self._devices[: max(1, min(len(own), worthwhile))], own, rows, cluster)

    def _replan(self) -> None:
        for weight in self.model.all_weights:
            weight.move(self.device, self.dtype)
        self.planned = plan(self.model)
        self._sizes = [math.prod(layer.output_shape) for layer in self.model.walk() if layer.output_shape]
        self._prepared: dict[Hashable, _Prepared] = {}
        self._watched: list[Any] = []
        self._watch((*self.model.walk(), *(weight.regularizer for weight in self.model.weights if weight.regularizer)))

    def _watch(self, objects: tuple[Any, ...]) -> None:
        self._watched = list(dict.fromkeys([*self._watched, *objects]))
        self._seen = self._attributes()

    def _notice_changes(self) -> None:
        """Plans and recordings hold the settings of their time, and callers may change any, even during `fit`."""
        attributes = self._attributes()
        if len(attributes) != len(self._seen) or not all(map(operator.is_, attributes, self._seen)):
            self._replan()

    def _attributes(self) -> list[Any]:
        values = [value for each in self._watched for name, value in vars(each).items() if name not in COUNTERS]
        return values + [item for value in values if type(value) is list for item in value]
