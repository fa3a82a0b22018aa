"""A domain, a stencil of tendencies and a time stepper."""

import functools
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain import binding
from oceanhalo.domain.context import Context, in_turn
from oceanhalo.domain.description import Description
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.keywords import is_array
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import Error, InputError, one_of, positive_number, require_takes, suggest, whole_number
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.models import arguments, felt
from oceanhalo.models.steppers import STEPPERS, Evaluation, Gaps
from oceanhalo.models.stepping import STEP_END, WEIGHT, Parts, stepping
from oceanhalo.models.window import Window
from oceanhalo.ocean.tide import Tide
from oceanhalo.readers.series import Series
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
            self._context = domain._context
            constructor(self, domain, *args, **options)
        except Error:
            domain._forget(set(domain.fields) - before)
            raise

    return cast(Constructor, build)


class Model(Settled, Unpicklable):
    """`tendencies` is a stencil that returns the rate of change of each field that evolves.

    stepper      "ab3" (Adams-Bashforth), "rk3" (Runge-Kutta) or "euler"
    scalars      the stencil's other parameters: numbers, or functions of time. `time` itself is passed too.
    stable_step  a number, or a function of no arguments that gives one
    """

    _context: Context
    _own_options = ("stepper",)

    # What a built-in model tells a Simulation and its output.
    _attributes: Mapping[str, Mapping[str, str]] = {}
    _derived: Mapping[str, Quantity] = {}
    _statics: Collection[str] = ()
    """Constant fields that output holds once."""
    _records: Sequence[str] = ()
    """Fields that sum up the run so far."""
    _windows: Sequence[Window] = ()
    _shown_by_step: Collection[str] = ()
    """Fields in which a NaN, or any of the `_faults`, makes `stable_step` raise an error."""
    _cfl_every = 96
    _built_in_rates = 0

    _began, _horizon = 0.0, -math.inf
    """The time of the first step, and the latest that the model has been asked to reach."""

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
        if not isinstance(scalars, Mapping | None):
            raise InputError(f'scalars must map names to values, as in scalars={{"speed": 2.0}}; got {scalars!r}.')
        if callable(stable_step):
            require_takes("stable_step", stable_step)
        elif stable_step is not None:
            positive_number("stable_step", stable_step)
        self.domain = domain
        self.stepper = one_of("stepper", stepper, STEPPERS)
        self.scalars = dict(scalars or {})
        self._scheme, self._stable_step = STEPPERS[stepper], stable_step
        self._weights = [WEIGHT.format(age) for age in range(self._scheme.kept + 1)]
        self._fields: dict[str, Field] = {}
        self._history: dict[str, list[Field]] = {}
        self._checked: dict[str, Any] = {}
        """The scalars that are known to be functions of time."""
        self._parts = Parts()
        self._begin(stencil(tendencies))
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

    @in_turn
    def set(self, **values: Any) -> None:
        """Set fields that evolve, each as a field starts."""
        for name in values:
            if name not in self._fields:
                raise InputError(f"The model has no field {name!r} to set. {suggest(name, self._fields)}")
        for name, value in values.items():
            self._fields[name].set(value)
        self._notice_sets()

    @in_turn
    def add(self, tendencies: Callable[..., Any], /, **scalars: Any) -> None:
        """More tendencies: for fields that then evolve too, such as a tracer, or to add to the model's own."""
        self._notice_sets()
        arguments.require_new(scalars, self.scalars, self._step.parameters)
        self._add(stencil(tendencies), scalars)
        self._restart_stepper()

    def stable_step(self) -> float | None:
        """A step that is safe for the present state, or None if the model does not know one."""
        return self._stable_step() if callable(self._stable_step) else self._stable_step

    def budgets(self) -> dict[str, float]:
        """Totals that output records with each frame. A model that has some overrides this."""
        return {}

    @in_turn
    def describe(self) -> Description:
        """What one evaluation of the stepper turns into."""
        return self.domain.describe(self._step, **_trial(self.scalars, [*self._weights, *self._times]))

    @in_turn
    def advance(self, dt: float, steps: int = 1) -> None:
        dt, steps = positive_number("dt", dt), whole_number("steps", steps, least=0)
        self._notice_sets()
        self._require_forcing(self.time + steps * dt)
        if dt != self._dt:
            self._start, self._count, self._dt = self.time, 0, dt
        varying = {name: v for name, v in self.scalars.items() if callable(v) or isinstance(v, PerStep)}
        for name, value in varying.items():
            if not callable(value):
                varying[name] = scalar_value(name, value, steps)
            elif self._checked.get(name) is not value:
                arguments.require_of_time(name, value, self.domain.rank)
                self._checked[name] = value
        done = 0
        while done < steps:
            done += self._advance(dt, steps - done, {n: v if callable(v) else v[done:] for n, v in varying.items()})

    def _advance(self, dt: float, steps: int, varying: Mapping[str, Any]) -> int:
        """As many of the steps as one table of scalars can hold. The clock counts those taken, whatever stops them."""
        evaluations, gaps = self._scheme.step(dt, self._gaps)
        if gaps != self._gaps or len(evaluations) > 1 or varying or self._times:
            return self._advance_by_table(dt, min(steps, _MOST_STEPS), varying)
        weights, began = dict(zip(self._weights, evaluations[0].weights, strict=True)), self._context.steps
        try:
            self.domain._apply(self._step, steps, self.scalars | weights)
        finally:
            self._tick(self._context.steps - began, gaps)
        return steps

    def _advance_by_table(self, dt: float, steps: int, varying: Mapping[str, Any]) -> int:
        planned, gaps = self._plan(dt, steps)
        times, columns = self._per_evaluation(planned, varying)
        # How many evaluations have been made as each step ends.
        ends, began = 1 + np.flatnonzero(np.diff([step for step, _ in planned], append=-1)), self._context.steps
        try:
            for part in self._with_forcing_loaded(times):
                scalars = self.scalars | {name: per_step(column[part]) for name, column in columns.items()}
                self.domain._apply(self._step, len(times[part]), scalars, (ends - part.start).tolist())
        finally:
            made = self._context.steps - began
            taken = int(np.searchsorted(ends, made, "right"))
            self._tick(taken, gaps if taken == steps else self._plan(dt, taken)[1])
            if made and made != ends[max(taken - 1, 0)]:
                self._context.spoil(self.state.values())
        return steps

    def _tick(self, steps: int, gaps: Gaps) -> None:
        self._count, self.steps, self._gaps = self._count + steps, self.steps + steps, gaps
        self._context.clock = self.time

    def _plan(self, dt: float, steps: int) -> tuple[list[tuple[int, Evaluation]], Gaps]:
        planned: list[tuple[int, Evaluation]] = []
        gaps, before = self._gaps, None
        for step in range(steps):
            if gaps != before:
                before, (evaluations, gaps) = gaps, self._scheme.step(dt, gaps)
            planned += [(step, evaluation) for evaluation in evaluations]
        return planned, gaps

    def _per_evaluation(
        self, planned: list[tuple[int, Evaluation]], varying: Mapping[str, Any]
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        steps = np.array([step for step, _ in planned])
        times = self._start + (self._count + steps) * self._dt + [each.delay for _, each in planned]
        ends = np.where(np.diff(steps, append=-1), self._start + (self._count + steps + 1) * self._dt, math.nan)
        columns = dict(zip(self._weights, np.array([each.weights for _, each in planned]).T, strict=True))
        for name, value in varying.items():
            columns[name] = [value(time) for time in times.tolist()] if callable(value) else value[steps]
        return times, columns | {name: times if name == "time" else ends for name in self._times}

    def _with_forcing_loaded(self, times: NDArray[Any]) -> Iterator[slice]:
        """Runs of evaluations that lie between the same two records of each series."""
        records = np.array([window.record(times) for window in self._windows]).reshape(-1, len(times))
        cuts = 1 + np.flatnonzero(np.diff(records).any(axis=0))
        for start, stop in itertools.pairwise([0, *cuts, len(times)]):
            for window, record in zip(self._windows, records[:, start], strict=True):
                window.load(int(record))
            yield slice(start, stop)

    def _begin(self, tendencies: Stencil) -> None:
        self._add(tendencies, {})

    def _add(self, tendencies: Stencil, scalars: Mapping[str, Any]) -> None:
        # The model's own stencil must take all its scalars, so that a mistyped one is refused.
        known = {name: v for name, v in self.scalars.items() if name in tendencies.parameters or not self._fields}
        trial = _trial({**known, **scalars}, self._times_for(tendencies))
        arguments.require_bound(tendencies, [*self.domain.fields, *trial, *self.domain._catalogue.metric_names])
        writes = self.domain.describe(tendencies, **trial).writes
        arguments.require_no_scalars(
            writes, [n for n, v in (self.scalars | dict(scalars)).items() if not isinstance(v, Field)]
        )
        for name in writes:
            if name not in self._fields and self._scheme.kept and f"{name}_tendency_1" in self.domain:
                raise InputError(f"Another model already steps {name}. Use its add(), or make a new Domain.")
            if name in self._fields and name not in self._history:
                raise InputError(f"{type(self).__name__} steps {name} by its own scheme, and takes no tendency for it.")
        for name in (name for name in writes if name not in self._fields):
            field = self._fields[name] = self.domain[name]
            ages = range(1, self._scheme.kept + 1)
            self._history[name] = [self.domain.field(f"{name}_tendency_{age}", stagger=field.stagger) for age in ages]
        self.scalars |= scalars
        self._use(self._parts._replace(rates=(*self._parts.rates, tendencies)))

    def _use(self, parts: Parts) -> None:
        history = {name: [field.name for field in kept] for name, kept in self._history.items()}
        self._parts, self._step = parts, stepping(parts, history, self._weights)
        self._times = self._times_for(self._step)

    def _times_for(self, step: Stencil) -> list[str]:
        taken = {*self.scalars, *self.domain.fields}
        return [name for name in ("time", STEP_END) if name in step.parameters and name not in taken]

    def _count_sets(self) -> dict[str, int]:
        return {name: field._sets for name, field in self._fields.items()}

    def _notice_sets(self) -> None:
        if self._count_sets() != self._sets:
            self._after_set()
            self._restart_stepper()

    def _restart_stepper(self) -> None:
        """The kept tendencies belong to another state, or to other equations."""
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
        maps = {window.name: window.felt_maps(self._began, self.time) for window in self._windows}
        so_far = {"began": self._began, "digests": self._felt(self._began, self.time), "maps": maps}
        return clock | {"gaps": self._gaps, "scalars": scalars, "felt": so_far}

    def _require_same_forcing(self, clock: Mapping[str, Any], now: float) -> None:
        """As the run of a checkpoint had felt by its time. This leaves the state as it is."""
        if "felt" in clock:
            felt.require_same(clock["felt"]["digests"], self._felt(clock["felt"]["began"], now), now)
            for window in self._windows:
                window.require_maps(clock["felt"]["maps"][window.name], now)

    def _felt(self, began: float, now: float) -> dict[str, str]:
        digests = {name: felt.of_series(each, began, now) for name, each in self._series().items()}
        tides = {name: repr(each) for name, each in self.scalars.items() if isinstance(each, Tide)}
        return digests | tides | {window.name: window.felt_times(began, now) for window in self._windows}

    def _restore(self, clock: Mapping[str, Any]) -> None:
        self._start, self._count, self._dt, self.steps = (clock[key] for key in ("start", "count", "dt", "steps"))
        self._gaps, self._sets = tuple(clock["gaps"]), self._count_sets()
        self.scalars |= clock["scalars"]
        self._began = clock["felt"]["began"] if "felt" in clock else 0.0

    def _series(self) -> dict[str, Series]:
        """All that drive the model, by what each drives."""
        return {name: value for name, value in self.scalars.items() if isinstance(value, Series)}

    def _require_forcing(self, until: float, *, whole_run: bool = False) -> None:
        """A Simulation asks for the whole run. After a plain advance there may be any number of others."""
        for window in self._windows:
            window.require(self.time, until)
        if self.steps == 0:
            self._began = self.time
        self._horizon = max(self._horizon, until)
        if self.domain.rank == 0 and (series := self._series()):
            arguments.warn_of_misses(series, self._began, self._horizon, may_go_on=not whole_run)

    def _settings(self) -> dict[str, Any]:
        """What a resumed run must share, besides scalars and constant fields."""
        return {name: np.asarray(value, float).tolist() for name, value in self.scalars.items() if _is_weights(value)}

    def _written_equations(self) -> list[str]:
        """A fingerprint of each stencil that the user wrote. A built-in model's own follow from its options."""
        rates = self._parts.rates[self._built_in_rates :]
        return [binding.fingerprint(self.domain._catalogue, each, _trial(self.scalars, self._times)) for each in rates]

    def _faults(self) -> list[tuple[Quantity, str]]:
        """Quantities that are positive where the state is finite but wrong, and what that means."""
        return []

    def _reloaded(self) -> list[str]:
        """The fields that hold records of a forcing file, which the model sets by itself as it goes."""
        return [field.name for window in self._windows for field in window.fields]

    def _outputs(self) -> list[str]:
        """What output holds unless the user says."""
        return list(self._fields)

    def _shown(self, name: str, values: Quantity) -> Quantity:
        """What output holds for a field."""
        return values

    def _after_set(self) -> None:
        """For a model that has to bring a new state into line."""

    def _watched(self, names: Collection[str]) -> list[Callable[[], bytes]]:
        return [lambda: repr(self.time).encode()] if "time" in names else []

    def _why_fixed(self, name: str, value: Any) -> str | None:
        own = vars(self)
        if name in ("steps", "time", "scalars") or "domain" not in own:
            return None
        if name in self.domain or isinstance(own.get(name), Quantity):
            # A field may be kept under its own name, and one quantity put in the place of another.
            if isinstance(value, Quantity) and (name not in self.domain or value is self.domain[name]):
                return None
            settable = name in self._fields or name not in self.domain
            return f"Call set({name}=...)." if settable else f"Call domain[{name!r}].set(...)."
        if isinstance(scalar := own.get("scalars", {}).get(name), numbers.Real):
            same = isinstance(value, numbers.Real) and value == scalar
            return None if same else f"Set scalars[{name!r}] instead."
        return super()._why_fixed(name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self._outputs())}, {self.stepper}, at time {self.time:g}>"


def _trial(scalars: Mapping[str, Any], more: Sequence[str]) -> dict[str, Any]:
    """Keywords that trace as the real ones will."""
    kept = {name: value for name, value in scalars.items() if is_array(value) or isinstance(value, Field)}
    return dict.fromkeys([*scalars, *more], 0.0) | kept


def _is_weights(value: Any) -> bool:
    return is_array(value) and np.asarray(value).dtype != object
