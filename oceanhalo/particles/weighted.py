"""The copy of some particles that a sweep takes back through a tape, with the loss's gradient for each.

The weights are more columns of its store, so they migrate and are sorted with their particles.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices import summary
from oceanhalo.devices.device import Array
from oceanhalo.domain.core import DomainCore
from oceanhalo.domain.field import FieldCore
from oceanhalo.domain.operation import perform
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError, suggest
from oceanhalo.grid.walls import Walls
from oceanhalo.particles import collecting, given
from oceanhalo.particles.core import ParticlesCore
from oceanhalo.particles.painting import unit_for
from oceanhalo.particles.point_sources import digest
from oceanhalo.particles.store import Store


def by(name: str) -> str:
    """The column of the weights of a coordinate or an attribute. No attribute can have such a name."""
    return f"by {name}"


class Weighted(ParticlesCore):
    """Coordinates' weights are per unit of the grid's axes. Every method is collective."""

    def __init__(self, domain: DomainCore, lender: Store, columns: dict[str, Array], count: int) -> None:
        super().__init__(domain, lender)
        self._take_state(columns, count)

    def _take_state(self, columns: dict[str, Array], count: int) -> None:
        self.store.adopt(self.store.copies(columns))
        self.count, self.names = count, self.smooth_columns()
        """Those that have weights."""
        for name in self.names:
            self.store.add_column(by(name), self.device.dtype)

    def go_back_to(self, earlier: ParticlesCore, rows: Mapping[str, NDArray[Any]] | None = None) -> dict[str, Any]:
        """Take the state of these particles, each with the weights that it has now. Others are dropped.

        Returns those weights on the host, also of the attributes that the particles did not have then.
        """
        names, ids = self.names, self.store.read("id")
        weights = np.column_stack([(rows or {}).get(name, self.store.read(by(name))) for name in names]).astype(float)
        followed = collecting.following(self.comm, ids, weights, earlier.store.read("id"))
        found = dict(zip(names, followed.T, strict=True))
        self.start_anew(earlier)
        self.set_weights({name: found[name] for name in self.names})
        return found

    def start_anew(self, earlier: ParticlesCore) -> None:
        """Take the state of these particles, with no weights."""
        self._take_state({name: earlier.store[name] for name in earlier.store.columns}, earlier.count)

    def set_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        for name, values in weights.items() if self.store.count else ():
            self.device.write(self.store[by(name)], values.astype(self.device.dtype))

    def seed(self, weights: Any) -> None:
        """Add a user's weights: rows like the positions, or columns by name, in the order of the IDs."""
        columns = checked_weights(self, self.names, weights)
        rows = np.searchsorted(self.whole("id"), self.store.read("id"))
        self.set_weights({name: self.store.read(by(name)) + each[rows] for name, each in columns.items()})

    def gradient(self) -> dict[str, NDArray[np.float64]]:
        """The weights by name, in the order of the IDs, on all ranks."""
        return {name: self.whole(by(name)).astype(np.float64) + 0.0 for name in self.names}

    def paint_weights(self, name: str, field: FieldCore, walls: Walls | None = None) -> None:
        """Set a field to the transpose of its read-out into an attribute, if the field has these walls."""
        heaviest = max(map(abs, self.range_of(by(name))))
        with self.context.storage.writing([field.stored]):
            if math.isfinite(heaviest):
                self.painter.paint(field.stored, self.store[by(name)], unit_for(self.count, heaviest), walls)
            else:
                self.device.copy(field.entries(), math.nan)

    def add_slopes(self, field: StoredField, factor: float = 1.0, times: Array | None = None) -> None:
        """Add a field's slopes to the weights of the coordinates, times a factor and a number for each particle."""
        numbers = (self.store[by(self.names[0])], 0) if times is None else (times, 1)
        self.sample("add_slopes", [field], self._by_places(), *numbers, *self._per_cell(factor))

    def unkick(self, fields: Sequence[StoredField], names: Sequence[str], first: float, second: float) -> Array:
        """Take back a `kick`, but for the fields' weights. Returns each particle's term of a factor's weight."""
        (terms,) = self.store.scratch((self.store.count, self.device.dtype))
        momenta, weights = (tuple(self.store[each(name)] for name in names) for each in (str, by))
        factors = (first, second, *self._per_cell(first + second))
        self.sample("unkick", fields, momenta, weights, self._by_places(), terms, *factors)
        return terms

    def unmove(self, dt: float, velocities: Mapping[str, str], wants_dt: bool) -> float:
        """Take back a `move` along periodic axes, which is exact. Returns the weight of dt, if that is wanted."""
        total = 0.0
        for axis, name in velocities.items():
            (terms,) = self.store.scratch((self.store.count, self.device.dtype))
            columns = (self.store[each] for each in (name, by(name), by(axis)))
            self.mover.run("undrift", self.store.count, *columns, terms, dt)
            total += self.sum_of(terms) if wants_dt else 0.0
        perform(self.context, self.move(-dt, velocities))
        return total

    def sum_of(self, terms: Array) -> float:
        return self.summary_of(terms, summary.SUM, "adding up a gradient").sum

    def _by_places(self) -> tuple[Array, ...]:
        return tuple(self.store[by(name)] for name in (*self.context.grid.axes, *self.names[:1] * 2)[:3])

    def _per_cell(self, factor: float) -> list[float]:
        return [*(factor * axis.cells / axis.length for axis in self.context.grid.axes.values()), 0.0, 0.0][:3]


def checked_weights(particles: ParticlesCore, names: Sequence[str], weights: Any) -> dict[str, NDArray[Any]]:
    """A user's weights for some of these coordinates and attributes, as columns. Collective."""
    comm, count = particles.comm, particles.count
    with comm.together("taking the particles' weights"):
        named = weights if isinstance(weights, Mapping) else _by_axis(weights, count, list(particles.context.grid.axes))
        if unknown := [name for name in named if name not in names]:
            raise InputError(
                f"The particles have no coordinate or real attribute {unknown[0]!r}. {suggest(unknown[0], names)}"
            )
        columns = {name: given.column(f"The weights of {name}", each, count) for name, each in named.items()}
        if not all(np.isfinite(each).all() for each in columns.values()):
            raise InputError("The weights for particles hold NaN or infinity. Give 0 for those that do not count.")
    digests = [(name, digest(each)) for name, each in sorted(columns.items())]
    if not comm.agree(digests, "comparing weights"):
        raise InputError("The weights for the particles differ between the ranks. Pass all of them on every rank.")
    return dict(sorted(columns.items()))


def _by_axis(weights: Any, count: int, axes: Sequence[str]) -> dict[str, NDArray[Any]]:
    rows, shape = given.numbers("The weights for particles", weights), (count, len(axes))
    if rows.shape not in ((), shape):
        raise InputError(
            f"The weights for particles have the shape {rows.shape}. Give the {shape} of their positions(), or a "
            'column for each coordinate or attribute, as in {"x": ...}.'
        )
    return dict(zip(axes, np.broadcast_to(rows, shape).T, strict=True))
