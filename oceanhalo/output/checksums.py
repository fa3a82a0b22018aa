"""Checksums taken on the host: of arrays as they lie in a file, and of fields as GPUs once took them.

In the first files of format 1, a GPU's checksums count each float32 subnormal as a zero of its sign.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.parallel_file import word_sum
from oceanhalo.devices.summary import hashed
from oceanhalo.domain.field import Field
from oceanhalo.domain.values import whole_shape
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.layout import even_share

_PIECE_ENTRIES = 2**15


class Extent(NamedTuple):
    """Entries that lie together in a file."""

    offset: int
    entries: int
    dtype: np.dtype[Any]


def sum_in_file(comm: Communicator, path: Path, extents: Iterable[Extent]) -> int:
    """The `word_sum` of these parts of a file. Collective."""
    with comm.together(what := f"checking {path.name}"):
        own = sum(word_sum(values) for extent in extents for _, values in _share(comm, path, extent))
    return sum(comm.allgather(own, what))


def checksum_in_file(comm: Communicator, path: Path, extent: Extent, flush: bool = False) -> int:
    """The checksum of the field which these entries would make. Collective."""
    own = 0
    with comm.together(what := f"checking {path.name}"):
        for first, values in _share(comm, path, extent):
            own += hashed(_flushed(values) if flush else values, np.arange(first, first + len(values)))
    return sum(comm.allgather(own, what)) % 2**64


def _share(comm: Communicator, path: Path, extent: Extent) -> Iterator[tuple[int, NDArray[Any]]]:
    """This rank's share of the entries, in pieces, each with the index of its first entry."""
    share = even_share(extent.entries, comm.rank, comm.size)
    try:
        with open(path, "rb") as file:
            file.seek(extent.offset + share.start * extent.dtype.itemsize)
            for first in share[::_PIECE_ENTRIES]:
                yield first, np.fromfile(file, extent.dtype, min(_PIECE_ENTRIES, share.stop - first))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Put back a copy, or start a new run.") from error


def unflushed(stored: Any, fields: Iterable[Field]) -> Any:
    """Data from JSON, with each field's checksum where it has the flushed one, in hexadecimal. Collective."""
    text = json.dumps(stored)
    for field in fields:
        if core_of(field).context.device.dtype == np.float32:
            text = text.replace(f"{_flushed_checksum(field):016x}", f"{field.checksum():016x}")
    return json.loads(text)


def _flushed_checksum(field: Field) -> int:
    core = core_of(field)
    context, own = core.context, 0
    shape = whole_shape(context.grid, core.kind)
    for slab in core.strided_box(context.tile, 1).slabs(_PIECE_ENTRIES):
        if slab.size:
            indices = np.ravel_multi_index(tuple(np.ogrid[slab.slices]), shape)
            own += hashed(_flushed(core.read_strided(core.stored, slab, 1)), indices)
    return sum(context.comm.allgather(own, f"the checksum of {field.name}")) % 2**64


def _flushed(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(abs(values) < np.finfo(values.dtype).tiny, np.copysign(0, values), values)
