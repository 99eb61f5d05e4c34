"""The contract that every layer keeps."""

import copy
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scratchnet import initializers
from scratchnet.backend import Array, Shape, Step, batch_first, batch_inside, sample_shape, solo_step, trial_step
from scratchnet.config import Configurable
from scratchnet.initializers import Initializer
from scratchnet.layers.keras_defaults import check_defaults
from scratchnet.layers.weights import Weight, assign, checked_shape
from scratchnet.regularizers import Regularizer

Cache: TypeAlias = Any  # whatever forward hands to backward
Grads: TypeAlias = dict[str, Array]  # by the weight's name

_made = itertools.count()


class _Computed:
    """A property that leaves its name free for a subclass's own attribute."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self.getter, self.__doc__ = getter, getter.__doc__

    def __get__(self, layer: Any, kind: type) -> Any:
        return self if layer is None else self.getter(layer)


class Result(np.ndarray):
    """An array with Keras's `numpy()`."""

    def numpy(self) -> np.ndarray:
        return np.asarray(self)


class Layer(Configurable):
    """A function with a hand-derived gradient.

    Subclasses write `forward` and `backward`, and `build` if they have weights. Both see images as (H, W, N, C)
    and vectors as (N, C). They change neither their arguments nor the layer.
    """

    is_base = True  # of this class alone: it is there to be subclassed
    takes_images: ClassVar[bool] = False
    takes_list = False  # of inputs; its input_shape is then a tuple of shapes, and its dx a list
    augments: ClassVar[bool] = False  # so a call on arrays acts as in training, unless it says otherwise
    _sources: Any = None  # the symbolic tensors that it was first called on
    _calls = 0  # on arrays
    constants: frozenset[str] = frozenset()  # from add_constant
    saved_attributes: ClassVar[tuple[str, ...]] = ()  # numbers to save that are neither arguments nor weights

    def __init__(
        self, *, name: str | None = None, trainable: bool = True, input_shape: Shape | None = None, **others: Any
    ) -> None:
        input_shape = (others.pop("input_dim"),) if "input_dim" in others else input_shape
        check_defaults(type(self).__name__, others)
        self.name = name or re.sub(r"(?<=[a-zD])(?=[A-Z][a-z])", "_", type(self).__name__).lower()
        self.has_default_name, self._serial = name is None, next(_made)
        self._trainable = bool(trainable)
        self.input_shape = None if input_shape is None else checked_shape(input_shape)  # of one sample
        self.output_shape: Shape | None = None  # known once built
        self.own_weights: dict[str, Weight] = {}

    def __call__(self, x: Any, *, training: bool | None = None) -> Any:
        """On a symbolic tensor, the next tensor of a model. On an array (N, ...), the output at once."""
        inputs = tuple(x) if isinstance(x, list | tuple) else (x,)
        tensor = next((each for each in inputs if hasattr(each, "made_by")), None)
        if (tensor or self.takes_list) and (not isinstance(x, list | tuple) if self.takes_list else len(inputs) > 1):
            raise ValueError(f"{self.name} takes {'a list of inputs, [a, b]' if self.takes_list else 'one input'}.")
        if tensor:
            return tensor.call(self, inputs, training)
        if training is None:
            training = not self.weights and any(layer.augments for layer in self.walk())
        y = self._compute(x, training)
        return [each.view(Result) for each in y] if isinstance(y, list) else y.view(Result)

    def _compute(self, x: Any, training: bool) -> Any:
        arrays = tuple(batch_inside(np.asarray(each, np.float32)).copy() for each in (x if self.takes_list else [x]))
        shapes: Any = tuple(map(sample_shape, arrays))
        layer = copy.deepcopy(self) if self.output_shape else self
        for weight in layer.all_weights:
            setattr(weight.layer, weight.name, weight.numpy())
        for each in () if layer.all_weights else layer.walk():  # without weights, any shape will do
            each.input_shape = each.output_shape = None
        layer.connect(shapes if self.takes_list else shapes[0])
        self._calls += training  # for new random numbers
        step = solo_step(arrays[0].shape[-2], training=training, with_backward=False, number=self._calls)
        return batch_first(layer.forward(arrays if self.takes_list else arrays[0], step)[0]).copy()

    @_Computed
    def input(self) -> Any:
        """The symbolic tensor that it was first called on, in a Sequential or by hand."""
        return list(self.output.sources) if self.takes_list else self.output.sources[0]

    @_Computed
    def output(self) -> Any:
        """The symbolic tensor from that call."""
        if not self._sources:
            raise AttributeError(f"{self.name} has no input or output yet. Start its model with sn.Input(shape).")
        return self._sources[0].made_by(self, self._sources)

    def __getstate__(self) -> dict[str, Any]:
        """A copy does not take all the layers before it along."""
        return {name: value for name, value in vars(self).items() if name != "_sources"}

    def build(self, input_shape: Shape) -> None:
        """Create weights with `add_weight`, given one sample's shape: (H, W, C) or (C,)."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        """Return the output, and whatever backward will need."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(x, step), in place of Keras's call.")

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """Given dLoss/dy, return dLoss/dx and each weight's gradient."""
        raise NotImplementedError(f"{type(self).__name__} must define backward(dy, cache, step).")

    def backpropagate(self, dy: Array, cache: Cache, step: Step) -> Array:
        """Run backward, hand the weights' gradients to the step, and return dx. Call this on an inner layer."""
        dx, grads = _pair(self.backward(dy, cache, step), self, "backward must return (dx, gradients), or (dx, {})")
        if not isinstance(grads, dict):
            raise ValueError(f"{self.name}: backward must return its gradients as a dict by name, or {{}} for none.")
        if unknown := grads.keys() - self.own_weights.keys() - self.constants:
            raise ValueError(f"{self.name}: backward has a gradient for {min(unknown)!r}, which add_weight never made.")
        for weight in (weight for weight in self.own_weights.values() if weight.trainable):
            if getattr(grads.get(weight.name), "shape", None) != weight.shape:
                raise ValueError(f"{self.name}: backward must return a {weight.shape} gradient for {weight.name!r}.")
            step.add_gradient(weight, grads[weight.name])
        return dx

    def add_weight(
        self,
        name: str,
        shape: Shape,
        initializer: str | Initializer = "glorot_uniform",
        regularizer: str | Regularizer | None = None,
        trainable: bool = True,
    ) -> Array:
        """Create a weight, keep it as the attribute `name`, and return it."""
        setattr(self, name, np.array(initializers.get(initializer)(checked_shape(shape)), np.float32, order="C"))
        self.own_weights[name] = Weight(self, name, tuple(shape), trainable)
        if regularizer:
            self.own_weights[name].regularizer = regularizer
        return getattr(self, name)

    def add_constant(self, name: str, value: float) -> Array:
        """Return `value`, to stand for a weight that an option has left out. Its gradient is ignored."""
        self.constants |= {name}
        return value

    def connect(self, input_shape: Shape) -> Shape:
        """Build for samples of this shape, unless that is done, and return the shape of an output sample."""
        if self.input_shape not in (None, input_shape):
            raise ValueError(f"{self.name} takes samples of shape {self.input_shape}, but would get {input_shape}.")
        if self.output_shape is None:
            try:
                if self.takes_list and not isinstance(input_shape[0], tuple):
                    raise ValueError("it takes a list of tensors, as in layer([a, b]), so it needs an sn.Model.")
                if self.takes_images and len(input_shape) != 3:
                    raise ValueError(f"expected images (height, width, channels), got samples of shape {input_shape}.")
                self.build(input_shape)
                self.output_shape = self.compute_output_shape(input_shape)
            except ValueError as error:
                raise ValueError(f"{self.name}: {error}") from error
            self.input_shape = input_shape
            if not self.trainable:
                self.trainable = False  # now for the layers inside it too
        return self.output_shape

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """Found by running one blank sample, so no layer needs a formula for it."""
        shapes: Any = input_shape if self.takes_list else [input_shape]
        blanks = tuple(batch_inside(np.zeros((1, *shape), np.float32)) for shape in shapes)
        blank = blanks if self.takes_list else blanks[0]
        with trial_step() as step:
            y, _ = _pair(self.forward(blank, step), self, "forward must return (y, cache), or (y, None)")
        return sample_shape(y)

    def inner_layers(self) -> list["Layer"]:
        """Layers kept as attributes, alone or in lists and dicts."""
        return _layers_in(vars(self))

    def walk(self) -> Iterator["Layer"]:
        """This layer and all inside it, each once."""
        yield self
        yield from dict.fromkeys(layer for inner in self.inner_layers() for layer in inner.walk())

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self.walk():
            layer._trainable = bool(trainable)

    @property
    def all_weights(self) -> list[Weight]:
        return list(dict.fromkeys(weight for layer in self.walk() for weight in layer.own_weights.values()))

    @property
    def weights(self) -> list[Weight]:
        return [weight for weight in self.all_weights if weight.in_keras]

    @property
    def trainable_weights(self) -> list[Weight]:
        return [weight for weight in self.weights if weight.trainable]

    @property
    def non_trainable_weights(self) -> list[Weight]:
        return [weight for weight in self.weights if not weight.trainable]

    def count_params(self) -> int:
        """The number of values in all weights, moving statistics included."""
        return sum(weight.value.size for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """Copies, in Keras's order and shapes."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, values: Sequence[ArrayLike]) -> None:
        """Replace all weights, or on an error none."""
        assign(self.weights, values)
        for layer in self.walk():
            layer.on_weights_set()

    def on_weights_set(self) -> None:
        """Called after `set_weights`."""


def _layers_in(value: object) -> list[Layer]:
    if isinstance(value, list | tuple | dict):
        return [layer for item in (value.values() if isinstance(value, dict) else value) for layer in _layers_in(item)]
    return [value] if isinstance(value, Layer) else []


def _pair(result: Any, layer: Layer, expected: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError(f"{type(layer).__name__}.{expected}; it returned {type(result).__name__}.")
    return result[0], result[1]
