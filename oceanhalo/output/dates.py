"""The dates of an output's times, in UTC, where its units are "seconds since" a start."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SINCE = "seconds since "
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6}


def start_of(units: str) -> datetime.datetime | None:
    return datetime.datetime.fromisoformat(units.removeprefix(_SINCE)) if units.startswith(_SINCE) else None


def unit_for(start: datetime.datetime, times: Sequence[float]) -> str:
    """The coarsest unit in which the start, these times and all their multiples are whole."""
    seconds = np.array([start.microsecond / 1e6, *times])
    whole = (unit for unit, ticks in _TICKS.items() if np.allclose(seconds * ticks, np.rint(seconds * ticks), 1e-14, 0))
    return next(whole, "us")


def dates(start: datetime.datetime, times: ArrayLike, unit: str = "us") -> NDArray[Any]:
    ticks = np.rint(np.multiply(times, _TICKS[unit]))
    return np.asarray(np.array(start, f"datetime64[{unit}]") + ticks.astype(f"timedelta64[{unit}]"))


def iso(start: datetime.datetime, times: ArrayLike, unit: str) -> Any:
    return np.datetime_as_string(dates(start, times, unit), timezone="UTC").tolist()


def date_of(start: datetime.datetime, time: float) -> str:
    """A time's date in ISO 8601, with a fraction of a second only if it has one."""
    return str(iso(start, time, unit_for(start, [time])))


def readable(date: str) -> str:
    return date.replace("T", " ").replace("Z", " UTC")
