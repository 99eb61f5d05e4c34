"""The numbers that change from one training step to the next."""

import math

import numpy as np

from scratchnet.backend import Device


class Clock:
    """They live in arrays on the device, so that a traced step reads their present values."""

    def __init__(self, device: Device) -> None:
        self.steps_taken = device.xp.zeros(1, dtype=np.uint64)  # the model's, for random numbers
        self.iteration = device.xp.zeros(1, dtype=np.float64)  # the optimizer's, from 1
        self.learning_rate = device.xp.zeros(1, dtype=np.float64)
        self._expected = self._next = (math.nan,) * 3

    def set(self, steps_taken: int, iteration: int, learning_rate: float) -> None:
        """Call before each step. It writes only what the last step did not bring about by counting on."""
        arrays = self.steps_taken, self.iteration, self.learning_rate
        for array, value, expected in zip(arrays, (steps_taken, iteration, learning_rate), self._expected, strict=True):
            if value != expected:
                array.fill(array.dtype.type(value))
        self._expected, self._next = (math.nan,) * 3, (steps_taken + 1, iteration + 1, learning_rate)

    def expect_tick(self) -> None:
        """Call after each training step that got to its end."""
        self._expected = self._next
