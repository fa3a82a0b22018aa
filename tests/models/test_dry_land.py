"""Leaving dry land out changes no bit of Inundation, wherever the water goes."""

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.ocean import dry_land
from tests.support.checks import assert_same_bits, on
from tests.support.skips import watch_skips

GRID = oh.Grid(x=oh.Axis(224, bounds=(0, 2240)), y=oh.Axis(120, bounds=(0, 1200)))


def coast(x, y):
    """A sea in the south-west corner, a gentle and bumpy plain, and a dry hollow below sea level."""
    plain = np.minimum(np.hypot(x, y) / 300 - 1, 0.2) + 0.02 * np.sin(x / 37) * np.cos(y / 23)
    return np.where(np.hypot(x - 1300, y - 1130) < 60, -0.5, plain)


def flood(model):
    """Water comes to land in every way that a call can bring it."""
    model.set(h=lambda x, y: np.maximum(-coast(x, y), 0) * (x < 1000))
    model.add_tracer("dye", lambda x, y: np.where(x > 2000, -0.0, np.exp(-((x / 150) ** 2))))  # with a subnormal tail
    model.track(maxima=["depth", "speed", "momentum_flux"])
    model.advance(0.5, 7)
    model.set(eta=lambda x, y: np.where(np.hypot(x, y) < 300, 2.0, -9))
    model.advance(0.5, 45)
    model.displace(lambda x, y: 0.3 * np.exp(-((x - 300) ** 2 + y**2) / 1e4))
    model.domain.apply(lambda u, x: {"u": oh.where(abs(x - 1600) < 20, -u, u)})  # -0 on land
    oh.Simulation(model, progress=False).run(until=model.time + 15)
    return model


def assert_as_unmasked(job, domain, play=flood, **options):
    shares = watch_skips(job.patch)
    model = play(oh.Inundation(domain, **{"bed": coast} | options))
    job.patch.setattr(dry_land, "masked", lambda core, step: step)
    plain = play(oh.Inundation(job.alone(domain.grid, dtype=domain.dtype), **{"bed": coast} | options))
    assert model.steps == plain.steps
    for name, field in plain.domain.fields.items():
        assert_same_bits(domain[name], field.gather())
    return min(shares, default=1)


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(("layout", "fused", "dtype"), [on(1, "1x1", 3, "float64"), on(2, "2x1", 1, "float32")])
def test_a_flood_has_the_same_bits(job, layout, fused, dtype):
    domain = job.domain(GRID, layout=layout, steps_per_exchange=fused, dtype=dtype)
    assert assert_as_unmasked(job, domain, manning=0.02) < 0.6


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
@pytest.mark.slow
def test_a_flood_has_the_same_bits_on_gpus(job):
    assert assert_as_unmasked(job, job.domain(GRID, layout="2x1")) < 0.7


FORCED = {
    "inflow": {"inflows": [oh.Inflow(x=1800, y=600, rate=lambda time: 50.0 * (time > 10))]},
    "edges": {"edges": {"east": oh.Driven(lambda time: time / 30), "south": "open", "north": oh.Sponge(15)}},
    "sides": {"edges": {"east": oh.Driven(lambda y, time: time * y / 3e4)}},
    "soil": {"infiltration": 1e-4, "bed": lambda x, y: np.where(y > 1100, -0.0, coast(x, y))},
    "weather": {"wind_stress": (2.0, -1.0), "pressure": lambda x: 101325 - x, "coriolis": 1e-4, "drag": 0.002},
}


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("forcing", FORCED)
@pytest.mark.slow
def test_water_that_comes_from_outside(job, forcing):
    assert assert_as_unmasked(job, job.domain(GRID), **FORCED[forcing]) < 0.8


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_a_users_stencil_goes_on_over_dry_land(job):
    def play(model):
        model.domain.field("age")
        model.add(lambda age: {"age": 1 + 0 * age})
        model.advance(0.5, 4)
        assert model.domain["age"].min() == 2
        return model

    assert_as_unmasked(job, job.domain(GRID), play)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_rain_wets_all_the_land(job):
    assert_as_unmasked(job, job.domain(GRID), rain=lambda x: 1e-5 * (x > 1500))


def test_a_nest_on_land_is_flooded_by_its_parent(monkeypatch):
    def run():
        sea = oh.Inundation(oh.Domain(GRID, device="cpu"), bed=coast)
        sea.set(eta=lambda x, y: np.where(np.hypot(x, y) < 280, 3.0, -9))
        fine = oh.Grid(x=oh.Axis(120, bounds=(300, 900)), y=oh.Axis(100, bounds=(50, 550)))
        town = oh.Inundation(oh.Domain(fine, device="cpu"), bed=coast, edges=oh.Nest(sea))
        oh.Simulation(town, progress=False).run(until=20.0)
        return town

    shares, skipping = watch_skips(monkeypatch), run()
    monkeypatch.setattr(dry_land, "masked", lambda core, step: step)
    for name, field in run().domain.fields.items():
        assert_same_bits(skipping.domain[name], field.gather())
    assert skipping.volume() > 0
    assert max(shares) < 0.8
