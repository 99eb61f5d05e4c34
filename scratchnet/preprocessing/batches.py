"""Batches that are made when they are needed: what `flow` and `image_dataset_from_directory` return."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from scratchnet.config import whole_number
from scratchnet.utils import seed_or_next

Plan = list[Callable[[], Any]]  # a call for each batch of one pass


def planner(load: Callable[[np.ndarray], Any], rows: int, size: int, shuffle: bool, seed: int) -> Callable[[], Plan]:
    """Each call plans a new pass. `load` makes a batch from its row numbers."""
    starts, random = range(0, rows, whole_number("batch_size", size)), np.random.default_rng(seed)

    def plan() -> Plan:
        order = random.permutation(rows) if shuffle else np.arange(rows)
        return [partial(load, order[start : start + size]) for start in starts]

    return plan


class Flow:
    """Batches without end, as in Keras. Its length is that of one pass, which `fit` and `predict` go by."""

    def __init__(self, load: Callable[[np.ndarray], Any], rows: int, batch_size: int, shuffle: bool, seed: int) -> None:
        self.n, self.samples, self.batch_size = rows, rows, batch_size
        self._plan = planner(load, rows, batch_size, shuffle, seed)
        self._first = self._plan()
        self.reset()

    def reset(self) -> None:
        """Make `next` start a new pass."""
        self._stream = iter(self)

    def __len__(self) -> int:
        return len(self._first)

    def __getitem__(self, index: int) -> Any:
        return self._first[index]()

    def __iter__(self) -> Iterator[Any]:
        while self._first:
            yield from (make() for make in self._plan())

    def __next__(self) -> Any:
        return next(self._stream)


class Dataset:
    """One pass over NumPy batches at each iteration, with the everyday methods of tf.data."""

    class_names: list[str]
    file_paths: list[str]

    def __init__(self, plan: Callable[[], Plan]) -> None:
        self._plan, self._first = plan, plan()

    def __len__(self) -> int:
        return len(self._first)

    def __iter__(self) -> Iterator[Any]:
        return (make() for make in self._plan())

    cardinality, as_numpy_iterator = __len__, __iter__

    def map(self, map_func: Callable[..., Any], num_parallel_calls: object = None) -> "Dataset":
        """`map_func(x, y)` in place of each batch."""

        def mapped(make: Callable[[], Any]) -> Any:
            return map_func(*batch) if isinstance(batch := make(), tuple) else map_func(batch)

        return Dataset(lambda: [partial(mapped, make) for make in self._plan()])

    def take(self, count: int) -> "Dataset":
        """The first batches. They hold the same pictures at every pass, and none of those that `skip` gives."""
        return Dataset(lambda: self._first[: None if count < 0 else count])

    def skip(self, count: int) -> "Dataset":
        """All that `take` leaves."""
        return Dataset(lambda: self._first[len(self.take(count)) :])

    def shuffle(self, buffer_size: object = None, seed: int | None = None) -> "Dataset":
        """The batches in a new order at each pass."""
        random = np.random.default_rng(seed_or_next(seed))
        return Dataset(lambda: list(random.permutation(np.array(self._plan()))))

    def prefetch(self, buffer_size: object = None) -> "Dataset":
        """Changes nothing, and nor does `cache`: pictures are kept anyway, if they fit."""
        return self

    cache = prefetch

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"This dataset has no {name!r}. It is already in batches, and fit repeats it. Read class_names before "
            "map or take, and for anything else write a loop: for images, labels in dataset: ..."
        )
