"""Several maps by priority: the first that covers a place gives its value."""

import functools
import math
import numbers
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from oceanhalo.devices.arrays import from_gpu
from oceanhalo.domain.values import Source, axis_parameters, source_of, values_at
from oceanhalo.errors import InputError, finite_number
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import system_of
from oceanhalo.notices import note_once
from oceanhalo.readers.entries import Counts, Entries, Indices, Mask, Sampled
from oceanhalo.readers.placing import Placed, placed, placed_grid
from oceanhalo.readers.samples import Samples
from oceanhalo.stencils.graph import FieldType

_MOST_POINTS = 32
"""Along each axis of a cell that several maps share."""
_FUNCTION_POINTS = 16
"""Along each axis of a cell, where a function is searched for crests."""
_FEWEST_CREST_POINTS, MOST_CREST_POINTS = 4, 2048
"""Along each axis of a cell, where a map is."""
_plain_source = source_of.dispatch(object)


@functools.singledispatch
def samples_of(values: Any) -> Samples | None:
    """The map behind a field's values, if they are one. A class of maps registers here."""
    return values if isinstance(values, Samples) else None


def is_layered(values: Any) -> bool:
    """Whether it is a list of maps, and not an array."""
    return isinstance(values, list | tuple) and any(samples_of(each) for each in values)


@source_of.register
def _source_of_list(values: list | tuple, grid: Grid, kind: FieldType, read: Any = from_gpu) -> Source:  # type: ignore[type-arg]
    return Layers(values, grid, kind, read).source if is_layered(values) else _plain_source(values, grid, kind, read)


class Plain(Sampled):
    """A number, an array of the grid's shape, or a function. NaN in it is a hole."""

    def __init__(self, values: Any, grid: Grid, kind: FieldType, read: Callable[[Any], Any]) -> None:
        super().__init__(Entries(grid, kind), "a function" if callable(values) else "an array")
        self._values, self._source, self._what = values, source_of(values, grid, kind, read), f"field {kind.name}"
        self._axes = [name for name in "xy" if name in grid.axes]

    def cells(self, box: Box) -> tuple[Floats, Mask]:
        values = np.broadcast_to(self._source(box), box.shape)[0].astype(float)
        return values, ~np.isnan(values)

    def points(self, j: Indices, i: Indices, counts: Counts, *, crests: bool = False) -> Floats:
        shape = (len(j), *counts)
        if not callable(self._values):
            box = Box((0, int(j.min()), int(i.min())), (1, int(j.max()) + 1, int(i.max()) + 1))
            return np.broadcast_to(self.cells(box)[0][j - box.lo[1], i - box.lo[2]][:, None, None], shape)
        places = dict(zip("yx", self.entries.spread(j, i, counts), strict=True))
        wanted = {name: places[name] for name in axis_parameters(self._what, self._values, self._axes)}
        return values_at(self._what, self._values, wanted, shape)

    def detail(self) -> Counts:
        y, x = (_FUNCTION_POINTS if callable(self._values) and name in self._axes else 1 for name in "yx")
        return y, x


class Layers(Sampled):
    """A cell that one map covers wholly gets that map's value. One that maps share is averaged from points."""

    def __init__(self, given: Any, grid: Grid, kind: FieldType, read: Any = from_gpu) -> None:
        """`given` is a list of maps, or one layer alone."""
        given = given if is_layered(given) else [given]
        maps = [samples_of(each) for each in given]
        grid = placed_grid(grid, kind, [each for each in maps if each])
        self.layers: list[Sampled] = []
        for number, (values, samples) in enumerate(zip(given, maps, strict=True), 1):
            if samples is None:
                self.layers.append(Plain(_checked(values, number == len(given)), grid, kind, read))
            elif (layer := placed(samples, grid, kind, extends=number == len(given))).overlaps or _stays(layer, grid):
                layer.require_true_scale()
                self.layers.append(layer)
        names = ", ".join(each.stored.label if each else "the values given" for each in maps)
        super().__init__(Entries(grid, kind), f"The list of maps for {kind.name} ({names})")
        self._maps = [each for each in self.layers if isinstance(each, Placed)]
        y, x = (min(max((each.counts[axis] for each in self._maps), default=1), _MOST_POINTS) for axis in range(2))
        self._counts = (y, x)

    def source(self, box: Box) -> Floats:
        return self.complete(box, "Add a map that covers them, or end the list with a number or a function.")

    def cells(self, box: Box) -> tuple[Floats, Mask]:
        values, untouched = np.full(box.shape[1:], np.nan), np.ones(box.shape[1:], bool)
        for layer in self.layers:
            rows, columns = (np.flatnonzero(untouched.any(axis=axis)) for axis in (1, 0))
            if not rows.size:
                break
            rest = Box((0, int(rows[0]), int(columns[0])), (1, int(rows[-1]) + 1, int(columns[-1]) + 1))
            (found, touched), part = layer.cells(rest.shifted(box.lo)), rest.slices[1:]
            np.copyto(values[part], found, where=untouched[part])
            untouched[part] &= ~touched
        j, i = np.nonzero(np.isnan(values) & ~untouched)
        values[j, i] = self.means(j + box.lo[1], i + box.lo[2], self._counts)
        return values, ~untouched

    def points(self, j: Indices, i: Indices, counts: Counts, *, crests: bool = False) -> Floats:
        values, left = np.full((len(j), *counts), np.nan), np.arange(len(j))
        for layer in self.layers:
            if (near := left[layer.may_touch(j[left], i[left])]).size:
                above = values[near]
                values[near] = np.where(np.isnan(above), layer.points(j[near], i[near], counts, crests=crests), above)
                left = left[np.isnan(values[left]).any(axis=(1, 2))]
        return values

    def detail(self) -> Counts:
        """That of the maps. A function beneath them only fills their gaps."""
        y, x = (max((each.detail()[axis] for each in self._maps or self.layers), default=1) for axis in range(2))
        return y, x

    def searches(self) -> list[tuple[Sampled, Counts]]:
        """The layers that are finer than the cells, the finest first, each with the points in a cell that show all its
        crests. Each count is a multiple of the next layer's, so that the points of neighbouring cells line up."""
        finer = [each for each in self._maps or self.layers if max(each.detail()) > 1]
        found: list[tuple[Sampled, Counts]] = []
        counts = (1, 1)
        for layer in sorted(finer, key=lambda each: math.prod(each.crest_detail())):
            least = [_FEWEST_CREST_POINTS if name in self.entries.grid.axes else 1 for name in "yx"]
            y, x = (-(-np.clip(layer.crest_detail(), least, MOST_CREST_POINTS) // counts) * counts).tolist()
            found.insert(0, (layer, counts := (y, x)))
        return found


def as_numbers(values: Any) -> Any:
    """A field's values that are not heights, so that no map among them takes a height's unit or sign."""
    if is_layered(values):
        return [as_numbers(each) for each in values]
    return samples.as_numbers() if (samples := samples_of(values)) else values


def _checked(values: Any, is_last: bool) -> Any:
    if isinstance(values, str | os.PathLike):
        raise InputError(f"A list of maps holds the path {str(values)!r}. Read it with oh.read_bathymetry first.")
    if isinstance(values, numbers.Real):
        finite_number("A number in a list of maps", values)
        if not is_last:
            raise InputError(f"In a list of maps the number {values:g} would hide all that follow it. Put it last.")
    return values


def _stays(layer: Placed, grid: Grid) -> bool:
    """Whether a map that lies wholly outside the grid is kept, for its fill. Tiles may lie outside, by intent."""
    if layer.samples.crs is None and system_of(grid):
        raise layer.outside_error()
    note_once(f"{layer.label} lies wholly outside the grid, so the other maps of its list are used")
    return layer.outside is not None
