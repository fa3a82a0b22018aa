import datetime
import errno
import fcntl
import os
import shutil
import subprocess
import tracemalloc

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.comm import parallel_file
from tests.support.checks import grid, layouts, noise
from tests.support.folders import shared_folder


def ramp(domain):
    """a is x + 100 y + time, and b the same on corners."""
    for name, stagger in (("a", ""), ("b", "xy")):
        domain.field(name, lambda x, y: x + 100 * y, stagger=stagger)
    return oh.Model(domain, lambda a, b: {"a": 1 + 0 * a, "b": 1 + 0 * b}, stepper="euler")


def write(path, domain=None, until=2, **options):
    domain = domain or oh.Domain(oh.Grid(x=oh.Axis(7), y=oh.Axis(5, periodic=True)), device="cpu")
    return oh.Simulation(ramp(domain), dt=0.5, output=oh.Output(path, **{"every": 1} | options)).run(until)


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_xarray_opens_it_with_no_options(tmp_path, engine):
    xarray = pytest.importorskip("xarray")
    write(tmp_path / "a.h5", units={"a": "°C"}, start_date=datetime.date(2030, 1, 1))
    with xarray.open_dataset(tmp_path / "a.h5", engine=engine) as data:
        assert (data.a.dims, data.b.dims, data.b.shape) == (("time", "y", "x"), ("time", "y_face", "x_face"), (3, 5, 8))
        assert data.a.sel(x=2.5, y=3.5, time="2030-01-01T00:00:02") == 354.5
        assert (data.a.units, data.x.units, data.step.values.tolist()) == ("°C", "m", [0, 2, 4])


def test_ncdump_opens_it(tmp_path):
    if not shutil.which("ncdump"):
        pytest.skip("ncdump is not installed")
    write(tmp_path / "a.h5")
    text = subprocess.run(["ncdump", tmp_path / "a.h5"], capture_output=True, text=True, check=True).stdout
    assert "double a(time, y, x)" in text and "time = 0, 1, 2" in text


@pytest.mark.parametrize("layout", layouts("1x1x1", "3x1x1", "2x2x2"))
@pytest.mark.parametrize("way", ["parallel", "switched off", "failing"])
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_any_layout_writes_the_same_file(job, layout, way):
    job.patch.setattr(parallel_file, "_SLAB_ENTRIES", 11)
    if way == "switched off":
        job.patch.setenv("OCEANHALO_NO_MPI_IO", "1")
    if way == "failing":  # a real error from MPI
        real = parallel_file.ParallelFile._in_parallel
        job.patch.setattr(
            parallel_file.ParallelFile, "_in_parallel", lambda self, path, part: real(self, path / "no", part)
        )
    with shared_folder(job) as folder:
        for stride, dtype in ((1, "float64"), (2, "float32"), (5, "float64")):  # at 5 some ranks have nothing to write
            domain = job.domain(grid(9, 6, 4), layout=layout)
            model = ramp(domain)
            model.set(a=noise((4, 6, 9)), b=noise((4, 7, 10)))
            domain.field("f", lambda y: y, along="y")
            output = oh.Output(folder / f"{stride}.h5", every=1, stride=stride, dtype=dtype, fields=["a", "b", "f"])
            oh.Simulation(model, dt=1, output=output).run(1)
            with h5py.File(output.path, locking=False) as file:
                for name, values in (("a", noise((4, 6, 9))), ("b", noise((4, 7, 10)))):
                    expected = np.array([values, values + 1], dtype)[:, ::stride, ::stride, ::stride]
                    np.testing.assert_array_equal(file[name], expected, strict=True)
                np.testing.assert_array_equal(file["f"][1], file["y"][()].astype(dtype))


def test_time_means_are_exact_for_a_ramp(tmp_path):
    write(tmp_path / "a.h5", until=3.25, every=1.25, mean=True)
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_allclose(file["a"][:, 0, 0] - 50.5, [0, 0.625, 1.875, 2.875], atol=1e-12)
        assert file["a"].attrs["cell_methods"] == b"time: mean"


def test_land_is_missing_and_budgets_are_kept(tmp_path):
    model = oh.ShallowWater(oh.Domain(grid(6, 4), device="cpu"), bed=lambda x: np.where(x < 2, 1.0, -1.0))
    oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1, fields=["eta", "u", "h", "bed"])).run(1)
    with h5py.File(tmp_path / "a.h5") as file:
        assert [np.isnan(file[name][1, 0]).sum() for name in ("eta", "u", "h", "bed")] == [2, 2, 2, 0]
        np.testing.assert_allclose(file["volume"], 16 * 0.7)


def test_a_reader_sees_frames_as_they_come_and_stops_nothing(tmp_path):
    xarray, seen, readers = pytest.importorskip("xarray"), [], []

    def look(_):
        readers.append(h5py.File(tmp_path / "a.h5"))  # which holds HDF5's lock
        with xarray.open_dataset(tmp_path / "a.h5", engine="h5netcdf") as data:
            seen.append((int(data.time.notnull().sum()), int(data.a.notnull().any(["x", "y"]).sum())))

    simulation = oh.Simulation(
        ramp(oh.Domain(grid(7, 5), device="cpu")), dt=0.5, output=oh.Output(tmp_path / "a.h5", every=1)
    )
    simulation.every(look, steps=3)
    simulation.run(3)
    assert seen == [(2, 2), (3, 3)]
    simulation.run(4)  # this lays the file out anew
    assert oh.inspect(tmp_path / "a.h5")["frames"] == 5


@pytest.mark.parametrize("locks", [True, False])
def test_output_is_not_overwritten_nor_written_by_two_jobs(tmp_path, locks, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if not locks:
        monkeypatch.setattr(fcntl, "flock", no_locks)
    first = oh.Simulation(ramp(oh.Domain(grid(7, 5), device="cpu")), dt=1, output=oh.Output(tmp_path / "a.h5", every=1))
    first.every(lambda _: write(tmp_path / "a.h5", overwrite=True), steps=1)
    with pytest.raises(oh.Error, match="Another job"):
        first.run(1)
    with pytest.raises(oh.Error, match="--overwrite"):
        write(tmp_path / "a.h5")
    assert oh.inspect(tmp_path / "a.h5")["frames"] == 1
    write(tmp_path / "a.h5", overwrite=True)
    assert oh.inspect(tmp_path / "a.h5")["frames"] == 3


def test_too_little_room_is_found_before_anything_is_replaced(tmp_path, monkeypatch):
    write(tmp_path / "a.h5")
    monkeypatch.setattr(shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(tmp_path)._replace(free=100))
    with pytest.raises(oh.Error, match="are free"):
        write(tmp_path / "a.h5", overwrite=True)
    assert oh.inspect(tmp_path / "a.h5")["finished"] and (tmp_path / "a.checkpoint.h5").exists()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_disk_that_fills_up_keeps_the_last_checkpoint(job):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    job.patch.setenv("OCEANHALO_NO_MPI_IO", "1")
    with shared_folder(job) as folder:
        output = oh.Output(folder / "a.h5", every=10, checkpoint_every=1, resume=True)
        simulation = oh.Simulation(ramp(job.domain(grid(7, 5))), dt=1, output=output)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(oh.Error, match="No space left"):
            simulation.every(lambda _: patch.setattr(os, "pwrite", full), steps=3)
            simulation.run(10)
        again, steps = oh.Simulation(ramp(job.domain(grid(7, 5))), dt=1, output=output), []
        again.every(lambda s: steps.append(s.model.steps), steps=1)
        assert again.run(10) and steps[0] == 3


def test_writing_resuming_and_inspecting_hold_less_than_a_field(tmp_path):
    models = [oh.Diffusion(oh.Domain(grid(2000, 1000), device="cpu")) for _ in range(2)]
    for model, until in zip(models, (0.2, 0.4), strict=True):
        model.advance(0.1, 1), model.budgets(), model.T.checksum()
        model.time = 0
        tracemalloc.start()
        oh.Simulation(model, dt=0.1, output=oh.Output(tmp_path / "a.h5", every=0.1, resume=True)).run(until)
        oh.inspect(tmp_path / "a.h5")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2000 * 1000 * 8
