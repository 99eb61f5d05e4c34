"""Several models as one."""

from collections.abc import Iterable
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.layers.base import Cache, Grads, Layer


class Ensemble(Layer):
    """The mean of its members' outputs. Members are layers or whole models, and all get the same input."""

    def __init__(self, members: Iterable[Layer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.members = list(members)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shapes = {member.connect(input_shape) for member in self.members}
        if len(shapes) != 1:
            raise ValueError(f"it needs members whose outputs have one shape; got {sorted(shapes)}.")
        return shapes.pop()

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        outputs, caches = zip(*(member.forward(x, step) for member in self.members), strict=True)
        return sum(outputs) / len(outputs), caches

    def backward(self, dy: Array, caches: Cache, step: Step) -> tuple[Array, Grads]:
        """x feeds every member, so their gradients add."""
        share = dy / len(caches)
        return sum(m.backpropagate(share, cache, step) for m, cache in zip(self.members, caches, strict=True)), {}
