"""Particles on a domain."""

import hashlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices import summary
from oceanhalo.devices.device import Array
from oceanhalo.domain.context import in_turn
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.ghosts import Ghosts
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.storage import Buffer
from oceanhalo.errors import InputError, finite_number, one_of, suggest
from oceanhalo.grid.box import ZERO, Box, times
from oceanhalo.grid.grid import metres_per_unit
from oceanhalo.grid.layout import even_share
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.particles import collecting, given
from oceanhalo.particles.geometry import Geometry
from oceanhalo.particles.migration import Mover, require_countable
from oceanhalo.particles.painting import Painter, unit_for
from oceanhalo.particles.store import Store, slabs

SORT_EVERY = 4
"""Moves. The order changes no result, only how well the cache is used, and it decays slowly."""
_FIRST_ENTRY = Box(ZERO, (1, 1, 1))


class Particles(Settled, Unpicklable):
    """Points with IDs and attributes, each held by the rank whose tile it is in. Every method is collective.

    The arguments are those of `add`.
    """

    def __init__(
        self,
        domain: Domain,
        positions: Any = (),
        *,
        ids: Any = None,
        attributes: Mapping[str, Any] | None = None,
        local: bool = False,
    ) -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"Particles takes a Domain, as in oh.Particles(domain, positions); got {domain!r}.")
        self.domain, self._context = domain, domain._context
        self._comm, self._device = self._context.comm, self._context.device
        self._geometry, self._store = Geometry(self._context.tile, domain.dtype), Store(self._device)
        self._store.add_column("id", np.int64)
        for name in domain.grid.axes:
            self._store.add_column(name, self._geometry.dtype)
        self._mover = Mover(self._context, self._geometry, self._store)
        self._painter = Painter(self._context, self._geometry, self._store, self._mover)
        self._ghosts = Ghosts(self._context)
        self._number = self._comm.number()
        self._count = self._next_id = self._moves = self._sorted_at = 0
        self.add(positions, ids=ids, attributes=attributes, local=local)

    @property
    def count(self) -> int:
        """On all ranks together."""
        return self._count

    @property
    def local_count(self) -> int:
        return self._store.count

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(name for name in self._store.columns if name not in given.RESERVED)

    def __getitem__(self, name: str) -> Array:
        """This rank's values of "id" or an attribute: a NumPy or CuPy view, valid until the next `move` or `add`."""
        return self._store[self._known(name, ("id", *self.attributes))]

    def __setitem__(self, name: str, values: Any) -> None:
        """For `particles["age"] += dt`. Not collective."""
        self._device.copy(self._store[self._known(name, self.attributes)], values)

    @in_turn
    def add(
        self, positions: Any, *, ids: Any = None, attributes: Mapping[str, Any] | None = None, local: bool = False
    ) -> None:
        """More particles, from rows of (x, y, z). Periodic axes wrap.

        ids         whole numbers that no other particle has; by default the next in turn, from 0
        attributes  by name, a number or one for each particle. Whole numbers are kept as int64 and others in the
                    domain's type. An attribute that a particle was not given is 0.
        local       each rank gives particles of its own, from anywhere in the domain, and not all of them
        """
        comm, what = self._comm, "adding particles"
        self._device.synchronize()
        with comm.together(what):
            rows = given.positions(self.domain.grid, positions)
            columns = given.attributes(attributes, len(rows))
            numbers = None if ids is None else given.ids(ids, len(rows))
            if numbers is not None and np.isin(numbers, self._store.read("id")).any():
                raise InputError("Some of these IDs are taken. Leave them out to have the particles numbered.")
        counts = self._agree(rows, columns, numbers, local)
        if local and numbers is not None:
            collecting.require_distinct(comm, np.concatenate([self._store.read("id"), numbers]))
        self._make_columns(columns, len(rows) > 0)
        if numbers is None:
            numbers = self._next_id + (sum(counts[: comm.rank]) if local else 0) + np.arange(len(rows))
        self._next_id = max(comm.allgather(int(numbers.max(initial=self._next_id - 1)) + 1, what))
        own = range(len(rows)) if local else even_share(len(rows), comm.rank, comm.size)
        share = slice(own.start, own.stop)
        columns |= {"id": numbers}
        places = zip(self.domain.grid.axes, rows[share].T, strict=True)
        whole = {name: self._geometry.encode(name, values) for name, values in places}
        self._store.append({name: values[share] for name, values in columns.items()} | whole)
        self._settle_in()

    def _agree(self, rows: NDArray[Any], columns: Mapping[str, NDArray[Any]], ids: Any, local: bool) -> list[int]:
        """Check that the ranks' arguments fit together. Returns each rank's number of rows."""
        digest = hashlib.sha256()
        for array in () if local else (rows, *(columns[name] for name in sorted(columns)), 0 if ids is None else ids):
            digest.update(np.ravel(array).data)
        own = (digest.digest(), sorted(columns), ids is None)
        everyone = self._comm.allgather((own, len(rows)), "adding particles")
        if any(each[0] != everyone[0][0] for each in everyone):
            raise InputError(
                "The ranks gave different particles. Give all of them on every rank, or pass local=True, and name "
                "the same attributes on each."
            )
        return [count for _, count in everyone]

    def _make_columns(self, columns: Mapping[str, NDArray[Any]], filled: bool) -> None:
        """An empty list is real to NumPy, so its kind counts only for a new attribute that no rank has values for."""
        reals = {name: values.dtype.kind == "f" for name, values in columns.items()}
        everyone = self._comm.allgather((reals, filled), "adding particles")
        telling = [each for each, has_rows in everyone if has_rows]
        kinds = {name: any(each[name] for each in telling or [everyone[0][0]]) for name in sorted(reals)}
        for name, real in kinds.items():
            if real and telling and name in self.attributes and self._store[name].dtype.kind != "f":
                raise InputError(f"Attribute {name} holds whole numbers. Give whole numbers, or start it from 0.0.")
        for name, real in kinds.items():
            if name not in self.attributes:
                self._store.add_column(name, self.domain.dtype if real else np.int64)

    @in_turn
    def move(self, dt: float, /, **velocities: str | float) -> None:
        """Add dt times an attribute, or a number, along each axis named: `move(60.0, x="u", y="v")`.

        Particles go to their new owners, however far that is. One that meets a wall stops on it. On a sphere
        velocities are in metres, and positions in degrees.
        """
        dt = finite_number("dt", dt)
        if not velocities:
            raise InputError('Name the velocity along each axis that moves, as in move(dt, x="u", y="v").')
        for axis, velocity in velocities.items():
            one_of("An axis to move along", axis, self.domain.grid.axes)
            self._real(velocity) if isinstance(velocity, str) else finite_number(f"The velocity along {axis}", velocity)
        for axis in sorted(velocities):  # x before y, so that it sees the latitude that the step starts from
            self._drift(axis, velocities[axis], dt / metres_per_unit(self.domain.grid, axis))
        given = {axis: v if isinstance(v, str) else float(v) for axis, v in sorted(velocities.items())}
        with self._context.calling(self._number, dt, given):
            faulty = self._mover.migrate()
        self._moves += 1
        if self._moves - self._sorted_at >= SORT_EVERY:
            self.sort()
        if faulty:
            raise self._fault(dt, velocities)

    def _drift(self, axis: str, velocity: str | float, dt: float) -> None:
        store, geometry = self._store, self._geometry
        if isinstance(velocity, str):
            column = store[velocity]
        else:
            (column,), dt = store.scratch((store.count, self.domain.dtype)), dt * float(velocity)
            self._device.copy(column, 1)
        if axis == "x" and self.domain.grid.radius is not None:
            latitude = (math.radians(geometry.axes["y"].bounds[0]), math.radians(1 / geometry.per_length("y")))
            source, (column,) = column, store.scratch((store.count, self.domain.dtype))
            self._mover.run("over_cosine", store.count, column, source, store["y"], *latitude)
        line = (dt * geometry.per_length(axis), geometry.periods[axis], int(geometry.axes[axis].periodic))
        self._mover.run("drift", store.count, store[axis], column, *line, self._mover.fault)

    def _fault(self, dt: float, velocities: Mapping[str, str | float]) -> InputError:
        found, store = [], self._store
        for (axis, velocity), rows in itertools.product(velocities.items(), slabs(store.count)):
            ids = store.read("id", rows)
            values = store.read(velocity, rows) if isinstance(velocity, str) else np.full(len(ids), velocity)
            with np.errstate(all="ignore"):
                wrong = np.flatnonzero(~np.isfinite(values.astype(float) * dt * self._geometry.per_length(axis)))
            found += [(int(ids[at]), axis, float(values[at])) for at in wrong[np.argsort(ids[wrong])[:1]]]
        number, axis, value = min(itertools.chain(*self._comm.allgather(found, "a move")), default=(0, "x", dt))
        return InputError(
            f"The particle with ID {number} has the velocity {value} along {axis}, so its position would not be "
            "finite. Such steps were not taken, and all others were. Look for NaN in the fields that were read."
        )

    @in_turn
    def sort(self) -> None:
        """Put this rank's particles in the order of their cells, as `add` does, and every fourth `move`."""
        self._mover.sort()
        self._sorted_at = self._moves

    @in_turn
    def read(self, field: str | Quantity, *, into: str | None = None) -> None:
        """Interpolate a field linearly to the particles, into the attribute of its name or another.

        The field may be staggered, constant or derived. Near a wall its wall condition counts.
        """
        quantity = self._own(field)
        name = given.attribute_name(quantity.name if into is None else into)
        if name not in self.attributes:
            self._store.add_column(name, self.domain.dtype)
        values = self._real(name)
        with self._context.calling(quantity._fingerprint()), quantity._held() as buffer:
            self._ghosts.fill([(quantity, buffer)])
            self._sample("read_out", quantity, buffer, buffer.view(_FIRST_ENTRY), values)

    def _kick(self, fields: Sequence[Field], names: Sequence[str], first: float, second: float) -> None:
        """attribute += first * field + second * field, for three fields of one stagger on a 3-D grid."""
        if len({field._buffer.shape for field in fields}) > 1:
            for field in fields:
                field._refit()
            self._context.epoch += 1
        self._ghosts.fill([(field, field._buffer) for field in fields])
        starts = [field._buffer.view(_FIRST_ENTRY) for field in fields]
        self._sample("kick", fields[0], fields[0]._buffer, *starts, *map(self._real, names), first, second)

    def _sample(self, routine: str, quantity: Quantity, buffer: Buffer, *arguments: Any) -> None:
        strides = self._geometry.x_first(times(buffer.shape.strides, quantity._kind.varies))
        mesh = self._geometry.mesh(quantity._kind.stagger, strides)
        self._mover.run(routine, self.local_count, *self._mover.positions(), mesh, *arguments)

    @in_turn
    def paint(self, field: str | Field, *, weight: str | None = None) -> None:
        """Set a field to the number of particles at each entry, or the sum of an attribute, shared out linearly.

        The sums are exact, so neither the layout nor the particles' order changes a bit.
        """
        target = self._own(field)
        if not isinstance(target, Field) or target.constant:
            raise InputError(f"{target.name} cannot be painted. Give a field that is not constant.")
        weights = None if weight is None else self._real(weight)
        with self._context.calling(self._number, target.name, weight):
            heaviest = 1.0 if weight is None else self._heaviest(weight)
            self._painter.paint(target, weights, unit_for(self.count, heaviest))
        target._sets += 1

    def _heaviest(self, name: str) -> float:
        summarise = self._device.summariser([summary.array_survey(self.local_count, summary.RANGE)])
        (own,) = summarise([self._device.address(self._store[name])], np.empty(0))
        parts = self._comm.allgather(own, f"painting {name}")
        low, high = summary.combine(parts).range if self.count else (0.0, 0.0)
        if not math.isfinite(low) or not math.isfinite(high):
            raise InputError(f"Attribute {name} runs from {low} to {high}, so it cannot be painted. Make it finite.")
        return max(-low, high)

    @in_turn
    def positions(self) -> NDArray[np.float64] | None:
        """Rows of (x, y, z) in the order of the IDs, on rank 0, and None elsewhere."""
        return self._collect("positions", self._coordinates)

    @in_turn
    def local_positions(self) -> NDArray[np.float64]:
        """This rank's, in the order of its attributes, as a NumPy copy. Not collective."""
        return self._coordinates(slice(None))

    @in_turn
    def gather(self, name: str) -> NDArray[Any] | None:
        """ "id" or an attribute in the order of the IDs, on rank 0, and None elsewhere."""
        self._known(name, ("id", *self.attributes))
        return self._collect(name, lambda rows: self._store.read(name, rows))

    @in_turn
    def checksum(self) -> int:
        """64 bits that depend on each particle's ID, position and attributes, and not on the layout."""
        with self._context.calling(self._number):
            return collecting.checksum(self._comm, self._store)

    def _collect(self, name: str, values: Callable[[slice], NDArray[Any]]) -> NDArray[Any] | None:
        self._device.synchronize()
        with self._context.calling(self._number):
            return collecting.by_id(self._comm, self._store, values, f"gather of {name}")

    def _coordinates(self, rows: slice) -> NDArray[np.float64]:
        return np.column_stack([self._geometry.decode(a, self._store.read(a, rows)) for a in self.domain.grid.axes])

    def _clear(self, room: int, types: Mapping[str, Any] | None = None) -> None:
        """Drop all particles, and make room for this many on this rank; with `types`, in exactly those columns."""
        with self._comm.together("making room for particles"):
            require_countable(room, self._comm.rank)
        self._store.count = 0
        if types is not None:
            self._store.columns = {"id": self._store.columns["id"]}
            for name, dtype in types.items():
                self._store.add_column(name, dtype)
        self._store.reserve(room)

    def _settle_in(self) -> None:
        """After rows have been put in the store, on any rank."""
        self._mover.migrate()
        self._count = sum(self._comm.allgather(self.local_count, "counting particles"))
        self._moves += 1
        self.sort()

    def _own(self, field: str | Quantity) -> Quantity:
        quantity = self.domain[field] if isinstance(field, str) else field
        if not isinstance(quantity, Quantity) or quantity._context is not self._context:
            raise InputError(f"Particles work with a field of their own domain, or the name of one; got {field!r}.")
        if quantity.name in self._context.in_flight:
            raise InputError(f"Field {quantity.name} is being exchanged. Let that block end first.")
        return quantity

    def _known(self, name: str, choices: Sequence[str]) -> str:
        if name in self.domain.grid.axes:
            raise InputError(f"{name} is not an attribute. Use positions() or local_positions().")
        if name not in choices:
            raise InputError(f"The particles have no attribute {name!r}. {suggest(name, choices)}")
        return name

    def _real(self, name: str) -> Array:
        column = self._store[self._known(name, self.attributes)]
        if column.dtype.kind != "f":
            raise InputError(f"Attribute {name} holds whole numbers, and this needs real ones. Give it as 1.0, not 1.")
        return column

    def _why_fixed(self, name: str, value: Any) -> str | None:
        if "_store" in vars(self) and name in self.attributes:
            return f"Write particles[{name!r}] = ... instead."
        return super()._why_fixed(name, value)

    def __repr__(self) -> str:
        names = ", ".join(self.attributes) or "none"
        return f"<Particles: {self.count:,}, {self.local_count:,} on this rank; attributes: {names}>"
