"""A model's time and its count of steps."""

import math
from collections.abc import Mapping
from typing import Any

from oceanhalo.models.steppers import Gaps


class Clock:
    """It reads start + count * dt, so that it does not drift, however the steps are split among calls.

    `time` and `steps` go through the model, whose subclass may have redefined them.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self.start, self.count, self.dt = 0.0, 0, 0.0
        self.gaps: Gaps = ()
        self.began, self.horizon = 0.0, -math.inf
        """The time of the first step, and the latest that the model has been asked to reach."""

    @property
    def reading(self) -> float:
        return self.start + self.count * self.dt

    @property
    def time(self) -> float:
        time: float = self._model.time
        return time

    @property
    def steps(self) -> int:
        steps: int = self._model.steps
        return steps

    def set(self, time: float) -> None:
        self.start, self.count = float(time), 0

    def use_step(self, dt: float) -> None:
        if dt != self.dt:
            self.start, self.count, self.dt = self.time, 0, dt

    def tick(self, steps: int, gaps: Gaps) -> None:
        self.count, self._model.steps, self.gaps = self.count + steps, self.steps + steps, gaps

    def steps_to(self, time: float, dt: float) -> float:
        """How many steps of dt reach a time. It counts from `start`, so that how calls were split does not matter."""
        return (time - self.start) / dt - self.count if dt == self.dt else (time - self.time) / dt

    def state(self) -> dict[str, Any]:
        return {"start": self.start, "count": self.count, "dt": self.dt, "steps": self.steps, "gaps": self.gaps}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.start, self.count, self.dt, self._model.steps = (state[key] for key in ("start", "count", "dt", "steps"))
        self.gaps = tuple(state["gaps"])
