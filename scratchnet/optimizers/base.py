"""What all optimizers share: the learning rate, slots, weight decay and clipping."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from scratchnet.backend import Array, Step, module_of
from scratchnet.config import Configurable, is_built_in, number, only_defaults, whole_number
from scratchnet.layers.weights import Weight
from scratchnet.optimizers import schedules

LearningRate = float | schedules.LearningRateSchedule
Checks = dict[str, Callable[[str, Any], Any]]  # from a setting's name and value to the value to keep
CLIPS = ("clipnorm", "clipvalue", "global_clipnorm")
NOT_IMPLEMENTED = {"use_ema": False, "ema_momentum": 0.99} | dict.fromkeys(
    ("ema_overwrite_frequency", "loss_scale_factor", "gradient_accumulation_steps")
)


class _Rate(float):
    """A learning rate with the methods of Keras's variable. A copy of it is a plain float."""

    optimizer: "Optimizer"

    def assign(self, value: float) -> None:
        self.optimizer.learning_rate = value

    def numpy(self) -> float:
        return self.optimizer.learning_rate.real

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (self.real,)


class Rates(NamedTuple):
    """One step's factors, as arrays."""

    step_size: Array
    shrink: Array | None  # for weight decay


class Optimizer(Configurable):
    """A subclass writes `update`, and sets `slot_count` to the number of arrays that it keeps for each weight.

    One of three limits may apply to the gradients first: `clipvalue` to each value, `clipnorm` to the length of each
    weight's gradient, or `global_clipnorm` to the length of all together.
    """

    slot_count = 0
    optional_slots: ClassVar[tuple[str, ...]] = ()  # settings that each need one more slot while they are on
    checks: ClassVar[Checks] = {
        "iterations": partial(whole_number, least=0),
        **dict.fromkeys(("weight_decay", *CLIPS), lambda name, given: None if given is None else number(name, given)),
    }
    name = ""
    iterations = 0  # updates made
    slots_began = 0  # the iteration at which the slots were zero
    first_learning_rate = 0.0
    schedule: schedules.LearningRateSchedule | None = None
    owner: object = None  # the mark of the model that it trains

    def __init__(
        self,
        learning_rate: LearningRate,
        *,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        **keras_options: Any,
    ) -> None:
        _refuse_removed(type(self).__name__, learning_rate, keras_options)
        only_defaults(type(self).__name__, keras_options, **NOT_IMPLEMENTED)
        self._slots: dict[Weight, Array] = {}
        self.schedule = learning_rate if isinstance(learning_rate, schedules.LearningRateSchedule) else None
        if not isinstance(learning_rate, schedules.LearningRateSchedule):
            self.learning_rate = learning_rate
        self.weight_decay, self.name = weight_decay, name or self.name or type(self).__name__.lower()
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting is checked whenever it is set. A name that nothing would read is refused."""
        cls = type(self)
        if name in self.checks:
            value = self.checks[name](name, value)
        elif not (name.startswith("_") or hasattr(cls, name) or self._may_have(name)):
            raise AttributeError(f"{cls.__name__} has no setting {name!r}. It has {', '.join(self.get_config())}.")
        if name in CLIPS and value and any(getattr(self, other, None) for other in CLIPS if other != name):
            raise ValueError(f"Only one of {', '.join(CLIPS)} can be set.")
        if name in self.optional_slots and bool(value) != bool(getattr(self, name, False)):
            self._switch_slot(name, on=bool(value))
        super().__setattr__(name, value)
        if name == "iterations" and value < self.slots_began:  # rewound
            self.clear_slots()

    def _switch_slot(self, name: str, on: bool) -> None:
        """Add or drop one setting's slot, and keep those before and after it."""
        later = self.optional_slots[self.optional_slots.index(name) + 1 :]
        place = self.slot_count - sum(bool(getattr(self, other, False)) for other in later) - (not on)
        self.slot_count += 1 if on else -1
        old, self._slots = self._slots, {}
        for weight, slots in old.items():
            self.slots(weight)[:place], self.slots(weight)[place + on :] = slots[:place], slots[place + (not on) :]

    def _may_have(self, name: str) -> bool:
        """A user's class has attributes of its own, but `lr` is one only if its constructor says so."""
        return not is_built_in(type(self)) and (name != "lr" or name in inspect.signature(type(self)).parameters)

    @property
    def learning_rate(self) -> float:
        """The next update's. Set it, or as in Keras call its `assign`."""
        value = self.schedule(self.iterations) if self.schedule else self._learning_rate
        if not is_built_in(type(self)):
            return value  # its own code may hand this to CuPy, which wants plain floats
        (rate := _Rate(value)).optimizer = self
        return rate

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
        return super().get_config() | {"learning_rate": self.schedule or float(self.learning_rate)}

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

    def clip_factors(self, squares: Array, step: Step) -> Array:
        """From the sum of g² for each weight, the factors that bring the gradients' lengths down to the limit."""
        limit = self.clipnorm or self.global_clipnorm
        if self.global_clipnorm:
            squares = step.xp.zeros_like(squares) + squares.sum()
        return limit / step.xp.maximum(step.xp.sqrt(squares), limit)

    def apply(self, w: Array, g: Array, slots: Sequence[Array], rates: Rates, step: Step) -> None:
        if rates.shrink is not None:
            w *= rates.shrink
        if self.clipvalue:
            g = step.xp.minimum(step.xp.maximum(g, -self.clipvalue), self.clipvalue)
        self.update(w, g, slots, rates.step_size, step)

    def slots(self, weight: Weight) -> Array:
        """(slot_count, weight's size), starting at zero."""
        if weight not in self._slots:
            self._slots[weight] = module_of(weight.value).zeros(
                (self.slot_count, weight.value.size), weight.value.dtype
            )
        return self._slots[weight]


def _refuse_removed(kind: str, learning_rate: LearningRate, options: dict[str, Any]) -> None:
    if removed := [f"{name}=" for name in ("lr", "decay") if name in options]:
        rate = options.get("lr", learning_rate)
        if decay := options.get("decay"):
            rate = f"keras.optimizers.schedules.InverseTimeDecay({rate}, decay_steps=1, decay_rate={decay})"
        raise ValueError(f"Keras 3 removed {' and '.join(removed)}. Write {kind}(learning_rate={rate}, ...).")
