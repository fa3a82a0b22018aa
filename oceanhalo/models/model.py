"""A domain, a stencil of tendencies and a time stepper."""

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from oceanhalo.domain.description import Description
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import Error, InputError, one_of, positive_number, suggest, whole_number
from oceanhalo.models.steppers import STEPPERS, Evaluation, Gaps
from oceanhalo.stencils.scalars import PerStep, per_step, scalar_value
from oceanhalo.stencils.stencil import Stencil, stencil

_MOST_STEPS = 5040
"""In one apply whose scalars vary. Every usual number of steps for each exchange divides it."""


Constructor = TypeVar("Constructor", bound=Callable[..., None])


def builds_on_domain(constructor: Constructor) -> Constructor:
    """A model that is refused takes its fields away again, so that the user can try once more."""

    @functools.wraps(constructor)
    def build(self: Any, domain: Domain, *args: Any, **options: Any) -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"A model needs a Domain, as in oh.Domain(grid); got {domain!r}.")
        before = set(domain.fields)
        try:
            constructor(self, domain, *args, **options)
        except Error:
            domain._forget(set(domain.fields) - before)
            raise

    return cast(Constructor, build)


class Model:
    """`tendencies` is a stencil that returns the rate of change of each field that evolves.

    stepper      "ab3" (Adams-Bashforth), "rk3" (Runge-Kutta) or "euler"
    scalars      the stencil's other parameters: numbers, or functions of time. `time` itself is passed too.
    stable_step  a number, or a function of no arguments that gives one
    """

    _attributes: Mapping[str, Mapping[str, str]] = {}
    """For output: CF attributes by name, and the quantities that it can hold besides the fields."""
    _derived: Mapping[str, Quantity] = {}

    @builds_on_domain
    def __init__(
        self,
        domain: Domain,
        tendencies: Callable[..., Any],
        *,
        stepper: str = "ab3",
        scalars: Mapping[str, Any] | None = None,
        stable_step: float | Callable[[], float] | None = None,
    ) -> None:
        self.domain = domain
        self.stepper = one_of("stepper", stepper, STEPPERS)
        self.scalars = dict(scalars or {})
        self._scheme, self._stable_step = STEPPERS[stepper], stable_step
        self._timed = "time" in stencil(tendencies)._parameters and "time" not in {*self.scalars, *domain.fields}
        self._weights = [f"stepper_weight_{age}" for age in range(self._scheme.kept + 1)]
        trial = dict.fromkeys([*self.scalars, *["time"] * self._timed], 0.0)
        self._fields = {name: domain[name] for name in domain.describe(tendencies, **trial).writes}
        self._history = {
            name: [
                domain.field(f"{name}_tendency_{age + 1}", stagger=field.stagger) for age in range(self._scheme.kept)
            ]
            for name, field in self._fields.items()
        }
        self._use(tendencies)
        self._gaps: Gaps = ()
        self._sets = self._count_sets()
        # The clock is start + count * dt, so that it does not drift, however the steps are split among calls.
        self._start, self._count, self._dt = 0.0, 0, 0.0
        self.steps = 0

    @property
    def time(self) -> float:
        return self._start + self._count * self._dt

    @time.setter
    def time(self, time: float) -> None:
        self._start, self._count = float(time), 0

    @property
    def state(self) -> dict[str, Field]:
        """The fields that evolve, then the tendencies that the stepper keeps."""
        return self._fields | {field.name: field for kept in self._history.values() for field in kept}

    def set(self, **values: Any) -> None:
        """Set fields that evolve, each as a field starts."""
        for name in values:
            if name not in self._fields:
                raise InputError(f"The model has no field {name!r} to set. {suggest(name, self._fields)}")
        for name, value in values.items():
            self._fields[name].set(value)
        self._notice_sets()

    def stable_step(self) -> float | None:
        """A step that is safe for the present state, or None if the model does not know one."""
        return self._stable_step() if callable(self._stable_step) else self._stable_step

    def budgets(self) -> dict[str, float]:
        """Totals that output records with each frame. A model that has some overrides this."""
        return {}

    def describe(self) -> Description:
        """What one evaluation of the stepper turns into."""
        names = [*self.scalars, *self._weights, *["time"] * self._timed]
        return self.domain.describe(self._step, **dict.fromkeys(names, 0.0))

    def advance(self, dt: float, steps: int = 1) -> None:
        dt, steps = positive_number("dt", dt), whole_number("steps", steps, least=0)
        self._notice_sets()
        if dt != self._dt:
            self._start, self._count, self._dt = self.time, 0, dt
        varying = {name: v for name, v in self.scalars.items() if callable(v) or isinstance(v, PerStep)}
        for name, value in varying.items():
            varying[name] = value if callable(value) else scalar_value(name, value, steps)
        done = 0
        while done < steps:
            done += self._advance(dt, steps - done, {n: v if callable(v) else v[done:] for n, v in varying.items()})

    def _advance(self, dt: float, steps: int, varying: Mapping[str, Any]) -> int:
        """One apply, for as many of the steps as it can take."""
        evaluations, gaps = self._scheme.step(dt, self._gaps)
        if gaps == self._gaps and len(evaluations) == 1 and not (varying or self._timed):
            weights = dict(zip(self._weights, evaluations[0].weights, strict=True))
            self.domain.apply(self._step, steps=steps, **self.scalars, **weights)
        else:
            steps = min(steps, _MOST_STEPS)
            planned, gaps = self._plan(dt, steps)
            self.domain.apply(self._step, steps=len(planned), **(self.scalars | self._per_evaluation(planned, varying)))
        self._gaps = gaps
        self._count += steps
        self.steps += steps
        return steps

    def _plan(self, dt: float, steps: int) -> tuple[list[tuple[int, Evaluation]], Gaps]:
        planned: list[tuple[int, Evaluation]] = []
        gaps, before = self._gaps, None
        for step in range(steps):
            if gaps != before:
                before, (evaluations, gaps) = gaps, self._scheme.step(dt, gaps)
            planned += [(step, evaluation) for evaluation in evaluations]
        return planned, gaps

    def _per_evaluation(self, planned: list[tuple[int, Evaluation]], varying: Mapping[str, Any]) -> dict[str, PerStep]:
        steps = np.array([step for step, _ in planned])
        times = self._start + (self._count + steps) * self._dt + [each.delay for _, each in planned]
        columns = dict(zip(self._weights, np.array([each.weights for _, each in planned]).T, strict=True))
        for name, value in varying.items():
            columns[name] = [value(time) for time in times.tolist()] if callable(value) else value[steps]
        return {name: per_step(column) for name, column in (columns | ({"time": times} if self._timed else {})).items()}

    def _use(self, tendencies: Callable[..., Any]) -> None:
        history = {name: [field.name for field in kept] for name, kept in self._history.items()}
        self._step = _stepping(stencil(tendencies), history, self._weights)

    def _count_sets(self) -> dict[str, int]:
        return {name: field._sets for name, field in self._fields.items()}

    def _notice_sets(self) -> None:
        """The kept tendencies belong to the state before a `set`, so after one the stepper starts afresh."""
        if self._count_sets() != self._sets:
            self._after_set()
            for kept in self._history.values():
                for field in kept:
                    field.set(0.0)
            self._gaps, self._sets = (), self._count_sets()

    def _steps_to(self, time: float, dt: float) -> float:
        """Counted from where the clock last started, so that it does not depend on how the steps were split."""
        return (time - self._start) / dt - self._count if dt == self._dt else (time - self.time) / dt

    def _clock(self) -> dict[str, Any]:
        """With the fields, all that a checkpoint needs."""
        scalars = {name: float(value) for name, value in self.scalars.items() if isinstance(value, numbers.Real)}
        clock = {"start": self._start, "count": self._count, "dt": self._dt, "steps": self.steps}
        return clock | {"gaps": self._gaps, "scalars": scalars}

    def _restore(self, clock: Mapping[str, Any]) -> None:
        self._start, self._count, self._dt, self.steps = (clock[key] for key in ("start", "count", "dt", "steps"))
        self._gaps, self._sets = tuple(clock["gaps"]), self._count_sets()
        self.scalars |= clock["scalars"]

    def _shown(self, name: str, values: Quantity) -> Quantity:
        """What output holds for a field."""
        return values

    def _after_set(self) -> None:
        """For a model that has to bring a new state into line."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self._fields)}, {self.stepper}, at time {self.time:g}>"


def _stepping(tendencies: Stencil, history: Mapping[str, list[str]], weights: list[str]) -> Stencil:
    """The stencil that evaluates the tendencies, adds them in and shifts the history along."""

    def step(**given: Any) -> dict[str, Any]:
        rates = tendencies(**{name: given[name] for name in tendencies._parameters if name in given})
        if rates.keys() != history.keys():
            raise InputError(f"The model began with tendencies for {', '.join(history)}. Make a new one for others.")
        new: dict[str, Any] = {}
        for name, kept in history.items():
            terms = [rates[name], *(given[older] for older in kept)]
            change = given[weights[0]] * terms[0]
            for weight, term in zip(weights[1:], terms[1:], strict=True):
                change = change + given[weight] * term
            new |= {name: given[name] + change, **dict(zip(kept, terms, strict=False))}
        return new

    names = [*history, *(older for kept in history.values() for older in kept), *weights]
    parameters = {name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names}
    parameters |= {name: p.replace(kind=p.KEYWORD_ONLY) for name, p in tendencies._parameters.items()}
    step.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    step.__name__ = tendencies._name
    return Stencil(step)
