"""What a domain's fields and plans share."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast

from oceanhalo.comm.communicator import stamp_of
from oceanhalo.comm.placement import Placement
from oceanhalo.comm.transports import Transport
from oceanhalo.comm.turns import Turn
from oceanhalo.domain.storage import Storage
from oceanhalo.domain.timeline import Timeline
from oceanhalo.errors import InputError
from oceanhalo.grid.layout import Tile

if TYPE_CHECKING:
    from oceanhalo.domain.field import Field

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass
class Context:
    tile: Tile
    placement: Placement
    transport: Transport
    overlap: bool
    steps_per_exchange: int | None
    pinned_variant: str | None = None
    isolated: bool = False
    """For the benchmark alone: send nothing and compute no cell twice, which makes the results wrong."""
    timeline: Timeline | None = None
    steps: int = 0
    """All the steps applied so far."""
    clock: float = 0.0
    """The time to which a model last stepped. Reductions carry it, for steps that send no messages show no dt."""
    epoch: int = 0
    """Counts the events after which a plan must look at its fields again."""
    in_flight: set[str] = field(default_factory=set)
    spoiled: dict[str, int] = field(default_factory=dict)
    """The fields that an exception left in the middle of a step, with how often each had been set by then."""

    def __post_init__(self) -> None:
        self.grid, self.layout = self.tile.grid, self.tile.layout
        self.comm, self.device = self.placement.comm, self.placement.device
        self.storage = Storage(self.tile, self.placement)
        self.turn = self.comm.turn if self.comm.size > 1 else Turn("a domain on a GPU" * (self.device.kind == "gpu"))
        self._number = self.comm.number()

    def stamp(self, *parts: object) -> int:
        """The fingerprint of a call on this domain."""
        return stamp_of(self._number, *parts)

    @contextlib.contextmanager
    def calling(self, *parts: object) -> Iterator[None]:
        """Take the turn for a call in which all ranks must have given these same values."""
        comm = self.comm
        with self.turn, comm.stamped(self.stamp(self.clock, *parts)) if comm.size > 1 else contextlib.nullcontext():
            yield

    def spoil(self, fields: Iterable["Field"]) -> None:
        self.spoiled |= {each.name: each._sets for each in fields}

    def require_whole(self, fields: Iterable["Field"]) -> None:
        if names := sorted(each.name for each in fields if self.spoiled.get(each.name) == each._sets):
            raise InputError(
                f"An exception left {', '.join(names)} in the middle of a step, so to go on would give wrong results. "
                "Set them anew, build the model again, or resume from a checkpoint."
            )

    def require_idle(self) -> None:
        if self.in_flight:
            raise InputError(
                f"Stencils cannot run while {', '.join(sorted(self.in_flight))} is being exchanged. "
                "They do their own exchange: move this out of the `with domain.exchanging` block."
            )


def in_turn(method: Method) -> Method:
    """For a public method of an object that has a `_context`."""

    @functools.wraps(method)
    def call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        with self._context.turn:
            return method(self, *args, **keywords)

    return cast(Method, call)
