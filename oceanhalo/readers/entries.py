"""A field's entries in x and y, and values that are averaged over them from points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.gathering import SLAB_ENTRIES
from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats, entry_count, positions_along, spacings_along
from oceanhalo.grid.box import ZERO, Box
from oceanhalo.grid.grid import Grid, three_axes
from oceanhalo.stencils.graph import FieldType

_BATCH = 2**18
"""The most points in memory at once, unless one cell has more."""

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Counts = tuple[int, int]
"""Of points in a cell, along y and x."""


class Entries:
    """The centres and widths of a field's entries, along y and then x."""

    def __init__(self, grid: Grid, kind: FieldType) -> None:
        self.grid, self.stagger = grid, kind.stagger[1:]
        lines = [(axis, bool(faces)) for axis, faces in zip(three_axes(grid)[1:], self.stagger, strict=True)]
        self.centres = [positions_along(axis, 0, entry_count(axis, faces), faces) for axis, faces in lines]
        self.widths = [spacings_along(axis, 0, entry_count(axis, faces), faces) for axis, faces in lines]
        self.box = Box(ZERO, (1, *map(len, self.centres)))

    def spread(self, j: Indices, i: Indices, counts: Counts) -> list[Floats]:
        """The y and x of even points in these cells, which broadcast to [cell, y, x]."""
        return [
            centres[at, None, None] + widths[at, None, None] * shares
            for centres, widths, at, shares in zip(self.centres, self.widths, (j, i), offsets(counts), strict=True)
        ]


class Sampled(ABC):
    """Values that may have gaps. A cell's never depend on which other cells are asked for."""

    def __init__(self, entries: Entries, label: str) -> None:
        self.entries, self.label = entries, label

    @abstractmethod
    def cells(self, box: Box) -> tuple[Floats, Mask]:
        """[y, x]: each cell's value, or NaN unless it is wholly covered; and whether any of it may be covered."""

    @abstractmethod
    def points(self, j: Indices, i: Indices, counts: Counts, *, crests: bool = False) -> Floats:
        """[cell, y, x]: the values at even points in these cells, or NaN. With `crests`, no ridge is smoothed."""

    @abstractmethod
    def detail(self) -> Counts:
        """How many points in a cell it takes to miss no sample."""

    def crest_detail(self) -> Counts:
        """How many it takes to keep ridges unbroken, and the gaps in them open."""
        return self.detail()

    def may_touch(self, j: Indices, i: Indices) -> Mask:
        return np.ones(len(j), bool)

    def means(self, j: Indices, i: Indices, counts: Counts) -> Floats:
        found = np.empty(len(j))
        for batch in batches(j, i, counts):
            found[batch] = mean_of(self.points(j[batch], i[batch], counts))
        return found

    def complete(self, box: Box, remedy: str) -> Floats:
        """[1, y, x]. A gap is an error that counts all the grid's, and so is the same on any layout."""
        values, _ = self.cells(box)
        if not np.isnan(values).any():
            return values[None]
        count, place = 0, ""
        for slab in self.entries.box.slabs(SLAB_ENTRIES):
            gaps = np.argwhere(np.isnan(self.cells(slab)[0])) + slab.lo[1:]
            if len(gaps) and not count:
                y, x = (centres[at] for centres, at in zip(self.entries.centres, gaps[0], strict=True))
                place = f"x = {x:.7g}, y = {y:.7g}"
            count += len(gaps)
        raise InputError(f"{self.label} does not cover {count:,} cell(s) of the grid, first at {place}. {remedy}")


def offsets(counts: Counts) -> list[Floats]:
    """Even points from a cell's centre, as shares of its width: a column for y, and a row for x."""
    y, x = ((np.arange(count) + 0.5) / count - 0.5 for count in counts)
    return [y[:, None], x]


def mean_of(points: Floats) -> Floats:
    """Of [cell, y, x]. A running sum has one order however many cells there are, and so gives the same bits."""
    flat = points.reshape(len(points), -1)
    return np.asarray(np.cumsum(flat, axis=1)[:, -1] / flat.shape[1])


def batches(j: Indices, i: Indices, counts: Counts) -> Iterator[Indices]:
    """Groups of these cells that are small enough for memory. Each lies together, and so needs a small window."""
    most = max(1, _BATCH // math.prod(counts))
    order = np.arange(len(j)) if len(j) <= most else np.lexsort((i, j // math.isqrt(most)))
    return (order[start : start + most] for start in range(0, len(j), most))
