"""The moves that fill ghosts beyond walls.

A value is passed to its mirror images by whoever produces it: a kernel, or the unpacking of a message. A corner's
image is made straight from its source, with the edits of x, y and z in turn. So no move reads what another
writes, they need no order, and a wall's ghosts are fresh exactly when the cells that they mirror are.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.devices.work import ADD, KEEP, REPLACE, SUBTRACT_FROM, Edit, Move, Place
from oceanhalo.grid.axis import Axis, positions_along
from oceanhalo.grid.box import ZERO, Box, Index, dot, replaced
from oceanhalo.grid.grid import Grid, three_axes
from oceanhalo.grid.layout import Tile
from oceanhalo.grid.walls import Condition, Value, are_zeroed, functions_in, given_by
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType, Position, Ref


class Image(NamedTuple):
    """Along one axis: entries from lo to hi, edited, go `shift` further on."""

    lo: int
    hi: int
    shift: int = 0
    edit: Edit = Edit()


Tabled = Callable[[FieldType, int, int, Box], list[Image]]
"""The `images` for a field and an axis with a wall that varies, for a depth and the entries that are stored."""


class Mirrors(NamedTuple):
    """A tile's walls. An exchange that is only counted needs no tables."""

    tile: Tile
    tabled: Tabled = lambda *_: []

    def spread(self, kind: FieldType, ghosts: Index, stored: Box, box: Box, source: Place, target: Place) -> list[Move]:
        """Put a box of values in a field, and their images as deep as `ghosts`, as far as it has entries `stored`."""
        return self.combined([self.within(kind, axis, ghosts[axis], box, stored) for axis in range(3)], source, target)

    @staticmethod
    def combined(per_axis: Sequence[Sequence[Image]], source: Place, target: Place) -> list[Move]:
        """A move for each choice of one image along each axis, unless it would change nothing."""
        moves = []
        for images in itertools.product(*per_axis):
            lo, hi, shift, edits = zip(*images, strict=True)
            place = target._replace(origin=target.origin + dot(shift, target.strides))
            if place != source or any(edit.mode != KEEP for edit in edits):
                moves.append(Move(Box(lo, hi), source, place, _at_the_images(edits, shift)))
        return moves

    def within(self, kind: FieldType, axis: int, depth: int, box: Box, stored: Box) -> list[Image]:
        """A box's entries along an axis and their images, in the tile's indices."""
        line = three_axes(self.tile.grid)[axis]
        if not kind.varies[axis] or (line.periodic and not (axis == 2 and self.tile.layout.wraps)):
            return [Image(box.lo[axis], box.hi[axis])]
        if line.periodic:
            found = [
                Image(0, line.cells),
                Image(0, depth, line.cells),
                Image(line.cells - depth, line.cells, -line.cells),
            ]
        elif are_zeroed(kind.walls):
            found = zeroed_images(line, kind, axis, [range(depth)] * 2, self.tile.layout.thinnest[axis])
        elif any(functions_in([kind.walls[axis]])):
            found = self.tabled(kind, axis, depth, stored)
        else:
            found = list(images(line, bool(kind.stagger[axis]), kind.walls[axis], depth))
        return self.clipped(found, axis, box, stored)

    def clipped(self, found: Sequence[Image], axis: int, box: Box, stored: Box) -> list[Image]:
        """The parts of images in the grid's indices that come from a box of the tile's, and go where it has entries."""
        start, kept = self.tile.box.lo[axis], []
        for image in found:
            lo = max(image.lo - start, box.lo[axis], stored.lo[axis] - image.shift)
            hi = min(image.hi - start, box.hi[axis], stored.hi[axis] - image.shift)
            if lo < hi:
                kept.append(image._replace(lo=lo, hi=hi))
        return kept


def _at_the_images(edits: Sequence[Edit], shift: Index) -> tuple[Edit, ...]:
    """An edit of a wall that varies takes its number where the edits before it have moved the value to."""
    return tuple(
        edit._replace(origin=edit.origin + dot((*ZERO[: axis + 1], *shift[axis + 1 :]), edit.strides))
        if edit.table
        else edit
        for axis, edit in enumerate(edits)
    )


def images(
    line: Axis, faces: bool, sides: tuple[Condition, ...], depth: int, numbers: Sequence[Any] = ()
) -> Iterator[Image]:
    """The entries and their mirror images along a whole walled axis, in the grid's indices.

    Where a side has a function, `numbers` has what each side is given: a number, or an array that its edits then have.
    """
    last, numbers = line.cells - 1 + faces, numbers or [given_by(side) for side in sides]
    ends = list(zip(sides, numbers, line.bounds, (0, last), (-1, 1), strict=True))
    held = {end: number for side, number, _, end, _ in ends if faces and isinstance(side, Value)}
    yield Image(int(0 in held), last + (last not in held))
    yield from (Image(end, end + 1, 0, Edit(REPLACE, value)) for end, value in held.items())
    for layer in range(1, depth + 1):
        for side, number, wall, end, outward in ends:
            source = end - outward * (layer - 1 + faces)
            edit = _edit(side, number, wall - float(positions_along(line, source, source + 1, faces)[0]))
            if source in held:  # the ghost mirrors the opposite wall itself
                edit = Edit(REPLACE, edited(np.float64(held[source]), edit))
            yield Image(source, source + 1, end + outward * layer - source, edit)


def zeroed_images(line: Axis, kind: FieldType, axis: int, layers: Sequence[range], widest: int) -> list[Image]:
    """An adjoint's entries, and zeros in these layers beyond the low and the high wall, which count from 0.

    Several layers are one image, of no more than the `widest` entries next to the wall.
    """
    end, found = line.cells + kind.stagger[axis], list(images(line, bool(kind.stagger[axis]), kind.walls[axis], 0))
    for high, own in enumerate(layers):
        for first in own[::widest]:
            count = min(widest, own.stop - first)
            lo, shift = (end - count, first + count) if high else (0, -first - count)
            found.append(Image(lo, lo + count, shift, Edit(REPLACE)))
    return found


def _edit(side: Condition, number: Any, to_wall: float) -> Edit:
    if isinstance(side, Value):
        return Edit(SUBTRACT_FROM, -(0.0 - 2 * number))  # a zero becomes -0, and -0 - v is -v, even for a zero
    return Edit(ADD, 2 * to_wall * number) if np.ndim(number) or number else Edit()


def with_images(
    grid: Grid, ghosts: Mapping[FieldType, Index], march: int, kind: FieldType, value: Ref, ends: Sequence[bool]
) -> Ref:
    """The same rules as a part of a graph, for a step whose results are never stored. Along the march it takes only
    the walls in `ends`, where True is the last."""
    for axis in (2, 1, 0):
        line, plain = three_axes(grid)[axis], value
        if line.periodic or not kind.varies[axis]:
            continue
        for lo, _, shift, edit in images(
            line, bool(kind.stagger[axis]), kind.walls[axis], ghosts.get(kind, ZERO)[axis]
        ):
            target, last = lo + shift, lo + shift > 0
            if (shift or edit.mode != KEEP) and (axis != march or last in ends):
                here = graph.leaf("position", Position(replaced(ZERO, axis, 1), last, target - last * line.cells))
                image = _edited_value(plain.shifted(replaced(ZERO, axis, -shift)), edit)
                value = graph.operation("where", here, image, value)
    return value


def _edited_value(value: Ref, edit: Edit) -> Ref:
    number = graph.number(edit.number)
    return (value, graph.operation("add", value, number), graph.operation("subtract", number, value), number)[edit.mode]


def edited(values: Any, edit: Edit) -> Any:
    """Apply a wall's edit on the host, as the devices' move kernels do."""
    number = values.dtype.type(edit.number)
    return (values, values + number, number - values, number * np.ones_like(values))[edit.mode]
