"""The moves that transpose the walls: each ghost of an adjoint is added to the entry that it mirrors, and then cleared.

Every move goes with that entry, so an entry takes its ghosts in one order, however the cells are cut into pieces.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from oceanhalo.compiler.adjoint import Fold
from oceanhalo.devices.work import REPLACE, Edit, Move, Place
from oceanhalo.domain.halo.mirror import Image, Mirrors
from oceanhalo.grid.box import Box, Index, dot
from oceanhalo.grid.grid import three_axes
from oceanhalo.grid.walls import Value
from oceanhalo.stencils.graph import FieldType


class Folder:
    """For one field, of which a stage has computed the entries in `box`, and the ghosts next to those."""

    def __init__(self, mirrors: Mirrors, kind: FieldType, fold: Fold, stored: Box, box: Box, place: Place) -> None:
        self._mirrors, self._kind, self._fold = mirrors, kind, fold
        self._stored, self._box, self._place = stored, box, place
        self._lines = three_axes(mirrors.tile.grid)
        self._walled = [axis for axis in range(3) if kind.varies[axis] and not self._lines[axis].periodic]

    def folds(self) -> Iterator[Move]:
        """In the order in which they are to be added."""
        per_axis = [list(self._folded(axis)) for axis in range(3)]
        for choice in itertools.product(*per_axis):
            images, signs = zip(*choice, strict=True)
            lo, hi, shift, _ = zip(*images, strict=True)
            if any(shift):
                ghost = self._place._replace(origin=dot(shift, self._place.strides))
                yield Move(Box(lo, hi), ghost, self._place, adds=float(math.prod(signs)))

    def clears(self, ghosts: Index) -> list[Move]:
        """After the folds: zeros as deep as `ghosts` and on the faces that a wall holds; a wrapped row's ends."""
        per_axis = [
            self._clipped(axis, self._cleared(axis, ghosts[axis]))
            if axis in self._walled
            else self._mirrors.within(self._kind, axis, ghosts[axis], self._box, self._stored)
            for axis in range(3)
        ]
        return self._mirrors.combined(per_axis, self._place, self._place)

    def _folded(self, axis: int) -> Iterator[tuple[Image, int]]:
        """The entries themselves and then each layer of ghosts, with its sign."""
        if axis not in self._walled:
            yield Image(self._box.lo[axis], self._box.hi[axis]), 1
            return
        yield from ((image, 1) for image in self._clipped(axis, [self._free(axis)]))
        for side, condition in enumerate(self._kind.walls[axis]):
            layers = (self._layer(axis, side, layer) for layer in range(1, self._fold[side][axis] + 1))
            yield from ((image, -1 if isinstance(condition, Value) else 1) for image in self._clipped(axis, [*layers]))

    def _cleared(self, axis: int, depth: int) -> list[Image]:
        free, zero = self._free(axis), Edit(REPLACE)
        held = [Image(end, end + 1, 0, zero) for end in (0, self._last(axis)) if not free.lo <= end < free.hi]
        layers = (self._layer(axis, side, layer) for side in (0, 1) for layer in range(1, depth + 1))
        return [free, *held, *(image._replace(edit=zero) for image in layers)]

    def _layer(self, axis: int, side: int, layer: int) -> Image:
        """A layer of ghosts, from the entry that takes it. One that is not folded goes with the deepest that is."""
        end, outward = (self._last(axis), 1) if side else (0, -1)
        deepest = 0 if self._fold.summed[axis] else min(layer, self._fold[side][axis])
        owner = end - outward * (deepest - 1 + self._kind.stagger[axis] if deepest else 0)
        return Image(owner, owner + 1, end + outward * layer - owner)

    def _last(self, axis: int) -> int:
        return self._lines[axis].cells - 1 + self._kind.stagger[axis]

    def _free(self, axis: int) -> Image:
        """The entries that no wall holds."""
        low, high = (self._kind.stagger[axis] and isinstance(side, Value) for side in self._kind.walls[axis])
        return Image(int(low), self._last(axis) + 1 - high)

    def _clipped(self, axis: int, images: Sequence[Image]) -> list[Image]:
        return self._mirrors.clipped(images, axis, self._box, self._stored)


def in_rounds(folds: Sequence[Move]) -> list[list[Move]]:
    """Moves in groups that each may run in any order. Those that add to the same entry keep their order."""
    rounds: list[list[Move]] = []
    for move in folds:
        taken = (n for n, moves in enumerate(rounds) if any(_collide(move, other) for other in moves))
        number = max(taken, default=-1) + 1
        rounds += [[]] * (number == len(rounds))
        rounds[number].append(move)
    return rounds


def _collide(move: Move, other: Move) -> bool:
    return move.target == other.target and (move.box & other.box).size > 0
