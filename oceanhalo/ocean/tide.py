"""A water level made of tidal constituents."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.models.forcing import Formula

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


class Waves(NamedTuple):
    waves: list[tuple[float, float, float]]
    """Each constituent's amplitude, speed in radians a second, and phase in radians."""
    ramp: float
    peak: float


class Tide(Formula):
    """The sum of amplitude * cos(2 pi time / period - phase), as in `Tide({"M2": (1.2, 30.0)})`.

    A key is a constituent's name or a period in seconds. Phases are lags in degrees, from the model's time 0.
    The level rises smoothly from zero over the first `ramp` seconds.
    """

    def __init__(self, constituents: Mapping[Any, tuple[float, float]], *, ramp: float = 0.0) -> None:
        if not isinstance(constituents, Mapping) or not constituents:
            raise InputError(
                f'A tide takes (amplitude, phase) by name, as in {{"M2": (1.2, 30)}}; got {constituents!r}.'
            )
        waves = [_wave(name, pair) for name, pair in constituents.items()]
        peak = sum(abs(amplitude) for amplitude, _, _ in waves)
        self._oh_core = Waves(waves, positive_number("ramp", ramp, or_zero=True), peak)

    def __call__(self, time: float) -> float:
        waves, ramp, _ = core_of(self)
        risen = math.sin(math.pi / 2 * time / ramp) ** 2 if time < ramp else 1.0
        return risen * sum(amplitude * math.cos(speed * time - phase) for amplitude, speed, phase in waves)

    def __repr__(self) -> str:
        waves, ramp, _ = core_of(self)
        terms = (f"{2 * math.pi / speed:.10g}: ({size}, {math.degrees(lag):.10g})" for size, speed, lag in waves)
        return f"Tide({{{', '.join(terms)}}}, ramp={ramp})"


def _wave(name: Any, pair: Any) -> tuple[float, float, float]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"Constituent {name} needs a pair (amplitude, phase in degrees), not {pair!r}.")
    if isinstance(name, str):
        speed = math.radians(_DEGREES_AN_HOUR[one_of("A constituent", name.upper(), _DEGREES_AN_HOUR)]) / 3600
    else:
        speed = 2 * math.pi / positive_number("A period", name)
    return finite_number("An amplitude", pair[0]), speed, math.radians(finite_number("A phase", pair[1]))
