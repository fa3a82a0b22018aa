"""The shape of each level's equations, and which cells merge into the next. All of it follows from the whole grid.

The unknowns are finite volumes. Times its volume, a cell's equation is symmetric:

    the sum over its faces of conductance * (its value - the neighbour's)  +  shift * volume * its value

A conductance is the coefficient times the face's area over the distance that it spans. Beyond an open wall the
neighbour is the cell's own negative, and a closed wall has no conductance.
"""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import Index

Indices = NDArray[np.int64]
VOLUME = 3
"""The number of the shift's term. The conductances' terms have the numbers of their axes."""
_MOST_KEPT = 0.8
"""The largest share of a level's cells that the next one has."""
_SLACK = 1.42
"""Cells up to this much wider than those that must merge do so too. They are coupled at least half as strongly."""


class Picks(NamedTuple):
    """Along one axis, for each entry of a grid: the first and the last of another's entries that go into it."""

    first: Indices
    last: Indices

    @classmethod
    def single(cls, indices: Indices) -> "Picks":
        return cls(indices, indices)

    def summed(self, values: Floats) -> Floats:
        return values[self.first] + np.where(self.last > self.first, values[self.last], 0.0)

    def parents(self) -> "Picks":
        """The way back, for picks that take every entry once."""
        return Picks.single(np.repeat(np.arange(len(self.first)), 1 + self.last - self.first))

    def cuts(self, source_cuts: Sequence[int]) -> tuple[int, ...]:
        """The cuts by which each entry goes to the tile that has its first pick."""
        return (*np.searchsorted(self.first, source_cuts[:-1]).tolist(), len(self.first))


class Line(NamedTuple):
    """The cells along one axis."""

    widths: Floats
    gaps: Floats
    """For each face, the distance between the centres on either side. At a wall, twice that from the wall."""
    periodic: bool = False
    open_walls: tuple[bool, ...] = (False, False)

    @property
    def conducts(self) -> NDArray[np.bool_]:
        """For each face, whether anything can pass it."""
        faces = np.full(len(self.gaps), len(self.widths) > 1)
        if not self.periodic:
            faces[[0, -1]] = self.open_walls
        return faces

    def faces_of(self, cells: Picks) -> Picks:
        """The faces that remain when these cells merge."""
        return Picks.single(np.append(cells.first, len(self.widths))[: len(cells.first) + (not self.periodic)])

    def merged(self, cells: Picks) -> "Line":
        widths = cells.summed(self.widths)
        inside = np.where(cells.last > cells.first, self.gaps[cells.last], 0.0)
        from_first = inside * (self.widths[cells.last] / widths)
        from_last = inside - from_first
        if self.periodic:
            added = np.roll(from_last, 1) + from_first
        else:
            added = np.append(from_first[0], from_last) + np.append(from_first, from_last[-1])
        return self._replace(widths=widths, gaps=self.gaps[self.faces_of(cells).first] + added)


class Geometry(NamedTuple):
    lines: Sequence[Line]
    """For z, y and x. A problem of fewer axes has the last ones, and one closed cell along the others."""
    factors: Mapping[int, Sequence[Floats]]
    """For each term, an array along each axis. Their product is the area over the distance, or the volume."""

    @property
    def shape(self) -> Index:
        return tuple(len(line.widths) for line in self.lines)

    @property
    def axes(self) -> list[int]:
        return [term for term in self.factors if term != VOLUME]

    def picks(self, cells: Sequence[Picks], term: int) -> list[Picks]:
        """The entries of a term that are summed when these cells merge."""
        return [self.lines[axis].faces_of(each) if axis == term else each for axis, each in enumerate(cells)]

    def thinning(self, cells: Sequence[Picks], axis: int) -> Floats:
        """What each remaining face's conductance is multiplied by, since it spans a longer distance."""
        line = self.lines[axis]
        merged = line.merged(cells[axis])
        return line.gaps[line.faces_of(cells[axis]).first] / merged.gaps * merged.conducts

    def merged(self, cells: Sequence[Picks]) -> "Geometry":
        factors = {}
        for term, arrays in self.factors.items():
            factors[term] = [each.summed(array) for each, array in zip(self.picks(cells, term), arrays, strict=True)]
            if term != VOLUME:
                factors[term][term] *= self.thinning(cells, term)
        return Geometry([line.merged(each) for line, each in zip(self.lines, cells, strict=True)], factors)

    def merges(self, stretches: Sequence[float]) -> list[Picks]:
        """The pairs of cells to merge. A width times its axis's stretch says how weakly a cell is coupled along it.

        Smoothing leaves an error smooth only along the strongest couplings, so only the narrowest cells may merge.
        Level by level that makes a stretched or a flat grid even.
        """
        widths = [line.widths * stretch for line, stretch in zip(self.lines, stretches, strict=True)]
        pairs = [each[:-1] + each[1:] for each in widths]

        def shrinks_enough(widest: float) -> bool:
            kept = math.prod(len(_paired(each <= widest).first) for each in pairs)
            return kept <= _MOST_KEPT * math.prod(self.shape)

        choices = np.unique(np.concatenate(pairs))
        widest = choices[bisect.bisect_left(choices, True, key=shrinks_enough)]
        return [_paired(each <= _SLACK * widest) for each in pairs]


def _paired(may_merge: NDArray[np.bool_]) -> Picks:
    """Pair cells off from the start of each stretch in which each may merge with the next."""
    cells = np.arange(len(may_merge) + 1)
    starts = np.maximum.accumulate(np.where(np.append(False, may_merge), 0, cells))
    first = np.flatnonzero((cells - starts) % 2 == 0)
    return Picks(first, np.append(first[1:], len(cells)) - 1)
