"""Edges, weather, sources and the sphere, in both models of the sea."""

import datetime

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from benchmarks.validation import exact, measured
from tests.support import outside
from tests.support.checks import grid, noise

both = pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
run, C = exact.run, np.sqrt(9.81 * 10)


def channel(kind, periodic=False, cells=200, rows=1, **options):
    x, y = oh.Axis(cells, bounds=(0, 1e4), periodic=periodic), oh.Axis(rows, bounds=(0, 1e4), periodic=True)
    return kind(oh.Domain(oh.Grid(x=x, y=y)), bed=-10.0, **options)


def pulse(distance):
    return 1e-3 * np.exp(-((distance / 600) ** 2))


@both
def test_waves_leave_through_open_sides_and_sponges(kind):
    model = channel(kind, edges={"west": "open", "east": oh.Sponge(30)})
    model.set(eta=lambda x: pulse(x - 4000))
    run(model, 9500 / C)
    assert abs(model.eta.gather()).max() < 0.01 * 1e-3


@pytest.mark.parametrize("stepper", ["ab3", "rk3"])
def test_open_corners_are_stable(stepper):
    model = oh.ShallowWater(oh.Domain(grid(16, 12)), bed=-1.0, edges="open", stepper=stepper)
    model.set(eta=1e-4 * noise((12, 16)))
    energy = model.energy()
    model.advance(model.stable_step(), 5000)
    assert model.energy() < 0.2 * energy


@both
@pytest.mark.parametrize("incoming", [False, True])
def test_a_driven_side_sends_its_wave_in_and_then_opens(kind, incoming):
    times = np.linspace(0, 4000 / C, 400)
    driven = oh.Driven(oh.Series(times, pulse(C * times - 2000)), incoming=incoming)
    model = channel(kind, edges={"east": driven})
    run(model, 6000 / C)
    assert abs(model.eta.gather() - pulse(model.domain.grid.x.centres - 6000)).max() < 0.02 * 1e-3
    run(model, 25000 / C)  # to the wall, back and out
    assert abs(model.eta.gather()).max() < 0.01 * 1e-3


@both
@pytest.mark.slow
def test_a_tide_stands_in_a_bay(kind):
    period = 8e4 / C  # the bay is an eighth of a wave long
    model = channel(kind, edges={"east": oh.Driven(oh.Tide({period: (1e-3, 90)}, ramp=6 * period))})
    run(model, 7.25 * period)
    shape = np.cos(np.pi / 4 * model.domain.grid.x.centres / 1e4) / np.cos(np.pi / 4)
    assert abs(model.eta.gather() / 1e-3 - shape).max() < 0.005


def test_the_tides_constituents_have_their_periods():
    assert oh.Tide({"m2": (2, 30)})(12.4206012 * 3600 * (10 + 1 / 12)) == pytest.approx(2)
    assert oh.Tide({"K1": (1, 0), "O1": (1, 0)})(13.6608 * 86400 / 2) == pytest.approx(0, abs=1e-4)  # a neap


@both
def test_wind_and_air_pressure_tilt_the_surface(kind):
    def low(x):
        return -100 * np.cos(np.pi * x / 1e4) ** 2

    model = channel(kind, wind_stress=(0.1, 0.0), pressure=low, linear_drag=0.06)
    run(model, 6000.0)
    x = model.domain.grid.x.centres
    expected = (0.1 * x / 10 - low(x)) / (1025 * 9.81)
    assert abs(model.eta.gather() - expected + expected.mean()).max() < 0.01 * np.ptp(expected)


@both
def test_quadratic_drag_balances_the_wind(kind):
    model = channel(kind, periodic=True, cells=8, wind_stress=(0.615, 0.82), drag=0.004)
    run(model, 1e5)
    assert (model.u.max(), model.v.min()) == pytest.approx((0.3, 0.4), rel=1e-6)


def weather_file(path, **attributes):
    """A stress that rises from 0 to 1 Pa in an hour and falls in two."""
    times = xarray.DataArray([2.0, 3, 5], dims="time", attrs={"units": "hours since 2030-01-01"})
    values = np.array([0, 0.01, 0])[:, None, None] * np.ones((3, 2, 3))
    stress = xarray.DataArray(
        values, {"time": times, "y": [1e4, 0], "x": [0, 5e3, 1e4]}, attrs={"units": "hPa"} | attributes
    )
    stress.to_dataset(name="taux").to_netcdf(path)
    return path


@pytest.mark.parametrize(
    ("kind", "form"),
    [(oh.Inundation, "file"), *((oh.ShallowWater, f) for f in ("file", "series", "function", "traced"))],
)
def test_a_stress_that_changes_gives_its_impulse(kind, form, tmp_path):
    stress = {
        "file": oh.read_forcing(weather_file(tmp_path / "a.nc"), start_date=datetime.datetime(2030, 1, 1, 2)),
        "series": oh.Series([0, 3600, 10800], [0, 1, 0]),
        "function": lambda t: min(t / 3600, 1.5 - t / 7200),
        "traced": lambda x, time: np.minimum(time / 3600, 1.5 - time / 7200) + 0 * x,
    }[form]
    model = channel(kind, periodic=True, cells=8, wind_stress=(stress, 0.0))
    model.advance(10.0, 1080)
    assert model.u.max() == pytest.approx(5400 / 1025 / 10, rel=1e-5)


def test_forcing_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(oh.Error, match="start_date"):
        oh.read_forcing(weather_file(tmp_path / "a.nc"))
    with pytest.raises(oh.Error, match=r"'N m\*\*-2 s', which is no stress"):
        oh.read_forcing(weather_file(tmp_path / "b.nc", units="N m**-2 s"))
    early = oh.read_forcing(tmp_path / "a.nc", start_date=datetime.date(2030, 1, 1))
    with pytest.raises(oh.Error, match="covers 7200 to 18000 s after 2030-01-01 00:00:00 UTC, but the run goes from 0"):
        run(channel(oh.ShallowWater, periodic=True, cells=8, wind_stress=(early, 0.0)), 10.0)


def test_a_function_whose_parameter_is_misnamed_is_not_taken_for_one_of_time():
    with pytest.raises(oh.Error, match="may take x, y and time, not lat"):
        channel(oh.ShallowWater, wind_stress=(lambda lat: lat, 0.0))


def test_a_run_stops_where_fixed_coasts_would_have_to_move():
    model = oh.ShallowWater(oh.Domain(grid(8, 8)), bed=lambda x: np.where(x < 2, -0.01, -1.0))
    model.set(u=0.5)
    with pytest.raises(oh.Error, match=r"at x = .*index [01]\).* has run dry"):
        run(model, 3.0, dt=0.02)


def test_an_uplift_across_the_seam_of_the_globe_is_whole(tmp_path):
    (tmp_path / "a.asc").write_text("ncols 4\nnrows 2\nxllcorner 170\nyllcorner 0\ncellsize 5\n" + "1 " * 8)
    assert globe(36, (-80, 10)).field("a", oh.read_displacement(tmp_path / "a.asc")).sum() == pytest.approx(4 * 4)


def test_biharmonic_viscosity_damps_a_shear_at_its_rate():
    model = channel(oh.ShallowWater, periodic=True, cells=8, rows=2, biharmonic=1e8)
    model.set(v=lambda x: 1e-6 * np.cos(2 * np.pi * x / 1e4))
    before, rate = model.v.max(), 1e8 * (2 * np.sin(np.pi / 8) / 1250) ** 4
    run(model, 1 / rate)
    assert model.v.max() / before == pytest.approx(np.exp(-1), rel=1e-6)


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", ["ShallowWater", "Inundation"])
def test_an_inflow_where_four_tiles_meet_counts_once(job, name):
    axis = oh.Axis(20, bounds=(0, 1000))
    domain = job.domain(oh.Grid(x=axis, y=axis), layout="2x2")
    model = getattr(oh, name)(domain, bed=-1.0, coriolis=0.01, inflows=[oh.Inflow(x=500, y=500, rate=5)] * 2)
    run(model, 100.0)
    assert model.budgets()["volume"] - 1e6 == pytest.approx(1000, abs=1e-8)


def test_stommels_gyre():
    _, transport, truth = exact.stommel(40)
    assert abs(transport - truth).max() < 0.05 * truth.max()


def globe(cells, latitudes=(-80, 80)):
    x = oh.Axis(2 * cells, bounds=(-180, 180), periodic=True)
    return oh.Domain(oh.Grid(x=x, y=oh.Axis(cells, bounds=latitudes), radius=oh.EARTH_RADIUS))


@both
def test_a_jet_round_the_globe_is_steady_to_second_order(kind):
    def drift(cells):
        model = kind(globe(cells), bed=-4000.0)
        height = (oh.EARTH_RADIUS * 7.292115e-5 * 40 + 40**2 / 2) / 9.81
        model.set(u=lambda y: 40 * np.cos(np.radians(y)), eta=lambda y: -height * np.sin(np.radians(y)) ** 2)
        start, volume = model.eta.gather(), model.volume()
        run(model, 4e4)
        assert model.volume() == pytest.approx(volume, rel=1e-14)
        return abs(model.eta.gather() - start).mean() / height

    coarse, fine = drift(24), drift(48)
    assert fine < 1e-3 and coarse / fine > 3


@both
@pytest.mark.slow
def test_a_ring_of_waves_stays_round_across_the_date_line(kind):
    model = kind(globe(180, (-10, 80)), bed=-4000.0, coriolis=0.0)
    x, y = np.radians(model.domain.grid.x.centres), np.radians(model.domain.grid.y.centres)[:, None]
    arc = np.degrees(np.arccos(np.sin(y) * np.sin(0.7) - np.cos(y) * np.cos(0.7) * np.cos(x)))
    model.set(eta=np.exp(-((arc / 5) ** 2)))
    run(model, np.radians(20) * oh.EARTH_RADIUS / np.sqrt(9.81 * 4000))
    eta, order = model.eta.gather().ravel(), np.argsort(arc.ravel())
    by_distance = np.convolve(eta[order], np.ones(31) / 31, "same")
    assert abs(eta[order] - by_distance)[arc.ravel()[order] > 12].max() < 0.06 * eta.max()
    assert arc.ravel()[eta.argmax()] == pytest.approx(20 + 0.39 * 5, abs=0.7)  # a ring's crest leads by 0.39 radii


def test_diffusion_on_the_sphere_damps_a_harmonic():
    model = oh.Diffusion(globe(60, (-89.9, 89.9)), diffusivity=oh.EARTH_RADIUS**2)
    model.set(T=lambda x, y: np.cos(np.radians(y)) ** 2 * np.cos(2 * np.radians(x)))
    before = model.T.max()
    run(model, 0.002)
    assert -np.log(model.T.max() / before) / 0.002 == pytest.approx(6, rel=0.01)


def uplift(fault, x, y, radius=None):
    return oh.Domain(oh.Grid(x=x, y=y, radius=radius)).field("uplift", fault).gather()


@pytest.mark.parametrize(("rake", "expected"), [(0, -2.747e-3), (90, -3.564e-2)])
def test_okadas_own_check_values(rake, expected):
    dip = np.radians(70)
    top = {"x": 1.5, "y": 2 * np.cos(dip), "depth": 4 - 2 * np.sin(dip)}
    fault = oh.Okada(**top, strike=90, dip=70, rake=rake, length=3, width=2, slip=1)
    assert uplift(fault, oh.Axis(1, bounds=(1, 3)), oh.Axis(1, bounds=(2, 4))).item() == pytest.approx(
        expected, rel=2e-4
    )


def test_an_upright_fault_is_the_limit_of_steep_ones():
    axis, common = oh.Axis(8, bounds=(-4, 4)), {"x": 0.5, "y": 0, "strike": 0, "rake": 40, "length": 3, "width": 2}
    upright, steep = (uplift(oh.Okada(**common, depth=1, dip=dip, slip=1), axis, axis) for dip in (90, 89.99))
    np.testing.assert_allclose(upright, steep, atol=1e-4)


def test_the_chile_fault_gives_geoclaws_uplift():
    x, y = (oh.Axis(100, bounds=(low - 5 / 99, low + 10 + 5 / 99)) for low in (-77, -40))
    theirs = uplift(oh.read_displacement(outside.data("chile2010/dtopo_usgs100227.tt3")), x, y, 6367.5e3)
    assert (theirs.min(), theirs.max()) == pytest.approx((-2.446, 5.232), abs=1e-3)
    # GeoClaw lays the fault out in degrees, and we along great circles, which moves its ends by a few kilometres.
    assert exact.relative_l1(uplift(measured.CHILE_FAULT, x, y, 6367.5e3), theirs) < 0.05
