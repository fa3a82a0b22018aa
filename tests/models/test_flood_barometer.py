"""Inundation's sides under the air's pressure."""

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.validation.exact import run

WEIGHT = 1025 * 9.81
PLANE = oh.Grid(x=oh.Axis(30, bounds=(0, 3e5)), y=oh.Axis(20, bounds=(0, 2e5)))
EVERY_EDGE = {"west": "open", "south": oh.Sponge(6), "north": oh.Driven(0.0), "east": oh.Driven(0.0, incoming=True)}


def low(x, y):
    """Of 30 hPa, off the middle of the west side, and felt on all four."""
    return 101300 - 3000 * np.exp(-((x - 4e4) ** 2 + (y - 8e4) ** 2) / 1.5e5**2)


def coast(x, y):
    """It crosses the south and north sides, and the set-up floods some of the land."""
    return np.maximum((x - 1.5e5) / 3e3, -50) * (x < 1.5e5) + (x - 1.5e5) / 3e5 * (x >= 1.5e5) + 0 * y


def assert_stays_in_balance(model, set_up, until, within=1e-9):
    model.set(eta=set_up)
    start, volume = model.eta.gather(), model.volume()
    run(model, until)
    assert abs(model.eta.gather() - start).max() < within and model.volume() == pytest.approx(volume, rel=within)
    assert max(abs(model.u.gather()).max(), abs(model.v.gather()).max()) < 10 * within


@pytest.mark.parametrize(
    ("pressure", "edges", "dtype", "within"),
    [
        (low, EVERY_EDGE, "float64", 1e-9),
        pytest.param(low, EVERY_EDGE, "float32", 1e-4, marks=pytest.mark.slow),
        pytest.param(
            lambda x, y, time: low(x, y) + 0 * time, {"west": "open"}, "float64", 1e-9, marks=pytest.mark.slow
        ),
    ],
    ids=["field", "float32", "traced"],
)
def test_a_sea_with_a_coast_stays_in_balance(pressure, edges, dtype, within):
    options = {"manning": 0.025, "coriolis": 1e-4, "sea_level": 2.0, "pressure": pressure, "edges": edges}
    model = oh.Inundation(oh.Domain(PLANE, dtype=dtype), bed=lambda x, y: 2 + coast(x, y), **options)
    assert_stays_in_balance(model, lambda x, y: 2 + (101300 - low(x, y)) / WEIGHT, 86400.0, within)


@pytest.mark.slow
def test_a_sea_on_the_sphere_stays_in_balance():
    grid = oh.Grid(x=oh.Axis(30, bounds=(0, 3)), y=oh.Axis(20, bounds=(50, 52)), radius=oh.EARTH_RADIUS)

    def pressure(x, y):
        return low(x * 1e5, (y - 50) * 1e5)

    model = oh.Inundation(oh.Domain(grid), bed=-50.0, pressure=pressure, edges="open")
    assert_stays_in_balance(model, lambda x, y: (101300 - pressure(x, y)) / WEIGHT, 86400.0)


@pytest.mark.parametrize(
    ("edge", "reference", "level"),
    [
        ("open", None, 2000 / WEIGHT),
        (oh.Sponge(10), 100300.0, 1000 / WEIGHT),
        (oh.Driven(0.1), None, 0.1 + 2000 / WEIGHT),
        (oh.Driven(0.1, measured=True), None, 0.1),
    ],
    ids=["open", "sponge", "driven", "measured"],
)
@pytest.mark.slow
def test_a_bay_fills_to_the_level_outside_as_the_glass_falls(edge, reference, level):
    model = oh.Inundation(
        oh.Domain(oh.Grid(x=oh.Axis(30, bounds=(0, 3e4)))),
        bed=-10.0,
        linear_drag=0.01,
        pressure=oh.Series([0, 1e4, 1e5], [101300, 99300, 99300]),
        reference_pressure=reference,
        edges={"east": edge},
    )
    run(model, 1e5)
    assert model.eta.gather() == pytest.approx(level, rel=1e-3)
