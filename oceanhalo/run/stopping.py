"""Signals and the wall clock, as a request to stop that all ranks act on together."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import psutil

from oceanhalo.comm.communicator import Communicator
from oceanhalo.errors import positive_number
from oceanhalo.notices import say

STOPPING = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)

_replaced: list[dict[signal.Signals, Any]] = []
"""The handlers from before each run that is listening."""
_forking = threading.local()


class Stopper:
    def __init__(self, comm: Communicator, walltime: float | None) -> None:
        self._comm, self._signal, self._deadline = comm, "", math.inf
        if walltime is not None:  # from the start of the process, as the scheduler counts
            self._deadline = psutil.Process().create_time() + positive_number("walltime", walltime)

    def poll(self, seconds: float = 0.0) -> tuple[str, float]:
        """Why the run must stop, or "" to go on; and the most seconds that any rank gave. Collective."""
        own = self._signal or ("the wall time" if time.time() >= self._deadline else "")
        reasons, times = zip(*self._comm.allgather((own, seconds), "a run's step"), strict=True)
        return max(reasons), max(times)

    def announce(self, reason: str, where: str, has_checkpoint: bool) -> None:
        if self._comm.rank == 0:
            say(f"{reason} stopped the run at {where}" + ", with a checkpoint" * has_checkpoint)

    @contextlib.contextmanager
    def listening(self, signals: Sequence[signal.Signals] = STOPPING) -> Iterator[None]:
        self._signal = ""
        heard = signals if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, self._note) for number in heard}
        _replaced.append(before)
        try:
            yield
        finally:
            _replaced.remove(before)
            _put_back(before)

    def _note(self, number: int, _: Any) -> None:
        if self._signal == "SIGINT" and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = signal.Signals(number).name


def _put_back(handlers: dict[signal.Signals, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _block() -> None:
    """A pool ends its workers by SIGTERM, which our handler would swallow. So it waits until that is gone."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING if _replaced else ())


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    for handlers in reversed(_replaced):
        _put_back(handlers)
    _unblock()


os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_in_child)
