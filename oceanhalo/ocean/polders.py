"""Ground below sea level that the sea does not reach."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.values import Source, source_of
from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES
from oceanhalo.grid.grid import Grid, point_within, three_axes
from oceanhalo.notices import note_once, warn_once
from oceanhalo.ocean.flood_state import IS_SEA
from oceanhalo.ocean.host_cells import first_cell, tile_of
from oceanhalo.ocean.side_values import SIDES
from oceanhalo.readers.entries import Mask
from oceanhalo.solvers.regions import Regions
from oceanhalo.stencils.graph import FieldType

_DEEPEST = 10.0
"""A body of water that is deeper on average, in metres, is taken for a lake or an inner sea, and gets no note."""
_LEAST_INNER_CELLS = 9
"""Nor does one with fewer cells that have water all round them, such as a puddle or a creek."""
_MOST_CELLS_SEARCHED = 2**25
"""On each rank. A larger grid would wait seconds for a note."""
_SHALLOWER = 0.75
"""A body that is deeper than this share of the sea's mean depth may be another lake, or another arm of the sea."""
_CUT_OFF = (
    "{cells:,} cells below sea level start under water though the sea does not reach them, as at {place}. "
    'If they are land, set polders="dry"'
)
_ON_AN_OPEN_SIDE = (
    "{cells:,} cells below sea level start under water only because they touch an open side, as at {place}. "
    "If they are land, make that side a wall, or give polders a point in the sea"
)

Point = dict[str, float]


def points_in_the_sea(grid: Grid, polders: Any) -> list[Point] | None:
    """The user's option: None to flood the polders, or else the points, of which there may be none."""
    if isinstance(polders, str):
        return None if one_of("polders, unless it lists points,", polders, ("flooded", "dry")) == "flooded" else []
    try:
        rows = np.atleast_2d(np.array(polders, float))
    except (TypeError, ValueError):
        rows = np.empty((0, 0))
    if rows.shape[1:] != (len(grid.axes),) or not len(rows):
        raise InputError(
            f'polders must be "flooded", "dry" or points in the sea, as [[{", ".join(grid.axes)}]]; got {polders!r}.'
        )
    what = "A point in polders"
    points = ({name: finite_number(what, at) for name, at in zip(grid.axes, row, strict=True)} for row in rows.tolist())
    return [point_within(grid, point, what) for point in points]


class Polders:
    """Keeps the water to what is joined to the sea. It is made from a model at rest, and all it does is collective."""

    def __init__(self, core: Any, points: Sequence[Point]) -> None:
        self._core, self._context = core, core.context
        self.settings = {"polders": [list(point.values()) for point in points] or "dry"}
        wet = _wet(core)
        regions = Regions(self._context, wet)
        if points:
            self._sea = regions.cells_of(regions.totals(_cells_at(core, points, wet))[0] > 0)
            exposed = wet & ~self._sea & _beside_the_sea(core, sponges=False)
            if (place := first_cell(self._context, exposed)) and core.domain.rank == 0:
                warn_once(
                    f"ground below sea level that starts dry touches an open side, as at {place}, and the sea may "
                    "come in there. Make that side a wall, or add a point there to polders."
                )
        else:
            seas, largest = _seas(core, regions)
            self._sea = regions.cells_of(seas) | _beside_the_sea(core)
            _note_low_land(core, regions, seas & ~largest, largest, _ON_AN_OPEN_SIDE)
        if IS_SEA in core.domain:
            core.domain[IS_SEA].set(_OwnCells(self._sea, self._context.tile.box.lo))
        self._dry_out(wet & ~self._sea)

    def drain(self, before: Mask | bool = False) -> None:
        """Take away the water that is joined neither to the sea of the start nor to the cells that were wet before."""
        wet = _wet(self._core)
        regions = Regions(self._context, wet)
        self._dry_out(wet & regions.cells_of(regions.totals(self._sea | before)[0] == 0))

    @contextlib.contextmanager
    def kept_dry(self) -> Iterator[None]:
        """A block that sets the surface, after which the polders are drained. Water that a run has let in stays."""
        before = _wet(self._core) if self._core.clock.steps else False
        yield
        self.drain(before)

    def _dry_out(self, cells: Mask) -> None:
        domain = self._core.domain
        if any(self._context.comm.allgather(bool(cells.any()), "finding polders")):
            try:
                self._core.dry_out(domain.field("the_polders", _OwnCells(cells, self._context.tile.box.lo)))
            finally:
                core_of(domain).forget(["the_polders"])


def note_flooded_polders(core: Any) -> None:
    """Say so if water at the start is cut off from the sea, and looks more like low land than a lake. Collective."""
    if core.domain.grid.cells > _MOST_CELLS_SEARCHED * core.context.comm.size:
        return
    kinds = core.domain.derived(_kind_of_ground, level=core.sea_level)
    if core.domain.reduce(kinds.min, kinds.max) == (-1, 1):
        regions = Regions(core.context, tile_of(core.domain["bed"]) < core.sea_level)
        seas, largest = _seas(core, regions)
        is_closed = not any(map(core.outside.edges.is_open, core.outside.edges.sides))
        _note_low_land(core, regions, ~seas, largest if is_closed else None, _CUT_OFF)


def _note_low_land(core: Any, regions: Regions, suspects: Mask, sea: Mask | None, text: str) -> None:
    """Say which of these bodies of water look like land. If `sea` is given, one that is about as deep is its like."""
    if not suspects[1:].any():
        return
    depths = np.maximum(core.sea_level - tile_of(core.domain["bed"]), 0)
    cells, inner, centimetres = regions.totals(1, _inner(depths > 0), np.rint(100 * np.minimum(depths, 1e4)))
    depth = centimetres / 100 / np.maximum(cells, 1)
    deepest = _DEEPEST if sea is None else min(_DEEPEST, _SHALLOWER * depth[sea].max())
    if (land := suspects & (inner >= _LEAST_INNER_CELLS) & (depth < deepest)).any():
        place = first_cell(core.context, regions.cells_of(land))
        if core.domain.rank == 0:
            note_once(text.format(cells=cells[land].sum(), place=place))


def _kind_of_ground(bed: Any, level: Any) -> Any:
    """1 on land, -1 under shallow water, and else 0."""
    return 1 * (bed >= level) - 1 * ((bed < level) & (bed > level - _DEEPEST))


def _wet(core: Any) -> Mask:
    return np.asarray(tile_of(core.wet_cells()) > 0)


def _inner(wet: Mask) -> Mask:
    """The cells with water all round. A tile's rim counts its own side alone, which is near enough for a note."""
    for axis in (1, 2):
        around = np.moveaxis(np.pad(wet, [(int(each == axis),) * 2 for each in range(3)], "edge"), axis, 0)
        wet = wet & np.moveaxis(around[2:] & around[:-2], 0, axis)
    return wet


def _seas(core: Any, regions: Regions) -> tuple[Mask, Mask]:
    """The regions that touch an open side, or else the largest of all; and the largest of those."""
    _, rows, columns = core.context.tile.box.slices
    heights, widths = (axis.widths / axis.widths.max() for axis in three_axes(core.domain.grid)[1:])
    touching, areas = regions.totals(_beside_the_sea(core), np.ceil(2**16 * heights[rows, None] * widths[columns]))
    areas = areas * (touching > 0) if touching.any() else areas
    largest = (areas == areas.max()) & (areas > 0)
    return touching > 0 if touching.any() else largest, largest


def _beside_the_sea(core: Any, *, sponges: bool = True) -> Mask:
    """This rank's cells along the sides beyond which the sea goes on."""
    box, edges = core.context.tile.box, core.outside.edges
    cells = np.zeros(box.shape, bool)
    for name, axis in core.domain.grid.axes.items():
        along = AXES.index(name)
        for side, end, is_mine in zip(
            SIDES[name], (0, -1), (box.lo[along] == 0, box.hi[along] == axis.cells), strict=True
        ):
            beyond: Any = (sponges or edges.is_open(side)) and edges.has_sea_beyond(side)
            if is_mine:
                own = beyond[box.slices[3 - along]] if np.ndim(beyond) else beyond
                np.moveaxis(cells, along, 0)[end] |= own
    return cells


def _cells_at(core: Any, points: Sequence[Point], wet: Mask) -> Mask:
    grid, box, cells = core.domain.grid, core.context.tile.box, np.zeros(wet.shape, bool)
    with core.context.comm.together("finding the sea"):
        for point in points:
            index = [
                int(np.searchsorted(axis.faces[1 : axis.cells], point.get(name, 0.0), "right"))
                for name, axis in zip(AXES, three_axes(grid), strict=True)
            ]
            own = tuple(np.subtract(index, box.lo))
            if all(0 <= at < length for at, length in zip(own, box.shape, strict=True)):
                cells[own] = True
                if not wet[own]:
                    place = ", ".join(f"{name} = {at:.13g}" for name, at in point.items())
                    raise InputError(f"The point in polders at {place} is on land. Move it into the sea.")
    return cells


class _OwnCells:
    """A field's values on this rank alone."""

    def __init__(self, values: Mask, origin: tuple[int, ...]) -> None:
        self.values, self.origin = values, origin


@source_of.register
def _source_of_own_cells(cells: _OwnCells, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return lambda box: cells.values[box.relative_to(cells.origin).slices].astype(float)
