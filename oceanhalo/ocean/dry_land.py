"""Leaving dry land out of Inundation's steps."""

import functools
import math
import operator
from typing import Any

import numpy as np

from oceanhalo.domain import balancing
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import Quantity
from oceanhalo.faces import core_of
from oceanhalo.ocean.finite_volumes import sponge_rate
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.reconstruction import water_of
from oceanhalo.ocean.sea import SeaCore
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.stencils.masks import Masked
from oceanhalo.stencils.stencil import Stencil, taking

_COST_OF_LAND = 0.1
"""Over that of the sea. It is more than skipping takes, since some land floods."""
_FEWEST_CELLS = 2**14
"""On a smaller tile the seams, along which nothing is skipped, take up most of the land."""
_LEAST_GAIN = 1.1


def cut_by_water(domain: Domain, bed: Any, sea_level: float, *, wets_land: bool = False) -> None:
    """Give each rank an equal share of the sea, if the user has left the layout open and nothing depends on it yet.

    Water that falls or pours on land `wets_land`, and who then has the work is not known. Collective.
    """
    context, splits = core_of(domain).context, core_of(domain).splits
    is_large = math.prod(domain.grid.shape) >= _FEWEST_CELLS * domain.ranks
    if domain.ranks == 1 or wets_land or not (splits and is_large and context.can_be_cut_anew()):
        return
    if isinstance(bed, Quantity):  # of another domain, which the model is about to refuse
        return
    load = balancing.load_of(context, "bed", bed, lambda heights: np.where(heights < sea_level, 1, _COST_OF_LAND))
    layout = balancing.cheapest(context, load, splits)
    if load.cost(context.planned.layout) > _LEAST_GAIN * load.cost(layout):
        context.cut_anew(layout)


def masked(core: SeaCore, step: Stencil) -> Stencil:
    """The stencil that a step runs. It promises to leave a cell as it is unless it or a neighbour is `_awake`.

    That does not hold under rain, and is not known of the user's own stencils.
    """
    if core.outside.rain.falls or core.parts.rates:
        return step
    mask = taking(step.parameters.values(), lambda **given: _awake(core.outside, given), "water")
    return Masked(step, mask, promise=1)


def has_water(outside: Surroundings, given: Given) -> Any:
    """Whether a cell has water or a velocity, or lies on an open side."""
    tests = [water_of(given).depth != 0, given["u"] != 0, given["v"] != 0]
    tests += [outside.edges.beside(given, side) for side in outside.edges.sides if outside.edges.is_open(side)]
    return functools.reduce(operator.or_, tests)


def _awake(outside: Surroundings, given: Given) -> Any:
    """The cells from which change can spread. The engine itself adds those of the inflows."""
    cell, tests = water_of(given), [has_water(outside, given)]
    if outside.rain.soaks:  # on such a bed the soil leaves a depth of -0
        tests.append((cell.bed == 0) & (np.copysign(1, cell.bed) < 0))
    if (rate := sponge_rate(outside, given)) is not None:
        tests.append(rate != 0)
    return functools.reduce(operator.or_, tests)
