"""A run resumes only with the forcing that it has felt, though that may have grown."""

import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.models import forcing as forcing_module
from oceanhalo.readers.series import digest
from tests.models.test_forcing import channel

TIMES, VALUES = np.array([-50.0, 150, 350, 550, 750]), np.array([0.0, 0.01, 0.07, 0.03, 0.02])
STOP, END = 400.0, 700.0


def edited(array, index, value):
    return np.where(np.arange(len(array)) == index, value, array)


OTHERS = {
    "shifted": (TIMES - 20, VALUES),
    "the next record's time": (edited(TIMES, 3, 600), VALUES),
    "the next record's value": (TIMES, edited(VALUES, 3, 0.05)),
    "the first record's value": (TIMES, edited(VALUES, 0, 0.05)),
    "a record before the next": (np.insert(TIMES, 3, 450), np.insert(VALUES, 3, 0.0)),
}


def sea(use, times, values, folder):
    if use == "maps":
        maps = np.multiply.outer(values, np.ones((2, 2)))
        stress = xarray.DataArray(maps, {"time": times, "y": [0, 1e4], "x": [0, 1e4]}, attrs={"units": "Pa"})
        stress.to_dataset(name="tau").to_netcdf(folder / "wind.nc")
        return channel(oh.ShallowWater, cells=8, wind_stress=(oh.read_forcing(folder / "wind.nc"), 0.0))
    series = oh.Series(times, values)
    if use == "own model":
        (domain := oh.Domain(oh.Grid(x=oh.Axis(8)), device="cpu")).field("eta")
        return oh.Model(domain, lambda rain: {"eta": rain}, scalars={"rain": series})
    options = {
        "wind": {"wind_stress": (series, 0.0)},
        "edge": {"edges": {"east": oh.Driven(series)}},
        "inflow": {"inflows": [oh.Inflow(x=100, y=100, rate=series)]},
    }
    model = channel(oh.ShallowWater, cells=8, **options.get(use, {}))
    if use == "scalar":
        model.add(lambda push: {"u": 1e-3 * push}, push=series)
    return model


def run(model, path, until):
    oh.Simulation(model, dt=10.0, output=oh.Output(path, every=100, resume=True)).run(until)
    return model.domain["eta"].checksum()


@pytest.mark.parametrize("use", ["maps", "wind", "edge", "inflow", "scalar", "own model"])
@pytest.mark.slow
def test_forcing_may_grow_but_what_was_felt_may_not_change(use, tmp_path):
    run(sea(use, TIMES[:4], VALUES[:4], tmp_path), tmp_path / "a.h5", STOP)
    for other in OTHERS.values():
        with pytest.raises(oh.Error, match=r"cannot resume: the data of .* up to time 400 has changed"):
            run(refused := sea(use, *other, tmp_path), tmp_path / "a.h5", END)
        assert (refused.time, refused.domain["eta"].min(), refused.domain["eta"].max()) == (0, 0, 0)
    grown = (np.insert(TIMES, 0, -250), np.insert(VALUES, 0, 0.09))
    resumed = run(sea(use, *grown, tmp_path), tmp_path / "a.h5", END)
    assert resumed == run(sea(use, *grown, tmp_path), tmp_path / "whole.h5", END)


def test_an_edges_series_may_change_until_it_begins_and_not_grow_once_it_has_ended(tmp_path):
    run(sea("edge", [500, 600], [0.1, 0.1], tmp_path), tmp_path / "a.h5", STOP)
    run(sea("edge", [450, 600], [0.2, 0.1], tmp_path), tmp_path / "a.h5", END)
    with pytest.raises(oh.Error, match="the east edge up to time 700 has changed"):
        run(sea("edge", [450, 600, 900], [0.2, 0.1, 0.1], tmp_path), tmp_path / "a.h5", 800)


@pytest.mark.parametrize("use", ["edge", "scalar"])
def test_a_tides_phase_may_not_change(use, tmp_path):
    def tidal(phase):
        tide = oh.Tide({"M2": (1e-3, phase)})
        model = channel(oh.ShallowWater, cells=8, edges={"east": oh.Driven(tide if use == "edge" else 0.0)})
        model.add(lambda push: {"u": 1e-3 * push}, push=tide if use == "scalar" else 0.0)
        return model

    run(tidal(0), tmp_path / "a.h5", STOP)
    with pytest.raises(oh.Error, match="cannot resume"):
        run(tidal(29), tmp_path / "a.h5", END)


def test_a_long_run_remembers_a_few_maps_through_restarts_and_always_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(forcing_module, "_MOST_REMEMBERED", 6)
    times, values = np.arange(0.0, 900, 30), np.linspace(0, 0.1, 30)
    for until in (STOP, END):
        run(model := sea("maps", times, values, tmp_path), tmp_path / "a.h5", until)
    assert len(model._oh_core.restart().state()["felt"]["maps"]["wind_x"]) <= 6
    with pytest.raises(oh.Error, match="wind_x up to time 700 has changed"):
        run(sea("maps", times, edited(values, 0, 0.5), tmp_path), tmp_path / "a.h5", 800)


def test_an_older_checkpoint_is_held_to_what_it_knows(tmp_path):
    clock = {"forcing": {"wind_x": digest(oh.Series(TIMES, VALUES), STOP)}}
    same = sea("wind", TIMES, VALUES, tmp_path)
    same._oh_core.restart().require_same_forcing(clock, STOP)
    shifted = sea("wind", *OTHERS["shifted"], tmp_path)
    with pytest.raises(oh.Error, match="has changed"):
        shifted._oh_core.restart().require_same_forcing(clock, STOP)
