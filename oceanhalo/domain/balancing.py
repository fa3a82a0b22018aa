"""Cutting a domain by weights, which are given as a field's values are."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.arrays import from_gpu
from oceanhalo.domain.context import Context
from oceanhalo.domain.values import source_of
from oceanhalo.errors import InputError
from oceanhalo.grid.balance import Load
from oceanhalo.grid.box import ZERO, Box, Index
from oceanhalo.grid.grid import cell_counts
from oceanhalo.grid.layout import Layout, even_share
from oceanhalo.grid.walls import parse_walls
from oceanhalo.stencils.graph import FieldType

_MOST_BINS = {1: 4096, 2: 256, 3: 48}
"""The most bins of weights along an axis, by the grid's number of axes."""
_THINNEST = 48
"""No tile is made thinner, so that it still holds the halo for several steps."""
_MOST_REACH = 4
"""The reach of a usual stencil. Times the user's `steps_per_exchange`, it gives the halo that a tile must hold."""


def load_of(context: Context, name: str, values: Any, weigh: Callable[[NDArray[Any]], NDArray[Any]]) -> Load:
    """One row of cells stands for each row of bins, so little of a large map is read. Collective."""
    grid, comm, device = context.grid, context.comm, context.device
    counts = [min(cells, _MOST_BINS[len(grid.axes)]) for cells in cell_counts(grid)]
    edges = [np.arange(count + 1) * cells // count for count, cells in zip(counts, cell_counts(grid), strict=True)]
    rows, sums = list(itertools.product(*(itertools.pairwise(each.tolist()) for each in edges[:2]))), []
    kind = FieldType(name, ZERO, context.storage.axes, parse_walls(grid, None), constant=True, one_axis=False)
    with comm.together(f"cutting the grid by {name}"):
        source = source_of(values, grid, kind, functools.partial(from_gpu, device=device))
        for (z0, z1), (y0, y1) in (rows[number] for number in even_share(len(rows), comm.rank, comm.size)):
            z, y = (z0 + z1) // 2, (y0 + y1) // 2
            row = Box((z, y, 0), (z + 1, y + 1, cell_counts(grid)[2]))
            weights = weigh(np.broadcast_to(source(row), row.shape).ravel().astype(np.float64))
            sums.append(np.add.reduceat(weights, edges[2][:-1]) * (z1 - z0) * (y1 - y0))
    gathered = itertools.chain(*comm.allgather(sums, f"cutting the grid by {name}"))
    return Load(np.reshape(list(gathered), counts), edges)


def checked_weights(weights: NDArray[Any]) -> NDArray[Any]:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("weights must be finite, and zero or positive. Give each cell its share of the work.")
    return weights


def cheapest(context: Context, load: Load, choices: Sequence[Index]) -> Layout:
    """The best balanced layout with one of these numbers of tiles along z, y and x. Or the present one, if that is
    as good."""
    thinnest = max(_THINNEST, _MOST_REACH * (context.steps_per_exchange or 0))
    balanced = map(functools.partial(load.balanced, context.grid, thinnest=thinnest), choices)
    return min([context.planned.layout, *balanced], key=load.cost)
