"""A rank's window: the cells of a split tensor that its share of a convolution reads, and which ranks own them."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oceanhalo.errors import InputError
from oceanhalo.grid.box import AXES
from oceanhalo.grid.layout import Tile

Block = tuple[slice, ...]
"""A slice for each of the grid's axes, in the arrays' order."""


class Span(NamedTuple):
    """What a call asks for along one axis."""

    below: int = 0
    above: int = 0
    stride: int = 1
    coarse: int = 1


class _Run(NamedTuple):
    """Consecutive cells along one axis that one tile owns and one window holds. Tiles are given by their place."""

    owner: int
    reader: int
    in_tile: slice
    in_window: slice


class Line:
    """The tiles along one axis, of a tensor that has the cells whose index in the grid is a multiple of `coarse`."""

    def __init__(self, tile: Tile, name: str, span: Span) -> None:
        self._name, self._span, self._periodic = name, span, tile.grid.axes[name].periodic
        self._cuts = _coarsened(tile.layout.cuts[AXES.index(name)], span.coarse)
        self._outputs = _coarsened(self._cuts, span.stride)
        self.place, self.count = tile.place[AXES.index(name)], len(self._cuts) - 1
        self.cells = slice(*self._cuts[self.place : self.place + 2])
        self._require_fit()

    def window(self, place: int) -> range:
        """From the first cell that the tile's first output reads to the last that its last output reads."""
        below, above, stride, _ = self._span
        return range(self._outputs[place] * stride - below, (self._outputs[place + 1] - 1) * stride + above + 1)

    def runs(self, reader: int) -> Iterator[_Run]:
        """A window's cells in order, without those beyond a wall."""
        window, cells = self.window(reader), self._cuts[-1]
        at, end = (window.start, window.stop) if self._periodic else (max(window.start, 0), min(window.stop, cells))
        while at < end:
            cell = at % cells
            owner = bisect.bisect(self._cuts, cell) - 1
            length = min(end - at, self._cuts[owner + 1] - cell)
            yield _Run(owner, reader, _run(cell - self._cuts[owner], length), _run(at - window.start, length))
            at += length

    def lent(self) -> list[_Run]:
        """This tile's cells in every window, its own included."""
        return [run for reader in range(self.count) for run in self.runs(reader) if run.owner == self.place]

    def _require_fit(self) -> None:
        name, (below, above, stride, coarse) = self._name, self._span
        if len(set(self._outputs)) <= self.count:
            raise InputError(
                f"Taking one cell in {coarse * stride} along {name} leaves {self._outputs[-1]} cell(s) for "
                f"{self.count} ranks, and some rank has none. Use fewer ranks along {name}, or more cells."
            )
        if self._periodic and max(below, above) > self._cuts[-1]:
            raise InputError(
                f"A halo of {max(below, above)} would wrap more than once round the {self._cuts[-1]} cell(s) along "
                f"{name}. Use a narrower one."
            )


class Window:
    """The copies that fill this rank's window. Both ends of a message list its blocks in the same order."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.tile_shape = tuple(line.cells.stop - line.cells.start for line in lines)
        self.shape = tuple(len(line.window(line.place)) for line in lines)
        self.borrowed: dict[int, list[Block]] = {}
        """For each rank, this one included: the blocks of the window that it owns."""
        self.lent: dict[int, list[Block]] = {}
        """For each rank, this one included: the blocks of the tile that are in its window."""
        for runs in itertools.product(*(line.runs(line.place) for line in lines)):
            owners, _, _, block = zip(*runs, strict=True)
            self.borrowed.setdefault(_rank(lines, owners), []).append(block)
        for runs in itertools.product(*(line.lent() for line in lines)):
            _, readers, block, _ = zip(*runs, strict=True)
            self.lent.setdefault(_rank(lines, readers), []).append(block)
        self.passes_a_wall = sum(map(cells_in, self.borrowed.values())) < math.prod(self.shape)


def cells_in(blocks: Sequence[Block]) -> int:
    return sum(math.prod(part.stop - part.start for part in block) for block in blocks)


def _coarsened(cuts: Sequence[int], factor: int) -> list[int]:
    """Coarse cell n goes with cell n * factor."""
    return [-(-cut // factor) for cut in cuts]


def _run(start: int, length: int) -> slice:
    return slice(start, start + length)


def _rank(lines: Sequence[Line], places: Sequence[int]) -> int:
    rank = 0
    for line, place in zip(lines, places, strict=True):
        rank = rank * line.count + place
    return rank
