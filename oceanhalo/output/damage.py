"""Finding damage in one of our HDF5 files, before it hangs the library or passes for data.

HDF5 checksums its own structure in the form that we write, but for the global heap. The small arrays that go through
it have their sums in an attribute. Files from before either was so get the checks that need no checksum.
"""

import io
import json
import os
import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oceanhalo.comm.parallel_file import word_sum

SUMS = "sums"
FAILURES = (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError, MemoryError)
"""What h5py makes of a structure that is not sound."""
_HEAP = b"GCOL\x01"
_HEADER = struct.Struct("<H6xQ")
"""The header of a heap, or of an object in it: its number, which is 0 for the free space, and its size."""


class Stream(io.BufferedReader):
    """A file for h5py to read, in which a damaged global heap has lost its signature, so that HDF5 refuses it.

    HDF5 steps through a heap by the sizes of its objects. On zeros it steps by 0 for ever, deaf to signals.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer)
        view = memoryview(buffer).cast("B")
        if view[: len(_HEAP)] == _HEAP and not _is_whole_heap(self.fileno(), start):
            view[0] = 0
        return count


def _is_whole_heap(descriptor: int, start: int) -> bool:
    def header(at: int) -> tuple[int, int]:
        return _HEADER.unpack(os.pread(descriptor, _HEADER.size, at).ljust(_HEADER.size, b"\0"))

    at, end = start + _HEADER.size, start + header(start)[1]
    if end > os.fstat(descriptor).st_size:
        return False
    while at + _HEADER.size <= end:
        number, size = header(at)
        if number == 0:
            return at + size == end
        at += _HEADER.size + size + -size % 8
    return at <= end


def sums(file: h5py.File) -> str:
    """The sums of the arrays that have been written through HDF5, and not only reserved."""
    arrays = (each for each in _members(file) if isinstance(each, h5py.Dataset))
    reserved = h5py.h5d.ALLOC_TIME_EARLY
    return json.dumps({a.name: _sum(a) for a in arrays if a.id.get_create_plist().get_alloc_time() != reserved})


def check(file: h5py.File) -> None:
    """Raises one of FAILURES. All but the large arrays is read, since h5py takes what it cannot read for absent."""
    for member in _members(file):
        if isinstance(member, h5py.Datatype):  # which is what remains of an array without its shape
            raise TypeError(f"{member.name} is no array")
        for name in member.attrs:
            _check_attribute(member, name)
    for name, expected in json.loads(file.attrs.get(SUMS, "{}")).items():
        if _sum(file[name]) != expected:
            raise ValueError(f"{name} is not as it was written")


def _members(file: h5py.File) -> list[Any]:
    names: list[str] = []
    file.visit(names.append)
    return [file, *(file[name] for name in names)]


def _check_attribute(member: Any, name: str) -> None:
    value = member.attrs[name]
    if name == "DIMENSION_LIST":
        for reference in np.concatenate(value):
            member.file[reference]
    elif isinstance(value, bytes) and "\0" in value.decode():
        raise ValueError(f"{name} is not text")


def _sum(array: h5py.Dataset) -> int:
    values = np.asarray(array[()])
    data = b"\n".join(values.flat) if values.dtype == object else values.tobytes()
    return word_sum(np.frombuffer(data + bytes(-len(data) % 4), np.uint32))
