"""The error of a state that has gone wrong, and the search for its place."""

import numpy as np

from oceanhalo.domain.quantity import SLAB_ENTRIES, Quantity
from oceanhalo.errors import Error
from oceanhalo.grid.axis import positions_along
from oceanhalo.grid.box import plus
from oceanhalo.grid.grid import three_axes
from oceanhalo.models.model import Model


class BlowUpError(Error, ArithmeticError):
    """The state is no longer finite, or the stable step has collapsed."""


def fault_at(model: Model, fault: Quantity, words: str) -> str:
    """The message for one of a model's `_faults`. Collective."""
    return f"By step {model.steps} (time {model.time:g} s) at {worst(fault)[1]} {words}"


def worst(field: Quantity) -> tuple[float, str]:
    """The largest size in a field, NaN counting as infinite, and the first place that has it."""
    context = field._context
    found = []
    with field._held() as buffer:
        for slab in field._owned(context.tile).slabs(SLAB_ENTRIES):
            sizes = np.nan_to_num(abs(context.device.read(buffer.view(slab))), nan=np.inf, posinf=np.inf)
            at = tuple(map(int, np.unravel_index(np.argmax(sizes), sizes.shape)))
            found.append((-float(sizes[at]), plus(at, plus(slab.lo, context.tile.box.lo))))
    size, index = min(context.comm.allgather(min(found), "finding a blow-up"))
    axes = zip("zyx", three_axes(context.grid), index, field._kind.stagger, strict=True)
    places = [
        f"{name} = {positions_along(axis, n, n + 1, bool(faces))[0]:g} (index {n})"
        for name, axis, n, faces in axes
        if name in context.grid.axes
    ]
    return -size, ", ".join(reversed(places))
