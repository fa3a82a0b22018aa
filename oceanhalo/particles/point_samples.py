"""A quantity's values at points between steps, where it may be a derived one, which no step stores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oceanhalo.devices.work import Move, Place
from oceanhalo.domain.quantity import Quantity
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Box, Index, plus
from oceanhalo.grid.walls import parse_walls
from oceanhalo.particles.point_weights import Integers, weights_at


class Entries:
    """A quantity's entries at some cells, given as rows of z, y and x. One kernel picks out all of a rank's."""

    def __init__(self, quantity: Quantity, cells: Integers) -> None:
        self._core = core = core_of(quantity)
        device, tile = core.context.device, core.context.tile
        self._count, self._ours = len(cells), np.flatnonzero(core.counted(tile).holds(cells - tile.box.lo))
        self._cells = cells[self._ours] - tile.box.lo
        self._picked, self._bindings = device.allocate(max(1, len(self._ours))), device.bindings(2, 0)
        self._movers: dict[Index, Callable[[], object]] = {}
        """By the strides of the buffer, which change when a stencil needs more ghosts."""

    def __call__(self) -> Floats:
        """On all ranks. Collective."""
        context, values = self._core.context, np.empty(self._count)
        with self._core.reading() as stored:
            if len(self._ours):
                self._bindings.set_addresses((stored.buffer.address, context.device.address(self._picked)))
                self._mover(stored.buffer.shape.strides)()
            own = context.device.read(self._picked)[: len(self._ours)]
        for slots, entries in context.comm.allgather((self._ours, own), f"sampling {self._core.kind.name}"):
            values[slots] = entries
        return values

    def _mover(self, strides: Index) -> Callable[[], object]:
        if strides not in self._movers:
            boxes = (Box(tuple(cell), plus(cell, (1, 1, 1))) for cell in self._cells.tolist())
            moves = [
                Move(box, Place(0, 0, strides), Place(1, at - box.lo[2], (0, 0, 1))) for at, box in enumerate(boxes)
            ]
            self._movers[strides] = self._bindings.mover(moves)
        return self._movers[strides]


class Sampler:
    """Linear along each axis, as a gauge reads. Between a wall and the first entry, that entry's value holds.

    Entries that are NaN, as on land, are left out; with no other, the value is NaN.
    """

    def __init__(self, quantity: Quantity, rows: Floats) -> None:
        grid = core_of(quantity).context.grid
        kind, inside = replace(core_of(quantity).kind, walls=parse_walls(grid, None)), rows.copy()
        for (name, axis), column in zip(grid.axes.items(), inside.T, strict=True):
            if not axis.periodic and name not in quantity.stagger:
                np.clip(column, *axis.centres[[0, -1]], out=column)
        self._weights = weights_at(grid, kind, inside, order=2)
        self._entries = Entries(quantity, self._weights.cells)

    def __call__(self) -> Floats:
        """Collective."""
        values = self._entries()[self._weights.slots]
        weights = np.where(np.isnan(values), 0, self._weights.weights)
        with np.errstate(invalid="ignore"):
            return np.asarray((weights * np.nan_to_num(values)).sum(axis=0) / weights.sum(axis=0))
