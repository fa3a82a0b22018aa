"""A running model as a nest's parent: its water in the cells round the nest's sides, step after step."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.parts import Part
from oceanhalo.domain.stateful import Undo, marked
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.models.forcing import digest
from oceanhalo.models.model import Model
from oceanhalo.models.watchers import Watcher
from oceanhalo.notices import warn_once
from oceanhalo.ocean import nest_sources
from oceanhalo.ocean.lattice import Water, between_faces, centred, water_from, with_fixed_coasts
from oceanhalo.ocean.nesting import Nesting
from oceanhalo.particles.point_records import Reading, Record
from oceanhalo.particles.point_samples import entries_at
from oceanhalo.particles.point_weights import Integers, Weights
from oceanhalo.run.simulation import Simulation


class Fields:
    """A sea's fields at some of its cells, side by side in a row, and the water that such rows hold."""

    def __init__(self, sea: Any, cells: Integers) -> None:
        self._sea, self._height = sea, sea.surface_names[0]
        self.wanted: dict[Field, Integers] = {}
        for field in (sea.domain[name] for name in (self._height, "u", "v", "bed") if name in sea.domain):
            axis = "zyx".index(field.stagger or "z")
            faces = len(sea.domain.grid.axes[field.stagger].faces) if field.stagger else 0
            self.wanted[field] = between_faces(cells, axis, faces) if field.stagger else cells

    def now(self) -> Floats:
        """The fields' present values, as one row. Collective."""
        return np.hstack([entries_at(field, cells) for field, cells in self.wanted.items()])[None]

    def water(self, rows: Floats, sea_level: float) -> Water:
        """The water that these rows hold, with its surface as a height above this level."""
        ends = np.cumsum([len(cells) for cells in self.wanted.values()])
        parts = zip(self.wanted, np.split(rows, ends[:-1], axis=1), strict=True)
        given = {field.name: centred(part) if field.stagger else part for field, part in parts}
        real, scalars, height = self._sea.domain.dtype.type, self._sea.scalars, given[self._height]
        bed = given["bed"] if "bed" in given else float(real(scalars["bed"]))
        if self._height == "eta":
            return with_fixed_coasts(water_from(height - sea_level, height - bed, given["u"], given["v"]))
        bed = (np.asarray(bed, real) - real(self._sea.sea_level)).astype(np.float64)  # rounded as the step rounds it
        surface = height + np.maximum(bed, 0) + (self._sea.sea_level - sea_level)
        return water_from(surface, height - np.minimum(bed, 0), given["u"], given["v"], scalars["dry_depth"])


class History(Watcher):
    """The rows of a parent's `Fields` after each of its steps, until the nest has passed them.

    Taps read them inside the parent's passes, and ranks share them only when they are asked for.
    """

    def __init__(self, sea: Any, cells: Integers, nesting: "InModel", nest: Callable[[], Model | None]) -> None:
        """`nest` is a weak reference."""
        self.name, self._nesting, self._nest = digest(cells), weakref.ref(nesting), nest
        self._held: Model | None = None
        """The nest, from when the ranks agree that it is wanted until it has started."""
        self.fields, self._clock = Fields(sea, cells), sea.clock
        self._records = [_record(field, entries) for field, entries in self.fields.wanted.items()]
        self.parts = [Part(record) for record in self._records]
        self.times: Floats = np.empty(0)
        self.rows: Floats = np.empty((0, sum(map(len, self.fields.wanted.values()))))
        self._evaluations = 0
        self._pending: list[tuple[Integers, Floats]] = []
        """The numbers among the records' rows of those that end a step, and their times."""
        self._latest = -np.inf
        sea.context.stateful.add(self)

    def mark(self) -> Undo:
        return marked(self)

    @property
    def has_begun(self) -> bool:
        return bool(len(self.times))

    def before_steps(self) -> None:
        if not self.has_begun:
            held, self._held = self._held, None
            if held is not None and (nesting := self._nesting()):
                nesting.start()
            self.times, self.rows, self._latest = np.array([self._clock.time]), self.fields.now(), self._clock.time
        elif abs(self._clock.time - self._latest) > 1e-5 * self._clock.dt + 1e-12 * abs(self._latest):
            raise InputError(
                f"The model's time was set to {self._clock.time:g}, but its nest has followed it to {self._latest:g}. "
                "Set the time before the first step, or make both anew."
            )

    def took(self, evaluations: int, ends: Integers, times: Floats) -> None:
        if len(times):
            self._pending.append((self._evaluations + ends - 1, times))
            self._latest = float(times[-1])
        self._evaluations += evaluations

    def collect(self) -> None:
        """Bring `times` and `rows` up to the parent's last step. Collective."""
        if self._pending:
            numbers, times = map(np.concatenate, zip(*self._pending, strict=True))
            rows = np.hstack([record.saved()[numbers] for record in self._records])
            self.restore(np.concatenate([self.times, times]), np.concatenate([self.rows, rows]))

    def forget_before(self, time: float) -> None:
        first = max(0, int(np.searchsorted(self.times, time, "right")) - 2)
        self.times, self.rows = self.times[first:], self.rows[first:]

    def saved(self) -> tuple[Floats, Floats]:
        self.collect()
        return self.times, self.rows

    def restore(self, times: Floats, rows: Floats) -> None:
        self.times, self.rows, self._pending, self._evaluations = times, rows, [], 0
        self._latest = float(times[-1]) if len(times) else -np.inf
        for record in self._records:
            record.restore(np.empty((0, record.shape[1])))

    def displaced(self, count: int) -> None:
        if nesting := self._nesting():
            nesting.take_sources(count)

    def is_wanted(self) -> bool:
        self._held = None  # or that would keep it alive
        nest = self._nest()
        self._held = None if self.has_begun else nest
        return nest is not None

    def outlines(self) -> list[Mapping[str, Any]]:
        return nesting.outlines() if (nesting := self._nesting()) else []


def _record(field: Field, cells: Integers) -> Record:
    distinct, slots = np.unique(cells, axis=0, return_inverse=True)
    plain = Weights(distinct, slots.reshape(1, -1), np.ones((1, len(cells))), np.zeros(len(cells)))
    return Record(Reading(core_of(field), plain), f"{field.name} round a nest")


class InModel(Nesting):
    def __init__(self, domain: Domain, sides: Sequence[str], parent: Model, name: str) -> None:
        self._parent = parent
        self._sea: Any = core_of(parent)
        shares_ranks = self._sea.context.comm is core_of(domain).comm or domain.ranks == parent.domain.ranks == 1
        if parent.domain is domain or not shares_ranks:
            raise InputError("A nest needs a Domain of its own, on the same ranks as its parent's. Give both one comm.")
        super().__init__(domain, sides, self._parent.domain.grid, name)

    def _is_wall(self, side: str) -> bool:
        edges = self._sea.outside.edges
        return side in edges.sides and not edges.is_open(side)

    def attach(self, core: Any) -> None:
        core.model.time = self._began = self._parent.time
        super().attach(core)
        self._ledger, self._has_own_sources = nest_sources.Ledger(core), False
        self._seen: dict[str, int] | None = None
        """The parent's counts of sets when the nest last took its water."""
        with self._sea.turn:
            self._history = History(self._sea, self._interpolation.cells, self, core.face)
            if self._sea.displacements:
                self.take_sources(len(self._sea.displacements))
            self._sea.watchers.append(self._history)
        core.parent = self._parent
        if core.outside.weather.has_pressure and not self._sea.outside.weather.has_pressure and core.domain.rank == 0:
            warn_once(
                "the nest has an air pressure and its parent has none, so its sides will leak. Give both the same."
            )

    def _times(self) -> Floats:
        with self._sea.turn:
            self._history.collect()
        return self._history.times if self._history.has_begun else np.array([self._parent.time])

    def _water(self, rows: slice) -> Water:
        history = self._history
        return history.fields.water(history.rows[rows] if history.has_begun else history.fields.now(), self._sea_level)

    def start(self) -> None:
        """Until the parent steps, the nest follows each change to it, unless it has a source of its own."""
        if self._history.has_begun:
            return
        self._line_up()
        with self._sea.turn:
            self._sea.notice_sets()
            self._sea.require_forcing(self._parent.time)  # which starts the parent, if that is a nest too
        if (seen := self._sea.count_sets()) != self._seen and not self._has_own_sources:
            self._take_water(self._sea.outside.rain.falls)
            self._seen = seen

    def _line_up(self) -> None:
        model, now = self._core.model, self._parent.time
        if model.time not in (self._began, now):
            raise InputError(
                f"The nest's time is {model.time:g}, and its parent's {now:g}. A nest starts at its parent's time: "
                "for a later start, run the parent until then before you make the nest."
            )
        model.time = self._began = now

    def displace(self, sources: Sequence[Any]) -> None:
        self.start()
        self._has_own_sources |= self._lift(sources, from_parent=False)

    def take_sources(self, count: int) -> None:
        """Lift the nest by the last `count` sources that its parent was displaced by."""
        if not self._history.has_begun:
            self._line_up()
        if abs(self._core.clock.time - self._parent.time) <= 1e-9 * abs(self._parent.time):
            try:
                self._lift(nest_sources.last_of(self._sea, count, self._grid), from_parent=True)
            except InputError as error:
                raise InputError(f"The parent's displacement does not fit its nest. {error}") from error
        elif self._core.domain.rank == 0:
            warn_once(
                "a nest is not at its parent's time, so the parent's displacement does not lift it. Displace between "
                "two runs, or give the fault a delay."
            )

    def _lift(self, sources: Sequence[Any], from_parent: bool) -> bool:
        with self._changing():
            if fresh := self._ledger.new(sources, from_parent=from_parent):
                self._core.displace_with_nests(fresh)
                self._ledger.note(fresh, from_parent=from_parent)
        return bool(fresh)

    def _present(self, cells: Integers, sea_level: float) -> Water:
        with self._sea.turn:
            fields = Fields(self._sea, cells)
            return Water(*(each[0] for each in fields.water(fields.now(), sea_level)))

    def _cover(self, now: float, until: float, whole_run: bool) -> None:
        context, history = self._core.context, self._history
        if history.has_begun and history.times[0] > now + 1e-9 * abs(now):
            raise InputError(
                f"The nest is at time {now:g}, but its parent has kept its sides only from {history.times[0]:g}. "
                "Resume both from checkpoints of one run, or start both anew."
            )
        if not whole_run and until - self._parent.time > 2e-6 * (until - now) + 1e-12 * abs(until):
            Simulation(self._parent, progress=False).run(until)
        if context.tape is None and not context.is_evaluating and not whole_run:
            history.forget_before(now)
