"""The two ways to find what a step would take with no messages, and how its time is split among its phases."""

import contextlib
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from oceanhalo.bench import timing
from oceanhalo.domain import profiling
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.timeline import Span
from oceanhalo.faces import core_of
from oceanhalo.run.benchmark import Case, ModelCase

_WAITING = ("post", "wait")


class ExchangeOff:
    """The meter for a Model's stencils, which can run with no exchange, to wrong results."""

    def __init__(self, case: Case, steps: int) -> None:
        self._case, self._steps, self._context = case, steps, core_of(case.domain).context
        timing.warm_up(case, steps)

    def prepare(self) -> None:
        runs = sorted((self._profile() for _ in range(3)), key=lambda run: run[0])
        _, self._split, self._busy = runs[1]
        for _ in range(1 if self._case.domain.device == "cpu" else 5):
            self.isolated()

    def _profile(self) -> tuple[float, dict[str, float], float]:
        with profiling.recording(self._context) as timeline:
            total = timing.seconds_per_step(self._case, self._steps) * self._steps
        spans = [span._replace(phase="pack") if span.phase == "post" else span for span in timeline.spans()]
        phases = self._case.phases
        split = {phase: sum(s.end - s.start for s in spans if s.phase == phase) / self._steps for phase in phases}
        return total, split, _covered([s for s in timeline.spans() if s.phase not in _WAITING]) / total

    def isolated(self) -> float:
        """Seconds a step."""
        with isolated(self._case.domain):
            seconds = timing.seconds_per_step(self._case, self._steps)
        # If the stale ghosts have spoilt the state, start again: the real run should have real numbers.
        if isinstance(self._case, ModelCase) and not self._case.is_finite():
            self._case.reset()
            self._case.advance(self._steps)
        return seconds

    def phases(self, samples: Mapping[str, list[float]]) -> tuple[dict[str, float], float]:
        """Each phase's seconds a step, and the share of the time in which the device computes."""
        return self._split, min(1.0, self._busy)


class WaitsOff:
    """The meter for a case that needs its messages, as particles and solves do. It takes their time off instead."""

    def __init__(self, case: Case, steps: int) -> None:
        self._case, self._steps = case, steps
        self._splits: list[dict[str, float]] = []

    def prepare(self) -> None:
        """The phases are timed in the samples."""

    def isolated(self) -> float:
        case, steps = self._case, self._steps
        if not isinstance(case, ModelCase):  # a model goes on, as it does in the real samples
            case.reset()
        with profiling.recording(core_of(case.domain).context) as timeline:
            total = timing.seconds_per_step(case, steps)
        spans = timeline.spans()
        self._splits.append({name: _covered([s for s in spans if s.phase == name]) / steps for name in case.phases})
        return max(0.0, total - _covered([s for s in spans if s.phase in _WAITING]) / steps)

    def phases(self, samples: Mapping[str, list[float]]) -> tuple[dict[str, float], float]:
        split = {name: statistics.median(each[name] for each in self._splits) for name in self._case.phases}
        return split, min(1.0, statistics.median(samples["isolated"]) / statistics.median(samples["real"]))


@contextlib.contextmanager
def isolated(domain: Domain) -> Iterator[None]:
    """Send no messages, and compute no cell twice."""
    context = core_of(domain).context
    context.isolated = True
    try:
        yield
    finally:
        context.isolated = False


def _covered(spans: Sequence[Span]) -> float:
    """The time in which any of them runs."""
    total, reached = 0.0, -math.inf
    for span in sorted(spans, key=lambda span: span.start):
        total += max(0.0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return total
