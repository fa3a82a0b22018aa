"""What a tape is a list of. An entry has some steps, which it can run again, run while keeping values, and reverse."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from oceanhalo.adjoint.holdings import Holdings, State, fields_among
from oceanhalo.adjoint.keeping import KeptStep
from oceanhalo.adjoint.weights import DomainWeights
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.taping import Carried, Held, Taped

Active = Collection[Hashable] | None
"""What a gradient passes through. None for all that any gradient could."""


class Frame(NamedTuple):
    """What the adjoint of one step reads."""

    changing: KeptStep
    steady: State


class Needs(NamedTuple):
    step_bytes: int
    """What it keeps anew at each step."""
    steady: Sequence[Held]
    """The fields of which it keeps the values that it finds, too."""


class Entry(ABC):
    """Its methods take the numbers of steps, from `start` up to `stop`, and are collective."""

    fields: Sequence[Held]
    writes: Sequence[Held]
    discards: Sequence[Held] = ()
    steps = 0
    held_bytes = 0
    keywords: Mapping[str, Any] = MappingProxyType({})
    is_replay = False
    """Set when the tape has ended. Records have their rows by then."""

    def __init__(self, halos: Halos) -> None:
        self.halos, self.context, self.storage = halos, halos.context, halos.context.storage
        self.time = halos.context.walls.time

    @abstractmethod
    def flows(self) -> Iterable[tuple[Hashable, Hashable]]:
        """Each pair of a source and something that varies with it: fields, scalars' names, feeds and records."""

    @abstractmethod
    def needs(self, active: Active) -> Needs: ...

    @abstractmethod
    def advance(self, start: int, stop: int) -> None: ...

    @abstractmethod
    def keep(self, start: int, stop: int, active: Active) -> list[Frame]:
        """Advance, and give a frame for each step."""

    @abstractmethod
    def reverse(self, start: int, stop: int, frames: Sequence[Frame], weights: DomainWeights) -> None: ...

    def prepare(self, active: Active) -> None:
        """Refuse a gradient that cannot be had, before any is computed."""
        return

    @property
    def holdings(self) -> Holdings:
        return Holdings(dict.fromkeys(self.fields, self.storage))

    def restore(self, state: State) -> None:
        for thing, kept in state.items():
            if isinstance(thing, Carried):
                thing.restore(kept)
            else:
                self.storage.restore(thing, kept)


class Single(Entry):
    """An operation that brings its own adjoint."""

    def __init__(self, halos: Halos, operation: Taped) -> None:
        super().__init__(halos)
        self.operation, self.writes, self.held_bytes = operation, operation.writes, operation.held_bytes
        self.keywords, self.discards = operation.keywords, operation.discards
        self.fields = list(dict.fromkeys([*operation.reads, *operation.writes, *operation.needs]))

    def flows(self) -> Iterable[tuple[Hashable, Hashable]]:
        return self.operation.flows()

    def _is_active(self, active: Active) -> bool:
        return active is None or any(source in active and target in active for source, target in self.flows())

    def needs(self, active: Active) -> Needs:
        if not self._is_active(active):
            return Needs(0, ())
        operation = self.operation
        changing = [field for field in operation.needs if field in self.writes]
        steady = [field for field in operation.needs if field not in self.writes]
        return Needs(self.holdings.bytes_of(changing), steady)

    def advance(self, start: int, stop: int) -> None:
        self._set_the_scene()
        self.holdings.unshare(self.writes)
        self.operation.run()

    def keep(self, start: int, stop: int, active: Active) -> list[Frame]:
        before = self.holdings.keep(self.operation.needs if self._is_active(active) else ())
        self.advance(start, stop)
        return [Frame({}, before)]

    def reverse(self, start: int, stop: int, frames: Sequence[Frame], weights: DomainWeights) -> None:
        if self._is_active(weights.active):
            self.restore(frames[0].steady)
            self._set_the_scene()
            self.operation.reverse(weights)
        else:
            for field in fields_among(self.writes):
                weights.clear(field)

    def _set_the_scene(self) -> None:
        self.storage.refit(fields_among(self.fields))
        if self.halos.timed:
            self.halos.set_time(self.time)
