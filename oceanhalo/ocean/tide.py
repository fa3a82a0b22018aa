"""A water level made of tidal constituents."""

import math
from collections.abc import Mapping
from typing import Any

from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.ocean.astronomy import SPAN, Astronomy, largest_factors, span_of
from oceanhalo.readers.dates import DateLike, in_words
from oceanhalo.run.dating import DatedFormula

_DEGREES_AN_HOUR = {
    "M2": 28.9841042,
    "S2": 30.0,
    "N2": 28.4397295,
    "K2": 30.0821373,
    "K1": 15.0410686,
    "O1": 13.9430356,
    "P1": 14.9589314,
    "Q1": 13.3986609,
    "M4": 57.9682084,
    "MS4": 58.9841042,
    "M6": 86.9523127,
    "MF": 1.0980331,
    "MM": 0.5443747,
}


class Waves:
    """Constituents whose phases are lags from the model's time 0."""

    start = None

    def __init__(self, constituents: Mapping[Any, Any], ramp: float) -> None:
        self._waves = [(_speed(name), *_size_and_lag(name, pair)) for name, pair in constituents.items()]
        self.ramp, self.peak = ramp, sum(abs(size) for _, size, _ in self._waves)
        self.wants_date = any(isinstance(name, str) for name in constituents)

    def level(self, time: float) -> float:
        return sum(size * math.cos(speed * time - lag) for speed, size, lag in self._waves)

    def arguments(self) -> str:
        terms = (f"{2 * math.pi / speed:.10g}: ({size}, {math.degrees(lag):.10g})" for speed, size, lag in self._waves)
        return f"{{{', '.join(terms)}}}, ramp={self.ramp}"


class DatedWaves:
    """Constituents whose phases are Greenwich lags."""

    wants_date = False

    def __init__(self, constituents: Mapping[Any, Any], ramp: float, start_date: DateLike) -> None:
        self._astronomy = Astronomy.of(constituents, start_date)
        self._sizes, self._lags = zip(*(_size_and_lag(*each) for each in constituents.items()), strict=True)
        self.ramp, self.start = ramp, self._astronomy.start
        self.peak = float((largest_factors(self._astronomy) * list(map(abs, self._sizes))).sum())
        self._latest: tuple[float, list[list[float]]] = (math.nan, [])
        """A span's number and its terms, as Python's numbers, which are quicker than NumPy's for one time."""

    def level(self, time: float) -> float:
        (number, seconds), (kept, terms) = divmod(time, SPAN), self._latest
        if number != kept:
            factor, growth, phase, speed = span_of(self._astronomy, float(number))
            columns = (factor * self._sizes, growth * self._sizes, phase - self._lags, speed)
            self._latest = (number, terms := [list(map(float, term)) for term in zip(*columns, strict=True)])
        return sum(
            (size + growth * seconds) * math.cos(phase + speed * seconds) for size, growth, phase, speed in terms
        )

    def arguments(self) -> str:
        waves = zip(self._astronomy.names, self._sizes, self._lags, strict=True)
        terms = (f"{name!r}: ({size}, {math.degrees(lag):.10g})" for name, size, lag in waves)
        return f"{{{', '.join(terms)}}}, ramp={self.ramp}, start_date={in_words(self.start)!r}"


class Tide(DatedFormula):
    """A water level made of tidal constituents, for a `Driven` side.

    Calling it with a model time in seconds, as `tide(time)`, gives the level in metres.

    Args:
        constituents: By each one's name, its amplitude in metres and its phase in degrees, as in `{"M2": (1.2, 30.0)}`.
            Without `start_date`, a key may also be a period in seconds.
        ramp: The seconds from time 0 over which the level rises smoothly from zero.
        start_date: The date at the model's time 0. With it the phases are Greenwich lags and nodal factors apply, which
            needs the extra `tides`. Without it the level is the sum of
            `amplitude * cos(2 * pi * time / period - phase)`. A tide never takes the run's date.
    """

    _oh_core: Waves | DatedWaves

    def __init__(
        self, constituents: Mapping[Any, tuple[float, float]], *, ramp: float = 0.0, start_date: DateLike | None = None
    ) -> None:
        if not isinstance(constituents, Mapping) or not constituents:
            raise InputError(
                f'A tide takes (amplitude, phase) by name, as in {{"M2": (1.2, 30)}}; got {constituents!r}.'
            )
        ramp = positive_number("ramp", ramp, or_zero=True)
        self._oh_core = Waves(constituents, ramp) if start_date is None else DatedWaves(constituents, ramp, start_date)

    def __call__(self, time: float) -> float:
        waves = core_of(self)
        return risen(time, waves.ramp) * waves.level(time)

    def __repr__(self) -> str:
        return f"Tide({core_of(self).arguments()})"


def risen(time: float, ramp: float) -> float:
    """The share of its height that a tide has reached."""
    return math.sin(math.pi / 2 * time / ramp) ** 2 if ramp and time < ramp else 1.0


def _size_and_lag(name: Any, pair: Any) -> tuple[float, float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"Constituent {name} needs a pair (amplitude, phase in degrees), not {pair!r}.")
    return finite_number("An amplitude", pair[0]), math.radians(finite_number("A phase", pair[1]))


def _speed(name: Any) -> float:
    """In radians a second."""
    if not isinstance(name, str):
        return 2 * math.pi / positive_number("A period", name)
    return math.radians(_DEGREES_AN_HOUR[one_of("A constituent", name.upper(), _DEGREES_AN_HOUR)]) / 3600
