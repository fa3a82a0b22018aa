"""Time limits for calls that block inside a library, where the watchdog can neither poll nor answer other ranks.

A thread samples where the rank is. If it stays in one `alarm` block, or on one instruction of this package, it is
blocked. So MPI's blocking collectives and MPI-IO are covered wherever they are called, at no cost.
"""

import contextlib
import functools
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NamedTuple

from oceanhalo.comm import failure
from oceanhalo.comm.limits import Limits, limits
from oceanhalo.notices import say

_SAMPLE_SECONDS = 0.2


class Call(NamedTuple):
    rank: int
    what: str
    thread: int
    allowance: Callable[[], float] = lambda: 1
    """A factor on the limits."""


_alarms: list[Call] = []
_latest: Call | None = None


@contextlib.contextmanager
def alarm(rank: int, what: str) -> Iterator[None]:
    """Apply the time limits to the whole block. `what` names it in the report."""
    _start_sampling()
    _alarms.append(Call(rank, what, threading.get_ident()))
    try:
        yield
    finally:
        _alarms.pop()


def note_progress(rank: int, what: str, allowance: Callable[[], float]) -> None:
    """Record the operation in hand, to which a blocking call that follows is attributed."""
    global _latest
    _start_sampling()
    _latest = Call(rank, what, threading.get_ident(), allowance)


@functools.cache
def _start_sampling() -> None:
    threading.Thread(target=_sample, args=(limits(),), daemon=True).start()


def _sample(allowed: Limits) -> None:
    """Time is counted in samples, since a clock would run on while a scheduler has the job suspended."""
    before, place, waited, warned = None, None, 0.0, False
    while True:
        time.sleep(_SAMPLE_SECONDS)
        call, now = _where()
        if call is None or call is not before or now != place:
            before, place, waited, warned = call, now, 0.0, False
            continue
        waited += _SAMPLE_SECONDS
        warn, end = allowed.warn * call.allowance(), allowed.end * call.allowance()
        if waited > end + math.log2(1 + call.rank):  # low ranks abort first, so the report is printed once
            failure.abort(_report(call, end, " Ending the job; OCEANHALO_END_AFTER sets this limit."))
        if waited > warn and warn < end and call.rank < 2 and not warned:
            warned = True
            say(_report(call, warn))


def _where() -> tuple[Call | None, object]:
    """The call that the rank may be blocked in, and the instruction."""
    for call in _alarms[-1:]:
        return call, None
    frame = _latest and _frame(_latest)
    if not frame or frame.f_globals.get("__package__") != __package__ or frame.f_globals is vars(failure):
        return None, None
    return _latest, (frame.f_code, frame.f_lasti)


def _frame(call: Call) -> FrameType | None:
    # Python documents this function, and has no other way to see another thread's stack.
    return sys._current_frames().get(call.thread)  # noqa: SLF001


def _report(call: Call, seconds: float, ending: str = "") -> str:
    needs = "the network" if call.allowance() == 1 else "the network and the file system"
    return (
        f"rank {call.rank} has waited {seconds:g} s in {call.what}. Every rank must make this call, and {needs} "
        f"must work.{ending}\n{''.join(traceback.format_stack(_frame(call))).rstrip()}"
    )
