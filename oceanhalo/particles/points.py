"""Fixed points, at which a step records a field or adds to it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.compiler.taps import Taps
from oceanhalo.domain.domain import Domain, named
from oceanhalo.domain.field import Field, FieldCore
from oceanhalo.domain.parts import Part
from oceanhalo.errors import InputError, whole_number
from oceanhalo.faces import core_of, in_turn
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid, point_within
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.particles import given
from oceanhalo.particles.point_records import Reading, Record
from oceanhalo.particles.point_sources import Source, digest, source_of
from oceanhalo.particles.point_weights import Weights, additions, weights_at
from oceanhalo.stencils.graph import FieldType

_HIGHEST_ORDER = 16
_ROUND_OFF = 1e-12
"""A point so little beyond a bound, relative to the coordinates, is on it."""


class PointsCore:
    """The caller of any method holds the `turn`."""

    def __init__(self, domain: Domain, positions: ArrayLike, order: int) -> None:
        self._domain, self._context, self.turn = domain, core_of(domain).context, core_of(domain).turn
        with self._context.comm.together("making points"):
            self.rows, self._order = _inside(domain.grid, positions), _checked_order(order)
        self.label = f"{len(self.rows)} point(s) of order {self._order} and checksum {digest(self.rows)}"
        self._require_alike(self.label, "positions or orders to Points. Pass all the points on every rank")
        self._readings: dict[FieldType, Reading] = {}
        self._additions: dict[FieldType, Taps] = {}
        """Both are kept, since a program is compiled anew for taps that it has not seen."""

    def record(self, field: str | Field) -> Record:
        core = self._field(field, "record")
        if core.kind not in self._readings:
            self._readings[core.kind] = Reading(core, self._weights(core.kind))
        return Record(self._readings[core.kind], f"a record of {core.kind.name} at {self.label}")

    def inject(self, field: str | Field, values: Any) -> Source:
        with self._context.comm.together("injecting at points"):
            kind = self._field(field, "inject").kind
            if kind.constant:
                raise InputError(f"Field {kind.name} is constant, so nothing can be injected into it. Use its set().")
            if kind not in self._additions:
                self._additions[kind] = additions(kind, self._weights(kind))
            source = source_of(self._context, self._additions[kind], f"a source of {kind.name} at {self.label}", values)
        if self._context.comm.size > 1:
            self._require_alike(source.fingerprint(), "fields or values to inject. Pass all the values on every rank")
        return source

    def _field(self, field: str | Field, verb: str) -> FieldCore:
        if not isinstance(found := named(self._domain, field), Field):
            raise InputError(
                f"{verb} takes a field or its name, not {field!r}. Let a stencil write an expression to a field."
            )
        if core_of(found).context is not self._context:
            raise InputError(f"Field {found.name} belongs to another domain than these points.")
        return core_of(found)

    def _weights(self, kind: FieldType) -> Weights:
        return weights_at(self._context.grid, kind, self.rows, self._order)

    def _require_alike(self, value: object, complaint: str) -> None:
        if not self._context.comm.agree(value, "comparing points"):
            raise InputError(f"The ranks gave different {complaint}.")


class Traces(Part):
    """A record of a field at some points, made by `Points.record`.

    Put it in the list of `Domain.apply` or of a `Model`'s step. It then adds a row to its `values` at every step.
    """

    _oh_core: Record

    @property
    @in_turn
    def values(self) -> NDArray[np.float64]:
        """The rows so far, as a new float64 NumPy array `[steps, points]` on all ranks. Reading it is collective."""
        return core_of(self).context.leaving(core_of(self).saved())

    def __repr__(self) -> str:
        return f"<Traces: {core_of(self).fingerprint()}>"


class Points(Settled, Unpicklable):
    """Fixed points, at which a step records a field or adds to it.

    Every rank gives all of them, and every method is collective. `len(points)` is their number.

    Args:
        domain: The domain that they lie in.
        positions: A row of (x, y, z) for each point, with a column for each of the grid's axes. Periodic axes and
            longitudes wrap, and a point beyond a wall is an error.
        order: How many entries are used along each axis. 2 is linear, and even numbers up to 16 are Lagrange
            polynomials.
    """

    def __init__(self, domain: Domain, positions: ArrayLike, *, order: int = 2) -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"Points need a Domain, as in oh.Points(domain, [[x, y]]); got {domain!r}.")
        with core_of(domain).turn:
            self._oh_core = PointsCore(domain, positions, order)

    @in_turn
    def record(self, field: str | Field) -> Traces:
        """Make a part of a step that interpolates a field at the points, and keeps the values of every step.

        Args:
            field: The field, or its name.

        Returns:
            An empty `Traces`, for the list of `Domain.apply` or of a `Model`.
        """
        return Traces(core_of(self).record(field))

    @in_turn
    def inject(self, field: str | Field, values: Any) -> Part:
        """Make a part of a step that adds values to a field, with the weights of `record` and no other factor.

        Args:
            field: The field, or its name. It must not be constant.
            values: What each step adds, the same on all ranks. It is one of these:

                - an array `[steps, points]`, which for one point may be flat;
                - an `oh.per_step`, for all the points;
                - a number or a row `[points]`, for all the steps;
                - a function of time or a `Series`, which gives a number or a row.

        Returns:
            The source, for the list of `Domain.apply` or of a `Model`. A gradient's `wrt` may hold it too.
        """
        return Part(core_of(self).inject(field, values))

    def __len__(self) -> int:
        return len(core_of(self).rows)

    def __repr__(self) -> str:
        return f"<Points: {core_of(self).label}>"


def _inside(grid: Grid, positions: ArrayLike) -> Floats:
    """A copy, in which periodic coordinates and longitudes have taken the turns that bring them within the bounds."""
    rows = given.coordinates(grid, positions, "point").copy()
    lower, upper = np.transpose([axis.bounds for axis in grid.axes.values()])
    nearest = np.clip(rows, lower, upper)
    np.copyto(rows, nearest, where=abs(rows - nearest) <= _ROUND_OFF * np.maximum(abs(lower), abs(upper)))
    for at in np.flatnonzero(~((lower <= rows) & (rows <= upper)).all(axis=1)):
        point = dict(zip(grid.axes, rows[at].tolist(), strict=True))
        rows[at] = list(point_within(grid, point, f"The point in row {at}").values())
    return rows


def _checked_order(order: int) -> int:
    if whole_number("order", order) % 2 or order > _HIGHEST_ORDER:
        raise InputError(
            f"order counts the entries along each axis: 2 for linear, or an even number up to {_HIGHEST_ORDER}; "
            f"got {order}."
        )
    return int(order)
