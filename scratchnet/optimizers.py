"""Rules that turn gradients into changes of the weights, with Keras's formulas and defaults."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from scratchnet import schedules
from scratchnet.backend import Array, Step
from scratchnet.config import Configurable, number, resolve
from scratchnet.layers.base import Weight

FLUSH_EVERY = 64  # iterations
NEGLIGIBLE = 1e-30

LearningRate = float | schedules.LearningRateSchedule


class Rates(NamedTuple):
    """One step's factors, each an array of one value."""

    step_size: Array
    shrink: Array | None  # for weight decay


class Optimizer(Configurable):
    """A subclass writes `update`, and sets `slot_count` to the number of arrays that it keeps for each weight."""

    slot_count = 0

    def __init__(self, learning_rate: LearningRate, *, weight_decay: float | None = None) -> None:
        self.iterations = 0  # updates made
        self.schedule = learning_rate if isinstance(learning_rate, schedules.LearningRateSchedule) else None
        if not isinstance(learning_rate, schedules.LearningRateSchedule):
            self.learning_rate = learning_rate
        self.weight_decay = None if weight_decay is None else number("weight_decay", weight_decay)
        self._slots: dict[Weight, Array] = {}

    @property
    def learning_rate(self) -> float:
        """The next update's."""
        return self.schedule(self.iterations) if self.schedule else self._learning_rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: float) -> None:
        if self.schedule:
            raise ValueError("This optimizer follows a schedule, so its learning rate cannot be set, as by a callback.")
        self._learning_rate = number("learning_rate", learning_rate)
        if self.iterations == 0:
            self.first_learning_rate = self._learning_rate

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learning_rate": self.schedule or self.learning_rate}

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        """Change the weights w and their slots in place, given their gradients g. All are flat and equally long."""
        raise NotImplementedError

    def step_size(self, learning_rate: Array, t: Array, step: Step) -> Array:
        """The `rate` that `update` gets at iteration t, counting from 1."""
        return learning_rate

    def rates(self, learning_rate: Array, t: Array, step: Step) -> Rates:
        shrink = step.copy(1 - learning_rate * self.weight_decay) if self.weight_decay else None
        return Rates(step.copy(self.step_size(learning_rate, t, step)), shrink)

    def apply(self, w: Array, g: Array, slots: Sequence[Array], rates: Rates, step: Step) -> None:
        if rates.shrink is not None:
            w *= rates.shrink
        self.update(w, g, slots, rates.step_size, step)

    def flush_subnormals(self) -> None:
        """A dead unit's averages decay into subnormal numbers, on which CPUs are many times slower."""
        for slots in self._slots.values() if self.iterations % FLUSH_EVERY == 0 else ():
            slots *= abs(slots) > NEGLIGIBLE

    def slots(self, weight: Weight) -> Array:
        """(slot_count, weight's size), starting at zero."""
        if weight not in self._slots:
            zeros = weight.device.xp.zeros((self.slot_count, weight.value.size), dtype=weight.value.dtype)
            self._slots.setdefault(weight, zeros)  # another worker may have got here first
        return self._slots[weight]


class SGD(Optimizer):
    """w −= learning_rate · g. With momentum, w moves by a velocity that the gradients push."""

    def __init__(
        self, learning_rate: LearningRate = 0.01, momentum: float = 0.0, nesterov: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum = number("momentum", momentum, below=1)
        self.nesterov = bool(nesterov)
        self.slot_count = 1 if momentum else 0

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        push = -rate * g
        if not self.momentum:
            w += push
            return
        (velocity,) = slots
        velocity *= self.momentum
        velocity += push
        w += self.momentum * velocity + push if self.nesterov else velocity


class RMSprop(Optimizer):
    """Divides each gradient by its own recent size: the root of v, a moving average of g²."""

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho = number("rho", rho, below=1)
        self.momentum = number("momentum", momentum, below=1)
        self.epsilon = number("epsilon", epsilon)
        self.slot_count = 2 if momentum else 1

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        v = _average_into(slots[0], g * g, self.rho)
        change = rate * g / step.xp.sqrt(v + self.epsilon)
        if self.momentum:
            velocity = slots[1]
            velocity *= self.momentum
            velocity += change
            change = velocity
        w -= change


class Adam(Optimizer):
    """Moves by m / sqrt(v), the moving averages of g and g². With `amsgrad`, v is replaced by its highest value."""

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = number("beta_1", beta_1, below=1)
        self.beta_2 = number("beta_2", beta_2, below=1)
        self.epsilon = number("epsilon", epsilon)
        self.amsgrad = bool(amsgrad)
        self.slot_count = 3 if amsgrad else 2

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        m = _average_into(slots[0], g, self.beta_1)
        v = _average_into(slots[1], g * g, self.beta_2)
        if self.amsgrad:
            v = step.xp.maximum(slots[2], v, out=slots[2])
        w -= rate * m / (step.xp.sqrt(v) + self.epsilon)

    def step_size(self, learning_rate: Array, t: Array, step: Step) -> Array:
        """Corrected for both averages having started at zero."""
        return learning_rate * step.xp.sqrt(1 - self.beta_2**t) / (1 - self.beta_1**t)


class AdamW(Adam):
    """Adam with weight decay, which shrinks the weights directly and not through the gradient."""

    def __init__(self, learning_rate: LearningRate = 1e-3, weight_decay: float = 0.004, **kwargs: Any) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **kwargs)


def _average_into(average: Array, new: Array, keep: float) -> Array:
    average *= keep
    average += (1 - keep) * new
    return average


BY_NAME: dict[str, Callable[[], Optimizer]] = {"sgd": SGD, "rmsprop": RMSprop, "adam": Adam, "adamw": AdamW}


def get(optimizer: str | Optimizer) -> Optimizer:
    """From a name such as "adam", or an optimizer itself."""
    return resolve("optimizer", optimizer, Optimizer, BY_NAME)
