"""The core of a user's particles, as a state that tapes keep, and that an optimiser's runs put back."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.domain.core import DomainCore
from oceanhalo.domain.stateful import Undo
from oceanhalo.domain.taping import Carried, Taped
from oceanhalo.errors import InputError
from oceanhalo.faces import weak_face
from oceanhalo.particles import collecting
from oceanhalo.particles.core import ParticlesCore
from oceanhalo.particles.store import KeptRows, Store
from oceanhalo.particles.weighted import Weighted, checked_weights


class KeptParticles(NamedTuple):
    buffer: KeptRows
    total: int
    next_id: int


class CarriedParticles(ParticlesCore, Carried):
    def __init__(self, face: Any, domain: DomainCore) -> None:
        super().__init__(domain)
        self._face, self.most_bytes = weak_face(face), 0
        self._tape: Callable[[], object] = lambda: None
        """The last one that recorded an operation of theirs."""
        self._lent: set[str] = set()
        """The columns of which the user has had views."""
        self._checksums: dict[str, int] = {}
        self._by_hand: list[str] = []
        self.latest: Callable[[], Taped | None] = lambda: None
        """The last operation on that tape that changed them, or read an attribute."""
        domain.context.stateful.add(self)

    @property
    def is_on_tape(self) -> bool:
        """Whether a tape is on, and has used them."""
        return self.context.tape is not None and self._tape() is self.context.tape

    def tidy(self) -> None:
        """Sort by the face's method, which a user may have replaced. A tape can outlive the face."""
        try:
            sort = self._face.sort
        except ReferenceError:
            sort = self.sort
        sort()

    def carry_out(self, operation: Taped, *, is_aside: bool = False, context: Context | None = None) -> None:
        """Run it, and record it if a tape is on. Collective.

        One that `is_aside` only reads the positions. `context` is that of its fields, if they are on a linked domain.
        """
        if (tape := (context or self.context).tape) is None:
            operation.run()
            return
        if not self.is_on_tape:
            self._tape, self._checksums, self._by_hand, self.most_bytes = weakref.ref(self.context.tape), {}, [], 1
            self.latest = lambda: None
        row = 8 + sum(column.dtype.itemsize for column in self.store.columns.values())  # with room for one more
        self.most_bytes = max(self.most_bytes, *self.comm.allgather(row * self.store.count, "taping particles"))
        self.written_by_hand()
        tape.perform(operation)
        self._checksums = {name: self._checksum(name) for name in self._lent & set(self.store.columns)}
        self.latest = self.latest if is_aside else weakref.ref(operation)

    def view(self, name: str) -> Array:
        """A column for the user, who may write to it."""
        self.store.unshare()
        self._lent.add(name)
        if self.is_on_tape and name not in self._checksums:
            self._checksums[name] = self._checksum(name)
        return self.context.leaving(self.store[name])

    def assign(self, name: str, values: Any) -> None:
        if self.context.tape is not None:
            raise InputError(
                f"particles[{name!r}] was assigned to while a tape was on, and a gradient cannot follow that. Set it "
                "before the tape, or compute it in a field and read that."
            )
        self.store.unshare()
        self.device.copy(self.store[name], values)

    def written_by_hand(self) -> list[str]:
        changed = (name for name, known in self._checksums.items() if self._checksum(name) != known)
        self._by_hand += [f"particles[{name!r}]" for name in changed]
        return self._by_hand

    def _checksum(self, name: str) -> int:
        return collecting.own_checksum(self.store, {"id", name})

    def keep(self) -> KeptParticles:
        rows = self.store.keep()
        if self._lent:
            self.store.unshare()
        return KeptParticles(rows, self.count, self.next_id)

    def restore(self, kept: KeptParticles) -> None:
        self.store.restore(kept.buffer)
        self.count, self.next_id, self.moves = kept.total, kept.next_id, self.moves + 1

    def has_moved(self, kept: KeptParticles) -> bool:
        (then := Store(self.device)).adopt(kept.buffer.columns)
        return len({collecting.own_checksum(each, ("id", *self.geometry.axes)) for each in (then, self.store)}) > 1

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        kept = KeptParticles(self.store.keep(), self.count, self.next_id)
        try:
            yield
        finally:
            self.restore(kept)

    def mark(self) -> Undo:
        """If the user has views, the values go back into that memory."""
        kept, viewed = self.keep(), {name: self.store[name] for name in self.store.columns} if self._lent else {}

        def undo() -> None:
            self.restore(kept)
            if viewed:
                for name, column in viewed.items():
                    self.device.copy(column, self.store[name])
                self.store.adopt(viewed)

        return undo

    def total(self, weights: Any) -> float:
        columns = checked_weights(self, self.smooth_columns(), weights)
        return float(sum(np.sum(self.whole(name) * each.astype(float)) for name, each in columns.items()))

    def values(self) -> NDArray[np.float64]:
        return np.column_stack([self.whole(name) for name in self.geometry.axes])

    def weighted(self, kept: KeptParticles, weights: Sequence[Any]) -> Weighted:
        copy = Weighted(self.domain, self.store, kept.buffer.columns, kept.total)
        for each in weights:
            copy.seed(each)
        return copy
