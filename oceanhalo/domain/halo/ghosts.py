"""The transpose of a plain exchange, for adjoints that are written by hand.

It adds arrays, an axis at a time, and sends the ghosts at seams to their owners. A stencil's adjoint sends none: it
gathers from a halo as any stencil does, and `folding` gives it moves for the walls alone.
"""

from collections.abc import Callable
from typing import Any

from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.halos import Seams
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.grid.box import ZERO, Box, Index, replaced
from oceanhalo.grid.walls import Value


class GhostSums:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._seams: dict[Any, Seams] = {}

    def fold(self, field: StoredField, depth: Index) -> None:
        """Add each ghost to the entry that an exchange would fill it from, and clear the faces that walls hold.

        Each axis passes on the others' ghosts too, which takes a corner to its owner. Collective.
        """
        context, kind = self._context, field.kind
        sums = field.buffer.view(owned_box(context.tile, kind).grown(depth))
        for axis in (each for each in range(3) if kind.varies[each]):
            ends = [side for side in (0, 1) if context.tile.neighbour(replaced(ZERO, axis, 2 * side - 1)) is None]
            walls = [(_layers(sums, axis, side), isinstance(kind.walls[axis][side], Value)) for side in ends]
            for layer, is_odd in walls:
                self._mirror(layer, depth[axis], kind.stagger[axis], is_odd)
            if depth[axis]:
                if (key := (axis, kind, depth)) not in self._seams:
                    self._seams[key] = Seams(context, axis, sums, axis, depth[axis])
                self._seams[key].fold(sums, faces=True)
            for layer in (layer for layer, is_odd in walls if is_odd and kind.stagger[axis]):
                context.device.copy(layer(depth[axis]), 0.0)

    def _mirror(self, layer: Callable[[int], Array], depth: int, faces: int, is_odd: bool) -> None:
        for distance in range(1, depth + 1):
            ghosts = layer(depth - distance)
            if is_odd:
                ghosts *= -1
            self._context.device.add(layer(depth + distance - 1 + faces), ghosts)


def _layers(sums: Array, axis: int, side: int) -> Callable[[int], Array]:
    """Gives each layer by its number from the outermost ghost."""

    def layer(number: int) -> Array:
        at = sums.shape[axis] - 1 - number if side else number
        return sums[Box(ZERO, sums.shape).with_range(axis, at, at + 1).slices]

    return layer
