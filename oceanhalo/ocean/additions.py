"""A stencil that a user adds to a sea, fitted with what the sea derives from its fields."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from oceanhalo.domain.domain import Domain
from oceanhalo.models.stepping import call
from oceanhalo.notices import warn_once
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.tracers import Tracer
from oceanhalo.ocean.tracking import Cell
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.stencil import Stencil, taking

_DERIVED: dict[str, Callable[[Cell], Any]] = {"eta": lambda cell: cell.eta, "h": lambda cell: cell.depth}


class _Sea(Protocol):
    domain: Domain
    surface_names: Sequence[str]
    cell: Callable[[Given], Cell]
    tracers: tuple[Tracer, ...]

    @property
    def scalars(self) -> dict[str, Any]: ...


def fitted(sea: _Sea, written: Stencil, scalars: Collection[str]) -> Stencil:
    """The user's stencil, wrapped so that it gets `h` and `eta` and changes no tracer on dry land.

    Those two names are left alone if they are fields or scalars, or have defaults.
    """
    taken, parameters = {*sea.domain.fields, *sea.scalars, *scalars}, written.parameters
    wanted = [n for n, each in parameters.items() if n in _DERIVED and n not in taken and each.default is each.empty]
    tracers = [each.name for each in sea.tracers]
    if not (wanted or tracers):
        return written
    _warn_of_advection(sea, written, tracers)
    cell, threshold = sea.cell, ["dry_depth"] * ("dry_depth" in sea.scalars)

    def tendencies(**given: Any) -> Any:
        rates = call(written, given | {name: _DERIVED[name](cell(given)) for name in wanted})
        if not isinstance(rates, Mapping):
            return rates  # it is refused as it would be without this
        is_wet = cell(given).depth > given.get("dry_depth", 0)
        return {name: where(is_wet, r, 0) if name in tracers else r for name, r in rates.items()}

    own = [each for name, each in parameters.items() if name not in wanted]
    return taking([*own, *sea.surface_names, *threshold], tendencies, written.name)


def _warn_of_advection(sea: _Sea, written: Stencil, tracers: Sequence[str]) -> None:
    calls_it = "advection" in getattr(getattr(written.function, "__code__", None), "co_names", ())
    for name in (name for name in tracers if calls_it and name in written.parameters and sea.domain.rank == 0):
        warn_once(f"{written.name} uses advection, but the water already carries {name}. Add only sources and sinks.")
