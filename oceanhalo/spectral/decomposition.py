"""Which box of the array each rank holds at each stage of a transform. Pure geometry, on three axes."""

from collections.abc import Sequence
from typing import NamedTuple

from oceanhalo.grid.box import Box, Index
from oceanhalo.grid.layout import even_share, splits

DECOMPOSITIONS = ("auto", "slabs", "pencils")
Boxes = Sequence[Box]
"""A box for each rank. Some may be empty."""


class Decomposition(NamedTuple):
    """x, y and z are transformed in that order on every layout, which on a CPU gives the same bits on all of them.

    Not so on a GPU: the layout sets the size of a batch, by which cuFFT picks its algorithm, and so its rounding.
    """

    cuts: tuple[int, int]
    """The ranks along z and y while x is whole. With one along y these are slabs."""
    real: Boxes
    stages: Sequence[Boxes]
    """The boxes of the half spectrum with x whole, then y whole, then z whole. It stays in the last."""


def decompose(shape: Index, layout: Index, decomposition: str) -> Decomposition:
    first, second = cuts = _cuts(shape, layout, decomposition)
    half = (shape[0], shape[1], shape[2] // 2 + 1)
    places = [divmod(rank, second) for rank in range(first * second)]

    def boxes(size: Index, axes: tuple[int, int]) -> Boxes:
        return [_box(size, dict(zip(axes, zip(place, cuts, strict=True), strict=True))) for place in places]

    stages = [boxes(half, (0, 1)), boxes(half, (0, 2))]
    return Decomposition(cuts, boxes(shape, (0, 1)), [*stages, boxes(half, (1, 2)) if shape[0] > 1 else stages[1]])


def _box(size: Index, cut: dict[int, tuple[int, int]]) -> Box:
    """Cut as a Layout cuts, so that tiles that are pencils already stay where they are."""
    parts = [even_share(length, *cut.get(axis, (0, 1))) for axis, length in enumerate(size)]
    return Box(tuple(part.start for part in parts), tuple(part.stop for part in parts))


def _cuts(shape: Index, layout: Index, decomposition: str) -> tuple[int, int]:
    ranks = layout[0] * layout[1] * layout[2]
    if shape[0] == 1:
        return 1, ranks
    if decomposition == "slabs":
        return ranks, 1
    if layout[2] == 1 and (layout[1] > 1 or (decomposition == "auto" and ranks <= shape[1])):
        return layout[0], layout[1]
    if decomposition == "auto" and ranks <= min(shape[:2]):
        return ranks, 1
    along_z, along_y = min(splits(ranks, 2), key=lambda cuts: (-_busy(shape, *cuts), max(cuts)))
    return along_z, along_y


def _busy(shape: Index, first: int, second: int) -> int:
    """The ranks that have a box at every stage."""
    return min(first, shape[0], shape[1]) * min(second, shape[1], shape[2] // 2 + 1)
