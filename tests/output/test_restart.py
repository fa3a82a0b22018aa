import os
import signal

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import kills
from tests.support.checks import grid
from tests.support.folders import shared_folder


def simulation(domain, path, depth=1.0, mean=False, **options):
    """A step that adapts, forcing that varies, and land."""
    model = oh.ShallowWater(domain, bed=lambda x, y: np.where(x + y < 4, 1.0, -depth), coriolis=0.1)
    model.set(eta=lambda x, y: 0.2 * np.exp(-((x - 12) ** 2 + (y - 6) ** 2) / 9))
    model.scalars["coriolis"] = lambda time: 0.1 * np.cos(time)
    output = oh.Output(path, every=0.9, checkpoint_every=1.0, resume=True, mean=mean)
    return oh.Simulation(model, cfl_every=7, output=output, **options)


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.slow
def test_a_run_that_is_stopped_crashed_and_extended_has_the_same_bits(job, mean):
    def on(layout):
        return simulation(job.domain(grid(24, 20), layout=layout), folder / "broken.h5", mean=mean)

    with shared_folder(job) as folder:
        whole = simulation(job.domain(grid(24, 20), layout="2x2"), folder / "whole.h5", mean=mean)
        whole.run(6.0)
        stopped = on("4x1")
        stopped.every(lambda _: job.rank == 3 and os.kill(os.getpid(), signal.SIGUSR1), steps=17)
        assert not stopped.run(4.5) and stopped.model.steps == 17
        crashed = on("1x4")
        crashed.every(lambda s: s.model.time > 2.75 and s.model.set(u=np.nan), steps=1)
        with pytest.raises(oh.Error, match="NaN"):
            crashed.run(4.5)
        assert not oh.inspect(folder / "broken.h5")["finished"]
        assert on("2x2").run(4.5)
        last = on("4x1")
        assert last.run(6.0)
        assert oh.first_difference(folder / "whole.h5", folder / "broken.h5") is None
        assert [f.checksum() for f in last.model.state.values()] == [f.checksum() for f in whole.model.state.values()]


def alone(path, cells=(24, 20), **options):
    return simulation(oh.Domain(grid(*cells), device="cpu"), path, **options)


@pytest.mark.parametrize(
    ("change", "until", "phrase"),
    [
        ({"cells": (25, 20)}, 2, "the grid's x"),
        ({"depth": 2.0}, 2, "bed is .a field of checksum"),
        ({"cfl": 0.5}, 2, "cfl is 0.5"),
        ({}, 0.5, "already reaches"),
    ],
)
def test_resuming_something_else_is_refused(tmp_path, change, until, phrase):
    alone(tmp_path / "a.h5").run(1)
    before = (tmp_path / "a.h5").read_bytes()
    with pytest.raises(oh.Error, match=phrase):
        alone(tmp_path / "a.h5", **change).run(until)
    assert (tmp_path / "a.h5").read_bytes() == before


def test_a_number_in_place_of_a_field_is_refused(tmp_path):
    def run(bed):
        model = oh.ShallowWater(oh.Domain(grid(24, 20), device="cpu"), bed=bed)
        oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1, resume=True)).run(1)

    run(lambda x: 0 * x - 1)
    with pytest.raises(oh.Error, match=r"bed is -2\.0"):
        run(-2.0)


def test_no_frame_gets_the_state_of_another_time(tmp_path):
    first = alone(tmp_path / "a.h5", walltime=1e-3, dt=0.01)
    first.run(5)
    assert first.model.time == 0.07
    with pytest.raises(oh.Error, match=r"already reaches time 0\.07"):
        alone(tmp_path / "a.h5", dt=0.01).run(0.05)
    first.model.advance(0.01, 100)
    with pytest.raises(oh.Error, match=r"past the output due at 0\.9"):
        first.run(5)


def test_a_series_may_grow_for_a_resumed_run_but_not_change(tmp_path):
    def run(values, until):
        wind = oh.Series(range(len(values)), values)
        model = oh.ShallowWater(oh.Domain(grid(24, 20), device="cpu"), bed=-1.0, wind_stress=(wind, 0.0))
        return oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1, resume=True)).run(until)

    run([0, 1], 1)
    with pytest.raises(oh.Error, match="wind_x up to time 1 has changed"):
        run([0, 2, 3], 2)
    assert run([0, 1, 3], 2)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    import h5py

    alone(tmp_path / "a.h5").run(1)
    with h5py.File(tmp_path / "a.checkpoint.h5", "r+") as file:
        file["fields/eta"][9, 9] = 0.5
    with pytest.raises(oh.Error, match="damaged"):
        alone(tmp_path / "a.h5").run(2)


def test_the_wall_time_stops_a_run(tmp_path):
    assert not alone(tmp_path / "a.h5", walltime=1e-3).run(100)
    assert (tmp_path / "a.checkpoint.h5").exists()


@pytest.mark.slow
def test_killed_jobs_lose_nothing(tmp_path):
    assert len(kills.kill_and_resume(tmp_path, kills=3)) == 3


def test_a_run_whose_stencils_were_edited_is_refused(tmp_path):
    def run(until, rate, *more):
        domain = oh.Domain(grid(4), device="cpu")
        domain.field("q", 1.0)
        model = oh.Model(domain, lambda q, time, w: {"q": -rate * q * w[1] * time}, scalars={"w": [1, 2]})
        for each in more:
            model.add(each)
        return oh.Simulation(model, dt=0.1, output=oh.Output(tmp_path / "a.h5", every=1, resume=True)).run(until)

    assert run(1, 0.1) and run(2, 0.1)
    for edited in [(0.2,), (0.1, lambda q: {"q": q})]:
        with pytest.raises(oh.Error, match="checksum of your stencils"):
            run(3, *edited)


def test_a_later_release_resumes_a_run_though_it_traces_the_stencils_otherwise(tmp_path, monkeypatch):
    def run(until, rates):
        domain = oh.Domain(grid(4), device="cpu")
        domain.field("q", 1.0)
        output = oh.Output(tmp_path / "a.h5", every=1, resume=True)
        return oh.Simulation(oh.Model(domain, rates), dt=0.1, output=output).run(until)

    assert run(1, lambda q: {"q": -q})
    monkeypatch.setattr("oceanhalo.run.saved_model.__version__", "99.0.0")
    assert run(2, lambda q: {"q": q - 2 * q})
    with pytest.raises(oh.Error, match=r"checksum of your stencils \(oceanhalo 99"):
        run(3, lambda q: {"q": -q})
