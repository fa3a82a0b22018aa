"""A named array, split over the ranks."""

import contextlib
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.reach import whole_halo
from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context, in_turn
from oceanhalo.domain.halo import mirror
from oceanhalo.domain.halo.exchange import Need
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.domain.quantity import SLAB_ENTRIES, Quantity
from oceanhalo.domain.reduction import Term
from oceanhalo.domain.storage import Buffer
from oceanhalo.domain.values import Source, source_of, whole_shape
from oceanhalo.errors import InputError
from oceanhalo.grid.box import ZERO, Box, Index, largest, replaced, times
from oceanhalo.grid.grid import three_axes
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType


class Field(Quantity):
    """Made by `Domain.field`."""

    def __init__(self, context: Context, kind: FieldType, halo: Index = ZERO, allocate: bool = True) -> None:
        self._context, self._kind, self._halo = context, kind, times(halo, kind.varies)
        if allocate:
            self._buffer = context.storage.new_buffer(kind.varies)
        self._filled: Index | None = None
        """How deep a constant field's ghosts are up to date."""
        self._line: NDArray[Any] | None = None
        """All of a one-axis field, from which any rank fills its own ghosts."""
        self._sets = 0
        self._reductions = {}
        self._value, self._box = graph.field(kind), self._counted(context.tile)
        """For reductions: the field in a graph, and the entries that this rank counts."""

    @property
    def constant(self) -> bool:
        return self._kind.constant

    @property
    def interior(self) -> Array:
        """This rank's entries: a NumPy or CuPy view, valid until the next `apply`."""
        return self._view(self._owned(self._context.tile))

    @interior.setter
    def interior(self, values: Any) -> None:
        self._assign(self.interior, values)

    @property
    def data(self) -> Array:
        """Likewise, with the ghosts that `halo=` asked for on every side."""
        return self._view(self._owned(self._context.tile).grown(self._halo))

    @data.setter
    def data(self, values: Any) -> None:
        self._assign(self.data, values)

    @property
    def region(self) -> tuple[slice, ...]:
        """Where `interior` lies in the whole grid's array."""
        box = self._owned(self._context.tile).shifted(self._context.tile.box.lo)
        return tuple(part for part, along in zip(box.slices, self._kind.varies, strict=True) if along)

    @in_turn
    def set(self, values: Any) -> None:
        """From a number, an array of the whole grid, a function of the axes, or another field. Collective."""
        context = self._context
        if self.name in context.in_flight:
            raise InputError(f"Field {self.name} cannot be set while it is being exchanged.")
        if isinstance(values, Quantity):
            self._copy(values)
        else:
            context.device.synchronize()  # with NCCL that waits on other ranks, which the block below must not
            with context.comm.together(f"setting {self.name}"):
                values = values.copy() if self._buffer.holds(values) else values  # it is written slab by slab
                read = context.device.read if context.device.kind == "gpu" else operator.methodcaller("get")
                self._write(source_of(values, context.grid, self._kind, read))
        self._sets += 1
        self._filled = None
        context.epoch += self.constant
        # Faces on a wall take the wall's value at once, so that what is gathered is what a stencil reads.
        self._fill_ghosts(self._halo if self.constant else ZERO)

    def _assign(self, view: Array, values: Any) -> None:
        """`T.interior += 1` ends in an assignment, and would otherwise fail after it had taken effect."""
        if self.constant:
            raise InputError(f"Field {self.name} is constant. Change it with .set().")
        self._context.device.copy(view, values)

    def _view(self, box: Box) -> Array:
        view = self._buffer.view(box)[tuple(slice(None) if along else 0 for along in self._kind.varies)]
        if self.constant and isinstance(view, np.ndarray):
            view.flags.writeable = False
        elif self.constant:  # CuPy has no read-only views, and a write would never reach the ghosts
            return view.copy()
        return view

    def _held(self) -> contextlib.nullcontext[Buffer]:
        return contextlib.nullcontext(self._buffer)

    def _term(self) -> Term:
        return Term(self._kind, self._value, self._box, [self], {}, None)

    def _write(self, source: Source) -> None:
        context, tile = self._context, self._context.tile
        if self._kind.one_axis:
            whole = Box(ZERO, whole_shape(context.grid, self._kind))
            self._line = np.broadcast_to(source(whole), whole.shape).astype(context.device.dtype).ravel()
            return
        for slab in self._owned(tile).slabs(SLAB_ENTRIES):
            context.device.write(self._buffer.view(slab), source(slab.shifted(tile.box.lo)))

    def _copy(self, other: Quantity) -> None:
        if other._context is not self._context or self._kind.one_axis or other._kind.one_axis:
            raise InputError(f"{self.name} can be set only from a whole field of its own domain. Use gather().")
        if other._kind.stagger != self._kind.stagger:
            raise InputError(
                f"{self.name} has stagger {self.stagger!r} but {other.name} has {other.stagger!r}. "
                "Bring them together with oh.interpolate."
            )
        with other._held() as buffer:
            box = self._owned(self._context.tile)
            self._context.device.copy(self._buffer.view(box), buffer.view(box))

    def _fits(self) -> bool:
        return self._buffer.shape.padding == times(self._context.storage.padding, self._kind.varies)

    def _refit(self) -> None:
        """Move to a buffer with the storage's present padding."""
        if not self._fits():
            old, self._buffer = self._buffer, self._context.storage.new_buffer(self._kind.varies)
            both = old.shape.box & self._buffer.shape.box
            self._context.device.copy(self._buffer.view(both), old.view(both))
            del old
            self._context.device.release()

    def _need(self, slot: int, depth: Index) -> Need:
        return Need(self._kind, slot, self._buffer.shape, whole_halo(times(depth, self._context.layout.seams)), depth)

    def _fill_ghosts(self, depth: Index) -> None:
        """Once, for a field that no step writes. Collective."""
        if self._filled is not None and largest(depth, self._filled) == self._filled:
            return
        depth = largest(depth, self._filled or ZERO)
        if self._kind.one_axis:
            self._fill_line(depth)
        elif any(depth) or any(self._kind.stagger):
            with self._context.comm.busy("compiling"):
                exchange = Pass(self._context, [self._need(0, depth)], 1, f"the exchange of {self.name}")
            with self._context.calling():
                exchange.run((self._buffer.address,))
            self._context.device.synchronize()  # its buffers are about to go
        self._filled = depth

    def _fill_line(self, depth: Index) -> None:
        assert self._line is not None
        context, kind, axis = self._context, self._kind, self._kind.varies.index(1)
        values = self._line
        box = self._owned(context.tile).grown(depth)
        wanted = np.arange(box.lo[axis], box.hi[axis]) + context.tile.box.lo[axis]
        line = three_axes(context.grid)[axis]
        if line.periodic:
            values = values[wanted % line.cells]
        else:
            padded = np.empty(len(values) + 2 * depth[axis], values.dtype)
            for lo, hi, shift, edit in mirror.images(line, bool(kind.stagger[axis]), kind.walls[axis], depth[axis]):
                padded[depth[axis] + shift + lo : depth[axis] + shift + hi] = mirror.edited(values[lo:hi], edit)
            values = padded[wanted + depth[axis]]
        context.device.write(self._buffer.view(box), values.reshape(replaced((1, 1, 1), axis, -1)))

    def __repr__(self) -> str:
        traits = f", stagger={self.stagger!r}" * bool(self.stagger) + ", constant" * self.constant
        return (
            f"<Field {self.name}: {self.shape} {self._context.device.dtype} on the {self._context.device.kind}{traits}>"
        )
