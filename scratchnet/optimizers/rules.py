"""Rules that turn gradients into changes of the weights, with Keras's formulas and defaults."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from scratchnet.backend import Array, Step
from scratchnet.config import number, one_of
from scratchnet.optimizers.base import LearningRate, Optimizer

_fraction = partial(number, below=1)


def _flag(name: str, given: Any) -> bool:
    return bool(one_of(name, given, (False, True, None)))


class SGD(Optimizer):
    """w −= learning_rate · g. With momentum, w moves by a velocity that the gradients push."""

    optional_slots = ("momentum",)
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
    """Divides each gradient by its own recent size: the root of v, a moving average of g².

    `centered` takes the square of the average g from v, which leaves the variance.
    """

    slot_count, optional_slots = 1, ("momentum", "centered")
    checks = Optimizer.checks | {"rho": _fraction, "momentum": _fraction, "epsilon": number, "centered": _flag}

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, centered

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        v = _average_into(slots[0], g * g, self.rho)
        if self.centered:
            mean = _average_into(slots[-1], g, self.rho)
            v = step.xp.maximum(v - mean * mean, 0)  # rounding can take it below 0
        change = rate * g / step.xp.sqrt(v + self.epsilon)
        if self.momentum:
            velocity = slots[1]
            velocity *= self.momentum
            velocity += change
            change = velocity
        w -= change


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of all its squares so far, so the steps keep shrinking."""

    slot_count = 1
    checks = Optimizer.checks | {"initial_accumulator_value": number, "epsilon": number}

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.initial_accumulator_value, self.epsilon = initial_accumulator_value, epsilon

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        (squares,) = slots
        squares += g * g
        w -= rate * g / step.xp.sqrt(squares + (self.initial_accumulator_value + self.epsilon))


class Adadelta(Optimizer):
    """Scales each gradient by the recent size of its changes over its own. The paper's learning rate is 1."""

    slot_count = 2
    checks = Optimizer.checks | {"rho": _fraction, "epsilon": number}

    def __init__(
        self, learning_rate: LearningRate = 1e-3, rho: float = 0.95, epsilon: float = 1e-7, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = rho, epsilon

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        v, squared_changes = _average_into(slots[0], g * g, self.rho), slots[1]
        change = g * step.xp.sqrt((squared_changes + self.epsilon) / (v + self.epsilon))
        _average_into(squared_changes, change * change, self.rho)
        w -= rate * change


class Adam(Optimizer):
    """Moves by m / sqrt(v), the moving averages of g and g². With `amsgrad`, v is replaced by its highest value."""

    slot_count, optional_slots = 2, ("amsgrad",)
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


class _AdamVariant(Optimizer):
    """Adam's settings, without `amsgrad`."""

    slot_count = 2
    checks = Optimizer.checks | {"beta_1": _fraction, "beta_2": _fraction, "epsilon": number}

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon


class Adamax(_AdamVariant):
    """Adam with a fading maximum of |g| in place of sqrt(v)."""

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        m = _average_into(slots[0], g, self.beta_1)
        peak = step.xp.maximum(self.beta_2 * slots[1], abs(g), out=slots[1])
        w -= rate * m / (peak + self.epsilon)

    def step_size(self, learning_rate: Array, t: Array, step: Step) -> Array:
        return learning_rate / (1 - self.beta_1**t)


class Nadam(_AdamVariant):
    """Adam with Nesterov's look ahead: it moves by a mix of m and g. The momentum μ_t rises from β₁/2 to β₁."""

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        m = _average_into(slots[0], g, self.beta_1)
        v = _average_into(slots[1], g * g, self.beta_2)
        w -= (rate[0:1] * m + rate[1:2] * g) / (step.xp.sqrt(rate[2:3] * v) + self.epsilon)

    def step_size(self, learning_rate: Array, t: Array, step: Step) -> Array:
        """The factors of m, g and v, each corrected for the averages having started at zero."""
        xp, i = step.xp, step.xp.arange(1.0, 500.0)  # from then on μ_i is β₁, to nine places
        mu, next_mu = (self.beta_1 * (1 - 0.5 * 0.96**each) for each in (t, t + 1))
        product = self.beta_1**t * xp.exp((xp.log(1 - 0.5 * 0.96**i) * (i <= t)).sum())  # μ_1 μ_2 … μ_t
        of_m, of_g = next_mu / (1 - product * next_mu), (1 - mu) / (1 - product)
        return xp.concatenate([learning_rate * of_m, learning_rate * of_g, 1 / (1 - self.beta_2**t)])


def _average_into(average: Array, new: Array, keep: float) -> Array:
    average *= keep
    average += (1 - keep) * new
    return average
