"""A map's samples in its own coordinates: cropped, filled and interpolated. Only the window that is needed is read."""

import copy
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import DEGREES, Span
from oceanhalo.readers.coordinate_systems import in_degrees
from oceanhalo.readers.resampling import Line, line_of
from oceanhalo.readers.stored import StoredMap, could_be_degrees

_BLOCK = 2**21
"""The most samples in memory at once."""
REMEDY = 'Choose what goes there with fill="nearest" or a number, or use another map.'

Fill = float | str | None
Rule = Callable[[Floats, Any, Any, Floats, Floats], Floats]
"""Gives the values at points from a window of samples, the row and column before each point, and its share of the way
to the next row and column."""


class Samples:
    """A map with sorted axes. `scale` converts it to SI, and `offset` is then added.

    `outside` is the value beyond it, by default `fill`.
    """

    def __init__(
        self, stored: StoredMap, scale: float, fill: Fill, outside: float | None = None, offset: float = 0.0
    ) -> None:
        self.stored, self.scale, self.offset = stored, scale, finite_number("offset", offset)
        self.fill = one_of("fill", fill, ["nearest"]) if isinstance(fill, str) else fill
        if fill is not None and not isinstance(fill, str):
            finite_number("fill", fill)
        self.outside = fill if outside is None else outside
        self.x = line_of(stored.x, stored.label, could_be_degrees(stored) if stored.degrees is None else stored.degrees)
        self.y = line_of(stored.y, stored.label, False)
        self.projected: Samples | None = None
        """The original in metres, if this map was converted to degrees automatically. A planar grid uses it."""
        self.plain_scale = scale
        """The scale where the values are not heights."""
        self.checksum: int | None = None
        """The CRC of what `read_all` last returned, which shows whether the user has edited that."""

    @property
    def crs(self) -> str | None:
        """The system of x and y, if they have a place on the globe."""
        system = self.stored.system
        if self.stored.degrees:
            return (system and system.geographic) or DEGREES
        return system.projection if system else None

    @property
    def is_in_longitudes(self) -> bool:
        """Whether x and y are longitudes and latitudes, which a sphere takes as they are."""
        return bool(self.stored.degrees) and not (self.stored.system and self.stored.system.askew)

    def as_numbers(self) -> Self:
        """The same samples for a field that is no height."""
        other = copy.copy(self)
        other.scale, other.projected = self.plain_scale, self.projected and self.projected.as_numbers()
        return other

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
        self.require_covered(name, line, low, high)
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
            raise self.holes_error(lines, rows, columns)
        self.checksum = zlib.crc32(values.data)
        return values

    def require_covered(self, name: str, line: Line, low: float, high: float, centres: Floats | None = None) -> None:
        if self.outside is None and not line.covers(low, high):
            edges = line.edges
            beyond = "" if centres is None else f", with {(~line.covers(centres, centres)).sum():,} cell(s) beyond"
            raise InputError(
                f"{self.stored.label} covers {name} from {edges[0]:.7g} to {edges[-1]:.7g}, but {low:.7g} to "
                f"{high:.7g} is needed{beyond}. {REMEDY}"
            )

    def resampled(
        self, lines: tuple[Line, Line], along_y: Any, along_x: Any, of: Callable[[Floats], Any] = np.asarray
    ) -> Floats:
        """The samples, or a function `of` them, times a sparse matrix of weights along each axis."""
        rows, columns = (np.arange(each.indices.min(), each.indices.max() + 1) for each in (along_y, along_x))
        along_x = along_x[:, columns[0] : columns[-1] + 1]
        result = np.empty((along_y.shape[0], along_x.shape[0]))
        group = max(1, _BLOCK * len(result) // (len(rows) * result.shape[1]))
        for start in range(0, len(result), group):
            part = along_y[start : start + group]
            rows = np.arange(part.indices.min(), part.indices.max() + 1)
            narrowed = np.concatenate([(along_x @ of(each).T).T for _, each in self._blocks(lines, rows, columns)])
            result[start : start + group] = part[:, rows[0] : rows[-1] + 1] @ narrowed
        return result

    def at(self, lines: tuple[Line, Line], y: Floats, x: Floats, rule: Rule) -> Floats:
        """The values at points on the map, given as flat arrays. None depends on which others are asked for."""
        if not x.size:
            return np.empty(0)
        (row, up), (column, right) = lines[0].before(y), lines[1].before(x)
        # One sample more on each side, for the slope beside a hole.
        rows, columns = (
            np.arange(max(at.min() - 1, 0), min(at.max() + 3, len(line.places)))
            for at, line in zip((row, column), lines, strict=True)
        )
        if len(rows) * len(columns) > _BLOCK:
            first = row < rows.mean() if len(rows) > len(columns) else column < columns.mean()
            values = np.empty(len(x))
            for half in (first, ~first):
                values[half] = self.at(lines, y[half], x[half], rule)
            return values
        ((_, window),) = self._blocks(lines, rows, columns)
        return rule(np.ascontiguousarray(window), row - rows[0], column - columns[0], up, right)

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
        runs = [runs_of(index) for index, _ in wanted]
        block = np.block([[self.stored.read(down, across) for across in runs[1]] for down in runs[0]])
        values: Floats = block[wanted[0][1]][:, wanted[1][1]].astype(float) * self.scale
        if self.offset:
            values += self.offset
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

    def holes_error(self, lines: tuple[Line, Line], rows: Any, columns: Any) -> InputError:
        count, place = 0, ""
        for part, block in self._blocks(lines, rows, columns):
            found = np.argwhere(np.isnan(block))
            if len(found) and not count:
                place = f"x = {lines[1].places[columns[found[0, 1]]]:.7g}, y = {lines[0].places[part[found[0, 0]]]:.7g}"
            count += len(found)
        return InputError(f"{self.stored.label} lacks {count:,} value(s) that are needed, first at {place}. {REMEDY}")


def runs_of(index: NDArray[np.intp]) -> list[slice]:
    """The runs of consecutive indices."""
    return [slice(int(run[0]), int(run[-1]) + 1) for run in np.split(index, 1 + np.flatnonzero(np.diff(index) != 1))]
