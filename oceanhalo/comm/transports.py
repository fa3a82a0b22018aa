"""Transports, which carry buffers between ranks. A halo exchange and an all-to-all are both channels of one."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from oceanhalo.comm import device_buffers, nccl
from oceanhalo.comm.communicator import Communicator, stamp_of
from oceanhalo.comm.placement import Placement
from oceanhalo.devices.device import Accelerator, Array, Parts, Signal
from oceanhalo.errors import SetupError

GPU_AWARE = ("gpu-aware", "cuda-aware")
"""Two names of one transport, on any vendor's GPU."""
TRANSPORTS = ("auto", "host", *GPU_AWARE, "staged", "nccl")
MOST_ENTRIES = 2**31 - 1
"""The most entries in one message. MPI before version 4 counts in 32 bits."""


class Route(NamedTuple):
    """The parts of the two flat buffers that go to and come from one rank."""

    peer: int
    send: slice
    receive: slice


class Channel(Protocol):
    """A fixed set of messages that is sent repeatedly. Call its methods on the stream that is to carry them."""

    def post(self) -> None:
        """Begin, after the work that is queued so far. This does not block."""

    def poll(self) -> bool:
        """Let the messages progress, and say whether all have arrived."""

    def wait(self) -> None:
        """Work queued after this sees what was received, and may fill the send buffer again."""


class _HostChannel:
    """Persistent MPI requests. A message's tag is the stamp of its call, so that costs no bytes and no message."""

    def __init__(self, comm: Communicator, incoming: Parts, outgoing: Parts, what: str) -> None:
        self._comm, self._what, self._outgoing = comm, what, outgoing
        self._peers = [peer for peer, _ in incoming + outgoing]
        self._requests = [comm.channels.Recv_init(part, peer, comm.mpi.ANY_TAG) for peer, part in incoming]
        self._statuses = [comm.mpi.Status() for _ in self._peers]
        self._receives = len(incoming)
        self._stamp, self._tag = -1, 0
        self._arrived, self._too_long = True, False
        weakref.finalize(self, _free, comm.mpi, self._requests)

    def prepare(self) -> None:
        """Tag the sends with the current call's stamp."""
        comm = self._comm
        if comm.stamp != self._stamp:
            self._stamp, self._tag = comm.stamp, stamp_of(self._what, comm.stamp) % comm.tags
            _free(comm.mpi, self._requests[self._receives :])
            sends = [comm.channels.Send_init(part, peer, self._tag) for peer, part in self._outgoing]
            self._requests[self._receives :] = sends

    def start(self) -> None:
        self._arrived = False
        self._comm.mpi.Prequest.Startall(self._requests)

    def post(self) -> None:
        self.prepare()
        self.start()

    def poll(self) -> bool:
        if not self._arrived:  # a second test would wipe the statuses
            try:
                self._arrived = self._comm.mpi.Request.Testall(self._requests, self._statuses)
            except self._comm.mpi.Exception as error:
                if not self._truncated(error):
                    raise
                self._arrived = self._too_long = True
        return self._arrived

    def wait(self, counted: bool = True) -> None:
        self._comm.watchdog.wait(self.poll, self._what, self._awaited, counted)
        if self._too_long:
            raise self._comm.mismatch(self._what, "a neighbour")
        for number in range(self._receives):
            if self._statuses[number].tag != self._tag:
                raise self._comm.mismatch(self._what, f"rank {self._peers[number]}")

    def _truncated(self, error: Any) -> bool:
        mpi = self._comm.mpi
        codes = [error.Get_error_code(), *(status.error for status in self._statuses)]
        return mpi.ERR_TRUNCATE in map(mpi.Get_error_class, codes)

    def _awaited(self) -> list[int]:
        return sorted({peer for peer, each in zip(self._peers, self._requests, strict=True) if not each.Get_status()})


class _GpuAwareChannel:
    """MPI knows nothing of streams, so the host waits until the buffers are ready before it starts them.

    That one wait is enough for the receive buffer too: whatever read it last was queued earlier.
    """

    def __init__(self, messages: _HostChannel, gpu: Accelerator) -> None:
        self._messages, self.ready = messages, gpu.signal()
        self._api, self._tried = gpu.memory_api, False

    def post(self) -> None:
        self._messages.prepare()
        self.ready.record()

    def poll(self) -> bool:
        return False

    def wait(self) -> None:
        self.ready.synchronize()
        # Each channel's first time, since MPI may take small device buffers and crash on large ones.
        with contextlib.nullcontext() if self._tried else device_buffers.on_trial(self._api):
            self._messages.start()
            self._messages.wait()
        self._tried = True


class _StagedChannel(_GpuAwareChannel):
    """MPI sees only pinned host memory."""

    def __init__(
        self, comm: Communicator, gpu: Accelerator, send: Array, receive: Array, routes: Sequence[Route], what: str
    ) -> None:
        self._gpu, self._send, self._receive = gpu, send, receive
        self._outbox, self._inbox = gpu.pinned_like(send), gpu.pinned_like(receive)
        super().__init__(_HostChannel(comm, *_messages(self._outbox, self._inbox, routes), what), gpu)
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
    """Sends one NCCL group on the stream, for which the host does not wait.

    NCCL has no tags, but each peer has one route. The stamps go beside it, as empty MPI messages between the hosts.
    """

    def __init__(
        self, connection: nccl.Connection, send: Array, receive: Array, routes: Sequence[Route], what: str
    ) -> None:
        self._connection, self._what = connection, what
        self._incoming, self._outgoing = _messages(send, receive, routes)
        empty = [(route.peer, np.empty(0, np.uint8)) for route in routes]
        self._stamps = _HostChannel(connection.comm, empty, empty, what)

    def post(self) -> None:
        self._stamps.post()
        self._connection.exchange(self._outgoing, self._incoming, self._what)

    def poll(self) -> bool:
        return True

    def wait(self) -> None:
        self._stamps.wait(counted=False)  # NCCL has counted the exchange. For the data, the stream itself waits.


class Transport:
    """Chooses a transport, alike on all ranks. Collective."""

    def __init__(self, placement: Placement, wanted: str) -> None:
        self._comm, self._device = placement.comm, placement.device
        self.wanted = wanted
        self.name, self.reason = _choose(placement, wanted)
        self._gpu = self._device if isinstance(self._device, Accelerator) else None
        self._nccl = nccl.connect(placement, self._gpu) if self._gpu and self.name == "nccl" else None

    def channel(self, send: Array, receive: Array, routes: Sequence[Route], what: str) -> Channel:
        """Routes go to other ranks, one to each at most."""
        if self._nccl:
            return _NcclChannel(self._nccl, send, receive, routes, what)
        if self._gpu and self.name == "staged":
            return _StagedChannel(self._comm, self._gpu, send, receive, routes, what)
        if self._gpu:
            send, receive = self._gpu.for_mpi(send), self._gpu.for_mpi(receive)
        messages = _HostChannel(self._comm, *_messages(send, receive, routes), what)
        return _GpuAwareChannel(messages, self._gpu) if self._gpu else messages

    def all_to_all(
        self, send: Array, sent: Sequence[int], receive: Array, received: Sequence[int]
    ) -> Callable[[], None]:
        """A function that runs it. Each buffer is flat, with a part of so many entries for each rank in turn."""
        routes = [Route(rank, *parts) for rank, parts in enumerate(zip(_parts(sent), _parts(received), strict=True))]
        own = routes.pop(self._comm.rank)
        channel = self.channel(send, receive, routes, "an all-to-all") if routes else None
        own_sent, own_received = send[own.send], receive[own.receive]

        def run() -> None:
            if channel is not None:
                carry(channel)
            if own_sent.size:
                self._device.copy(own_received, own_sent)  # last, since staging fills the whole buffer

        return run


def carry(channel: Channel) -> None:
    """Send a channel's messages and wait for them, with no work in between."""
    channel.post()
    channel.wait()


def gpu_aware_name(gpu: Accelerator) -> str:
    """The name under which "auto" and the doctor give the transport that hands MPI this GPU's buffers."""
    return "cuda-aware" if gpu.memory_api == "cuda" else "gpu-aware"


def safe_to_try(placement: Placement) -> tuple[str, ...]:
    """The transports for these devices that give MPI no device buffer, and so cannot crash it."""
    device = placement.device
    if not isinstance(device, Accelerator):
        return ("host",)
    return ("staged", "nccl") if device.vendor == "nvidia" else ("staged",)


def _choose(placement: Placement, wanted: str) -> tuple[str, str]:
    gpu = placement.device
    if not isinstance(gpu, Accelerator):
        _require_for_cpu(wanted)
        return "host", "the fields are in host memory"
    if wanted == "host":
        raise SetupError("Transport host needs fields on the CPU. For a GPU use staged, or auto.")
    if wanted in ("staged", "nccl"):
        return wanted, "as asked"
    support = device_buffers.agreed_support(placement.comm, gpu.memory_api)
    if wanted == "auto":
        return gpu_aware_name(gpu) if support.answer else "staged", support.reason
    if support.answer is False:
        remedy = f"Use staged, or {device_buffers.remedy(gpu.memory_api)}"
        raise SetupError(f"Transport {wanted} cannot be used: {support.reason}. {remedy}.")
    return wanted, f"as asked; {support.reason}"


def _require_for_cpu(wanted: str) -> None:
    if wanted == "cuda-aware" and (support := device_buffers.support("cuda")).answer is False:
        raise SetupError(
            f"Transport cuda-aware cannot be used: {support.reason}, and the fields are on the CPU. Use auto."
        )
    if wanted not in ("auto", "host"):
        raise SetupError(f"Transport {wanted} moves GPU buffers, but the fields are on the CPU. Use host or auto.")


def _messages(send: Array, receive: Array, routes: Sequence[Route]) -> tuple[Parts, Parts]:
    """The incoming messages, and the outgoing ones."""
    incoming = [(route.peer, receive[part]) for route in routes for part in _pieces(route.receive)]
    return incoming, [(route.peer, send[part]) for route in routes for part in _pieces(route.send)]


def _parts(counts: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(counts, initial=0))]


def _pieces(part: slice) -> list[slice]:
    return [slice(at, min(at + MOST_ENTRIES, part.stop)) for at in range(part.start, part.stop, MOST_ENTRIES)]


def _hold_until(signal: Signal, memory: Array) -> None:
    """A finaliser, whose argument keeps the memory alive until the signal is reached."""
    signal.synchronize()


def _free(mpi: Any, requests: list[Any]) -> None:
    if not mpi.Is_finalized():
        for request in filter(None, requests):  # Open MPI frees one that has failed
            request.Free()
