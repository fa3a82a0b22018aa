"""Manning's law and maps of drag, in both models of the sea."""

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.ocean import inundation, shallow_water
from tests.support.checks import noise
from tests.support.taylor import assert_second_order, weighted

G = 9.81
both = pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
RING = oh.Grid(x=oh.Axis(1, bounds=(0, 1e3), periodic=True), y=oh.Axis(8, bounds=(0, 8e3)))
Y = RING.y.centres[:, None]
DEPTH = np.array([[0.5, 1, 2, -1, 4, 1.5, 1, 0.5]]).T
MAPS = {"manning": 0.02 + Y / 2e5, "drag": 0.004 - Y / 4e6, "linear_drag": Y / 4e6}


def run(model, until):
    oh.Simulation(model, progress=False).run(until)
    return model


@both
def test_each_lane_of_a_channel_with_a_bank_balances_the_wind_by_its_own_friction(kind):
    """From rest, where the waves alone would allow a step that the friction to come does not."""
    model = run(kind(oh.Domain(RING), bed=-DEPTH, wind_stress=(2.05, 0), **MAPS), 3e4)
    depth = np.where(DEPTH > 0, model.h.gather(), 1)
    assert abs(depth - abs(DEPTH)).max() < 1e-3
    quadratic, linear = MAPS["drag"] + G * MAPS["manning"] ** 2 / np.cbrt(depth), MAPS["linear_drag"]
    exact = np.where(DEPTH > 0, (np.sqrt(linear**2 + 4 * quadratic * 0.002) - linear) / (2 * quadratic), 0)
    np.testing.assert_allclose(model.speed.gather(), exact, rtol=1e-5)


def test_a_wind_that_rises_over_a_rough_shoal_keeps_the_step_stable():
    def wind(time):
        return 2.05 * min(time / 2e4, 1)

    model = run(oh.ShallowWater(oh.Domain(RING), bed=-0.5, manning=0.05, wind_stress=(wind, 0)), 2.5e4)
    assert model.u.max() == pytest.approx(np.sqrt(0.002 * np.cbrt(0.5) / G) / 0.05, rel=1e-5)


def test_a_river_runs_down_its_slope_at_mannings_speed():
    grid = oh.Grid(x=oh.Axis(50, bounds=(0, 1e4)), y=oh.Axis(1, bounds=(0, 1e3), periodic=True))
    edges = {"west": oh.Driven(0.0), "east": oh.Driven(-1.0)}
    model = oh.ShallowWater(oh.Domain(grid), bed=lambda x: -2 - x / 1e4, manning=0.03, edges=edges)
    model.set(eta=lambda x: -x / 1e4)
    run(model, 3e4)
    np.testing.assert_allclose(model.u.gather(), 2 ** (2 / 3) * np.sqrt(1e-4) / 0.03, rtol=2e-3)
    np.testing.assert_allclose(model.h.gather(), 2, rtol=2e-3)


@both
@pytest.mark.slow
def test_the_gradient_with_respect_to_each_map(kind):
    def made(**maps):
        model = kind(oh.Domain(RING), bed=-DEPTH, wind_stress=(2.05, 0), **maps)
        model.set(u=0.5, v=0.1)
        return model, [(model.u, noise((8, 1))), (model.eta, noise((8, 1), 1))]

    def loss(**maps):
        model, terms = made(**maps)
        model.advance(5.0, 6)
        return weighted(terms)

    model, terms = made(**MAPS)
    with oh.Tape(model.domain) as tape:
        model.advance(5.0, 6)
    assert_second_order(loss, MAPS, tape.gradient(terms, wrt=list(MAPS)), dict.fromkeys(MAPS, 1e-5))


def test_a_run_does_not_resume_with_other_friction(tmp_path):
    def resumed(until, **changes):
        model = oh.ShallowWater(oh.Domain(RING), bed=-DEPTH, wind_stress=(2.05, 0), **MAPS | changes)
        oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=50, resume=True), progress=False).run(until)

    resumed(50)
    for name, other in (("manning", 1.01 * MAPS["manning"]), ("manning", 0.0), ("drag", 0.01), ("linear_drag", Y)):
        with pytest.raises(oh.Error, match=f"cannot resume.*{name}"):
            resumed(100, **{name: other})
    resumed(100)


@pytest.mark.parametrize(
    ("kind", "needs", "more"),
    [(oh.ShallowWater, shallow_water.needs, {"stepper": "ab3"}), (oh.Inundation, inundation.needs, {})],
)
def test_maps_are_checked_and_counted(kind, needs, more):
    domain = oh.Domain(RING)
    for name in MAPS:
        for bad in (-0.1, np.nan, MAPS[name] - 0.03, np.where(Y > 7e3, np.nan, 0.01), np.where(Y > 7e3, np.inf, 0.01)):
            with pytest.raises(oh.Error, match=f"^{name} must be"):
                kind(domain, bed=-1.0, **{name: bad})
    assert not domain.fields
    said = needs(bed=-DEPTH, wind_stress=None, pressure=None, inflows=[], **MAPS, **more)
    assert set(said.constant) == {"bed", *MAPS}


def test_a_users_own_manning_stays_the_users():
    model = oh.ShallowWater(oh.Domain(RING), bed=-1.0)
    model.add(lambda u, manning: {"u": manning + 0 * u}, manning=0.25)
    model.advance(1.0, 4)
    assert model.u.max() == pytest.approx(1, rel=1e-14)
