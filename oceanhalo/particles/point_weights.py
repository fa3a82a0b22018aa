"""The weights that interpolate a field at fixed points. They come from the whole grid, so no layout changes them."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.taps import ADD_TO, Taps
from oceanhalo.grid.axis import Axis, Floats
from oceanhalo.grid.box import AXES
from oceanhalo.grid.grid import Grid, three_axes
from oceanhalo.grid.walls import Condition, Value, given_by
from oceanhalo.stencils.graph import FieldType

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Weights:
    """The value at point p is the sum of weights[t, p] * the entry at cells[slots[t, p]] over t, plus offsets[p]."""

    cells: Integers
    """[entries, 3]: the z, y and x of each entry that some point needs, in the arrays' order."""
    slots: Integers
    weights: Floats
    offsets: Floats
    """What the walls' values and slopes add."""


class _Line(NamedTuple):
    """The entries along an axis, with ghosts at the ends. Each is sign * the field's entry at `indices` + offset."""

    places: Floats
    indices: Integers
    signs: Floats
    offsets: Floats
    first: int
    """How many ghosts come before the field's first entry."""


class _Along(NamedTuple):
    """Interpolation along one axis. `indices` and `weights` are [terms, points]."""

    indices: Integers
    weights: Floats
    offsets: Floats


def weights_at(grid: Grid, kind: FieldType, rows: Floats, order: int) -> Weights:
    """Lagrange interpolation through `order` entries along each axis, at rows of (x, y, z) inside the grid."""
    columns, count = dict(zip(grid.axes, rows.T, strict=True)), len(rows)
    lacking = _Along(np.zeros((1, count), np.int64), np.ones((1, count)), np.zeros(count))
    axes = zip(AXES, three_axes(grid), kind.stagger, kind.walls, kind.varies, strict=True)
    z, y, x = (
        _along(axis, bool(faces), sides, columns[name], order) if varies else lacking
        for name, axis, faces, sides, varies in axes
    )
    shape, terms = [axis.cells + 1 for axis in three_axes(grid)], len(z.indices) * len(y.indices) * len(x.indices)
    flat = (z.indices[:, None, None] * shape[1] + y.indices[:, None]) * shape[2] + x.indices
    distinct, slots = np.unique(flat.ravel(), return_inverse=True)
    weights = z.weights[:, None, None] * y.weights[:, None] * x.weights
    # Ghosts are filled along x, then y, then z, so each axis interpolates what the walls of those before it added.
    offsets = functools.reduce(lambda before, then: then.offsets + then.weights.sum(axis=0) * before, (y, z), x.offsets)
    cells = np.stack(np.unravel_index(distinct, shape), axis=1)
    return Weights(cells, slots.reshape(terms, count), weights.reshape(terms, count), offsets)


def additions(kind: FieldType, weights: Weights) -> Taps:
    """The transpose of the interpolation. Points that share an entry add to it in the order of their rows."""
    points, terms = np.nonzero(weights.weights.T)
    cells = weights.cells[weights.slots[terms, points]]
    return Taps(kind, ADD_TO, cells, points, weights.weights[terms, points], len(weights.offsets))


def _along(axis: Axis, faces: bool, sides: tuple[Condition, ...], points: Floats, order: int) -> _Along:
    places, depth = axis.faces if faces else axis.centres, order // 2 + 1
    line = _wrapped(places, axis.length, depth) if axis.periodic else _mirrored(places, axis, faces, sides, depth)
    size = len(line.places)
    terms, at = min(order, size), np.interp(points, line.places, np.arange(size) - line.first)
    low = np.floor(at).astype(np.int64)
    window = np.clip(low + line.first + 1 - order // 2, 0, size - terms) + np.arange(terms)[:, None]
    if order == 2 or axis.uniform:  # in units of the gap between entries, which is exact
        beyond = points - np.clip(points, line.places[0], line.places[-1])  # past the last entry before a varying wall
        gaps = line.places[window[-1]] - line.places[window[0]] if terms > 1 else 1.0
        weights = _lagrange(window - line.first - low, at - low + beyond * (terms - 1) / gaps)
    else:
        weights = _lagrange(line.places[window], points)
    offsets, weights = (weights * line.offsets[window]).sum(axis=0), weights * line.signs[window]
    # An entry of no weight is not read, for it may be NaN: the heaviest stands in.
    heaviest = np.take_along_axis(window, abs(weights).argmax(axis=0)[None], axis=0)
    return _Along(line.indices[np.where(weights == 0, heaviest, window)], weights, offsets)


def _lagrange(nodes: NDArray[np.int64 | np.float64], at: Floats) -> Floats:
    weights = np.ones(nodes.shape)
    for term, node in enumerate(nodes):
        for other in np.delete(nodes, term, axis=0):
            weights[term] *= (at - other) / (node - other)
    return weights


def _wrapped(places: Floats, length: float, depth: int) -> _Line:
    turns, index = np.divmod(np.arange(-depth, len(places) + depth), len(places))
    return _Line(places[index] + turns * length, index, np.ones(len(index)), np.zeros(len(index)), depth)


def _mirrored(places: Floats, axis: Axis, faces: bool, sides: tuple[Condition, ...], depth: int) -> _Line:
    """The ghosts that stencils see, and none beyond a wall that varies. On a short axis a ghost may mirror another."""
    count, levels = len(places), [None if callable(level) else level for level in map(given_by, sides)]
    before, after = (0 if level is None else depth for level in levels)
    size = before + count + after
    line = _Line(np.pad(places, (before, after)), np.arange(size) - before, np.ones(size), np.zeros(size), before)
    ends = zip(sides, levels, axis.bounds, (before, before + count - 1), (-1, 1), strict=True)
    walls = [(side, level, wall, end, outward) for side, level, wall, end, outward in ends if level is not None]
    for side, level, _, end, _ in walls:
        if faces and isinstance(side, Value):  # the wall holds its own face
            line.signs[end], line.offsets[end] = 0.0, level
    start, stop = before, before + count
    for layer in range(1, depth + 1):
        for side, level, wall, end, outward in walls:
            ghost, source = end + outward * layer, end - outward * (layer - 1 + faces)
            if not 0 <= source < size:
                continue
            sign = -1.0 if isinstance(side, Value) else 1.0
            added = 2 * level * (1.0 if isinstance(side, Value) else wall - line.places[source])
            line.places[ghost], line.indices[ghost] = 2 * wall - line.places[source], line.indices[source]
            line.signs[ghost], line.offsets[ghost] = sign * line.signs[source], sign * line.offsets[source] + added
            start, stop = min(start, ghost), max(stop, ghost + 1)
    made = slice(start, stop)
    return _Line(line.places[made], line.indices[made], line.signs[made], line.offsets[made], before - start)
