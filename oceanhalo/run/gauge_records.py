"""Gauges whose values stay in memory, and which a loss may be made of."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.taping import Recorded
from oceanhalo.errors import InputError, one_of
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.models.model import Model
from oceanhalo.particles import given
from oceanhalo.particles.point_samples import Sample, Sampler
from oceanhalo.particles.point_sources import digest
from oceanhalo.run.sampling import EvenRows, between, points_of
from oceanhalo.run.schedule import SLACK


class GaugeRecordCore(EvenRows[Sample], Recorded):
    def __init__(self, model: Model, field: Any, gauges: Any, every: float) -> None:
        super().__init__(model, every)
        self.context = core_of(model).context
        with self.context.comm.together("making a record"):
            quantity, rows = _as_in_output(model, field), _rows_of(model, gauges)
        self.name = field if isinstance(field, str) else quantity.name
        if not self.context.comm.agree((self.name, digest(rows), every), "comparing gauges"):
            raise InputError("The ranks gave record different arguments. Pass all the gauges on every rank.")
        self._sampler, self._count = Sampler(quantity, rows), len(rows)
        self.rows: list[Floats] = []
        self.times: list[float] = []
        self._next = 0
        """Which multiple of `every` is due."""
        self.go_on_from_now()

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), self._count

    @property
    def due(self) -> float:
        return self._next * self._every

    def go_on_from_now(self) -> None:
        """The clock may have been moved, by a resume or by the user."""
        self._next = math.ceil(self._model.time / self._every - SLACK)
        self._next += self.times[-1:] == [self.due]

    def _sample(self) -> Sample:
        return Sample(self._sampler, self)

    def _add_row(self, before: Sample, after: Sample, share: float | None) -> None:
        values = after.values if share is None else between(before.values, after.values, share)
        for sample, factor in [(after, 1.0)] if share is None else [(before, 1 - share), (after, share)]:
            sample.shares[len(self.rows)] = np.where(np.isnan(values), 0.0, factor)
        self.rows.append(values)
        self.times.append(self.due)
        self._next += 1


class GaugeRecord(Settled, Unpicklable):
    """A field's values at gauges over time, which `Simulation.record` returns.

    Paired with weights of the shape of `values`, it is a term of a loss for `Tape.gradient`.
    """

    def __init__(self, core: GaugeRecordCore) -> None:
        self._oh_core = core

    @property
    def values(self) -> NDArray[np.float64]:
        """The values so far, as a new NumPy array `[times, gauges]` on all ranks. It has NaN where a gauge was dry."""
        core = core_of(self)
        return core.context.leaving(np.array(core.rows, np.float64).reshape(core.shape))  # type: ignore[no-any-return]

    @property
    def times(self) -> NDArray[np.float64]:
        """The model time of each row of `values` in seconds, as a new NumPy array on all ranks."""
        return np.array(core_of(self).times, np.float64)

    def __repr__(self) -> str:
        return "<GaugeRecord of {}: {} time(s) at {} gauge(s)>".format(core_of(self).name, *core_of(self).shape)


def _as_in_output(model: Model, field: Any) -> Quantity:
    """A model's own quantity is NaN on land, whether it is named or given."""
    offered = core_of(model).output()
    known: dict[str, Quantity] = {**model.domain.fields, **offered.derived}
    if isinstance(field, Quantity):
        if core_of(field).context is not core_of(model).context:
            raise InputError(f"{field.name} belongs to another domain than the model's.")
        return next((offered.shown(name, field) for name, each in known.items() if each is field), field)
    return offered.shown(one_of("The field to record", field, list(known)), known[field])


def _rows_of(model: Model, gauges: Any) -> Floats:
    grid = model.domain.grid
    if not isinstance(gauges, Mapping):
        gauges = {f"number {n}": row for n, row in enumerate(given.coordinates(grid, gauges, "gauge").tolist())}
    if not gauges:
        raise InputError('There are no gauges to record at. Give some, as in {"buoy": (x, y)}.')
    return np.array([list(point.values()) for point in points_of(grid, gauges).values()])
