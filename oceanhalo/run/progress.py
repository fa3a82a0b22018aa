"""A bar on a terminal, and plain lines in a log."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

from oceanhalo.notices import say, switched_on

Report = Callable[[float, int, float], None]
"""Takes the model's time, its steps, and the length of a step."""

_FIRST_GAP, _LONGEST_GAP = 2.0, 60.0


def is_shown(rank: int) -> bool:
    return rank == 0 and not switched_on("OCEANHALO_QUIET")


@contextlib.contextmanager
def progress(start: float, until: float, shown: bool) -> Iterator[Report]:
    if not shown:
        yield lambda *_: None
    elif sys.stderr.isatty():
        with _bar(start, until) as report:
            yield report
    else:
        yield _Lines(start, until)


def _where(now: float, steps: int, dt: float) -> str:
    return f"time {now:g} s, step {steps}, dt {dt:.4g} s"


@contextlib.contextmanager
def _bar(start: float, until: float) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("starting", total=until - start)
        yield lambda now, steps, dt: bar.update(task, completed=now - start, description=_where(now, steps, dt))


class _Lines:
    """Often at first, to show that the run is alive, and then once a minute."""

    def __init__(self, start: float, until: float) -> None:
        self._start, self._until = start, until
        self._began = self._last = time.monotonic()

    def __call__(self, now: float, steps: int, dt: float) -> None:
        clock, done = time.monotonic(), (now - self._start) / (self._until - self._start)
        if done > 0 and (done >= 1 or clock - self._last > min(_LONGEST_GAP, _FIRST_GAP + (clock - self._began) / 4)):
            self._last, left = clock, datetime.timedelta(seconds=round((clock - self._began) * (1 / done - 1)))
            say(f"{done:.0%}: {_where(now, steps, dt)}, {left} left")
