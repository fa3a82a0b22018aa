"""A nest's first state, from its parent's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.ocean import lattice
from oceanhalo.ocean.lattice import Interpolation, Water, moments_of
from oceanhalo.particles.point_weights import Integers
from oceanhalo.stencils.functions import where

_PUDDLE = 0.1
"""The depth in metres under which water on a parent's land is taken for its rain."""
_MOST_PROBES = 257
"""The points along each of the nest's axes at which the parent's cells under it are looked for."""


def not_yet() -> InputError:
    return InputError(
        "A nest takes its parent's state before its first step, which a gradient cannot follow. Call the nest's "
        "stable_step() before the tape or the objective begins."
    )


def take_water(
    core: Any, parent: Grid, read: Callable[[Integers], Water], *, in_rain: bool, even_at_rest: bool
) -> None:
    """Set the surface and the velocity from the parent's water, which `read` gives at some cells. Collective."""
    grid = core.domain.grid
    cells, shape = _cells_under(parent, grid)
    water = _standing(read(cells), shape, _PUDDLE * in_rain)
    wet = water.depth > 0
    if not wet.any() or not (even_at_rest or any(each[wet].any() for each in (water.surface, water.u, water.v))):
        return
    if core.context.tape is not None:
        raise not_yet()
    moments, flat = moments_of(_with_land_at_the_nearest_level(water, shape)), lattice.flat(parent, cells)
    order, lowest = np.argsort(flat), float(water.surface[wet].min())

    def at_nest(pick: Callable[[Water], Floats]) -> Callable[..., Floats]:
        def values(**at: Floats) -> Floats:
            x, y = np.broadcast_arrays(at["x"], at.get("y", 0.0))
            between = Interpolation(parent, lattice.places_in(parent, grid, x.ravel(), y.ravel()))
            needed = order[np.searchsorted(flat, lattice.flat(parent, between.cells), sorter=order)]
            return pick(between(moments[:, needed])).reshape(x.shape)

        return values

    def surface(near_water: Any, nearest: Any, h: Any) -> Any:
        """Where the parent has only land, the nest's own sea takes the nearest level, and its land the lowest."""
        return core.sea_level + where((near_water > 0) | (h > 0), nearest, lowest)

    try:
        near_water = core.domain.field("near_the_parents_water", at_nest(lambda found: np.sign(found.depth)))
        nearest = core.domain.field("the_parents_surface", at_nest(lambda found: found.surface))
        eta = core.domain.derived(surface, near_water=near_water, nearest=nearest)
        core.set({"eta": eta, "u": at_nest(lambda found: found.u), "v": at_nest(lambda found: found.v)})
    finally:
        core.context.domain().forget(["near_the_parents_water", "the_parents_surface"])


def _cells_under(parent: Grid, nest: Grid) -> tuple[Integers, tuple[int, int]]:
    """A block of the parent's cells that covers the nest with a margin, row after row, and its shape."""
    lines = (np.linspace(*axis.bounds, _MOST_PROBES) if axis else np.zeros(1) for axis in (nest.x, nest.y))
    x, y = np.meshgrid(*lines)
    at = lattice.places_in(parent, nest, x.ravel(), y.ravel()).at
    rows, columns = (_span(parent, name, at[name].reshape(x.shape)) for name in "yx")
    cells = np.stack(np.meshgrid([0], rows, columns, indexing="ij"), axis=-1).reshape(-1, 3)
    return cells, (len(rows), len(columns))


def _span(parent: Grid, name: str, at: Floats) -> Integers:
    if (axis := parent.axes.get(name)) is None:
        return np.zeros(1, np.int64)
    if axis.periodic:
        at = np.unwrap(np.unwrap(at, period=axis.length, axis=0), period=axis.length, axis=1)
    turns, within = np.divmod(np.array([at.min(), at.max()]) - axis.bounds[0], axis.length)
    low, high = np.searchsorted(axis.centres, within + axis.bounds[0]) + turns.astype(np.int64) * axis.cells
    if axis.periodic:
        return np.asarray(np.arange(low - 2, min(high + 2, low - 2 + axis.cells)) % axis.cells)
    return np.arange(max(0, low - 2), min(high + 2, axis.cells))


def _standing(water: Water, shape: tuple[int, int], least: float) -> Water:
    """The water without the sheets on land that are thinner than `least`, or than the surface's fall to a neighbour.

    On the nest's own ground their level would fill the hollows.
    """
    from scipy import ndimage  # slow to import

    surface = np.where(water.depth > 0, water.surface, np.inf).reshape(shape)
    fall = water.surface - ndimage.minimum_filter(surface, 3, mode="nearest").ravel()
    on_land = water.surface > water.depth
    return lattice.water_from(
        water.surface, np.where(on_land & (np.maximum(fall, least) > water.depth), 0, water.depth), water.u, water.v
    )


def _with_land_at_the_nearest_level(water: Water, shape: tuple[int, int]) -> Water:
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(
        water.depth.reshape(shape) == 0, return_distances=False, return_indices=True
    )
    return water._replace(surface=water.surface.reshape(shape)[tuple(nearest)].ravel())
