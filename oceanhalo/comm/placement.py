"""Which host, cores and GPU each rank has."""

import contextlib
import os
import socket
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.comm import launcher, startup
from oceanhalo.comm.communicator import Communicator, communicator
from oceanhalo.comm.turns import fork_refusal
from oceanhalo.devices import choice, host
from oceanhalo.devices.cpu.device import Cpu
from oceanhalo.devices.device import Device
from oceanhalo.devices.gpu.vendor import Absence
from oceanhalo.errors import SetupError
from oceanhalo.grouping import grouped
from oceanhalo.notices import warn_once

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
_gpu_processes: set[int] = set()
"""The IDs of the processes that have opened a GPU: this one, or one that it was forked from."""


class Seat(NamedTuple):
    """One rank's hardware."""

    host: str
    cores: frozenset[int]
    quota: float
    thread_cache_bytes: int = 2**20
    kind: str = "cpu"
    name: str = ""
    identity: str = "cpu"
    threads: int = 1
    vendor: str = ""
    """A GPU's."""
    is_processor: bool = False
    """Whether a GPU's runtime was told to use the processor."""

    @property
    def sort(self) -> str:
        """What all ranks must have alike."""
        if self.is_processor:
            return "a processor as its SYCL device"
        return "a CPU" if self.kind == "cpu" else f"a GPU ({self.vendor})"

    @property
    def device(self) -> str:
        return self.name if self.kind == "cpu" else f"{self.name} {self.identity}"


class Placement(NamedTuple):
    comm: Communicator
    device: Device
    seats: list[Seat]

    @property
    def sharers(self) -> int:
        """The number of ranks that use this rank's device memory, itself included."""
        own = self.seats[self.comm.rank]
        return sum((seat.host, seat.identity) == (own.host, own.identity) for seat in self.seats)


def start_job(wanted: str, comm: Any = None) -> Communicator:
    """Start MPI, with this rank's GPU bound first: some libraries adopt the current one as they start."""
    number = launcher.local_rank()
    if wanted != "cpu" and number is not None and not startup.has_started() and choice.why_no_gpu() is None:
        with contextlib.suppress(SetupError):  # it comes up again when all ranks can raise it together
            choice.open_gpu(np.dtype(float), number)
    return communicator(comm)


def place(comm: Any, wanted: str, dtype: np.dtype[Any], threads: int | None) -> Placement:
    """Start MPI and open a device on every rank. Collective."""
    if wanted != "cpu" and _gpu_processes - {os.getpid()}:
        raise SetupError(fork_refusal("a GPU that its parent has opened"))
    no_gpu = Absence("") if wanted == "cpu" else choice.why_no_gpu()
    ranks, gpu = start_job(wanted, comm), None
    seats = ranks.allgather(
        Seat(socket.gethostname(), host.cores(), host.core_quota(), host.thread_cache_bytes()), "making a domain"
    )
    with ranks.together("opening the devices"):
        if no_gpu is None:
            gpu = choice.open_gpu(dtype, local_rank(seats, ranks.rank))
            _gpu_processes.add(os.getpid())
        elif wanted == "gpu":
            raise SetupError(f'A GPU was asked for, but {no_gpu.reason}. Or pass device="cpu" or --device cpu.')
    smallest_cache = min(seat.thread_cache_bytes for seat in seats)  # it decides the halos, so all use one value
    device: Device = gpu or Cpu(dtype, threads or share_of_cores(seats, ranks.rank), smallest_cache)
    own = seats[ranks.rank]._replace(kind=device.kind, name=device.name, identity=device.identity)
    if gpu:
        own = own._replace(vendor=gpu.vendor, is_processor=gpu.is_processor)
    seats = ranks.allgather(own._replace(threads=device.threads), "opening the devices")
    _require_one_kind(seats)
    if ranks.size > 1:
        ranks.watchdog.shares_cores = bool(_crowding([seat for seat in seats if seat.host == own.host]))
    if ranks.rank == 0 and no_gpu is not None and no_gpu.warn:
        warn_once(f"running on the CPU: {no_gpu.reason}.")
    return Placement(ranks, device, seats)


def local_rank(seats: Sequence[Seat], rank: int) -> int:
    told = launcher.local_rank()
    return sum(seat.host == seats[rank].host for seat in seats[:rank]) if told is None else told


def _require_one_kind(seats: Sequence[Seat]) -> None:
    for rank, seat in enumerate(seats):
        if seat.sort != seats[0].sort:
            remedy = "a GPU of one vendor" if seat.kind == seats[0].kind else "a GPU"
            raise SetupError(
                f"Rank 0 on {seats[0].host} has {seats[0].sort} but rank {rank} on {seat.host} has {seat.sort}. "
                f'Give every rank {remedy}, or pass device="cpu" or --device cpu.'
            )


def share_of_cores(seats: Sequence[Seat], rank: int) -> int:
    """The threads for a rank: its part of each core that it may use. The usual variables can only lower it."""
    own = seats[rank]
    mates = [seat for seat in seats if seat.host == own.host]
    claims = Counter(core for seat in mates for core in seat.cores)
    caps = [int(text) for name in _THREAD_VARIABLES if (text := os.environ.get(name, "")).isdigit()]
    if launcher.local_size() > len(mates):  # ranks outside the communicator want cores too
        caps.append((os.cpu_count() or 1) // launcher.local_size())
    share = min(sum(1 / claims[core] for core in own.cores), own.quota / len(mates), *caps)
    return max(1, int(share + 1e-6))


def sharing(seats: Sequence[Seat]) -> list[str]:
    """A sentence for each way in which ranks compete for hardware."""
    found = []
    gpus = Counter((seat.host, seat.identity) for seat in seats if seat.kind == "gpu")
    if gpus and max(gpus.values()) > 1:
        (name, identity), most = gpus.most_common(1)[0]
        if seats[0].is_processor:
            found.append(f"{most} ranks share the processor of {name} as their device")
        else:
            found.append(f"{len(seats)} ranks share {len(gpus)} GPU(s): {most} of them use {identity} on {name}")
    hosts = grouped((seat.host, seat) for seat in seats)
    crowded = [text for mates in hosts.values() if (text := _crowding(mates))]
    if crowded:
        found.append(crowded[0] + (f", and likewise on {len(crowded) - 1} more host(s)" if crowded[1:] else ""))
    return found


def _crowding(mates: Sequence[Seat]) -> str | None:
    everything = frozenset().union(*(seat.cores for seat in mates))
    for cores in (everything, *dict.fromkeys(seat.cores for seat in mates)):
        inside = [seat for seat in mates if seat.cores <= cores]
        threads, room = sum(seat.threads for seat in inside), min(len(cores), max(1, mates[0].quota))
        if threads > room:
            who = f"{len(inside)} ranks" if threads == len(inside) else f"{threads} threads of {len(inside)} rank(s)"
            return f"{who} share {room:g} core(s) on {mates[0].host}"
    return None
