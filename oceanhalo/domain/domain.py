"""The Domain: a grid split over ranks, with its fields."""

import contextlib
import hashlib
import keyword
import os
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from oceanhalo.comm import startup
from oceanhalo.comm.placement import place, sharing
from oceanhalo.comm.transports import TRANSPORTS, Transport
from oceanhalo.devices.choice import DEVICES
from oceanhalo.devices.device import Accelerator, Device
from oceanhalo.domain import balancing, profiling, variants
from oceanhalo.domain.context import Context
from oceanhalo.domain.core import DomainCore, Stencils
from oceanhalo.domain.derived import Derived
from oceanhalo.domain.description import Description, describe
from oceanhalo.domain.field import Field
from oceanhalo.domain.keywords import spelled_out
from oceanhalo.domain.operation import Operation, perform
from oceanhalo.domain.quantity import REDUCTIONS, Quantity, reduced
from oceanhalo.domain.wall_values import require_no_time
from oceanhalo.errors import InputError, one_of, whole_number
from oceanhalo.faces import core_of, in_turn, is_replaced
from oceanhalo.grid.box import times
from oceanhalo.grid.grid import Grid, cell_counts, grid_key, index_from, index_text, own_axes, size_text
from oceanhalo.grid.layout import fitting_splits, make_layout
from oceanhalo.grid.walls import WallChoices
from oceanhalo.guards import Settled, Unpicklable, take_into_use
from oceanhalo.notices import note_once, warn_once

Given = TypeVar("Given")


class Domain(Settled, Unpicklable):
    """A grid split over MPI ranks, with the fields that lie on it.

    Every rank makes the same calls, in the same order. Of the arguments, only `grid` and `dtype` change the results.
    `domain["T"]` gives the field of that name, and `"T" in domain` says whether there is one.

    Args:
        grid: The whole grid, the same on every rank.
        layout: The number of ranks along each axis, x first, as `"2x3"` or `(2, 3)`. By default the layout with the
            least communication.
        device: `"cpu"`, `"gpu"`, or `"auto"`, which takes the GPU if there is one.
        dtype: The type of every field's values, `"float64"` or `"float32"`.
        comm: The mpi4py communicator of the ranks that share the grid. By default the whole job.
        transport: How halos travel. A CPU has `"host"`. A GPU has `"gpu-aware"` (also called `"cuda-aware"`),
            `"staged"`, which goes through host memory, and `"nccl"`. There `"auto"` takes the first if the MPI library
            says that it can, and else the second.
        threads: The threads of each rank on a CPU. By default the rank's share of the cores.
        overlap: Whether messages travel while the interior of the tile is computed.
        steps_per_exchange: The steps that run on one exchange, of a halo that many times as deep. By default it is
            chosen for each stencil.
        whole: The axes that no layout may cut, as `"z"`. `cumsum`, `total` and `tridiagonal` need their axis whole.
        weights: Each cell's share of the work, 0 or more, as an array of the whole grid, a function of the axes or a
            map. The cuts then give the tiles equal shares. By default they give equal numbers of cells.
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
        whole: str | None = None,
        weights: Any = None,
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
        options = (grid_key(grid), layout, dtype, transport, steps_per_exchange, pinned, whole, weights is None)
        if not ranks.agree(hashlib.sha256(repr(options).encode()).digest(), "making a domain"):
            raise InputError("The ranks gave different grids or options to Domain. Pass the whole grid on every rank.")
        tile = (
            make_layout(grid, ranks.size, layout, "" if whole is None else whole)
            .wrapping(placement.device.widest_wrap)
            .tile(ranks.rank)
        )
        context = Context(tile, placement, Transport(placement, transport), bool(overlap), steps_per_exchange, pinned)
        context.timeline = profiling.from_environment(context)
        fitting = [index_from(grid, each, 1) for each in fitting_splits(grid, ranks.size, whole or "")]
        if weights is not None:
            load = balancing.load_of(context, "weights", weights, balancing.checked_weights)
            context.cut_anew(balancing.cheapest(context, load, fitting if layout is None else [tile.layout.counts]))
        context.storage.require_room(1)
        self._oh_core = DomainCore(context, fitting if layout is None and weights is None else ())
        take_into_use(grid, *grid.axes.values())
        if ranks.rank == 0:
            _announce(context)

    @property
    def grid(self) -> Grid:
        """The whole grid, not this rank's part."""
        return core_of(self).context.grid

    @property
    def rank(self) -> int:
        """This process's number among the domain's ranks, from 0."""
        return core_of(self).comm.rank

    @property
    def ranks(self) -> int:
        """How many processes share the domain."""
        return core_of(self).comm.size

    @property
    def comm(self) -> Any:
        """The mpi4py communicator of the domain's ranks, for your own messages, or None if there is no MPI."""
        return core_of(self).comm.given

    @property
    def layout(self) -> tuple[int, ...]:
        """The number of ranks along each axis, x first."""
        return own_axes(self.grid, core_of(self).context.layout.counts)[::-1]

    @property
    def device(self) -> str:
        """Where the fields are kept and computed, `"cpu"` or `"gpu"`."""
        return core_of(self).device.kind

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of every field's values."""
        return core_of(self).device.dtype

    @property
    def transport(self) -> str:
        """The name of the transport by which halos travel, which is never `"auto"`."""
        return core_of(self).context.transport.name

    @property
    def threads(self) -> int:
        """The number of threads with which this rank computes on a CPU."""
        return core_of(self).device.threads

    @property
    def fields(self) -> Mapping[str, Field]:
        """The fields by name, as a read-only mapping."""
        return MappingProxyType(core_of(self).catalogue.fields)

    def __getitem__(self, name: str) -> Field:
        return core_of(self).catalogue[name]

    def __contains__(self, name: object) -> bool:
        return name in core_of(self).catalogue.fields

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
        """Make a new field on the domain, and return it.

        Args:
            name: The name by which stencils take it. It must be a Python identifier other than `steps`, and not in use.
            values: Its first values, as for `Field.set`: a number, an array of the whole grid, a function of the axes
                by name, a map, `noise`, or another field or derived quantity.
            stagger: The axes on whose faces it lies, as `"x"` or `"xy"`, or `""` for centres. Entry i is the low face
                of cell i, and an axis with walls has one more entry than it has cells.
            walls: For each axis by name, one condition or a pair `(low, high)`. A condition is `"mirror"`, which is the
                default, `"no-flow"`, which is `Value(0)`, a `Value` or a `Gradient`.
            constant: Whether only `set` may change it. Its ghosts are then exchanged once.
            along: The axes that it has, as `"xy"`. By default all the grid's. With just one it is constant.
            halo: The layers of ghosts that `data` shows and `exchange` fills, for hand-written kernels. Stencils get
                theirs without it.
        """
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name == "steps":
            raise InputError(f"A field's name must be one that a stencil's parameter can have; {name!r} is not.")
        if name in self:
            raise InputError(f"The domain already has a field {name}. Change it with domain[{name!r}].set(...).")
        kind = core_of(self).catalogue.kind(name, stagger, along, walls, constant)
        return core_of(self).add_field(kind, values, times((whole_number("halo", halo, least=0),) * 3, kind.varies))

    def apply(self, stencils: Stencils, /, *, steps: int = 1, **keywords: Any) -> None:
        """Run a stencil, or a list of them in turn, for some steps. Halos are exchanged as they are needed.

        A stencil's parameter takes the first of these that exists: the keyword of its name, the field of its name, its
        default, or a coordinate or spacing such as `x`, `dx`, `x_face` or `dx_face`.

        Args:
            stencils: A stencil, or a list that makes one step. Beside stencils it may hold what `Points.inject`,
                `Points.record` and `Elliptic.solving` return.
            steps: How often to run it, 0 or more.
            **keywords: Values for the stencils' parameters. Each is a number, a `per_step`, a field, or an array or
                list of up to 4,096 numbers or fields. A wall that is a function of time needs `time`.
        """
        if type(steps) is not int or steps < 0:
            steps = whole_number("steps", steps, least=0)
        core = self._oh_core
        with core.turn:
            operation = core.stencils(stencils, steps, keywords)
            if core.halos.timed and "time" not in keywords:
                require_no_time(field.kind for field in operation.steps_from)
            perform(core.context, operation)

    @in_turn
    def derived(self, expression: Callable[..., Any], /, **keywords: Any) -> Derived:
        """Make a quantity that is computed from the fields when it is read, as `domain.derived(lambda u: u * u)`.

        Args:
            expression: A stencil that returns one expression. Its parameters are bound as in `apply`.
            **keywords: Values for its parameters: numbers, fields, or arrays or lists of those.

        Returns:
            A quantity with `sum`, `min`, `max`, `checksum`, `gather` and `plot`. It lies on faces where the expression
            is known to, and else on centres.
        """
        return core_of(self).derived(expression, spelled_out(keywords))

    @in_turn
    def reduce(self, *reductions: Callable[[], float | int]) -> tuple[Any, ...]:
        """Take several reductions for about the cost of one, as in `low, high = domain.reduce(T.min, T.max)`.

        Args:
            *reductions: Each is the method `sum`, `min`, `max` or `checksum` of one of the domain's fields or derived
                quantities, not yet called.

        Returns:
            Their results in the same order, on every rank.
        """
        context = core_of(self).context
        return context.leaving(tuple(reduced([_reduction(context, each) for each in reductions])))

    @in_turn
    def describe(self, stencils: Stencils, /, **keywords: Any) -> Description:
        """Find the halos, messages and generated source that `apply` would use, without running anything.

        Args:
            stencils: A stencil or a list, as for `apply`.
            **keywords: Values for the stencils' parameters, as for `apply`.

        Returns:
            A description to `print`, on every rank. Its messages are that rank's own.
        """
        return describe(core_of(self).context, core_of(self).program(stencils, spelled_out(keywords)))

    @in_turn
    def exchange(self, *fields: str | Field) -> None:
        """Fill the ghosts in some fields' `data`, corners and walls included, for hand-written kernels.

        Args:
            *fields: One or more fields, or their names. Each must have been made with a `halo`.
        """
        if is_replaced(self.exchanging, Domain.exchanging):
            with self.exchanging(*fields):
                return
        perform(core_of(self).context, *_exchange(self, fields))

    @contextlib.contextmanager
    def exchanging(self, *fields: str | Field) -> Iterator[None]:
        """Do an `exchange` while a `with` block runs, so that the messages travel during your own work.

        The block may read and write the fields' interiors, but not run stencils. The values are sent as they were when
        it began, and the ghosts are ready after it.

        Args:
            *fields: One or more fields, or their names. Each must have been made with a `halo`.
        """
        core = core_of(self)
        with core.turn:
            start, finish = _exchange(self, fields)
            perform(core.context, start)
        try:
            yield
        finally:
            with core.turn:
                perform(core.context, finish)

    def trace(self, path: str | os.PathLike[str]) -> contextlib.AbstractContextManager[None]:
        """Time the phases of all ranks' steps in a `with` block, and write them as one Chrome trace for Perfetto.

        Args:
            path: The JSON file that rank 0 writes when the block ends.
        """
        return profiling.profiled(core_of(self).context, path)

    @in_turn
    def synchronize(self) -> None:
        """Wait until this rank's device has finished its queued work. Call it before you read a timer."""
        core_of(self).device.synchronize()

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        if "_oh_core" in vars(self) and name in self and value is not self[name]:
            return f"Call domain[{name!r}].set(...)."
        return super()._oh_why_fixed(name, value)

    def _oh_watched(self, names: Collection[str]) -> list[Callable[[], bytes]]:
        return [lambda: " ".join(self.fields).encode()]  # a stencil may ask which fields there are

    def __repr__(self) -> str:
        counts = own_axes(self.grid, core_of(self).context.planned.layout.counts)[::-1]
        return (
            f"<Domain of {index_text(self.grid, cell_counts(self.grid))} cells as {size_text(counts)} tiles, "
            f"{self.dtype} on the {self.device}; fields: {', '.join(self.fields) or 'none'}>"
        )


def named(domain: Domain, field: str | Given) -> Field | Given:
    """The field of this name, or whatever else was given."""
    return domain[field] if isinstance(field, str) else field


def applying(
    domain: Domain, stencils: Stencils, steps: int, keywords: Mapping[str, Any], stops: Sequence[int] | None = None
) -> Operation:
    """`domain.apply` as an operation of a step. `stops` are the counts of steps after which Ctrl-C may end it."""
    if is_replaced(domain.apply, Domain.apply):
        return Operation(lambda: _users_apply(domain, stencils, steps, keywords))
    return core_of(domain).stencils(stencils, steps, keywords, stops)


def _users_apply(domain: Domain, stencils: Stencils, steps: int, keywords: Mapping[str, Any]) -> None:
    """A model's clock follows the context's count of steps, so stencils that the user adds must not count."""
    context, program = core_of(domain).context, core_of(domain).last_program(stencils, spelled_out(keywords))
    began, taken = context.steps, program.steps_taken if program else 0
    try:
        domain.apply(stencils, steps=steps, **keywords)
    except BaseException:
        steps = min(steps, program.steps_taken - taken if program else context.steps - began)
        raise
    finally:
        context.steps = began + steps


def _exchange(domain: Domain, fields: Sequence[str | Field]) -> tuple[Operation, Operation]:
    return core_of(domain).exchange([each if isinstance(each, Field) else domain[each] for each in fields])


def _reduction(context: Context, method: Any) -> tuple[Quantity, str]:
    owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
    if not isinstance(owner, Quantity) or name not in REDUCTIONS:
        raise InputError(
            "reduce takes the sum, min, max or checksum of fields and derived quantities, each as an argument of "
            f"its own and not yet called, as in domain.reduce(T.min, T.max); got {reprlib.repr(method)}."
        )
    if core_of(owner).context is not context:
        raise InputError(f"{owner.name} belongs to another domain. Pass it to that domain's reduce.")
    return owner, name


def _announce(context: Context) -> None:
    device, transport = context.device, context.transport
    note_once(
        f"{context.comm.size} rank(s) on {_device_text(device)}, {startup.library_name()}, "
        f"transport {transport.name} ({transport.reason})"
    )
    for sentence in sharing(context.placement.seats):
        warn_once(sentence)


def _device_text(device: Device) -> str:
    if not isinstance(device, Accelerator):
        return f"the CPU ({device.name}, {device.threads} thread(s) each)"
    if device.is_processor:
        return f"a processor that runs the GPU's kernels ({device.name}; its times are no GPU's)"
    return f"the GPU ({device.name})"


def _real_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    return np.dtype(one_of("dtype", name, ("float64", "float32")))
