"""A map from a file, which puts itself on any grid and reads only what that takes."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.values import Source, source_of
from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.grid.axis import entry_count, positions_along, spacings_along
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import Grid
from oceanhalo.readers import projections
from oceanhalo.readers.placing import could_be_degrees
from oceanhalo.readers.resampling import Floats, Line, line_of, weights
from oceanhalo.readers.stored import Stored
from oceanhalo.stencils.graph import FieldType

_BLOCK = 2**21
"""The most samples in memory at once."""
_REMEDY = 'Choose what goes there with fill="nearest" or a number, or use another map.'

Fill = float | str | None


class Raster:
    """`scale` turns the file's numbers into SI. `outside` is the value beyond the map, where that is no error."""

    def __init__(self, stored: Stored, scale: float, fill: Fill, outside: float | None = None) -> None:
        self._stored, self._scale = stored, scale
        self._fill = one_of("fill", fill, ["nearest"]) if isinstance(fill, str) else fill
        if fill is not None and not isinstance(fill, str):
            finite_number("fill", fill)
        self._outside = fill if outside is None else outside
        self._x = line_of(
            stored.x, stored.label, could_be_degrees(stored) if stored.degrees is None else stored.degrees
        )
        self._y = line_of(stored.y, stored.label, False)
        self._projected: Raster | None = None
        """The map in metres, for a grid on a plane, where this one was put in degrees unasked."""

    def _in_degrees(self) -> Self | None:
        """The same samples by longitude and latitude, if the projection is cylindrical, as Mercator's is."""
        places = projections.in_degrees(self._stored.system, self._x.places, self._y.places)
        if places is None or self._stored.system is None:
            return None
        other = copy.copy(self)
        other._stored = self._stored._replace(degrees=True, system=self._stored.system._replace(projection=None))
        other._x, other._y = self._x._replace(places=places[0]), self._y._replace(places=places[1])
        return other

    def _spans(self, grid: Grid | None = None) -> list[projections.Span]:
        """Of x and y: all of the map, or what a grid covers of it."""
        spans = []
        for name, line in (("x", self._x), ("y", self._y)):
            ends = line.edges[[0, -1]]
            low, high = ends if grid is None else np.clip(grid.axes[name].bounds, *ends)
            spans.append((float(low), float(high)))
        return spans

    def _source(self, grid: Grid, kind: FieldType) -> Source:
        label, degrees = self._stored.label, self._stored.degrees
        if list(grid.axes) != ["x", "y"] or kind.one_axis:
            raise InputError(f"{label} is a map, and fits only a field that varies along x and y.")
        if grid.radius and (unprojected := self._in_degrees()):
            return unprojected._source(grid, kind)
        if self._projected and not grid.radius:
            return self._projected._source(grid, kind)
        if grid.radius and (system := self._stored.system) and system.projection:
            raise InputError(
                f"{label} is in metres, in {system.name}, and the grid is not. Use a Grid with no radius, or "
                f"reproject the map: {projections.TO_DEGREES}."
            )
        if degrees is not None and degrees != bool(grid.radius):
            remedy = "Give the Grid a radius, such as oh.EARTH_RADIUS" if degrees else "Use a Grid with no radius"
            raise InputError(f"{label} is in {'degrees' if degrees else 'metres'}, and the grid is not. {remedy}.")
        lines = (self._y, self._x.turned_to(*grid.axes["x"].bounds) if grid.radius else self._x)
        matrices, inside = [], []
        for name, line, faces in zip("yx", lines, kind.stagger[1:], strict=True):
            axis, count = grid.axes[name], entry_count(grid.axes[name], bool(faces))
            self._require_covered(name, line, *axis.bounds, axis.centres)
            centres, widths = positions_along(axis, 0, count, bool(faces)), spacings_along(axis, 0, count, bool(faces))
            if grid.radius and name == "x":  # a map may lie across the grid's seam
                turns = np.round((line.places.mean() - centres) / 360)
                centres = np.where(line.covers(centres, centres), centres, centres + 360 * turns)
            inside.append(line.covers(centres, centres))
            matrices.append(weights(line, np.where(inside[-1], centres, centres.clip(*line.places[[0, -1]])), widths))
        if not all(each.any() for each in inside):
            raise InputError(
                f"{label} lies wholly outside the grid. Check the bounds of both, and the order of x and y."
            )
        projections.require_true(self._stored.system, label, *self._spans(grid))

        def part(box: Box) -> NDArray[Any]:
            rows, columns = box.slices[1:]
            values = self._resampled(lines, matrices[0][rows], matrices[1][columns])
            if np.isnan(values).any():
                raise self._holes(lines, *(np.unique(matrix.indices) for matrix in matrices))
            if isinstance(self._outside, float | int):
                values = np.where(inside[0][rows, None] & inside[1][columns], values, self._outside)
            return values[None]

        return part

    def _require_covered(self, name: str, line: Line, low: float, high: float, centres: Floats | None = None) -> None:
        if self._outside is None and not line.covers(low, high):
            edges = line.edges
            beyond = "" if centres is None else f", with {(~line.covers(centres, centres)).sum():,} cell(s) beyond"
            raise InputError(
                f"{self._stored.label} covers {name} from {edges[0]:.7g} to {edges[-1]:.7g}, but {low:.7g} to "
                f"{high:.7g} is needed{beyond}. {_REMEDY}"
            )

    def _resampled(self, lines: tuple[Line, Line], along_y: Any, along_x: Any) -> Floats:
        rows, columns = (np.arange(each.indices.min(), each.indices.max() + 1) for each in (along_y, along_x))
        along_x = along_x[:, columns[0] : columns[-1] + 1]
        result = np.empty((along_y.shape[0], along_x.shape[0]))
        group = max(1, _BLOCK * len(result) // (len(rows) * result.shape[1]))
        for start in range(0, len(result), group):
            part = along_y[start : start + group]
            rows = np.arange(part.indices.min(), part.indices.max() + 1)
            narrowed = np.concatenate([(along_x @ block.T).T for _, block in self._blocks(lines, rows, columns)])
            result[start : start + group] = part[:, rows[0] : rows[-1] + 1] @ narrowed
        return result

    def _blocks(self, lines: tuple[Line, Line], rows: Any, columns: Any) -> Iterator[tuple[Any, Floats]]:
        step = max(1, _BLOCK // len(columns))
        for part in (rows[start : start + step] for start in range(0, len(rows), step)):
            block = self._read(lines, part, columns)
            holes = np.isnan(block)
            if self._fill is not None and holes.any():
                block[holes] = self._nearest(lines, part, columns, holes) if self._fill == "nearest" else self._fill
            yield part, block

    def _read(self, lines: tuple[Line, Line], rows: Any, columns: Any) -> Floats:
        """The file is read in runs, of which there are two where the window crosses its seam."""
        wanted = [
            np.unique(line.stored_at[at], return_inverse=True) for line, at in zip(lines, (rows, columns), strict=True)
        ]
        runs = [_runs(index) for index, _ in wanted]
        block = np.block([[self._stored.read(down, across) for across in runs[1]] for down in runs[0]])
        values: Floats = block[wanted[0][1]][:, wanted[1][1]].astype(float) * self._scale
        values[np.isinf(values)] = np.nan
        return values

    def _nearest(self, lines: tuple[Line, Line], rows: Any, columns: Any, holes: Any) -> Floats:
        """Counted in samples. The window grows until nothing outside could be nearer, so any layout finds the same."""
        from scipy.ndimage import binary_dilation
        from scipy.spatial import KDTree

        # The shifts break ties, always the same way.
        points, margin = np.argwhere(holes) + np.array([rows[0] + 1e-3, columns[0] + 3.7e-4]), 16
        while True:
            spans = [
                np.arange(max(0, at[0] - margin), min(len(line.places), at[-1] + margin + 1))
                for line, at in zip(lines, (rows, columns), strict=True)
            ]
            around, whole = self._read(lines, *spans), margin > max(len(line.places) for line in lines)
            rim = binary_dilation(np.isnan(around), np.ones((3, 3), bool)) & ~np.isnan(around)
            if rim.any():
                distances, nearest = KDTree(np.argwhere(rim) + np.array([spans[0][0], spans[1][0]])).query(points)
                if distances.max() < margin or whole:
                    return around[rim][nearest]  # type: ignore[no-any-return]
            elif whole:
                raise InputError(f"{self._stored.label} has no values at all. Use another map.")
            margin *= 4

    def _holes(self, lines: tuple[Line, Line], rows: Any, columns: Any) -> InputError:
        count, place = 0, ""
        for part, block in self._blocks(lines, rows, columns):
            found = np.argwhere(np.isnan(block))
            if len(found) and not count:
                place = f"x = {lines[1].places[columns[found[0, 1]]]:.7g}, y = {lines[0].places[part[found[0, 0]]]:.7g}"
            count += len(found)
        return InputError(f"{self._stored.label} lacks {count:,} value(s) that are needed, first at {place}. {_REMEDY}")


@source_of.register
def _on_grid(raster: Raster, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return raster._source(grid, kind)


def _runs(index: NDArray[np.intp]) -> list[slice]:
    return [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(index, 1 + np.flatnonzero(np.diff(index) > 1))]
