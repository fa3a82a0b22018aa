"""Recording: a tape's entries, and as much of the values that they passed through as its memory holds."""

import contextlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from oceanhalo.adjoint.entries import Entry, Frame, Needs
from oceanhalo.adjoint.holdings import Holdings, State, is_constant
from oceanhalo.adjoint.steps import Steps
from oceanhalo.adjoint.watch import Watch, version_of
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.context import Context
from oceanhalo.domain.field import FieldCore, written_by_hand
from oceanhalo.domain.keywords import parameter_of
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.taping import Carried, Held
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.marks import Mark, warn_if_marked
from oceanhalo.stencils.scalars import is_supplied

_DEFAULT_SHARE, _MOST_SHARE = 0.5, 0.9
"""Of the free memory: what a tape takes unless it is told, and the most that it takes whatever it is told."""


class Checkpoint(NamedTuple):
    step: int
    state: State
    """The fields that had been written by then. The others are as the tape began."""


class Tally:
    """Counts the bytes that entries keep, in their order."""

    def __init__(self) -> None:
        self._changed: set[Held] = set()

    def first(self, entry: Entry, needs: Needs) -> int:
        """What an entry keeps once, beside what each step does: the fields that others have changed for it."""
        new = self._changed.intersection(needs.steady)
        self._changed = self._changed - new | set(entry.writes)
        return entry.holdings.bytes_of(new)


class Recording:
    """The entries of a domain, and of those that are linked to it.

    It keeps every step's frame for as long as they fit. Then it drops them, and keeps evenly spaced checkpoints in up
    to half of its memory, for it cannot know how long the run will be.
    """

    def __init__(self, context: Context, memory: int | None) -> None:
        self.context, self.catalogues = context, list[Catalogue]()
        """The tape's own domain comes first."""
        self._asked, self.memory = memory, 0
        self.entries: list[Entry] = []
        self.count = 0
        """The steps of all the entries."""
        self.holdings = Holdings({})
        """All that the entries read or write."""
        self.start: dict[Held, Any] = {}
        """Their first values, but for those that were discarded unread."""
        self.carried_ends: dict[Carried, Any] = {}
        self.frames: list[Frame] | None = []
        self.checkpoints: list[Checkpoint] = []
        self.written: dict[Held, None] = {}
        self.readings: Counter[Hashable] = Counter()
        """For each source of a flow, the number of entries that read it."""
        self.set_unread: set[StoredField] = set()
        """The fields that were given new values before anything had read them."""
        self.held_bytes = 0
        """What it holds beside frames and checkpoints."""
        self.is_broken, self.mark = False, Mark(speaks=self.context.comm.rank == 0)
        self._operations_bytes, self._checked_for = 0, -1
        """What the entries hold; and the room that the checkpoints were last found to fit in."""
        self._tally, self._length, self._longest_step = Tally(), 0, 0
        self._spacing = self._last_checkpoint = 0
        """In the bytes of frames, as `_length` is."""
        self.watch = Watch(alone=context.comm.size == 1)
        self._ends: dict[FieldCore, int] = {}

    def include(self, catalogue: Catalogue) -> None:
        self.catalogues.append(catalogue)
        self.watch.follow(map(core_of, catalogue.fields.values()))

    def record(self, entry: Entry, count: int) -> None:
        self.watch.before_writing(entry.writes)
        needs = entry.needs(None)
        length = needs.step_bytes * count + (0 if entry.steps else self._admit(entry, needs))
        with self._running(entry):
            if self.frames is not None and self.held_bytes + self._length + length <= self.memory:
                self.frames += entry.keep(entry.steps, entry.steps + count, None)
            else:
                self._checkpoint_if_due()
                entry.advance(entry.steps, entry.steps + count)
        if not entry.steps:
            self.written.update(dict.fromkeys(entry.writes))
            self.entries.append(entry)
        entry.steps, self.count, self._length = entry.steps + count, self.count + count, self._length + length

    @contextlib.contextmanager
    def _running(self, entry: Entry) -> Iterator[None]:
        try:
            with self.context.untaped():
                yield
        except BaseException:
            self.is_broken = True
            if isinstance(entry, Steps):
                entry.storage.spoil(entry.program.writes)
            raise

    def _admit(self, entry: Entry, needs: Needs) -> int:
        """Keep the first values of a new entry's fields, if there is room for it. Returns what it keeps just once."""
        for label, value in entry.keywords.items():
            if label != "dt" and not is_supplied(label):  # the lengths of steps are held fixed
                warn_if_marked(value, f"the scalar {parameter_of(label)}")
        if not self.memory:
            room = self.context.storage.room_for_tape()
            self.memory = max(1, int(min(self._asked or room * _DEFAULT_SHARE, room * _MOST_SHARE)))
        entry.storage.refit(entry.context.catalogue().all_stored())
        new = [field for field in entry.fields if field not in self.holdings and field not in entry.discards]
        self.holdings.add(entry.fields, entry.storage)
        self.readings.update({source for source, _ in entry.flows()})
        self.start |= self.holdings.keep(new)
        # A constant shares its buffer with the tape until it is set or viewed.
        copied = [f for f in self.start if not is_constant(f) or f in self.written or f in entry.writes]
        self._operations_bytes += entry.held_bytes
        self.held_bytes, once = self._operations_bytes + self.holdings.bytes_of(copied), self._tally.first(entry, needs)
        self._longest_step = max(self._longest_step, needs.step_bytes + once)
        if (least := self.held_bytes + self._longest_step) > self.memory:
            raise InputError(
                f"The tape needs {least:,} bytes on each rank, for its fields' first values, for those that were set "
                f"from outside, and for one step, but it has {self.memory:,}. Give oh.Tape more memory=."
            )
        return once

    def checkpoint_bytes(self, checkpoints: Iterable[Checkpoint]) -> int:
        """Checkpoints share the buffers of the fields that did not change between them."""
        buffers = {kept.buffer: field for _, state in checkpoints for field, kept in state.items()}
        first = {kept.buffer for kept in self.start.values()}
        return self.holdings.bytes_of(field for buffer, field in buffers.items() if buffer not in first)

    def checkpoint(self, step: int) -> Checkpoint:
        return Checkpoint(step, self.holdings.keep(self.written))

    def _checkpoint_if_due(self) -> None:
        room = (self.memory - self.held_bytes - self._longest_step) // 2
        if self.frames is not None:
            self.frames, self._spacing = None, max(1, room)
        if self._length - self._last_checkpoint >= self._spacing and self.holdings.bytes_of(self.written) <= room:
            self.checkpoints.append(self.checkpoint(self.count))
            self._last_checkpoint, self._checked_for = self._length, -1
        while self._checked_for != room and self.checkpoint_bytes(self.checkpoints) > room:
            self.checkpoints, self._spacing = self.checkpoints[-1:0:-2][::-1], 2 * self._spacing
        self._checked_for = room

    def end(self, failed: bool) -> None:
        """Give the fields buffers of their own again, and refuse a tape whose fields were written by hand.

        After an exception, which may be one rank's alone, it sends nothing.
        """
        self.mark.end()
        holdings, cores = self.holdings, (core_of(f) for each in self.catalogues for f in each.fields.values())
        used = [core for core in cores if core.stored in holdings]
        holdings.unshare(field for field in holdings.storages if not is_constant(field) or field in self.written)
        holdings.unshare(core.stored for core in used if core.views)
        for entry in self.entries:
            entry.is_replay = True
        if failed:
            self.is_broken = True
            return
        self.watch.check_all()
        self._ends = {core: version_of(core) for core in used}
        self.carried_ends = {state: state.keep() for state in holdings.carried}
        by_hand = [*self.watch.written, *(name for state in holdings.carried for name in state.written_by_hand())]
        if names := self._on_any_rank(by_hand, "ending a tape"):
            self.is_broken = True
            raise written_by_hand(names)

    def changed_since_end(self, fields: Iterable[Held]) -> list[str]:
        """The names of those that have changed on any rank since the tape ended. Collective."""
        stored = set(fields)
        own = [core.kind.name for core, end in self._ends.items() if core.stored in stored and version_of(core) != end]
        ends = self.carried_ends.items()
        own += ["the particles' position" for state, end in ends if state in stored and state.has_moved(end)]
        return self._on_any_rank(own, "starting a gradient")

    def _on_any_rank(self, names: Sequence[str], what: str) -> list[str]:
        return sorted({name for each in self.context.comm.allgather(names, what) for name in each})
