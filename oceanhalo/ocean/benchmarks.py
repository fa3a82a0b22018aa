"""The benchmark's cases for shallow water and inundation."""

from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.grid.grid import Grid
from oceanhalo.ocean.inundation import Inundation
from oceanhalo.ocean.shallow_water import ShallowWater
from oceanhalo.run.benchmark import SPACING, ModelCase, wave

DEPTH, GRAVITY, CORIOLIS = 1000.0, 9.81, 1e-4
JET_STEP = 4.0
_JET_SPEED, _JET_WIDTH, _JET_SPACING = 10.0, 12 * SPACING, 256 * SPACING


def jet_start(grid: Grid) -> dict[str, Any]:
    """A balanced jet in each 256 rows, east and west in turn, with a ripple from which it meanders."""
    width, height = (axis.length for axis in grid.axes.values())
    band, wavelength = (height / max(1, round(height / _JET_SPACING)), width / max(1, round(width / (8 * _JET_WIDTH))))

    def across(y: Any) -> tuple[Any, Any]:
        distance = (y % band - band / 2) / _JET_WIDTH
        return distance, (1 - 2 * (y // band % 2)) / np.sqrt(1 + distance * distance)

    def eta(x: Any, y: Any) -> Any:
        distance, fade = across(y)
        ripple = 0.01 * wave(x, wavelength) * fade * fade
        return -CORIOLIS * _JET_SPEED * _JET_WIDTH / GRAVITY * (distance * fade + ripple)

    def u(y: Any) -> Any:
        _, fade = across(y)
        return _JET_SPEED * fade * fade * fade

    return {"eta": eta, "u": u, "v": 0.0}


class Jet(ModelCase):
    axes = range(2, 3)

    def __init__(self, domain: Domain) -> None:
        model = ShallowWater(domain, bed=-DEPTH, gravity=GRAVITY, coriolis=CORIOLIS)
        super().__init__(model, JET_STEP, jet_start(domain.grid))


class Islands(ModelCase):
    """Waves that run up a field of islands."""

    axes = range(2, 3)

    def __init__(self, domain: Domain) -> None:
        def hills(**coordinates: Any) -> Any:
            return -50 + sum(40 * wave(along, 128 * SPACING) for along in coordinates.values())

        def swell(**coordinates: Any) -> Any:
            return sum(2 * wave(along, 32 * SPACING) for along in coordinates.values())

        super().__init__(Inundation(domain, bed=hills), 15.0, {"eta": swell, "u": 0.0, "v": 0.0})


CASES = {"shallow-water": Jet, "inundation": Islands}
