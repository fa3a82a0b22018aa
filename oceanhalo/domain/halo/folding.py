"""The moves that transpose the walls: each ghost of an adjoint is added to the entry that it mirrors, and cleared.

Every move goes with that entry, so an entry takes its ghosts in one order, however the cells are cut into pieces.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oceanhalo.compiler.adjoint import Fold
from oceanhalo.devices.work import REPLACE, Move, Place
from oceanhalo.domain.halo.mirror import Image, Mirrors, zeroed_images
from oceanhalo.grid.box import Box, Index, dot, times
from oceanhalo.grid.grid import three_axes
from oceanhalo.grid.walls import Value
from oceanhalo.stencils.graph import FieldType


class _Run(NamedTuple):
    """Along one axis: each entry from lo to hi takes the one at origin + step * its index, times the sign."""

    lo: int
    hi: int
    origin: int = 0
    step: int = 1
    sign: int = 1


class Folder:
    """For one field, of which a stage has computed the entries in `box`, and ghosts as far as `beyond` past walls."""

    def __init__(self, mirrors: Mirrors, kind: FieldType, stored: Box, box: Box, place: Place, beyond: Index) -> None:
        self._mirrors, self._kind, self._beyond = mirrors, kind, beyond
        self._stored, self._box, self._place = stored, box, place
        self._lines = three_axes(mirrors.tile.grid)
        self._walled = [axis for axis in range(3) if kind.varies[axis] and not self._lines[axis].periodic]

    def folds(self, fold: Fold) -> Iterator[Move]:
        """In the order in which they are to be added."""
        per_axis = [[_Run(self._box.lo[a], self._box.hi[a]), *self._mirrored(a, fold)] for a in range(3)]
        for runs in itertools.islice(itertools.product(*per_axis), 1, None):
            lo, hi, origin, step, signs = zip(*runs, strict=True)
            slot, _, strides = self._place
            ghosts = Place(slot, dot(origin, strides), times(step, strides))
            yield Move(Box(lo, hi), ghosts, self._place, adds=float(math.prod(signs)))

    def _mirrored(self, axis: int, fold: Fold) -> Iterator[_Run]:
        """An axis that is shorter than its ghosts are deep is one that is added up, so its end cell may take them."""
        if axis not in self._walled:
            return
        faces, walls = self._kind.stagger[axis], self._mirrors.tile.walls
        first, last = walls.lo[axis], walls.hi[axis] - 1 + faces
        for end, outward, depth, side in zip((first, last), (-1, 1), fold, self._kind.walls[axis], strict=True):
            sign, layers = -1 if isinstance(side, Value) else 1, range(1, depth[axis] + 1)
            owners = [end - outward * (layer - 1 + faces) for layer in layers]
            if len(layers) > self._lines[axis].cells:
                runs = [_Run(end, end + 1, outward * layer) for layer in layers]
            else:
                runs = [_Run(min(owners), max(owners) + 1, end + outward + owners[0], -1, sign)] if owners else []
            for run in runs:
                if (lo := max(run.lo, self._box.lo[axis])) < (hi := min(run.hi, self._box.hi[axis])):
                    yield run._replace(lo=lo, hi=hi)

    def clears(self, ghosts: Index) -> list[Move]:
        """After the folds: zeros as deep as `ghosts` and on the faces that a wall holds; a wrapped row's ends.

        The ghosts that were computed are zero already, since a fold clears those that it takes.
        """
        per_axis = [self._images(axis, ghosts[axis]) for axis in range(3)]
        walls, past = self._mirrors.tile.walls, self._beyond
        computed = self._box.grown(past) & walls.grown(past)
        moves = []
        for images in itertools.product(*per_axis):
            lo, hi, shift, edits = zip(*images, strict=True)
            holds = any(edit.mode == REPLACE and not by for edit, by in zip(edits, shift, strict=True))
            if holds or (target := Box(lo, hi).shifted(shift)) != target & computed:
                moves += self._mirrors.combined([[image] for image in images], self._place, self._place)
        return moves

    def _images(self, axis: int, depth: int) -> list[Image]:
        mirrors, kind, line = self._mirrors, self._kind, self._lines[axis]
        if axis not in self._walled:
            return mirrors.within(kind, axis, depth, self._box, self._stored)
        beyond, thinnest = self._beyond[axis], mirrors.tile.layout.thinnest[axis]
        computed, widest = (beyond, beyond - kind.stagger[axis]), max(1, min(beyond, thinnest))
        near = zeroed_images(line, kind, axis, [range(min(layers, depth)) for layers in computed], widest)
        far = zeroed_images(line, kind, axis, [range(layers, depth) for layers in computed], widest)
        return mirrors.clipped(list(dict.fromkeys(near + far)), axis, self._box, self._stored)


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
