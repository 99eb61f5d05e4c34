"""Learning rates that change at every step. Pass one as an optimizer's `learning_rate`."""

import math

from scratchnet.config import Configurable, number, whole_number


class LearningRateSchedule(Configurable):
    """A subclass defines `__call__`."""

    def __call__(self, step: int) -> float:
        """The rate after `step` updates."""
        raise NotImplementedError


class ExponentialDecay(LearningRateSchedule):
    """Is multiplied by `decay_rate` in every `decay_steps` steps: gradually, or with `staircase` at their end."""

    def __init__(
        self, initial_learning_rate: float, decay_steps: float, decay_rate: float, staircase: bool = False
    ) -> None:
        self.initial_learning_rate = number("initial_learning_rate", initial_learning_rate)
        self.decay_steps = number("decay_steps", decay_steps, least=1)
        self.decay_rate, self.staircase = number("decay_rate", decay_rate), bool(staircase)

    def __call__(self, step: int) -> float:
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate * self._factor(periods)

    def _factor(self, periods: float) -> float:
        return self.decay_rate**periods


class InverseTimeDecay(ExponentialDecay):
    """Is divided by 1 + decay_rate · step / decay_steps. This is what Keras 2's `decay` did."""

    def _factor(self, periods: float) -> float:
        return 1 / (1 + self.decay_rate * periods)


class CosineDecay(LearningRateSchedule):
    """Falls along half a cosine to `alpha` times its peak. With `warmup_target`, it first climbs straight to that."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int,
        alpha: float = 0.0,
        *,
        warmup_target: float | None = None,
        warmup_steps: int = 0,
    ) -> None:
        self.initial_learning_rate = number("initial_learning_rate", initial_learning_rate)
        self.decay_steps = whole_number("decay_steps", decay_steps)
        self.alpha = number("alpha", alpha)
        self.warmup_target = None if warmup_target is None else number("warmup_target", warmup_target)
        self.warmup_steps = whole_number("warmup_steps", warmup_steps, least=0)
        if warmup_steps and warmup_target is None:
            raise ValueError("warmup_steps needs a warmup_target.")

    def __call__(self, step: int) -> float:
        start = self.initial_learning_rate
        peak = start if self.warmup_target is None else self.warmup_target
        if step < self.warmup_steps:
            return start + (peak - start) * step / self.warmup_steps
        done = min((step - self.warmup_steps) / self.decay_steps, 1)
        return peak * (self.alpha + (1 - self.alpha) * (1 + math.cos(math.pi * done)) / 2)


class OneCycle(LearningRateSchedule):
    """Climbs straight from near zero to `peak` over the first `warmup` of the steps, and falls straight to zero."""

    def __init__(self, peak: float, total_steps: int, warmup: float = 0.2) -> None:
        self.peak = number("peak", peak)
        self.total_steps = whole_number("total_steps", total_steps)
        self.warmup = number("warmup", warmup, below=1)

    def __call__(self, step: int) -> float:
        climb = self.warmup * self.total_steps
        rising, falling = (step + 1) / (climb + 1), (self.total_steps - step) / (self.total_steps - climb)
        return self.peak * max(0, min(rising, falling))
