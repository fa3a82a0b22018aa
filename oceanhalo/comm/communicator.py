"""The ranks of a domain. One rank needs no MPI at all."""

import contextlib
import functools
import itertools
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm import failure, startup
from oceanhalo.comm.alarms import alarm
from oceanhalo.comm.turns import SharedTurn, fork_refusal
from oceanhalo.comm.watchdog import Watchdog
from oceanhalo.errors import Error, InputError, SetupError

Value = TypeVar("Value")
ARRAY_TAG = 3
_SAME_CALLS = (
    "Every rank must make the same collective calls, in the same order and with the same scalars: keep them out of "
    "`if domain.rank == 0`, loop over a sorted list and not a set, and take a value such as dt from a reduction and "
    "not from one rank's interior."
)
_job_turn = SharedTurn()
_forked = False


class Communicator:
    """A private duplicate of an MPI communicator. Each call takes `what`, which the watchdog prints if it hangs.

    Each message carries a stamp: a hash of the call that it belongs to, by which ranks in different calls are caught.
    """

    def __init__(self, comm: Any = None) -> None:
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size
        self.given = comm
        """The mpi4py communicator that it was made from, or None without MPI."""
        self.stamp = 0
        self.number = itertools.count().__next__
        """Gives each new domain or set of particles a serial number, which tells apart fields of the same name."""
        if self.size > 1:
            self.mpi = startup.load_mpi()[0]
            with alarm(self.rank, "the first call on a communicator"):
                self.comm = comm.Dup()  # so that no message of the user's can match one of ours
                self.channels = comm.Dup()  # for channels, which send the stamp as the tag
            self.watchdog = Watchdog(self.mpi, self.comm)
            self.tags: int = self.mpi.COMM_WORLD.Get_attr(self.mpi.TAG_UB)
            self.turn = SharedTurn() if self.mpi.Query_thread() == self.mpi.THREAD_MULTIPLE else _job_turn

    @contextlib.contextmanager
    def stamped(self, stamp: int) -> Iterator[None]:
        """Messages in the block carry this stamp, mixed with those of the blocks around it."""
        before, self.stamp = self.stamp, stamp_of(self.stamp, stamp)
        try:
            yield
        finally:
            self.stamp = before

    def at_step(self, step: int) -> None:
        if self.size > 1:
            self.watchdog.step = step

    def barrier(self, what: str) -> None:
        if self.size > 1:
            self.watchdog.wait(self.comm.Ibarrier().Test, what)

    def allgather(self, value: Value, what: str) -> list[Value]:
        if self.size == 1:
            return [value]
        self.barrier(what)  # the wait happens here, where it is watched and does not spin
        calls, values = zip(*self.comm.allgather(((what, self.stamp), value)), strict=True)
        for rank, call in enumerate(calls):
            if call != calls[0]:
                other = call[0] + " with another domain, fields, scalars or time" * (call[0] == calls[0][0])
                raise InputError(
                    f"The ranks' calls differ. Rank 0 is in {calls[0][0]} while rank {rank} is in {other}. "
                    + _SAME_CALLS
                )
        return list(values)

    def agree(self, value: object, what: str) -> bool:
        """Whether all ranks gave the same value."""
        first, *others = self.allgather(value, what)
        return all(each == first for each in others)

    def gather(self, value: Value, what: str) -> list[Value]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        self.barrier(what)
        return [value] if self.size == 1 else self.comm.gather(value) or []

    def broadcast(self, value: Value, what: str) -> Value:
        """Rank 0's value."""
        return self.allgather(value if self.rank == 0 else None, what)[0]  # type: ignore[return-value]

    def alltoall(self, rows: NDArray[Any], what: str) -> NDArray[Any]:
        """Exchange rows of integers. Row r goes to rank r, and row r of the result comes from it."""
        if self.size == 1:
            return rows.copy()
        stamp = stamp_of(what, self.stamp)
        sent = np.column_stack([rows, np.full(self.size, stamp)]).astype(np.int64)
        received = np.empty_like(sent)
        self.watchdog.wait(self.comm.Ialltoall(sent, received).Test, what)
        if (others := np.flatnonzero(received[:, -1] != stamp)).size:
            raise self.mismatch(what, f"rank {others[0]}")
        return received[:, :-1].reshape(rows.shape)

    def mismatch(self, what: str, peer: str) -> InputError:
        return InputError(
            f"The ranks' calls differ. Rank {self.rank} is in {what}, but the message from {peer} belongs to another "
            f"call, or to this one with other fields or scalars. {_SAME_CALLS}"
        )

    def send(self, array: NDArray[Any], rank: int, what: str) -> None:
        # Synchronous, or rank 0 would have to hold everyone's messages at once.
        self.watchdog.wait(self.comm.Issend(array, rank, ARRAY_TAG).Test, what, lambda: [rank], counted=False)

    def receive(self, array: NDArray[Any], rank: int, what: str) -> None:
        self.watchdog.wait(self.comm.Irecv(array, rank, ARRAY_TAG).Test, what, lambda: [rank], counted=False)

    def subset(self, ranks: Sequence[int]) -> "Communicator | None":
        """A communicator of these ranks, and None on the others. Collective."""
        self.barrier("splitting the job")
        comm = self.comm.Split(0 if self.rank in ranks else self.mpi.UNDEFINED, self.rank)
        return Communicator(comm) if self.rank in ranks else None

    @contextlib.contextmanager
    def patient(self) -> Iterator[None]:
        """Lengthen the time limits in the block, so that a slow disk is not taken for a hang."""
        if self.size > 1:
            self.barrier("writing a file")  # a rank that never comes is still a hang
            self.watchdog.patience += 1
        try:
            yield
        finally:
            if self.size > 1:
                self.watchdog.patience -= 1

    def busy(self, what: str) -> contextlib.AbstractContextManager[None]:
        return self.watchdog.busy(what) if self.size > 1 else contextlib.nullcontext()

    @contextlib.contextmanager
    def together(self, what: str, may_be_slow: bool = True) -> Iterator[None]:
        """If the block raises one of our errors on any rank, raise it on all. The block must not communicate."""
        failed: Error | None = None
        try:
            with self.busy(what) if may_be_slow else contextlib.nullcontext():
                yield
        except Error as error:
            failed = error
        outcomes = self.allgather(failed, what)
        for rank, first in enumerate(outcomes):
            if first is not None and failed is not None and all(str(each) == str(first) for each in outcomes):
                raise failed
            if first is not None:
                raise type(first)(f"On rank {rank}: {first}") from failed

    def on_root(self, action: Callable[[], Value], what: str) -> Value:
        """Run an action on rank 0 alone, and give all ranks its result or its error."""
        result: Any = None
        with self.together(what):
            if self.rank == 0:
                result = action()
        return self.broadcast(result, what)  # type: ignore[no-any-return]


def stamp_of(*parts: object) -> int:
    """A 32-bit hash of some values, whose repr must be the same in every process."""
    return zlib.crc32(repr(parts).encode())


def communicator(comm: Any = None) -> Communicator:
    """The Communicator for an mpi4py one, or by default for the whole job. Collective the first time."""
    if _forked and getattr(comm, "size", startup.world_size()) > 1:
        raise SetupError(fork_refusal("the ranks of an MPI job"))
    if isinstance(comm, Communicator):
        return comm
    mpi, _ = startup.load_mpi()
    startup.check_launch()
    if comm is not None and (mpi is None or not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL):
        raise InputError(f"comm must be an mpi4py intracommunicator that this rank belongs to, not {comm!r}.")
    if mpi is None:
        return Communicator()
    if startup.world_size() > 1:
        failure.guard_job()
    comm = mpi.COMM_WORLD if comm is None else comm
    # One duplicate serves all the domains on a communicator: MPI has only a few thousand to give.
    if comm.Get_attr(_key(mpi)) is None:
        comm.Set_attr(_key(mpi), Communicator(comm))
    return comm.Get_attr(_key(mpi))  # type: ignore[no-any-return]


@functools.cache
def _key(mpi: Any) -> int:
    return int(mpi.Comm.Create_keyval())


def _after_fork() -> None:
    global _forked
    _forked = startup.has_started()


os.register_at_fork(after_in_child=_after_fork)
