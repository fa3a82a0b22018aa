"""A named array, split over the ranks."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oceanhalo.devices.arrays import from_gpu
from oceanhalo.devices.device import Array
from oceanhalo.domain.gathering import SLAB_ENTRIES
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.reduction import Term
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.domain.values import source_of, whole_shape
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of, in_turn
from oceanhalo.grid.box import ZERO, Box, Index, times
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType


class FieldCore(QuantityCore):
    def __init__(self, halos: Halos, kind: FieldType, halo: Index, stored: StoredField | None = None) -> None:
        super().__init__(halos)
        self.kind, self.halo = kind, times(halo, kind.varies)
        self.stored = stored or self.context.storage.new_field(kind)
        self.value, self.scalars = graph.field(kind), {}
        self.views = 0
        self.owned = owned_box(self.context.tile, kind)
        self._term = Term(kind, self.value, self.counted(self.context.tile), [self.stored], {}, None)

    def reading(self) -> contextlib.nullcontext[StoredField]:
        return contextlib.nullcontext(self.stored)

    def term(self) -> Term:
        return self._term

    def kinds_read(self) -> Sequence[FieldType]:
        return [self.kind]

    def entries(self) -> Array:
        """The entries that this rank owns, as [z, y, x]. The view is for the package's own use, so no tape is told."""
        return self.stored.buffer.view(self.owned)

    def view(self, box: Box) -> Array:
        """A view of a box of the buffer for the user, without the axes that the field does not vary along."""
        self.views += 1
        if self.context.tape is None:  # a tape may still share a constant's buffer, and would pass its memory on
            self.context.storage.unshare([self.stored])
        elif not self.kind.constant:
            self.context.tape.lend(self)
        view = self.stored.buffer.view(box)[tuple(slice(None) if along else 0 for along in self.kind.varies)]
        if self.kind.constant and isinstance(view, np.ndarray):
            view.flags.writeable = False
        elif self.kind.constant:  # CuPy has no read-only views, and a write would never reach the ghosts
            return view.copy()
        return self.context.leaving(view)

    def assign(self, view: Array, values: Any) -> None:
        """`T.interior += 1` ends in an assignment, and would otherwise fail after it had taken effect."""
        if self.kind.constant:
            raise InputError(f"Field {self.kind.name} is constant. Change it with .set().")
        if self.context.tape is not None:
            raise written_by_hand([self.kind.name])
        self.context.device.copy(view, values)

    def set(self, values: Any) -> None:
        with self.context.storage.writing([self.stored]):
            if isinstance(values, Quantity):
                self.copy(core_of(values))
            else:
                self.write(values)
        self.settle()

    def settle(self) -> None:
        """Faces on a wall take the wall's value at once, so that what is gathered is what a stencil reads."""
        self.halos.fill_once(self.stored, self.halo if self.kind.constant else ZERO)

    def write(self, values: Any) -> None:
        context, tile, stored = self.context, self.context.tile, self.stored
        context.device.synchronize()  # with NCCL that waits on other ranks, which the block below must not
        with context.comm.together(f"setting {self.kind.name}"):
            values = values.copy() if stored.buffer.holds(values) else values  # it is written slab by slab
            source = source_of(values, context.grid, self.kind, functools.partial(from_gpu, device=context.device))
            if self.kind.one_axis:
                whole = Box(ZERO, whole_shape(context.grid, self.kind))
                context.storage.set_line(stored, np.broadcast_to(source(whole), whole.shape))
                return
            for slab in self.owned.slabs(SLAB_ENTRIES):
                context.device.write(stored.buffer.view(slab), source(slab.shifted(tile.box.lo)))

    def copy(self, other: QuantityCore) -> None:
        with other.reading() as source:
            self.context.device.copy(self.entries(), source.buffer.view(self.owned.along(source.kind.varies)))


class Field(Quantity):
    """A named array on a domain's grid, of which each rank holds its own tile. `Domain.field` makes one.

    Every rank must call its methods. It is no NumPy array: read it with `gather` or `interior`, and change it with
    `set` or a stencil.
    """

    _oh_core: FieldCore

    def __init__(self, core: FieldCore) -> None:
        self._oh_core = core

    @property
    def constant(self) -> bool:
        """Whether only `set` can change it."""
        return core_of(self).kind.constant

    @property
    def interior(self) -> Array:
        """This rank's entries without ghosts, as a NumPy, CuPy or dpnp view that is valid until the next `apply`.

        Writing to it changes the field. A constant field's view is read-only, and on a GPU it is a copy.
        """
        return core_of(self).view(core_of(self).owned)

    @interior.setter
    def interior(self, values: Any) -> None:
        core_of(self).assign(self.interior, values)

    @property
    def data(self) -> Array:
        """The same view as `interior`, with the ghosts that `halo` asked for on every side.

        `Domain.exchange` fills those.
        """
        core = core_of(self)
        return core.view(core.owned.grown(core.halo))

    @data.setter
    def data(self, values: Any) -> None:
        core_of(self).assign(self.data, values)

    @property
    def region(self) -> tuple[slice, ...]:
        """The slices of the whole grid's array that this rank's `interior` covers."""
        core = core_of(self)
        box = core.owned.shifted(core.context.tile.box.lo)
        return tuple(part for part, along in zip(box.slices, core.kind.varies, strict=True) if along)

    @in_turn
    def set(self, values: Any) -> None:
        """Give the field new values throughout.

        Args:
            values: A number; an array of the whole grid, of the field's `shape`; a function of any of the axes by name,
                as `lambda x, y: x * y`; a map; `noise`; or a field or derived quantity of the same domain and stagger.
                A function gets arrays of coordinates for a part of the grid at a time, so its value at a point must
                depend on that point alone.
        """
        core = core_of(self)
        if self.name in core.halos.in_flight:
            raise InputError(f"Field {self.name} cannot be set while it is being exchanged.")
        if isinstance(values, Quantity):
            _require_alike(self, values)
        if core.context.tape is None:
            core.set(values)
        else:
            core.context.tape.set(core, core_of(values) if isinstance(values, Quantity) else values)

    def __repr__(self) -> str:
        device = core_of(self).context.device
        traits = f", stagger={self.stagger!r}" * bool(self.stagger) + ", constant" * self.constant
        return f"<Field {self.name}: {self.shape} {device.dtype} on the {device.kind}{traits}>"


def lent_field(halos: Halos, kind: FieldType) -> FieldCore:
    """A field with undefined contents, in memory from the pool if that has any."""
    storage = halos.context.storage
    return FieldCore(halos, kind, ZERO, StoredField(kind, storage.lent(storage.shape(kind.varies))))


@contextlib.contextmanager
def temporary(halos: Halos, kind: FieldType) -> Iterator[FieldCore]:
    """A `lent_field` for the length of the block, whose memory is then used again."""
    core = lent_field(halos, kind)
    try:
        yield core
    finally:
        halos.context.storage.share(core.stored.buffer)


def stored_of(field: Field) -> StoredField:
    return core_of(field).stored


def written_by_hand(names: Sequence[str]) -> InputError:
    return InputError(
        f"{', '.join(names)} was written through its interior or data while a tape was on, and a gradient cannot "
        "follow that. Use a stencil or set(), or give the code's adjoint with oh.with_adjoint."
    )


def _require_alike(field: Field, other: Quantity) -> None:
    ours, theirs = core_of(field), core_of(other)
    if theirs.context is not ours.context or ours.kind.one_axis or theirs.kind.one_axis:
        raise InputError(
            f"{field.name} can be set only from a field of its own domain, if neither has just one axis. Use gather()."
        )
    if times(ours.kind.varies, theirs.kind.varies) != theirs.kind.varies:
        raise InputError(f"{other.name} has an axis that {field.name} lacks. Add its columns up with oh.total.")
    if other.stagger != field.stagger:
        raise InputError(
            f"{field.name} has stagger {field.stagger!r} but {other.name} has {other.stagger!r}. "
            "Bring them together with oh.interpolate."
        )
