"""Cutting a pass's cells into the interior, which needs no message, and the rest."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from oceanhalo.grid.box import Box, Index

Piece = list[Box]
"""A box of cells for each stage."""


class Cut(NamedTuple):
    """The pieces come in the order in which they can run: each needs only those before it."""

    interior: Piece
    rim: list[Piece]
    remainder: Piece | None
    """What lies beyond an interior that stops short."""


class Pieces(NamedTuple):
    """`open_sides` has each axis and sign in which ghosts wait for a message."""

    cells: Box
    whole: Piece
    lags: Sequence[Index]
    open_sides: Collection[tuple[int, int]]
    march: int

    def cut(self, stop: int | None = None) -> Cut:
        """The interior and the rim. The interior stops short of this index along the march, or goes the whole way."""
        interior, rim, remainder = self.whole, list[Piece](), None
        if stop is not None:
            interior, remainder = self._peel(interior, self.march, 1, stop)
        for axis, sign in sorted(self.open_sides):
            if remainder is None or (axis, sign) != (self.march, 1):
                interior, peeled = self._peel(interior, axis, sign, self.cells.hi[axis] if sign > 0 else 0)
                rim.insert(0, peeled)
        return Cut(interior, rim, remainder)

    def legs(self, shares: Sequence[float]) -> Iterator[Cut]:
        """Cuts that stop at about these shares of the way, and at the end. Each has only the interior that is new.

        A rim that lies across the march has whole rows, and is cheap. Where there is no other, one cut is enough.
        """
        shares = shares if any(axis != self.march for axis, _ in self.open_sides) else ()
        length, lag = self.cells.hi[self.march], self.lags[-1][self.march]
        stops = sorted({at for share in shares if (at := max(2 * lag + 1, round(share * length))) < length})
        for start, stop in itertools.pairwise([None, *stops, None]):
            cut = self.cut(stop)
            yield cut if start is None else cut._replace(interior=self._peel(cut.interior, self.march, 1, start)[1])

    def _peel(self, piece: Piece, axis: int, sign: int, edge: int) -> tuple[Piece, Piece]:
        """What stays at least each stage's lag inside an edge, and what does not."""
        cuts = [(box, edge - sign * lag[axis]) for box, lag in zip(piece, self.lags, strict=True)]
        low = [box.clipped(axis, box.lo[axis], cut) for box, cut in cuts]
        high = [box.clipped(axis, cut, box.hi[axis]) for box, cut in cuts]
        return (low, high) if sign > 0 else (high, low)
