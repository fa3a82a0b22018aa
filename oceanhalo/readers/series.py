"""A number in time, such as a wave at an edge, a river's flow or a gauge's record."""

import hashlib
import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.errors import InputError, one_of, whole_number
from oceanhalo.notices import note_once
from oceanhalo.readers import units as unit
from oceanhalo.readers.tables import Table, read_table

_TIME = re.compile(
    r"(t|time|elapsed|seconds?|minutes?|hours?|days?|months?|years?|zeit|temps|tiempo)(?![a-z])", re.IGNORECASE
)
_KINDS = ("length", "flow", "stress")


class Series:
    """Values at times in seconds, in any order, with straight lines between. Values at one time are averaged."""

    def __init__(self, times: ArrayLike, values: ArrayLike) -> None:
        given, values = np.asarray(times), np.asarray(values)
        numbers = all(each.dtype.kind in "fiu" and np.isfinite(each).all() for each in (given, values))
        if given.ndim != 1 or given.shape != values.shape or not numbers or len(set(given.tolist())) < 2:
            raise InputError("A series takes two flat lists of finite numbers, of one length, with two times or more.")
        order = np.lexsort((values, given))
        self.times, starts, counts = np.unique(given[order].astype(float), return_index=True, return_counts=True)
        self.values = np.add.reduceat(values[order].astype(float), starts) / counts
        self._peak = float(self.values.max())

    def __call__(self, time: float) -> float:
        return float(np.interp(time, self.times, self.values))

    def _require(self, start: float, until: float) -> None:
        require_covered(self, self.times[0], self.times[-1], start, until)

    def _digest(self, until: float) -> str:
        past = self.times <= until
        return hashlib.sha256(self.times[past].tobytes() + self.values[past].tobytes()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"<Series of {len(self.times)} values>"


def require_covered(series: object, first: float, last: float, start: float, until: float) -> None:
    slack = 1e-9 * (last - first)
    if start < first - slack or until > last + slack:
        raise InputError(
            f"{series} covers {first:g} to {last:g} s, but the run goes from {start:g} to {until:g} s. "
            "Extend it, shorten the run, or check the start."
        )


def read_series(
    path: str | os.PathLike[str],
    *,
    column: str | int | None = None,
    units: str | None = None,
    time_units: str | None = None,
) -> Series:
    """From a table of times and values. `column` is a heading, or counts from 1.

    Units are taken from the headings, as in "time (min)", and are SI where there are none.
    """
    table = read_table(path := Path(path))
    names = table.names or [""] * table.values.shape[1]
    timed = [at for at, name in enumerate(names) if _TIME.match(name)]
    if len(timed) > 1:
        raise InputError(f"{path} has its times in several columns: {', '.join(names[at] for at in timed)}. Keep one.")
    time = timed[0] if timed else 0
    chosen = _column(path, table, time, column)
    time_units = time_units or unit.in_heading(names[time], "time") or "s"
    units = units or unit.in_heading(names[chosen], *_KINDS) or "m"
    times = table.values[:, time] * unit.to_si(time_units, f"The time in {path}", "time_units", "time")
    values = table.values[:, chosen] * unit.to_si(units, f"Column {chosen + 1} of {path}", "units", *_KINDS)
    if (untimed := ~np.isfinite(times) & np.isfinite(values)).any():
        raise InputError(f"{path}, line {table.lines[untimed][0]}, has a value and no time. Mend the line.")
    kept = np.isfinite(values)
    if len(set(times[kept].tolist())) < 2:
        raise InputError(f"{path} has values at fewer than two times. A series needs two or more.")
    if not kept.all():
        note_once(f"{path}: {(~kept).sum()} row(s) have no value and are bridged, first line {table.lines[~kept][0]}")
    return Series(times[kept], values[kept])


def _column(path: Path, table: Table, time: int, column: str | int | None) -> int:
    count = table.values.shape[1]
    if count < 2:
        raise InputError(f"{path} has one column. A series needs a column of times and one of values.")
    if column is None and count == 2:
        return 1 - time
    if isinstance(column, str):
        bare = [re.sub(r"\s*[(\[].*", "", name) for name in table.names]
        return table.names.index(column) if column in table.names else bare.index(one_of("column", column, bare))
    if column is None or whole_number("column", column) not in table.columns or column == table.columns[time]:
        headings = f": {', '.join(table.names)}" if table.names else ""
        raise InputError(f"{path} has numbers in columns {table.columns}{headings}. Choose the values with column=.")
    return table.columns.index(column)
