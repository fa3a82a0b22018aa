"""The ways for buffers to travel between ranks. A halo exchange and an all-to-all are both channels."""

import itertools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from oceanhalo.comm import cuda_support
from oceanhalo.comm.communicator import HALO_TAG, Communicator
from oceanhalo.comm.placement import Placement
from oceanhalo.devices.device import Array, Signal
from oceanhalo.errors import SetupError

if TYPE_CHECKING:
    from oceanhalo.devices.cuda.device import Gpu

TRANSPORTS = ("auto", "host", "cuda-aware", "staged", "nccl")
MOST_ENTRIES = 2**31 - 1
"""In one message. MPI before version 4 counts in 32 bits."""


class Route(NamedTuple):
    """The parts of the two flat buffers that go to and come from one rank."""

    peer: int
    send: slice
    receive: slice


class Channel(Protocol):
    """The same messages, again and again. Call all three on the stream that is to carry them."""

    def post(self) -> None:
        """Begin, after the work that is queued so far. This does not block."""

    def poll(self) -> bool: ...

    def wait(self) -> None:
        """Work queued after this sees what was received, and may fill the send buffer again."""


class _HostChannel:
    """Persistent MPI requests."""

    def __init__(self, comm: Communicator, send: Array, receive: Array, routes: Sequence[Route], what: str) -> None:
        self._comm, self._what = comm, what
        incoming = [(route.peer, receive[part]) for route in routes for part in _pieces(route.receive)]
        outgoing = [(route.peer, send[part]) for route in routes for part in _pieces(route.send)]
        self._peers = [peer for peer, _ in incoming + outgoing]
        self._requests = [comm.comm.Recv_init(part, peer, HALO_TAG) for peer, part in incoming]
        self._requests += [comm.comm.Send_init(part, peer, HALO_TAG) for peer, part in outgoing]
        weakref.finalize(self, _free, comm.mpi, self._requests)

    def post(self) -> None:
        self._comm.mpi.Prequest.Startall(self._requests)

    def poll(self) -> bool:
        return bool(self._comm.mpi.Request.Testall(self._requests))

    def wait(self) -> None:
        self._comm.watchdog.wait(self.poll, self._what, self._awaited)

    def _awaited(self) -> list[int]:
        return sorted({peer for peer, request in zip(self._peers, self._requests, strict=True) if not request.Test()})


class _CudaAwareChannel:
    """MPI knows nothing of streams, so the host waits until the buffers are ready before it starts them.

    That one wait is enough for the receive buffer too: whatever read it last was queued earlier.
    """

    def __init__(self, messages: _HostChannel, gpu: "Gpu") -> None:
        self._messages, self.ready = messages, gpu.signal()
        self._tried = False

    def post(self) -> None:
        self.ready.record()

    def poll(self) -> bool:
        return False

    def wait(self) -> None:
        self.ready.synchronize()
        if self._tried:
            carry(self._messages)
            return
        # Each channel's first time, since MPI may take small device buffers and crash on large ones.
        with cuda_support.on_trial():
            carry(self._messages)
        self._tried = True


class _StagedChannel(_CudaAwareChannel):
    """MPI sees only pinned host memory."""

    def __init__(
        self, comm: Communicator, gpu: "Gpu", send: Array, receive: Array, routes: Sequence[Route], what: str
    ) -> None:
        self._gpu, self._send, self._receive = gpu, send, receive
        self._outbox, self._inbox = gpu.pinned_like(send), gpu.pinned_like(receive)
        super().__init__(_HostChannel(comm, self._outbox, self._inbox, routes, what), gpu)
        self._tried = True  # any MPI takes host memory
        # Pinned memory goes back to a pool that knows nothing of streams, so it must outlive the last upload.
        self.uploaded = gpu.signal()
        weakref.finalize(self, _hold_until, self.uploaded, self._inbox).atexit = False

    def post(self) -> None:
        self._gpu.start_download(self._outbox, self._send)
        super().post()

    def wait(self) -> None:
        super().wait()
        self._gpu.start_upload(self._receive, self._inbox)
        self.uploaded.record()


class _NcclChannel:
    """One group on the stream, and no wait on the host. NCCL has no tags, but each peer has one route."""

    def __init__(
        self, comm: Communicator, nccl: Any, send: Array, receive: Array, routes: Sequence[Route], what: str
    ) -> None:
        self._comm, self._nccl, self._what = comm, nccl, what
        self._outgoing = [(route.peer, send[part]) for route in routes for part in _pieces(route.send)]
        self._incoming = [(route.peer, receive[part]) for route in routes for part in _pieces(route.receive)]

    def post(self) -> None:
        self._nccl.exchange(self._outgoing, self._incoming, self._what)

    def poll(self) -> bool:
        return True

    def wait(self) -> None:
        """The stream itself waits."""


class Transport:
    """Chooses a transport, alike on all ranks. Collective."""

    def __init__(self, placement: Placement, wanted: str) -> None:
        self._comm, self._device = placement.comm, placement.device
        self.wanted = wanted
        self.name, self.reason = _choose(placement, wanted)
        if self.name == "nccl":
            from oceanhalo.comm.nccl import connect

            self._nccl = connect(placement)

    def channel(self, send: Array, receive: Array, routes: Sequence[Route], what: str) -> Channel:
        """Routes go to other ranks, one to each at most."""
        comm, gpu = self._comm, cast("Gpu", self._device)
        if self.name == "staged":
            return _StagedChannel(comm, gpu, send, receive, routes, what)
        if self.name == "nccl":
            return _NcclChannel(comm, self._nccl, send, receive, routes, what)
        messages = _HostChannel(comm, send, receive, routes, what)
        return messages if self.name == "host" else _CudaAwareChannel(messages, gpu)

    def all_to_all(self, send: Array, sent: Sequence[int], receive: Array, received: Sequence[int]) -> "AllToAll":
        """Each buffer is flat and holds one part for each rank in turn, with these numbers of entries."""
        routes = [Route(rank, *parts) for rank, parts in enumerate(zip(_parts(sent), _parts(received), strict=True))]
        own = routes.pop(self._comm.rank)
        channel = self.channel(send, receive, routes, "an all-to-all") if routes else None
        return AllToAll(channel, self._device, send[own.send], receive[own.receive])


class AllToAll(NamedTuple):
    """Call it to run it, on the current stream."""

    channel: Channel | None
    device: Any
    own_sent: Array
    own_received: Array

    def __call__(self) -> None:
        if self.channel is not None:
            carry(self.channel)
        if self.own_sent.size:
            self.device.copy(self.own_received, self.own_sent)  # last, since staging fills the whole buffer


def carry(channel: Channel) -> None:
    """With no work to hide the messages behind."""
    channel.post()
    channel.wait()


def _choose(placement: Placement, wanted: str) -> tuple[str, str]:
    if placement.device.kind == "cpu":
        if wanted == "cuda-aware" and (support := cuda_support.cuda_support()).answer is False:
            raise SetupError(
                f"Transport cuda-aware cannot be used: {support.reason}, and the fields are on the CPU. Use auto."
            )
        if wanted not in ("auto", "host"):
            raise SetupError(f"Transport {wanted} moves GPU buffers, but the fields are on the CPU. Use host or auto.")
        return "host", "the fields are in host memory"
    if wanted == "host":
        raise SetupError("Transport host needs fields on the CPU. For a GPU use staged, or auto.")
    if wanted in ("staged", "nccl"):
        return wanted, "as asked"
    support = cuda_support.agreed_support(placement.comm)
    if wanted == "auto":
        return "cuda-aware" if support.answer else "staged", support.reason
    if support.answer is False:
        raise SetupError(f"Transport cuda-aware cannot be used: {support.reason}. Use staged, or a CUDA-aware MPI.")
    return wanted, f"as asked; {support.reason}"


def _parts(counts: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(counts)])]


def _pieces(part: slice) -> list[slice]:
    return [slice(at, min(at + MOST_ENTRIES, part.stop)) for at in range(part.start, part.stop, MOST_ENTRIES)]


def _hold_until(signal: Signal, memory: Array) -> None:
    signal.synchronize()


def _free(mpi: Any, requests: list[Any]) -> None:
    if not mpi.Is_finalized():
        for request in requests:
            request.Free()
