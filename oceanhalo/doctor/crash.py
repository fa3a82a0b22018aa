"""Turning a crash inside a library into a report."""

import contextlib
import ctypes
import signal
from collections.abc import Callable, Iterator
from typing import NoReturn

from oceanhalo.comm import failure
from oceanhalo.comm.communicator import Communicator

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)


def end_with(comm: Communicator, report: Callable[[], None]) -> NoReturn:
    """The lowest rank that gets here reports, and ends the job."""
    signal.alarm(20)  # a crash may have left a lock held
    failure.wait_for_lower_ranks(comm.rank)
    report()
    failure.abort("the examination cannot go on")


@contextlib.contextmanager
def reported(comm: Communicator, report: Callable[[str], None]) -> Iterator[None]:
    """If the block crashes, call `report` with the signal's name and end the job.

    Python's own handlers run only once the faulty call has returned, which it never does. So this one is set in C.
    """

    def on_crash(number: int) -> None:
        end_with(comm, lambda: report(signal.Signals(number).name))

    set_handler, handler = ctypes.CDLL(None).signal, _HANDLER(on_crash)
    set_handler.argtypes, set_handler.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    before = {number: set_handler(number, handler) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, previous in before.items():
            set_handler(number, previous)
