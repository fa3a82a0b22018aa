"""Values that vary along a sea's sides: where they lie, and how a step gets them.

Each is a field on the cells' corners, of which only the outermost ring is used, and taps set that before each
evaluation. The ring has as many entries as the sides have faces. Each face takes the corner at its anticlockwise or
clockwise end, as `_SHIFT` says, so two sides that meet share none.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from oceanhalo.compiler.taps import SET, Taps
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.parts import CLOCK, Feed, Part
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.metrics import finest
from oceanhalo.ocean.given import Given
from oceanhalo.particles.point_samples import entries_at
from oceanhalo.particles.point_weights import Integers
from oceanhalo.stencils.scalars import scalar_value

SIDES = {"x": ("west", "east"), "y": ("south", "north")}
AXIS_OF = {side: axis for axis, pair in SIDES.items() for side in pair}
_SHIFT = {"west": 0, "north": 0, "east": 1, "south": 1}
"""How many entries along its side a face's corner lies from the face's own index."""

Values = Mapping[str, Floats]
"""Arrays [times, points] by name: the level above sea level, and perhaps the depth, u and v."""


class Rim(NamedTuple):
    """The outermost faces of some sides, side after side."""

    x: Floats
    y: Floats
    cells: Integers
    """The z, y and x of the cell within each face."""
    corners: Integers
    """Likewise of the corner that holds its values."""


def rim_of(grid: Grid, sides: Sequence[str]) -> Rim:
    return Rim(*map(np.concatenate, zip(*(_side(grid, side) for side in sides), strict=True)))


def _side(grid: Grid, side: str) -> Rim:
    axis, other = AXIS_OF[side], "xy".replace(AXIS_OF[side], "")
    across, along, high = grid.axes[axis], grid.axes.get(other), SIDES[axis].index(side)
    index = np.arange(along.cells if along else 1)
    places = {axis: across.bounds[high] + 0.0 * index, other: along.centres if along else np.zeros(1)}
    cells = {axis: high * (across.cells - 1) + 0 * index, other: index}
    corners = {
        axis: high * across.cells + 0 * index,
        other: (index + _SHIFT[side]) % len(along.faces if along else [0]),
    }
    rows = (np.stack([0 * index, each["y"], each["x"]], axis=1) for each in (cells, corners))
    return Rim(places["x"], places["y"], *rows)


def depths_within(sea: Any, rim: Rim) -> Floats:
    """How far the bed lies below sea level in the rim's cells. Collective."""
    bed = entries_at(sea.domain["bed"], rim.cells) if "bed" in sea.domain else np.full(len(rim.x), sea.scalars["bed"])
    return np.asarray(sea.sea_level - bed)


def inverse_width(grid: Grid, axes: str = "xy") -> float:
    """The sum of 1 / the narrowest cell's width over these axes. Times a speed, it is a rate of crossing cells."""
    return sum(1 / width for axis, width in finest(grid).items() if axis in axes)


def field_for(name: str) -> str:
    return f"outer_{name}"


class Source(Protocol):
    """What gives the values of some sides. They are alike on all ranks, and each time's depend on no other time."""

    @property
    def sides(self) -> Sequence[str]: ...

    @property
    def gives(self) -> Sequence[str]: ...

    def values(self, times: Floats) -> Values: ...


class SideValues:
    def __init__(self, domain: Domain, sources: Sequence[Source]) -> None:
        self._grid, self._sources = domain.grid, sources
        self._given = {side: source.gives for source in sources for side in source.sides}
        self._times: Floats = np.empty(0)
        self._last: list[Values] = []
        names = list(dict.fromkeys(name for source in sources for name in source.gives))
        self.fields = [field_for(name) for name in names]
        self.feeds = [Part(_Feed(domain, name, self)) for name in names]

    def has(self, side: str, name: str) -> bool:
        return name in self._given.get(side, ())

    def on_faces(self, given: Given, side: str, name: str) -> Any:
        """For a stencil. It means something only on the side's own faces."""
        axis, corners = AXIS_OF[side], given[field_for(name)]
        return corners.at(**{other: _SHIFT[side] for other in self._grid.axes if other != axis}).located(axis)

    def corners(self, name: str) -> Integers:
        return rim_of(self._grid, [side for side, names in self._given.items() if name in names]).corners

    def rows(self, name: str, times: Floats) -> Floats:
        """The feeds ask in turn for the same times, so the last answer is kept."""
        if name == self._sources[0].gives[0] or not np.array_equal(times, self._times):
            self._times, self._last = times, [source.values(times) for source in self._sources]
        return np.hstack([values[name] for values in self._last if name in values])


class _Feed(Feed):
    def __init__(self, domain: Domain, name: str, values: SideValues) -> None:
        walls = {axis: "mirror" for axis, line in domain.grid.axes.items() if not line.periodic}
        field = core_of(domain.field(field_for(name), stagger="".join(domain.grid.axes), walls=walls))
        count = len(corners := values.corners(name))
        super().__init__(field.context, Taps(field.kind, SET, corners, np.arange(count), np.ones(count), count))
        self._name, self._values = name, values

    def rows(self, steps: int, keywords: Mapping[str, Any]) -> Floats:
        return self._values.rows(self._name, np.atleast_1d(scalar_value("time", keywords[CLOCK], steps)))
