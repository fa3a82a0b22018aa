"""Checksums are the same on both devices for any bits, and those that a GPU once took with flushing still verify."""

import json
import math

import h5py
import numpy as np
import pytest
import xarray

import oceanhalo as oh
from oceanhalo.output import damage
from tests.support.checks import assert_same_bits, grid
from tests.support.folders import shared_folder

TINY = np.finfo(np.float32).tiny


def tails(x, y):
    """Of both signs, down through the subnormals to zero."""
    return (np.exp(-80 - 1.5 * x) * (-1) ** np.floor(y)).astype(np.float32)


def flushed(values):
    return np.where(abs(values) < TINY, values * 0, values)


def cpu_checksum(job, values):
    return job.alone(grid(20, 4), dtype="float32").field("q", values).checksum()


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_reductions_keep_float32_subnormals(job):
    domain = job.domain(grid(20, 4), dtype="float32")
    patterns = np.random.default_rng(3).integers(0, 2**23, (4, 20), np.uint32)
    patterns[0, :4], patterns[1::2] = (0, 1, 2**23 - 1, 2**23), patterns[1::2] | 2**31
    field = domain.field("q", values := patterns.view(np.float32))
    found = domain.reduce(field.sum, field.min, field.max, field.checksum)
    assert found == (math.fsum(values.ravel().tolist()), values.min(), values.max(), cpu_checksum(job, values))
    gathered = field.gather()
    if job.rank == 0:
        assert_same_bits(gathered, values)


def basin(domain, folder):
    """Subnormals in a field that is saved, in a constant one, and in a map of forcing."""
    wind = oh.read_forcing(folder / "wind.nc")
    model = oh.ShallowWater(domain, bed=-1.0, wind_stress=(wind, 0.0))
    domain.field("dye", tails), domain.field("mask", tails, constant=True)
    return oh.Simulation(model, dt=0.125, output=oh.Output(folder / "a.h5", every=1, resume=True), progress=False)


def write_wind(path):
    x, y = np.arange(20) + 0.5, np.arange(4) + 0.5
    stress = (("time", "y", "x"), [tails(x, y[:, None])] * 2, {"units": "Pa"})
    axes = {"time": ("time", [0.0, 9.0], {"units": "s"}), "x": ("x", x, {"units": "m"}), "y": ("y", y, {"units": "m"})}
    xarray.Dataset({"stress": stress}, axes).to_netcdf(path, engine="h5netcdf")


def as_a_gpu_once_wrote_them(job, folder, arrays):
    def swapped(text):
        for values in arrays:
            exact, old = cpu_checksum(job, values), cpu_checksum(job, flushed(values))
            assert exact != old
            text = text.replace(f"{exact:016x}", f"{old:016x}").replace(str(exact), str(old))
        return text

    with h5py.File(folder / "a.h5", "r+") as file:
        file.attrs["settings"] = swapped(file.attrs["settings"].decode())
    with h5py.File(folder / "a.checkpoint.h5", "r+") as file:
        released = json.loads(file["state"][()])
        del released["model"]["felt"]
        released["model"]["forcing"] = {"wind_x": f"{cpu_checksum(job, arrays[1]):016x}"}
        state = swapped(before := json.dumps(released))
        assert all(json.loads(state)[key] != json.loads(before)[key] for key in ("checksums", "settings", "model"))
        del file["state"], file.attrs[damage.SUMS]
        file["state"] = state


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("writer", ["this device", "the cpu", "an older gpu"])
@pytest.mark.slow
def test_a_checkpoint_with_subnormals_resumes_on_either_device(job, writer):
    devices = [job.domain, lambda *grid, **options: oh.Domain(*grid, comm=job.comm, device="cpu", **options)]
    writes, reads = devices if writer == "this device" else devices[::-1]
    with shared_folder(job) as folder:
        job.comm.bcast(job.rank or write_wind(folder / "wind.nc"))
        (first := basin(writes(grid(20, 4), dtype="float32"), folder)).run(1)
        arrays = [first.model.domain[name].gather() for name in ("dye", *first.model._oh_core.reloaded())]
        if writer == "an older gpu":
            job.comm.bcast(job.rank or as_a_gpu_once_wrote_them(job, folder, arrays))
        again = basin(reads(grid(20, 4), dtype="float32"), folder)
        assert again.run(2) and again.model.domain["dye"].checksum() == cpu_checksum(job, tails)
