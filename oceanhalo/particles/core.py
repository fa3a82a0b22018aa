"""The inside of Particles: their columns, and the operations on them."""

import contextlib
import copy
import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices import summary
from oceanhalo.devices.device import Array
from oceanhalo.domain.core import DomainCore
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError, suggest
from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO, Box, times
from oceanhalo.grid.grid import metres_per_unit
from oceanhalo.grid.layout import even_share
from oceanhalo.particles import collecting, given
from oceanhalo.particles.geometry import Geometry
from oceanhalo.particles.migration import Mover, require_countable
from oceanhalo.particles.painting import Painter, unit_for
from oceanhalo.particles.store import Store, slabs

SORT_EVERY = 4
"""Moves. The order changes no result, only how well the cache is used, and it decays slowly."""
_FIRST_ENTRY = Box(ZERO, (1, 1, 1))


class Newcomers(NamedTuple):
    columns: dict[str, NDArray[Any]]
    """This rank's share of them, as they are stored."""
    types: dict[str, Any]
    next_id: int


class ParticlesCore:
    """The caller of any method holds the `turn`. All that communicate are collective."""

    def __init__(self, domain: DomainCore, lender: Store | None = None) -> None:
        self.store = Store(domain.device, lender)
        self.place_on(domain)
        self.store.add_column("id", np.int64)
        for name in domain.context.grid.axes:
            self.store.add_column(name, self.geometry.dtype)
        self.number = self.comm.number()
        """What tells these particles from others, alike on all ranks."""
        self.count = self.next_id = self.moves = self._sorted_at = 0

    def place_on(self, domain: DomainCore) -> None:
        self.context = context = domain.context
        self.domain, self.comm, self.device, self.turn = domain, context.comm, context.device, context.turn
        self.geometry = Geometry(context.tile, self.device.dtype)
        self.mover = Mover(context, self.geometry, self.store)
        self.painter = Painter(domain.halos, self.geometry, self.store, self.mover)

    @contextlib.contextmanager
    def visiting(self, domain: DomainCore) -> Iterator[Self]:
        """For the block they are on a linked domain, which has the same box and the same whole-number positions."""
        if domain is self.domain:
            yield self
            return
        self.store.unshare()
        (visitor := copy.copy(self)).place_on(domain)
        visitor.mover.migrate()
        yield visitor
        self.mover.migrate()

    def smooth_columns(self) -> list[str]:
        """The coordinates and the real attributes."""
        return [*self.context.grid.axes, *(name for name in self.attributes if self.store[name].dtype.kind == "f")]

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(name for name in self.store.columns if name not in given.RESERVED)

    def move(self, dt: float, velocities: Mapping[str, str | float]) -> Operation:
        def run() -> None:
            self.store.unshare()
            for axis in sorted(velocities):  # x before y, so that it sees the latitude that the step starts from
                self._drift(axis, velocities[axis], dt / metres_per_unit(self.context.grid, axis))
            faulty = self.mover.migrate()
            self.moves += 1
            if self.moves - self._sorted_at >= SORT_EVERY:
                self.tidy()
            if faulty:
                raise self._fault(dt, velocities)

        alike = {axis: v if isinstance(v, str) else float(v) for axis, v in sorted(velocities.items())}
        return Operation(run, agreed=(self.number, dt, alike))

    def read_out(self, quantity: QuantityCore, name: str) -> Operation:
        """Interpolate a quantity into an attribute, which is made if it is new."""

        def run() -> None:
            self.store.unshare()
            if name not in self.attributes:
                self.store.add_column(name, self.device.dtype)
            with quantity.reading() as stored:
                self.sample("read_out", [stored], self.real(name))

        return Operation(run, agreed=(quantity.fingerprint(),))

    def kick(self, fields: Sequence[StoredField], names: Sequence[str], first: float, second: float) -> Operation:
        """attribute += first * field + second * field, for three fields of one stagger on a 3-D grid."""

        def run() -> None:
            self.store.unshare()
            self.sample("kick", fields, tuple(map(self.real, names)), first, second)

        return Operation(run)

    def paint(self, field: StoredField, weight: str | None = None) -> Operation:
        def run() -> None:
            weights, heaviest = (None, 1.0) if weight is None else (self.real(weight), self._heaviest(weight))
            self.painter.paint(field, weights, unit_for(self.count, heaviest))

        return Operation(run, sets=[field], agreed=(self.number, field.kind.name, weight))

    def tidy(self) -> None:
        """The sort that is due after some moves."""
        self.sort()

    def sort(self) -> None:
        self.store.unshare()
        self.mover.sort()
        self._sorted_at = self.moves

    def sample(self, routine: str, fields: Sequence[StoredField], *arguments: Any) -> None:
        """Run a kernel that reads one field at the particles, or three that lie alike."""
        if len({field.buffer.shape for field in fields}) > 1:
            self.context.storage.refit(fields)
        self.domain.halos.fill(fields, self.context.storage.axes)
        kind, shape = fields[0].kind, fields[0].buffer.shape
        mesh = self.geometry.mesh(kind.stagger, self.geometry.x_first(times(shape.strides, kind.varies)))
        starts = tuple(field.buffer.view(_FIRST_ENTRY) for field in fields)
        read = starts if len(starts) > 1 else starts[0]
        self.mover.run(routine, self.store.count, self.mover.positions(), mesh, read, *arguments)

    def newcomers(self, positions: Any, ids: Any, attributes: Mapping[str, Any] | None, local: bool) -> Newcomers:
        """Check what a user adds. This changes nothing."""
        comm, what = self.comm, "adding particles"
        self.device.synchronize()
        with comm.together(what):
            rows = given.positions(self.context.grid, positions)
            columns = given.attributes(attributes, len(rows))
            numbers = None if ids is None else given.ids(ids, len(rows))
            if numbers is not None and np.isin(numbers, self.store.read("id")).any():
                raise InputError("Some of these IDs are taken. Leave them out to have the particles numbered.")
        counts = self._agree(rows, columns, numbers, local)
        if local and numbers is not None:
            collecting.require_distinct(comm, np.concatenate([self.store.read("id"), numbers]))
        types = self._types(columns, len(rows) > 0)
        if numbers is None:
            numbers = self.next_id + (sum(counts[: comm.rank]) if local else 0) + np.arange(len(rows))
        next_id = max(comm.allgather(int(numbers.max(initial=self.next_id - 1)) + 1, what))
        own = range(len(rows)) if local else even_share(len(rows), comm.rank, comm.size)
        share = slice(own.start, own.stop)
        columns |= {"id": numbers}
        places = zip(self.context.grid.axes, rows[share].T, strict=True)
        whole = {name: self.geometry.encode(name, values) for name, values in places}
        return Newcomers({name: values[share].copy() for name, values in columns.items()} | whole, types, next_id)

    def add(self, newcomers: Newcomers) -> None:
        self.store.unshare()
        for name, dtype in newcomers.types.items():
            if name not in self.attributes:
                self.store.add_column(name, dtype)
        self.store.append(newcomers.columns)
        self.next_id = newcomers.next_id
        self.settle_in()

    def _agree(self, rows: NDArray[Any], columns: Mapping[str, NDArray[Any]], ids: Any, local: bool) -> list[int]:
        """Check that the ranks' arguments fit together. Returns each rank's number of rows."""
        digest = hashlib.sha256()
        for array in () if local else (rows, *(columns[name] for name in sorted(columns)), 0 if ids is None else ids):
            digest.update(np.ravel(array).data)
        own = (digest.digest(), sorted(columns), ids is None)
        everyone = self.comm.allgather((own, len(rows)), "adding particles")
        if any(each[0] != everyone[0][0] for each in everyone):
            raise InputError(
                "The ranks gave different particles. Give all of them on every rank, or pass local=True, and name "
                "the same attributes on each."
            )
        return [count for _, count in everyone]

    def _types(self, columns: Mapping[str, NDArray[Any]], filled: bool) -> dict[str, Any]:
        """An empty list is real to NumPy, so its kind counts only for a new attribute that no rank has values for."""
        reals = {name: values.dtype.kind == "f" for name, values in columns.items()}
        everyone = self.comm.allgather((reals, filled), "adding particles")
        telling = [each for each, has_rows in everyone if has_rows]
        kinds = {name: any(each[name] for each in telling or [everyone[0][0]]) for name in sorted(reals)}
        for name, real in kinds.items():
            if real and telling and name in self.attributes and self.store[name].dtype.kind != "f":
                raise InputError(f"Attribute {name} holds whole numbers. Give whole numbers, or start it from 0.0.")
        return {name: self.device.dtype if real else np.int64 for name, real in kinds.items()}

    def _drift(self, axis: str, velocity: str | float, dt: float) -> None:
        store, geometry = self.store, self.geometry
        if isinstance(velocity, str):
            column = store[velocity]
        else:
            (column,), dt = store.scratch((store.count, self.device.dtype)), dt * float(velocity)
            self.device.copy(column, 1)
        if axis == "x" and self.context.grid.radius is not None:
            latitude = (math.radians(geometry.axes["y"].bounds[0]), math.radians(1 / geometry.per_length("y")))
            source, (column,) = column, store.scratch((store.count, self.device.dtype))
            self.mover.run("over_cosine", store.count, column, source, store["y"], *latitude)
        line = (dt * geometry.per_length(axis), geometry.periods[axis], int(geometry.axes[axis].periodic))
        self.mover.run("drift", store.count, store[axis], column, *line, self.mover.fault)

    def _fault(self, dt: float, velocities: Mapping[str, str | float]) -> InputError:
        found, store = [], self.store
        for (axis, velocity), rows in itertools.product(velocities.items(), slabs(store.count)):
            ids = store.read("id", rows)
            values = store.read(velocity, rows) if isinstance(velocity, str) else np.full(len(ids), velocity)
            with np.errstate(all="ignore"):
                wrong = np.flatnonzero(~np.isfinite(values.astype(float) * dt * self.geometry.per_length(axis)))
            found += [(int(ids[at]), axis, float(values[at])) for at in wrong[np.argsort(ids[wrong])[:1]]]
        number, axis, value = min(itertools.chain(*self.comm.allgather(found, "a move")), default=(0, "x", dt))
        return InputError(
            f"The particle with ID {number} has the velocity {value} along {axis}, so its position would not be "
            "finite. Such steps were not taken, and all others were. Look for NaN in the fields that were read."
        )

    def summary_of(self, column: Array, mode: int, what: str) -> summary.Summary:
        """Over all ranks, for a real number for each particle."""
        summarise = self.device.summariser([summary.array_survey(column.size, mode)])
        (own,) = summarise([self.device.address(column)], np.empty(0))
        return summary.combine(self.comm.allgather(own, what))

    def range_of(self, name: str) -> tuple[float, float]:
        return self.summary_of(self.store[name], summary.RANGE, f"painting {name}").range if self.count else (0.0, 0.0)

    def _heaviest(self, name: str) -> float:
        low, high = self.range_of(name)
        if not math.isfinite(low) or not math.isfinite(high):
            raise InputError(f"Attribute {name} runs from {low} to {high}, so it cannot be painted. Make it finite.")
        return max(-low, high)

    def collect(self, name: str, values: Callable[[slice], NDArray[Any]]) -> NDArray[Any] | None:
        self.device.synchronize()
        with self.context.calling(self.number):
            return collecting.by_id(self.comm, self.store, values, f"gather of {name}")

    def whole(self, name: str) -> NDArray[Any]:
        """A column in the order of the IDs, on all ranks."""
        own = self.collect(name, lambda rows: self.store.read(name, rows))
        found = np.asarray(self.comm.broadcast(own, f"sharing the particles' {name}"))
        return self.geometry.decode(name, found) if name in self.geometry.axes else found

    def coordinates(self, rows: slice) -> NDArray[np.float64]:
        return np.column_stack([self.geometry.decode(a, self.store.read(a, rows)) for a in self.context.grid.axes])

    def clear(self, room: int, types: Mapping[str, Any] | None = None) -> None:
        """Drop all particles, and make room for this many on this rank; with `types`, in exactly those columns."""
        with self.comm.together("making room for particles"):
            require_countable(room, self.comm.rank)
        self.store.clear()
        if types is not None:
            self.store.columns = {"id": self.store.columns["id"]}
            for name, dtype in types.items():
                self.store.add_column(name, dtype)
        self.store.reserve(room)

    def settle_in(self) -> None:
        """Send new rows of the store to their owners, then count and sort the particles."""
        self.mover.migrate()
        self.count = sum(self.comm.allgather(self.store.count, "counting particles"))
        self.moves += 1
        self.tidy()

    def own(self, quantity: Quantity, *, or_linked: bool = False) -> Quantity:
        contexts = self.context.family() if or_linked else [self.context]
        if not isinstance(quantity, Quantity) or core_of(quantity).context not in contexts:
            raise InputError(f"Particles work with a field of their own domain, or the name of one; got {quantity!r}.")
        if quantity.name in core_of(quantity).halos.in_flight:
            raise InputError(f"Field {quantity.name} is being exchanged. Let that block end first.")
        return quantity

    def known(self, name: str, choices: Sequence[str]) -> str:
        if name in self.context.grid.axes:
            raise InputError(f"{name} is not an attribute. Use positions() or local_positions().")
        if name not in choices:
            raise InputError(f"The particles have no attribute {name!r}. {suggest(name, choices)}")
        return name

    def real(self, name: str) -> Array:
        column = self.store[self.known(name, self.attributes)]
        if column.dtype.kind != "f":
            raise InputError(f"Attribute {name} holds whole numbers, and this needs real ones. Give it as 1.0, not 1.")
        return column
