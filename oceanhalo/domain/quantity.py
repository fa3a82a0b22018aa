"""Reading values back: gathering, and reductions that give the same bits on any layout."""

import contextlib
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices import host, summary
from oceanhalo.domain.context import Context
from oceanhalo.domain.storage import Buffer
from oceanhalo.domain.values import visible_shape, whole_shape
from oceanhalo.errors import InputError, SetupError, whole_number
from oceanhalo.grid.box import ZERO, Box, Index, dot, strided_shape
from oceanhalo.grid.layout import Tile
from oceanhalo.stencils.graph import FieldType

SLAB_ENTRIES = 2**18
"""Whole fields pass through the host in slabs of this size, so that no temporary is as large as a tile."""


class Quantity(ABC):
    """Values all over the grid. Every method is collective."""

    _context: Context
    _kind: FieldType

    @abstractmethod
    def _held(self) -> contextlib.AbstractContextManager[Buffer]:
        """A buffer with the present values."""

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
        with self._held() as buffer:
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
        return self._summary(summary.SUM, "sum").sum

    def min(self) -> float:
        """NaN if any entry is."""
        return self._summary(summary.RANGE, "min").range[0]

    def max(self) -> float:
        """NaN if any entry is."""
        return self._summary(summary.RANGE, "max").range[1]

    def _range(self) -> tuple[float, float]:
        return self._summary(summary.RANGE, "range").range

    def checksum(self) -> int:
        """64 bits that depend on every entry and its place, and not on the layout."""
        return self._summary(summary.HASH, "checksum").hashed

    def _owned(self, tile: Tile) -> Box:
        ends = zip(tile.owned(self._kind.stagger).hi, self._kind.varies, strict=True)
        return Box(ZERO, tuple(end if along else 1 for end, along in ends))

    def _counted(self, tile: Tile) -> Box:
        """Many ranks hold the same entries of a one-axis field. The first of them counts."""
        repeats = any(at and not along for at, along in zip(tile.place, self._kind.varies, strict=True))
        return Box(ZERO, ZERO) if repeats else self._owned(tile)

    def _summary(self, mode: int, name: str) -> summary.Summary:
        context, box = self._context, self._counted(self._context.tile)
        _, height, width = whole_shape(context.grid, self._kind)
        strides = (height * width, width, 1)
        with self._held() as buffer:
            context.device.synchronize()  # with NCCL that uses MPI, which a busy block must not
            frame = (mode, *box.shape, *buffer.shape.strides[:2], dot(context.tile.box.lo, strides), *strides[:2])
            with context.comm.busy("a reduction"):
                part = summary.read_table(context.device.summarise(buffer.address, frame))
        return summary.combine(context.comm.allgather(part, f"{name} of {self.name}"))
