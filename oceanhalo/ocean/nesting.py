"""How a coarser sea drives the sides of a finer one. Nothing goes back to the parent.

Beyond each face of the nest's sides stands a cell with the parent's own surface, depth and velocity. The scheme's
usual flux then takes what comes in from the parent and lets all else out, and keeps a lake at rest where the two beds
differ.
"""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.notices import note_once
from oceanhalo.ocean import lattice, nest_start
from oceanhalo.ocean.lattice import Interpolation, Water, moments_of
from oceanhalo.ocean.nest_sills import Sills
from oceanhalo.ocean.side_values import AXIS_OF, SIDES, Values, depths_within, inverse_width, rim_of
from oceanhalo.particles.point_samples import entries_at
from oceanhalo.particles.point_weights import Integers
from oceanhalo.readers.series import Series


class Nesting(ABC):
    """The source of a nest's side values. Its `sides` leave out those that lie on a wall of the parent's."""

    gives = ("level", "depth", "u", "v")
    series: Series | None = None
    """What a resumed run compares, and whose start date the run's must match."""

    def __init__(self, domain: Domain, sides: Sequence[str], parent: Grid, name: str) -> None:
        self._grid, self._parent_grid, self._name = domain.grid, parent, name
        lattice.require_within(parent, self._grid)
        self.sides = [side for side in sides if not self._lies_on_a_wall(side)]
        if not self.sides:
            raise InputError("All the nest's sides lie on its parent's walls, so nothing can enter. Make it smaller.")
        self._rim = rim = rim_of(self._grid, self.sides)
        self._interpolation = Interpolation(parent, lattice.places_in(parent, self._grid, rim.x, rim.y))
        self._inverse_width = inverse_width(self._grid)
        self._is_set = self._has_taken_water = False

    def _lies_on_a_wall(self, side: str) -> bool:
        rim, axis = rim_of(self._grid, [side]), AXIS_OF[side]
        places = lattice.places_in(self._parent_grid, self._grid, rim.x, rim.y)
        return self._is_wall(side) and lattice.lies_on_bound(self._parent_grid, places, axis, SIDES[axis].index(side))

    @abstractmethod
    def _is_wall(self, side: str) -> bool:
        """Whether the parent has a wall on this side."""

    @abstractmethod
    def _present(self, cells: Integers, sea_level: float) -> Water:
        """The parent's water in some cells, as the nest starts. Collective."""

    def has_sea_beyond(self, side: str) -> NDArray[np.bool_]:
        """For each face of a side, whether the parent has water there as the nest is made. Collective."""
        rim = rim_of(self._grid, [side])
        between = Interpolation(self._parent_grid, lattice.places_in(self._parent_grid, self._grid, rim.x, rim.y))
        return between.linear(np.sign(self._present(between.cells, 0.0).depth)) > 0.5

    @abstractmethod
    def _times(self) -> Floats:
        """The times at which the parent's water is known. Collective."""

    @abstractmethod
    def _water(self, rows: slice) -> Water:
        """The parent's water at these rows of `_times`, in the cells round the sides."""

    @abstractmethod
    def start(self) -> None:
        """Called before the nest or its parent steps. A nest that was not `set` then has its parent's water."""

    @abstractmethod
    def _cover(self, now: float, until: float, whole_run: bool) -> None: ...

    def attach(self, core: Any) -> None:
        if core.surface_names[0] != "water":
            raise InputError("A nest is an Inundation. Use that inside the parent, which may be of either kind.")
        self._core, self._sets = core, core.count_sets()
        self._sea_level, self._beds = core.sea_level, -depths_within(core, self._rim)
        # A dry nest too must choose its step anew before a wave arrives.
        depth = max(-self._beds.min(), min(1.0, 0.1 / self._inverse_width))
        core.foresight = 2 / (np.sqrt(core.scalars["gravity"] * depth) * self._inverse_width)
        self._sills = self._sills_at_start()
        if core.domain.rank == 0 and len(self._interpolation.cells) > 3 * len(self._beds):
            note_once("the nest's cells are wider than its parent's. Check its grid")

    def _sills_at_start(self) -> Sills:
        between, lengths = self._interpolation, [len(rim_of(self._grid, [side]).x) for side in self.sides]
        parent = between(moments_of(self._present(between.cells, self._sea_level)))
        reach = 1 + 4 * len(self._beds) // len(between.cells)  # the cells lie in two rings
        wet = entries_at(self._core.h, self._rim.cells) > 0
        return Sills(self._beds, wet, np.repeat(self.sides, lengths), parent, reach)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """A block that changes the nest's state without counting as the user's `set`."""
        self._is_set |= self._core.count_sets() != self._sets
        with self._core.turn:
            yield
        self._sets = self._core.count_sets()

    def _take_water(self, in_rain: bool) -> None:
        if self._core.context.is_evaluating:
            raise nest_start.not_yet()
        with self._changing():
            if not self._is_set:
                read = functools.partial(self._present, sea_level=self._sea_level)
                moved = self._has_taken_water or bool(self._core.displacements)
                nest_start.take_water(self._core, self._parent_grid, read, in_rain=in_rain, even_at_rest=moved)
        self._has_taken_water = True

    @abstractmethod
    def displace(self, sources: Sequence[Any]) -> None:
        """The nest's own `displace`."""

    def require(self, now: float, until: float, whole_run: bool) -> None:
        self.start()
        self._cover(self._core.clock.time, until + self._core.clock.time - now, whole_run)

    def values(self, times: Floats) -> Values:
        known = self._times()
        before = np.clip(np.searchsorted(known, times, "right") - 1, 0, max(0, len(known) - 2))
        after, first = np.minimum(before + 1, len(known) - 1), int(before.min())
        share = np.clip((times - known[before]) / np.maximum(known[after] - known[before], 1e-300), 0, 1)[:, None]
        moments = moments_of(self._water(slice(first, int(after.max()) + 1)))
        water = self._interpolation(moments[:, before - first] * (1 - share) + moments[:, after - first] * share)
        return dict(zip(self.gives, self._sills.applied(water), strict=True))

    def _ahead(self, time: float) -> Water:
        """The parent's water from the last row before a time to the first that reaches what the nest foresees."""
        self.start()
        known = self._times()
        first = max(0, int(np.searchsorted(known, time, "right")) - 1)
        return self._water(slice(first, max(first, int(np.searchsorted(known, self._horizon(time)))) + 1))

    def _horizon(self, time: float) -> float:
        return float(max(time, self._core.foreseen))

    def outlook(self, time: float) -> tuple[float, float]:
        """The level that the sea beyond the sides has now, and the rate at which what is to come will cross a cell."""
        water, slots, gravity = self._ahead(time), self._interpolation.slots, self._core.scalars["gravity"]

        def entering(surface: Floats, depth: Floats) -> Floats:
            return np.asarray(np.clip(surface[slots] - self._beds, 0, depth[slots]).max(axis=0))

        now, most = entering(water.surface[0], water.depth[0]), entering(water.surface.max(0), water.depth.max(0))
        speed = np.where(most > 0, np.maximum(abs(water.u), abs(water.v)).max(axis=0)[slots].max(axis=0), 0)
        pace = speed + np.sqrt(gravity * most) * (2 - now / np.maximum(most, 1e-300))
        level = (self._beds + now)[self._beds < 0].max(initial=0.0)
        return float(level), float(max(pace.max() * self._inverse_width, 1 / self._core.foresight))

    def outlines(self) -> list[Mapping[str, Any]]:
        own = dict(zip("xy", lattice.outline_of(self._grid), strict=True), name=self._name)
        found: list[Mapping[str, Any]] = []
        for each in (own, *self._core.watchers.outlines()):
            x, y = lattice.coordinates_in(self._parent_grid, self._grid, np.array(each["x"]), np.array(each["y"]))
            found.append({"name": each["name"], "x": x.tolist(), "y": y.tolist()})
        return found
