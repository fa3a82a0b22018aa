"""A rank's tile, device and communicator, which all of a domain's fields and plans share."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from oceanhalo.comm.communicator import stamp_of
from oceanhalo.comm.placement import Placement
from oceanhalo.comm.transports import Transport
from oceanhalo.comm.turns import Turn
from oceanhalo.domain.stateful import Stateful
from oceanhalo.domain.storage import Storage
from oceanhalo.domain.taping import Recorder
from oceanhalo.domain.timeline import Timeline
from oceanhalo.domain.wall_values import WallValues
from oceanhalo.grid.layout import Layout, Tile
from oceanhalo.marks import marked

Result = TypeVar("Result")


@dataclass(eq=False)
class Context:
    planned: Tile
    """This rank's tile as the grid is cut now. Unlike reading `tile`, reading this lets it still be cut anew."""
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
    """The time to which a model last stepped. It is in the calls' stamps, to catch ranks whose dt differed."""
    is_evaluating: bool = False
    """Whether a run is being evaluated as a function of its inputs, as for an optimiser."""
    tape: Recorder | None = None
    """The tape that is on."""
    catalogue: Callable[[], Any] = lambda: None
    """A weak reference to the domain's fields by name, for what is given only one of them."""
    domain: Callable[[], Any] = lambda: None
    """Likewise to the domain's core."""

    def __post_init__(self) -> None:
        self.grid = self.planned.grid
        self.march = 0 if "z" in self.grid.axes else 1
        """The grid's slowest axis."""
        self.comm, self.device = self.placement.comm, self.placement.device
        self.storage = Storage(self.planned, self.placement)
        self.walls = WallValues(self.grid)
        self.stateful: weakref.WeakSet[Stateful] = weakref.WeakSet()
        """The models, simulations, records and sources, which a run changes beside the fields."""
        self.painted: set[str] = set()
        """The fields that particles have been painted on."""
        self.has_lattice = False
        """Whether a model takes arrays as values on the cells' low corners."""
        self.turn = self.comm.turn if self.comm.size > 1 else Turn("a domain on a GPU" * (self.device.kind == "gpu"))
        self._number = self.comm.number()
        self._linked = [weakref.ref(self)]

    @functools.cached_property
    def tile(self) -> Tile:
        """This rank's tile. Once this has been read, the grid cannot be cut anew."""
        return self.planned

    @functools.cached_property
    def layout(self) -> Layout:
        return self.tile.layout

    def can_be_cut_anew(self) -> bool:
        """Collective."""
        return not any(self.comm.allgather("tile" in vars(self), "cutting the grid"))

    def cut_anew(self, layout: Layout) -> None:
        self.planned = layout.wrapping(self.device.widest_wrap).tile(self.comm.rank)
        self.storage.retile(self.planned)

    def link(self, other: "Context") -> None:
        """From now on a tape on either is on in both. That is for a domain that a model makes for itself."""
        self._linked[:] = [*(each for each in self._linked if each()), weakref.ref(other)]
        other._linked = self._linked  # noqa: SLF001
        other.tape = self.tape and self.tape.on(other.catalogue())
        other.is_evaluating = self.is_evaluating

    def family(self) -> list["Context"]:
        """Itself, and then those that it is linked to, the newest first."""
        alive = (each() for each in reversed(self._linked))
        return [self, *(each for each in alive if each is not None and each is not self and each.domain())]

    def stamp(self, *parts: object) -> int:
        """The fingerprint of a call on this domain."""
        return stamp_of(self._number, *parts)

    def calling(self, *parts: object) -> contextlib.AbstractContextManager[None]:
        """Take the turn for a call in which all ranks must have given these same values."""
        return self._stamped_turn(parts) if self.comm.size > 1 else self.turn

    @contextlib.contextmanager
    def _stamped_turn(self, parts: tuple[object, ...]) -> Iterator[None]:
        with self.turn, self.comm.stamped(self.stamp(self.clock, *parts)):
            yield

    @contextlib.contextmanager
    def untaped(self) -> Iterator[None]:
        tapes = [(each, each.tape) for each in self.family()]
        for each, _ in tapes:
            each.tape = None
        try:
            yield
        finally:
            for each, tape in tapes:
                each.tape = tape

    def leaving(self, values: Result) -> Result:
        """Values read from fields, as the user gets them: with the tape's mark while a tape is on."""
        return values if self.tape is None else cast(Result, marked(values, self.tape.mark))

    def timed(self, phase: str, action: Callable[..., Result], *args: object) -> Result:
        """Do some work, as a phase of the timeline if one is kept."""
        if self.timeline is None:
            return action(*args)
        return self.timeline.run(phase, self.steps, action, *args)
