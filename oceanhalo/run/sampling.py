"""Sampling at points and at even times, by interpolation between steps, so that none is shortened."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from oceanhalo.errors import InputError, finite_number
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid, point_within
from oceanhalo.models.model import Model
from oceanhalo.run.schedule import SLACK

Taken = TypeVar("Taken")


def points_of(grid: Grid, gauges: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    points = {}
    for name, point in gauges.items():
        if not isinstance(name, str) or not name.isprintable() or np.shape(point) != (len(grid.axes),):
            raise InputError(f"A gauge is a name and its ({', '.join(grid.axes)}); got {name!r}: {point!r}.")
        places = {axis: finite_number(f"Gauge {name}'s {axis}", at) for axis, at in zip(grid.axes, point, strict=True)}
        points[name] = point_within(grid, places, f"Gauge {name}")
    return points


def between(before: Floats, after: Floats, share: float) -> Floats:
    return before + share * (after - before)


class EvenRows(ABC, Generic[Taken]):
    """Rows at the multiples of a time, from samples that are taken between steps. Every method is collective."""

    def __init__(self, model: Model, every: float) -> None:
        self._model, self._every = model, every

    @property
    @abstractmethod
    def due(self) -> float:
        """The time of the next row."""

    @abstractmethod
    def _sample(self) -> Taken: ...

    @abstractmethod
    def _add_row(self, before: Taken, after: Taken, share: float | None) -> None:
        """The row that is due lies this share of the way between two samples. With None it is the later one."""

    @contextlib.contextmanager
    def across(self, dt: float, steps: int) -> Iterator[None]:
        """A block that takes steps, after which the rows that are due are added. Only a single step may pass one."""
        model, slack = self._model, SLACK * min(dt or math.inf, self._every)
        began, before = model.time, self._sample() if self.due < model.time + dt and steps == 1 else None
        yield
        if self.due > model.time + slack:
            return
        after = self._sample()
        while self.due <= model.time + slack:
            if before is not None and self.due < model.time - slack:
                self._add_row(before, after, (self.due - began) / (model.time - began))
            else:
                self._add_row(after, after, None)
