"""Rain and infiltration: against exact answers, and in the water's budget."""

import h5py
import numpy as np
import pytest
from scipy.optimize import brentq

import oceanhalo as oh
from benchmarks.validation import rain
from benchmarks.validation.exact import run
from tests.models.test_forcing import both
from tests.models.test_wind import SPHERE, START, era5, flood

FIELD = oh.Grid(x=oh.Axis(4, bounds=(0, 40), periodic=True))
MM_PER_HOUR = 1 / 3.6e6


def test_rain_on_a_tilted_plane_leaves_as_the_kinematic_wave_does():
    _, outflow, truth, lost = rain.hydrograph(cells=50)
    assert rain.errors(outflow, truth)[0] < 0.015 and abs(lost) < 1e-13


@both
def test_the_budget_closes_on_a_sphere_with_a_coast_a_tide_an_open_side_and_a_sponge(kind):
    grid = oh.Grid(x=oh.Axis(14, bounds=(0, 0.1)), y=oh.Axis(12, bounds=(50, 50.1)), radius=oh.EARTH_RADIUS)
    edges = {"west": "open", "north": oh.Sponge(4), "south": oh.Driven(0.1)}
    soil = {"infiltration": lambda y: 4e-6 + 0 * y, "manning": 0.03} if kind is oh.Inundation else {}
    model = kind(oh.Domain(grid), bed=lambda x: 100 * (x - 0.07), rain=2e-5, edges=edges, **soil)
    before = model.volume()
    run(model, 2000.0)
    totals, column = model.budgets(), oh.EARTH_RADIUS**2 * np.radians(0.1 / 14) * np.ptp(np.sin(np.radians([50, 50.1])))
    assert totals["rain"] == pytest.approx(0.04 * column * (14 if soil else 10))
    assert totals.get("infiltration", 0) == pytest.approx(0.008 * column * 4 * bool(soil))
    gained = totals["rain"] - totals.get("infiltration", 0) - totals["outflow"]
    assert abs(totals["outflow"]) > 0.1 * totals["rain"] and totals["volume"] == pytest.approx(before + gained, 1e-14)


@pytest.mark.parametrize(
    "storm",
    [
        oh.Series([0, 600, 601, 1200], [0, 0, 6e-5, 6e-5]),
        lambda time: 6e-5 * (time > 600),
        lambda x, time: oh.where(time > 600, 6e-5, 0) + 0 * x,
    ],
)
def test_a_cloudburst_that_comes_later_on_a_dry_steep_valley_is_taken_in_stable_steps(storm):
    grid = oh.Grid(x=oh.Axis(10, bounds=(0, 100)), y=oh.Axis(11, bounds=(-55, 55)))
    model = flood(grid, bed=lambda x, y: 1 + 0.3 * abs(y) + 0.1 * x, manning=0.01, rain=storm, edges={"west": "open"})
    run(model, 1100.0)
    before = model.budgets()["outflow"]
    run(model, 1200.0)
    assert model.budgets()["outflow"] - before == pytest.approx(6e-5 * 100 * 11000, rel=1e-3)


def test_ponded_water_soaks_in_by_green_and_ampts_law_until_it_is_gone():
    model = flood(FIELD, bed=1.0, infiltration=oh.GreenAmpt(conductivity=3e-6, suction=0.11, deficit=0.3))
    model.set(h=0.05)
    model.advance(5.0, 720)
    exact = brentq(lambda depth: depth - 0.033 * np.log1p(depth / 0.033) - 3e-6 * 3600, 0, 1)
    assert model.domain["infiltrated"].max() == pytest.approx(exact, rel=1e-4)
    run(model, 2e4)
    assert (model.h.min(), model.h.max()) == (0, 0) and model.budgets()["infiltration"] == pytest.approx(2, 1e-13)


def test_light_rain_all_soaks_in_until_the_time_of_ponding():
    model = flood(FIELD, bed=1.0, rain=1e-5, infiltration=oh.GreenAmpt(conductivity=3e-6, suction=0.11, deficit=0.3))
    ponding = 3e-6 * 0.033 / (1e-5 * 7e-6)
    run(model, 0.99 * ponding)
    assert model.h.max() == 0
    run(model, 1.02 * ponding)
    assert model.h.min() > 0


def test_a_stream_that_soaks_away_does_not_speed_up():
    model = flood(FIELD, bed=1.0, infiltration=1e-4)
    model.set(h=0.1, u=0.5)
    model.advance(2.0, 400)
    assert (model.h.max(), model.u.max()) == pytest.approx((0.02, 0.5), rel=1e-10)


def test_the_sea_does_not_soak_away_but_rain_on_a_dry_polder_does():
    model = flood(
        oh.Grid(x=oh.Axis(5, bounds=(0, 50))), bed=np.array([-2, -2, 3, -1, -1.0]), rain=1e-5, infiltration=2e-5
    )
    model.set(h=np.array([2, 2, 0, 0, 0.0]))
    run(model, 100.0)
    assert model.h.gather() == pytest.approx([2.001, 2.001, 0, 0, 0], abs=1e-12)


def test_a_flood_soaks_into_high_ground_that_the_steps_leave_out_until_it_comes():
    def flooded(**options):
        grid = oh.Grid(x=oh.Axis(160, bounds=(0, 160)), y=oh.Axis(80, bounds=(0, 80)))
        model = flood(grid, bed=lambda x: 1 + x / 100, manning=0.02, infiltration=1e-3, **options)
        model.set(h=lambda x, y: 2.0 * (x + y < 30))
        model.advance(0.05, 300)
        return model.domain["infiltrated"].checksum(), model.budgets()["infiltration"], model.volume()

    assert (found := flooded()) == flooded(rain=0.0)  # with a rain, no cell is left out
    assert found[1] > 10 and found[1] + found[2] == pytest.approx(2 * 29 * 30 / 2, rel=1e-14)


def test_rain_raises_a_closed_sea_with_fixed_coasts():
    model = oh.ShallowWater(oh.Domain(SPHERE), bed=-10.0, rain=1e-5)
    before = model.volume()
    model.advance(100.0, 10)
    assert model.eta.gather() == pytest.approx(0.01) and model.budgets()["rain"] == pytest.approx(before / 1000)


@pytest.mark.parametrize(
    ("unit", "scale", "hours", "options", "total"),
    [
        ("mm/h", 1, (0, 1, 2), {}, 0.5 + 2.5),
        ("kg m**-2 s**-1", 1 / 3600, (0, 1, 2), {}, 0.5 + 2.5),
        ("m", 1e-3, (2, 1), {"summed_over": 3600}, 1 + 4),
        ("kg m-2", 1, (0, 3), {"summed_over": 3600}, 2 * 4.5),
    ],
)
def test_maps_of_rates_and_of_sums_give_their_totals(tmp_path, unit, scale, hours, options, total):
    path = era5(tmp_path / "a.nc", hours, tp=(unit, lambda h, *_: scale * h**2), msl=("Pa", lambda *_: 1e5))
    model = flood(SPHERE, bed=1.0, rain=oh.read_rain(path, start_date=START, **options))
    model.advance(600.0, 12)
    assert model.h.gather() == pytest.approx(1e-3 * total, rel=1e-12)


def test_rain_in_doubtful_units_is_refused_or_warned_of(tmp_path, capsys):
    path = era5(tmp_path / "a.nc", range(9), tp=("m", lambda h, *_: 1e-3 * h), bare=("", lambda *_: 1))
    (tmp_path / "a.csv").write_text("time,rain (mm),rain (mm/h)\n0,1,1\n60,1,1\n")
    for wrong, phrase in (
        (lambda: oh.read_rain(path, start_date=START), "Give summed_over.*3600 for ERA5's tp"),
        (lambda: oh.read_rain(path, "bare", start_date=START), "states no unit"),
        (lambda: flood(FIELD, rain=oh.read_series(tmp_path / "a.csv", column=2)), "is a length.*mm/h"),
        (lambda: flood(FIELD, rain=-1e-5), "zero or positive"),
        (lambda: flood(FIELD, rain=lambda time: -1e-5).advance(0.1, 1), "zero or positive"),
        (lambda: flood(FIELD, infiltration=lambda time: 1e-6), "cannot change in time"),
        (lambda: flood(FIELD, infiltration=oh.GreenAmpt(conductivity=0, suction=0, deficit=30)), "from 0 to 1"),
    ):
        with pytest.raises(oh.Error, match=phrase):
            wrong()
    assert oh.read_series(tmp_path / "a.csv", column=3)(0) == pytest.approx(MM_PER_HOUR)
    oh.read_rain(path, start_date=START, summed_over=3600)
    flood(FIELD, rain=20.0)
    said = capsys.readouterr().err
    assert "as a running total does" in said and "Divide mm/h by 3.6e6" in said


@pytest.mark.slow
def test_the_gradients_of_wind_rain_and_soil_are_those_of_differences():
    def model(wind_u, wind_drag, rain, infiltration, soil_suction):
        soil = oh.GreenAmpt(conductivity=infiltration, suction=soil_suction, deficit=0.3)
        grid, wind = oh.Grid(x=oh.Axis(8, bounds=(0, 80))), oh.Wind(wind_u, 0, drag=wind_drag)
        made = flood(grid, bed=lambda x: 1 + x / 1e3, manning=0.03, wind=wind, rain=rain, infiltration=soil)
        made.set(h=lambda x: 0.2 + (x / 300) ** 2)
        return made

    def loss(made):
        made.advance(1.0, 10)
        return made.domain.derived(lambda water, infiltrated, x: x * water**2 + infiltrated)

    values = {"wind_u": 9.0, "wind_drag": 2e-3, "rain": 1e-4, "infiltration": 1e-5, "soil_suction": 0.1}
    with oh.Tape((taped := model(**values)).domain) as tape:
        total = loss(taped)
    for name, slope in tape.gradient(total, wrt=list(values)).items():
        low, high = (loss(model(**values | {name: values[name] * (1 + side)})).sum() for side in (-1e-4, 1e-4))
        assert slope == pytest.approx((high - low) / (2e-4 * values[name]), rel=1e-5)


def showers(source, path):
    """A rain in five hourly records, and the depth that it gives in the four hours between them."""
    amounts = np.array([3, 0, 9, 0, 2.0])
    if source == "series":
        return oh.Series(3600 * np.arange(5), MM_PER_HOUR * amounts), 0.0115
    era5(path, range(5), tp=("mm" if source == "sums" else "mm/h", lambda h, *_: amounts[h.astype(int)]))
    period = 3600 if source == "sums" else None
    return oh.read_rain(path, start_date=START, summed_over=period), 0.011 if period else 0.0115


@pytest.mark.parametrize(
    ("kind", "options", "source"),
    [
        (oh.Inundation, {}, "series"),
        (oh.Inundation, {}, "rates"),
        (oh.ShallowWater, {}, "sums"),
        (oh.ShallowWater, {"stepper": "rk3"}, "series"),
    ],
)
def test_all_the_rain_falls_in_uneven_steps_that_pass_several_records(tmp_path, kind, options, source):
    given, total = showers(source, tmp_path / "a.nc")
    model = kind(oh.Domain(SPHERE), bed=-1e-3, gravity=1e-3, coriolis=0, rain=given, **options)
    for dt, steps in ((500.0, 2), (1250.0, 1), (8000.0, 1), (2075.0, 2)):
        model.advance(dt, steps)
    assert model.h.gather() == pytest.approx(1e-3 + total, rel=1e-12)
    assert model.domain["rained"].gather() == pytest.approx(total, rel=1e-12)


@pytest.mark.slow
def test_rain_from_a_file_resumes_with_the_same_bits_and_its_totals_are_written_on_request(tmp_path):
    def sea(name, *stops, **output):
        for until in stops:
            model = oh.ShallowWater(oh.Domain(SPHERE), bed=-1e-3, gravity=1e-3, coriolis=0, rain=given)
            written = oh.Output(tmp_path / name, every=2500, resume=True, **output)
            oh.Simulation(model, dt=1250.0, output=written, progress=False).run(until)
        with h5py.File(tmp_path / name) as file:
            return model.eta.checksum(), list(file)

    given = showers("sums", tmp_path / "a.nc")[0]
    whole, parts = sea("a.h5", 7500), sea("b.h5", 5000, 7500, fields=["eta", "rained"])
    assert whole[0] == parts[0] and "rained" in parts[1] and not {"rained", "drained"} & set(whole[1])


def test_a_tape_goes_through_a_step_that_passes_a_record_of_rain(tmp_path):
    given, total = showers("rates", tmp_path / "a.nc")
    model = flood(SPHERE, bed=-1e-3, gravity=1e-3, coriolis=0, rain=given)
    with oh.Tape(model.domain) as tape:
        model.advance(4800.0, 3)
        loss = model.domain.derived(lambda eta, dx, dy: eta**2 * dx * dy)
    area = model.domain.derived(lambda eta, dx, dy: 0 * eta + dx * dy).gather()
    assert tape.gradient(loss, wrt=["eta"])["eta"].gather() == pytest.approx(2 * total * area, rel=1e-6)
