"""Keeping and putting back what a tape passes through: the fields of several domains, and particles."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oceanhalo.domain.storage import Storage, StoredField
from oceanhalo.domain.taping import Carried, Held

State = Mapping[Held, Any]
"""What was kept of each."""


class Holdings:
    """Some things, each with the storage of its domain."""

    def __init__(self, storages: dict[Held, Storage]) -> None:
        self.storages = storages

    def __contains__(self, thing: object) -> bool:
        return thing in self.storages

    def add(self, things: Iterable[Held], storage: Storage) -> None:
        self.storages.update(dict.fromkeys(things, storage))

    @property
    def carried(self) -> list[Carried]:
        return [thing for thing in self.storages if isinstance(thing, Carried)]

    def bytes_of(self, things: Iterable[Held]) -> int:
        """What keeping these takes on the fullest rank."""
        return sum(
            each.most_bytes if isinstance(each, Carried) else self.storages[each].most_bytes(each.kind.varies)
            for each in things
        )

    def keep(self, things: Iterable[Held]) -> dict[Held, Any]:
        return {each: each.keep() if isinstance(each, Carried) else self.storages[each].keep(each) for each in things}

    def put_back(self, state: State) -> None:
        for thing, kept in state.items():
            if isinstance(thing, Carried):
                thing.restore(kept)
            else:
                self.storages[thing].put_back(thing, kept)

    def unshare(self, things: Iterable[Held]) -> None:
        """Give the fields among them buffers of their own. Particles see to that themselves, as they change."""
        for field in fields_among(things):
            self.storages[field].unshare([field])

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """The block may restore and change them all. Afterwards they are as they were."""
        with contextlib.ExitStack() as stack:
            for storage in dict.fromkeys(self.storages.values()):
                own = (field for field in fields_among(self.storages) if self.storages[field] is storage)
                stack.enter_context(storage.set_aside(own))
            for state in self.carried:
                stack.enter_context(state.set_aside())
            yield


def fields_among(things: Iterable[Held]) -> list[StoredField]:
    return [thing for thing in things if isinstance(thing, StoredField)]


def is_constant(thing: Held) -> bool:
    return isinstance(thing, StoredField) and thing.kind.constant
