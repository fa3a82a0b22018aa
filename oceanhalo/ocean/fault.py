"""A finite fault: many rectangles, each with its own slip and its own time."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.domain.values import Source, source_of, whole_shape
from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats, positions_along
from oceanhalo.grid.grid import Grid
from oceanhalo.guards import Settled
from oceanhalo.models.forcing import digest
from oceanhalo.notices import warn_once
from oceanhalo.ocean import okada
from oceanhalo.ocean.subfaults import Block, Side, Subfaults
from oceanhalo.readers.fault_tables import FaultTable, read_fault_table
from oceanhalo.readers.motion import Between, Motion, stages_of
from oceanhalo.stencils.graph import FieldType

_POSITIONS = {
    "top centre": (0.0, 0.0, 0.0),
    "centroid": (0.0, 0.5, 0.5),
    "bottom centre": (0.0, 1.0, 1.0),
    "noaa sift": (0.0, 1.0, 0.0),
    "top start": (-0.5, 0.0, 0.0),
    "top end": (0.5, 0.0, 0.0),
    "bottom start": (-0.5, 1.0, 1.0),
}
"""From the centre of the top edge: the share of the length and of the width to x and y, and of the width to depth."""
_RIGIDITY = 4e10
_ROUNDING = 0.02
"""The share of its width by which a subfault may stand above the sea floor, as rounded depths make it do."""


class FaultCore(Motion):
    def __init__(self, label: str, subfaults: Subfaults, in_degrees: bool, starts: Floats, rises: Floats) -> None:
        self.label, self.subfaults, self.in_degrees = label, subfaults, in_degrees
        self._starts, self._rises = starts, rises
        self._slipping = np.flatnonzero(subfaults.slip)
        starts, ends = starts[self._slipping], (starts + rises)[self._slipping]
        self.duration = float(ends.max())
        self.stages = stages_of(starts, ends) if self.duration else np.empty(0)
        self.fingerprint = f"a fault of checksum {digest(*subfaults, self._starts, rises)}"

    def on(self, grid: Grid) -> Between:
        frame = okada.Frame(grid, self.in_degrees, self.label)

        @functools.cache
        def whole_grid(kind: FieldType) -> Block:
            if kind.varies != (0, 1, 1):
                raise InputError(f"{self.label} is a fault, and fits only a field that varies along x and y.")
            lines = zip("yx", whole_shape(grid, kind)[1:], kind.stagger[1:], strict=True)
            y, x = (Side(0, positions_along(grid.axes[axis], 0, count, bool(faces))) for axis, count, faces in lines)
            return Block(self.subfaults, frame, y, x, self._slipping)

        return lambda began, ended: _Slip(whole_grid, self._shares(ended) - self._shares(began))

    def _shares(self, time: float) -> Floats:
        """How much of its slip each subfault has made. It slips at a steady rate."""
        rising = np.clip(time - self._starts, 0, self._rises) / np.where(self._rises > 0, self._rises, 1)
        return np.where(time >= self._starts + self._rises, 1.0, rising)


class _Slip(NamedTuple):
    whole_grid: Callable[[FieldType], Block]
    shares: Floats


class Fault(Settled):
    """A finite fault for `displace`, made by `read_fault`. As a field's values it is the final uplift."""

    def __init__(self, core: FaultCore, moment: float) -> None:
        self._oh_core, self._oh_moment = core, moment

    @property
    def moment(self) -> float:
        """The seismic moment in N m."""
        return self._oh_moment

    @property
    def magnitude(self) -> float:
        """The moment magnitude, (log10(moment) - 9.1) / 1.5."""
        return (math.log10(self.moment) - 9.1) / 1.5

    @property
    def duration(self) -> float:
        """The seconds from `displace` until the floor is still. It is 0 if the floor moves at once."""
        return core_of(self).duration

    def __repr__(self) -> str:
        core = core_of(self)
        span = f"until {self.duration:.4g} s" if self.duration else "at once"
        return f"<Fault of {core.label}: {len(core.subfaults.x)} subfault(s), Mw {self.magnitude:.2f}, {span}>"


@source_of.register
def _source_of_slip(slip: _Slip, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return functools.partial(slip.whole_grid(kind).uplift, slip.shares)


@source_of.register
def _source_of_fault(fault: Fault, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return source_of(core_of(fault).on(grid)(-math.inf, math.inf), grid, kind)


def for_nest(sources: Sequence[Any], parent: Grid, nest: Grid) -> list[Any]:
    """A parent's sources, with its faults in terms that mean the same on the nest's grid."""
    for core in (core_of(each) for each in sources if isinstance(each, Fault)):
        if not core.in_degrees and parent.crs and parent.crs != nest.crs:
            raise InputError(
                f"{core.label} is in the parent's metres, and the nest has another coordinate system. Give its "
                "subfaults' longitudes and latitudes."
            )
    return [okada.for_nest(each, parent, nest) if isinstance(each, okada.Okada) else each for each in sources]


def read_fault(
    path: str | os.PathLike[str],
    *,
    position: str | None = None,
    units: str | Mapping[str, str] | None = None,
    columns: Sequence[str] | None = None,
    timed: bool = True,
    delay: float = 0.0,
    rigidity: float | None = None,
    poisson: float = 0.25,
) -> Fault:
    """Read a finite fault from a table of subfaults, for a model's `displace`.

    Args:
        path: A table with headings, as GeoClaw's and NOAA SIFT's are, or a `.param` or `.fsp` file of the USGS or
            SRCMOD.
        position: The point of a subfault that a row places: `"top centre"`, `"centroid"`, `"bottom centre"`,
            `"noaa sift"`, `"top start"`, `"top end"` or `"bottom start"`. It is needed unless the file says.
        units: The unit of depth, length and width, as `"km"`, or units by column, as `{"slip": "cm"}`. They overrule
            the headings.
        columns: The headings of a table that has none, or others in the place of its own.
        timed: Whether to follow the table's rupture and rise times. If not, all subfaults slip at once.
        delay: The seconds from `displace` to the earthquake.
        rigidity: The rock's rigidity in Pa, which affects only the moment and the magnitude. By default the table's
            moments or rigidities count, or else 4e10.
        poisson: Poisson's ratio of the rock, above -1 and up to 0.5.

    Returns:
        The fault. It has a seismic `moment` in N m, a moment `magnitude`, and a `duration`, the seconds from `displace`
        until the floor is still. As a field's values it is the final uplift in metres.
    """
    if not isinstance(timed, bool):
        raise InputError(f"timed must be True or False, not {timed!r}.")
    if not -1 < finite_number("poisson", poisson) <= 0.5:
        raise InputError(f"Poisson's ratio lies above -1 and up to 0.5, not {poisson}.")
    table = read_fault_table(Path(path), units, columns)
    zeros = np.zeros(len(table.lines))
    starts, rises = (table.values.get(name, zeros) if timed else zeros for name in ("rupture_time", "rise_time"))
    starts = starts + positive_number("delay", delay, or_zero=True)
    subfaults = _subfaults(table, _position(table, position), poisson)
    return Fault(FaultCore(str(path), subfaults, table.in_degrees, starts, rises), _moment(table, rigidity))


def _position(table: FaultTable, given: str | None) -> str:
    if given is None and table.position is None:
        raise InputError(
            f"{table.path} does not say which point of a subfault its rows place, and a wrong guess would shift the "
            f"uplift. Give position= as one of {', '.join(map(repr, _POSITIONS))}."
        )
    spelled = str(given or table.position).lower().replace("_", " ").replace("-", " ").replace("center", "centre")
    position = one_of("position", spelled, _POSITIONS)
    if table.position not in (None, position):
        warn_once(f"{table.path} places each subfault's {table.position}, but is read with position={given!r}")
    return position


def _subfaults(table: FaultTable, position: str, poisson: float) -> Subfaults:
    values, (ahead, aside, below) = table.values, _POSITIONS[position]
    width, dip = values["width"], np.radians(values["dip"])
    top = values["depth"] - below * width * np.sin(dip)
    table.require(
        top >= -_ROUNDING * width,
        f"as the {position}'s, this depth puts the subfault's top above the sea floor. Check position= and the units",
    )
    columns = values | {"depth": np.maximum(top, 0), "poisson": np.full(len(top), poisson)}
    columns |= {"ahead": ahead * values["length"], "aside": aside * width * np.cos(dip)}
    return Subfaults(*(columns[name][:, None] for name in Subfaults._fields))


def _moment(table: FaultTable, rigidity: float | None) -> float:
    values = table.values
    if rigidity is None and "moment" in values and values["moment"].sum() > 0:
        return float(values["moment"].sum())
    each = values.get("rigidity", _RIGIDITY) if rigidity is None else positive_number("rigidity", rigidity)
    return float((each * values["length"] * values["width"] * abs(values["slip"])).sum())
