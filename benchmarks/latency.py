"""How much of a network's latency overlap and deep halos hide: mpirun -n 2 python -m benchmarks.latency

A wrapper round the transport holds each exchange back until the latency has passed since it was posted on the
later of the ranks. They share a host, and so a clock.
"""

import statistics
import time

import numpy as np

from oceanhalo.bench import timing
from oceanhalo.bench.settings import Settings
from oceanhalo.comm.communicator import communicator

TILE, STEPS, SECONDS = "1024x256", 24, 40


class Delayed:
    """A channel whose messages arrive `Delayed.seconds` after they were sent."""

    seconds = 0.0

    def __init__(self, transport, send, receive, routes, what):
        # The time of sending travels beside the halos.
        self._sent, self._stamps = np.zeros(len(routes)), np.zeros(len(routes))
        stamps = [route._replace(send=slice(n, n + 1), receive=slice(n, n + 1)) for n, route in enumerate(routes)]
        self._channels = [transport(send, receive, routes, what), transport(self._sent, self._stamps, stamps, what)]

    def post(self):
        self._sent[:] = time.monotonic()
        for channel in self._channels:
            channel.post()

    def poll(self):
        stamped = all([channel.poll() for channel in self._channels])  # noqa: C419 (each poll must happen)
        return stamped and time.monotonic() >= self._stamps.max() + self.seconds

    def wait(self):
        for channel in self._channels:
            channel.wait()
        while time.monotonic() < self._stamps.max() + self.seconds:
            pass


def delayed_case(comm, overlap, steps_per_exchange):
    settings = Settings(
        tile=TILE, layout=f"1x{comm.size}", device="cpu", overlap=overlap, steps_per_exchange=steps_per_exchange
    )
    domain = settings.domain(comm)
    transport = domain._oh_core.context.transport
    plain = transport.channel
    transport.channel = lambda *arguments: Delayed(plain, *arguments)
    case = settings.start(domain)
    timing.warm_up(case, STEPS)
    return case


def sampler(case, latency):
    def sample():
        Delayed.seconds = latency
        return timing.seconds_per_step(case, STEPS)

    return sample


def main():
    comm = communicator()
    cases = {
        "neither": delayed_case(comm, False, 1),
        "overlap": delayed_case(comm, True, 1),
        "deep halos": delayed_case(comm, False, None),
        "both (the default)": delayed_case(comm, True, None),
    }
    step = comm.broadcast(statistics.median(sampler(cases["overlap"], 0)() for _ in range(9)), "the step")
    latencies = (0, step / 2, 4 * step)
    variants = {(name, latency): sampler(case, latency) for name, case in cases.items() for latency in latencies}
    everyone = comm.allgather(timing.interleaved(comm, variants, SECONDS, lambda _: None), "the results")
    slowest = {key: np.max([samples[key] for samples in everyone], axis=0) for key in variants}
    if comm.rank == 0:
        print(f"Shallow water, {TILE} cells on each of {comm.size} ranks. A step takes {step * 1e6:.0f} us.\n")
        print(
            "| | steps per exchange | us a step | hidden, of half a step | hidden, of 4 steps |\n|---|---|---|---|---|"
        )
        for name, case in cases.items():
            plain, fused = slowest[name, 0], case.model.describe().steps_per_exchange
            hidden = " | ".join(f"{1 - np.median(slowest[name, each] - plain) / each:.0%}" for each in latencies[1:])
            print(f"| {name} | {fused} | {np.median(plain) * 1e6:.0f} | {hidden} |")


if __name__ == "__main__":
    main()
