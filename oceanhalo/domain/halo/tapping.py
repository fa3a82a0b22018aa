"""Which of a step's taps fall to a tile: its own entries, and those in its halo that it computes too."""

import itertools

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.taps import Taps
from oceanhalo.devices.work import TapTable
from oceanhalo.domain.storage import owned_box
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import three_axes
from oceanhalo.grid.layout import Tile


def owned_rows(tile: Tile, taps: Taps) -> NDArray[np.intp]:
    """The rows of `taps.cells` that a tile owns."""
    return np.flatnonzero(owned_box(tile, taps.kind).holds(taps.cells - tile.origin(taps.kind.varies)))


def read_table(tile: Tile, taps: Taps, first_column: int) -> TapTable:
    """The tile's own entries, which go to consecutive columns."""
    rows = owned_rows(tile, taps)
    return TapTable(
        taps.cells[rows] - tile.origin(taps.kind.varies), first_column + np.arange(len(rows)), np.ones(len(rows))
    )


def write_table(tile: Tile, taps: Taps, entries: Box) -> TapTable:
    """The rows whose cells lie in a box, be it a whole turn of a periodic axis away. Each cell's keep their order."""
    turns = [(0, -axis.cells, axis.cells) if axis.periodic else (0,) for axis in three_axes(tile.grid)]
    images = [taps.cells - tile.origin(taps.kind.varies) + turn for turn in itertools.product(*turns)]
    table = TapTable(np.concatenate(images), np.tile(taps.columns, len(images)), np.tile(taps.weights, len(images)))
    return table.within(entries)
