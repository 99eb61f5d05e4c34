"""Running batches through a model: choosing the workers, tracing a step once, and playing it for every batch."""

import math
import time
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scratchnet.backend import Array, Device, Step, module_of
from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.backend.cores import claim_cores
from scratchnet.backend.device import Call, on_host
from scratchnet.backend.workers import Shard
from scratchnet.engine import jobs
from scratchnet.engine.batch import Batch
from scratchnet.engine.clock import Clock
from scratchnet.engine.convolution.cost import cheapest_transforms
from scratchnet.engine.crew import Crew
from scratchnet.engine.plan import Planner
from scratchnet.engine.program import Program, traced_program
from scratchnet.engine.watch import Watch
from scratchnet.layers import Chain, Layer
from scratchnet.losses import Loss
from scratchnet.optimizers import Optimizer

MOST_FULL_SHARES = 8  # more workers than this divide the same rows, so that a prediction's memory is bounded
MOST_INFERENCE_VALUES = 1 << 24  # in a worker's widest activation
EAGER_BATCH_SIZE = 32
MOST_PROGRAMS = 16
FLUSH_EVERY = 64  # iterations


@dataclass
class _Prepared:
    """A program that reads `batch`."""

    batch: Batch
    program: Program
    play: Call
    workers: int
    obstacle: str | None  # to playing it anywhere but in this interpreter
    runs: int = 0


class Engine:
    """Use it inside `with engine.running():`, and keep the model alive. Results last until the next call."""

    def __init__(
        self, model: Layer, device: Device, dtype: np.dtype, cluster: Cluster = ALONE, planner: Planner | None = None
    ) -> None:
        self._model: Any = weakref.ref(model)  # a model keeps its idle engine
        self.device, self.dtype, self.cluster, self.eager = device, dtype, cluster, False
        self._given_planner, self._clock, self._crew = planner, Clock(device), Crew(device)
        self._chains: dict[jobs.Predict, Chain]
        self._prepared: dict[Hashable, _Prepared]
        self._start_afresh()

    @contextmanager
    def running(self) -> Iterator["Engine"]:
        with claim_cores() as cores:
            self._cores = min(cores, self.device.most_workers)
            self._notice_changes()
            try:
                yield self
            finally:
                self._crew.steps_ahead = 0
                self._crew.threads.stop()
                if self._crew.has_weights:
                    self._start_afresh()

    def expect(self, steps: int) -> None:
        """Say how many batches are about to come. Worker processes repay their start only if those are many."""
        self._crew.steps_ahead = steps

    @property
    def inference_batch_size(self) -> int:
        """Small batches stay in the cache, but every worker reads and transforms the weights for each."""
        values = min(self.device.inference_values + 3 * self._weights, MOST_INFERENCE_VALUES)
        rows = min(max(values // max(self._sizes), 1), 1024)
        if self._is_eager:
            return min(rows, EAGER_BATCH_SIZE)
        rows = rows // 16 * 16 or rows  # whole vector registers
        return self._cores * max(rows * min(self._cores, MOST_FULL_SHARES) // self._cores, 1)

    def test(self, batch: Batch, loss: Loss) -> Array:
        """(1, 1 + metrics): the sums of the losses and of each metric."""
        self._notice_changes()  # callbacks may have run since the last batch; between a prediction's nothing does
        return self._of_cluster(self.run(jobs.Test(loss), batch)[0], batch.size)

    def train(self, batch: Batch, loss: Loss, optimizer: Optimizer, steps_taken: int) -> Array:
        """Take one step, and return what `test` would have before it."""
        self._notice_changes()
        (scores,) = self.run(jobs.Train(loss, optimizer, self._clock), batch, steps_taken, optimizer)
        self._clock.expect_tick()
        optimizer.iterations += 1
        for weight in self._model().trainable_weights if optimizer.iterations % FLUSH_EVERY == 0 else ():
            self.device.flush_subnormals(optimizer.slots(weight))  # a dead unit's averages decay into them
        return self._of_cluster(scores, batch.size)

    def run(self, job: jobs.Predict, batch: Batch, steps_taken: int = 0, optimizer: Any = None) -> list[Array]:
        if job.training:
            rates = (optimizer.iterations + 1, optimizer.learning_rate) if optimizer else (0, 0)
            self._clock.set(steps_taken, *rates)
        if job not in self._chains:
            self._chains[job] = job.chain(self._model())
            self._watch.add(self._model(), [each for each in vars(job).values() if isinstance(each, Loss | Optimizer)])
        try:
            return self._run_eagerly(job, batch) if self._is_eager else self._play(job, batch)
        except MemoryError as error:
            advice = f"Try batch_size={batch.size // 2} (--batch-size {batch.size // 2})."
            raise MemoryError(
                f"Out of memory on device {self.device.name} at batch size {batch.size}: {error}\n"
                + (advice if batch.size > 1 else "Try a smaller model or smaller images.")
            ) from error

    def _run_eagerly(self, job: jobs.Predict, batch: Batch) -> list[Array]:
        (shard,), _ = self._shards(batch.size, cores=1)
        with np.errstate(all="ignore"):
            results = self._step(job, batch.own_copy(self.device), self._chains[job], shard)
        self._watch.add(self._model())  # what a layer changes itself needs no new start
        return results

    def _step(self, job: jobs.Predict, batch: Batch, chain: Chain, shard: Shard) -> list[Array]:
        number = shard.stand_in(self._clock.steps_taken)
        step = Step(shard, self.dtype, training=job.training, with_backward=job.with_backward, number=number)
        results = job.run(chain, shard.stand_in(batch).take(slice(shard.rows.start, shard.rows.stop)), step)
        step.updates.clear()  # they refer to the step, and the cycle would keep the worker's memory
        return results

    def _play(self, job: jobs.Predict, batch: Batch) -> list[Array]:
        if ready := self._prepared.pop(key := (job, batch.form, self._cores), None):
            ready.batch.overwrite(batch, self.device)
        else:
            ready = self._compile(job, batch.own_copy(self.device))
        start, results = time.perf_counter(), ready.program.results
        try:
            if ready.runs == 1:
                for result in results:  # so that the last ones cannot pass for new
                    result.fill(0)
                ready.play = self.device.repeating(ready.play, ready.obstacle, ready.program.written)
            else:
                ready.play()
        except BaseException:
            self._start_afresh()  # which ends any worker processes
            raise
        ready.runs += 1
        self._prepared[key] = ready  # as the most recent
        if len(self._prepared) > MOST_PROGRAMS:
            del self._prepared[next(iter(self._prepared))]
        is_movable = ready.workers > 1 and ready.runs > 1 and not ready.obstacle
        if is_movable and self._crew.wants_change(time.perf_counter() - start, ready.workers):
            self._move_to_processes(job)
        return results

    def _compile(self, job: jobs.Predict, batch: Batch) -> _Prepared:
        def plan(chain: Chain, shard: Shard) -> None:
            infers = not (job.training or job.with_backward)
            self._planner.plan(chain, Step(shard, self.dtype, with_backward=False) if infers else None)

        shards, workers = self._shards(batch.size, self._cores)
        code, helpers, is_new = partial(self._step, job, batch), tuple(vars(job).values()), job not in self._traced
        program = traced_program(code, self._chains[job], helpers, shards, plan, self._refused, is_new)
        self._traced.add(job)
        self._watch.add(self._model())
        obstacles = [f"{type(each).__name__} is not traceable" for each in program.untraced]
        obstacles += ["MPI passes through the host"] * (self.cluster.size > 1)
        play = self._crew.player(program, workers, batch.size * sum(self._sizes), stays_here=bool(obstacles))
        return _Prepared(batch, program, play, workers, next(iter(obstacles), None))

    def _move_to_processes(self, job: jobs.Predict) -> None:
        if isinstance(job, jobs.Train) and self._crew.steps_ahead:  # too much to copy back and forth at each step
            weights, slots = self._model().all_weights, job.optimizer._slots
            self._crew.share_out([*((vars(each.layer), each.name) for each in weights), *((slots, w) for w in slots)])
            self._watch.add(self._model())
        self._prepared, self._chains = {}, {}

    def _of_cluster(self, scores: Array, rows: int) -> Array:
        if self.cluster.size == 1:
            return scores.sum(axis=0, keepdims=True) if len(scores) > 1 else scores
        repeated = rows < self.cluster.size and self.cluster.rank > 0  # see _shards
        on_host(self.cluster.add_up, total := scores.sum(axis=0, keepdims=True) * (not repeated))
        return total

    def _shards(self, rows: int, cores: int) -> tuple[list[Shard], int]:
        cluster = self.cluster if rows >= self.cluster.size else ALONE  # too few to share: each process takes all
        return self._crew.shards(rows, cluster, cores, sum(self._sizes), self._weights)

    @property
    def _is_eager(self) -> bool:
        return self.eager or getattr(self._model(), "run_eagerly", False)

    def _notice_changes(self) -> None:
        if self._watch.sees_change(self._model()) or self._crew.is_inherited:
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._crew.disband()
        model, xp = self._model(), self.device.xp
        for weight in model.all_weights:
            value = weight.value
            if np.shape(value) != weight.shape:
                raise ValueError(f"{weight.path} must keep its shape {weight.shape}; it was set to {np.shape(value)}.")
            fits = module_of(value) is xp and getattr(value, "dtype", None) == self.dtype and value.flags.c_contiguous
            if not (fits and getattr(value.flags, "writeable", True)):
                setattr(weight.layer, weight.name, xp.asarray(np.array(weight.numpy(), self.dtype, order="C")))
            if weight.regularizer:
                weight.regularizer = weight.regularizer  # an object, if it was set to a name
        self._planner = self._given_planner or Planner(partial(cheapest_transforms, self.device.costs))
        shapes = (layer.output_shape for layer in model.walk() if not getattr(layer, "ends", ()))
        self._sizes = [math.prod(shape) for shape in shapes if shape] or [1]
        self._weights, self._prepared, self._chains = model.count_params(), {}, {}
        self._traced: set[jobs.Predict] = set()
        self._refused: set[type] = set()
        self._watch = Watch(model, self._refused)
