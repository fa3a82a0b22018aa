"""The gauges of an output file."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError
from oceanhalo.models.model import Model
from oceanhalo.notices import warn_once
from oceanhalo.output.frames import GaugeTable
from oceanhalo.particles.point_samples import Sampler
from oceanhalo.run.sampling import EvenRows, between, points_of
from oceanhalo.run.schedule import SLACK, multiples_passed

_MOST_VALUES = 10**8

Values = Mapping[str, Any]
Write = Callable[[int, float, Values], None]


class Gauges(EvenRows[Values]):
    def __init__(self, model: Model, gauges: Mapping[str, Any], every: float) -> None:
        super().__init__(model, every)
        self.points, self.written = points_of(model.domain.grid, gauges), 0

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

    def _add_row(self, before: Values, after: Values, share: float | None) -> None:
        values = after if share is None else {name: between(before[name], after[name], share) for name in after}
        self._write(self.written, self.due, values)
        self.written += 1

    def _sample(self) -> dict[str, Any]:
        values = {name: sampler() for name, sampler in self._samplers.items()}
        if self._model.steps == 0 and self._model.domain.rank == 0:
            dry = np.isnan(list(values.values())).any(axis=0)
            for name in np.array(list(self.points))[dry]:
                warn_once(f"gauge {name} is on land, and records no level while it is dry.")
        return values
