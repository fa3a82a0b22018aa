"""The Domain: a grid split over ranks, with its fields."""

import contextlib
import hashlib
import keyword
import os
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from oceanhalo.comm import startup
from oceanhalo.comm.placement import place, sharing
from oceanhalo.comm.transports import TRANSPORTS, Transport
from oceanhalo.devices.choice import DEVICES
from oceanhalo.domain import binding, profiling, variants
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.context import Context, in_turn
from oceanhalo.domain.derived import Derived
from oceanhalo.domain.description import Description, describe
from oceanhalo.domain.field import Field
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.domain.keywords import spelled_out
from oceanhalo.domain.program import Program
from oceanhalo.domain.quantity import REDUCTIONS, Quantity, reduced
from oceanhalo.errors import InputError, one_of, whole_number
from oceanhalo.grid.box import times
from oceanhalo.grid.grid import Grid, cell_counts, grid_key, index_text, own_axes, size_text
from oceanhalo.grid.layout import make_layout
from oceanhalo.grid.walls import WallChoices
from oceanhalo.guards import Settled, Unpicklable, take_into_use
from oceanhalo.notices import note_once, warn_once
from oceanhalo.stencils.captured import Captured
from oceanhalo.stencils.stencil import stencil

Stencils = Callable[..., Any] | Sequence[Callable[..., Any]]
_MOST_PROGRAMS = 64


class Domain(Settled, Unpicklable):
    """Every rank makes the same calls, in the same order.

    layout              ranks along each axis, x first, as "2x3"; by default the one with least communication
    device              "auto" takes the GPU if there is one
    comm                an mpi4py communicator; by default the whole job
    transport           "host", "cuda-aware", "staged" or "nccl"; "auto" asks the MPI library
    threads             for each rank on a CPU; by default its share of the cores
    overlap             whether messages travel while the interior is computed
    steps_per_exchange  by default chosen for each stencil

    Only the grid and `dtype` change the results.
    """

    def __init__(
        self,
        grid: Grid,
        *,
        layout: str | Sequence[int] | None = None,
        device: str = "auto",
        dtype: DTypeLike = "float64",
        comm: Any = None,
        transport: str = "auto",
        threads: int | None = None,
        overlap: bool = True,
        steps_per_exchange: int | None = None,
    ) -> None:
        if not isinstance(grid, Grid):
            raise InputError(f"A Domain needs a Grid, as in oh.Domain(oh.Grid(x=oh.Axis(64))); got {grid!r}.")
        one_of("transport", transport, TRANSPORTS)
        threads = None if threads is None else whole_number("threads", threads)
        if steps_per_exchange is not None:
            whole_number("steps_per_exchange", steps_per_exchange)
        pinned = variants.pinned()
        placement = place(comm, one_of("device", device, DEVICES), _real_type(dtype), threads)
        ranks = placement.comm
        options = (grid_key(grid), layout, dtype, transport, steps_per_exchange, pinned)
        if len(set(ranks.allgather(hashlib.sha256(repr(options).encode()).digest(), "making a domain"))) > 1:
            raise InputError("The ranks gave different grids or options to Domain. Pass the whole grid on every rank.")
        tile = make_layout(grid, ranks.size, layout).wrapping(placement.device.widest_wrap).tile(ranks.rank)
        self._context = Context(
            tile, placement, Transport(placement, transport), bool(overlap), steps_per_exchange, pinned
        )
        self._context.timeline = profiling.from_environment(self._context)
        self._context.storage.require_room(1)
        self._catalogue = Catalogue(self._context)
        self._programs: dict[Any, tuple[Program, Captured]] = {}
        self._derived: dict[Any, Derived] = {}
        self._exchanges: dict[Any, Pass] = {}
        take_into_use(grid, *grid.axes.values())
        self._announce()

    @property
    def grid(self) -> Grid:
        return self._context.grid

    @property
    def rank(self) -> int:
        return self._context.comm.rank

    @property
    def ranks(self) -> int:
        return self._context.comm.size

    @property
    def layout(self) -> tuple[int, ...]:
        """The ranks along each axis, x first."""
        return own_axes(self.grid, self._context.layout.counts)[::-1]

    @property
    def device(self) -> str:
        """ "cpu" or "gpu"."""
        return self._context.device.kind

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._context.device.dtype

    @property
    def transport(self) -> str:
        return self._context.transport.name

    @property
    def threads(self) -> int:
        return self._context.device.threads

    @property
    def fields(self) -> Mapping[str, Field]:
        return MappingProxyType(self._catalogue.fields)

    def __getitem__(self, name: str) -> Field:
        return self._catalogue[name]

    def __contains__(self, name: object) -> bool:
        return name in self._catalogue.fields

    @in_turn
    def field(
        self,
        name: str,
        values: Any = 0.0,
        *,
        stagger: str = "",
        walls: WallChoices | None = None,
        constant: bool = False,
        along: str | None = None,
        halo: int = 0,
    ) -> Field:
        """Make a field from a number, an array of the whole grid, or a function of the axes.

        stagger   the axes on whose faces it lies, as "x" or "xy"
        walls     by axis, one condition or a pair (low, high): "mirror", "no-flow", Value(v) or Gradient(g)
        constant  only `set` changes it, so its ghosts are exchanged once
        along     it varies along this axis alone, and is constant
        halo      the ghosts that `data` shows; stencils need none asked for
        """
        context = self._context
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name == "steps":
            raise InputError(f"A field's name must be one that a stencil's parameter can have; {name!r} is not.")
        if name in self:
            raise InputError(f"The domain already has a field {name}. Change it with domain[{name!r}].set(...).")
        kind = self._catalogue.kind(name, stagger, along, walls, constant)
        depth = times((whole_number("halo", halo, least=0),) * 3, kind.varies)
        context.layout.require_fit(depth, f"Field {name}")
        context.epoch += context.storage.widen(depth)
        context.storage.require_room(0 if kind.one_axis else 1)
        field = Field(context, kind, depth)
        field.set(values)
        self._catalogue.fields[name] = field
        self._forget(())  # the new name may now bind where a default or a metric did
        return field

    def apply(self, stencils: Stencils, /, *, steps: int = 1, **keywords: Any) -> None:
        """Run a stencil, or a list in turn, for some steps. Keywords are scalars, fields or arrays of them."""
        if type(steps) is not int or steps < 0:
            steps = whole_number("steps", steps, least=0)
        self._apply(stencils, steps, keywords)

    def _why_fixed(self, name: str, value: Any) -> str | None:
        if "_catalogue" in vars(self) and name in self and value is not self[name]:
            return f"Call domain[{name!r}].set(...)."
        return super()._why_fixed(name, value)

    def _apply(
        self, stencils: Stencils, steps: int, keywords: Mapping[str, Any], stops: Sequence[int] | None = None
    ) -> None:
        with self._context.turn:
            self._context.require_idle()
            given = spelled_out(keywords)
            self._program(stencils, given).run(steps, given, stops)

    @in_turn
    def derived(self, expression: Callable[..., Any], /, **keywords: Any) -> Derived:
        """A stencil that returns one expression, to gather or reduce: `domain.derived(lambda u: u * u).sum()`."""
        keywords = dict(spelled_out(keywords))
        key = (expression, *((name, repr(value), value) for name, value in keywords.items()))  # since 0.0 == -0.0
        if not all(isinstance(value, float | int | Field) for value in keywords.values()):
            return Derived(self._context, self._catalogue, stencil(expression), keywords)
        if key not in self._derived:
            _make_room(self._derived)
            self._derived[key] = Derived(self._context, self._catalogue, stencil(expression), keywords)
        return self._derived[key]

    @in_turn
    def reduce(self, *reductions: Callable[[], float | int]) -> tuple[Any, ...]:
        """Several reductions for about the cost of one: `low, high, total = domain.reduce(T.min, T.max, heat.sum)`.

        Each is the `sum`, `min`, `max` or `checksum` of a field or a derived quantity, not yet called.
        """
        return tuple(reduced([self._reduction(each) for each in reductions]))

    @in_turn
    def describe(self, stencils: Stencils, /, **keywords: Any) -> Description:
        """The halos, messages and generated source that `apply` would use."""
        return describe(self._context, self._program(stencils, spelled_out(keywords)))

    @in_turn
    def exchange(self, *fields: str | Field) -> None:
        """Fill the ghosts in these fields' `data`, corners and walls included."""
        with self.exchanging(*fields):
            pass

    @contextlib.contextmanager
    def exchanging(self, *fields: str | Field) -> Iterator[None]:
        """Exchange while the block runs. It may read and write the interiors; the ghosts are ready after it."""
        context = self._context
        with context.calling():
            chosen = self._exchanged(fields)
            names, exchange = [field.name for field in chosen], self._exchange_of(chosen)
            exchange.start(tuple(field._buffer.address for field in chosen))
            context.in_flight.update(names)
        try:
            yield
        finally:
            with context.turn:
                context.in_flight.difference_update(names)
                exchange.finish()

    def _exchange_of(self, fields: Sequence[Field]) -> Pass:
        key = tuple((field.name, field._buffer.shape) for field in fields)
        if key not in self._exchanges:
            needs = [field._need(slot, field._halo) for slot, field in enumerate(fields)]
            what = f"the exchange of {', '.join(field.name for field in fields)}"
            with self._context.comm.busy("compiling"):
                self._exchanges[key] = Pass(self._context, needs, len(needs), what)
        return self._exchanges[key]

    def trace(self, path: str | os.PathLike[str]) -> contextlib.AbstractContextManager[None]:
        """Write the phases of all ranks in a `with` block as one Chrome trace, which Perfetto opens."""
        return profiling.trace(self._context, path)

    @in_turn
    def synchronize(self) -> None:
        """Wait for this rank's device, as a timer must."""
        self._context.device.synchronize()

    def _forget(self, names: Iterable[str]) -> None:
        """Drop these fields, and all that was traced."""
        for name in names:
            del self._catalogue.fields[name]
        self._programs, self._derived = {}, {}

    def _reduction(self, method: Any) -> tuple[Quantity, str]:
        owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
        if not isinstance(owner, Quantity) or name not in REDUCTIONS:
            raise InputError(
                "reduce takes the sum, min, max or checksum of fields and derived quantities, each as an argument of "
                f"its own and not yet called, as in domain.reduce(T.min, T.max); got {reprlib.repr(method)}."
            )
        if owner._context is not self._context:
            raise InputError(f"{owner.name} belongs to another domain. Pass it to that domain's reduce.")
        return owner, name

    def _exchanged(self, given: Sequence[str | Field]) -> list[Field]:
        if not given:
            raise InputError('Name the fields to exchange, as in domain.exchange("T").')
        fields = {field.name: field for field in (each if isinstance(each, Field) else self[each] for each in given)}
        for name, field in fields.items():
            if field._context is not self._context:
                raise InputError(f"Field {name} belongs to another domain.")
            if not any(field._halo):
                raise InputError(f"Field {name} has no ghosts to fill. Make it with domain.field(..., halo=1).")
            if name in self._context.in_flight:
                raise InputError(f"Field {name} is already being exchanged. Let that block end first.")
        return [fields[name] for name in sorted(fields) if not fields[name].constant]

    def _program(self, stencils: Stencils, keywords: Mapping[str, Any]) -> Program:
        listed = tuple(stencils) if isinstance(stencils, list | tuple) else (stencils,)
        key = (listed, *[(name, value) if type(value) is Field else name for name, value in keywords.items()])
        try:
            program, captured = self._programs[key]
            if not captured.changed():
                return program
        except (KeyError, TypeError):
            pass
        traced = [stencil(each) for each in listed]
        if not traced:
            raise InputError("The list of stencils is empty. Give at least one.")
        binding.require_used(traced, keywords)
        kernels = [binding.kernel_of(self._catalogue, each, keywords) for each in traced]
        program = Program(self._context, self._catalogue, kernels)
        _make_room(self._programs)
        self._programs[key] = (program, Captured(*traced))
        return program

    def _announce(self) -> None:
        if self.rank == 0:
            context = self._context
            where = context.device.name + (f", {self.threads} thread(s) each" if self.device == "cpu" else "")
            note_once(
                f"{self.ranks} rank(s) on the {self.device.upper()} ({where}), {startup.library_name()}, "
                f"transport {self.transport} ({context.transport.reason})"
            )
            for sentence in sharing(context.placement.seats):
                warn_once(sentence)

    def __repr__(self) -> str:
        return (
            f"<Domain of {index_text(self.grid, cell_counts(self.grid))} cells as {size_text(self.layout)} tiles, "
            f"{self.dtype} on the {self.device}; fields: {', '.join(self.fields) or 'none'}>"
        )


def _make_room(cache: dict[Any, Any]) -> None:
    if len(cache) >= _MOST_PROGRAMS:
        del cache[next(iter(cache))]


def _real_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    return np.dtype(one_of("dtype", name, ("float64", "float32")))
