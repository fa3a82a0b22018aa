"""A domain's lock, which keeps other threads, forked processes and Ctrl-C out of the middle of a call."""

import os
import threading
import weakref
from types import TracebackType

from oceanhalo import interrupts
from oceanhalo.comm.failure import end_job
from oceanhalo.errors import InputError, SetupError

_turns: "weakref.WeakSet[Turn]" = weakref.WeakSet()


class Turn:
    """The lock that each call on a domain of one rank holds. Other threads wait for it, and Ctrl-C is deferred.

    `not_forkable` names what a forked process cannot inherit, if the domain has any.
    """

    def __init__(self, not_forkable: str = "") -> None:
        self._lock, self._not_forkable = threading.RLock(), not_forkable
        self._holds: list[bool] = []
        self._refusal = ""
        _turns.add(self)

    def __enter__(self) -> None:
        if self._refusal:
            raise SetupError(self._refusal)
        holding = interrupts.hold()
        try:
            self._lock.acquire()
        except BaseException:
            if holding:
                interrupts.release()
            raise
        self._holds.append(holding)

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        holding = self._holds.pop()
        self._lock.release()
        if holding:
            interrupts.release()

    def after_fork(self) -> None:
        if self._not_forkable:
            self._refusal = fork_refusal(self._not_forkable)
        elif self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._refusal = fork_refusal("a domain that another thread was using")


class SharedTurn(Turn):
    """The lock for a domain of several ranks, which must all make the same calls.

    A thread that waited would come in at another step on each rank, so it is refused. Ctrl-C likewise reaches each
    rank at another step, so it ends the job.
    """

    def __init__(self) -> None:
        super().__init__("the ranks of an MPI job")

    def __enter__(self) -> None:
        if self._refusal:
            raise SetupError(self._refusal)
        if not self._lock.acquire(blocking=False):
            raise InputError(
                "Two threads are using a domain of several ranks at once, so the ranks' calls would not match. Make "
                "all calls from one thread, as from a callback of Simulation.every, and hand the others the results."
            )

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._lock.release()
        if isinstance(error, KeyboardInterrupt):
            end_job(
                "interrupted in the middle of a call, which leaves the ranks at different steps. Ending the job. "
                "In Simulation.run, one Ctrl-C stops all ranks at the same step.",
                130,
            )


def fork_refusal(what: str) -> str:
    return (
        f"A forked process cannot use {what}. Start the workers with multiprocessing.get_context('spawn'), and build "
        "each model inside its worker. In an MPI job, give the workers OCEANHALO_SERIAL=1."
    )


def _after_fork() -> None:
    for turn in list(_turns):
        turn.after_fork()


os.register_at_fork(after_in_child=_after_fork)
