"""Stopping a run that has blown up, and saying where."""

import math
from collections.abc import Iterable

from oceanhalo.domain.quantity import ranges
from oceanhalo.errors import Error
from oceanhalo.models.blow_up import BlowUpError, fault_at, worst
from oceanhalo.models.model import Model


def stable_step(model: Model) -> float | None:
    """Of a state that is sound. A field that the step itself would show to be wrong is not searched. Collective."""
    if not model._shown_by_step:
        require_finite(model)
        return model.stable_step()
    try:
        _require_finite_fields(model, [name for name in model._fields if name not in model._shown_by_step])
        return model.stable_step()
    except Error:
        require_finite(model)  # which names the first cause, and its place
        raise


def _require_finite_fields(model: Model, names: Iterable[str]) -> None:
    for name, ends in ranges({name: model._fields[name] for name in names}).items():
        if not all(map(math.isfinite, ends)):
            field = model._fields[name]
            raise BlowUpError(
                f"By step {model.steps} (time {model.time:g} s) {name} is not finite, first at {worst(field)[1]}. "
                "Check the start and the forcing, or run anew with a shorter step or a lower cfl."
            )


def require_finite(model: Model) -> None:
    """A model's own faults come first, since they lead to NaN elsewhere. Collective."""
    for fault, words in model._faults():
        if fault.max() > 0:
            raise BlowUpError(fault_at(model, fault, words))
    _require_finite_fields(model, model._fields)


def collapse(model: Model, dt: float, longest: float) -> BlowUpError:
    """Collective."""
    peaks = "; ".join("{} reaches {:.3g} at {}".format(name, *worst(field)) for name, field in model._fields.items())
    return BlowUpError(
        f"At step {model.steps} (time {model.time:g} s) the stable step has collapsed from {longest:.3g} s to "
        f"{dt:.3g} s: {peaks}. The run is blowing up; check the forcing, or run anew with a lower cfl."
    )
