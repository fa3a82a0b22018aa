"""The Taylor test: with a right gradient g, the remainder loss(x + h d) - loss(x) - h g.d falls as h squared."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, whole_number
from oceanhalo.faces import core_of
from oceanhalo.inversion.arrays import Floats, fitted, read
from oceanhalo.inversion.function import RunFunction
from oceanhalo.inversion.inputs import Converted, Input, by_input
from oceanhalo.inversion.losses import loss_and_gradients
from oceanhalo.models.model import Model

_FIRST_STEP, _RATIO = 1 / 16, 4
_LEAST_ORDER = 1.8
_NOISE_RUNS, _NOISE_MARGIN = 5, 8
"""The runs that measure round-off, and how far above their third differences a remainder must be to count."""
_CLEAR_CHANGE = 100
"""How far above round-off a linear loss must change, for its gradient to have been tested."""


class _Row(NamedTuple):
    step: float
    change: float
    remainder: float
    floor: float
    """The remainder that round-off could explain."""


class _Trial(NamedTuple):
    """For one input."""

    name: str
    rows: Sequence[_Row]

    @property
    def orders(self) -> list[float]:
        """Between each two rows that are above round-off."""
        pairs = itertools.pairwise(row for row in self.rows if row.remainder > row.floor)
        return [math.log(a.remainder / b.remainder, a.step / b.step) for a, b in pairs]

    @property
    def order(self) -> float:
        """A wrong gradient shows in the shortest steps, where it may also cancel the curvature once, by chance.

        Kinks nearby disturb those steps too. A fall from them to round-off, as steep as second order, clears it.
        """
        if self.orders:
            before, last = self.rows[-2:]
            fall = math.log(2 * before.remainder / (last.remainder + last.floor), before.step / last.step)
            lowest = min(self.orders[-2:])
            return max(lowest, min(fall, 2.0)) if last.remainder <= last.floor and fall >= _LEAST_ORDER else lowest
        return (
            math.inf if any(abs(r.change) > _CLEAR_CHANGE * max(r.floor, r.remainder) for r in self.rows) else math.nan
        )

    def verdict(self) -> str:
        if math.isnan(self.order):
            return "NOT TESTED: the loss barely varies with it. If it should, give a larger direction"
        if math.isinf(self.order):
            return "passed: the remainder is round-off at once, as for a linear loss"
        if self.order >= _LEAST_ORDER:
            return f"passed at order {self.order:.2f}"
        return f"FAILED at order {self.order:.2f}: the gradient is wrong, or the loss has a kink here"

    def table(self) -> str:
        lines, orders = [f"{self.name}: {self.verdict()}", "      step     change  remainder  order"], iter(self.orders)
        for number, (step, change, remainder, floor) in enumerate(self.rows):
            note = "round-off" if remainder <= floor else f"{next(orders):5.2f}" if number else ""
            lines.append(f"{step:10.2e} {change:10.2e} {remainder:10.2e}  {note}".rstrip())
        return "\n".join(lines)


class TaylorTest:
    """The result of `taylor_test`. It is true if every input passed, and prints as a table for each."""

    def __init__(self, trials: Mapping[Any, _Trial]) -> None:
        self._oh_core = trials

    @property
    def orders(self) -> dict[Any, float]:
        """The order at which the remainder falls, for each thing in `wrt`.

        It is about 2 for a right gradient and 1 for a wrong one, and 1.8 passes. It is infinity where the remainder is
        just round-off, which passes too, and NaN where the loss barely varies, which does not.
        """
        return {key: trial.order for key, trial in core_of(self).items()}

    def __bool__(self) -> bool:
        return all(order >= _LEAST_ORDER for order in self.orders.values())

    def __repr__(self) -> str:
        return "\n\n".join(trial.table() for trial in core_of(self).values())


def taylor_test(
    model: Model | Domain,
    run: Callable[..., Any] | Sequence[Callable[..., Any]],
    *,
    wrt: Any,
    directions: Mapping[Any, Any] | None = None,
    seed: int = 0,
    memory: float | None = None,
) -> TaylorTest:
    """Check a run's gradient against differences of the run itself, for each input in turn.

    With a right gradient g, the remainder `loss(x + h d) - loss(x) - h g·d` falls as the square of the step h. The
    test is collective, and leaves the model as it found it.

    Args:
        model: As for `Objective`.
        run: As for `Objective`.
        wrt: As for `Objective`.
        directions: By input, the change d to try, as a number or an array. By default it is random, positive, about as
            large as the input, and the same on any layout. The steps go down from a sixteenth of it.
        seed: The seed of the random directions, 0 or more.
        memory: As for `Tape`.

    Returns:
        A `TaylorTest` on all ranks, which is true if every input passed.
    """
    function, trials = RunFunction(model, run, wrt, memory), {}
    given, seed = by_input("directions", directions, function.inputs), whole_number("seed", seed, least=0)
    with function.core.turn:
        for number, (key, each) in enumerate(function.inputs.items()):
            start = each.present()
            if each in given:
                direction = fitted(f"The direction of {each.name}", given[each], each.shape)
            else:
                size = math.sqrt(np.mean(start**2)) or 1.0
                direction = size * np.random.default_rng([seed, number]).random(each.shape) * _is_free(function, each)
            trials[key] = _Trial(each.name, _rows(function, each, start, direction))
    return TaylorTest(trials)


def _is_free(function: RunFunction, each: Input) -> Any:
    """Where a model shows its values. On dry land the surface is at a kink, since any rise makes water."""
    if not isinstance(each, Converted) or function.model is None:
        return True
    output = core_of(function.model).output()
    related = output.derived if each.name in output.derived else {each.name: each.quantity}
    return ~np.isnan([read(output.shown(name, values)) for name, values in related.items()]).any(axis=0)


def _rows(function: RunFunction, each: Input, start: Floats, direction: Floats) -> list[_Row]:
    """Ever shorter steps, until the remainder is round-off."""
    loss, gradients = loss_and_gradients(function, {each: start})
    slope, eps = float(np.sum(gradients[each] * direction)), float(np.finfo(function.domain.dtype).eps)
    if not math.isfinite(slope):
        raise InputError(f"The gradient for {each.name}, or its direction, holds NaN or infinity.")

    def change(step: float) -> float:
        return loss_and_gradients(function, {each: np.asarray(start + step * direction)}, taped=False)[0] - loss

    # Over steps so short, third differences are round-off alone, whatever the gradient is.
    shortest, rows, step = eps**0.6, list[_Row](), _FIRST_STEP
    nearby = [0.0, *(change(shortest * count) for count in range(1, _NOISE_RUNS + 1))]
    noise = _NOISE_MARGIN * max(float(abs(np.diff(nearby, 3)).max()), 4 * math.ulp(loss))
    while step > shortest and not (rows and rows[-1].remainder <= rows[-1].floor):
        try:
            changed = change(step)
        except InputError:  # the model refuses an input so far off, or blows up
            if rows or step / _RATIO <= shortest:
                raise
        else:
            floor = noise + math.sqrt(eps) * abs(step * slope)  # the gradient is rounded too
            rows.append(_Row(step, changed, abs(changed - step * slope), floor))
        step /= _RATIO
    return rows
