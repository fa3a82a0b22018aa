"""Timing on all ranks at once."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from oceanhalo.bench.cases import Case
from oceanhalo.bench.spectral_cases import SpectralCase, Universe
from oceanhalo.comm.communicator import Communicator
from oceanhalo.domain import profiling
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.timeline import Span

FEWEST_SAMPLES, _MOST_SAMPLES = 5, 201
PHASES = ("pack", "interior", "wait", "unpack", "rim")

clock = time.perf_counter


def seconds_per_step(case: Case | SpectralCase, steps: int) -> float:
    """On this rank. The ranks start together, and the device is idle at both ends."""
    domain = case.model.domain
    if isinstance(case, Universe):
        case.reset()
    domain.synchronize()
    for _ in range(2):  # a rank that slept in the first barrier wakes late
        domain._context.comm.barrier("the start of a sample")
    start = clock()
    case.advance(steps)
    domain.synchronize()
    return (clock() - start) / steps


def warm_up(case: Case | SpectralCase, steps: int) -> None:
    """Past the stepper's start, and until each plan is compiled and, on a GPU, captured in each rotation."""
    for _ in range(2 if case.model.domain.device == "cpu" else 5):
        case.advance(steps)


def interleaved(
    comm: Communicator, variants: Mapping[str, Callable[[], float]], budget: float, progress: Callable[[str], None]
) -> dict[str, list[float]]:
    """Take turns, forwards and backwards, so that drifting noise falls on all variants alike."""
    samples: dict[str, list[float]] = {name: [] for name in variants}
    start, reported = clock(), 0.0
    for done in range(1, _MOST_SAMPLES + 1):
        for name in list(variants)[:: 1 if done % 2 else -1]:
            samples[name].append(variants[name]())
        spent = comm.broadcast(clock() - start, "timing")
        if done >= FEWEST_SAMPLES and spent >= budget:
            break
        if spent > reported + 2:
            reported = spent
            progress(f"timing: {min(done / FEWEST_SAMPLES, spent / budget if budget else 1):.0%}")
    return samples


@contextlib.contextmanager
def isolated(domain: Domain) -> Iterator[None]:
    """Send no messages, and compute no cell twice."""
    context = domain._context
    context.isolated, context.epoch = True, context.epoch + 1
    try:
        yield
    finally:
        context.isolated, context.epoch = False, context.epoch + 1


def phases(case: Case, steps: int) -> tuple[dict[str, float], float]:
    """Each phase's seconds per step, and the share of the time in which the device computes."""
    runs = []
    for _ in range(3):
        with profiling.recording(case.model.domain._context) as timeline:
            total = seconds_per_step(case, steps) * steps
        spans = [span._replace(phase="pack") if span.phase == "post" else span for span in timeline.spans()]
        split = {phase: sum(s.end - s.start for s in spans if s.phase == phase) / steps for phase in PHASES}
        runs.append((total, split, covered([s for s in timeline.spans() if s.phase not in ("post", "wait")]) / total))
    _, split, busy = sorted(runs, key=lambda run: run[0])[1]
    return split, min(1.0, busy)


def covered(spans: Sequence[Span]) -> float:
    total, reached = 0.0, -math.inf
    for span in sorted(spans, key=lambda span: span.start):
        total += max(0.0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total


def copy_rate(domain: Domain) -> float:
    """Bytes read and written per second in copying an array too large for the cache, on all ranks at once."""
    context, device = domain._context, domain._context.device
    room = min(context.comm.allgather(device.free_bytes() // (4 * context.placement.sharers), "the copy rate"))
    size = max(2**16, min(room, max(2**25, 8 * device.cache_bytes // context.placement.sharers)))
    source, target = (device.allocate(size // device.dtype.itemsize) for _ in range(2))
    times = []
    for _ in range(5):
        device.synchronize()
        context.comm.barrier("the copy rate")
        start = clock()
        for _ in range(4):
            device.copy(target, source)
        device.synchronize()
        times.append((clock() - start) / 4)
    return 2 * size / statistics.median(times)


def slowest(samples_by_rank: Sequence[Sequence[float]]) -> float:
    """The median over the samples of the slowest rank's time."""
    return float(statistics.median(map(max, zip(*samples_by_rank, strict=True))))


def spread(samples: Sequence[float]) -> float:
    """The interquartile range."""
    low, _, high = statistics.quantiles(samples, n=4, method="inclusive")
    return high - low
