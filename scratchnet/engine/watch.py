"""A trace holds the settings of its time, and callers may change any of them, even during `fit`."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

from scratchnet.engine.stand_ins import attributes, is_traceable
from scratchnet.layers import Layer


class Watch:
    """It keeps no reference to the model itself, which keeps its idle engine."""

    def __init__(self, model: Layer, refused: Collection[type]) -> None:
        self._watched: dict[Any, bool] = {}  # and whether each is traceable
        self._refused = refused
        self.add(model, [*list(model.walk())[1:], *(each.regularizer for each in model.weights if each.regularizer)])

    def add(self, model: Layer, objects: Iterable[Any] = ()) -> None:
        """Watch these too, and take everything as it is now."""
        self._watched |= {each: is_traceable(each) for each in objects}
        self._seen = self._attributes(model)

    def sees_change(self, model: Layer) -> bool:
        now = self._attributes(model)
        return len(now) != len(self._seen) or not all(map(operator.is_, now, self._seen))

    def _attributes(self, model: Layer) -> list[Any]:
        values = attributes(model)
        for each, traceable in self._watched.items():
            if traceable and type(each) not in self._refused:
                values += attributes(each)
            elif isinstance(each, Layer):
                values += [each.trainable, *each.inner_layers()]
                values += [part for weight in each.own_weights.values() for part in (weight.value, weight.regularizer)]
            else:
                values.append(getattr(each, "_slots", None))
        return values
