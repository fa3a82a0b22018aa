"""The speed, and the greatest depth, speed and momentum flux."""

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import noise
from tests.support.taylor import assert_second_order, weighted

both = pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
GRID = oh.Grid(x=oh.Axis(12, bounds=(0, 120)), y=oh.Axis(8, bounds=(0, 80)))
X, Y = np.meshgrid(GRID.x.centres, GRID.y.centres)
BED = np.where(abs(X - 75) + abs(Y - 35) < 12, 1.0, -2 - X / 100)
ALL, FIELDS = ["momentum_flux", "depth", "speed"], ["max_depth", "max_speed", "max_momentum_flux"]
START = {"eta": 0.3 * np.exp(-((X - 30) ** 2 + (Y - 20) ** 2) / 400), "u": 0.1, "v": -0.05}


def sea(kind, domain, bed=BED, **start):
    """The wind and the spin push on the walls, where a step's own velocity is not yet zero."""
    model = kind(domain, bed=bed, wind_stress=(20.0, 10.0), coriolis=0.01, edges={"west": "open", "north": "open"})
    model.set(**START | start)
    model.track(maxima=ALL)
    return model


def present(model):
    u, v, h = model.u.gather(), model.v.gather(), model.h.gather()
    if isinstance(model, oh.ShallowWater):
        u, v = (u[:, 1:] + u[:, :-1]) / 2, (v[1:] + v[:-1]) / 2
    np.testing.assert_allclose(model.speed.gather(), np.hypot(u, v), rtol=1e-15)
    return np.where(h > 1e-3, [h, np.hypot(u, v), h * (u * u + v * v)], np.nan)


@both
def test_maxima_are_those_of_every_step_and_change_nothing_else(kind):
    stepped, at_once = sea(kind, oh.Domain(GRID)), sea(kind, oh.Domain(GRID))
    greatest = present(stepped)
    for _ in range(30):
        stepped.advance(0.3)
        greatest = np.fmax(greatest, present(stepped))
    at_once.advance(0.3, 30)
    assert np.isnan(greatest).any() and (greatest > 1.05 * present(stepped)).any(axis=(1, 2)).all()
    np.testing.assert_allclose([getattr(at_once, name).gather() for name in FIELDS], greatest, rtol=1e-14)


@both
@pytest.mark.slow
def test_output_holds_maxima_and_speed_through_a_restart(kind, tmp_path):
    def run(name, until, maxima=ALL, **options):
        model = kind(oh.Domain(GRID), bed=BED)
        model.set(**START)
        model.track(maxima=maxima)
        output = oh.Output(tmp_path / name, every=3, resume=True, **options)
        simulation = oh.Simulation(model, dt=0.3, output=output, progress=False)
        record = simulation.record("speed", {"sea": (25, 15), "land": (75, 35)}, every=3)
        simulation.run(until)
        return model, record.values

    run("parts.h5", 3)
    with pytest.raises(oh.Error, match=r"cannot resume.*max_speed"):
        run("parts.h5", 6, ["depth"])
    resumed, (whole, gauged) = run("parts.h5", 6)[0], run("speed.h5", 6, fields=["speed"], gauges={"a": (25, 15)})
    assert gauged[-1, 0] == pytest.approx(whole.speed.gather()[1, 2]) and np.isnan(gauged[-1, 1])
    with h5py.File(tmp_path / "parts.h5") as parts, h5py.File(tmp_path / "speed.h5") as speed:
        for name in FIELDS:
            assert resumed.domain[name].checksum() == whole.domain[name].checksum()
            np.testing.assert_array_equal(parts[name][-1], whole.domain[name].gather())
        assert "speed" not in parts and "m3 s-2" in str(parts["max_momentum_flux"].attrs["units"])
        np.testing.assert_array_equal(speed["speed"][-1], np.where(BED < 0, whole.speed.gather(), np.nan))
        assert speed["gauges/speed"][-1].item() == gauged[-1, 0]
        assert "m s-1" in str(speed["speed"].attrs["units"])


@both
def test_a_users_own_speed_stays_the_users(kind, tmp_path):
    model = kind(oh.Domain(GRID), bed=BED)
    model.speed = 3.0
    model.domain.field("speed", 7.0)
    oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1, fields=["speed"]), progress=False).run(0.1)
    with h5py.File(tmp_path / "a.h5") as file:
        assert (file["speed"][:] == 7).all() and "long_name" not in file["speed"].attrs and model.speed == 3


def test_wrong_maxima_are_refused_and_change_nothing():
    model = oh.Inundation(oh.Domain(GRID), bed=BED)
    model.domain.field("max_depth")
    for maxima, phrase in (("speed", "is a list"), (["sped"], "speed"), (["depth"], "already has.*max_depth")):
        with pytest.raises(oh.Error, match=phrase):
            model.track(maxima=maxima)
    model.track(maxima=["speed"])
    assert model.max_speed.gather()[0, 0] == 0 and "max_momentum_flux" not in model.domain


@both
@pytest.mark.slow
def test_the_gradient_counts_maxima_that_were_reached_at_the_start(kind):
    plain = kind(oh.Domain(GRID), bed=-1.0)
    start = {"bed": BED + 0.01 * noise(BED.shape), "eta": START["eta"] + 0.01 * noise(BED.shape, 1)}
    start |= {name: 0.5 + 0.1 * noise(getattr(plain, name).shape, n) for n, name in enumerate("uv", 2)}

    def terms(model):
        return [(getattr(model, name), np.where(BED < 0, noise(BED.shape, n), 0)) for n, name in enumerate(FIELDS, 5)]

    def loss(**values):
        (model := sea(kind, oh.Domain(GRID), **values)).advance(0.3, 3)
        return weighted(terms(model))

    model = sea(kind, oh.Domain(GRID), **start)
    first = model.max_speed.gather()
    with oh.Tape(model.domain) as tape:
        model.advance(0.3, 3)
    assert 10 < (model.max_speed.gather() == first).sum() < 80
    assert_second_order(loss, start, tape.gradient(terms(model), wrt=list(start)), dict.fromkeys(start, 2e-6))
