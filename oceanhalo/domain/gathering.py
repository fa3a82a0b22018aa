"""Bringing an array that is split over the ranks to rank 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm.communicator import Communicator
from oceanhalo.devices import host
from oceanhalo.errors import SetupError
from oceanhalo.grid.box import Box

SLAB_ENTRIES = 2**18
"""Whole fields pass through the host in slabs of this size, so that no temporary is as large as a tile."""


def gather_into(
    whole: NDArray[Any] | None, comm: Communicator, box_of: Callable[[int], Box], read: Callable[[Box], Any], what: str
) -> None:
    """`whole` is None but on rank 0. Each rank holds its `box_of` it, and can `read` a slab of that. Collective."""
    for rank in [comm.rank] if whole is None else range(comm.size):
        for slab in (each for each in box_of(rank).slabs(SLAB_ENTRIES) if each.size):
            if whole is None:
                comm.send(np.ascontiguousarray(read(slab)), 0, what)
            elif rank:
                comm.receive(values := np.empty(slab.shape, whole.dtype), rank, what)
                whole[slab.slices] = values
            else:
                whole[slab.slices] = read(slab)


def require_host_room(needed: int, what: str, remedy: str) -> None:
    if needed > 2**26 and needed > host.free_bytes():
        raise SetupError(f"{what} takes {needed / 2**30:.3g} GiB, more than rank 0 has free. {remedy}")
