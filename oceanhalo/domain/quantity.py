"""Reading values back: gathering, and reductions that give the same bits on any layout."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices import host, summary
from oceanhalo.domain.context import Context
from oceanhalo.domain.keywords import is_entry_in_use
from oceanhalo.domain.reduction import Reduction, Term, summarise
from oceanhalo.domain.storage import Buffer
from oceanhalo.domain.values import visible_shape, whole_shape
from oceanhalo.errors import InputError, SetupError, whole_number
from oceanhalo.grid.box import ZERO, Box, Index, strided_shape
from oceanhalo.grid.layout import Tile
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.stencils.graph import FieldType

SLAB_ENTRIES = 2**18
"""Whole fields pass through the host in slabs of this size, so that no temporary is as large as a tile."""

REDUCTIONS: dict[str, tuple[int, Callable[[summary.Summary], float | int]]] = {
    "sum": (summary.SUM, lambda found: found.sum),
    "min": (summary.RANGE, lambda found: found.range[0]),
    "max": (summary.RANGE, lambda found: found.range[1]),
    "checksum": (summary.HASH, lambda found: found.hashed),
}
"""By the name of its method: what a device must collect, and the answer in that."""


class Quantity(Settled, Unpicklable, ABC):
    """Values all over the grid. Every method is collective."""

    _context: Context
    _kind: FieldType
    _reductions: dict[Any, Reduction]
    """Those that begin with this quantity, ready to run again."""

    @abstractmethod
    def _held(self) -> contextlib.AbstractContextManager[Buffer]:
        """A buffer with the present values."""

    @abstractmethod
    def _term(self) -> Term: ...

    def _fingerprint(self) -> object:
        """What tells it from other quantities, alike on all ranks."""
        return self.name

    def _why_fixed(self, name: str, value: Any) -> str | None:
        if name in ("value", "values"):
            return "Change a field with set(), or through its interior."
        return "Give it to domain.field as the field is made." if name in ("walls", "halo", "along") else None

    @property
    def name(self) -> str:
        return self._kind.name

    @property
    def stagger(self) -> str:
        return "".join(name for name, faces in zip("xyz", self._kind.stagger[::-1], strict=True) if faces)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the whole grid's array: [z, y, x]."""
        return visible_shape(whole_shape(self._context.grid, self._kind), self._kind)

    def gather(self, *, stride: int = 1) -> NDArray[Any] | None:
        """The whole array on rank 0, and None elsewhere. With a stride, every so many entries along each axis."""
        context, comm, what = self._context, self._context.comm, f"gather of {self.name}"
        shape = strided_shape(whole_shape(context.grid, self._kind), whole_number("stride", stride))
        with context.turn, context.calling(self._fingerprint(), shape), self._held() as buffer:
            whole = None
            with comm.together(what):
                if comm.rank == 0:
                    whole = self._empty_whole(shape)
            for rank in range(comm.size) if comm.rank == 0 else [comm.rank]:
                for slab in self._strided_box(context.layout.tile(rank), stride).slabs(SLAB_ENTRIES):
                    if not slab.size:
                        continue
                    if rank == comm.rank:
                        values = self._read_strided(buffer, slab, stride)
                    else:
                        comm.receive(values := np.empty(slab.shape, context.device.dtype), rank, what)
                    if whole is None:
                        comm.send(values, 0, what)
                    else:
                        whole[slab.slices] = values
        return None if whole is None else whole.reshape(visible_shape(shape, self._kind))

    def plot(self, path: str | os.PathLike[str] | None = None, *, slice: str | None = None) -> Any:
        """A matplotlib figure on rank 0, and None elsewhere. In 3-D it shows the middle, or a slice such as "z=5"."""
        from oceanhalo.output import live  # matplotlib is slow to import

        return live.plot(self, None if path is None else Path(path), slice)

    def _refuse_as_array(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"{self.name} is split over the ranks, and is no array. Read it with gather(), change a field with set() "
            "or through its interior, and compute with domain.derived. Fields reach a stencil as its parameters."
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Only as an object, as in an array of fields for a stencil."""
        if not (is_entry_in_use(self) if dtype is None else np.dtype(dtype) == object):
            raise InputError(
                f"{self.name} is split over the ranks, and is no array. Use gather() for the whole of it on rank 0, or "
                "interior for this rank's part."
            )
        holder = np.empty((), object)
        holder.fill(self)
        return holder

    # Otherwise NumPy takes it for one object, and np.save writes a file with no numbers in it.
    __getitem__ = __setitem__ = __array_function__ = __array_ufunc__ = _refuse_as_array

    def _strided_box(self, tile: Tile, stride: int) -> Box:
        """A tile's part of the array of every stride-th entry, counted from the grid's first."""
        owned = self._counted(tile).shifted(tile.box.lo)
        return Box(strided_shape(owned.lo, stride), strided_shape(owned.hi, stride))

    def _read_strided(self, buffer: Buffer, box: Box, stride: int) -> NDArray[Any]:
        entries = Box(tuple(stride * at for at in box.lo), tuple(stride * (at - 1) + 1 for at in box.hi))
        view = buffer.view(entries.relative_to(self._context.tile.box.lo))
        return self._context.device.read(view[::stride, ::stride, ::stride])

    def _empty_whole(self, shape: Index) -> NDArray[Any]:
        dtype = self._context.device.dtype
        needed = Box(ZERO, shape).size * dtype.itemsize
        if needed > 2**26 and needed > host.free_bytes():
            raise SetupError(
                f"The whole of {self.name} takes {needed / 2**30:.3g} GiB, more than rank 0 has free. "
                "Work on each rank's .interior, or use .sum(), .min() and .max()."
            )
        return np.empty(shape, dtype)

    def sum(self) -> float:
        """The exact sum of all entries, rounded once to float64."""
        return float(self._reduced("sum"))

    def min(self) -> float:
        """NaN if any entry is."""
        return float(self._reduced("min"))

    def max(self) -> float:
        """NaN if any entry is."""
        return float(self._reduced("max"))

    def _range(self) -> tuple[float, float]:
        return ranges({self.name: self})[self.name]

    def checksum(self) -> int:
        """64 bits that depend on every entry and its place, and not on the layout."""
        return int(self._reduced("checksum"))

    def _owned(self, tile: Tile) -> Box:
        ends = zip(tile.owned(self._kind.stagger).hi, self._kind.varies, strict=True)
        return Box(ZERO, tuple(end if along else 1 for end, along in ends))

    def _counted(self, tile: Tile) -> Box:
        """Many ranks hold the same entries of a one-axis field. The first of them counts."""
        repeats = any(at and not along for at, along in zip(tile.place, self._kind.varies, strict=True))
        return Box(ZERO, ZERO) if repeats else self._owned(tile)

    def _reduced(self, name: str) -> Any:
        return reduced([(self, name)])[0]


def reduced(wanted: Sequence[tuple[Quantity, str]]) -> list[Any]:
    """For quantities of one domain, each with the name of a reduction. Collective."""
    if not wanted:
        return []
    first = wanted[0][0]
    context, what = first._context, ", ".join([f"{name} of {quantity.name}" for quantity, name in wanted])
    with context.turn:
        terms, modes = [quantity._term() for quantity, _ in wanted], [REDUCTIONS[name][0] for _, name in wanted]
        with context.calling(*[quantity._fingerprint() for quantity, _ in wanted if context.comm.size > 1]):
            summaries = summarise(context, first._reductions, terms, modes, what)
    return [REDUCTIONS[name][1](each) for (_, name), each in zip(wanted, summaries, strict=True)]


def ranges(quantities: Mapping[str, Quantity]) -> dict[str, tuple[float, float]]:
    """Collective."""
    ends = reduced([(quantity, end) for quantity in quantities.values() for end in ("min", "max")])
    return dict(zip(quantities, zip(ends[::2], ends[1::2], strict=True), strict=True))


def checksums(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    """Collective."""
    return dict(zip(quantities, reduced([(quantity, "checksum") for quantity in quantities.values()]), strict=True))
