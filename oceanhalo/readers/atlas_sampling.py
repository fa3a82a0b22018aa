"""An atlas's complex amplitudes at scattered points. Only the windows around those are read."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import EARTH_RADIUS
from oceanhalo.grid.projections import within_half_a_turn
from oceanhalo.readers import netcdf
from oceanhalo.readers.atlas_files import Datasets, Layer

_TILE = 10.0
"""Points are taken in tiles of this many degrees, so that the sides of an ocean do not make a window of all of it."""

Complexes = NDArray[np.complex128]


def sample(layers: Sequence[Layer], lon: Floats, lat: Floats, reach: float) -> tuple[Complexes, Floats]:
    """The amplitudes as [layer, point], and the metres over which each was fetched from the nearest water.

    That is 0 where a point has water around it. Where there is none within `reach` it is infinite, and the value is 0.
    """
    values, distances = np.zeros((len(layers), len(lon)), complex), np.full((len(layers), len(lon)), np.inf)
    lon, groups = lon % 360, _on_the_same_nodes(layers)
    tiles = np.floor(lon / _TILE) * 100 + np.floor((lat + 90) / _TILE)
    with contextlib.ExitStack() as stack:
        paths = {each.path for layer in layers for each in (*layer.parts, layer.depth) if each is not None}
        datasets = {path: stack.enter_context(netcdf.dataset(path)) for path in sorted(paths)}
        for points in (np.flatnonzero(tiles == tile) for tile in np.unique(tiles)):
            for group in groups:
                found = _in_window([layers[at] for at in group], datasets, lon[points], lat[points], reach)
                if found is not None:
                    entries = np.ix_(np.array(group), points)
                    values[entries], distances[entries] = found
    return values, distances


def _on_the_same_nodes(layers: Sequence[Layer]) -> list[list[int]]:
    groups: list[list[int]] = []
    for at, layer in enumerate(layers):
        alike = (
            g for g in groups if layers[g[0]].quantity == layer.quantity and layers[g[0]].nodes.is_like(layer.nodes)
        )
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append(at)
    return groups


def _in_window(
    layers: Sequence[Layer], datasets: Datasets, lon: Floats, lat: Floats, reach: float
) -> tuple[Complexes, Floats] | None:
    nodes, margin = layers[0].nodes, math.degrees(reach / EARTH_RADIUS)
    narrowing = math.cos(math.radians(min(abs(lat).max() + margin, 89.9)))
    nearby = within_half_a_turn(nodes.lon, lon.mean())
    rows, y, height = _around(nodes.lat, nodes.lat, lat, margin)
    columns, x, width = _around(nodes.lon, nearby, lon, margin / narrowing)
    if not (len(rows) and len(columns)):
        return None
    maps = np.array([layer.read(datasets, rows, columns) for layer in layers])
    is_water = np.isfinite(maps).all(axis=0)
    if layers[0].quantity == "level":  # TPXO marks land by zeros, but one small constituent may be rounded to 0 at sea
        is_water &= maps.any(axis=0)
    if not is_water.any():
        return None
    maps = np.where(is_water, maps, 0)
    values: Complexes = np.zeros((len(layers), len(lon)), np.complex128)
    weights = np.zeros(len(lon))
    for row, by_row in _neighbours(y, lat, height):
        for column, by_column in _neighbours(x, lon, width):
            weight = by_row * by_column * is_water[row, column]
            values += weight * maps[:, row, column]
            weights += weight
    values /= np.where(weights > 0, weights, 1)
    distances = np.zeros(len(lon))
    if (stranded := weights == 0).any():
        wet_rows, wet_columns = np.nonzero(is_water)
        away, nearest = _nearest(x[wet_columns], y[wet_rows], lon[stranded], lat[stranded])
        values[:, stranded] = np.where(away <= reach, maps[:, wet_rows[nearest], wet_columns[nearest]], 0)
        distances[stranded] = np.where(away <= reach, away, np.inf)
    return values, distances


def _around(stored: Floats, places: Floats, wanted: Floats, margin: float) -> tuple[NDArray[Any], Floats, float]:
    """The indices and the ascending places of the nodes near the wanted ones, and the widest gap between neighbours.

    A file may hold 0 and 360 both, or be a region that lies across its seam, with the rest of the globe as a gap.
    """
    gaps = np.diff(np.unique(stored))
    widest = 1.01 * gaps[gaps <= 10 * np.median(gaps)].max()
    near = np.flatnonzero((places >= wanted.min() - margin - widest) & (places <= wanted.max() + margin + widest))
    near = near[np.unique(places[near].round(6), return_index=True)[1]]
    return near, places[near], widest


def _neighbours(places: Floats, wanted: Floats, widest: float) -> list[tuple[NDArray[Any], Floats]]:
    """The nodes on either side of each wanted place, and their linear weights, which are 0 beyond the atlas."""
    high = np.searchsorted(places, wanted).clip(min(1, len(places) - 1), len(places) - 1)
    low = np.maximum(high - 1, 0)
    gap = places[high] - places[low]
    share = (wanted - places[low]) / np.where(gap > 0, gap, np.nan)
    inside = (share >= 0) & (share <= 1) & (gap <= widest)
    return [(low, np.where(inside, 1 - share, 0)), (high, np.where(inside, share, 0))]


def _nearest(lon: Floats, lat: Floats, wanted_lon: Floats, wanted_lat: Floats) -> tuple[Floats, NDArray[Any]]:
    """For each wanted point, the metres to the nearest of the others, and which that is."""
    from scipy.spatial import KDTree  # slow to import

    def in_space(lon: Floats, lat: Floats) -> Any:
        lon, lat = np.radians(lon), np.radians(lat)
        return EARTH_RADIUS * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)

    distances, nearest = KDTree(in_space(lon, lat)).query(in_space(wanted_lon, wanted_lat))
    return distances, nearest
