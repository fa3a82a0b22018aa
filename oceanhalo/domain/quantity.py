"""What fields and derived quantities share: gathering, pictures, and reductions with the same bits on any layout."""

import contextlib
import functools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices import summary
from oceanhalo.domain import pictures
from oceanhalo.domain.gathering import gather_into, require_host_room
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.keywords import is_entry_in_use
from oceanhalo.domain.reduction import Reduction, Term, summarise
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.domain.values import visible_shape, whole_shape
from oceanhalo.errors import InputError, whole_number
from oceanhalo.faces import core_of, in_turn
from oceanhalo.grid.box import ZERO, Box, strided_shape
from oceanhalo.grid.layout import Tile
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.notices import warn_once
from oceanhalo.stencils.expression import is_tracing
from oceanhalo.stencils.graph import FieldType, Ref

REDUCTIONS: dict[str, tuple[int, Callable[[summary.Summary], float | int]]] = {
    "sum": (summary.SUM, lambda found: found.sum),
    "min": (summary.RANGE, lambda found: found.range[0]),
    "max": (summary.RANGE, lambda found: found.range[1]),
    "checksum": (summary.HASH, lambda found: found.hashed),
}
"""For each reduction, by its method's name: what a device must collect, and how to get the answer from that."""


class QuantityCore(ABC):
    kind: FieldType
    value: Ref
    """Its graph, in the fields and in its `scalars`."""
    scalars: Mapping[str, Any]

    def __init__(self, halos: Halos) -> None:
        self.halos, self.context, self.turn = halos, halos.context, halos.context.turn
        self.reductions: dict[Any, Reduction] = {}
        """The compiled reductions that begin with this quantity, ready to run again."""
        self.evaluations: dict[Any, Any] = {}
        """Likewise the programs with which tapes compute it."""

    @abstractmethod
    def reading(self) -> contextlib.AbstractContextManager[StoredField]:
        """The present values, for the length of a block. Collective."""

    @abstractmethod
    def term(self) -> Term:
        """This quantity as a term of a reduction."""

    @abstractmethod
    def kinds_read(self) -> Sequence[FieldType]:
        """The fields that it is made of."""

    @property
    def fills_grid(self) -> bool:
        """Whether it has all the grid's axes, with each entry on one rank alone."""
        return self.kind.varies == self.context.storage.axes and not self.kind.one_axis

    def refresh(self) -> object:
        """Bring `value` up to date."""
        return None

    def captured(self) -> list[Any]:
        """What its function takes from outside itself."""
        return []

    def fingerprint(self) -> object:
        """What tells it from other quantities, alike on all ranks."""
        return self.kind.name

    def uses_working_fields(self) -> bool:
        """Whether its term reads fields that the next such quantity's overwrites."""
        return False

    def counted(self, tile: Tile) -> Box:
        """The entries that a tile adds to the whole. Along an axis that it lacks, only the first tile's count."""
        repeats = any(at and not along for at, along in zip(tile.place, self.kind.varies, strict=True))
        return Box(ZERO, ZERO) if repeats else owned_box(tile, self.kind)

    def strided_box(self, tile: Tile, stride: int) -> Box:
        """A tile's part of the array of every stride-th entry, counted from the grid's first."""
        owned = self.counted(tile).shifted(tile.box.lo)
        return Box(strided_shape(owned.lo, stride), strided_shape(owned.hi, stride))

    def read_strided(self, stored: StoredField, box: Box, stride: int) -> NDArray[Any]:
        """A box of that array, on the host."""
        entries = Box(tuple(stride * at for at in box.lo), tuple(stride * (at - 1) + 1 for at in box.hi))
        view = stored.buffer.view(entries.relative_to(self.context.tile.box.lo))
        return self.context.device.read(view[::stride, ::stride, ::stride])

    def gather(self, stride: int) -> NDArray[Any] | None:
        context, name, whole = self.context, self.kind.name, None
        shape, what = strided_shape(whole_shape(context.grid, self.kind), stride), f"gather of {name}"
        with context.calling(self.fingerprint(), shape), self.reading() as stored:
            with context.comm.together(what):
                if context.comm.rank == 0:
                    remedy = "Work on each rank's .interior, or use .sum(), .min() and .max()."
                    require_host_room(math.prod(shape) * context.device.dtype.itemsize, f"The whole of {name}", remedy)
                    whole = np.empty(shape, context.device.dtype)
            read = functools.partial(self.read_strided, stored, stride=stride)
            gather_into(whole, context.comm, lambda n: self.strided_box(context.layout.tile(n), stride), read, what)
        return None if whole is None else whole.reshape(visible_shape(shape, self.kind))


class Quantity(Settled, Unpicklable):
    """Values all over the grid. Every method is collective."""

    _oh_core: QuantityCore

    @property
    def name(self) -> str:
        """The name by which stencils and output know it."""
        return core_of(self).kind.name.partition("#")[0]

    @property
    def stagger(self) -> str:
        """The axes on whose faces it lies, as `"x"` or `"xy"`, or `""` for centres."""
        return "".join(name for name, faces in zip("xyz", core_of(self).kind.stagger[::-1], strict=True) if faces)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its array on the whole grid, in the order `[z, y, x]` and without the axes that it lacks."""
        core = core_of(self)
        return visible_shape(whole_shape(core.context.grid, core.kind), core.kind)

    @in_turn
    def gather(self, *, stride: int = 1) -> NDArray[Any] | None:
        """Collect the values from all ranks as one NumPy array.

        Args:
            stride: Take only every so many entries along each axis, starting with the first.

        Returns:
            The array, indexed `[z, y, x]`, on rank 0, and None on the other ranks.
        """
        return core_of(self).context.leaving(core_of(self).gather(whole_number("stride", stride)))

    def plot(self, path: str | os.PathLike[str] | None = None, *, slice: str | None = None) -> Any:
        """Draw the values with matplotlib. A large field is thinned first.

        Args:
            path: A `.png`, `.pdf` or `.svg` file to save the figure as, or None to save nothing.
            slice: In three dimensions the plane to show, as `"z=5"`, in the axis's units. By default the middle one.

        Returns:
            The figure on rank 0, and None on the other ranks.
        """
        return pictures.figure(self, path, slice)

    def sum(self) -> float:
        """The exact sum of all entries, rounded once to float64. It is the same on every rank and layout."""
        return core_of(self).context.leaving(float(reduced([(self, "sum")])[0]))

    def min(self) -> float:
        """The least entry, or NaN if any entry is NaN. It is the same on every rank and layout."""
        return core_of(self).context.leaving(float(reduced([(self, "min")])[0]))

    def max(self) -> float:
        """The greatest entry, or NaN if any entry is NaN. It is the same on every rank and layout."""
        return core_of(self).context.leaving(float(reduced([(self, "max")])[0]))

    def checksum(self) -> int:
        """A 64-bit hash of every entry and its place. It is the same on every rank and layout."""
        return int(reduced([(self, "checksum")])[0])

    def __getitem__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"{self.name} is split over the ranks, and is no array. Read it with gather(), change a field with set() "
            "or through its interior, and compute with domain.derived. Fields reach a stencil as its parameters."
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """NumPy may hold it as an object, as in an array of fields for a stencil, but never as numbers."""
        if not (is_entry_in_use(self) if dtype is None else np.dtype(dtype) == object):
            raise InputError(
                f"{self.name} is split over the ranks, and is no array. Use gather() for the whole of it on rank 0, or "
                "interior for this rank's part."
            )
        holder = np.empty((), object)
        holder.fill(self)
        return holder

    # Otherwise NumPy takes it for one object, and np.save writes a file with no numbers in it.
    __setitem__ = __array_function__ = __array_ufunc__ = __getitem__

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        if name in ("value", "values"):
            return "Change a field with set(), or through its interior."
        return "Give it to domain.field as the field is made." if name in ("walls", "halo", "along") else None


def reduced(wanted: Sequence[tuple[Quantity, str]]) -> list[Any]:
    """The results of several reductions, each given as a quantity of one domain and a method's name. Collective."""
    if not wanted:
        return []
    cores, modes = [core_of(quantity) for quantity, _ in wanted], [REDUCTIONS[name][0] for _, name in wanted]
    context, what = cores[0].context, ", ".join([f"{name} of {quantity.name}" for quantity, name in wanted])
    if is_tracing() and not all(core.kind.constant for core in cores) and context.comm.rank == 0:
        warn_once(
            f"a stencil takes the {what} once, as it is traced, and keeps that number at every step. To follow the "
            "field, take it outside at each step, and pass it as a scalar."
        )
    with context.turn:
        if len(cores) > 1 and sum(core.uses_working_fields() for core in dict.fromkeys(cores)) > 1:
            return [reduced([each])[0] for each in wanted]
        found = {core: core.term() for core in dict.fromkeys(cores)}
        terms = [found[core] for core in cores]
        with context.calling(*[core.fingerprint() for core in cores if context.comm.size > 1]):
            summaries = summarise(cores[0].halos, cores[0].reductions, terms, modes, what)
    return [REDUCTIONS[name][1](each) for (_, name), each in zip(wanted, summaries, strict=True)]


def ranges(quantities: Mapping[str, Quantity]) -> dict[str, tuple[float, float]]:
    """Collective."""
    ends = reduced([(quantity, end) for quantity in quantities.values() for end in ("min", "max")])
    return dict(zip(quantities, zip(ends[::2], ends[1::2], strict=True), strict=True))


def checksums(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    """Collective."""
    return dict(zip(quantities, reduced([(quantity, "checksum") for quantity in quantities.values()]), strict=True))
