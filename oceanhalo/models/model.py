"""A domain and a clock, with tendencies and a time stepper, or with whole steps."""

import functools
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, cast

from oceanhalo.domain.description import Description
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import Error, InputError, one_of, positive_number, require_takes, whole_number
from oceanhalo.faces import core_of, in_turn
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.models.core import ModelCore, StableStep
from oceanhalo.models.steppers import STEPPERS
from oceanhalo.models.whole_steps import INSTEAD_OF_TENDENCIES, WholeStep, WholeStepCore
from oceanhalo.stencils.stencil import stencil

Constructor = TypeVar("Constructor", bound=Callable[..., None])


class _Default(str):
    """A default that can be told from the same word given by the user."""


class _DefaultCount(int):
    """The same for a number."""


_USUAL_STEPPER, _ONE_STEP = _Default("ab3"), _DefaultCount(1)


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
            core_of(domain).forget(set(domain.fields) - before)
            raise

    return cast(Constructor, build)


class Model(Settled, Unpicklable):
    """A model of your own: a domain with a clock, and equations that advance its fields in time.

    Give either `tendencies` or `step`. A `Simulation` adds output, checkpoints and progress. All ranks make the model,
    and call its methods together.

    Args:
        domain: The `Domain` that holds the model's fields. Make those first, with `Domain.field`.
        tendencies: A stencil that returns the rate of change per second of each field that evolves, by name.
        step: A whole step, in place of tendencies: a list of stencils, `solver.solving(...)`, `points.inject(...)`,
            `points.record(...)` and Python functions of your own, or one of these. They run in order, and the functions
            may take `dt` and `time`.
        stepper: How the tendencies are integrated: "ab3" (Adams-Bashforth, third order), "rk3" (Runge-Kutta, third
            order) or "euler". It is refused with `step`.
        scalars: The values of the stencils' other parameters, by name. Each is a number, an array of numbers, a
            function of the time in seconds, a field or a list of fields; or, for `advance` alone, a `per_step`. A
            parameter named `time` needs no entry, and gets the time.
        stable_step: The longest safe step in seconds, or a function of no arguments that returns it. For a `step` that
            takes no `dt` it is that step's length, by default 1.

    Attributes:
        domain: The model's `Domain`.
        scalars: A dict of the scalars by name. It may be changed between steps.
        stepper: The stepper's name, or "whole steps".
        steps: The number of steps taken so far.
    """

    _oh_own_options = ("stepper",)

    @builds_on_domain
    def __init__(
        self,
        domain: Domain,
        tendencies: Callable[..., Any] | None = None,
        *,
        step: WholeStep | None = None,
        stepper: str = _USUAL_STEPPER,
        scalars: Mapping[str, Any] | None = None,
        stable_step: StableStep = None,
    ) -> None:
        if not isinstance(scalars, Mapping | None):
            raise InputError(f'scalars must map names to values, as in scalars={{"speed": 2.0}}; got {scalars!r}.')
        if callable(stable_step):
            require_takes("stable_step", stable_step)
        elif stable_step is not None:
            positive_number("stable_step", stable_step)
        _require_one_kind(tendencies, step, stepper)
        self.domain, self.stepper = domain, str(one_of("stepper", stepper, STEPPERS)) if step is None else "whole steps"
        self.scalars, self.steps = dict(scalars or {}), 0
        if tendencies is not None:
            core_of(self).begin(domain, stencil(tendencies), STEPPERS[stepper], stable_step)
        else:
            self._oh_core = WholeStepCore(self)
            core_of(self).begin(domain, step, STEPPERS["euler"], stable_step)

    @functools.cached_property
    def _oh_core(self) -> ModelCore:
        """The plain one, unless a built-in model has set its own before it calls this constructor."""
        return ModelCore(self)

    @property
    def time(self) -> float:
        """The model's time in seconds. It starts at 0, and may be set."""
        return core_of(self).clock.reading

    @time.setter
    def time(self, time: float) -> None:
        core_of(self).clock.set(time)
        core_of(self).set_walls_time()

    @property
    def state(self) -> dict[str, Field]:
        """The fields that evolve, and then the earlier tendencies that the stepper keeps, by name."""
        return core_of(self).state

    @in_turn
    def set(self, **values: Any) -> None:
        """Give new values to fields that evolve. The stepper then starts afresh, without its earlier tendencies.

        Args:
            **values: The new values by field name, each in any form that `Field.set` takes.
        """
        core_of(self).set(values)

    @in_turn
    def add(self, tendencies: Callable[..., Any], /, **scalars: Any) -> None:
        """Add a stencil of tendencies to the model's equations. A model that was made with `step` refuses this.

        Args:
            tendencies: A stencil that returns rates of change per second, by field name. They add to the model's own.
                A field of the domain that had none, such as a tracer, evolves from now on.
            **scalars: The values of its parameters that the model does not have yet, as in `scalars` of `Model`.
        """
        core_of(self).add(tendencies, scalars)

    @in_turn
    def stable_step(self) -> float | None:
        """Return a step in seconds that is safe for the present state, or None if the model knows none."""
        return core_of(self).stable_step()

    def budgets(self) -> dict[str, float]:
        """Return totals by name, such as a volume or an energy, which an `Output` records with each frame.

        `Model` itself has none. Override this in a subclass, and return the same numbers on all ranks, as `Field.sum`
        does.
        """
        return {}

    @in_turn
    def describe(self) -> Description:
        """Return the halos, messages and generated source of the model's stencils, without running them.

        Returns:
            A `Description`, as from `Domain.describe`, of one evaluation of the stepper or of the stencils in `step`.
        """
        return core_of(self).describe()

    def advance(self, dt: float | None = None, steps: int = _ONE_STEP) -> None:
        """Take steps of one length, and move `time` and `steps` on. Unlike a `Simulation`, it does not look for NaN.

        Args:
            dt: The length of each step, in seconds. It may be left out only if the model has a `step` that takes no
                `dt`, and is then `stable_step()`.
            steps: How many steps to take: 0 or more.
        """
        core = self._oh_core
        with core.turn:
            if dt is None and core.takes_dt:
                raise InputError("This model's step takes dt. Give it, as in advance(dt=0.1, steps=10).")
            if dt is None:
                dt = self.stable_step()
            elif steps is _ONE_STEP and not core.takes_dt and positive_number("dt", dt) != self.stable_step():
                raise InputError(
                    f"The model's step takes no dt, so advance({dt:g}) would take one step, and only move the clock by "
                    "that. For a number of steps, call advance(steps=...). If it is meant, add steps=1."
                )
            core.advance(positive_number("dt", dt), whole_number("steps", steps, least=0))

    def _oh_watched(self, names: Collection[str]) -> list[Callable[[], bytes]]:
        return [lambda: repr(self.time).encode()] if "time" in names else []

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        own = vars(self)
        if name in ("steps", "time", "scalars") or "domain" not in own or not hasattr(core_of(self), "fields"):
            return None
        if name in self.domain or isinstance(own.get(name), Quantity):
            # A field may be kept under its own name, and one quantity put in the place of another.
            if isinstance(value, Quantity) and (name not in self.domain or value is self.domain[name]):
                return None
            settable = name in core_of(self).fields or name not in self.domain
            return f"Call set({name}=...)." if settable else f"Call domain[{name!r}].set(...)."
        if isinstance(scalar := own.get("scalars", {}).get(name), numbers.Real):
            same = isinstance(value, numbers.Real) and value == scalar
            return None if same else f"Set scalars[{name!r}] instead."
        if name == "step" and not isinstance(core_of(self), WholeStepCore):
            return None  # a model of tendencies has no such option, so the name is the user's
        return super()._oh_why_fixed(name, value)

    def __repr__(self) -> str:
        names = ", ".join(core_of(self).output().fields)
        return f"<{type(self).__name__} of {names}, {self.stepper}, at time {self.time:g}>"


def _require_one_kind(tendencies: object, step: object, stepper: str) -> None:
    if tendencies is None and step is None:
        raise InputError("A model needs tendencies, as in oh.Model(domain, rates), or whole steps, as in step=[a, b].")
    if tendencies is not None and step is not None:
        raise InputError(f"A model takes tendencies or a step, not both. {INSTEAD_OF_TENDENCIES}")
    if isinstance(tendencies, list | tuple):
        raise InputError("Tendencies are one stencil, and add() takes more. For a list that runs in turn, use step=.")
    if step is not None and stepper is not _USUAL_STEPPER:
        raise InputError(f"A stepper integrates tendencies, and a step is run as it is. Leave stepper={stepper!r} out.")
