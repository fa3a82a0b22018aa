"""What makes an equation singular: basins whose level nothing fixes, and land, where a cell has no equation at all.

In each such basin the residual's mean cannot be changed, and the solution's is free.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.summary import RANGE, SUM
from oceanhalo.domain.storage import StoredField
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import ZERO, replaced
from oceanhalo.solvers.geometry import Indices
from oceanhalo.solvers.level import Level
from oceanhalo.solvers.regions import components
from oceanhalo.solvers.workspace import along, value_of
from oceanhalo.stencils.expression import Expression, call

_LONGEST_RUN = 256
_DIGITS = 2.0**30
"""Each of a sum's two integers gets up to this much from a cell, so a rank's 2^32 cells fit in 64 bits."""
_SHIFTED = 1 << 6
"""A bit of a cell's `links`. Bits 2 * axis and 2 * axis + 1 are for its low and its high face."""
_BALANCE = "the source's integral must equal the flux through the walls"


class NullSpace(ABC):
    """The part of the level's right side that the operator cannot see goes into `part`."""

    def __init__(self, level: Level, part: StoredField) -> None:
        self.level, self.part, self.space, self.device = level, part, level.space, level.context.device

    @abstractmethod
    def project(self) -> None:
        """Each basin gets its mean by volume, and land its own values."""

    @abstractmethod
    def cause(self) -> str:
        """Why the last projection, of the operator less the source, was not zero."""


class OneBasin(NullSpace):
    """The whole grid is one basin, with no land."""

    def __init__(self, level: Level, part: StoredField, volume: Expression) -> None:
        super().__init__(level, part)
        self._total = self.space.reduction("a mean", (value_of(level.right) * volume, SUM))
        self._volume = self.space.reduction("a volume", (volume, SUM))()[0].sum
        self._mean = 0.0

    def project(self) -> None:
        self._mean = self._total()[0].sum / self._volume
        self.device.copy(self.space.view(self.part), self._mean)

    def cause(self) -> str:
        return (
            f"With no oh.Value on a wall and no shift, {_BALANCE}, but its mean is off by {-self._mean:.6g}. "
            "Correct the source or the walls."
        )


class Basins(NullSpace):
    """Any number of basins, each as runs of cells along x. Sums are in integers, so that their order is free."""

    def __init__(self, level: Level, part: StoredField, volume: Expression) -> None:
        super().__init__(level, part)
        space, right, land = self.space, value_of(level.right), level.diagonal == 0
        self._load = space.stencils("weighing by volume", (level.spare, call("where", land, 0, right * volume)))
        self._range = space.reduction("a mean", (abs(value_of(level.spare)), RANGE))
        self._add_land = space.stencils("land", (part, call("where", land, right, value_of(part))))
        self._on_land = space.reduction("land", (land, SUM), (land & (right != 0), SUM))
        runs, self._basin_of_run, self._count = _floating_runs(level)
        self._runs = self.device.uploaded(runs)
        self._sums, self._numbers = (
            self.device.empty(runs.size, np.int64),
            self.device.empty(len(runs), self.device.dtype),
        )
        space.stencils("a volume", (level.spare, volume))()
        self._volumes, self._means = self._totals(), np.zeros(self._count)
        self.is_empty = not self._count and not self._on_land()[0].sum

    def project(self) -> None:
        self._load()
        self._means, view = self._totals() / self._volumes, self.space.view(self.part)
        self.device.copy(view, 0.0)
        if self._basin_of_run.size:
            self.device.write(self._numbers, self._means[self._basin_of_run])
            self.device.routine("levels", "fill_runs")(self._numbers.size, view, self._runs, self._numbers)
        self._add_land()

    def cause(self) -> str:
        if cells := self._on_land()[1].sum:
            return (
                f"The source is not zero in {cells:,.0f} cell(s) of land, where the shift and the coefficient on every "
                "face are zero. Make it zero there."
            )
        worst = max(sorted(self._means), key=abs)
        return (
            f"A zero coefficient closes off {self._count:,} basin(s) with no oh.Value on a wall and no shift. In each "
            f"{_BALANCE}, but in one its mean is off by {-worst:.6g}."
        )

    def _totals(self) -> Floats:
        """The sum of the spare field over each basin."""
        scale = self.space.normalising(self._range()[0].range[1])
        own = np.zeros((self._count, 2), np.int64)
        if self._basin_of_run.size:
            arguments = (self.space.view(self.level.spare), self._runs, scale, _DIGITS, self._sums)
            self.device.routine("levels", "sum_runs")(self._numbers.size, *arguments)
            np.add.at(own, self._basin_of_run, self.device.read(self._sums).reshape(-1, 2))
        everyone = self.level.context.comm.allgather(own, "the means of basins")
        high, low = np.sum(everyone, axis=0, dtype=object).T
        return np.array((high * int(_DIGITS) + low) / int(_DIGITS) ** 2 / scale, np.float64)


def links(level: Level) -> Expression:
    """For each cell, bits that say which of its faces conduct, and whether it has a shift."""
    bits: Expression = _SHIFTED * (level.shift > 0)
    for axis in level.geometry.axes:
        low = level.conductance(axis)
        bits = bits + (1 << 2 * axis) * (low > 0) + (2 << 2 * axis) * (along(low, axis, 1) > 0)
    return bits


def _floating_runs(level: Level) -> tuple[Indices, Indices, int]:
    """This rank's runs in basins that nothing anchors, as offsets and lengths; their basins; and the count of those."""
    opens, anchored, wet = _faces(level)
    starts = np.ones(wet.shape, bool)
    starts[..., 1:] = ~opens[2][..., 1:] & (wet[..., 1:] | wet[..., :-1])
    starts[..., ::_LONGEST_RUN] = True
    run_of_cell, firsts = starts.cumsum().reshape(wet.shape) - 1, np.flatnonzero(starts)
    inside = []
    for axis in range(3):
        faces, ids = np.moveaxis(opens[axis], axis, 0), np.moveaxis(run_of_cell, axis, 0)
        new = faces[1:] & (ids[1:] != ids[:-1])
        inside.append([ids[:-1][new], ids[1:][new]])
    count, piece_of_run = components(len(firsts), np.hstack(inside))
    floats = np.zeros(count, bool)
    floats[piece_of_run[wet.ravel()[firsts]]] = True
    floats[piece_of_run[run_of_cell[anchored]]] = False
    basin_of_piece, basins = _joined(level, piece_of_run[run_of_cell], opens, floats)
    offsets = np.dot(level.entries(level.spare).strides, np.unravel_index(firsts, wet.shape))
    chosen = basin_of_piece[piece_of_run] >= 0
    runs = np.column_stack([offsets, np.diff(firsts, append=wet.size)])
    return runs[chosen], basin_of_piece[piece_of_run][chosen], basins


def _faces(level: Level) -> tuple[list[NDArray[np.bool_]], NDArray[np.bool_], NDArray[np.bool_]]:
    """For each of this rank's cells: along each axis whether its low face joins it to another cell; whether a wall or
    a shift anchors it; and whether it is no land."""
    level.space.stencils("finding basins", (level.spare, links(level)))()
    bits, box = level.context.device.read(level.space.view(level.spare)).astype(np.uint8), level.context.tile.box
    opens, anchored = [], bits & _SHIFTED > 0
    wet = anchored.copy()
    for axis, line in enumerate(level.geometry.lines):
        sides = []
        for side in range(2):
            faces = np.arange(box.lo[axis], box.hi[axis]).reshape(replaced((1, 1, 1), axis, -1)) + side
            conducts = (bits & 1 << 2 * axis + side > 0) & line.conducts[faces % len(line.gaps)]
            on_wall = (faces % len(line.widths) == 0) & (not line.periodic)
            anchored, wet = anchored | conducts & on_wall, wet | conducts
            sides.append(conducts & ~on_wall)
        opens.append(sides[0])
    return opens, anchored, wet


def _joined(level: Level, pieces: Indices, opens: list[Any], floats: NDArray[np.bool_]) -> tuple[Indices, int]:
    """Join the tiles' connected pieces. Gives each one's basin, or -1 if that does not float, and the basins' count."""
    context, spare = level.context, level.spare
    context.device.write(level.space.view(spare), pieces.astype(context.device.dtype))
    level.space.halos.fill([spare], context.storage.axes)
    seams = [np.empty((0, 3), np.int64)]
    for axis in level.geometry.axes:
        if (peer := context.tile.neighbour(replaced(ZERO, axis, -1))) is not None:
            first = context.tile.cells.with_range(axis, 0, 1)
            theirs = context.device.read(spare.buffer.view(first.with_range(axis, -1, 0)))
            pairs = (each[opens[axis][first.slices]] for each in (pieces[first.slices], theirs))
            seams.append(np.column_stack(np.broadcast_arrays(*pairs, peer)).astype(np.int64))
    everyone = context.comm.allgather((floats, np.unique(np.vstack(seams), axis=0)), "finding basins")
    starts = np.cumsum([0, *(len(each) for each, _ in everyone)])
    edges = [[starts[rank] + at[:, 0], starts[at[:, 2]] + at[:, 1]] for rank, (_, at) in enumerate(everyone)]
    count, whole = components(starts[-1], np.hstack(edges))
    floating = np.ones(count, bool)
    floating[whole[~np.concatenate([each for each, _ in everyone])]] = False
    numbers = np.where(floating, floating.cumsum() - 1, -1)
    return numbers[whole[starts[context.comm.rank] : starts[context.comm.rank + 1]]], int(floating.sum())
