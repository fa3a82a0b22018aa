"""What is injected at points: one row for all steps, a table with a row for each, or a function of time."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oceanhalo.compiler.taps import Taps
from oceanhalo.domain.context import Context
from oceanhalo.domain.parts import FIRST_STEP, FedSteps, Feed
from oceanhalo.domain.quantity import Quantity
from oceanhalo.domain.stateful import Undo, marked
from oceanhalo.errors import InputError, require_takes
from oceanhalo.grid.axis import Floats
from oceanhalo.marks import warn_if_marked
from oceanhalo.notices import warn_once
from oceanhalo.particles.given import numbers
from oceanhalo.stencils.scalars import PerStep, scalar_value

_INJECTED = "a value that is injected"


@dataclass(eq=False)
class Source(Feed):
    label: str
    """Tells these points and their weights from others, for a resumed run."""

    def __post_init__(self) -> None:
        self.context.stateful.add(self)

    def mark(self) -> Undo:
        return marked(self)

    @property
    def what(self) -> str:
        return _what(self.taps)

    def require_step(self, keywords: Mapping[str, Any]) -> None:
        """Check that it lasts until the step that has these keywords."""
        self.rows(1, keywords)

    def used(self, steps: int, records: Callable[[Floats], slice]) -> str:
        """A fingerprint of what a model's first steps have taken of it. `records` picks a series's from its times."""
        return str(self.fingerprint())


@dataclass(eq=False)
class Steady(Source):
    row: Floats
    shared: bool = False
    """Whether one number was given for all the points."""

    def gradient(self, runs: Sequence[FedSteps]) -> Any:
        rows = super().gradient(runs)
        return float(rows.sum()) if self.shared else rows.sum(axis=0)

    def rows(self, steps: int, keywords: Mapping[str, Any]) -> Floats:
        return self.row[None]

    def fingerprint(self) -> object:
        return f"{self.label}, with the steady values {digest(self.row)}"


@dataclass(eq=False)
class Wavelet(Source):
    table: Floats
    shared: bool = False
    """Whether each step was given one number for all the points."""
    played: bool = False

    def gradient(self, runs: Sequence[FedSteps]) -> Any:
        table = np.zeros_like(self.table)
        for keywords, first, rows in runs:
            table[keywords.get(FIRST_STEP, 0) + first :][: len(rows)] += rows
        return table.sum(axis=1) if self.shared else table

    def rows(self, steps: int, keywords: Mapping[str, Any]) -> Floats:
        """A model's step takes the row of its number. A call of `apply` takes the whole table."""
        count, first = len(self.table), keywords.get(FIRST_STEP)
        if first is not None and first + steps > count:
            raise InputError(
                f"{self.what} have {count} rows, one for each of the model's steps from its first, but it is to reach "
                f"step {first + steps}. Add rows, of zeros if the source is over, or give a function of time."
            )
        if first is not None:
            return self.table[first : first + steps]
        if steps != count:
            raise InputError(
                f"{self.what} have {count} rows, but there are {steps} steps. Give each call of apply its own rows, as "
                "in inject(field, wavelet[start:stop]), with zeros where the source is over."
            )
        if self.played and steps and self.context.comm.rank == 0:
            warn_once(
                f"the wavelet of {self.taps.kind.name} is in a second call of apply, and plays again from its first "
                "row. Call inject for each apply, with the rows that are meant."
            )
        self.played = True
        return self.table

    def fingerprint(self) -> object:
        return self.used(len(self.table), _all)

    def used(self, steps: int, records: Callable[[Floats], slice]) -> str:
        return f"{self.label}, with the wavelet {digest(self.table[:steps])}"


@dataclass(eq=False)
class InTime(Source):
    function: Callable[[float], Any]

    def rows(self, steps: int, keywords: Mapping[str, Any]) -> Floats:
        if "time" not in keywords:
            raise InputError(
                f"{self.what} are a function of time. Give apply time= as one number, or an array of them as "
                "oh.per_step(times)."
            )
        times = np.atleast_1d(scalar_value("time", keywords["time"], steps))
        self._require_covered(times)
        table = np.empty((len(times), self.taps.width))
        for row, time in zip(table, times.tolist(), strict=True):
            warn_if_marked(given := self.function(time), _INJECTED)
            values = numbers(self.what, given)
            if values.shape not in ((), row.shape):
                raise InputError(
                    f"{self.what} at time {time:g} have the shape {values.shape}. The function must give a number, or "
                    f"one for each of the {len(row)} point(s)."
                )
            row[:] = values
        for time in times[~np.isfinite(table).all(axis=1)][:1]:
            raise InputError(f"{self.what} at time {time:g} hold NaN or infinity. Mend the function.")
        return table

    def require_step(self, keywords: Mapping[str, Any]) -> None:
        """The function is not called, for it may count its calls, or draw random numbers."""
        self._require_covered(np.array([keywords["time"]]))

    def fingerprint(self) -> object:
        return self.used(0, _all)

    def used(self, steps: int, records: Callable[[Floats], slice]) -> str:
        if (series := self._series()) is None:
            return f"{self.label}, with a function"
        return f"{self.label}, with the series {digest(np.array(series)[:, records(series[0])])}"

    def _series(self) -> tuple[Floats, Floats] | None:
        """The times and values of a Series, whose class belongs to a room above this one."""
        times, values = (getattr(self.function, name, None) for name in ("times", "values"))
        return (times, values) if isinstance(times, np.ndarray) and isinstance(values, np.ndarray) else None

    def _require_covered(self, times: Floats) -> None:
        if (series := self._series()) is None or not len(times):
            return
        first, last = series[0][[0, -1]]
        slack = 1e-9 * (last - first)
        if times.min() < first - slack or times.max() > last + slack:
            raise InputError(
                f"{self.what} cover the times {first:g} to {last:g}, but the steps go from {times.min():g} to "
                f"{times.max():g}. Extend the series, with zeros if the source is over."
            )


def source_of(context: Context, taps: Taps, label: str, values: Any) -> Source:
    """The kind of source that these values call for. Arrays are copied."""
    what, count = _what(taps), taps.width
    if isinstance(values, Quantity):
        raise InputError(f"{what} are numbers for the points, and no field. Add a field to another in a stencil.")
    if callable(values):
        require_takes(f"The function that is injected into {taps.kind.name}", values, "the time")
        return InTime(context, taps, label, values)
    warn_if_marked(values, _INJECTED)
    if per_step := isinstance(values, PerStep):
        values = np.broadcast_to(values.values[:, None], (len(values.values), count))
    array = numbers(what, values).astype(np.float64, order="C")
    if not np.isfinite(array).all():
        raise InputError(f"{what} hold NaN or infinity, in {(~np.isfinite(array)).sum()} place(s). Mend those.")
    if array.shape in ((), (count,)):
        return Steady(context, taps, label, np.full(count, array), not array.ndim)
    if array.shape[1:] == (count,) or (array.ndim == 1 and count == 1):
        return Wavelet(context, taps, label, array.reshape(len(array), count), per_step or array.ndim == 1)
    raise InputError(
        f"{what} have the shape {array.shape}, for {count} point(s). Give an array of shape (steps, {count}), one row "
        f"of {count} for all steps, oh.per_step(values) or a number for all points, or a function of time."
    )


def digest(array: Floats) -> str:
    return f"{zlib.crc32(array.tobytes()):08x}"


def _all(times: Floats) -> slice:
    return slice(None)


def _what(taps: Taps) -> str:
    return f"The values injected into {taps.kind.name}"
