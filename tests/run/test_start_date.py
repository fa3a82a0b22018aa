"""A run's start date, and the series that line up with it."""

import datetime

import numpy as np
import pandas
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.run.output import time_units

START = "2031-07-13 06:00"
RIVER = "time,q\n2031-07-13 05:59,0\n2031-07-13 06:09,60\n"
"""From START it is 6 + time / 10 m3/s."""

pytestmark = pytest.mark.usefixtures("nothing_said_yet")


@pytest.fixture
def river(tmp_path):
    (tmp_path / "river.csv").write_text(RIVER)
    return lambda **options: oh.read_series(tmp_path / "river.csv", **options)


def pond(kind=oh.ShallowWater, **options):
    grid = oh.Grid(x=oh.Axis(8, bounds=(0, 8e3)), y=oh.Axis(8, bounds=(0, 8e3)))
    return kind(oh.Domain(grid, device="cpu"), bed=-1.0, **options)


def fed(rate):
    return pond(inflows=[oh.Inflow(x=4e3, y=4e3, rate=rate)])


def run(model, path, until=100.0, **options):
    output = oh.Output(path / "a.h5", every=50, **({"start_date": START, "overwrite": True} | options))
    oh.Simulation(model, dt=5.0, output=output, progress=False).run(until)
    return model


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (datetime.date(2031, 7, 13), "2031-07-13"),
        ("2031-07-13", "2031-07-13"),
        (np.datetime64("2031-07-13"), "2031-07-13"),
        (datetime.datetime(2031, 7, 13), "2031-07-13 00:00:00"),
        *(
            (each, "2031-07-13 06:00:00")
            for each in (
                *(START, "2031-07-13T08:00+02:00", "13 July 2031 6:00 AM", "2031-07-13 01:00 EST", "203107130600"),
                np.datetime64("2031-07-13T06", "ns"),
                pandas.Timestamp("2031-07-13 15:00", tz="Asia/Tokyo"),
            )
        ),
    ],
)
def test_a_start_date_in_any_form(given, written, river):
    assert time_units(oh.Output("a.h5", every=1, start_date=given)) == f"seconds since {written}"
    assert river(start_date=given).times[0] == (-60 if "06:" in written else 6 * 3600 - 60)


@pytest.mark.parametrize(
    "given", ["01/02/2031", "tomorrow", "", 2031, np.datetime64("NaT", "s"), pandas.NaT, f"{START} IST"]
)
def test_a_doubtful_start_date_is_refused(given):
    with pytest.raises(oh.Error, match=r"start_date.*2030-01-31 06:00"):
        oh.Output("a.h5", every=1, start_date=given)


@pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
@pytest.mark.parametrize("use", ["edge", "inflow", "weather"])
def test_a_model_builds_with_a_series_that_has_no_start_and_does_not_step(river, tmp_path, kind, use):
    options = {
        "edge": {"edges": {"west": oh.Driven(river())}},
        "inflow": {"inflows": [oh.Inflow(x=4e3, y=4e3, rate=river())]},
        "weather": {"wind_stress": (river(), 0), "pressure": river(), "edges": "open"},
    }[use]
    model = pond(kind, **options)
    model.set(eta=0.1)
    for step in (lambda: model.advance(1.0), lambda: run(model, tmp_path, start_date=None)):
        with pytest.raises(oh.Error, match=r"river.csv> has dates.*Give start_date"):
            step()
    assert model.steps == 0 and not (tmp_path / "a.h5").exists()


def test_a_series_takes_the_start_of_its_run_and_keeps_it(river, tmp_path):
    rate = river()
    model, plain = run(fed(rate), tmp_path), run(fed(oh.Series([-60, 540], [0, 60])), tmp_path)
    np.testing.assert_array_equal(model.eta.gather(), plain.eta.gather())
    np.testing.assert_array_equal(run(fed(rate), tmp_path).eta.gather(), plain.eta.gather())
    for start, phrase in (("2031-07-13 06:01", "starts at 2031-07-13 06:01"), (None, "has no start_date")):
        with pytest.raises(oh.Error, match=f"earlier run.*this run {phrase}.*Read the series again"):
            run(fed(rate), tmp_path, start_date=start)
    oh.Simulation(model, dt=5.0, progress=False).run(150)
    model.advance(5.0, 10)
    assert model.volume() - 64e6 == pytest.approx(6 * 200 + 200**2 / 20, rel=1e-3)


def test_a_run_with_a_dated_series_resumes_to_the_same_bits(river, tmp_path):
    whole = run(fed(river()), tmp_path)
    run(fed(river()), tmp_path, 50.0)
    with pytest.raises(oh.Error, match="cannot resume"):
        run(fed(river(time_zone="+00:01")), tmp_path, overwrite=False, resume=True)
    resumed = run(fed(river()), tmp_path, overwrite=False, resume=True)
    np.testing.assert_array_equal(resumed.eta.gather(), whole.eta.gather())


@pytest.mark.parametrize(("start", "warned"), [("2031-07-13T08:00+02:00", False), ("2031-07-13 06:01", True)])
def test_a_reader_with_another_start_than_the_run_is_warned_of(river, tmp_path, capsys, start, warned):
    time = xarray.DataArray([0.0, 12], dims="time", attrs={"units": "hours since 2031-07-13"})
    calm = xarray.DataArray(np.zeros((2, 2, 2)), {"time": time, "y": [0, 8e3], "x": [0, 8e3]}, name="tau")
    calm.to_netcdf(tmp_path / "a.nc")
    rate, stress = river(start_date=start), oh.read_forcing(tmp_path / "a.nc", start_date=start)
    run(pond(inflows=[oh.Inflow(x=0, y=0, rate=rate)], wind_stress=(stress, 0)), tmp_path, 0.0)
    said = capsys.readouterr().err
    assert [f"{name} counts from 2031-07-13 06:01" in said for name in ("inflow 1", "wind_x")] == [warned] * 2
    assert rate.times[0] == -60 * (1 + warned)
