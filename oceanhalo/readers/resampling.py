"""Weights that resample a map to a model's cells, one axis at a time; and rules for its values at points."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats

SLACK = 0.02
"""The share of a sample's width by which a map may fall short of an edge, since headers round their cell size."""
_PAST_HALF = 0.501
"""Points that lie midway between samples must all go one way, whatever their round-off, or a sample is missed."""


class Line(NamedTuple):
    """One axis of a map: its samples' positions, ascending, and which of the file's rows or columns lies at each."""

    places: Floats
    stored_at: NDArray[np.intp]

    @property
    def edges(self) -> Floats:
        """The bounds of the samples' cells, halfway between samples."""
        around = np.pad(self.places, 1, mode="reflect", reflect_type="odd")
        return (around[:-1] + around[1:]) / 2

    def covers(self, low: Any, high: Any) -> Any:
        edges = self.edges
        return (low >= edges[0] - SLACK * (edges[1] - edges[0])) & (high <= edges[-1] + SLACK * (edges[-1] - edges[-2]))

    def before(self, points: Floats) -> tuple[NDArray[np.intp], Floats]:
        """The first of the two samples about each point, and the point's share of the way to the second."""
        places, gaps = self.places, np.diff(self.places)
        if np.ptp(gaps) < 1e-9 * gaps[0]:  # even samples need no search
            along = (points - places[0]) * (len(gaps) / (places[-1] - places[0]))
            index = np.clip(along.astype(np.intp), 0, len(gaps) - 1)
            return index, along - index
        index = np.clip(np.searchsorted(places, points) - 1, 0, len(gaps) - 1)
        return index, (points - places[index]) / gaps[index]

    def cropped(self, low: float, high: float) -> "Line":
        """The samples whose cells overlap this range."""
        edges, margin = self.edges, SLACK * np.diff(self.edges)
        kept = (edges[1:] > low + margin) & (edges[:-1] < high - margin)
        return Line(self.places[kept], self.stored_at[kept])

    def wrapped_to(self, low: float, high: float) -> "Line":
        """Longitudes, shifted by multiples of 360 toward this range. A global map is repeated to cover it."""
        places, edges = self.places, self.edges
        if edges[-1] - edges[0] < 360 - SLACK * (edges[1] - edges[0]):
            return Line(places + 360 * round((low + high - places[0] - places[-1]) / 720), self.stored_at)
        once = places < places[0] + 360 - (places[1] - places[0]) / 2  # the last column may repeat the first
        turns = np.arange(np.floor((low - places[1]) / 360), np.floor((high - edges[0]) / 360) + 2)
        return Line((places[once] + 360 * turns[:, None]).ravel(), np.tile(self.stored_at[once], len(turns)))


def line_of(places: Floats, label: str, longitude: bool) -> Line:
    """An axis from its coordinates in the file's order."""
    if len(places) < 2 or not np.isfinite(places).all():
        raise InputError(f"{label} needs two or more finite coordinates along each axis.")
    index = np.argsort(places, kind="stable")
    places, gaps = places[index], np.diff(places[index])
    # A map across the date line, in longitudes from -180 to 180, has a gap of most of the globe.
    widest, wrap_gap = int(np.argmax(gaps)), places[0] + 360 - places[-1]
    if longitude and gaps[widest] > 10 * max(np.median(gaps), wrap_gap) and wrap_gap > -1e-9:
        first = int(wrap_gap < 1e-9)  # both -180 and 180
        places = np.concatenate([places[widest + 1 :], places[first : widest + 1] + 360])
        index = np.concatenate([index[widest + 1 :], index[first : widest + 1]])
    if not (np.diff(places) > 0).all():
        raise InputError(f"{label} has the coordinate {places[np.argmin(np.diff(places))]:g} twice. Mend the file.")
    return Line(places, index)


def weights(line: Line, centres: Floats, widths: Floats) -> Any:
    """A sparse matrix, [cell, sample]. Wide cells get the mean of what they overlap; narrow ones interpolate.

    Both reproduce a linear function exactly. A cell's weights do not depend on which other cells are asked for.
    """
    from scipy.sparse import csr_array

    places, edges = line.places, line.edges
    before = np.clip(np.searchsorted(places, centres) - 1, 0, len(places) - 2)
    wide = widths > (1 + SLACK) * (places[before + 1] - places[before])
    low, high = (np.clip(centres + side * widths / 2, edges[0], edges[-1]) for side in (-1, 1))
    nudge = 1e-6 * widths
    first = np.where(wide, np.searchsorted(edges, low + nudge, "right") - 1, before).clip(0, len(places) - 2)
    last = np.maximum(np.where(wide, np.searchsorted(edges, high - nudge) - 1, 0), first + 1).clip(max=len(places) - 1)
    starts = np.concatenate([[0], np.cumsum(last - first + 1)])
    cell = np.repeat(np.arange(len(centres)), last - first + 1)
    sample = first[cell] + np.arange(starts[-1]) - starts[cell]
    overlap = np.maximum(np.minimum(edges[sample + 1], high[cell]) - np.maximum(edges[sample], low[cell]), 0)
    share = np.where(wide[cell], overlap + 1e-300, 1.0)
    share /= np.add.reduceat(share, starts[:-1])[cell]
    # Shift weight between the two end samples until the weights' centroid is the cell's centre.
    shift = -np.add.reduceat(share * (places[sample] - centres[cell]), starts[:-1]) / (places[last] - places[first])
    share[starts[:-1]] -= shift
    share[starts[1:] - 1] += shift
    # Drop weights that are only round-off, since such a sample may be a hole.
    share[abs(share) < 1e-7] = 0
    share /= np.add.reduceat(share, starts[:-1])[cell]
    matrix = csr_array((share, sample, starts), shape=(len(centres), len(places)))
    matrix.eliminate_zeros()
    return matrix


def linear(window: Floats, row: Any, column: Any, up: Floats, right: Floats) -> Floats:
    """Bilinear interpolation. A point is in a hole only if its nearest sample is one."""
    south_west, south_east, north_west, north_east = _corners(window, row, column)
    south, north = south_west + right * (south_east - south_west), north_west + right * (north_east - north_west)
    values: Floats = south + up * (north - south)
    if (rim := np.flatnonzero(np.isnan(values))).size:
        values[rim] = _beside_holes(window, row[rim], column[rim], up[rim], right[rim])
    return values


def nearest(window: Floats, row: Any, column: Any, up: Floats, right: Floats) -> Floats:
    return np.asarray(window[row + (up > _PAST_HALF), column + (right > _PAST_HALF)])


def nearest_or_saddle(window: Floats, row: Any, column: Any, up: Floats, right: Floats) -> Floats:
    """The nearest sample, or the lower of the two on the other diagonal if that is higher. No row of points that are
    half a sample apart, however turned, then slips between two samples of a ridge, and no gap is closed."""
    north, east = up > _PAST_HALF, right > _PAST_HALF
    own, saddle = window[row + north, column + east], window[row + ~north, column + east]
    saddle = np.minimum(saddle, window[row + north, column + ~east])
    return np.asarray(np.where(saddle > own, saddle, own))


def _corners(window: Floats, row: Any, column: Any) -> list[Floats]:
    width, first = window.shape[1], row * window.shape[1] + column
    return [window.ravel()[step:][first] for step in (0, 1, width, width + 1)]


def _beside_holes(window: Floats, row: Any, column: Any, up: Floats, right: Floats) -> Floats:
    """The nearest sample, with a slope to whichever neighbours have values, so that a plane stays one."""
    padded, j, i = np.pad(window, 1, constant_values=np.nan), row + 1 + (up > 0.5), column + 1 + (right > 0.5)
    own = values = padded[j, i]
    for share, (dj, di) in ((up, (1, 0)), (right, (0, 1))):
        away = share - (share > 0.5)
        ahead, behind = padded[j + dj, i + di] - own, own - padded[j - dj, i - di]
        near, far = np.where(away > 0, ahead, behind), np.where(away > 0, behind, ahead)
        values = values + away * np.nan_to_num(np.where(np.isnan(near), far, near))
    return np.asarray(values)
