import csv
import datetime
import subprocess

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.applications import read_experiment
from oceanhalo.run import inputs, run_file
from oceanhalo.run.experiment import Request
from tests.models.test_forcing import C, channel, pulse, weather_file
from tests.output.test_frames import ramp
from tests.support.folders import shared_folder


def test_gauges_interpolate_in_space_and_time_and_shorten_no_step(tmp_path):
    model = ramp(oh.Domain(oh.Grid(x=oh.Axis(7), y=oh.Axis(5, periodic=True)), device="cpu"))
    points = {"=inner, é": (2.2, 3.1), "seam": (4.0, 5.0)}
    output = oh.Output(tmp_path / "a.h5", every=2, gauges=points, gauge_every=0.3)
    oh.Simulation(model, dt=0.5, output=output).run(3)
    assert model.steps == 6
    for engine in ("h5netcdf", "netcdf4"):
        gauges = xarray.load_dataset(tmp_path / "a.h5", group="gauges", engine=engine, decode_timedelta=False)
        np.testing.assert_allclose(gauges.time, np.arange(11) * 0.3)
        np.testing.assert_allclose(gauges.a, gauges.time.values[:, None] + [312.2, 254])
        np.testing.assert_allclose(gauges.b.sel(gauge="=inner, é"), gauges.time + 312.2)
    with open(tmp_path / "a.gauges.csv", encoding="utf-8") as file:
        headings, *rows = csv.reader(file)
    assert headings[:3] == ["time (s)", "a at =inner, é", "a at seam"]
    np.testing.assert_array_equal(np.array(rows, float)[:, 1:3], gauges.a)
    assert "group: gauges" in subprocess.run(["ncdump", tmp_path / "a.h5"], capture_output=True, text=True).stdout
    with pytest.raises(oh.Error, match="Gauge far has x = 8, outside"):
        oh.Simulation(model, dt=1, output=oh.Output(tmp_path / "b.h5", every=1, gauges={"far": (8, 0)})).run(4)


@pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
def test_the_greatest_height_and_the_arrival_are_the_waves(kind):
    model = channel(kind, periodic=True)
    model.track(arrival_height=1e-3 / np.e)
    model.set(eta=lambda x: pulse(x - 2000), u=lambda x: pulse(x - 2000) * C / 10)
    oh.Simulation(model).run(5000 / C)
    x, highest, arrival = model.domain.grid.x.centres, model.highest.gather()[0], model.arrival.gather()[0]
    passed = (x > 3000) & (x < 6500)
    np.testing.assert_allclose(highest[passed], 1e-3, rtol=0.02)
    np.testing.assert_allclose(arrival[passed], (x[passed] - 2600) / C, atol=6)
    assert np.isnan(arrival[x > 8000]).all() and arrival[40] == 0


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_gauges_records_and_forcing_survive_a_restart_on_another_layout(job):
    def simulation(name, layout):
        axis = oh.Axis(20, bounds=(0, 1e4))
        wind = oh.read_forcing(folder / "wind.nc", start_date=datetime.datetime(2030, 1, 1, 2))
        domain = job.domain(oh.Grid(x=axis, y=axis), layout=layout)
        model = oh.Inundation(domain, bed=lambda x: x / 1000 - 8, wind_stress=(wind, 0.0))
        model.track(arrival_height=0.02)
        gauges = {"corner": (5000, 5000), "shore": (7900, 100)}
        output = oh.Output(folder / name, every=2000, gauges=gauges, gauge_every=70, resume=True)
        return oh.Simulation(model, output=output)

    with shared_folder(job) as folder:
        job.comm.bcast(job.rank or weather_file(folder / "wind.nc"))
        simulation("whole.h5", "2x2").run(6000)
        simulation("broken.h5", "4x1").run(4000)
        simulation("broken.h5", "1x4").run(6000)
        assert oh.first_difference(folder / "whole.h5", folder / "broken.h5") is None
        assert (folder / "whole.gauges.csv").read_text() == (folder / "broken.gauges.csv").read_text()
        assert oh.inspect(folder / "broken.h5")["fields"]["arrival"]["max"] > 0
        with xarray.open_dataset(folder / "broken.h5", engine="h5netcdf") as data:
            assert data.bed[0, 0] == -7.75


CASE = """
[model]
kind = "inundation"
bed = { kind = "bathymetry", path = "bed.xyz" }
wind_stress = [{ kind = "forcing", path = "wind.nc" }, { kind = "series", path = "series.csv" }]
edges.west = { kind = "tide", constituents = { M2 = [0.1, 0], 600 = [0.1, 90] } }
edges.south = { kind = "series", path = "series.csv", incoming = true }
edges.north = { kind = "sponge", cells = 4 }
inflows = [{ x = 9000, y = 5000, rate = { kind = "series", path = "series.csv" } }]
[[source]]
kind = "displacement"
path = "bed.xyz"
units = "cm"
[track]
[run]
until = 600
start_date = 2030-01-01T02:00:00
[output]
path = "out.h5"
every = 300
mean = true
gauges = { pier = [4000, 4000] }
"""


@pytest.mark.slow
def test_a_run_file_with_every_kind_of_input(tmp_path):
    weather_file(tmp_path / "wind.nc")
    (tmp_path / "series.csv").write_text("0,0\n600,0.1\n")
    rows = (f"{x} {y} {x / 1000 - 8}" for x in range(250, 10000, 500) for y in range(250, 10000, 500))
    (tmp_path / "bed.xyz").write_text("x(m) y(m) z(m)\n" + "\n".join(rows))
    (tmp_path / "case.toml").write_text(CASE)
    experiment = read_experiment(tmp_path / "case.toml")
    tables, grid = experiment.case, inputs.grid_of(experiment.case)
    (tmp_path / "again.toml").write_text(run_file.resolved_text(tables))
    assert read_experiment(tmp_path / "again.toml").case == tables
    simulation = experiment.simulation(oh.Domain(grid), Request(tmp_path))
    simulation.run(600)
    assert experiment.estimate(grid, 1).steps == pytest.approx(simulation.model.steps, rel=0.25)
    with xarray.open_dataset(tmp_path / "out.h5", engine="h5netcdf") as data:
        assert data.bed[0, 0] == pytest.approx(-7.75 * 1.01)
        np.testing.assert_allclose((data.eta - data.bed)[:, :, :12], data.h[:, :, :12])
    asked = [{"field": "gauges"}, {"gauge": "pier", "observed": tmp_path / "series.csv"}, {"field": "bed"}, {}]
    assert len({oh.plot(tmp_path / "out.h5", tmp_path / "a.png", **each).read_bytes() for each in asked}) == 4
    for override, phrase in {
        "model.edges.west.kind=tyde": "model.edges.west.kind cannot be 'tyde'. Did you mean 'tide'",
        "model.edges.north.cels=3": "no key model.edges.north.cels. Did you mean 'cells'",
        "model.edges.east=opn": "model.edges.east cannot be 'opn'",
    }.items():
        with pytest.raises(oh.Error, match=phrase):
            read_experiment(tmp_path / "case.toml", [override])
