"""The sea beyond open, sponge and driven sides stands where the air pressure lets it."""

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from tests.models.test_forcing import C, channel, pulse, run
from tests.support.checks import assert_same_bits

KINDS = [oh.ShallowWater]
each_kind = pytest.mark.parametrize("kind", KINDS)
WEIGHT = 1025 * 9.81
EVERY_EDGE = {"west": "open", "east": oh.Sponge(6), "south": oh.Driven(0.0), "north": oh.Driven(0.0, incoming=True)}
PLANE = oh.Grid(x=oh.Axis(30, bounds=(0, 3e5)), y=oh.Axis(24, bounds=(0, 2.4e5)))


def low(x, y):
    """It is 30 hPa deep, and slopes across every side."""
    return 101300 - 3000 * np.exp(-((x - 6e4) ** 2 + (y - 9e4) ** 2) / 2e5**2)


def maps(path):
    x, y = PLANE.x.centres, PLANE.y.centres
    values = xarray.DataArray([low(x, y[:, None])] * 2, {"time": [0.0, 1e6], "y": y, "x": x}, attrs={"units": "Pa"})
    values.to_dataset(name="msl").to_netcdf(path)
    return oh.read_forcing(path)


def assert_stays(model, level, time=3e4):
    model.set(eta=level)
    start = model.eta.gather()
    run(model, time)
    assert abs(model.eta.gather() - start).max() < 0.01 * abs(start - model.scalars["sea_level"]).max()


@each_kind
@pytest.mark.parametrize("form", ["field", "anomaly", "traced", "maps", "number", "function", "series"])
def test_a_balanced_sea_stays_so_however_the_pressure_is_given(kind, form, tmp_path, warnings):
    uniform = {"number": 98300.0, "function": lambda time: 98300.0, "series": oh.Series([0, 1e6], [-3000, -3000])}
    varying = {"field": low, "anomaly": lambda x, y: low(x, y) - 101300, "traced": lambda x, y, time: low(x, y)}
    pressure = maps(tmp_path / "msl.nc") if form == "maps" else (uniform | varying)[form]
    model = kind(oh.Domain(PLANE), bed=-50.0, pressure=pressure, edges=EVERY_EDGE, coriolis=1e-4)
    assert_stays(model, 3000 / WEIGHT if form in uniform else lambda x, y: (101300 - low(x, y)) / WEIGHT)
    assert not warnings()


@each_kind
def test_a_raised_lake_on_the_sphere_stays_balanced_under_its_own_reference(kind):
    def pressure(x, y):
        return low((x - 10) * 7e4, (y - 50) * 1.1e5) - 11300

    faces = 50 + 2 * np.linspace(0, 1, 25) ** 1.1
    grid = oh.Grid(x=oh.Axis(30, bounds=(10, 14)), y=oh.Axis(faces=faces), radius=oh.EARTH_RADIUS)
    options = {"sea_level": 1000.0, "density": 1000.0, "pressure": pressure, "reference_pressure": 90000.0}
    model = kind(oh.Domain(grid), bed=lambda x: 990 - 3 * x, edges=EVERY_EDGE, **options)
    assert_stays(model, lambda x, y: 1000 + (90000 - pressure(x, y)) / 9810)


@each_kind
@pytest.mark.parametrize("edge", ["open", oh.Sponge(30), oh.Driven(0.0)], ids=["open", "sponge", "held"])
def test_a_bay_fills_as_the_barometer_falls(kind, edge):
    falling = oh.Series([0, 2e4, 1e5], [101300, 99300, 99300])
    model = channel(kind, cells=60, pressure=falling, edges={"east": edge}, linear_drag=0.01)
    run(model, 5e4)
    np.testing.assert_allclose(model.eta.gather(), 2000 / WEIGHT, rtol=0.01)


@each_kind
@pytest.mark.parametrize("incoming", [False, True])
def test_a_driven_level_gains_the_set_up_unless_it_was_measured(kind, incoming):
    times, set_up = np.linspace(0, 4000 / C, 400), 100 / WEIGHT
    for measured in (False, True):
        level = oh.Series(times, pulse(C * times - 2000) + measured * set_up)
        model = channel(kind, pressure=101200.0, edges={"east": oh.Driven(level, incoming=incoming, measured=measured)})
        model.set(eta=set_up)
        run(model, 6000 / C)  # past the series' end, when the side is open
        assert abs(model.eta.gather() - set_up - pulse(model.domain.grid.x.centres - 6000)).max() < 0.03 * 1e-3


@each_kind
def test_a_start_out_of_balance_is_mentioned_once_unless_the_reference_was_given(kind, warnings):
    def start(**options):
        model = channel(kind, cells=20, **{"pressure": 1e5, "edges": {"east": "open"}} | options)
        model.advance(1.0, 2)
        model.advance(1.0, 2)
        return warnings()

    assert not start(edges="wall") and not start(reference_pressure=101300.0) and not start(pressure=101325.0)
    assert not start(edges={"east": oh.Driven(0.0, measured=True)})
    assert not start(edges={"east": oh.Driven(0.5)}, pressure=101300.0)
    assert not start(pressure=lambda x: np.where(x < 5000, -3000.0, 0.0))  # the low is at the wall
    (line,) = start()
    assert "0.13 m out of balance" in line and "reference_pressure" in line


@each_kind
@pytest.mark.parametrize(("pressure", "reference"), [(101000.0, 1013.0), (-300.0, 101300.0)])
def test_a_reference_in_other_terms_than_the_pressure_is_refused(kind, pressure, reference):
    model = channel(kind, cells=20, pressure=pressure, reference_pressure=reference, edges={"east": "open"})
    with pytest.raises(oh.Error, match="both in pascals"):
        model.advance(1.0)


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_sea_that_adjusts_has_the_same_bits_on_any_layout(job):
    for kind in KINDS:
        domains = (job.domain(PLANE, layout="2x2"), job.alone(PLANE))
        split, whole = (kind(domain, bed=-50.0, pressure=low, edges=EVERY_EDGE, coriolis=1e-4) for domain in domains)
        split.advance(100.0, 40)
        whole.advance(100.0, 40)
        assert_same_bits(split.eta, whole.eta.gather())
