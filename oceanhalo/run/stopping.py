"""Signals and the wall clock, as a request to stop that all ranks act on together."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import psutil

STOPPING = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)


class Stopper:
    def __init__(self, walltime: float | None) -> None:
        self._signal = ""
        # From the start of the process, as the scheduler counts.
        self._deadline = None if walltime is None else psutil.Process().create_time() + walltime

    def reason(self) -> str:
        """This rank's, or "" to go on."""
        return self._signal or ("the wall time" if self._deadline is not None and time.time() >= self._deadline else "")

    @contextlib.contextmanager
    def listening(self, signals: Sequence[signal.Signals] = STOPPING) -> Iterator[None]:
        self._signal = ""
        heard = signals if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, self._note) for number in heard}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: Any) -> None:
        if self._signal == "SIGINT" and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = signal.Signals(number).name
