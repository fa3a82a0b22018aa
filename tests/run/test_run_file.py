import contextlib

import h5py
import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.applications import experiment_type, read_experiment
from oceanhalo.run import inputs, run_file
from oceanhalo.run.experiment import Request
from tests.support import launch

HUMP = (launch.ROOT / "examples/hump.toml").read_text()


def read(tmp_path, text=HUMP, *overrides):
    (tmp_path / "case.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_experiment(tmp_path / "case.toml", overrides).case


@pytest.mark.parametrize(
    "text",
    [
        HUMP.encode("utf-8-sig"),
        HUMP.encode("utf-16"),
        ("# Größe\n" + HUMP).encode("cp1252"),
        HUMP.replace("\n", "\r\n"),
        HUMP.replace("\n", "\r"),
        HUMP.replace(" = ", "\xa0=\xa0"),
        HUMP.replace(".0", "").replace("256", "256.0"),
    ],
    ids=["bom", "utf-16", "cp1252", "crlf", "cr", "pasted", "numbers"],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path)


def test_the_resolved_file_reads_back_alike(tmp_path):
    first = read(tmp_path, HUMP, "run.until=7200", "model.coasts=no-slip", "run.start_date=2030-01-01", "initial.u=0.5")
    assert (first.run.until, first.model.coasts, first.initial["u"]) == (7200, "no-slip", 0.5)
    assert read(tmp_path, run_file.resolved_text(first)) == first


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("coriolis", "coriolus", "line 9: there is no key model.coriolus. Did you mean 'coriolis'"),
        ("radius", "radus", "line 12: there is no key initial.eta.radus. Did you mean 'radius'"),
        ("[output]", "[ouput]", "line 17: there is no key ouput. Did you mean 'output'"),
        ("until = 3600.0", "", "run.until is missing"),
        ("3600.0", "nan", "line 15: run.until cannot be nan"),
        ("3600.0", "3600,5", "not valid TOML.*line 15"),
        ("128", "true", "line 4: grid.y.cells cannot be True"),
        ("-4000.0", "\"__import__('os').abort()\"", "line 8: model.bed cannot be .* a valid number"),
        ("shallow-water", "shallow_water", "Did you mean 'shallow-water'"),
        ("[grid]", "format_version = 2\n[grid]", "format version 2"),
    ],
)
def test_a_mistake_is_placed(tmp_path, old, new, phrase):
    with pytest.raises(oh.Error, match=phrase):
        read(tmp_path, HUMP.replace(old, new))


def start_from(tmp_path, more=""):
    overrides = ("grid.x.cells=4", "grid.y.cells=4", f'initial.eta={{kind="file", path="start.nc"{more}}}')
    tables = read(tmp_path, HUMP, *overrides)
    domain = oh.Domain(inputs.grid_of(tables), device="cpu")
    return experiment_type(tables.model.kind)(tables).simulation(domain, Request(tmp_path)).model


def start():
    coordinates = {"y": (np.arange(4) + 0.5) * 1.25e5, "x": (np.arange(4) + 0.5) * 2.5e5}
    return xarray.DataArray(np.arange(16.0).reshape(4, 4), coordinates, ("y", "x"), name="eta")


def plain_hdf5(values, path):
    with h5py.File(path, "w") as file:
        file["eta"] = values.values


@pytest.mark.parametrize(
    "save",
    [
        lambda values, path: values.to_netcdf(path, engine="scipy"),
        lambda values, path: values.T.to_netcdf(path, engine="h5netcdf"),
        lambda values, path: values[::-1].to_netcdf(path, engine="h5netcdf"),
        lambda v, path: v.to_netcdf(path, encoding={"eta": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9}}),
        lambda v, path: xarray.concat([v + 1, v, v * 0], "time").assign_coords(time=[0, 1, np.nan]).to_netcdf(path),
        lambda values, path: (values * 100).assign_attrs(units="cm").to_netcdf(path),
        plain_hdf5,
    ],
)
def test_a_start_from_a_file_in_any_form(tmp_path, save):
    save(start(), tmp_path / "start.nc")
    np.testing.assert_array_equal(start_from(tmp_path).eta.gather(), start())


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda values: values.where(values != 6), r"missing values, as at index \[1, 2\]"),
        (lambda values: values.rename("ssh"), "no variable 'eta'.*ssh"),
        (lambda values: values[:3], "has shape"),
        (lambda values: values.assign_coords(x=values.x / 1000), "x from 125 to 875"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(tmp_path, change, phrase):
    change(start()).to_netcdf(tmp_path / "start.nc")
    with pytest.raises(oh.Error, match=phrase):
        start_from(tmp_path)


def options_from(tmp_path, *overrides):
    tables = read(tmp_path, HUMP, "grid.x.cells=4", "grid.y.cells=4", *overrides)
    assert read(tmp_path, run_file.resolved_text(tables)) == tables
    with contextlib.ExitStack() as stack:
        options, *_ = experiment_type(tables.model.kind)(tables)._read_inputs(inputs.grid_of(tables), stack)
        return options | {name: each[0:4, 0:4] for name, each in options.items() if hasattr(each, "ndim")}


def test_a_dated_series_takes_the_readers_options_and_the_runs_start(tmp_path):
    (tmp_path / "a.csv").write_text("date,level (cm)\n01/02/2031 01:00,1\n01/02/2031 02:00,-1\n01/02/2031 03:00,3\n")
    edge = 'model.edges={{west={{kind="series", path="a.csv", day_first=true, time_zone="CET", missing=-1{}}}}}'.format
    level = options_from(tmp_path, edge(""), "run.start_date=1 Feb 2031")["edges"]["west"].level
    assert (level.times.tolist(), level.values.tolist()) == ([0, 7200], [0.01, 0.03])
    assert options_from(tmp_path, edge(", start_date=2031-01-31"))["edges"]["west"].level.times[0] == 86400
    with pytest.raises(oh.Error, match=r"has dates.*under \[run\]"):
        options_from(tmp_path, edge(""))
    with pytest.raises(oh.Error, match=r"run.start_date cannot be '01/02/2031': day and month are in doubt"):
        options_from(tmp_path, "run.start_date=01/02/2031")


def test_a_field_from_a_file_is_converted_or_refused_for_what_it_measures(tmp_path):
    def pressure(label, more=""):
        start().assign_attrs(units=label).to_netcdf(tmp_path / "a.nc")
        return options_from(tmp_path, f'model.pressure={{kind="file", path="a.nc", variable="eta"{more}}}')["pressure"]

    np.testing.assert_array_equal(pressure("hPa"), start() * 100)
    np.testing.assert_array_equal(pressure("", ', units="kPa"'), start() * 1000)
    for label, phrase in (("m s-1", "a speed.*drag law"), ("ft", "no stress but a length")):
        with pytest.raises(oh.Error, match=phrase):
            pressure(label)


def test_the_reference_pressure_and_a_measured_level_reach_the_model(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n60,2\n")
    edges = 'west={kind="series", path="a.csv", measured=true}, east={kind="tide", constituents={M2=[1, 0]}}'
    options = options_from(tmp_path, f"model.edges={{{edges}}}", "model.reference_pressure=9e4")
    assert (options["reference_pressure"], *(edge.measured for edge in options["edges"].values())) == (9e4, True, False)
