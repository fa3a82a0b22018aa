"""The watchdog: waits for MPI that report a hang, and name the rank that causes it.

A rank that has waited too long asks the ranks that it waits for what they are doing. Ranks answer from inside
their own waits and from inside `busy`. One that does not answer is the cause; one that is itself waiting for an
earlier operation is not, so only the ranks next to the cause report. In a collective each rank asks the one
before it. Where a rank's peers all wait with it, the first of them asks every rank, in case all are waiting.

Every rank goes through the same operations in the same order, so counting them tells who is behind.
"""

import atexit
import contextlib
import functools
import math
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from oceanhalo.comm.alarms import note_progress
from oceanhalo.comm.failure import abort
from oceanhalo.comm.limits import limits
from oceanhalo.notices import say

_MAIL_TAG = 1
_MAIL_SECONDS = 0.05
_SHARED_SPIN, _COLLECTIVE_SPIN, _EXCHANGE_SPIN = 0.0002, 0.002, 1.0
_ANSWER_SECONDS = 1.5
_BUSY_MAIL_SECONDS = _ANSWER_SECONDS / 4
_FOR_WRITING = 10
"""The factor on the limits during a write. A rank inside MPI-IO cannot answer, so a slow disk looks like a hang."""
_ELSEWHERE = -1
"""The operation of a rank that waits on another communicator."""
_ALL_WAIT = (
    "the other ranks, which are all waiting too. So their messages do not arrive: check the network, and with "
    "NCCL set NCCL_DEBUG=WARN or try --transport staged"
)


class Status(NamedTuple):
    operation: int
    what: str
    busy: bool = False
    waited: float = 0.0


@dataclass
class _Wait:
    """A wait that has gone on for long enough to be watched."""

    what: str
    awaited: Callable[[], list[int]]
    collective: bool
    counted: bool
    began: float
    since: float
    """The time from which the limits count. It is reset when a peer proves to be busy or itself waiting."""
    asked: float | None = None
    asked_everyone: bool = False
    warned: bool = False


_watchdogs: list["Watchdog"] = []
_busy: list[tuple["Watchdog", str, float]] = []
"""The busy blocks that this process is in: whose, for what, and since when."""
_answering = threading.RLock()
os.register_at_fork(after_in_child=_watchdogs.clear)  # a forked child is no rank, and must not say goodbye as one


class Watchdog:
    def __init__(self, mpi: Any, comm: Any) -> None:
        self._mpi, self._comm, self._rank = mpi, comm, comm.rank
        self._before, self._after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
        self._limits = limits()
        self._sent: list[Any] = []
        self._left_after: int | None = None
        """How many operations the rank before this one had made when it exited."""
        self._answers: dict[int, Status] = {}
        self._may_answer = mpi.Query_thread() >= mpi.THREAD_SERIALIZED
        self.operations = 0
        self.patience = 0
        self.shares_cores = False
        self.step = 0
        """The step that the last `apply` has reached, for messages."""
        if not _watchdogs:
            atexit.register(_leave, mpi)
            # MPI deletes this attribute as it finalises, which covers a script that finalises by hand.
            mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: _leave(mpi)), True)
        _watchdogs.append(self)

    def wait(
        self, done: Callable[[], bool], what: str, awaited: Callable[[], list[int]] | None = None, counted: bool = True
    ) -> None:
        """Poll until done. `awaited` names the ranks still waited for; without it this is a collective.

        A wait that only some ranks make is not counted: it belongs to the operation before it.
        """
        self.operations += counted
        note_progress(self._rank, what, self._allowance)
        if done():
            return
        began = next_mail = time.monotonic()
        state = _Wait(what, awaited or (lambda: [self._before]), awaited is None, counted, began, began)
        # Messages move only while polled, so an exchange spins for long. A collective soon gives its core away,
        # and so does a rank whose core another needs.
        spin = _SHARED_SPIN if self.shares_cores else _COLLECTIVE_SPIN if awaited is None else _EXCHANGE_SPIN
        # A busy block may have to wait for NCCL. That wait counts, and the answering thread must keep out of MPI.
        with _answering:
            while not done():
                now = time.monotonic()
                if now - began < spin:
                    os.sched_yield()
                else:
                    time.sleep(0.0003)
                if now > next_mail + _MAIL_SECONDS:
                    next_mail = now
                    note_progress(self._rank, what, self._allowance)
                    _read_all_mail(self, Status(self.operations, what, waited=now - began))
                    self._watch(state, now)

    def _allowance(self) -> float:
        """The factor on the limits for a blocking call, which in a busy block can only be one to the file system."""
        return _FOR_WRITING if self.patience or _busy else 1

    def _watch(self, wait: _Wait, now: float) -> None:
        if self._left_after is not None and self._left_after < self.operations:
            abort(
                f"rank {self._before} exited while rank {self._rank} waits in {wait.what}. Every rank must "
                f"make the same collective calls, and none may leave early.\n{_stack()}"
            )
        if wait.asked is None and now - wait.since > self._next_limit(wait):
            self._ask(wait, now, everyone=False)
        elif wait.asked is not None and now - wait.asked > _ANSWER_SECONDS:
            wait.asked = None
            (self._judge_everyone if wait.asked_everyone else self._judge)(wait, now)

    def _end(self) -> float:
        return self._limits.end * (_FOR_WRITING if self.patience else 1)

    def _next_limit(self, wait: _Wait) -> float:
        warn = self._limits.warn * (_FOR_WRITING if self.patience else 1)
        return self._end() if wait.warned else min(warn, self._end())

    def _ask(self, wait: _Wait, now: float, everyone: bool) -> None:
        wait.asked, wait.asked_everyone, self._answers = now, everyone, {}
        for rank in self._others() if everyone else wait.awaited():
            self._send(rank, "question", None)

    def _others(self) -> list[int]:
        return [rank for rank in range(self._comm.size) if rank != self._rank]

    def _judge(self, wait: _Wait, now: float) -> None:
        awaited = wait.awaited()
        if findings := [text for rank in awaited if (text := self._finding(rank, wait))]:
            self._report(wait, now, "; and for ".join(findings))
        elif all(self._comes_before(rank) for rank in awaited):
            self._ask(wait, now, everyone=True)
        else:
            wait.since = now

    def _comes_before(self, rank: int) -> bool:
        """Order ranks by operation, then by number, so that among ranks that wait for each other one is first."""
        status = self._answers[rank]
        return not status.busy and (self.operations, self._rank) < (status.operation, rank)

    def _finding(self, rank: int, wait: _Wait) -> str | None:
        status = self._answers.get(rank)
        if status is None:
            return _silent(rank)
        if status.busy or status.operation < self.operations:
            return None
        if status.operation > self.operations and not wait.counted:
            return None  # with NCCL, the host runs ahead
        if status[:2] != (self.operations, wait.what):
            lost = ", or the network has lost a message" * (status.operation > self.operations)
            return f"rank {rank}, which waits in {status.what} instead: the ranks' calls differ{lost}"
        if wait.collective or not wait.counted:
            return None  # it may be waiting for a third
        return f"rank {rank}, which waits in the same call: the network does not deliver their messages"

    def _judge_everyone(self, wait: _Wait, now: float) -> None:
        answers = self._answers.values()
        silent = [rank for rank in self._others() if rank not in self._answers]
        if any(status.busy or status.operation == _ELSEWHERE for status in answers):
            wait.since = now
        elif silent:
            self._report(wait, now, _silent(silent[0]))
        else:
            wait.since = max(wait.since, now - min(status.waited for status in answers) - _ANSWER_SECONDS)
            if now - wait.since > self._next_limit(wait):
                self._report(wait, now, _ALL_WAIT)

    def _report(self, wait: _Wait, now: float, cause: str) -> None:
        report = (
            f"rank {self._rank} has waited {now - wait.began:.0f} s in {wait.what}, at step {self.step}, for {cause}."
        )
        if now - wait.since > self._end():
            abort(f"{report} Ending the job; OCEANHALO_END_AFTER sets this limit.\n{_stack()}")
        wait.warned = True
        ending = "goes on" if self._end() == math.inf else f"ends if that lasts {self._end():g} s"
        say(f"{report} The job {ending}.\n{_stack()}")

    def _send(self, rank: int, kind: str, content: Any) -> None:
        self._sent = [request for request in self._sent if not request.Test()]
        self._sent.append(self._comm.isend((kind, content), rank, _MAIL_TAG))

    def read_mail(self, status: Status) -> None:
        envelope = self._mpi.Status()
        while message := self._comm.improbe(tag=_MAIL_TAG, status=envelope):
            kind, content = message.recv()
            if kind == "question":
                self._send(envelope.source, "answer", status)
            elif kind == "answer":
                self._answers[envelope.source] = content
            else:
                self._left_after = content

    def say_goodbye(self) -> None:
        """Tell the next rank how far this one got, so that a rank that exits early cannot leave the others hanging."""
        self._send(self._after, "goodbye", self.operations)

    def may_exit(self) -> bool:
        """Whether the rank before this one has said goodbye, and this one's mail has gone."""
        return self._left_after is not None and self._mpi.Request.Testall(self._sent)

    def watch_exit(self, waited: float) -> None:
        rank, before = self._rank, self._before
        note_progress(rank, "its exit", self._allowance)
        if waited > self._limits.exit:
            abort(f"rank {rank} has waited {waited:.0f} s at its exit for {_silent(before)}. Ending the job.")

    @contextlib.contextmanager
    def busy(self, what: str) -> Iterator[None]:
        """Mark slow work that is no hang, such as compiling. The block must not use MPI: a thread answers."""
        if self._may_answer:
            _start_answering()
        _busy.append((self, what, time.monotonic()))
        try:
            yield
        finally:
            with _answering:  # or both threads could be in MPI
                _busy.pop()


@functools.cache
def _start_answering() -> None:
    """Start the thread that answers for busy blocks. It stays, since a start costs more than most blocks do."""

    def answer() -> None:
        while True:
            time.sleep(_BUSY_MAIL_SECONDS)
            with _answering:
                for watchdog, what, since in _busy[:1]:
                    if time.monotonic() - since > _BUSY_MAIL_SECONDS:
                        _read_all_mail(watchdog, Status(watchdog.operations, what, busy=True))

    threading.Thread(target=answer, daemon=True).start()


def _read_all_mail(active: Watchdog, status: Status) -> None:
    """Answer on every communicator. On all but the active one, this rank says that it is behind."""
    for watchdog in _watchdogs:
        watchdog.read_mail(status if watchdog is active else status._replace(operation=_ELSEWHERE))


def _leave(mpi: Any) -> None:
    """Exchange goodbyes on every communicator, and answer questions meanwhile."""
    leaving = [] if mpi.Is_finalized() else list(_watchdogs)
    _watchdogs.clear()
    for watchdog in leaving:
        watchdog.say_goodbye()
    began = time.monotonic()
    while not all(watchdog.may_exit() for watchdog in leaving):
        waited = time.monotonic() - began
        for watchdog in leaving:
            watchdog.read_mail(Status(watchdog.operations + 1, "its exit", waited=waited))
        leaving[0].watch_exit(waited)
        time.sleep(0.002)


def _silent(rank: int) -> str:
    return f"rank {rank}, which has not come: it is computing or in the script's own code, or the network is down"


def _stack() -> str:
    frames = [frame for frame in traceback.extract_stack() if frame.filename != __file__]
    return "".join(traceback.format_list(frames)).rstrip()
