"""Work for a device, as plain data. Buffers are named by slot, so that one plan serves as they rotate."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.grid.box import ZERO, Box, Index
from oceanhalo.grid.layout import Tile

KEEP, ADD, SUBTRACT_FROM, REPLACE = range(4)
MOVE_WORDS = 20


class Place(NamedTuple):
    """The entry for an index is at the slot's address + origin + index . strides."""

    slot: int
    origin: int
    strides: Index


class Edit(NamedTuple):
    """What a wall does to a value on its way: v, v + number, number - v, or number."""

    mode: int = KEEP
    number: float = 0.0


class Move(NamedTuple):
    """Copy a box, with a wall's edit for each axis (x is applied first). This packs, unpacks and fills walls."""

    box: Box
    source: Place
    target: Place
    edits: tuple[Edit, ...] = (Edit(), Edit(), Edit())


class Stage(NamedTuple):
    """One kernel's run. Each cell that it computes is then passed to the wall ghosts that mirror it."""

    kernel: Kernel
    slots: tuple[int, ...]
    first_scalar: int
    lag: Index
    moves: list[Move]


class Sweep(NamedTuple):
    """Stages in turn, over some pieces in turn. A piece has a box of cells for each stage."""

    stages: Sequence[Stage]
    pieces: Sequence[Sequence[Box]]
    tile: Tile
    strides: Index
    stored: Box
    """The indices that the buffers have."""


Poll = Callable[[], bool]
"""Lets messages move, and says whether all have arrived."""


def encode(moves: Sequence[Move], order: Callable[[Index], Index] = tuple) -> NDArray[np.int64]:
    """Moves as the rows of integers that both devices' kernels read.

    0-2 lo, 3-5 hi; 6-9 the source's slot, origin and two strides; 10-13 the target's; 14-16 the edits' modes
    in the order of use, and 17-19 their numbers as float64.
    """
    table = np.zeros((len(moves), MOVE_WORDS), np.int64)
    for row, (box, source, target, edits) in zip(table, moves, strict=True):
        places = [word for at in (source, target) for word in (at.slot, at.origin, *order(at.strides)[:2])]
        row[:17] = [*order(box.lo), *order(box.hi), *places, *(edit.mode for edit in edits[::-1])]
        row[17:].view(np.float64)[:] = [edit.number for edit in edits[::-1]]
    return table


def batches(shape: Index, whole: Sequence[int], most: int) -> list[tuple[slice, ...]]:
    """Cut an array into parts of about `most` entries that keep some axes whole."""
    others = tuple(1 if axis in whole else length for axis, length in enumerate(shape))
    parts = Box(ZERO, others).slabs(max(1, most // math.prod(shape[axis] for axis in whole)))
    return [tuple(slice(None) if axis in whole else cut for axis, cut in enumerate(part.slices)) for part in parts]
