"""Finding that a state has gone wrong, and where."""

import math
from collections.abc import Iterable

import numpy as np

from oceanhalo.domain.gathering import SLAB_ENTRIES
from oceanhalo.domain.quantity import Quantity, ranges
from oceanhalo.domain.storage import owned_box
from oceanhalo.errors import Error
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import positions_along
from oceanhalo.grid.box import plus
from oceanhalo.grid.grid import three_axes
from oceanhalo.models.clock import Clock
from oceanhalo.models.model import Model


class BlowUpError(Error, ArithmeticError):
    """The state is no longer finite, or the stable step has collapsed."""


def fault_at(clock: Clock, fault: Quantity, words: str) -> str:
    """The message for one of a model's `faults`. Collective."""
    return f"By step {clock.steps} (time {clock.time:g} s) at {worst(fault)[1]} {words}"


def worst(field: Quantity) -> tuple[float, str]:
    """The largest size in a field, NaN counting as infinite, and the first place that has it."""
    core, found = core_of(field), []
    context = core.context
    with core.reading() as stored:
        for slab in owned_box(context.tile, core.kind).slabs(SLAB_ENTRIES):
            sizes = np.nan_to_num(abs(context.device.read(stored.buffer.view(slab))), nan=np.inf, posinf=np.inf)
            at = tuple(map(int, np.unravel_index(np.argmax(sizes), sizes.shape)))
            found.append((-float(sizes[at]), plus(at, plus(slab.lo, context.tile.box.lo))))
    size, index = min(context.comm.allgather(min(found), "finding a blow-up"))
    axes = zip("zyx", three_axes(context.grid), index, core.kind.stagger, core.kind.varies, strict=True)
    places = [
        f"{name} = {positions_along(axis, n, n + 1, bool(faces))[0]:g} (index {n})"
        for name, axis, n, faces, varies in axes
        if varies
    ]
    return -size, ", ".join(reversed(places))


def stable_step(model: Model) -> float | None:
    """The model's, after a check of its state. The fields that it checks by itself are not searched. Collective."""
    core = core_of(model)
    if not core.checked_by_stable_step:
        require_finite(model)
        return model.stable_step()
    try:
        _require_finite_fields(model, [name for name in core.fields if name not in core.checked_by_stable_step])
        return model.stable_step()
    except Error:
        require_finite(model)  # which names the first cause, and its place
        raise


def _require_finite_fields(model: Model, names: Iterable[str]) -> None:
    for name, ends in ranges(fields := {name: model.domain[name] for name in names}).items():
        if not all(map(math.isfinite, ends)):
            raise BlowUpError(
                f"By step {model.steps} (time {model.time:g} s) {name} is not finite, first at "
                f"{worst(fields[name])[1]}. Check the start and the forcing, or run anew with a shorter dt, or "
                "with no dt and a lower cfl."
            )


def require_finite(model: Model) -> None:
    """A model's own faults come first, since they lead to NaN elsewhere. Collective."""
    for fault, words in core_of(model).faults():
        if fault.max() > 0:
            raise BlowUpError(fault_at(core_of(model).clock, fault, words))
    _require_finite_fields(model, core_of(model).fields)


def collapse(model: Model, dt: float, longest: float) -> BlowUpError:
    """Collective."""
    fields = core_of(model).fields
    peaks = "; ".join("{} reaches {:.3g} at {}".format(name, *worst(field)) for name, field in fields.items())
    return BlowUpError(
        f"At step {model.steps} (time {model.time:g} s) the stable step has collapsed from {longest:.3g} s to "
        f"{dt:.3g} s: {peaks}. The run is blowing up; check the forcing, or run anew with a lower cfl."
    )
