"""A trace holds the settings of its time, and callers may change any of them, even during `fit`."""

import operator
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

from scratchnet.engine.stand_ins import UNWATCHED, attributes, is_traceable
from scratchnet.layers import Layer
from scratchnet.optimizers import Optimizer


class Watch:
    """It keeps no reference to the model itself, which keeps its idle engine."""

    def __init__(self, model: Layer, refused: Collection[type]) -> None:
        self._watched: dict[Any, bool] = {}  # and whether each is traceable
        self._refused = refused
        metrics = [each for each in getattr(model, "metrics", ()) if not isinstance(each, str)]
        regularizers = [each.regularizer for each in model.weights if each.regularizer]
        self.add(model, [*list(model.walk())[1:], *regularizers, *metrics])

    def add(self, model: Layer, objects: Iterable[Any] = ()) -> None:
        """Watch these too, and take everything as it is now."""
        self._watched |= {each: is_traceable(each) for each in objects}
        traced = [each for each, traceable in self._watched.items() if traceable and type(each) not in self._refused]
        self._untraced = [each for each in self._watched if each not in traced]
        self._counting = [each for each in traced if isinstance(each, Optimizer) or UNWATCHED & vars(each).keys()]
        self._views: list[Iterable[Any]] = [vars(each).values() for each in traced if each not in self._counting]
        self._views += [value for view in self._views for value in view if type(value) is list]  # these stay live
        self._seen = self._attributes(model)

    def sees_change(self, model: Layer) -> bool:
        now = self._attributes(model)
        return len(now) != len(self._seen) or not all(map(operator.is_, now, self._seen))

    def _attributes(self, model: Layer) -> list[Any]:
        values = list(chain(*self._views, *map(attributes, (model, *self._counting))))
        for each in self._untraced:
            if isinstance(each, Layer):
                values += [each.trainable, *each.inner_layers()]
                values += [part for weight in each.own_weights.values() for part in (weight.value, weight.regularizer)]
            else:
                values += [getattr(each, name, None) for name in ("_slots", "clipnorm", "global_clipnorm")]
        return values
