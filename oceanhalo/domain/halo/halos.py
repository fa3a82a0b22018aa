"""The halo's two verbs, for all that is not a stencil. A stencil's pass does its own exchange."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.compiler.reach import whole_halo
from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo import mirror
from oceanhalo.domain.halo.exchange import Need
from oceanhalo.domain.halo.folding import Seams
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.domain.storage import Shape, StoredField, owned_box
from oceanhalo.errors import InputError
from oceanhalo.grid.box import AXES, ZERO, Index, largest, replaced, times
from oceanhalo.grid.grid import three_axes
from oceanhalo.stencils.graph import FieldType


class Halos:
    """A domain's plain exchanges. Every method is collective."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.in_flight: set[str] = set()
        """The fields of the `Domain.exchanging` blocks that are open."""
        self._passes: dict[Any, Pass] = {}
        self._seams: dict[Any, Seams] = {}

    def fill(self, fields: Sequence[StoredField], depth: Index) -> None:
        """Copy the owners' values into the ghosts, as deep as this, corners and walls included."""
        for field in fields:
            if field.kind.constant:
                self.fill_once(field, times(depth, field.kind.varies))
        if changing := [field for field in fields if not field.kind.constant]:
            self.exchange(changing, [depth] * len(changing)).run(addresses_of(changing))

    def fold(self, sums: Array, stagger: Index) -> None:
        """The reverse of `fill`: add one layer of ghosts to their owners. `sums` has the tile's trailing axes.

        Each axis passes on the others' ghosts too, which takes a corner to its owner in two or three hops.
        """
        for number, name in enumerate(self.context.grid.axes):
            axis = AXES.index(name)
            if (key := (axis, sums.dtype)) not in self._seams:
                self._seams[key] = Seams(self.context, axis, sums, 2 - number)
            self._seams[key].fold(sums, bool(stagger[axis]))

    def exchange(self, fields: Sequence[StoredField], depths: Sequence[Index]) -> Pass:
        """The pass that fills these fields' ghosts. It is kept for the next time."""
        key = tuple((field.kind, field.buffer.shape, depth) for field, depth in zip(fields, depths, strict=True))
        if key not in self._passes:
            self._passes[key] = self._new_pass(key)
        return self._passes[key]

    def fill_once(self, field: StoredField, depth: Index) -> None:
        """For a field that is constant or has just been set. It does nothing if the ghosts are that deep already."""
        if field.filled is not None and largest(depth, field.filled) == field.filled:
            return
        depth = largest(depth, field.filled or ZERO)
        if field.kind.one_axis:
            _fill_line(self.context, field, depth)
        elif any(depth) or any(field.kind.stagger):
            exchange = self._new_pass([(field.kind, field.buffer.shape, depth)])
            with self.context.calling():
                exchange.run(addresses_of([field]))
            self.context.device.synchronize()  # its buffers are about to go
        field.filled = depth

    def fill_constants(self, fields: Sequence[StoredField], depths: Mapping[FieldType, Index]) -> None:
        """Those of the fields that have a depth, in an order that all ranks share."""
        for field in sorted((each for each in fields if each.kind in depths), key=lambda each: each.kind.name):
            self.fill_once(field, depths[field.kind])

    def require_idle(self) -> None:
        if self.in_flight:
            raise InputError(
                f"Stencils cannot run while {', '.join(sorted(self.in_flight))} is being exchanged. "
                "They do their own exchange: move this out of the `with domain.exchanging` block."
            )

    def _new_pass(self, fields: Sequence[tuple[FieldType, Shape, Index]]) -> Pass:
        needs = [
            Need(kind, slot, shape, whole_halo(times(depth, self.context.layout.seams)), depth)
            for slot, (kind, shape, depth) in enumerate(fields)
        ]
        what = f"the exchange of {', '.join(need.kind.name for need in needs)}"
        with self.context.comm.busy("compiling"):
            return Pass(self.context, needs, len(needs), what)


def addresses_of(fields: Sequence[StoredField]) -> tuple[int, ...]:
    return tuple([field.buffer.address for field in fields])


def _fill_line(context: Context, field: StoredField, depth: Index) -> None:
    assert field.line is not None
    values, kind, axis = field.line, field.kind, field.kind.varies.index(1)
    box = owned_box(context.tile, kind).grown(depth)
    wanted = np.arange(box.lo[axis], box.hi[axis]) + context.tile.box.lo[axis]
    line = three_axes(context.grid)[axis]
    if line.periodic:
        values = values[wanted % line.cells]
    else:
        padded = np.empty(len(values) + 2 * depth[axis], values.dtype)
        for lo, hi, shift, edit in mirror.images(line, bool(kind.stagger[axis]), kind.walls[axis], depth[axis]):
            padded[depth[axis] + shift + lo : depth[axis] + shift + hi] = mirror.edited(values[lo:hi], edit)
        values = padded[wanted + depth[axis]]
    context.device.write(field.buffer.view(box), values.reshape(replaced((1, 1, 1), axis, -1)))
