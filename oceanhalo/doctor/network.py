"""Each transport: an exact exchange, and its latency and bandwidth."""

import statistics
import time
from collections.abc import Sequence

import numpy as np

from oceanhalo.bench.exchange_check import check_exchange
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.placement import Placement, Seat
from oceanhalo.comm.transports import Route
from oceanhalo.doctor.finding import FAILURE, OK, Finding
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import Error, SetupError
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid

SMALL, LARGE = 1, 2**20
"""Entries of 8 bytes. MPI libraries treat small and large messages in different ways."""


class Network:
    """Making it, and each method, is collective."""

    def __init__(self, placement: Placement) -> None:
        self._comm, self._device = placement.comm, placement.device.kind
        self._pairs = {name: (pair, self._comm.subset(pair)) for name, pair in _pairs(placement.seats).items()}

    def _domain(self, comm: Communicator, transport: str) -> Domain:
        axis = Axis(max(32, 4 * comm.size), periodic=True)
        return Domain(Grid(x=axis, y=axis), comm=comm, device=self._device, transport=transport)

    def check(self, transport: str) -> Finding:
        name = f"transport {transport}"
        try:
            domain = self._domain(self._comm, transport)
        except SetupError as error:
            return Finding(name, OK, f"Not usable here. {error}")
        try:
            check_exchange(domain)
            links = {link: self._measure(transport, *pair) for link, pair in self._pairs.items()}
        except Error as error:
            return Finding(name, FAILURE, str(error))
        figures = "".join(f"; {link.replace('_', ' ')} {_speeds(**each)}" for link, each in links.items())
        return Finding(name, OK, f"the exchange is exact{figures}", links)

    def _measure(self, transport: str, ranks: Sequence[int], pair: Communicator | None) -> dict[str, float]:
        times = (0.0, 0.0) if pair is None else tuple(_swap(self._domain(pair, transport), n) for n in (SMALL, LARGE))
        everyone = self._comm.allgather(times, "measuring a link")
        if any(None in everyone[rank] for rank in ranks):
            raise SetupError(
                f"A message between ranks {ranks[0]} and {ranks[1]} arrived changed. Avoid this transport."
            )
        small, large = everyone[ranks[0]]
        assert small and large
        return {"latency_seconds": small, "bytes_per_second": LARGE * 8 / large}


def _speeds(latency_seconds: float, bytes_per_second: float) -> str:
    return f"{latency_seconds * 1e6:.1f} us and {bytes_per_second / 1e9:.2f} GB/s"


def _pairs(seats: Sequence[Seat]) -> dict[str, tuple[int, int]]:
    pairs: dict[str, tuple[int, int]] = {}
    first_on_host = {seat.host: rank for rank, seat in reversed(list(enumerate(seats)))}
    for rank, seat in enumerate(seats):
        if rank != first_on_host[seat.host]:
            pairs.setdefault("within_a_node", (first_on_host[seat.host], rank))
        if seat.host != seats[0].host:
            pairs.setdefault("between_nodes", (0, rank))
    return pairs


def _swap(domain: Domain, entries: int) -> float | None:
    """The seconds in which two ranks swap a message, or None if it arrives wrong."""
    device, peer = core_of(domain).device, 1 - domain.rank
    send, receive = device.allocate(entries), device.allocate(entries)
    device.write(send, np.arange(entries) + domain.rank / 2)
    channel = core_of(domain).context.transport.channel(
        send, receive, [Route(peer, slice(0, entries), slice(0, entries))], "a test message"
    )
    times = []
    for _ in range(200 if entries == SMALL else 9):
        start = time.perf_counter()
        channel.post()
        channel.wait()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) if np.array_equal(device.read(receive), np.arange(entries) + peer / 2) else None
