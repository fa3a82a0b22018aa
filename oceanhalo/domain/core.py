"""The inside of a Domain: its fields, and the stencils that have been traced on them."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo.compiler.taps import Taps
from oceanhalo.domain import binding
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.context import Context
from oceanhalo.domain.derived import Derived, DerivedCore
from oceanhalo.domain.field import Field, FieldCore, stored_of
from oceanhalo.domain.halo.halos import Halos, addresses_of
from oceanhalo.domain.keywords import spelled_out
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import Part
from oceanhalo.domain.program import Program
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.steps import Splitter, Step, Stretch
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.box import Index
from oceanhalo.grid.walls import takes_time
from oceanhalo.marks import warn_if_marked
from oceanhalo.stencils.captured import Captured
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.stencil import Stencil, stencil

Stencils = Callable[..., Any] | Part | Sequence[Callable[..., Any] | Part]
_MOST_PROGRAMS = 64
_LISTS = (list, tuple)


class _Traced(NamedTuple):
    program: Program
    captured: Captured
    names: set[str]
    """The names of the fields on whose presence the trace depends."""


class DomainCore:
    """The caller of any method holds the `turn`."""

    def __init__(self, context: Context, splits: Sequence[Index] = ()) -> None:
        self.splits = splits
        """The numbers of tiles along z, y and x that a model may cut it into. Empty if the user chose the cuts."""
        self.context, self.comm, self.device = context, context.comm, context.device
        self.storage, self.turn = context.storage, context.turn
        self.halos = Halos(context)
        self.catalogue = Catalogue(self.halos)
        context.catalogue, context.domain = weakref.ref(self.catalogue), weakref.ref(self)
        self.programs: dict[Any, _Traced] = {}
        self._stencils: dict[Any, Stencil] = {}
        self._derived: dict[Any, Derived] = {}

    def add_field(self, kind: FieldType, values: Any, halo: Index) -> Field:
        self.context.layout.require_fit(halo, f"Field {kind.name}")
        self.storage.widen(halo)
        self.storage.require_room(int(kind.varies == self.storage.axes and not kind.one_axis))
        self.context.walls.add(kind)
        field = Field(FieldCore(self.halos, kind, halo))
        with self.context.untaped():  # a tape takes its first values as those that it began with
            field.set(values)
        self.halos.timed += [stored_of(field)] * takes_time(kind.walls)
        self.catalogue.fields[kind.name] = field
        self._drop_traces({kind.name})  # the name may now bind where a default or a metric did
        if self.context.tape is not None and isinstance(values, Quantity):
            field.set(values)  # so that a gradient goes on to what it was made from
        return field

    def forget(self, names: Iterable[str]) -> None:
        """Drop those of these fields that there are."""
        self._drop_traces({name for name in names if self.catalogue.fields.pop(name, None)})
        self.halos.timed = [field for field in self.halos.timed if field.kind.name in self.catalogue.fields]

    def release_gradients(self) -> None:
        """Traces must not keep the gradients of an optimiser's past rounds alive."""
        self._drop_traces(set(self.catalogue.unlisted))

    def stencils(
        self, stencils: Stencils, steps: int, keywords: Mapping[str, Any], stops: Sequence[int] | None = None
    ) -> Operation:
        """A stencil, or a list in turn, for some steps."""
        self.halos.require_idle()
        listed, given = _listed(stencils), spelled_out(keywords)
        if not _has_parts(listed):
            program = self._program(listed, given)
            return program.operation(program.fields, steps, given, stops)
        pieces = self._splitter().pieces(listed, given)
        if len(pieces) > 1 or not isinstance(only := pieces[0], Stretch):
            return Step(self.halos, pieces).operation(steps, given, stops)
        return only.program.operation(only.program.fields, steps, only.keywords, stops, only.parts)

    def program(self, stencils: Stencils, keywords: Mapping[str, Any]) -> Program:
        """A step's stencils and taps as one program, without its actions."""
        listed = _listed(stencils)
        return self._splitter().joined(listed, keywords) if _has_parts(listed) else self._program(listed, keywords)

    def last_program(self, stencils: Stencils, keywords: Mapping[str, Any]) -> Program | None:
        """The one that runs last in a step, and so counts its steps. None for a step of actions alone."""
        pieces = self._splitter().pieces(_listed(stencils), keywords)
        return next((each.program for each in reversed(pieces) if isinstance(each, Stretch)), None)

    def _splitter(self) -> Splitter:
        return Splitter(self.context, self._stencil, self._program)

    def _stencil(self, function: Any) -> Stencil:
        """Reading a function's parameters anew would take longer than a small step."""
        key = function if _is_hashable(function) else id(function)  # the stencil keeps it alive, and so its id
        if key not in self._stencils:
            _make_room(self._stencils)
            self._stencils[key] = stencil(function)
        return self._stencils[key]

    def _program(self, listed: tuple[Any, ...], keywords: Mapping[str, Any], also: Sequence[str] = ()) -> Program:
        """Traced now, or before if nothing that the stencils take from outside has changed since."""
        bound = (
            [(name, value) if type(value) is Field else name for name, value in keywords.items()] if keywords else ()
        )
        key = (listed, *bound)
        try:
            program, captured, _ = self.programs[key]
            if not captured.changed():
                return program
        except (KeyError, TypeError):
            pass
        if not listed:
            raise InputError("The list of stencils is empty. Give at least one.")
        if not _is_hashable(listed):
            hashable = tuple(each if _is_hashable(each) else self._stencil(each) for each in listed)
            return self._program(hashable, keywords, also)
        pieces = [each if isinstance(each, Taps) else stencil(each) for each in listed]
        traced = [each for each in pieces if isinstance(each, Stencil)]
        binding.require_used(traced, keywords, [*also, *["time"] * self.halos.walls_take_time])
        program = Program(
            self.catalogue, [k for each in pieces for k in binding.kernels_of(self.catalogue, each, keywords)]
        )
        _make_room(self.programs)
        self.programs[key] = _Traced(program, captured := Captured(*traced), _names(traced, keywords, program))
        if self.context.tape is not None:
            warn_if_marked(captured.values(), "a number that a stencil takes from outside itself")
        return program

    def derived(self, expression: Callable[..., Any], keywords: Mapping[str, Any]) -> Derived:
        if not all(isinstance(value, float | int | Field) for value in keywords.values()):
            return Derived(DerivedCore(self.catalogue, stencil(expression), keywords))
        expression = expression if _is_hashable(expression) else self._stencil(expression)
        key = (expression, *((name, value) if isinstance(value, Field) else name for name, value in keywords.items()))
        if (known := self._derived.pop(key, None)) is None:
            _make_room(self._derived)
            known = Derived(DerivedCore(self.catalogue, stencil(expression), keywords))
        elif _exactly(core_of(known).keywords) != _exactly(keywords):
            known = Derived(core_of(known).with_numbers(keywords))
        self._derived[key] = known  # last, so that those in use stay
        return known

    def exchange(self, given: Sequence[Field]) -> tuple[Operation, Operation]:
        """The start and the end of an exchange, which fills the ghosts that these fields' `data` shows."""
        fields = self._chosen(given)
        stored, names = [stored_of(field) for field in fields], [field.name for field in fields]
        exchange = self.halos.exchange(stored, [core_of(field).halo for field in fields])

        def start() -> None:
            exchange.start(addresses_of(stored))
            self.halos.in_flight.update(names)

        def finish() -> None:
            self.halos.in_flight.difference_update(names)
            exchange.finish()

        return Operation(start, agreed=()), Operation(finish)

    def _chosen(self, given: Sequence[Field]) -> list[Field]:
        if not given:
            raise InputError('Name the fields to exchange, as in domain.exchange("T").')
        fields = {field.name: field for field in given}
        for name, field in fields.items():
            if core_of(field).context is not self.context:
                raise InputError(f"Field {name} belongs to another domain.")
            if not any(core_of(field).halo):
                raise InputError(f"Field {name} has no ghosts to fill. Make it with domain.field(..., halo=1).")
            if name in self.halos.in_flight:
                raise InputError(f"Field {name} is already being exchanged. Let that block end first.")
        return [fields[name] for name in sorted(fields) if not fields[name].constant]

    def _drop_traces(self, names: set[str]) -> None:
        """Forget the traced programs and derived quantities that depend on fields of these names."""
        self.programs = {key: each for key, each in self.programs.items() if not names & each.names}
        for key, core in [(key, core_of(each)) for key, each in self._derived.items()]:
            if names & _names([core.stencil], core.keywords, *core.programs):
                del self._derived[key]


def _exactly(keywords: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """For comparing, since 0.0 == -0.0."""
    return [(repr(value), type(value), value) for value in keywords.values() if not isinstance(value, Field)]


def _is_hashable(thing: object) -> bool:
    """A callable dataclass is not. Nor is a frozen one that holds an array, though it counts as `Hashable`."""
    try:
        hash(thing)
    except TypeError:
        return False
    return True


def _listed(stencils: Stencils) -> tuple[Any, ...]:
    return tuple(stencils) if isinstance(stencils, _LISTS) else (stencils,)


def _has_parts(listed: Sequence[Any]) -> bool:
    return any(isinstance(each, Part) for each in listed)


def _names(stencils: Sequence[Stencil], keywords: Mapping[str, Any], *programs: Program) -> set[str]:
    passed = {core_of(value).kind.name for value in keywords.values() if isinstance(value, Field)}
    used = {kind.name for program in programs for kind in program.kinds}
    return passed | used | {name for each in stencils for name in each.parameters}


def _make_room(cache: dict[Any, Any]) -> None:
    if len(cache) >= _MOST_PROGRAMS:
        del cache[next(iter(cache))]
