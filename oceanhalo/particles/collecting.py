"""All ranks' particles, whatever their order: as one array, as a checksum, or checked for a repeated ID."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm.communicator import Communicator
from oceanhalo.devices.summary import mixed
from oceanhalo.domain.gathering import gather_into, require_host_room
from oceanhalo.errors import InputError
from oceanhalo.grid.box import Box
from oceanhalo.particles.store import Store, slabs

Values = Callable[[slice], NDArray[Any]]


def by_id(comm: Communicator, store: Store, values: Values, what: str) -> NDArray[Any] | None:
    """All ranks' rows in the order of their IDs, on rank 0. None elsewhere."""
    counts, sample = comm.allgather(store.count, what), values(slice(0))
    with comm.together(what):
        needed = sum(counts) * (16 + 2 * sample.itemsize * int(np.prod(sample.shape[1:])))
        if comm.rank == 0:
            require_host_room(needed, f"The {what}", "Work on each rank's own particles, or write a snapshot.")
    ids, whole = (_joined(comm, counts, each, what) for each in (lambda rows: store.read("id", rows), values))
    return None if comm.rank else whole[np.argsort(ids, kind="stable")]


def _joined(comm: Communicator, counts: list[int], values: Values, what: str) -> NDArray[Any]:
    """The ranks' rows one after another. It is empty but on rank 0."""
    sample, starts = values(slice(0)), np.cumsum([0, *counts]).tolist()
    width, first = math.prod(sample.shape[1:]), starts[comm.rank]

    def read(slab: Box) -> NDArray[Any]:
        return values(slice(slab.lo[0] - first, slab.hi[0] - first)).reshape(slab.shape)

    whole = None if comm.rank else np.empty((starts[-1], 1, width), sample.dtype)
    gather_into(whole, comm, lambda rank: Box((starts[rank], 0, 0), (starts[rank + 1], 1, width)), read, what)
    return sample if whole is None else whole.reshape(starts[-1], *sample.shape[1:])


def checksum(comm: Communicator, store: Store) -> int:
    total = 0
    for rows in slabs(store.count):
        hashed = np.zeros(rows.stop - rows.start, np.uint64)
        for name in sorted(store.columns):
            column = store.read(name, rows)
            hashed = mixed((hashed + 1) ^ column.view(f"u{column.itemsize}"))
        total += int(hashed.sum())
    return sum(comm.allgather(total, "the particles' checksum")) % 2**64


def require_distinct(comm: Communicator, ids: NDArray[np.int64]) -> None:
    """Each ID goes to the rank that its hash names, so that no rank has to hold them all."""
    what, owners = "checking the particles' IDs", (mixed(ids.view(np.uint64)) % np.uint64(comm.size)).astype(np.int64)
    counts = np.bincount(owners, minlength=comm.size)
    rows = np.zeros((comm.size, 1 + max(comm.allgather(int(counts.max()), what))), np.int64)
    rows[:, 0], places = counts, np.arange(rows.shape[1] - 1)
    rows[:, 1:][places < counts[:, None]] = ids[np.argsort(owners)]
    rows = comm.alltoall(rows, what)
    own = np.sort(rows[:, 1:][places < rows[:, :1]])
    twice = [each for found in comm.allgather(own[1:][np.diff(own) == 0][:1].tolist(), what) for each in found]
    if twice:
        raise InputError(
            f"More than one rank gave the ID {min(twice)}, or it is taken. Give each rank IDs of its own, or leave "
            "them out to have the particles numbered."
        )
