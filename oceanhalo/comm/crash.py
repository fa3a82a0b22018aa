"""Printing a message when a library crashes with a signal."""

import contextlib
import ctypes
import signal
from collections.abc import Callable, Iterator

_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)
_SIGACTION_BYTES = 256
"""Room for any platform's struct sigaction, which is saved and put back unread."""

_libc = ctypes.CDLL(None)


@contextlib.contextmanager
def reported(report: Callable[[str], None]) -> Iterator[None]:
    """If the block crashes, call `report` with the signal's name. The crash then goes on to the handler that was set
    before, such as MPI's, which prints a backtrace.

    Python's own handlers run only once the faulty call has returned, which it never does. So this one is set in C.
    """
    before = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in _SIGNALS}

    def restore() -> None:
        for number, action in before.items():
            _libc.sigaction(number, action, None)

    def on_crash(number: int) -> None:
        restore()
        signal.alarm(20)  # the crash may have left a lock held
        try:
            report(signal.Signals(number).name)
        finally:
            signal.raise_signal(number)

    handler = _HANDLER(on_crash)
    for number, action in before.items():
        _libc.sigaction(number, None, action)
        _libc.signal(number, handler)
    try:
        yield
    finally:
        restore()
