"""Dikes that are thinner than a cell: a bed that keeps their crests, and a note where a bed has lost one."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.domain.values import Source, source_of
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import Grid, three_axes
from oceanhalo.grid.metrics import finest
from oceanhalo.notices import note_once, warn_once
from oceanhalo.ocean import sills
from oceanhalo.ocean.host_cells import first_cell, tile_of
from oceanhalo.readers.entries import Counts, Indices, Mask, batches
from oceanhalo.readers.layers import MOST_CREST_POINTS, Layers
from oceanhalo.readers.samples import runs_of
from oceanhalo.stencils.graph import FieldType

_MOST_POINTS = 2**21
"""Searched at once, unless four cells have more."""
_BLOCK = 96
"""The cells along each axis that are worked on at once."""
_TOLERANCE = 0.1
"""A crest is kept if the means lose more metres of it than this, or than a tenth of a cell's width."""

_WINDOWS, _WINDOW_CELLS, _WINDOW_SAMPLES = 4, 24, 2**21
"""The note looks at this many windows on each rank, with at most this many cells a side and samples in each."""
_NOTED_LOSS, _NOTED_CELLS, _LOW_GROUND = 0.5, 6, 5.0
"""It takes this many metres lost, in a line of this many cells, on ground up to this many metres above the sea."""


class WithCrests(NamedTuple):
    """A bed whose dikes are kept, as a field's values."""

    bed: Any
    sea_level: float


@source_of.register
def _source_with_crests(kept: WithCrests, grid: Grid, kind: FieldType, read: Any) -> Source:
    means = source_of(kept.bed, grid, kind, read)
    ground = _FineGround(Layers(kept.bed, grid, kind, read), grid, kept.sea_level)
    if any(layer.crest_detail()[axis] > MOST_CREST_POINTS for layer, _ in ground.searches for axis in range(2)):
        warn_once(
            f'dikes="kept" looks at up to {MOST_CREST_POINTS} points across a cell, and the bed has finer samples, so '
            "a thin dike may be lost. Use smaller cells."
        )
    return functools.partial(ground.with_crests, means) if ground.is_finer else means


class _FineGround:
    """A bed's layers, searched for crests at points within the cells."""

    def __init__(self, layers: Layers, grid: Grid, sea_level: float) -> None:
        self._layers, self._sea_level, self._axes = layers, sea_level, three_axes(grid)[1:]
        self.is_finer = max(self._layers.detail()) > 1
        self._tolerance = min(_TOLERANCE, min(finest(grid).values()) / 10)
        self.searches = self._layers.searches()

    def with_crests(self, means: Source, box: Box) -> Floats:
        values = np.empty(box.shape)
        for j, i in itertools.product(*(range(box.lo[axis], box.hi[axis], _BLOCK) for axis in (1, 2))):
            block = Box((0, j, i), (1, j + _BLOCK, i + _BLOCK)) & box
            values[block.relative_to(box.lo).slices] = self._block_with_crests(means, block)
        return values

    def _block_with_crests(self, means: Source, block: Box) -> Floats:
        lines, own = [], []
        for axis, low, high in zip(self._axes, block.lo[1:], block.hi[1:], strict=True):
            around = np.arange(low - sills.REACH, high + sills.REACH)
            around = around if axis.periodic and axis.cells > 1 else around[(around >= 0) & (around < axis.cells)]
            lines.append(around % axis.cells)
            own.append((around >= low) & (around < high))
        bed = _means_at(means, *lines)
        ground = self.surveyed(bed, lines[0], lines[1], self._tolerance)
        along_x, along_y = (self._raised(each) for each in (ground, ground.transposed()))
        return np.maximum(along_x, along_y.T)[np.ix_(*own)]

    def _raised(self, ground: sills.Ground) -> Floats:
        if ground.bed.shape[1] == 1:
            return ground.bed
        return sills.raised(ground, sills.lost_crests(ground, self._tolerance), self._sea_level)

    def surveyed(self, bed: Floats, rows: Indices, columns: Indices, tolerance: float) -> sills.Ground:
        """These cells, whose means are `bed`. Where they hold too many points, they are taken in halves."""
        j, i = (each.ravel() for each in np.meshgrid(rows, columns, indexing="ij"))
        counts = next((counts for layer, counts in self.searches if layer.may_touch(j, i).any()), (1, 1))
        if bed.size * math.prod(counts) <= _MOST_POINTS or max(bed.shape) <= 2:
            points = self._points(bed.ravel(), j, i, counts).reshape(*bed.shape, *counts)
            return sills.surveyed(bed, points, self._sea_level, tolerance)
        # The halves share a line of cells, so that each face lies within one. The second has that line's sills.
        axis, halves = int(np.argmax(bed.shape)), []
        middle = bed.shape[axis] // 2
        for half in (slice(middle + 1), slice(middle, None)):
            down, across = (slice(None), half) if axis else (half, slice(None))
            halves.append(self.surveyed(bed[down, across], rows[down], columns[across], tolerance))
        return sills.Ground(*np.concatenate([np.delete(halves[0], -1, axis + 1), halves[1]], axis + 1))

    def _points(self, means: Floats, j: Indices, i: Indices, counts: Counts) -> Floats:
        """[cell, y, x]. A cell that needs fewer points has each of them repeated, which changes no sill."""
        points, left = np.full((len(j), *counts), np.nan), np.ones(len(j), bool)
        for layer, own in self.searches:
            chosen = np.flatnonzero(left & layer.may_touch(j, i))
            for cells in (chosen[batch] for batch in batches(j[chosen], i[chosen], own)):
                found = self._layers.points(j[cells], i[cells], own, crests=True)
                points.reshape(len(j), own[0], -1, own[1], counts[1] // own[1])[cells] = found[:, :, None, :, None]
            left[chosen] = False
        return np.where(np.isnan(points), means[:, None, None], points)


def _means_at(means: Source, rows: Indices, columns: Indices) -> Floats:
    def part(down: slice, across: slice) -> Any:
        box = Box((0, down.start, across.start), (1, down.stop, across.stop))
        return np.broadcast_to(means(box), box.shape)[0].astype(float)

    return np.block([[part(down, across) for across in runs_of(columns)] for down in runs_of(rows)])


def note_lost_crests(core: Any, maps: Any) -> None:
    """Say so if the bed has lost a dike's crest. Only the likeliest few windows are searched. Collective."""
    field, context = core.domain["bed"], core.context
    fine = _FineGround(Layers(maps, context.grid, core_of(field).kind), context.grid, core.sea_level)
    side = min(_WINDOW_CELLS, math.isqrt(_WINDOW_SAMPLES // math.prod(fine.searches[0][1]))) if fine.is_finer else 0
    if side < _NOTED_CELLS:
        return
    bed = tile_of(field)[0]
    lost = np.zeros(bed.shape, bool)
    with context.comm.together("looking for dikes"):
        for window in _likeliest_windows(bed - core.sea_level, side):
            own = zip(window, bed.shape, context.tile.box.lo[1:], strict=True)
            rows, columns = (first + np.arange(length)[part] for part, length, first in own)
            ground = fine.surveyed(bed[window].astype(float), rows, columns, _NOTED_LOSS)
            along_x, along_y = (_lost_dikes(each, core.sea_level) for each in (ground, ground.transposed()))
            lost[window] = _in_long_lines(along_x | along_y.T)
    if (place := first_cell(context, lost[None])) and context.comm.rank == 0:
        note_once(
            f"the bed's map has a dike or a ridge that is thinner than the cells, whose means lose its crest, as at "
            f'{place}. Set dikes="kept" to keep it'
        )


def _likeliest_windows(heights: Floats, side: int) -> Sequence[tuple[slice, slice]]:
    """Those in which ground near sea level bulges most, as a dike's cells still do once they are averaged."""
    bulge = np.zeros(heights.shape, np.float32)
    bulge[1:-1] = -np.diff(heights, 2, axis=0)
    bulge[:, 1:-1] = np.maximum(bulge[:, 1:-1], -np.diff(heights, 2, axis=1))
    bulge = np.where(abs(heights) < 2 * _LOW_GROUND, bulge.clip(0, 1), 0)
    rows, columns = (np.arange(0, length, side) for length in heights.shape)
    bulge = np.add.reduceat(np.add.reduceat(bulge, rows, 0), columns, 1)
    best = np.argsort(-bulge, axis=None, kind="stable")[:_WINDOWS]
    corners = zip(*np.unravel_index(best[bulge.ravel()[best] > 0], bulge.shape), strict=True)
    # Each reaches a little back, since a dike may run along its rim.
    return [
        (slice(max(j * side - 1, 0), (j + 1) * side + 1), slice(max(i * side - 1, 0), (i + 1) * side + 1))
        for j, i in corners
    ]


def _lost_dikes(ground: sills.Ground, sea_level: float) -> Mask:
    """The cells west of a crest that stands clear of low ground. On hills and in noise the hollows are as deep."""
    cells = np.zeros(ground.bed.shape, bool)
    if ground.bed.shape[1] > 1:
        crests = sills.lost_crests(ground, _NOTED_LOSS)
        means, lows = sills.higher(ground.bed), sills.higher(ground.lows)
        is_low = (crests >= sea_level) & (lows < sea_level + _LOW_GROUND)
        cells[:, :-1] = is_low & (crests - means > 1.5 * (means - lows))
    return cells


def _in_long_lines(cells: Mask) -> Mask:
    from scipy import ndimage  # slow to import

    lines, _ = ndimage.label(cells, np.ones((3, 3)))
    lengths = [max(each.stop - each.start for each in extent) for extent in ndimage.find_objects(lines)]
    return np.asarray(np.array([0, *lengths])[lines] >= _NOTED_CELLS)
