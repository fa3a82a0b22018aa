"""A map on a grid: resampled one axis at a time if the two share a coordinate system, and else reprojected."""

import math
import weakref
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import system_of, transformed, within_half_a_turn
from oceanhalo.notices import note_once
from oceanhalo.readers import resampling
from oceanhalo.readers.coordinate_systems import require_true_scale
from oceanhalo.readers.entries import Counts, Entries, Indices, Mask, Sampled, batches, mean_of, offsets
from oceanhalo.readers.samples import REMEDY, Rule, Samples
from oceanhalo.readers.stored import could_be_degrees
from oceanhalo.stencils.graph import FieldType

_MOST_POINTS = 64
"""Along each axis of a cell whose mean is taken from points."""
_PROBES = 17
"""Along each axis, to find where a map lies on the grid and how fine it is there."""
_SAME_PLACE = 1e-3
"""Two projections that put the grid within this many metres of each other are taken as one."""
_MOST_DEGREES = 60.0
"""A wider map in degrees may not fit a grid's projection, so its outline there is not trusted."""
_NOT_HEIGHTS = {
    *("manning", "drag", "linear_drag", "infiltration", "soil_suction", "soil_deficit", "rain", "pressure"),
    *("u", "v", "wind_u", "wind_v", "wind_x", "wind_y"),
}
"""The models' fields that take a map's numbers as they stand. Any other field may be a bed."""

_centres: weakref.WeakKeyDictionary[Grid, dict[Any, Any]] = weakref.WeakKeyDictionary()
"""Cells' centres in the systems of maps, kept from their second use, since forcing needs them at every record."""


def placed(samples: Samples, grid: Grid, kind: FieldType, *, extends: bool = True) -> "Placed":
    """With `extends`, the map's fill reaches past its edges."""
    samples = samples.as_numbers() if kind.name in _NOT_HEIGHTS else samples
    label, degrees = samples.stored.label, samples.stored.degrees
    if kind.varies != (0, 1, 1):
        raise InputError(f"{label} is a map, and fits only a field that varies along x and y.")
    if grid.radius and (unprojected := samples.in_degrees()):
        return placed(unprojected, grid, kind, extends=extends)
    if samples.projected and not grid.radius:
        return placed(samples.projected, grid, kind, extends=extends)
    if _differ(samples, grid):
        return Reprojected(samples, Entries(grid, kind), extends)
    if samples.is_in_longitudes and not grid.radius:
        raise InputError(
            f"{label} is in degrees, and the grid is not. Give the Grid a radius, such as oh.EARTH_RADIUS, or the "
            'crs of its metres, such as crs="EPSG:32617".'
        )
    if degrees is False and grid.radius:
        raise InputError(
            f"{label} is in metres, and the grid is not. Use a Grid with no radius, or name the map's projection "
            "with crs=."
        )
    if (system := samples.stored.system) and system.askew:
        require_true_scale(system, label, *samples.spans())
    return Aligned(samples, Entries(grid, kind), extends)


def placed_grid(grid: Grid, kind: FieldType, maps: Sequence[Samples]) -> Grid:
    """A plane with no crs gets that of the first projected map that lies on it, if the other maps need one."""
    if system_of(grid) or len({each.crs for each in maps} - {None}) < 2:
        return grid
    for first in (each for each in maps if each.crs and not each.stored.degrees):
        if (on_grid := placed(first, grid, kind)).overlaps:
            on_grid.require_true_scale()
            found = Grid(x=grid.x, y=grid.y, crs=first.crs)
            if any(_differ(each, found) for each in maps):
                note_once(f"the grid has no crs, so the other maps are reprojected to that of {first.stored.label}")
            return found
    return grid


def _differ(samples: Samples, grid: Grid) -> bool:
    """Whether both have a place on the globe, and in different coordinates."""
    own, grids = samples.crs, system_of(grid)
    if own is None or grids is None or (samples.is_in_longitudes and grid.radius):
        return False
    if samples.stored.degrees or grid.radius:
        return True
    corners = np.meshgrid(grid.axes["x"].bounds, grid.axes["y"].bounds)
    return not np.allclose(transformed(grids, own, *corners), corners, rtol=0, atol=_SAME_PLACE)


class Placed(Sampled):
    """Pairs are along y and then x."""

    overlaps: bool
    """Whether the map lies on the grid at all."""
    _near: list[Mask]
    """The rows and the columns that the map may touch."""
    _ratios: list[float]
    """A cell's width, in the map's samples."""
    _crests: Any
    """The rule for points that keeps ridges."""

    def __init__(self, samples: Samples, entries: Entries, extends: bool, longitudes: Any) -> None:
        """`longitudes` is the range that the grid needs, if the map is in degrees."""
        super().__init__(entries, samples.stored.label)
        self.samples, self.outside = samples, samples.outside if extends else None
        self.lines = (samples.y, samples.x.wrapped_to(*longitudes) if longitudes else samples.x)
        self._middle: float | None = None
        """Longitudes are taken within half a turn of this."""
        if longitudes:
            ends = self.lines[1].edges[[0, -1]]
            self._middle = float(np.mean(longitudes if ends[1] - ends[0] > 360 else ends))

    @abstractmethod
    def source(self, box: Box) -> Floats:
        """A field's values from this map alone."""

    @abstractmethod
    def _spread(self, j: Indices, i: Indices, counts: Counts) -> Sequence[Floats]:
        """Where on the map the even points in these cells lie."""

    def detail(self) -> Counts:
        y, x = (math.ceil(ratio - 1e-6) if ratio > 1 + resampling.SLACK else 1 for ratio in self._ratios)
        return y, x

    @property
    def counts(self) -> Counts:
        """The points from which a cell's mean is taken."""
        y, x = (min(count, _MOST_POINTS) for count in self.detail())
        return y, x

    def may_touch(self, j: Indices, i: Indices) -> Mask:
        return np.asarray(self._near[0][j] & self._near[1][i] | (self.outside is not None))

    def points(self, j: Indices, i: Indices, counts: Counts, *, crests: bool = False) -> Floats:
        rule = self._crests if crests and max(self.detail()) > 1 else resampling.linear
        return self._at(rule, *self._spread(j, i, counts))

    def require_enough(self) -> None:
        """Refuse a map that alone cannot give all the grid its values, where that shows before it is read."""
        if not self.overlaps:
            raise self.outside_error()

    def require_true_scale(self) -> None:
        """Refuse a grid that is in the map's metres, if those are not true."""

    def outside_error(self) -> InputError:
        stored = self.samples.stored
        unsaid = stored.degrees is None and not self.entries.grid.radius and could_be_degrees(stored)
        hint = ' If it is in degrees, read it with coordinates="degrees".' * unsaid
        return InputError(
            f"{self.label} lies wholly outside the grid. Check the bounds of both, and the order of x and y.{hint}"
        )

    def _at(self, rule: Rule, y: Floats, x: Floats) -> Floats:
        y, x = np.broadcast_arrays(y, self._wrapped(x))
        inside = self._inside(y, x)
        if self.outside == "nearest" and not inside.all():
            y, x = (
                np.where(line.covers(at, at), at, at.clip(*line.places[[0, -1]]))
                for line, at in zip(self.lines, (y, x), strict=True)
            )
            inside = self._inside(y, x)
        values = np.full(y.shape, self.outside if isinstance(self.outside, float | int) else np.nan, float)
        values[inside] = self.samples.at(self.lines, y[inside], x[inside], rule)
        return values

    def _inside(self, y: Floats, x: Floats) -> Mask:
        return np.asarray(self.lines[0].covers(y, y) & self.lines[1].covers(x, x))

    def _wrapped(self, x: Floats) -> Floats:
        return x if self._middle is None else within_half_a_turn(x, self._middle)


class Aligned(Placed):
    """The map's rows and columns run along the grid's."""

    _crests = staticmethod(resampling.nearest)

    def __init__(self, samples: Samples, entries: Entries, extends: bool) -> None:
        grid = entries.grid
        super().__init__(samples, entries, extends, grid.axes["x"].bounds if grid.radius else None)
        self._matrices, self._centred, self._whole, self._near, self._ratios = [], [], [], [], []
        for name, line, centres, widths in zip("yx", self.lines, entries.centres, entries.widths, strict=True):
            bounds = grid.axes[name].bounds
            low, high = (np.clip(centres + side * widths / 2, *bounds) for side in (-1, 1))
            if grid.radius and name == "x":  # a map may lie across the grid's seam
                turns = np.where(line.covers(centres, centres), 0, np.round((line.places.mean() - centres) / 360))
                centres, low, high = (each + 360 * turns for each in (centres, low, high))
            self._centred.append(inside := line.covers(centres, centres))
            self._whole.append(line.covers(low, high))
            self._near.append((high - widths * 1e-6 > line.edges[0]) & (low + widths * 1e-6 < line.edges[-1]) | inside)
            self._ratios.append(float(widths.max() / np.diff(line.places).min()))
            held = np.where(inside, centres, centres.clip(*line.places[[0, -1]]))
            self._matrices.append(resampling.weights(line, held, widths))
        self.overlaps = all(each.any() for each in self._near)

    def require_enough(self) -> None:
        for name, line in zip("yx", self.lines, strict=True):
            axis = self.entries.grid.axes[name]
            if line.covers(axis.centres, axis.centres).any() or self.samples.crs or not self.entries.grid.crs:
                self.samples.require_covered(name, line, *axis.bounds, axis.centres)
        if not all(each.any() for each in self._centred):
            raise self.outside_error()
        self.require_true_scale()

    def require_true_scale(self) -> None:
        require_true_scale(self.samples.stored.system, self.label, *self.samples.spans(self.entries.grid))

    def source(self, box: Box) -> Floats:
        values = self._resampled(box)
        if np.isnan(values).any():
            raise self.samples.holes_error(self.lines, *(np.unique(matrix.indices) for matrix in self._matrices))
        return values[None]

    def cells(self, box: Box) -> tuple[Floats, Mask]:
        if self.outside is not None:
            values = self._resampled(box)
            return values, np.ones(values.shape, bool)
        values, touched = np.full(box.shape[1:], np.nan), np.zeros(box.shape[1:], bool)
        near = [np.flatnonzero(each[part]) for each, part in zip(self._near, box.slices[1:], strict=True)]
        if all(map(len, near)):
            j, i = (each + first for each, first in zip(near, box.lo[1:], strict=True))
            along_y, along_x, part = self._matrices[0][j], self._matrices[1][i], np.ix_(*near)
            found, touched[part] = self.samples.resampled(self.lines, along_y, along_x), True
            if np.isnan(found).any():
                touched[part] = self.samples.resampled(self.lines, abs(along_y), abs(along_x), of=np.isfinite) > 0
            values[part] = np.where(self._whole[0][j, None] & self._whole[1][i], found, np.nan)
        return values, touched

    def _resampled(self, box: Box) -> Floats:
        rows, columns = box.slices[1:]
        values = self.samples.resampled(self.lines, self._matrices[0][rows], self._matrices[1][columns])
        if isinstance(self.outside, float | int):
            inside = self._centred[0][rows, None] & self._centred[1][columns]
            return np.where(inside | np.isnan(values), values, self.outside)
        return values

    def _spread(self, j: Indices, i: Indices, counts: Counts) -> Sequence[Floats]:
        """The half of an entry on a wall that lies beyond it is folded onto the wall."""
        places, axes = self.entries.spread(j, i, counts), self.entries.grid.axes
        return [at.clip(*axes[name].bounds) for name, at in zip("yx", places, strict=True)]


class Reprojected(Placed):
    """On the map each cell is a parallelogram about its exact centre. So a plane keeps its value at that centre."""

    _crests = staticmethod(resampling.nearest_or_saddle)

    def __init__(self, samples: Samples, entries: Entries, extends: bool) -> None:
        self._systems = (str(system_of(entries.grid)), str(samples.crs))
        middle, _ = transformed(*self._systems, *(np.mean(entries.grid.axes[name].bounds) for name in "xy"))
        turn = (float(middle) - 180, float(middle) + 180) if samples.stored.degrees else None
        super().__init__(samples, entries, extends, turn)
        outline = self._under_the_outline()
        self._near = outline or [np.ones(len(each), bool) for each in entries.centres]
        self.overlaps, self._ratios = all(each.any() for each in self._near), [1.0, 1.0]
        if self.overlaps:
            self._probe(is_found=bool(outline))

    def source(self, box: Box) -> Floats:
        return self.complete(box, REMEDY)

    def crest_detail(self) -> Counts:
        y, x = (math.ceil(2 * ratio) for ratio in self._ratios)
        return y, x

    def cells(self, box: Box) -> tuple[Floats, Mask]:
        j, i = (each.ravel() for each in np.mgrid[box.slices[1:]])
        beyond = float(self.outside) if isinstance(self.outside, float | int) else np.nan
        values, touched = np.full(len(j), beyond), np.full(len(j), self.outside is not None)
        near = np.flatnonzero(self._near[0][j] & self._near[1][i] | (self.outside == "nearest"))
        if self.counts == (1, 1):
            values[near] = self._at(resampling.linear, *self._kept_centres(box, j[near], i[near]))
        else:
            for cells in (near[batch] for batch in batches(j[near], i[near], self.counts)):
                points = self.points(j[cells], i[cells], self.counts)
                values[cells], touched[cells] = mean_of(points), ~np.isnan(points).all(axis=(1, 2))
        return values.reshape(box.shape[1:]), (touched | ~np.isnan(values)).reshape(box.shape[1:])

    def _spread(self, j: Indices, i: Indices, counts: Counts) -> Sequence[Floats]:
        centre = self._on_map(j, i)
        places = [each[:, None, None] for each in centre]
        for axis, shares in enumerate(offsets(counts)):
            if counts[axis] > 1:
                sides = self._sides(j, i, axis, centre)
                places = [at + side[:, None, None] * shares for at, side in zip(places, sides, strict=True)]
        return [places[0].clip(-90, 90), places[1]] if self.samples.stored.degrees else places

    def _on_map(self, j: Indices, i: Indices, up: float = 0.0, right: float = 0.0) -> Sequence[Floats]:
        """The y and x of these cells' centres, moved by shares of their widths. NaN where the system ends."""
        (ys, xs), (heights, widths) = self.entries.centres, self.entries.widths
        x, y = transformed(*self._systems, xs[i] + right * widths[i], ys[j] + up * heights[j])
        return [np.where(np.isfinite(each), each, np.nan) for each in (y, x)]

    def _sides(self, j: Indices, i: Indices, axis: int, centre: Sequence[Floats]) -> Sequence[Floats]:
        """The cells' sides along one of the grid's axes, as steps in the map's y and x."""
        y, x = self._on_map(j, i, 0.25 * (axis == 0), 0.25 * (axis == 1))
        across = within_half_a_turn(x - centre[1], 0.0) if self.samples.stored.degrees else x - centre[1]
        return [4 * (y - centre[0]), 4 * across]

    def _kept_centres(self, box: Box, j: Indices, i: Indices) -> Sequence[Floats]:
        if len(j) < box.size:
            return self._on_map(j, i)
        known, key = _centres.setdefault(self.entries.grid, {}), (self._systems, self.entries.stagger, box)
        places = known.get(key) or self._on_map(j, i)
        known[key] = places if key in known else None
        return places

    def _under_the_outline(self) -> list[Mask] | None:
        """The rows and columns within the map's bounds on the grid, or None if those cannot be told."""
        spans, is_sphere = self.samples.spans(), bool(self.entries.grid.radius)
        if self.samples.stored.degrees and max(high - low for low, high in spans) > _MOST_DEGREES:
            return None
        x, y = transformed(*self._systems[::-1], *np.meshgrid(*(np.linspace(*span, _PROBES) for span in spans)))
        if not np.isfinite([x, y]).all():
            return None
        ys, xs = self.entries.centres
        if is_sphere:
            x, xs = (within_half_a_turn(each, x[_PROBES // 2, _PROBES // 2]) for each in (x, xs))
        near = []
        for at, centres, widths in zip((y, x), (ys, xs), self.entries.widths, strict=True):
            margin = widths / 2 + max(abs(np.diff(at, axis=axis)).max() for axis in range(2))
            near.append((centres > at.min() - margin) & (centres < at.max() + margin))
        return near

    def _probe(self, is_found: bool) -> None:
        """Measure the cells against the samples. All the grid gets one count of points, so that layouts agree."""
        near = [np.flatnonzero(each) for each in self._near]
        picks = (each[np.linspace(0, len(each) - 1, _PROBES).astype(int)] for each in near)
        j, i = (each.ravel() for each in np.meshgrid(*picks, indexing="ij"))
        centre, spacings = self._on_map(j, i), [np.diff(line.places).min() for line in self.lines]
        self.overlaps = bool(self._inside(centre[0], self._wrapped(centre[1])).any() or is_found)
        for axis, at in enumerate((j, i)):
            sides, widths = self._sides(j, i, axis, centre), self.entries.widths[axis]
            ratios = np.hypot(sides[0] / spacings[0], sides[1] / spacings[1]) / widths[at] * widths[near[axis]].max()
            if np.isfinite(ratios).any():
                self._ratios[axis] = float(np.nanpercentile(ratios, 90))  # not the most, for a pole stretches all
