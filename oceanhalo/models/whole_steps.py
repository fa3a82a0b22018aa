"""The core of a Model that is given whole steps: a list of stencils, solves, points and the user's own Python."""

import functools
import reprlib
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from oceanhalo import interrupts
from oceanhalo.domain.description import Description
from oceanhalo.domain.domain import applying
from oceanhalo.domain.field import stored_of
from oceanhalo.domain.keywords import spelled_out
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.parts import FIRST_STEP, Action, Feed, Part
from oceanhalo.errors import InputError, suggest
from oceanhalo.faces import core_of
from oceanhalo.models import arguments
from oceanhalo.models.core import FIXED_STEPS, ModelCore
from oceanhalo.models.own_python import RULE, OwnPython, is_stencil
from oceanhalo.models.reached import Reached
from oceanhalo.models.restart import Restart
from oceanhalo.models.scalars import holds_fields, trial_keywords
from oceanhalo.notices import warn_once
from oceanhalo.particles.point_records import TAKERS, Record
from oceanhalo.particles.point_sources import Source
from oceanhalo.stencils.scalars import Picked, Sampled
from oceanhalo.stencils.stencil import Stencil, stencil

WholeStep = Callable[..., Any] | Part | Sequence[Callable[..., Any] | Part]
Kind = TypeVar("Kind")

INSTEAD_OF_TENDENCIES = 'Write the rate into a stencil of the step, as in return {"c": c + dt * rate}.'
_SIGNS_OF_PYTHON = ("there is no .", "it returned None", "is split over the ranks")
"""What tracing says of a function that treats its fields as objects, and so was not meant as a stencil."""


class WholeStepCore(ModelCore):
    """To the rest of the model a whole step is one evaluation of Euler's stepper, whose one weight is `dt`."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._takers: weakref.WeakSet[Record] = weakref.WeakSet()
        """The records that have taken rows in steps with actions, and that the user still holds."""

    def take_equations(self, step: Any) -> None:
        if "dt" in self.scalars:
            raise InputError("dt is no scalar of a model. Give it to advance or Simulation, or as stable_step=.")
        self._weights = ["dt"]
        self._offered = trial_keywords(self.scalars, ["dt", "time", "model", "domain"])
        """What the user's own Python may take, as it is in the present step."""
        self.items = [self._item(each) for each in _listed(step)]
        self._stencils = [each for each in self.items if isinstance(each, Stencil)]
        self._others = [core_of(each) for each in self.items if isinstance(each, Part)]
        self._own = [each for each in self._others if isinstance(each, OwnPython)]
        self._actions = [each for each in self._others if isinstance(each, Action)]
        self._parameters = self._parameters_of([*self._stencils, *self._actions])
        self._times = ["time"] if "time" in self._parameters_of(self._stencils) - {*self.scalars} else []
        self._require_scalars_used()
        self.fields = {name: self.domain[name] for item in self.items for name in self._writes(item)}
        if not self.fields:
            raise InputError("The step changes no field. Make the fields with domain.field before the model.")
        arguments.require_no_scalars(self.fields, self.scalars)
        self.takes_dt = "dt" in self._parameters or any("dt" in each.takes for each in self._own)
        self.has_own_python = bool(self._own)
        self.has_actions, self.has_taps = bool(self._actions), len(self._others) > len(self._actions)
        self._name_for_tapes()

    def _name_for_tapes(self) -> None:
        catalogue = core_of(self.domain).catalogue
        catalogue.refusals |= {"dt": FIXED_STEPS} if self.takes_dt else {}
        for own in self._own:
            for name in self.scalars.keys() & own.takes.keys():
                catalogue.cautions[name] = (
                    f"{own.name} is run as Python, so the gradient of {name} follows it only where it is passed on "
                    f"unchanged, as {name}={name}. Do any arithmetic with it in a stencil."
                )

    def _item(self, given: Any) -> Stencil | Part:
        if isinstance(given, Part):
            if core_of(given).context is not self.context:
                raise InputError(f"{given!r} in the step belongs to another domain. Make it on the model's.")
            return given
        fields = [name for name, value in (dict(self.domain.fields) | self.scalars).items() if holds_fields(value)]
        coordinates = [name for name in core_of(self.domain).catalogue.metric_names if name not in self.scalars]
        if is_stencil(given, fields, coordinates):
            arguments.require_bound(stencil(given), [*fields, *coordinates, *self.scalars, "dt", "time"], RULE)
            return stencil(given)
        changing = [name for name, field in self.domain.fields.items() if not field.constant]
        return Part(OwnPython(self.context, given, self._offered, changing))

    def _parameters_of(self, takers: Sequence[Stencil | Action]) -> set[str]:
        """Those that the model fills. A field named dt or time is the field."""
        named = {name for each in takers for name in each.parameters}
        return {name for name in named if name in self.scalars or (name in ("dt", "time") and name not in self.domain)}

    def _require_scalars_used(self) -> None:
        """A mistyped scalar would leave a default at work. The user's own Python may read any from the model."""
        for name in () if self._own else self.scalars:
            if name not in self._parameters:
                takers: list[Stencil | Action] = [*self._stencils, *self._actions]
                taken = [name for each in takers for name in each.parameters if name not in self.domain]
                raise InputError(f"Nothing in the step has a parameter {name!r}. {suggest(name, dict.fromkeys(taken))}")

    def _trial(self, takers: Sequence[Stencil | Action]) -> dict[str, Any]:
        taken = self._parameters_of(takers)
        return {name: value for name, value in trial_keywords(self.scalars, ["dt", "time"]).items() if name in taken}

    def _writes(self, item: Stencil | Part) -> Sequence[str]:
        if isinstance(item, Stencil):
            try:
                return self._written_by(item, self._trial([item]), self.scalars)
            except InputError as error:
                if any(sign in str(error) for sign in _SIGNS_OF_PYTHON):
                    raise InputError(f"{error} {RULE}") from error
                raise
        core = core_of(item)
        return core.writes if isinstance(core, Action) else [core.taps.kind.name] * isinstance(core, Feed)

    def add(self, tendencies: Callable[..., Any], scalars: Mapping[str, Any]) -> None:
        raise InputError(f"A model of whole steps takes no tendencies. {INSTEAD_OF_TENDENCIES}")

    def stable_step(self) -> float | None:
        """A step that takes no dt, and was given no length, is the unit of time."""
        given = super().stable_step()
        return 1.0 if given is None and not self.takes_dt else given

    def describe(self) -> Description:
        """Of the stencils in the list."""
        if not self._stencils:
            return Description(tuple(self.fields), {}, 1, {}, 0, "")
        description = self.domain.describe(self._stencils, **self._trial(self._stencils))
        return replace(description, steps_per_exchange=1) if self._actions else description

    def needs_time(self) -> bool:
        return self.has_taps or super().needs_time()

    def _advance(self, dt: float, steps: int, varying: Mapping[str, Any]) -> int:
        """Steps with actions go one by one, since the user's own Python may read the clock and change the scalars."""
        if not self._actions:
            return super()._advance(dt, steps, varying)
        self.context.storage.require_whole(map(stored_of, self.fields.values()))
        time = self.clock.reading
        now = {name: value(time) if callable(value) else float(value.values[0]) for name, value in varying.items()}
        given = {"time": time} | self.scalars | now | {"dt": dt}
        self._offered.update({"model": self.face(), "domain": self.domain} | given)
        if self.context.tape is not None:  # so that a gradient finds its way back to what the user gave
            given |= {name: Sampled([now[name]]) if callable(v) else Picked(v, slice(1)) for name, v in varying.items()}
        token = TAKERS.set(self._takers)
        try:
            self.domain.apply(self.items, steps=1, **self._keywords(given))
        finally:
            TAKERS.reset(token)
            self._offered["model"] = None  # or the model and its core would keep each other alive
        self._tick(1, ())
        if steps > 1:
            interrupts.deliver()
        return 1

    def _operation(self, evaluations: int, scalars: Mapping[str, Any], stops: Sequence[int] | None = None) -> Operation:
        return applying(self.domain, self.items, evaluations, self._keywords(scalars), stops)

    def _keywords(self, scalars: Mapping[str, Any]) -> dict[str, Any]:
        """Those that the list takes."""
        keywords = {name: value for name, value in scalars.items() if name in self._parameters}
        if self.needs_time() and "time" not in self.domain:
            keywords["time"] = scalars["time"]
        if self.has_taps:
            keywords[FIRST_STEP] = self.clock.steps
        return keywords

    def require_sources(self, dt: float, steps: int) -> None:
        last = {"time": self.clock.reading + (steps - 1) * dt, FIRST_STEP: self.clock.steps + steps - 1}
        for source in self._sources().values() if steps else ():
            source.require_step(last)

    def _numbered(self, kind: type[Kind]) -> dict[int, Kind]:
        """The parts of a kind, by their places in the list from 1."""
        cores = (each if isinstance(each, Stencil) else core_of(each) for each in self.items)
        return {number: each for number, each in enumerate(cores, 1) if isinstance(each, kind)}

    def _sources(self) -> dict[int, Source]:
        return {number: each for number, each in self._numbered(object).items() if isinstance(each, Source)}

    def written_equations(self) -> dict[str, Any]:
        return {f"part {n} of the step": self._fingerprint_of(each) for n, each in self._numbered(object).items()}

    def _fingerprint_of(self, item: Any) -> object:
        """A source's values are compared apart, as far as the run has used them."""
        if isinstance(item, Stencil):
            return f"a stencil of checksum {self._fingerprint(item, self._trial([item]))}"
        if isinstance(item, Action):
            return item.fingerprint(spelled_out(self._trial([item])))
        return item.label if isinstance(item, Source) else item.fingerprint()

    @functools.cached_property
    def _reached(self) -> dict[int, Reached]:
        """It is first asked for as a run begins, by when the script has defined all that the functions name."""
        attributes = {name: value for name, value in vars(self.model).items() if name not in ("scalars", "steps")}
        return {number: own.reached(attributes) for number, own in self._numbered(OwnPython).items()}

    @functools.cached_property
    def _records(self) -> list[Record]:
        """Those in the list and the scalars, and those that the user's own Python names."""
        parts = [*self.items, *self.scalars.values(), *(part for each in self._reached.values() for part in each.parts)]
        cores = dict.fromkeys(core_of(each) for each in parts if isinstance(each, Part))
        return [each for each in cores if isinstance(each, Record) and each.context is self.context]

    def restart(self) -> Restart:
        plain, python, own = super().restart(), "{}.{}".format(*sys.version_info), self._numbered(OwnPython)
        settings = plain.settings | {"the number of the step's parts": len(self.items)}
        variables: dict[str, float | str] = {}
        for number, reached in self._reached.items():
            settings[f"the checksum of your step's code in part {number} (Python {python})"] = reached.checksum
            variables |= {f"{name} in {own[number].name}": value for name, value in reached.variables.items()}
        settings["the step's records"] = [each.fingerprint() for each in self._records]
        sources = {f"the source in part {n} of the step": each for n, each in self._sources().items()}
        self._warn_of_stray_records()
        return replace(plain, settings=settings, records=self._records, sources=sources, variables=variables)

    def _warn_of_stray_records(self) -> None:
        for record in set(self._takers).difference(self._records) if self.domain.rank == 0 else ():
            warn_once(
                f"your own Python adds rows to {record.fingerprint()}, which checkpoints do not hold, so a resumed run "
                "would lack those so far. Make it before the run, and keep it in a variable that the function names."
            )


def _listed(step: Any) -> list[Any]:
    items = list(step) if isinstance(step, list | tuple) else [step]
    for each in items or [step]:
        if not (callable(each) or isinstance(each, Part)):
            raise InputError(
                "A step is a function, or a list of stencils, solver.solving(...), points.inject(...), "
                f"points.record(...) and functions of your own; got {reprlib.repr(each)}."
            )
    return items
