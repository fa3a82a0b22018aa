"""The ranks' NCCL communicator, with its waits under the watchdog."""

import atexit
import collections
from typing import Any

from oceanhalo.comm import failure
from oceanhalo.comm.alarms import alarm
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.placement import Placement
from oceanhalo.devices.device import Accelerator, Parts, PeerLibrary
from oceanhalo.errors import SetupError
from oceanhalo.notices import switched_on

_MOST_AHEAD = 32
"""Exchanges that the host may queue before the first is done. Further on it would block in the driver, unwatched."""
_SHARING = "NCCL_MULTI_RANK_GPU_ENABLE"


class Connection:
    def __init__(self, comm: Communicator, library: PeerLibrary) -> None:
        self.comm, self._library = comm, library
        unique_id = comm.on_root(library.unique_id, "starting NCCL")
        with comm.together("starting NCCL", may_be_slow=False), alarm(comm.rank, "starting NCCL"):
            library.join(comm.size, unique_id, comm.rank)
        self._queued: collections.deque[tuple[Any, str, list[int], int]] = collections.deque()
        atexit.register(self._finish)

    def exchange(self, outgoing: Parts, incoming: Parts, what: str) -> None:
        self.comm.watchdog.operations += 1
        peers = sorted({peer for peer, _ in (*outgoing, *incoming)})
        with alarm(self.comm.rank, f"NCCL's start of {what}"):  # a group blocks while it connects a new peer
            event = self._library.exchange(outgoing, incoming)
        self._queued.append((event, what, peers, self.comm.watchdog.step))
        self.drain(leave=_MOST_AHEAD)

    def drain(self, leave: int = 0) -> None:
        while len(self._queued) > leave and not self.comm.mpi.Is_finalized():
            self._wait(*self._queued.popleft())

    def _finish(self) -> None:
        """At exit, wait for the messages that a peer may still need. Python would give status 0 after an error here."""
        try:
            self.drain()
        except Exception as error:
            failure.end_job(failure.describe(error))

    def _wait(self, event: Any, what: str, peers: list[int], step: int) -> None:
        watchdog = self.comm.watchdog
        reached, watchdog.step = watchdog.step, step  # the host is ahead of the exchange that it waits for
        watchdog.wait(lambda: self._library.is_done(event), what, lambda: peers, counted=False)
        watchdog.step = reached


_connections: dict[tuple[Communicator, str], Connection] = {}


def connect(placement: Placement, gpu: Accelerator) -> Connection | None:
    """The communicator's connection, which its domains share since each costs seconds and memory. Collective."""
    comm, seats = placement.comm, placement.seats
    with comm.together("starting NCCL"):
        library = gpu.peer_library()
    if len({(seat.host, seat.identity) for seat in seats}) < len(seats) and not switched_on(_SHARING):
        raise SetupError(
            "Transport nccl needs a GPU for each rank, and some ranks share one. Use staged, or fewer ranks. "
            f"(NCCL 2.30 and later can try it, with {_SHARING}=1.)"
        )
    if comm.size == 1:
        return None
    key = (comm, gpu.identity)
    if key not in _connections:
        _connections[key] = Connection(comm, library)
    gpu.before_blocking = _connections[key].drain
    return _connections[key]
