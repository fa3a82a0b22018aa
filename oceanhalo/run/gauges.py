"""Gauges: values at points and at even times, interpolated between steps so that they shorten none."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, finite_number
from oceanhalo.grid.grid import Grid, point_within
from oceanhalo.models.model import Model
from oceanhalo.notices import warn_once
from oceanhalo.output.frames import GaugeTable
from oceanhalo.particles.point_samples import Sampler
from oceanhalo.run.schedule import SLACK, multiples_passed

_MOST_VALUES = 10**8

Write = Callable[[int, float, Mapping[str, Any]], None]


def points_of(grid: Grid, gauges: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    points = {}
    for name, point in gauges.items():
        if not isinstance(name, str) or not name.isprintable() or np.shape(point) != (len(grid.axes),):
            raise InputError(f"A gauge is a name and its ({', '.join(grid.axes)}); got {name!r}: {point!r}.")
        places = {axis: finite_number(f"Gauge {name}'s {axis}", at) for axis, at in zip(grid.axes, point, strict=True)}
        points[name] = point_within(grid, places, f"Gauge {name}")
    return points


class Gauges:
    """Every method is collective."""

    def __init__(self, model: Model, gauges: Mapping[str, Any], every: float) -> None:
        self._model, self._every, self.points = model, every, points_of(model.domain.grid, gauges)
        self.written = 0

    def plan(self, fields: Mapping[str, Quantity], start: float, until: float, write: Write) -> GaugeTable:
        rows = np.array([list(point.values()) for point in self.points.values()])
        self._samplers = {name: Sampler(values, rows) for name, values in fields.items()}
        self._first, self._write = math.ceil(start / self._every - SLACK), write
        self._rows = max(1, multiples_passed(until, self._every) + 1 - self._first)
        if self._rows * len(self.points) * len(fields) > _MOST_VALUES:
            raise InputError(f"The gauges would record over {_MOST_VALUES:,} values. Make gauge_every longer.")
        return GaugeTable(self._model.domain.grid, self.points, list(fields), self._rows, self._every)

    @property
    def due(self) -> float:
        return (self._first + self.written) * self._every if self.written < self._rows else math.inf

    @contextlib.contextmanager
    def across(self, dt: float, steps: int) -> Iterator[None]:
        """A block that takes steps, after which the rows that are due are written. Only a single step may pass one."""
        model, slack = self._model, SLACK * min(dt or math.inf, self._every)
        began, before = model.time, self._sample() if self.due < model.time + dt and steps == 1 else None
        yield
        after = self._sample() if self.due <= model.time + slack else {}
        while self.due <= model.time + slack:
            values = after
            if before is not None and self.due < model.time - slack:
                share = (self.due - began) / (model.time - began)
                values = {name: before[name] + share * (after[name] - before[name]) for name in after}
            self._write(self.written, self.due, values)
            self.written += 1

    def _sample(self) -> dict[str, Any]:
        values = {name: sampler() for name, sampler in self._samplers.items()}
        if self._model.steps == 0 and self._model.domain.rank == 0:
            dry = np.isnan(list(values.values())).any(axis=0)
            for name in np.array(list(self.points))[dry]:
                warn_once(f"gauge {name} is on land, and records no level while it is dry.")
        return values
