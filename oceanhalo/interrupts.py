"""Ctrl-C, held back until the state is whole.

Python raises KeyboardInterrupt between any two bytecodes, as between a kernel and the swap of its buffers.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which take longer than a small step
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_INSIST_SECONDS = 2.0
"""Another Ctrl-C, this long after the first, is not held. It is the way out of a slow function of the user's."""


class _Hold:
    """Stands in for the handler of SIGINT."""

    __slots__ = ("deferred", "depth", "handler", "heard")

    def __init__(self, handler: Callable[[int, Any], object]) -> None:
        self.handler, self.depth, self.deferred = handler, 0, False
        self.heard: float | None = None

    def __call__(self, number: int, frame: Any) -> None:
        if self is not _hold:  # the signal came just as the hold began or ended
            self.step_aside()
            self.deliver(frame)
        elif self.heard is None:
            self.heard = time.monotonic()
        elif time.monotonic() - self.heard > _INSIST_SECONDS:
            self.deliver(frame)

    def step_aside(self) -> None:
        if _signal.getsignal(_signal.SIGINT) is self:  # else the user has set another handler meanwhile
            _signal.signal(_signal.SIGINT, self.handler)

    def deliver(self, frame: Any = None) -> None:
        self.heard = None
        self.handler(_signal.SIGINT, frame)


_hold: _Hold | None = None


def hold() -> bool:
    """Hold Ctrl-C back. If this returns True, `release` must follow. Holds nest, and act only on the main thread."""
    global _hold
    if not _in_main_thread():
        return False
    if _hold is None:
        if not callable(handler := _signal.getsignal(_signal.SIGINT)):
            return False
        _signal.signal(_signal.SIGINT, new := _Hold(handler))
        _hold = new
    _hold.depth += 1
    return True


def release() -> None:
    """The outermost release passes on what was held."""
    global _hold
    if _hold is None:  # the process has forked since
        return
    _hold.depth -= 1
    if _hold.depth:
        return
    ended, _hold = _hold, None
    ended.step_aside()
    if ended.heard is not None:
        ended.deliver()


@contextlib.contextmanager
def held() -> Iterator[None]:
    holding = hold()
    try:
        yield
    finally:
        if holding:
            release()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """The block is one step, so a held Ctrl-C is not passed on between the steps of the calls inside it."""
    hold = _hold if _in_main_thread() else None
    if hold is None or hold.deferred:
        yield
        return
    hold.deferred = True
    try:
        yield
    finally:
        hold.deferred = False


def pending() -> bool:
    return _hold is not None and _hold.heard is not None and not _hold.deferred and _in_main_thread()


def deliver() -> None:
    """Pass a held Ctrl-C on now, at a point where the caller may stop. A handler of the user's need not raise."""
    if _hold is not None and pending():
        _hold.deliver()


def _in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _after_fork() -> None:
    """A worker never comes to the end of the call that it was forked in."""
    global _hold
    if _hold is not None:
        _hold.step_aside()
    _hold = None


os.register_at_fork(after_in_child=_after_fork)
