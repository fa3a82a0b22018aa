"""A user's own Python as a part of a step, and the rule that tells it from a stencil."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from oceanhalo.domain.context import Context
from oceanhalo.domain.field import Field
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import Action, Part
from oceanhalo.errors import InputError, suggest
from oceanhalo.models.reached import Reached
from oceanhalo.stencils.stencil import Stencil

RULE = (
    "In a step, a function that takes a field or a coordinate is a stencil, and returns new values by field name. "
    "One that takes only dt, time, model, domain or scalars is run as Python at each step."
)


def is_stencil(function: Callable[..., Any], fields: Collection[str], coordinates: Collection[str]) -> bool:
    """A default hides a coordinate, as in `apply`. A Field as the default is Python's way to hold on to it."""
    return isinstance(function, Stencil) or any(
        not isinstance(each.default, Field) if each.name in fields else each.name in coordinates and _is_needed(each)
        for each in _parameters(function)
    )


class OwnPython(Action):
    """It is called at each step with those of the `offered` values that it names. The model keeps them up to date."""

    def __init__(
        self, context: Context, function: Callable[..., Any], offered: Mapping[str, Any], writes: Collection[str]
    ) -> None:
        self.context, self.writes, self._function, self._offered = context, list(writes), function, offered
        self.name: str = getattr(function, "__name__", type(function).__name__)
        for each in _parameters(function):
            if _is_needed(each) and each.name not in offered:
                raise InputError(
                    f"{self.name} has a parameter {each.name!r}, which is no field and no scalar. {RULE} "
                    + suggest(each.name, [*offered, *writes])
                )
        self.takes = {each.name: each for each in _parameters(function) if each.name in offered}

    def reached(self, attributes: Mapping[str, Any]) -> Reached:
        return Reached(self._function, attributes)

    def operation(self, keywords: Mapping[str, Any]) -> Operation:
        return Operation(self._call)

    def _call(self) -> None:
        named = {name: self._offered[name] for name in self.takes}
        placed = [named.pop(name) for name, each in self.takes.items() if each.kind is each.POSITIONAL_ONLY]
        try:
            if (result := self._function(*placed, **named)) is not None:
                self._require_nothing_undone(result)
        except BaseException:
            self.context.storage.spoil(self.writes)  # it may have written any of them
            raise

    def _require_nothing_undone(self, result: object) -> None:
        """What it returns is dropped, so refuse what shows that the user meant it to take effect."""
        if isinstance(result, Mapping) and any(name in self.writes for name in result):
            raise InputError(
                f"{self.name} takes no field, so it was run as Python, and the values that it returned would be lost. "
                "If it is a stencil, mark it with @oh.stencil. If not, give them to the fields with set()."
            )
        if isinstance(result, Part | Stencil) or inspect.isgenerator(result):
            raise InputError(
                f"{self.name} was run as Python, and returned {result!r}, which nothing would run. "
                "Put that in the step's list itself, or pass it to domain.apply."
            )

    def fingerprint(self, keywords: Mapping[str, Any]) -> object:
        """Its code is compared apart, since that depends on the version of Python."""
        return "your own Python"


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in whose signature is not known
        return []
    return [each for each in listed if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _is_needed(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty
