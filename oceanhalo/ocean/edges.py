"""What lies beyond the sides of a sea.

Wall ghosts are only ever mirror images. So an open side mirrors the flow evenly, and the stencil finds its
outermost face by a one-axis field.
"""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, one_of, whole_number
from oceanhalo.grid.grid import Grid
from oceanhalo.models import arguments
from oceanhalo.models.forcing import Steady
from oceanhalo.ocean import in_time
from oceanhalo.ocean.driven import AlongSide, Driven, is_on, parts_of, varies_along
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.nests import Nest, nesting
from oceanhalo.ocean.side_values import AXIS_OF, SIDES, SideValues, depths_within, inverse_width
from oceanhalo.readers.series import Series
from oceanhalo.stencils.functions import maximum
from oceanhalo.stencils.staggered import inverse_spacing

_TO_VARY = "To vary along the side, let it take the time too, as in lambda y, time: .."
_SPONGE_STRENGTH = 10.0
"""A wave that crosses the sponge and comes back keeps exp(-2/3 of this)."""


@dataclass(frozen=True)
class Sponge:
    """A side of a sea that absorbs waves, for a model's `edges`.

    It is a wall behind a band of cells, in which the water is drawn back to rest.

    Args:
        cells: The band's width in cells, at least 4. It is kept as a read-only attribute.
    """

    cells: int = 20

    def __post_init__(self) -> None:
        whole_number("A sponge's cells", self.cells, least=4)


Edge = str | Sponge | Driven | Nest
EdgeChoices = Edge | Mapping[str, Edge]


class Edges:
    """`names` are the stencil parameters that the methods which take `given` need."""

    def __init__(self, domain: Domain, choices: EdgeChoices) -> None:
        self._domain, self.sides = domain, sides_of(domain.grid, choices)
        nests = {side: edge for side, edge in self.sides.items() if isinstance(edge, Nest)}
        self.nesting = nesting(domain, nests) if nests else None
        self.sides |= {side: "wall" for side in nests if self.nesting and side not in self.nesting.sides}
        self.scalars: dict[str, Any] = {}
        self._along: dict[str, AlongSide] = {}
        for side, edge in self.sides.items():
            if isinstance(edge, Driven) and varies_along(edge):
                self._along[side] = AlongSide(domain.grid, side, edge)
            if isinstance(edge, Driven):
                self._add_scalars(side, edge)
        self._values = SideValues(domain, [*self._along.values(), *filter(None, [self.nesting])])
        self.feeds, self.reloaded = self._values.feeds, self._values.fields
        fields = [self._make(kind, axis) for axis in SIDES for kind in ("inward", "sponge") if self._has(kind, axis)]
        self.names = [*fields, *self.reloaded, *self.scalars]

    def _add_scalars(self, side: str, edge: Driven) -> None:
        along, parts = self._along.get(side), {"level": _level, "held": _held, "measured": _holds_set_up}
        wanted = {"level": along is None, "held": along is None or "u" not in along.gives, "measured": edge.measured}
        self.scalars |= {
            f"{side}_{name}": functools.partial(part, edge) for name, part in parts.items() if wanted[name]
        }
        if along is None and not callable(edge.level):
            self.scalars[f"{side}_level"] = Steady(float(edge.level))
        if along is None:
            arguments.warn_if_of_place(f"the {side} edge's level", edge.level, _TO_VARY, self._domain.rank)

    def attach(self, core: Any) -> None:
        """Called once the model is made."""
        self._model, driven = core.model, {s: e for s, e in self.sides.items() if isinstance(e, Driven)}
        core.formulas = {**core.formulas, **{f"the {side} edge": edge.level for side, edge in driven.items()}}
        for along in self._along.values():
            along.attach(depths_within(core, along.rim))
        if self.nesting:
            self.nesting.attach(core)

    def require(self, now: float, until: float, whole_run: bool) -> None:
        """Called before steps. A nest then starts, and brings its parent so far."""
        if self.nesting:
            self.nesting.require(now, until, whole_run)

    def is_open(self, side: str) -> bool:
        return self.is_driven(side) or self.sides.get(side) == "open"

    def is_driven(self, side: str) -> bool:
        return isinstance(self.sides.get(side), Driven | Nest)

    def is_nested(self, side: str) -> bool:
        return isinstance(self.sides.get(side), Nest)

    def has_sea_beyond(self, side: str) -> Any:
        """A flag for the side, or for each of its cells. Collective."""
        if self.nesting and self.is_nested(side):
            return self.nesting.has_sea_beyond(side)
        return self.is_open(side) or isinstance(self.sides.get(side), Sponge)

    def walls(self, axes: str) -> dict[str, Any]:
        """The wall conditions of a velocity that vanishes on the closed sides of these axes."""
        walled = (axis for axis in axes if SIDES[axis][0] in self.sides)
        return {axis: tuple("mirror" if self.is_open(side) else "no-flow" for side in SIDES[axis]) for axis in walled}

    def inward(self, given: Given, axis: str) -> Any:
        """On faces: 1 on an open low side, -1 on an open high side, else 0. None where neither is open."""
        return given.get(f"inward_{axis}")

    def beside(self, given: Given, side: str) -> Any:
        """At centres: true in the cells along this side if it is open, or else in the sponges of its axis."""
        axis = AXIS_OF[side]
        if not self.is_open(side):
            return given[f"sponge_{axis}"] > 0
        inward = self.inward(given, axis)
        return (inward > 0 if side == SIDES[axis][0] else inward.at(**{axis: 1}) < 0).located("")

    def holds_set_up(self, given: Given, side: str) -> Any:
        """1 while a measured level or a parent drives the side, else 0."""
        return given.get(f"{side}_measured", float(self.is_nested(side)))

    def outer(self, given: Given, side: str, name: str) -> Any:
        """On the side's faces: the level, depth, u or v beyond them, if that is given for each. Else None."""
        return self._values.on_faces(given, side, name) if self._values.has(side, name) else None

    def drive(self, given: Given, side: str, set_up: Any = None, *, faces: bool = False) -> tuple[Any, Any]:
        """The level above the set-up, and 1 if it is held or else 0. For the cells along the side, or its `faces`."""
        if (level := self.outer(given, side, "level")) is None:
            level = given.get(f"{side}_level", 0.0)
        elif not faces:
            level = level.at(**{AXIS_OF[side]: SIDES[AXIS_OF[side]].index(side)}).located("")
        if set_up is not None and (f"{side}_measured" in given or self.is_nested(side)):
            level = level - self.holds_set_up(given, side) * set_up
        return level, given.get(f"{side}_held", 0.0)

    def sponge_rate(self, given: Given, depth: Any, gravity: Any) -> Any:
        """The sponges' rate of damping at centres, from the depth at rest. None where there is no sponge."""
        terms = [given[f"sponge_{axis}"] * inverse_spacing(axis) for axis in SIDES if f"sponge_{axis}" in given]
        return np.sqrt(gravity * maximum(depth, 0)) * functools.reduce(operator.add, terms) if terms else None

    def outlook(self, time: float) -> tuple[float, float]:
        """What the stable step must allow for from beyond the sides.

        That is the highest level that the sea there has now or is known to reach, and the rate at which a current from
        there, or a parent's coming wave, crosses a cell.
        """
        level, rate = self.nesting.outlook(time) if self.nesting else (0.0, 0.0)
        steady = (e for side, e in self.sides.items() if isinstance(e, Driven) and side not in self._along)
        levels = [in_time.peak(edge.level, time) for edge in steady]
        levels += [along.highest_level(time) for along in self._along.values()]
        gravity, per_metre = self._model.scalars["gravity"], inverse_width(self._domain.grid)
        rates = [along.pace(time, gravity) * per_metre for along in self._along.values()]
        return max(0.0, *levels, level), max(0.0, *rates, rate)

    def series(self) -> dict[str, Series]:
        parent = self.nesting and self.nesting.series
        return series_of(self.sides) | ({"the nest's parent": parent} if parent else {})

    def not_yet_driven(self, time: float) -> list[str]:
        """The names of the series that are still to begin."""
        return [name for name, series in self.series().items() if time < series.times[0]]

    def settings(self) -> dict[str, Any]:
        return {f"the {side} edge": self._fingerprint(side, edge) for side, edge in self.sides.items()}

    def _fingerprint(self, side: str, edge: Edge) -> object:
        if isinstance(edge, Driven):
            along = self._along.get(side)
            return [along.fingerprint() if along else in_time.fingerprint(edge.level), edge.incoming]
        return "a nest" if isinstance(edge, Nest) else str(edge)

    def _has(self, kind: str, axis: str) -> bool:
        sponges = (isinstance(self.sides.get(side), Sponge) for side in SIDES[axis])
        return any(map(self.is_open, SIDES[axis])) if kind == "inward" else any(sponges)

    def _make(self, kind: str, axis: str) -> str:
        cells, faces = self._domain.grid.axes[axis].cells, kind == "inward"
        line = np.zeros(cells + faces)
        for side, sign in zip(SIDES[axis], (1, -1), strict=True):
            edge, from_side = self.sides[side], line[::sign]
            if faces:
                from_side[0] = sign * self.is_open(side)
            elif isinstance(edge, Sponge):
                from_side[: edge.cells] += _sponge_profile(edge.cells)
        return self._domain.field(f"{kind}_{axis}", line, along=axis, stagger=axis * faces).name


def _level(edge: Driven, time: float) -> float:
    return in_time.at(edge.level, time) if is_on(edge, time) else 0.0


def _held(edge: Driven, time: float) -> float:
    return float(is_on(edge, time) and not edge.incoming)


def _holds_set_up(edge: Driven, time: float) -> float:
    return float(is_on(edge, time) and edge.measured)


def _sponge_profile(cells: int) -> Any:
    """The share of a wave that is lost in each cell, from the wall inward."""
    return _SPONGE_STRENGTH / cells * (1 - (np.arange(cells) + 0.5) / cells) ** 2


def series_of(sides: Mapping[str, Edge]) -> dict[str, Series]:
    driven = {side: parts_of(edge) for side, edge in sides.items() if isinstance(edge, Driven)}
    return {
        f"the {side} edge" + f"'s {name}" * (name != "level"): part
        for side, parts in driven.items()
        for name, part in parts.items()
        if isinstance(part, Series)
    }


def sides_of(grid: Grid, choices: EdgeChoices) -> dict[str, Edge]:
    sides = [side for axis, line in grid.axes.items() if not line.periodic for side in SIDES.get(axis, ())]
    given = dict(choices) if isinstance(choices, Mapping) else dict.fromkeys(sides, choices)
    for side, edge in given.items():
        if side not in sides and any(side in pair for pair in SIDES.values()):
            raise InputError(f"The grid has no {side} side, for that axis is periodic or absent. Leave it out.")
        one_of("A side in edges", side, sides)
        if not isinstance(edge, Sponge | Driven | Nest):
            one_of("An edge that is no oh.Sponge, oh.Driven or oh.Nest", edge, ("wall", "open", "sponge"))
    edges = {side: Sponge() if given.get(side) == "sponge" else given.get(side, "wall") for side in sides}
    for axis, side in ((axis, side) for axis, pair in SIDES.items() for side in pair):
        if isinstance(edge := edges.get(side, "wall"), Sponge) and edge.cells > grid.axes[axis].cells:
            raise InputError(f"The {side} sponge has {edge.cells} cells, more than the grid's {axis}. Narrow it.")
    return edges
