"""What the rooms below `adjoint` know of a tape: how to put an operation on it, and how to reverse one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.storage import StoredField
from oceanhalo.marks import Mark


class Backward(Protocol):
    """The state of a sweep back through a tape."""

    active: Collection[Hashable]
    """The fields, and whatever else is in some `flows`, that lie on a way from `wrt` to the loss."""
    records: Mapping[Hashable, NDArray[np.float64]]
    """The user's weights for each `Recorded` in the loss."""

    def weight(self, field: StoredField) -> Any:
        """The FieldCore that holds the loss's gradient with respect to a field, as that is at this point of the tape.

        It is zero beyond the walls and on the faces that a wall holds. Collective.
        """

    def clear(self, field: StoredField) -> None:
        """Make a field's weight zero, as for a value that was overwritten."""


class Recorded(ABC):
    """The core of a record that a loss may be made of."""

    context: Any

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """That of its values so far, and so of its weights."""


class Taped(ABC):
    """An operation other than stencils, with its adjoint. The tape is off while either runs."""

    reads: Sequence[StoredField] = ()
    """All the fields that `run` depends on, even for a first guess."""
    writes: Sequence[StoredField] = ()
    needs: Sequence[StoredField] = ()
    """The fields that `reverse` reads. It finds them as they were before `run`, and must not change them."""
    held_bytes = 0
    """What it holds on a rank's device for as long as the tape does. Alike on all ranks."""
    keywords: Mapping[str, Any] = MappingProxyType({})
    """The scalars whose names are in its `flows`."""

    @abstractmethod
    def run(self) -> None:
        """It is called once when it is recorded, and may be called again from the same fields, for the same bits."""

    @abstractmethod
    def reverse(self, backward: Backward) -> None:
        """Turn the weights of what it wrote into those of what it read. It is called if any `flows` are active."""

    def flows(self) -> Iterable[tuple[Hashable, Hashable]]:
        """Each pair of something that it reads and something that varies with that: fields, or a record."""
        return [(source, target) for source in self.reads for target in self.writes]


class Recorder(Protocol):
    """The tape that is on, which is the context's `tape`. All but `lend` are collective."""

    mark: Mark
    """For the numbers that the user takes from fields."""

    def steps(self, program: Any, fields: Sequence[StoredField], inputs: Any, done: int, count: int) -> None:
        """Run and record what `Program.run_passes` would."""

    def perform(self, operation: Taped) -> None:
        """Run and record it."""

    def set(self, field: Any, values: Any) -> None:
        """Run and record `FieldCore.set`."""

    def evaluated(self, quantity: Any, like: Any = None) -> StoredField:
        """A hidden field that holds a QuantityCore's present values by recorded stencils, until the next such call.

        It has the axes and the stagger of the FieldType `like`, by default the quantity's own.
        """

    def lend(self, field: Any) -> None:
        """Note that the user has a view of a FieldCore, and could write through it."""
