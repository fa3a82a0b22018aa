import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.validation import exact, measured
from tests.support import outside
from tests.support.checks import assert_same_bits, grid, noise

run = exact.run


def channel(cells=200, length=1000.0, periodic=False, **options):
    return oh.Inundation(oh.Domain(oh.Grid(x=oh.Axis(cells, bounds=(0, length), periodic=periodic))), **options)


@pytest.mark.parametrize(("right", "limit"), [(0.001, 2.0e-3), (0.0, 3.8e-3)], ids=["stoker", "ritter"])
def test_dam_breaks(right, limit):
    _, depth, truth = exact.dam_break(right)
    assert exact.relative_l1(depth, truth) < limit and depth.min() >= 0


@pytest.mark.parametrize(("name", "right"), [("stoker", 0.001), ("ritter", 0.0)])
def test_the_exact_dam_breaks_are_those_of_swashes(name, right):
    x, depth = np.loadtxt(outside.data(f"swashes/{name}_n400.txt"), usecols=(0, 1)).T
    np.testing.assert_allclose(exact.dam_break_depth(x - 5, 6.0, 0.005, right), depth, atol=1e-8)


@pytest.mark.parametrize("name", exact.BOWLS)
@pytest.mark.slow
def test_thackers_bowls_converge(name):
    coarse, fine = (exact.thacker(name, cells) for cells in (100, 200))
    assert np.log2(coarse.sum() / fine.sum()) > 1.5 and fine.max() < 5e-3


@pytest.mark.parametrize("options", [{}, {"level": 1000.0}, {"sphere": True}], ids=str)
@pytest.mark.slow
def test_a_lake_with_islands_stays_at_rest(options):
    assert exact.lake(**options) < 1e-10


@pytest.mark.parametrize(("dtype", "level", "limit"), [("float64", 0.0, 1e-13), ("float32", 1000.0, 1e-6)])
@pytest.mark.slow
def test_water_that_falls_off_cliffs_is_never_negative_or_lost(dtype, level, limit):
    bed = level + 20 * noise((40, 60))
    model = oh.Inundation(oh.Domain(grid(60, 40), dtype=dtype), bed=bed)
    model.set(h=np.maximum(noise((40, 60), 1), 0))
    volume, energy = model.volume(), model.energy()
    simulation = oh.Simulation(model, cfl_every=2)
    lowest = []
    simulation.every(lambda _: lowest.append(model.h.min()), steps=1)
    simulation.run(20.0)
    assert min(lowest) == 0 and abs(model.volume() / volume - 1) < limit and model.energy() < energy
    fastest = model.domain.derived(lambda u, v: oh.maximum(abs(u), abs(v))).max()
    assert fastest < np.sqrt(2 * 9.81 * 41) and model.steps < 2000  # free fall from the top to the bottom


@pytest.mark.slow
def test_a_centimetre_wave_on_a_deep_sea_keeps_its_speed_and_shape_in_float32():
    domain = oh.Domain(oh.Grid(x=oh.Axis(400, bounds=(0, 1e6), periodic=True)), dtype="float32")
    model, wave = oh.Inundation(domain, bed=-4000.0), 0.01 * np.sin(2 * np.pi * domain.grid.x.centres / 1e6)
    model.set(eta=wave, u=wave * np.sqrt(9.81 / 4000))
    run(model, 1e6 / np.sqrt(9.81 * 4000))
    assert abs(model.eta.gather() - wave).max() < 1e-5


@pytest.mark.parametrize("depth", [0.002, 1.0, 50.0])
@pytest.mark.slow
def test_manning_friction_slows_a_current_at_its_rate(depth):
    model, decay = channel(8, 1e4, periodic=True, bed=-depth, manning=0.03), 9.81 * 0.03**2 / depth ** (4 / 3)
    model.set(u=0.6, v=0.8)
    dt = min(1e-3 / decay, 20.0)
    model.advance(dt, 1000)
    assert model.u.max() == pytest.approx(0.6 / (1 + decay * 1000 * dt), rel=5e-4)


@pytest.mark.slow
def test_an_inertial_circle():
    model = channel(8, 1e7, periodic=True, bed=-1.0, coriolis=1e-4)
    model.set(u=0.1)
    model.advance(np.pi / 2e-4 / 200, 200)
    assert (model.u.max(), model.v.max()) == pytest.approx((0, -0.1), abs=3e-6)


@pytest.mark.slow
def test_an_inflow_floods_dry_land_by_its_volume():
    river = oh.Inflow(x=500, rate=oh.Series([0, 100, 200], [0, 2, 0]))
    model = channel(bed=lambda x: 1 + abs(x - 500) / 100, inflows=[river])
    oh.Simulation(model, output=None).run(100.0)
    assert model.volume() == pytest.approx(100, rel=1e-12)
    with pytest.raises(oh.Error, match="covers 0 to 200 s"):
        run(model, 201.0)


def test_displacing_lifts_the_bed_with_its_water():
    model = channel(bed=lambda x: x / 100 - 5.02)
    depth, bed = model.h.gather(), model.domain["bed"].gather()
    model.displace(0.5, lambda x: x / 1000)
    np.testing.assert_allclose(model.h.gather(), depth, atol=1e-15)
    np.testing.assert_allclose(model.eta.gather(), bed + depth + 0.5 + model.domain.grid.x.centres / 1000, atol=1e-14)


def test_mistakes_are_refused():
    with pytest.raises(oh.Error, match="positive up"):
        run(channel(bed=4000.0), 1.0)
    with pytest.raises(oh.Error, match=r"Courant number of 6\.26"):
        channel(bed=-1.0).advance(10.0)
    with pytest.raises(oh.Error, match="eta holds NaN"):
        channel(bed=-1.0).set(eta=np.nan)
    with pytest.raises(oh.Error, match="Did you mean 'west'"):
        channel(bed=-1.0, edges={"West": "open"})
    with pytest.raises(oh.Error, match="no west side"):
        channel(periodic=True, bed=-1.0, edges={"west": "open"})
    with pytest.raises(oh.Error, match="outside the grid"):
        channel(bed=-1.0, inflows=[oh.Inflow(x=-1, rate=1)])


def everything(kind, domain, **options):
    """Every term at once, with an island on a seam."""
    model = kind(
        domain,
        bed=lambda x, y: np.where(abs(x - 180) + abs(y - 30) < 3, 1.0, -50.0 - x / 10),
        drag=0.002,
        linear_drag=1e-4,
        wind_stress=(lambda x, time: 0.001 * x * np.cos(time / 1e4), lambda y: 0.001 * y),
        pressure=lambda x, y: 10 * x * y / 180,
        edges={"west": oh.Driven(oh.Tide({"M2": (0.5, 20)})), "east": "open", "south": oh.Sponge(4)},
        inflows=[oh.Inflow(x=180, y=35, rate=1e5)],
        **options,
    )
    model.set(eta=lambda x, y: 0.5 * (abs(x - 176) + abs(y - 30) < 4))
    model.track()
    return model


SPHERE = oh.Grid(x=oh.Axis(30, bounds=(170, 190)), y=oh.Axis(26, bounds=(20, 40)), radius=oh.EARTH_RADIUS)
EVERYTHING = {
    "Inundation": {"manning": 0.03},
    "ShallowWater": {"viscosity": 1e3, "biharmonic": 1e11, "coasts": "no-slip", "stepper": "rk3"},
}


@pytest.mark.ranks(6)
@pytest.mark.backends("cpu", "staged", also_real="cuda-aware")
@pytest.mark.parametrize("name", EVERYTHING)
@pytest.mark.slow
def test_every_term_gives_the_same_bits_on_any_layout(job, name):
    ours = everything(getattr(oh, name), job.domain(SPHERE, layout="3x2"), **EVERYTHING[name])
    run(ours, 2e4)
    gathered = {field: getattr(ours, field).gather() for field in ("eta", "u", "v", "highest", "arrival")}
    if job.rank == 0:
        alone = everything(getattr(oh, name), job.alone(SPHERE), **EVERYTHING[name])
        run(alone, 2e4)
        for field, values in gathered.items():
            assert_same_bits(values, getattr(alone, field).gather())
        assert np.nanmax(gathered["arrival"]) > 0


@pytest.mark.slow
def test_a_solitary_wave_runs_up_a_beach():
    runup, truth, profiles = measured.beach(outside.data(""), cells=1400)
    x, surface, exact_x, exact_surface = profiles[50]
    assert runup == pytest.approx(truth, rel=0.05)
    assert np.nanmax(abs(np.interp(exact_x, x, surface) - exact_surface)) < 0.05 * truth


@pytest.mark.slow
def test_monai_valley(tmp_path):
    *_, errors, _ = measured.monai(outside.data(""), tmp_path, cells=(196, 122))
    assert errors.max() < 0.11


@pytest.mark.slow
def test_chile_2010(tmp_path_factory):
    options = {"data": outside.data(""), "minutes": 10, "until": 12400.0}
    *_, when, height = measured.chile(scratch=tmp_path_factory.mktemp("a"), fixed_coasts=True, **options)
    assert when == pytest.approx(11760, rel=0.03) and height == pytest.approx(0.235, rel=0.25)
    # On so coarse a grid Inundation's upwinding wears the crest down: see docs/validation.md.
    *_, when, lower = measured.chile(scratch=tmp_path_factory.mktemp("b"), **options)
    assert when == pytest.approx(11760, rel=0.03) and 0.8 * height < lower < height
