"""`arrival` is measured from the surface as it stood when tracking began, or was last displaced."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.models.test_forcing import C, both, channel, pulse, run

SUNK, HEIGHT = -0.02, 1e-3 / np.e


def quake(x):
    """All the sea sinks, and a hump splits into two waves of 1 mm."""
    return SUNK + 2 * pulse(x - 2000)


def assert_the_waves_times(model, start=0.0):
    x, arrival = model.domain.grid.x.centres, model.arrival.gather()[0]
    passed = (x > 3600) & (x < 5500)
    np.testing.assert_allclose(arrival[passed] - start, (x[passed] - 2600) / C, atol=8)
    assert np.isnan(arrival[(x > 6500) & (x < 7500)]).all() and np.nanmin(arrival) > start


@both
@pytest.mark.parametrize("order", ["track displace", "displace track", "track set", "set track"])
def test_subsidence_before_the_first_step_is_no_arrival(kind, order):
    model = channel(kind, periodic=True)
    calls = {
        "track": lambda: model.track(arrival_height=HEIGHT),
        "displace": lambda: model.displace(quake),
        "set": lambda: model.set(eta=quake),
    }
    for name in order.split():
        calls[name]()
    assert np.isnan(model.arrival.gather()).all()
    run(model, 3500 / C)
    assert_the_waves_times(model)


@both
def test_a_later_earthquake_is_no_arrival_and_a_third_leaves_the_first_arrivals(kind):
    model = channel(kind, periodic=True)
    model.track(arrival_height=HEIGHT)
    run(model, 100.0)
    model.displace(quake)
    run(model, 100 + 3500 / C)
    assert_the_waves_times(model, start=100.0)
    before = model.arrival.gather()
    model.displace(0.5)
    np.testing.assert_array_equal(model.arrival.gather(), before)


def test_land_that_sinks_has_its_arrival_when_it_is_flooded():
    grid = oh.Grid(x=oh.Axis(100, bounds=(0, 1000)))
    model = oh.Inundation(oh.Domain(grid), bed=lambda x: np.where(x < 500, -5.0, 0.2))
    model.track(arrival_height=0.05)
    model.displace(lambda x: np.where(x < 500, 0.0, -1.0))
    flooded = np.full(50, np.nan)
    for _ in range(100):
        model.advance(0.5)
        flooded[np.isnan(flooded) & (model.h.gather()[50:] > 0.05)] = model.time
    assert 5 < np.isfinite(flooded).sum() < 50
    np.testing.assert_array_equal(model.arrival.gather()[50:], flooded)


@both
def test_the_displaced_surface_survives_a_restart_and_stays_out_of_the_output(kind, tmp_path):
    def simulation():
        model = channel(kind, periodic=True)
        model.track(arrival_height=HEIGHT)
        return oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=100, resume=True))

    first = simulation()
    first.run(100)
    first.model.displace(quake)
    first.run(200)
    second = simulation()
    second.run(100 + 3500 / C)
    assert_the_waves_times(second.model, start=100.0)
    assert set(oh.inspect(tmp_path / "a.h5")["fields"]) <= {"eta", "h", "u", "v", "bed", "highest", "arrival"}


def test_a_run_from_an_older_checkpoint_goes_on_measuring_from_sea_level():
    model = channel(oh.ShallowWater, periodic=True)
    model.displace(SUNK)
    model.track(arrival_height=HEIGHT)
    model._oh_core.restart().restore(
        {"start": 0.0, "count": 5, "dt": 1.0, "steps": 5, "gaps": (), "scalars": {}, "forcing": {}}
    )
    model.advance(1.0)
    assert (model.arrival.gather() == 6).all()
