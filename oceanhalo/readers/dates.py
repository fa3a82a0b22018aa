"""Dates that a user gives, such as a `start_date`. One with no zone is in UTC."""

import contextlib
import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers import stamps, zones
from oceanhalo.readers.stamps import Dates

DateLike = str | datetime.date | np.datetime64


def as_date(value: Any, what: str = "start_date") -> datetime.date:
    """A date or a datetime, pandas's too, comes back as it is."""
    date = value
    if isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind == "M":
        date = value[()]
    if isinstance(date, np.datetime64):
        date = date.astype("datetime64[D]" if np.datetime_data(date.dtype)[0] in "YMWD" else "datetime64[us]").item()
    if isinstance(value, str):
        date = _from_text(value.strip(), what)
    if not isinstance(date, datetime.date) or date != date:  # pandas's NaT is a datetime
        raise InputError(
            f'{what} must be a date, as "2030-01-31 06:00", a datetime or a numpy.datetime64; got {value!r}.'
        )
    return date


def _from_text(text: str, what: str) -> datetime.date:
    if not (text.isdecimal() and len(text) > 8):  # Python would take the ninth digit for a separator
        for kind in (datetime.date, datetime.datetime):
            with contextlib.suppress(ValueError):
                return kind.fromisoformat(text)
    try:
        local, names = stamps.parse([text], lambda _: what, None)
        date: datetime.date = zones.to_utc(local, names, None, lambda _: what)[0].item()
    except InputError as error:
        cause = str(error).partition(". ")[0]  # its remedy is for tables
        raise InputError(f'{cause}. Write it as "2030-01-31 06:00", or with an offset such as +01:00.') from None
    return date


def in_utc(date: datetime.date) -> datetime.date:
    """With no zone attached."""
    zoned = isinstance(date, datetime.datetime) and date.tzinfo is not None
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if zoned else date  # type: ignore[attr-defined]


def instant(value: Any, what: str = "start_date") -> np.datetime64:
    return np.datetime64(in_utc(as_date(value, what)), "us")


def seconds_since(start: np.datetime64, dates: Dates) -> NDArray[np.float64]:
    return np.asarray((dates - start) / np.timedelta64(1, "s"), float)


def in_words(date: np.datetime64) -> str:
    return f"{date.astype('datetime64[us]').item()} UTC"
