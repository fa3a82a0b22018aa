"""A kernel's run-time scalars, computed on the host."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.errors import InputError
from oceanhalo.marks import Mark, mark_of
from oceanhalo.stencils import graph
from oceanhalo.stencils.arrays import on_host
from oceanhalo.stencils.operations import LIBRARY


class PerStep:
    """A scalar with one value for each step of an `apply`."""

    oh_mark: Mark | None = None

    def __init__(self, values: ArrayLike) -> None:
        given = np.asarray(on_host(values))
        if given.ndim != 1 or given.dtype.kind not in "fiub":
            raise InputError("per_step takes a flat list or array of numbers, one for each step.")
        self.values, self.oh_mark = given.astype(np.float64), mark_of(values)


class Picked(PerStep):
    """Some values of a user's `per_step`, to which their gradient goes back."""

    def __init__(self, series: PerStep, index: slice | NDArray[np.intp]) -> None:
        self.origin: PerStep = series.origin if isinstance(series, Picked) else series
        self.places: Any = (series.places if isinstance(series, Picked) else np.arange(len(series.values)))[index]
        self.values, self.oh_mark = series.values[index], series.oh_mark


class Sampled(PerStep):
    """The values that a function of time had."""


def is_supplied(name: str) -> bool:
    """Whether the package supplies this scalar: a metric, a stepper's weight or the time. A gradient holds it fixed."""
    return name in ("time", "step_end") or name.startswith(("the ", "stepper_weight_"))


def per_step(values: ArrayLike) -> PerStep:
    """A scalar that changes from step to step, as in `domain.apply(stencil, steps=3, wind=per_step([0, 1, 2]))`.

    Args:
        values: A flat list or array of numbers, one for each step of the call. They are copied, as float64.
    """
    return PerStep(values)


def scalar_value(name: str, value: Any, steps: int) -> Any:
    """A float, or an array with one for each step."""
    if type(value) is float:
        return value
    if isinstance(value, PerStep):
        if len(value.values) != steps:
            raise InputError(f"{name} has {len(value.values)} values per_step, but there are {steps} steps.")
        return value.values
    if not isinstance(number := on_host(value), numbers.Real):
        raise InputError(
            f"{name} must be a number, oh.per_step(values) or a field, not a {type(value).__name__}. "
            "Make values that vary in space a field with domain.field."
        )
    return float(number)


class ScalarTable:
    """Turns the scalars that a user names into those that some kernels take."""

    def __init__(self, columns: Sequence[graph.Node], dtype: np.dtype[Any]) -> None:
        self._columns, self._dtype = columns, dtype
        self._order = graph.nodes_in_order(columns)
        self.names = sorted(node.label for node in self._order if node.op == "scalar")

    def __call__(self, values: Mapping[str, Any], rows: int) -> NDArray[Any]:
        known: dict[graph.Node, Any] = {}
        table = np.empty((rows, len(self._columns)), self._dtype)
        with np.errstate(all="ignore"):  # as in a kernel, where the branch not taken may divide by zero
            for node in self._order:
                if node.op == "scalar":
                    known[node] = values[node.label]
                elif node.op == "number":
                    known[node] = float(node.label)
                else:
                    known[node] = _evaluate(node.op, [known[arg.node] for arg in node.args])
            for column, node in enumerate(self._columns):
                table[:, column] = known[node]
        return table


def _evaluate(op: str, args: list[Any]) -> Any:
    function = getattr(np, op)
    if op in LIBRARY and any(np.ndim(arg) for arg in args):
        # One by one, so that a step's value does not depend on how many steps one call takes.
        return np.array([function(*each) for each in np.broadcast(*args)])
    return function(*args)
