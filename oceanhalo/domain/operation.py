"""Operations: the collective pieces of work that a step is a list of."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oceanhalo.domain.context import Context
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError


@dataclass(slots=True)
class Operation:
    """Stencils, an exchange, a transform, a paint or a read-out, with its arguments checked and not yet run."""

    run: Callable[[], object]
    steps_from: Sequence[StoredField] = ()
    """The fields that its stencils read or write. One that an exception left half stepped is refused."""
    sets: Sequence[StoredField] = ()
    """The fields that it gives new values throughout. A model restarts its stepper after that."""
    agreed: tuple[object, ...] | None = None
    """What all ranks must have given alike. Its messages carry a stamp of this. None if it stamps them itself."""


def perform(context: Context, *operations: Operation) -> None:
    """Run them in order. The caller holds the domain's turn."""
    for each in operations:
        context.storage.require_whole(each.steps_from)
        if each.sets and context.tape is not None:
            raise InputError(
                f"A tape is on, and the operation that sets {each.sets[0].kind.name} has no adjoint. Do it before the "
                "tape begins or after it ends."
            )
        if each.sets or (each.agreed is not None and context.comm.size > 1):
            with context.storage.writing(each.sets), context.calling(*each.agreed or ()):
                each.run()
        else:  # a small step would feel the cost of those blocks
            each.run()


def in_phase(context: Context, phase: str, *operations: Operation) -> Operation:
    """These operations as one, which a timeline shows under this name."""
    return Operation(functools.partial(context.timed, phase, perform, context, *operations))
