"""Rules that turn gradients into changes of the weights, with Keras's formulas and defaults."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from scratchnet import schedules
from scratchnet.backend import Array, Step, module_of
from scratchnet.config import Configurable, is_built_in, number, one_of, resolve, whole_number
from scratchnet.layers.weights import Weight

LearningRate = float | schedules.LearningRateSchedule
Checks = dict[str, Callable[[str, Any], Any]]  # from a setting's name and value to the value to keep

_fraction = partial(number, below=1)


def _flag(name: str, given: Any) -> bool:
    return bool(one_of(name, given, (False, True, None)))


class Rates(NamedTuple):
    """One step's factors, each an array of one value."""

    step_size: Array
    shrink: Array | None  # for weight decay


class Optimizer(Configurable):
    """A subclass writes `update`, and sets `slot_count` to the number of arrays that it keeps for each weight."""

    slot_count = 0
    optional_slot: ClassVar[str | None] = None  # the setting that needs one more slot while it is on
    checks: ClassVar[Checks] = {
        "iterations": partial(whole_number, least=0),
        "weight_decay": lambda name, given: None if given is None else number(name, given),
    }
    iterations = 0  # updates made
    slots_began = 0  # the iteration at which the slots were zero
    first_learning_rate = 0.0
    schedule: schedules.LearningRateSchedule | None = None
    owner: object = None  # the mark of the model that it trains

    def __init__(self, learning_rate: LearningRate, *, weight_decay: float | None = None) -> None:
        self._slots: dict[Weight, Array] = {}
        self.schedule = learning_rate if isinstance(learning_rate, schedules.LearningRateSchedule) else None
        if not isinstance(learning_rate, schedules.LearningRateSchedule):
            self.learning_rate = learning_rate
        self.weight_decay = weight_decay

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting is checked whenever it is set. A name that nothing would read is refused."""
        cls = type(self)
        if name in self.checks:
            value = self.checks[name](name, value)
        elif not (name.startswith("_") or hasattr(cls, name) or self._may_have(name)):
            raise AttributeError(f"{cls.__name__} has no setting {name!r}. It has {', '.join(self.get_config())}.")
        if name == self.optional_slot and bool(value) != bool(getattr(self, name, False)):
            self.slot_count += 1 if value else -1
            old, self._slots = self._slots, {}
            for weight, slots in old.items():
                self.slots(weight)[: len(slots)] = slots[: self.slot_count]
        super().__setattr__(name, value)
        if name == "iterations" and value < self.slots_began:  # rewound
            self.clear_slots()

    def _may_have(self, name: str) -> bool:
        """A user's class has attributes of its own, but `lr` is one only if its constructor says so."""
        return not is_built_in(type(self)) and (name != "lr" or name in inspect.signature(type(self)).parameters)

    @property
    def learning_rate(self) -> float:
        """The next update's."""
        return self.schedule(self.iterations) if self.schedule else self._learning_rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: float) -> None:
        if self.schedule:
            raise ValueError("This optimizer follows a schedule, so its learning rate cannot be set, as by a callback.")
        self._learning_rate = number("learning_rate", learning_rate)
        if self.iterations == self.slots_began:
            self.first_learning_rate = self._learning_rate

    @property
    def schedule_has_ended(self) -> bool:
        """Whether the rate has come down to 0 to stay there."""
        rate, now = self.schedule, self.iterations
        return rate is not None and rate(now) == 0 == rate(now + 1) and any(map(rate, range(now)))

    def clear_slots(self) -> None:
        """Start the averages again from zero. The schedule goes on."""
        self._slots, self.slots_began = {}, self.iterations

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learning_rate": self.schedule or self.learning_rate}

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        """Change the weights w and their slots in place, given their gradients g. All have the weight's shape."""
        raise NotImplementedError

    def step_size(self, learning_rate: Array, t: Array, step: Step) -> Array:
        """The `rate` that `update` gets at its t-th update of the slots, counting from 1."""
        return learning_rate

    def rates(self, learning_rate: Array, t: Array, step: Step) -> Rates:
        shrink = (1 - learning_rate * self.weight_decay).astype(step.dtype) if self.weight_decay else None
        age = t - self.slots_began if self.slots_began else t
        return Rates(self.step_size(learning_rate, age, step).astype(step.dtype), shrink)

    def apply(self, w: Array, g: Array, slots: Sequence[Array], rates: Rates, step: Step) -> None:
        if rates.shrink is not None:
            w *= rates.shrink
        self.update(w, g, slots, rates.step_size, step)

    def slots(self, weight: Weight) -> Array:
        """(slot_count, weight's size), starting at zero."""
        if weight not in self._slots:
            self._slots[weight] = module_of(weight.value).zeros(
                (self.slot_count, weight.value.size), weight.value.dtype
            )
        return self._slots[weight]


class SGD(Optimizer):
    """w −= learning_rate · g. With momentum, w moves by a velocity that the gradients push."""

    optional_slot = "momentum"
    checks = Optimizer.checks | {"momentum": _fraction, "nesterov": _flag}

    def __init__(
        self, learning_rate: LearningRate = 0.01, momentum: float = 0.0, nesterov: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov = momentum, nesterov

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

    slot_count, optional_slot = 1, "momentum"
    checks = Optimizer.checks | {"rho": _fraction, "momentum": _fraction, "epsilon": number}

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.momentum, self.epsilon = rho, momentum, epsilon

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

    slot_count, optional_slot = 2, "amsgrad"
    checks = Optimizer.checks | {"beta_1": _fraction, "beta_2": _fraction, "epsilon": number, "amsgrad": _flag}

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
        self.beta_1, self.beta_2, self.epsilon, self.amsgrad = beta_1, beta_2, epsilon, amsgrad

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
