"""A model's time and its count of steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oceanhalo.models.steppers import Gaps


@dataclass
class Clock:
    """The time is start + count * dt, so that it does not drift, however the steps are split among calls."""

    start: float = 0.0
    count: int = 0
    dt: float = 0.0
    steps: int = 0
    """All that have been taken, of any length."""
    gaps: Gaps = ()
    began: float = 0.0
    """The time of the first step."""
    horizon: float = -math.inf
    """The latest time that the model has been asked to reach."""

    @property
    def time(self) -> float:
        return self.start + self.count * self.dt

    def set(self, time: float) -> None:
        self.start, self.count = float(time), 0

    def use_step(self, dt: float) -> None:
        if dt != self.dt:
            self.start, self.count, self.dt = self.time, 0, dt

    def tick(self, steps: int, gaps: Gaps) -> None:
        self.count, self.steps, self.gaps = self.count + steps, self.steps + steps, gaps

    def steps_to(self, time: float, dt: float) -> float:
        """How many steps of dt reach a time. It counts from `start`, so that how calls were split does not matter."""
        return (time - self.start) / dt - self.count if dt == self.dt else (time - self.time) / dt

    def state(self) -> dict[str, Any]:
        return {"start": self.start, "count": self.count, "dt": self.dt, "steps": self.steps, "gaps": self.gaps}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.start, self.count, self.dt, self.steps = (state[key] for key in ("start", "count", "dt", "steps"))
        self.gaps = tuple(state["gaps"])
