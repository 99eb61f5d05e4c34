"""Running batches through a model: choosing the workers, tracing a step once, and playing it for every batch."""

import math
import operator
import warnings
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from scratchnet.backend import Array, Device, Step, get_device, module_of
from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.backend.cores import claim_cores
from scratchnet.backend.device import Call, on_host
from scratchnet.backend.workers import Meeting, Shard, Workers, share
from scratchnet.config import Configurable, is_built_in
from scratchnet.engine import jobs
from scratchnet.engine.batch import Batch, Examples
from scratchnet.engine.clock import Clock
from scratchnet.engine.convolution.cost import cheapest_transforms
from scratchnet.engine.fuse import Pool, compiled
from scratchnet.engine.plan import Planner
from scratchnet.engine.stand_ins import TracedShard, attributes, culprit, is_traceable
from scratchnet.engine.trace import Trace, TraceError
from scratchnet.layers import Chain, Layer
from scratchnet.losses import Loss
from scratchnet.optimizers import Optimizer

THREAD_VALUES = 100_000  # activations that take as long as one more thread holds up the others
MOST_FULL_SHARES = 8  # more workers than this divide the same rows, so that a prediction's memory is bounded
EAGER_BATCH_SIZE = 32
MOST_PROGRAMS = 16
FLUSH_EVERY = 64  # iterations


@dataclass
class _Program:
    """A traced job. It reads `batch` and writes `results`."""

    batch: Batch
    results: list[Array]
    play: Call
    obstacle: str | None
    state: list[Array]  # all that it changes and that outlives it
    runs: int = 0


class Engine:
    """Use it inside `with engine.running():`, and keep the model alive. Results last until the next call."""

    def __init__(
        self, model: Layer, device: Device, dtype: np.dtype, cluster: Cluster = ALONE, planner: Planner | None = None
    ) -> None:
        self._model = weakref.ref(model)  # a model keeps its idle engine
        self.device, self.dtype, self.cluster, self.eager = device, dtype, cluster, False
        self._given_planner, self._clock, self._workers = planner, Clock(device), Workers()
        self._places: list[tuple[Device, Pool]] = []  # each worker's device and memory
        self._meetings: dict[int, Meeting] = {}
        self._forget()

    @contextmanager
    def running(self) -> Iterator["Engine"]:
        with claim_cores() as cores:
            self._cores = min(cores, self.device.most_workers)
            self._notice_changes()
            try:
                yield self
            finally:
                self._workers.stop()

    @property
    def inference_batch_size(self) -> int:
        values = self.device.inference_values * min(self._cores, MOST_FULL_SHARES) // self._cores
        rows = min(max(values // max(self._sizes), 1), 1024)
        if self._is_eager:
            return min(rows, EAGER_BATCH_SIZE)
        return self._cores * (rows // 16 * 16 or rows)  # whole vector registers

    def predict(self, x: np.ndarray) -> Array:
        return self.run(jobs.Predict(), Batch(Examples(x)))[0]

    def test(self, batch: Batch, loss: Loss) -> Array:
        """(1, 2): the sums of the losses and of the right answers."""
        self._notice_changes()  # callbacks may have run since the last batch; between a prediction's nothing does
        return self._of_cluster(self.run(jobs.Test(loss), batch)[0], batch.size)

    def train(self, batch: Batch, loss: Loss, optimizer: Optimizer, steps_taken: int) -> Array:
        """Take one step, and return what `test` would have before it."""
        self._notice_changes()
        (scores,) = self.run(jobs.Train(loss, optimizer, self._clock), batch, steps_taken, optimizer)
        self._clock.expect_tick()
        optimizer.iterations += 1
        for weight in self._model().trainable_weights if optimizer.iterations % FLUSH_EVERY == 0 else ():  # type: ignore[union-attr]
            self.device.flush_subnormals(optimizer.slots(weight))  # a dead unit's averages decay into them
        return self._of_cluster(scores, batch.size)

    def run(self, job: jobs.Predict, batch: Batch, steps_taken: int = 0, optimizer: Any = None) -> list[Array]:
        if job.training:
            self._clock.set(
                steps_taken, *((optimizer.iterations + 1, optimizer.learning_rate) if optimizer else (0, 0))
            )
        if job not in self._chains:
            self._chains[job] = job.chain(self._model())  # type: ignore[arg-type]
            self._watch([each for each in vars(job).values() if isinstance(each, Loss | Optimizer)])
        try:
            return self._run_eagerly(job, batch) if self._is_eager else self._play(job, batch)
        except MemoryError as error:
            advice = f"Try batch_size={batch.size // 2} (--batch-size {batch.size // 2})."
            raise MemoryError(
                f"Out of memory on device {self.device.name} at batch size {batch.size}: {error}\n"
                + (advice if batch.size > 1 else "Try a smaller model or smaller images.")
            ) from error

    def _run_eagerly(self, job: jobs.Predict, batch: Batch) -> list[Array]:
        (shard,) = self._shards(batch.size, most=1)
        with np.errstate(all="ignore"):
            results = self._step(job, self._chains[job], batch.own_copy(self.device), shard)
        self._seen = self._attributes()  # what a layer changes itself needs no new start
        return results

    def _step(self, job: jobs.Predict, chain: Chain, batch: Batch, shard: Shard) -> list[Array]:
        number = shard.stand_in(self._clock.steps_taken)
        step = Step(shard, self.dtype, training=job.training, with_backward=job.with_backward, number=number)
        return job.run(chain, shard.stand_in(batch).take(slice(shard.rows.start, shard.rows.stop)), step)

    def _play(self, job: jobs.Predict, batch: Batch) -> list[Array]:
        if program := self._programs.pop(key := (job, batch.form, self._cores), None):
            program.batch.overwrite(batch, self.device)
        else:
            program = self._compile(job, batch.own_copy(self.device))
        if program.runs == 1:
            for result in program.results:  # so that the last ones cannot pass for new
                result.fill(0)
            program.play = self.device.repeating(program.play, program.obstacle, program.state)
        else:
            program.play()
        program.runs += 1
        self._programs[key] = program  # as the most recent
        if len(self._programs) > MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program.results

    def _compile(self, job: jobs.Predict, batch: Batch) -> _Program:
        shards = self._shards(batch.size, self._cores)
        try:
            traced = [self._trace(job, batch, shard) for shard in shards]
            if not any(key[0] == job for key in self._programs):  # type: ignore[index]
                self._trace(job, batch, shards[0], earlier=traced[0][0].trace)[0].trace.clear()
        except Exception as error:
            if isinstance(error, MemoryError | Warning) or (kind := type(culprit(error))) in (
                type(None),
                *self._refused,
            ):
                raise
            reason = (
                f"{kind.__name__} cannot be traced: {error.args[0] if isinstance(error, TraceError) else repr(error)}"
            )
            if not is_built_in(kind):
                raise ValueError(f"{reason}. Change that, or set traceable = False.") from error
            warnings.warn(f"{reason}. So its code runs at every step.", stacklevel=1)  # as when a reader edits it
            self._refused.add(kind)
            self._watch([])
            return self._compile(job, batch)
        results = []
        for parts in zip(*(values for _, values in traced), strict=True):
            stops = list(accumulate(map(len, parts)))
            results.append(self.device.xp.empty((stops[-1], *parts[0].shape[1:]), dtype=parts[0].dtype))
            for part, stop in zip(parts, stops, strict=True):
                part.trace.deliver(part, results[-1][stop - len(part) : stop])
        written = {out.memory: out.memory.array for op in traced[0][0].trace.ops for out in op.outputs}
        state = [array for array in written.values() if array is not None]
        tasks = [
            partial(_play, compiled(shard.trace, pool))
            for (shard, _), (_, pool) in zip(traced, self._places, strict=False)
        ]
        obstacles = [f"{type(each).__name__} is not traceable" for each in traced[0][0].untraced]
        obstacles += ["MPI passes through the host"] * (self.cluster.size > 1)
        return _Program(
            batch, results, partial(self._workers.run, tasks, shards[0].meeting), next(iter(obstacles), None), state
        )

    def _trace(
        self, job: jobs.Predict, batch: Batch, real: Shard, earlier: Trace | None = None
    ) -> tuple[TracedShard, list[Array]]:
        shard = TracedShard(real, earlier, self._refused)
        chain, _ = shard.stand_in((self._chains[job], tuple(vars(job).values())))
        self._planner.plan(chain)
        before = {key: attributes(each) for key, (_, each) in shard.copies.items() if isinstance(each, Configurable)}
        with np.errstate(all="ignore"):
            results = self._step(job, chain, batch, shard)
        shard.check_copies(before)
        shard.copies.clear()
        return shard, results

    def _of_cluster(self, scores: Array, rows: int) -> Array:
        if self.cluster.size == 1:
            return scores.sum(axis=0, keepdims=True) if len(scores) > 1 else scores
        repeated = rows < self.cluster.size and self.cluster.rank > 0  # see _shards
        on_host(self.cluster.add_up, total := scores.sum(axis=0, keepdims=True) * (not repeated))
        return total

    def _shards(self, rows: int, most: int) -> list[Shard]:
        """Arithmetic divides among n threads but their turns at the interpreter add up, so the best n is a root."""
        cluster = self.cluster if rows >= self.cluster.size else ALONE  # too few to share: each process takes all
        own = share(range(rows), cluster.rank, cluster.size)
        count = max(1, min(len(own), most, math.isqrt(int(len(own) * sum(self._sizes) / THREAD_VALUES))))
        self._places += [(get_device(self.device.name), []) for _ in range(count - len(self._places))]
        meeting = self._meetings.setdefault(count, Meeting(count))
        return [Shard(self._places[n][0], share(own, n, count), rows, n, meeting, cluster) for n in range(count)]

    @property
    def _is_eager(self) -> bool:
        return self.eager or getattr(self._model(), "run_eagerly", False)

    def _forget(self) -> None:
        model: Any = self._model()
        for weight in model.all_weights:
            value = weight.value if module_of(weight.value) is self.device.xp else weight.numpy()
            if np.shape(value) != weight.shape:
                raise ValueError(f"{weight.path} must keep its shape {weight.shape}; it was set to {np.shape(value)}.")
            is_ready = module_of(weight.value) is self.device.xp and getattr(value, "dtype", None) == self.dtype
            if not (is_ready and value.flags.c_contiguous and getattr(value.flags, "writeable", True)):
                setattr(
                    weight.layer, weight.name, self.device.xp.asarray(np.array(weight.numpy(), self.dtype, order="C"))
                )
            if weight.regularizer:
                weight.regularizer = weight.regularizer  # an object, if it was set to a name
        self._planner = self._given_planner or Planner(partial(cheapest_transforms, self.device.costs))
        self._sizes = [math.prod(layer.output_shape) for layer in model.walk() if layer.output_shape] or [1]
        self._chains: dict[jobs.Predict, Chain] = {}
        self._programs: dict[Hashable, _Program] = {}
        self._refused: set[type] = set()
        self._watched: dict[Any, bool] = {}  # and whether each is traced
        self._watch([*list(model.walk())[1:], *(weight.regularizer for weight in model.weights if weight.regularizer)])

    def _watch(self, objects: list[Any]) -> None:
        self._watched |= {each: is_traceable(each) for each in objects}
        self._seen = self._attributes()

    def _notice_changes(self) -> None:
        """A trace holds the settings of its time, and callers may change any, even during `fit`."""
        now = self._attributes()
        if len(now) != len(self._seen) or not all(map(operator.is_, now, self._seen)):
            self._forget()

    def _attributes(self) -> list[Any]:
        values = attributes(self._model())
        for each, is_traced in self._watched.items():
            if is_traced and type(each) not in self._refused:
                values += attributes(each)
            elif isinstance(each, Layer):
                values += [each.trainable, *each.inner_layers()]
                values += [part for weight in each.own_weights.values() for part in (weight.value, weight.regularizer)]
            else:
                values.append(getattr(each, "_slots", None))
        return values


def _play(calls: list[Call]) -> None:
    for call in calls:
        call()
