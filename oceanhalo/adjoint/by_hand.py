"""Hand-written code with its adjoint, as a part of a step."""

import contextlib
import inspect
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.adjoint.watch import version_of
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.field import Field, FieldCore, stored_of
from oceanhalo.domain.halo.ghosts import GhostSums
from oceanhalo.domain.keywords import gathered, parameter_of
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import Action, Part
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.taping import Backward, Taped
from oceanhalo.domain.wall_values import require_no_time
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.grid.box import AXES, ZERO
from oceanhalo.grid.walls import homogeneous
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import is_supplied, scalar_value

Fields = Field | Sequence[Field]


def with_adjoint(forward: Callable[..., Any], adjoint: Callable[..., Any], *, reads: Fields, writes: Fields) -> Part:
    """Make your own code a part of a step that a gradient can pass through.

    Further parameters of `forward` and of `adjoint` take, by name, the fields of `reads` and `writes` and the step's
    keywords, such as `dt`. Both functions run on every rank, and must return nothing.

    Args:
        forward: The function that changes the fields. A tape may call it again, so it must take its views anew and
            change nothing else.
        adjoint: Its adjoint, which is called as `adjoint(after, before)`. `after[name]` is a field with the gradient
            with respect to each field of `writes`. `before[name]` is a field of zeros, to be given the gradient with
            respect to each field of `reads`; what is put in its ghosts is added to their owners. The fields of `reads`
            are as `forward` found them.
        reads: The field, or a list of the fields, whose values `forward` uses. Include those of which it changes only
            a part.
        writes: The field, or a list of the fields, that `forward` changes. They must not be constant.

    Returns:
        The part, for the list of `Domain.apply` or of a `Model`.
    """
    read, written = _listed("reads", reads), _listed("writes", writes)
    if not written:
        raise InputError("writes is empty. Name the fields that the code changes.")
    if any(core_of(field).context is not core_of(written[0]).context for field in (*read, *written)):
        raise InputError("The fields of reads and writes belong to several domains. Give those of one.")
    if constants := [field.name for field in written if field.constant]:
        raise InputError(f"{', '.join(constants)} is constant, so it cannot be in writes.")
    with core_of(written[0]).turn:
        return Part(ByHand(_Function("forward", forward, 0), _Function("adjoint", adjoint, 2), read, written))


class _Function:
    """A user's function, whose parameters after the first few are bound by name."""

    def __init__(self, role: str, function: Callable[..., Any], placed: int) -> None:
        self._function, self.name = function, getattr(function, "__name__", role)
        try:
            signature = inspect.signature(function)
            signature.bind_partial(*[None] * placed)
        except (TypeError, ValueError):
            form = f"{role}({'after, before' if placed else ''})"
            raise InputError(f"{role} must be a function that can be called as {form}; got {function!r}.") from None
        rest = list(signature.parameters.values())[placed:]
        self.takes = {each.name: each for each in rest if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}

    def require(self, offered: Collection[str]) -> None:
        for name, parameter in self.takes.items():
            if name not in offered and parameter.default is parameter.empty:
                raise InputError(
                    f"{self.name} has a parameter {name!r}, which is not in reads or writes and was not passed. Add "
                    f"the field to those, or pass {name}=..."
                )

    def __call__(self, offered: Mapping[str, Any], *placed: Any) -> None:
        if self._function(*placed, **{name: offered[name] for name in self.takes if name in offered}) is not None:
            raise InputError(f"What {self.name} returned would be lost. Write it into the fields, and return nothing.")


class ByHand(Action):
    def __init__(self, forward: _Function, adjoint: _Function, reads: Sequence[Field], writes: Sequence[Field]) -> None:
        self.forward, self.adjoint, self.read, self.written = forward, adjoint, reads, writes
        self.context, self.halos = core_of(writes[0]).context, core_of(writes[0]).halos
        self.fields, self.writes = {field.name: field for field in (*reads, *writes)}, [field.name for field in writes]
        self.taken = [name for name in forward.takes | adjoint.takes if name not in self.fields]
        self.parameters = [*self.taken, "time"]
        self._weights: dict[tuple[str, str], Field] = {}
        self.ghost_sums = GhostSums(self.context)

    def operation(self, keywords: Mapping[str, Any]) -> Operation:
        if "time" not in keywords:
            require_no_time(core_of(field).kind for field in self.fields.values())
        call = _Call(self, {label: value for label, value in keywords.items() if parameter_of(label) in self.taken})

        def run() -> None:
            self.halos.require_idle()
            if self.context.tape is None:
                call.run_unwatched()
            else:
                self.context.tape.perform(call)

        return Operation(run, [stored_of(field) for field in self.read])

    def fingerprint(self, keywords: Mapping[str, Any]) -> object:
        return ["with_adjoint", self.forward.name, [field.name for field in self.read], self.writes]

    @property
    def catalogue(self) -> Catalogue:
        catalogue: Catalogue = self.context.catalogue()
        return catalogue

    def zeros(self, role: str, field: Field) -> Field:
        """A field for a weight, with the original's ghosts and kinds of wall. Stencils can take it as a keyword."""
        if (key := (role, field.name)) not in self._weights:
            like, label = core_of(field).kind, f"{role}[{field.name!r}]#{self.context.comm.number()}"
            kind = FieldType(label, like.stagger, like.varies, homogeneous(like.walls), False, False)
            self.context.storage.require_room(1)
            self._weights[key] = self.catalogue.unlisted[label] = Field(
                FieldCore(self.halos, kind, core_of(field).halo)
            )
        buffer = stored_of(self._weights[key]).buffer
        self.context.device.copy(buffer.view(buffer.shape.box), 0.0)
        return self._weights[key]


class _Call(Taped):
    """One step's call."""

    reads: list[StoredField]
    writes: list[StoredField]

    def __init__(self, part: ByHand, keywords: Mapping[str, Any]) -> None:
        self._part, self._context, self.keywords, self._is_first = part, part.context, keywords, True
        self.reads = self.needs = [stored_of(field) for field in part.read]
        self.writes = [stored_of(field) for field in part.written]
        given = dict.fromkeys(parameter_of(label) for label in keywords)
        self._offered = part.fields | {name: _value(name, keywords) for name in given}
        scalars = (parameter_of(label) for label, value in keywords.items() if not isinstance(value, Field))
        self._scalars = [name for name in dict.fromkeys(scalars) if not is_supplied(name)]
        part.forward.require(self._offered)
        part.adjoint.require(self._offered)

    def flows(self) -> Iterable[tuple[Hashable, Hashable]]:
        return [*super().flows(), *((name, target) for name in self._scalars for target in self.writes)]

    def run_unwatched(self) -> None:
        part = self._part
        try:
            part.forward(self._offered)
        except BaseException:
            self._context.storage.spoil(part.writes)
            raise
        part.halos.fill([field for field in self.writes if any(field.kind.stagger)], ZERO)  # the faces that walls hold

    def run(self) -> None:
        is_first, self._is_first = self._is_first, False
        if not is_first:
            self._fill_ghosts()
        with self._watching(self._part.forward, self._part.writes) if is_first else contextlib.nullcontext():
            self.run_unwatched()

    def reverse(self, backward: Backward) -> None:
        part, device = self._part, self._context.device
        self._require_reversible(backward.active)
        after = {field.name: part.zeros("after", field) for field in part.written}
        before = {field.name: part.zeros("before", field) for field in part.read}
        for field in (each for each in part.written if stored_of(each) in backward.active):
            device.copy(core_of(after[field.name]).entries(), backward.weight(stored_of(field)).entries())
            backward.clear(stored_of(field))
        self._fill_ghosts()
        with self._watching(part.adjoint, ()):
            part.adjoint(self._offered, after, before)
        for field in (each for each in part.read if stored_of(each) in backward.active):
            weight = core_of(before[field.name])
            part.ghost_sums.fold(weight.stored, weight.halo)
            device.add(backward.weight(stored_of(field)).entries(), weight.entries())

    def _fill_ghosts(self) -> None:
        """The code may count on an exchange that went before it, which no tape records."""
        for field in (each for each in self._part.read if any(core_of(each).halo)):
            self._part.halos.fill([stored_of(field)], core_of(field).halo)

    def _require_reversible(self, active: Collection[Hashable]) -> None:
        name, counts = self._part.forward.name, self._context.layout.counts
        if wanted := [each for each in self._scalars if each in active]:
            raise InputError(
                f"wrt has {wanted[0]}, which {name} takes, and an adjoint gives the gradients of fields alone. Make "
                "it a constant field in reads, and sum its gradient."
            )
        for kind in (field.kind for field in (*self.reads, *self.writes) if field in active):
            if cut := "".join(AXES[axis] for axis in range(3) if counts[axis] > 1 and not kind.varies[axis]):
                raise InputError(
                    f"{kind.name} lacks {cut}, which is cut, so the adjoint of {name} would find part of its gradient "
                    f'on each rank. Make the domain with whole="{cut}", or copy it to a field with all the axes.'
                )

    @contextlib.contextmanager
    def _watching(self, function: _Function, free: Collection[str]) -> Iterator[None]:
        """Refuse, on all ranks, a block that changes a field that is not `free`, or views one that was not named."""
        part = self._part
        cores = {name: core_of(field) for name, field in part.catalogue.fields.items() if name not in free}
        began = {name: (version_of(core), core.views) for name, core in cores.items()}
        yield
        changed = [name for name, core in cores.items() if version_of(core) != began[name][0]]
        viewed = [name for name, core in cores.items() if core.views != began[name][1] and name not in part.fields]
        everyone = self._context.comm.allgather((changed, viewed), f"checking {function.name}")
        changed, viewed = (sorted({name for each in found for name in each}) for found in zip(*everyone, strict=True))
        if changed:
            remedy = "Add it to writes." if free else "An adjoint may change only the fields that it is given."
            raise InputError(
                f"{function.name} changed {', '.join(changed)}, and a gradient cannot follow that. {remedy}"
            )
        if viewed:
            raise InputError(
                f"{function.name} viewed {', '.join(viewed)}, and a gradient cannot follow that. Add it to reads."
            )


def _listed(role: str, given: Any) -> list[Field]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, Field) for each in listed):
        raise InputError(f'{role} is a list of fields, as in {role}=[domain["T"]]; got {reprlib.repr(given)}.')
    return list(dict.fromkeys(listed))


def _value(name: str, keywords: Mapping[str, Any]) -> Any:
    """A keyword as the user's code takes it: this step's number, a field, or an array of those."""

    def single(label: str) -> Any:
        value = keywords[label]
        return value if isinstance(value, Field) else np.asarray(scalar_value(label, value, 1)).item()

    array = gathered(name, keywords, single)
    return single(name) if array is None else np.array(array.tolist())
