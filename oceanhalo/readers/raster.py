"""A map from a file, resampled to any grid. Only the window that a rank needs is read."""

import copy
import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.values import Source, source_of
from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.grid.axis import entry_count, positions_along, spacings_along
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import Grid
from oceanhalo.readers.coordinate_systems import TO_DEGREES, Span, in_degrees, require_true_scale
from oceanhalo.readers.numerals import Floats
from oceanhalo.readers.resampling import Line, line_of, weights
from oceanhalo.readers.stored import StoredMap, could_be_degrees
from oceanhalo.stencils.graph import FieldType

_BLOCK = 2**21
"""The most samples in memory at once."""
_REMEDY = 'Choose what goes there with fill="nearest" or a number, or use another map.'

Fill = float | str | None


class Raster:
    """A map with sorted axes. `scale` converts it to SI, and `outside` is the value beyond it, by default `fill`."""

    def __init__(self, stored: StoredMap, scale: float, fill: Fill, outside: float | None = None) -> None:
        self.stored, self.scale = stored, scale
        self.fill = one_of("fill", fill, ["nearest"]) if isinstance(fill, str) else fill
        if fill is not None and not isinstance(fill, str):
            finite_number("fill", fill)
        self.outside = fill if outside is None else outside
        self.x = line_of(stored.x, stored.label, could_be_degrees(stored) if stored.degrees is None else stored.degrees)
        self.y = line_of(stored.y, stored.label, False)
        self.projected: Raster | None = None
        """The original in metres, if this map was converted to degrees automatically. A planar grid uses it."""
        self.checksum: int | None = None
        """The CRC of what `read_all` last returned, which shows whether the user has edited that."""

    def in_degrees(self) -> Self | None:
        """The same samples by longitude and latitude, if the projection is cylindrical, as Mercator's is."""
        places = in_degrees(self.stored.system, self.x.places, self.y.places)
        if places is None or self.stored.system is None:
            return None
        other = copy.copy(self)
        other.stored = self.stored._replace(degrees=True, system=self.stored.system._replace(projection=None))
        other.x, other.y = self.x._replace(places=places[0]), self.y._replace(places=places[1])
        return other

    def spans(self, grid: Grid | None = None) -> list[Span]:
        """The ranges of x and y: the whole map's, or the part that a grid covers."""
        spans = []
        for name, line in (("x", self.x), ("y", self.y)):
            ends = line.edges[[0, -1]]
            low, high = ends if grid is None else np.clip(grid.axes[name].bounds, *ends)
            spans.append((float(low), float(high)))
        return spans

    def cropped(self, name: str, line: Line, bounds: Any) -> Line:
        """The part of an axis within the user's bounds, or all of it if they are None."""
        if bounds is None:
            return line
        if np.shape(bounds) != (2,):
            raise InputError(f"{name} crops the map to a pair (from, to), not to {bounds!r}.")
        low, high = (finite_number(f"Each end of {name}", each) for each in bounds)
        if name == "x" and self.stored.degrees:
            high += 360 * (high <= low)
            line = line.wrapped_to(low, high)
        self._require_covered(name, line, low, high)
        if len((line := line.cropped(low, high)).places) < 2:
            raise InputError(f"{name} = {tuple(bounds)} holds fewer than two samples of {self.stored.label}. Widen it.")
        return line

    def read_all(self) -> Floats:
        """Every sample, as [y, x]."""
        lines, rows, columns = (self.y, self.x), np.arange(len(self.y.places)), np.arange(len(self.x.places))
        values = np.empty((len(rows), len(columns)))
        for part, block in self._blocks(lines, rows, columns):
            values[part] = block
        if np.isnan(values).any():
            raise self._holes_error(lines, rows, columns)
        self.checksum = zlib.crc32(values.data)
        return values

    def source(self, grid: Grid, kind: FieldType) -> Source:
        """A function that gives a field's values in any box of the grid."""
        label, degrees = self.stored.label, self.stored.degrees
        if kind.varies != (0, 1, 1):
            raise InputError(f"{label} is a map, and fits only a field that varies along x and y.")
        if grid.radius and (unprojected := self.in_degrees()):
            return unprojected.source(grid, kind)
        if self.projected and not grid.radius:
            return self.projected.source(grid, kind)
        if grid.radius and (system := self.stored.system) and system.projection:
            raise InputError(
                f"{label} is in metres, in {system.name}, and the grid is not. Use a Grid with no radius, or "
                f"reproject the map: {TO_DEGREES}."
            )
        if degrees is not None and degrees != bool(grid.radius):
            remedy = "Give the Grid a radius, such as oh.EARTH_RADIUS" if degrees else "Use a Grid with no radius"
            raise InputError(f"{label} is in {'degrees' if degrees else 'metres'}, and the grid is not. {remedy}.")
        lines = (self.y, self.x.wrapped_to(*grid.axes["x"].bounds) if grid.radius else self.x)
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
        require_true_scale(self.stored.system, label, *self.spans(grid))

        def part(box: Box) -> NDArray[Any]:
            rows, columns = box.slices[1:]
            values = self._resampled(lines, matrices[0][rows], matrices[1][columns])
            if np.isnan(values).any():
                raise self._holes_error(lines, *(np.unique(matrix.indices) for matrix in matrices))
            if isinstance(self.outside, float | int):
                values = np.where(inside[0][rows, None] & inside[1][columns], values, self.outside)
            return values[None]

        return part

    def _require_covered(self, name: str, line: Line, low: float, high: float, centres: Floats | None = None) -> None:
        if self.outside is None and not line.covers(low, high):
            edges = line.edges
            beyond = "" if centres is None else f", with {(~line.covers(centres, centres)).sum():,} cell(s) beyond"
            raise InputError(
                f"{self.stored.label} covers {name} from {edges[0]:.7g} to {edges[-1]:.7g}, but {low:.7g} to "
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
            if self.fill is not None and holes.any():
                block[holes] = (
                    self._nearest_values(lines, part, columns, holes) if self.fill == "nearest" else self.fill
                )
            yield part, block

    def _read(self, lines: tuple[Line, Line], rows: Any, columns: Any) -> Floats:
        """In SI, with NaN for holes. A window across the file's seam takes two reads."""
        wanted = [
            np.unique(line.stored_at[at], return_inverse=True) for line, at in zip(lines, (rows, columns), strict=True)
        ]
        runs = [_runs(index) for index, _ in wanted]
        block = np.block([[self.stored.read(down, across) for across in runs[1]] for down in runs[0]])
        values: Floats = block[wanted[0][1]][:, wanted[1][1]].astype(float) * self.scale
        values[np.isinf(values)] = np.nan
        return values

    def _nearest_values(self, lines: tuple[Line, Line], rows: Any, columns: Any, holes: Any) -> Floats:
        """The valid sample nearest each hole. The search widens until none could be nearer, so all layouts agree."""
        from scipy.ndimage import binary_dilation
        from scipy.spatial import KDTree

        # Distances are in samples. The small shifts break ties, always the same way.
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
                raise InputError(f"{self.stored.label} has no values at all. Use another map.")
            margin *= 4

    def _holes_error(self, lines: tuple[Line, Line], rows: Any, columns: Any) -> InputError:
        count, place = 0, ""
        for part, block in self._blocks(lines, rows, columns):
            found = np.argwhere(np.isnan(block))
            if len(found) and not count:
                place = f"x = {lines[1].places[columns[found[0, 1]]]:.7g}, y = {lines[0].places[part[found[0, 0]]]:.7g}"
            count += len(found)
        return InputError(f"{self.stored.label} lacks {count:,} value(s) that are needed, first at {place}. {_REMEDY}")


@source_of.register
def _source_of_raster(raster: Raster, grid: Grid, kind: FieldType, read: Any = None) -> Source:
    return raster.source(grid, kind)


def _runs(index: NDArray[np.intp]) -> list[slice]:
    """The runs of consecutive indices."""
    return [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(index, 1 + np.flatnonzero(np.diff(index) > 1))]
