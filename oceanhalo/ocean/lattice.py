"""A parent's water in some of its cells, and its interpolation to a nest's points."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import north_in, system_of, transformed, within_half_a_turn
from oceanhalo.particles.point_weights import Integers

_OUTLINE_POINTS = 16
WALL = 1e4
"""A height in metres that no water reaches."""
_ROUND_OFF = 1e-6
"""The share of a parent's cell by which a nest may reach beyond it."""


class Water(NamedTuple):
    """Arrays [..., cells]. The surface is a height above the nest's sea level. A dry cell's is its bed."""

    surface: Floats
    depth: Floats
    u: Floats
    v: Floats


def water_from(surface: Floats, depth: Floats, u: Floats, v: Floats, dry_depth: float = 0.0) -> Water:
    wet = depth > dry_depth
    return Water(surface, *(np.where(wet, each, 0.0) for each in (depth, u, v)))


def with_fixed_coasts(water: Water) -> Water:
    """ShallowWater's land is a wall however low it is, and so must it be to a nest."""
    return water._replace(surface=np.where(water.depth > 0, water.surface, WALL))


def flat(grid: Grid, cells: Integers) -> Integers:
    """Their places in a flattened array of the grid."""
    return cells[:, 1] * grid.x.cells + cells[:, 2]


def between_faces(cells: Integers, axis: int, faces: int) -> Integers:
    """The low faces of some cells along an axis that has so many, and then their high ones."""
    high = cells.copy()
    high[:, axis] = (high[:, axis] + 1) % faces
    return np.concatenate([cells, high])


def centred(on_faces: Floats) -> Floats:
    """The mean of what was read at `between_faces`."""
    low, high = np.split(on_faces, 2, axis=-1)
    return (low + high) / 2


class Places(NamedTuple):
    """Points in a parent's coordinates, and the angle in radians that turns its vectors into the nest's."""

    at: Mapping[str, Floats]
    turn: Floats | None

    def turned(self, u: Floats, v: Floats) -> tuple[Floats, Floats]:
        if self.turn is None:
            return u, v
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        return cos * u - sin * v, sin * u + cos * v


def differ_in_system(nest: Grid, parent: Grid) -> bool:
    """A plane with no crs is taken to lie in the other's coordinates."""
    systems = system_of(nest), system_of(parent)
    if None in systems and (nest.radius or parent.radius):
        raise InputError(
            "Of the nest and its parent one is on a sphere, and the other on a plane that is not placed on the Earth. "
            'Give the plane a projection, as in oh.Grid(..., crs="EPSG:32617").'
        )
    return None not in systems and systems[0] != systems[1] and not (nest.radius and parent.radius)


def coordinates_in(parent: Grid, nest: Grid, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A nest's points in its parent's coordinates, with longitudes in the parent's own range."""
    if differ_in_system(nest, parent):
        x, y = transformed(str(system_of(nest)), str(system_of(parent)), x, y)
    if parent.radius:
        x = within_half_a_turn(x, sum(parent.x.bounds) / 2)
    return x, y


def places_in(parent: Grid, nest: Grid, x: Floats, y: Floats) -> Places:
    at = dict(zip("xy", coordinates_in(parent, nest, x, y), strict=True))
    if not differ_in_system(nest, parent):
        return Places(at, None)
    return Places(at, north_in(str(system_of(nest)), x, y) - north_in(str(system_of(parent)), at["x"], at["y"]))


def outline_of(grid: Grid) -> tuple[Floats, Floats]:
    """A closed line along a grid's bounds, with enough points to bend in another projection."""
    (west, east), (south, north) = grid.x.bounds, grid.y.bounds if grid.y else (0.0, 0.0)
    along = np.linspace(0, 4, 4 * _OUTLINE_POINTS + 1)
    corners = (west, east, east, west, west), (south, south, north, north, south)
    x, y = (np.interp(along, range(5), each) for each in corners)
    return x, y


def require_within(parent: Grid, nest: Grid) -> None:
    places = places_in(parent, nest, *outline_of(nest))
    for name in "xy":
        ours, theirs = nest.axes.get(name), parent.axes.get(name)
        if (ours is None and theirs is not None and theirs.cells > 1) or (theirs is None and ours and ours.cells > 1):
            raise InputError(f"Of the nest and its parent only one varies along {name}. Give both grids that axis.")
        if ours is None or theirs is None:
            continue
        if ours.periodic and not (theirs.periodic and (theirs.cells == 1 or ours.length == theirs.length)):
            raise InputError(
                f"The nest is periodic along {name}, and its parent is not over that length. Give it sides."
            )
        slack, at = _ROUND_OFF * theirs.widths.min(), places.at[name]
        if not theirs.periodic and not theirs.bounds[0] - slack <= at.min() <= at.max() <= theirs.bounds[1] + slack:
            raise InputError(
                f"The nest reaches outside its parent: it has {name} from {at.min():.10g} to {at.max():.10g}, and the "
                f"parent from {theirs.bounds[0]:.10g} to {theirs.bounds[1]:.10g}. Make the nest smaller, or the parent "
                "larger."
            )


def lies_on_bound(parent: Grid, places: Places, axis: str, high: int) -> bool:
    line = parent.axes.get(axis)
    return bool(line and (abs(places.at[axis] - line.bounds[high]) <= _ROUND_OFF * line.widths.min()).all())


class Interpolation:
    """Linear between the centres of the four cells round each point, with each cell weighted by its depth too.

    So neither land nor a film of rain on it lifts the sea beside it, and a level sea stays level.
    """

    def __init__(self, parent: Grid, places: Places) -> None:
        self._places = places
        (rows, by_row), (columns, by_column) = (_along(parent, name, places.at[name]) for name in "yx")
        distinct, slots = np.unique((rows[:, None] * parent.x.cells + columns).ravel(), return_inverse=True)
        self.cells = np.stack([0 * distinct, *np.divmod(distinct, parent.x.cells)], axis=1)
        """The z, y and x of the parent's cells that are needed."""
        self.slots, self._weights = slots.reshape(4, -1), (by_row[:, None] * by_column).reshape(4, -1)

    def linear(self, values: Floats) -> Floats:
        """From [..., cells] to [..., points], with no regard to depth."""
        sums: Floats = self._weights[0] * values.take(self.slots[0], axis=-1)
        for weights, slots in zip(self._weights[1:], self.slots[1:], strict=True):
            sums += weights * values.take(slots, axis=-1)
        return sums

    def __call__(self, moments: Floats) -> Water:
        """The water at the points, from the `moments_of` that in the cells."""
        plain, depth, *weighted = self.linear(moments)
        surface, u, v = (each / np.maximum(depth, 1e-300) for each in weighted)
        return Water(np.where(depth > 0, surface, plain), depth, *self._places.turned(u, v))


def moments_of(water: Water) -> Floats:
    """The quantities that are interpolated linearly, in time as in space."""
    return np.stack([water.surface, water.depth, *(water.depth * each for each in (water.surface, water.u, water.v))])


def _along(grid: Grid, name: str, at: Floats) -> tuple[Integers, Floats]:
    """The two cells round each point, and their weights. Beyond the outermost centre its cell's value holds."""
    if (axis := grid.axes.get(name)) is None:
        return np.zeros((2, len(at)), np.int64), np.full((2, len(at)), 0.5)
    centres = axis.centres
    if axis.periodic:
        centres, at = np.append(centres, centres[0] + axis.length), centres[0] + (at - centres[0]) % axis.length
    index = np.interp(at, centres, np.arange(len(centres)))
    low = np.floor(index).astype(np.int64)
    return np.stack([low, low + (index > low)]) % axis.cells, np.stack([1 - (index - low), index - low])
