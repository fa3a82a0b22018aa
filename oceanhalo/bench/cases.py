"""The problems that the benchmark runs. Each depends on the grid alone, and starts from + - * / and sqrt, so its
checksum is the same on every layout, machine and device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oceanhalo.diffusion.model import Diffusion
from oceanhalo.domain.domain import Domain
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid
from oceanhalo.models.model import Model
from oceanhalo.ocean.inundation import Inundation
from oceanhalo.ocean.shallow_water import ShallowWater

SPACING = 2000.0
DEPTH, GRAVITY, CORIOLIS = 1000.0, 9.81, 1e-4
JET_STEP = 4.0
_JET_SPEED, _JET_WIDTH, _JET_SPACING = 10.0, 12 * SPACING, 256 * SPACING


@dataclass
class Case:
    model: Model
    dt: float
    start: dict[str, Any]

    def reset(self) -> None:
        self.model.set(**self.start)

    def advance(self, steps: int) -> None:
        self.model.advance(self.dt, steps)


def is_periodic(axis: str) -> bool:
    return axis == "x"


def channel(cells: Sequence[int]) -> Grid:
    axes = zip("xyz", cells, strict=False)
    lines: dict[str, Any] = {name: Axis(n, bounds=(0.0, n * SPACING), periodic=is_periodic(name)) for name, n in axes}
    return Grid(**lines)


def _wave(position: Any, length: float) -> Any:
    """Nearly a sine, from parabolas."""
    phase = position / length % 1 * 2 - 1
    return 4 * phase * (abs(phase) - 1)


def jet_start(grid: Grid) -> dict[str, Any]:
    """A balanced jet in each 256 rows, east and west in turn, with a ripple from which it meanders."""
    width, height = (axis.length for axis in grid.axes.values())
    band, wavelength = (height / max(1, round(height / _JET_SPACING)), width / max(1, round(width / (8 * _JET_WIDTH))))

    def across(y: Any) -> tuple[Any, Any]:
        distance = (y % band - band / 2) / _JET_WIDTH
        return distance, (1 - 2 * (y // band % 2)) / np.sqrt(1 + distance * distance)

    def eta(x: Any, y: Any) -> Any:
        distance, fade = across(y)
        ripple = 0.01 * _wave(x, wavelength) * fade * fade
        return -CORIOLIS * _JET_SPEED * _JET_WIDTH / GRAVITY * (distance * fade + ripple)

    def u(y: Any) -> Any:
        _, fade = across(y)
        return _JET_SPEED * fade * fade * fade

    return {"eta": eta, "u": u, "v": 0.0}


def jet(domain: Domain) -> Case:
    model = ShallowWater(domain, bed=-DEPTH, gravity=GRAVITY, coriolis=CORIOLIS)
    return Case(model, JET_STEP, jet_start(domain.grid))


def diffusion(domain: Domain) -> Case:
    def temperature(**coordinates: Any) -> Any:
        return 10 + sum(_wave(along, 50 * SPACING) for along in coordinates.values())

    return Case(Diffusion(domain, diffusivity=SPACING**2), 0.125, {"T": temperature})


def inundation(domain: Domain) -> Case:
    """Waves that run up a field of islands."""

    def hills(**coordinates: Any) -> Any:
        return -50 + sum(40 * _wave(along, 128 * SPACING) for along in coordinates.values())

    def swell(**coordinates: Any) -> Any:
        return sum(2 * _wave(along, 32 * SPACING) for along in coordinates.values())

    return Case(Inundation(domain, bed=hills), 15.0, {"eta": swell, "u": 0.0, "v": 0.0})


CASES: dict[str, Callable[[Domain], Case]] = {"shallow-water": jet, "diffusion": diffusion, "inundation": inundation}
