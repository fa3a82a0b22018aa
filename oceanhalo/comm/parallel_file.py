"""All ranks write their parts of one array into a file that already has room for it."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm.communicator import Communicator
from oceanhalo.errors import SetupError
from oceanhalo.files import refusal, refusing
from oceanhalo.grid.box import Box, Index, dot
from oceanhalo.notices import switched_on, warn_once

_PIECES = 4
_SLAB_ENTRIES, _RUN_ENTRIES = 2**16, 2**19


class Part(NamedTuple):
    """This rank's box of an array that starts at a byte of the file, and a function that gives any part of that box."""

    offset: int
    shape: Index
    dtype: np.dtype[Any]
    box: Box
    values: Callable[[Box], NDArray[Any]]
    contiguous: bool = False
    """Whether every rank's box is one run of the file, as the rows of a table are."""

    def slabs(self, box: Box) -> Iterator[Box]:
        return (slab for slab in box.slabs(_RUN_ENTRIES if self.contiguous else _SLAB_ENTRIES) if slab.size)

    def pieces(self) -> Iterator[NDArray[Any]]:
        """The box's values in _PIECES arrays of whole rows, in the file's order, so that no tile is copied whole."""
        axis = int(self.box.shape[0] == 1)
        cuts = (self.box.lo[axis] + self.box.shape[axis] * number // _PIECES for number in range(_PIECES + 1))
        for piece in (self.box.with_range(axis, *ends) for ends in itertools.pairwise(cuts)):
            values = np.empty(piece.shape, self.dtype)
            for slab in self.slabs(piece):
                values[slab.relative_to(piece.lo).slices] = self.values(slab)
            yield values

    def byte_of(self, index: Index) -> int:
        return self.offset + dot(index, (self.shape[1] * self.shape[2], self.shape[2], 1)) * self.dtype.itemsize


def word_sum(values: NDArray[Any]) -> int:
    """The sum of an array's 32-bit words: a fast checksum that does not depend on how the array is cut."""
    return int(np.ascontiguousarray(values).reshape(-1).view(np.uint32).sum(dtype=np.uint64))


class ParallelFile:
    """Writes through MPI-IO, or where that fails through rank 0, a slab at a time. Every method is collective.

    Rank 0 calls `require` between opening a file and writing to it. It raises if the file may be another job's.
    """

    def __init__(self, comm: Communicator, require: Callable[[], None] = lambda: None) -> None:
        self._comm, self._require = comm, require
        self._parallel = comm.size > 1 and not comm.broadcast(switched_on("OCEANHALO_NO_MPI_IO"), "opening a file")
        self._sum = 0
        """The `word_sum` of what this rank has written in the present attempt."""

    def write(self, path: Path, part: Part) -> int:
        """Returns the whole array's `word_sum`, when the data is with the file system."""
        comm, what = self._comm, f"writing {path.name}"
        with comm.patient():
            if self._parallel:
                attempt, self._sum = self._in_runs if part.contiguous else self._in_parallel, 0
                failures, sums = zip(*comm.allgather((attempt(path, part), self._sum), what), strict=True)
                if not any(failures):
                    return sum(sums)
                comm.on_root(self._require, what)  # a file that is gone is no fault of MPI-IO's
                self._parallel = False
                if comm.rank == 0:
                    failure = next(filter(None, failures))
                    warn_once(f"MPI-IO does not work on {path.parent} ({failure}), so rank 0 writes for all.")
            self._sum = 0
            refused, total = comm.broadcast((self._through_root(path, part, what), self._sum), what)
            if refused is not None:
                raise refused
            return total

    def sync(self, path: Path) -> None:
        """Get what has been written onto the disks. Each node has a cache of its own."""
        with self._comm.together(f"writing {path.name}"), refusing(path):
            if self._parallel or self._comm.rank == 0:
                with open(path, "r+b") as file:
                    os.fsync(file.fileno())

    def _in_parallel(self, path: Path, part: Part) -> str:
        """Collective writes through a view. Returns why they failed, or an empty string."""
        mpi, box, short = self._comm.mpi, part.box, False
        entry = mpi.FLOAT if part.dtype.itemsize == 4 else mpi.DOUBLE
        # Counted in rows, which keeps the count within 32 bits. MPI has no empty subarray.
        row = entry.Create_contiguous(max(1, box.shape[2])).Commit()
        view = (entry.Create_subarray(part.shape, box.shape, box.lo) if box.size else entry.Dup()).Commit()
        self._comm.barrier(f"writing {path.name}")
        try:
            file = mpi.File.Open(self._comm.comm, str(path), mpi.MODE_WRONLY)
            try:
                self._comm.on_root(self._require, f"writing {path.name}")
                file.Set_view(part.offset, entry, view)
                for values in part.pieces():
                    file.Write_all([values, values.size // max(1, box.shape[2]), row], status := mpi.Status())
                    short |= values.size > 0 and status.Get_count(mpi.BYTE) != values.nbytes
                    self._sum += word_sum(values)
            finally:
                file.Close()
        except mpi.Exception as error:
            return str(error.Get_error_string().splitlines()[0])
        finally:
            row.Free()
            view.Free()
        return "a write fell short" * short

    def _in_runs(self, path: Path, part: Part) -> str:
        """Independent writes of a contiguous part. They need no view, whose sizes end at 2^31, and no whole copy."""
        mpi = self._comm.mpi
        try:
            file = mpi.File.Open(mpi.COMM_SELF, str(path), mpi.MODE_WRONLY)
            try:
                for slab in part.slabs(part.box):
                    values = np.ascontiguousarray(part.values(slab), part.dtype)
                    file.Write_at(part.byte_of(slab.lo), [values, mpi.BYTE], status := mpi.Status())
                    if status.Get_count(mpi.BYTE) != values.nbytes:
                        return "a write fell short"
                    self._sum += word_sum(values)
            finally:
                file.Close()
        except mpi.Exception as error:
            return str(error.Get_error_string().splitlines()[0])
        return ""

    def _through_root(self, path: Path, part: Part, what: str) -> SetupError | None:
        comm = self._comm
        boxes = comm.gather(part.box, what)
        if comm.rank:
            for slab in part.slabs(part.box):
                comm.send(np.ascontiguousarray(part.values(slab), part.dtype), 0, what)
            return None
        slabs = self._all_slabs(part, boxes, what)
        try:
            with own_file(path, self._require) as descriptor:
                for slab, values in slabs:
                    _write_slab(descriptor, part, slab, values)
                    self._sum += word_sum(values)
        except SetupError as error:
            for _ in slabs:  # the others are still sending
                pass
            return error
        return None

    def _all_slabs(self, part: Part, boxes: list[Box], what: str) -> Iterator[tuple[Box, NDArray[Any]]]:
        for rank, box in enumerate(boxes):
            for slab in part.slabs(box):
                if rank:
                    self._comm.receive(values := np.empty(slab.shape, part.dtype), rank, what)
                else:
                    values = np.ascontiguousarray(part.values(slab), part.dtype)
                yield slab, values


@contextlib.contextmanager
def own_file(path: Path, require: Callable[[], None]) -> Iterator[int]:
    """A descriptor to read and write. `require` comes after the opening, so that no other file can slip in between."""
    try:
        with open(path, "r+b", buffering=0) as file:
            require()
            yield file.fileno()
    except OSError as error:
        require()
        raise refusal(path, error) from error


def _write_slab(descriptor: int, part: Part, slab: Box, values: NDArray[Any]) -> None:
    whole_rows = slab.shape[2] == part.shape[2]
    for z, plane in enumerate(values):
        for y, run in enumerate([plane] if whole_rows else plane):
            write_at(descriptor, part.byte_of((slab.lo[0] + z, slab.lo[1] + y, slab.lo[2])), run)


def write_at(descriptor: int, offset: int, values: NDArray[Any]) -> None:
    rest = values.data.cast("B")
    while rest:
        done = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[done:], offset + done
