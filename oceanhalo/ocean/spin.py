"""The Coriolis parameter f, and what it is when the user gives none."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, finite_number
from oceanhalo.faces import core_of
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import inverse_of, other_radius, parsed_crs, unprojected
from oceanhalo.notices import note_once
from oceanhalo.ocean.cyclone import Cyclone
from oceanhalo.ocean.edges import Edges
from oceanhalo.ocean.holland import EARTH_SPIN
from oceanhalo.ocean.nests import Nest

Spin = float | Callable[..., Any]
"""In 1/s: a number, or a function of y."""
_NOTABLE = 1.0
"""f times a grid's width, in m/s, at which a current of 1 m/s tilts the sea across it by 0.1 m."""


def check_beta(grid: Grid, coriolis: Any, beta: float) -> None:
    if beta and (callable(coriolis) or grid.radius is not None):
        raise InputError("beta is for a plane, with a number as coriolis. Give coriolis as a function of y instead.")


def spin_of(domain: Domain, coriolis: Spin | None, beta: float, edges: Edges, wind: Any) -> Spin:
    """The Coriolis parameter that a model's options give. Collective."""
    check_beta(domain.grid, coriolis, beta)
    if coriolis is None:
        coriolis = 0.0 if beta else _by_default(domain, edges, wind)
    if callable(coriolis):
        return coriolis
    f0 = finite_number("coriolis", coriolis)
    return (lambda y: f0 + beta * y) if beta else f0


def _by_default(domain: Domain, edges: Edges, wind: Any) -> Spin:
    """A plane with no `wind` and no parent does not spin, since released programs rely on that."""
    grid = domain.grid
    if grid.radius is not None:
        return _at_latitude
    nest = next((edge for edge in edges.sides.values() if isinstance(edge, Nest)), None)
    if nest is not None and (inherited := _of_parent(domain, nest)) is not None:
        return inherited
    if (middle := _in_the_middle(grid)) is None:
        if isinstance(wind, Cyclone):
            return float(_at_latitude(np.mean(core_of(wind).track.latitude)))
        if nest is not None and domain.rank == 0:
            note_once("the nest has no Coriolis force, and its parent has one that varies. Give it the same coriolis=")
        return 0.0
    if nest is not None or wind is not None:
        return middle if grid.axes["y"].periodic or grid.axes["y"].cells == 1 else functools.partial(_along_y, grid)
    if abs(middle) * max(np.ptp(axis.bounds) for axis in grid.axes.values()) > _NOTABLE and domain.rank == 0:
        note_once(f"this plane has no Coriolis force. Give coriolis={middle:.3g} for the Earth's there, or 0 for none")
    return 0.0


def _of_parent(domain: Domain, nest: Nest) -> Spin | None:
    """The parent's f. None if it varies, and is not known as a function of the nest's y."""
    if isinstance(path := nest.parent, Path):
        from oceanhalo.ocean.parent_files import ParentFile  # h5py is slow to import

        stored = core_of(domain).comm.on_root(lambda: ParentFile(path).settings, "reading a nest's parent")
        return number if isinstance(number := stored.get("coriolis"), int | float) else None
    parent: Any = core_of(path)
    shares_y = parent.domain.grid.radius is None and parent.domain.grid.crs == domain.grid.crs
    spin: Spin | None = parent.outside.spin if shares_y else None
    return parent.scalar_now("coriolis") if "coriolis" in parent.scalars else spin


def _in_the_middle(grid: Grid) -> float | None:
    """The Earth's f, or None for a plane that is not placed on the Earth."""
    if not grid.crs or grid.y is None or inverse_of(grid.crs) is None or other_radius(parsed_crs(grid.crs)):
        return None
    latitude = unprojected(grid.crs, *(np.mean(grid.axes[axis].bounds) for axis in "xy"))[1]
    return float(_at_latitude(latitude)) if np.isfinite(latitude) else None


def _along_y(grid: Grid, y: Any) -> Any:
    """The Earth's f at the latitudes up the middle of the plane."""
    return _at_latitude(unprojected(str(grid.crs), np.full(np.shape(y), np.mean(grid.axes["x"].bounds)), y)[1])


def _at_latitude(y: Any) -> Any:
    return 2 * EARTH_SPIN * np.sin(np.radians(y))
