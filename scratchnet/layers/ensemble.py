"""Several models as one."""

from collections.abc import Iterable
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.chain import Chain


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


class TestTimeAugmentation(Ensemble):
    """The mean of one `body`'s outputs for the image itself and for `views` of it, such as `Affine(zoom=0.1)`."""

    def __init__(self, body: Layer, views: Iterable[Layer], **kwargs: Any) -> None:
        self.body, self.views = body, list(views)
        super().__init__([body, *(Chain([view, body]) for view in self.views)], **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "members"}
