"""Holland's cyclone: against his formulas, on each kind of grid, and with the sea under it."""

import numpy as np
import pyproj
import pytest

import oceanhalo as oh
from tests.models.test_forcing import both
from tests.models.test_wind import far_from_the_meridian, felt, flood
from tests.support.folders import shared_folder

SIZES = {"max_wind": 50.0, "central_pressure": 95000.0, "radius": 4e4}
PLAIN = {"inflow_angle": 0, "boundary_layer": 1, "averaging": 1}
DAY = 86400.0


def on_plane(x=(0, 0), y=(0, 0), latitude=25, **options):
    return oh.Cyclone([0, DAY], x, y, coordinates="metres", latitude=latitude, **SIZES | options)


def sphere(west, east, south, north, cells=24):
    x = oh.Axis(cells, bounds=(west, east), periodic=east - west == 360)
    return oh.Grid(x=x, y=oh.Axis(cells, bounds=(south, north)), radius=oh.EARTH_RADIUS)


def stress_of(u, v):
    speed = np.hypot(u, v)
    return 1.15 * np.minimum(0.75e-3 + 0.067e-3 * speed, 2.5e-3) * speed * np.array([u, v])


@pytest.mark.parametrize("latitude", [25, -25])
def test_a_storm_at_rest_is_in_gradient_balance_with_hollands_pressure(latitude):
    r, f = np.linspace(1e4, 5e5, 4901), 2 * 7.292115e-5 * np.sin(np.radians(25))
    u, v, pressure = on_plane(latitude=latitude, **PLAIN).at(r, 0, 1000.0)
    shape = 1.15 * np.e * (50**2 + 50 * 4e4 * f) / 6300
    assert pressure == pytest.approx(95000 + 6300 * np.exp(-((4e4 / r) ** shape)), abs=0.01)
    assert (v**2 / r + f * abs(v))[1:-1] == pytest.approx(np.gradient(pressure, r)[1:-1] / 1.15, rel=2e-3)
    assert v[300] == pytest.approx(50 * np.sign(latitude)) and not u.any()


@pytest.mark.parametrize("latitude", [25, -25])
def test_a_moving_storm_has_its_tracks_wind_on_the_dangerous_side_and_blows_inward(latitude):
    angle, side = np.radians(np.arange(360)), np.sign(latitude)
    storm = on_plane(y=(0, 6 * DAY), latitude=latitude)
    u, v, _ = storm.at(4e4 * np.cos(angle), 6000 + 4e4 * np.sin(angle), 1000.0)
    speed = np.hypot(u, v)
    assert (speed.max(), speed.min()) == pytest.approx((0.93 * 50, 0.93 * (50 - 2 * 6)))
    assert speed.argmax() == (340 if side > 0 else 200)
    assert (u[0], v[0] - 0.93 * 6) == pytest.approx(
        0.93 * 44 * np.array([-np.sin(angle[20]), side * np.cos(angle[20])])
    )
    assert storm.at(0, 6000, 1000.0) == pytest.approx((0, 0, 95000))


def test_a_weak_fast_storm_keeps_its_wind_and_a_spent_one_is_calm():
    x, y = np.meshgrid(*[np.linspace(-1e5, 1e5, 101)] * 2)
    u, v, _ = on_plane(x=(0, 20 * DAY), max_wind=12, central_pressure=1.02e5, latitude=0).at(x, y, 0.0)
    assert np.hypot(u, v).max() == pytest.approx(0.93 * 12, rel=1e-3)
    assert not np.any(on_plane(x=(0, DAY), max_wind=0).at(x, y, 0.0)[:2])


def test_on_the_sphere_it_is_the_planes_storm_by_distance_and_bearing_and_has_no_twin():
    earth, bearings = pyproj.Geod(a=oh.EARTH_RADIUS, f=0), np.arange(0.0, 360, 30)
    lon, lat, back = earth.fwd(*np.broadcast_arrays(179.9, -40.0, bearings, 1e5))
    storm = oh.Cyclone([0, DAY], 179.9, -40, **SIZES)
    u, v, pressure = storm.at(lon, lat, 0.0)
    expected = on_plane(latitude=-40).at(-1e5 * np.sin(np.radians(back)), -1e5 * np.cos(np.radians(back)), 0.0)
    assert abs(np.array([u, v, pressure / 10]) - np.array(expected) * [[1], [1], [0.1]]).max() < 0.01
    assert storm.at(-0.1, 40, 0.0) == pytest.approx((0, 0, 101300), abs=3)


@pytest.mark.parametrize(("dtype", "within"), [("float64", 1e-9), ("float32", 1e-4)])
def test_the_kernel_has_the_storm_as_it_crosses_the_date_line(dtype, within):
    storm, grid = oh.Cyclone([0, DAY], [178, -178], [-16, -18], **SIZES), sphere(-182, -178, -19, -15)
    model = flood(grid, dtype, wind=storm)
    model.time = DAY / 2 + 100
    u, v, pressure = storm.at(grid.x.centres, grid.y.centres[:, None], model.time)
    assert storm.at(180, -17, DAY / 2)[2] == pytest.approx(95000)
    assert abs([felt(model, "wind_x"), felt(model, "wind_y")] - stress_of(u, v)).max() < 6 * within
    assert abs(felt(model, "pressure") + 101300 - pressure).max() < 6300 * within


def test_a_projected_grid_has_the_spheres_storm_turned_to_its_north():
    (grid, east), storm = far_from_the_meridian(), oh.Cyclone([0, DAY], [8.5, -100], [52.3, 30], **SIZES)
    model, (u, v, pressure) = flood(grid, wind=storm), storm.at(8, 52, 0.0)
    expected = stress_of(*(u * east + v * np.array([-east[1], east[0]])))
    assert [felt(model, name)[1, 1] for name in ("wind_x", "wind_y")] == pytest.approx(expected, rel=1e-4)
    assert felt(model, "pressure")[1, 1] + 101300 == pytest.approx(pressure)


PLANE = oh.Grid(x=oh.Axis(20, bounds=(5e6, 5.2e6)), y=oh.Axis(20, bounds=(-1e5, 1e5)))


@both
def test_the_sea_comes_in_through_open_sides_to_stand_as_an_inverse_barometer(kind):
    storm = on_plane(x=5.1e6, drag=0, ambient_pressure=1e5, ramp=DAY / 4)
    model = kind(oh.Domain(PLANE), bed=-100.0, wind=storm, edges="open", linear_drag=0.05)
    oh.Simulation(model, progress=False).run(DAY)
    pressure = storm.at(PLANE.x.centres, PLANE.y.centres[:, None], DAY)[2]
    assert abs(model.eta.gather() - (1e5 - pressure) / (1025 * 9.81)).max() < 1e-4
    assert storm.at(5.1e6, 0, DAY / 8)[2] == pytest.approx(97500)


def test_the_gradient_of_a_surge_by_its_drag_and_none_by_the_track():
    def surge(drag):
        return oh.ShallowWater(oh.Domain(PLANE), bed=-10.0, wind=on_plane(x=5.105e6, y=5e3, drag=drag))

    def loss(model):
        model.advance(200.0, 10)
        return model.domain.derived(lambda eta: eta**2)

    with oh.Tape((model := surge(2e-3)).domain) as tape:
        total = loss(model)
    slope = (loss(surge(2.001e-3)).sum() - loss(surge(1.999e-3)).sum()) / 2e-6
    assert tape.gradient(total, wrt=["wind_drag"])["wind_drag"] == pytest.approx(slope, rel=1e-6)
    with pytest.raises(oh.Error, match="function of time"):
        tape.gradient(total, wrt=["cyclone_deficit"])


def test_a_pressure_takes_the_place_of_the_cyclones(capsys):
    model = flood(PLANE, wind=on_plane(x=5.1e6), pressure=1e5)
    assert felt(model, "pressure") == pytest.approx(1e5) and abs(felt(model, "wind_x")).max() > 5
    assert "takes the place of the cyclone's own" in capsys.readouterr().err


def test_gaps_are_estimated_and_follow_the_storms_own_values():
    def sizes(time, **options):
        storm = oh.Cyclone([0, 1e4, 2e4], 0, 0, coordinates="metres", latitude=20, **PLAIN | options)
        r = np.arange(0, 1e5, 50.0)
        _, v, pressure = storm.at(r, 0, time)
        return pressure[0], v.max(), r[abs(pressure - pressure[0] - (101300 - pressure[0]) / np.e).argmin()]

    knots = 100 * 1852 / 3600
    pressure, radius = 101300 - 100 * (100 / 6.7) ** (1 / 0.644), 46.4e3 * np.exp(0.338 - 0.0155 * knots)
    assert sizes(0.0, max_wind=knots) == pytest.approx((pressure, knots, radius), rel=2e-3)
    assert sizes(0.0, central_pressure=pressure) == pytest.approx((pressure, knots, radius), rel=2e-3)
    gappy = {"max_wind": 50, "central_pressure": [95000, np.nan, 96000], "radius": [2e4, np.nan, np.nan]}
    assert sizes(1e4, **gappy)[::2] == pytest.approx((95500, 2e4))


@pytest.mark.parametrize(
    ("wrong", "phrase"),
    [
        (lambda: on_plane(central_pressure=950), "central_pressure is in Pa"),
        (lambda: on_plane(radius=40), "radius is in metres"),
        (lambda: on_plane(max_wind=[1, 2, 3]), "one for each of its 2 times"),
        (lambda: on_plane(max_wind=None, central_pressure=None), "needs max_wind or central_pressure"),
        (lambda: on_plane(latitude=None), "takes a latitude"),
        (lambda: oh.Cyclone([0, 1], 0, 1e5, **SIZES), "longitude and latitude"),
        (lambda: oh.Cyclone([1, 0], 0, 10, **SIZES), "Sort them"),
        (lambda: oh.Cyclone(["2030-01-01", "2030-01-02"], 0, 10, **SIZES), "Give start_date"),
        (lambda: flood(PLANE, wind=oh.Cyclone([0, 1], 0, 10, **SIZES)), "not placed on the Earth"),
        (lambda: flood(sphere(0, 1, 0, 1), wind=on_plane()), "Give the track in degrees"),
        (lambda: flood(PLANE, wind=on_plane()).advance(1.0, 10**5), "cyclone's track.* covers 0 to 86400 s"),
    ],
)
def test_what_is_refused(wrong, phrase):
    with pytest.raises(oh.Error, match=phrase):
        wrong()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_surge_with_rain_resumes_on_another_layout_and_only_with_the_same_weather(job):
    def simulation(name, layout, suction=0.1, **options):
        storm = oh.Cyclone([0, DAY], [-90, -89], [28, 31], **SIZES | options)
        soil = oh.GreenAmpt(conductivity=1e-6, suction=suction, deficit=0.3)
        model = oh.Inundation(
            job.domain(sphere(-91, -89, 28, 30, 12), layout=layout, dtype="float32"),
            bed=lambda y: 20 * (y - 29.5), manning=0.03, edges={"south": "open"},
            wind=storm, rain=oh.Series([0, DAY], [0, 2e-4]), infiltration=soil,
        )  # fmt: skip
        return oh.Simulation(model, output=oh.Output(folder / name, every=2000, resume=True), progress=False)

    with shared_folder(job) as folder:
        (whole := simulation("whole.h5", "2x1")).run(6000)
        simulation("broken.h5", "1x2").run(4000)
        for change, phrase in (
            ({"radius": 3e4}, "cyclone_"),
            ({"drag": "wu"}, "drag law"),
            ({"suction": 1}, "suction"),
        ):
            with pytest.raises(oh.Error, match=f"cannot resume.*{phrase}"):
                simulation("broken.h5", "2x1", **change).run(6000)
        (resumed := simulation("broken.h5", "2x1")).run(6000)
        assert oh.first_difference(folder / "whole.h5", folder / "broken.h5") is None
        assert resumed.model.budgets() == whole.model.budgets() and all(whole.model.budgets().values())
