import h5py
import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.comm import parallel_file
from oceanhalo.cosmology.api import restore_snapshot, write_snapshot
from tests.support.checks import on
from tests.support.folders import shared_folder
from tests.support.universes import apart, box, lattice, universe


def started(shape=None, a=0.5, **options):
    model = universe(oh.Domain(shape or box(8), **options))
    model.start(a, seed=7)
    return model


@pytest.mark.parametrize("shape", [box(8), box(8, 6, 4, lower=-5.0)])
@pytest.mark.slow
def test_yt_loads_a_snapshot_with_the_right_units(tmp_path, shape):
    import yt

    write_snapshot(model := started(shape, dtype="float32"), tmp_path / "snapshot.hdf5")
    lengths = [axis.length for axis in shape.axes.values()]
    sides = {"bounding_box": [[0, 1000 * length] for length in lengths]} if len(set(lengths)) > 1 else {}
    everything = (data := yt.load(tmp_path / "snapshot.hdf5", **sides)).all_data()
    order = np.argsort(everything["PartType1", "ParticleIDs"].d)
    assert (data.current_redshift, data.omega_matter, data.hubble_constant) == (1, 0.3, 0.7)
    np.testing.assert_allclose(data.domain_width.to("Mpccm/h").d, lengths)
    places = everything["PartType1", "particle_position"][order].to("Mpccm/h").d + shape.x.bounds[0]
    np.testing.assert_allclose(places, model.positions(), atol=1e-5)
    np.testing.assert_allclose(
        everything["PartType1", "particle_velocity"][order].to("km/s").d, model.velocities(), 1e-6
    )
    density = everything["PartType1", "particle_mass"].sum() / data.domain_width.to("cm").prod()
    assert float(density / data.cosmology.critical_density(0)) == pytest.approx(0.3 * 2**3, rel=1e-3)


def test_the_files_attributes_alone_give_the_velocity_of_a_growing_wave(tmp_path):
    model = universe(oh.Domain(shape := box(16, 4, 4)), 1.0)
    model.start(0.2, delta=lambda x: np.cos(2 * np.pi * x / 64))
    write_snapshot(model, tmp_path / "wave.h5")
    with h5py.File(tmp_path / "wave.h5") as file:
        header, group = dict(file["Header"].attrs), file["PartType1"]
        a, h, order = header["Time"], header["HubbleParam"], np.argsort(group["ParticleIDs"])
        cgs = lambda d: d[()][order] * d.attrs["to_cgs"] * a ** d.attrs["a_scaling"] * h ** d.attrs["h_scaling"]
        megaparsec, speeds = 3.085677581e24, cgs(group["Velocities"])
        moved = apart(cgs(group["Coordinates"]) / a * h / megaparsec, lattice(shape), shape) / h
    np.testing.assert_allclose(speeds / 1e5, a * 100 * h * a**-1.5 * moved, atol=1e-6)


@pytest.mark.parametrize(("mesh", "mpi_io"), [on(2, 1, True), on(2, 2, False)])
@pytest.mark.backends("cpu", "nccl", also_real="staged")
@pytest.mark.slow
def test_a_run_goes_on_from_a_snapshot_on_another_layout(job, mesh, mpi_io):
    job.patch.setenv("OCEANHALO_NO_MPI_IO", str(int(not mpi_io)))
    job.patch.setattr(parallel_file, "_RUN_ENTRIES", 100)
    first, second = (
        universe(job.domain(box(9, 8, 10), layout=each, dtype="float32"), mesh=mesh) for each in ("2x1", "1x1x2")
    )
    first.start(0.25, seed=7), first.advance(0.5)
    first.particles.add([[1.0, 2.0, 3.0]], attributes={"tag": 5})
    with shared_folder(job) as folder:
        write_snapshot(first, folder / "a.h5")
        restore_snapshot(second, folder / "a.h5")
        write_snapshot(second, folder / "b.h5", restart=False)
        assert oh.first_difference(folder / "a.h5", folder / "b.h5") is None
    assert (second.a, second.steps, second.particles.checksum()) == (0.5, 1, first.particles.checksum())
    first.advance(1.0, 2), second.advance(1.0, 2)
    assert job.backend.startswith("real") or first.particles.checksum() == second.particles.checksum()


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
def test_all_particles_in_one_tile_step_write_and_restart(job):
    first, second = (universe(job.domain(box(8), layout="2x2")) for _ in range(2))
    first.start(0.5, delta=0.0)
    for name, column in zip(("px", "py"), first.particles.local_positions().T, strict=False):
        first.particles[name][...] = job.device(6 - column * 0.9)
    first.particles.move(1.0, x="px", y="py")
    first.advance(0.501)
    assert first.particles.local_count == 512 * (job.rank == 0)
    with shared_folder(job) as folder:
        write_snapshot(first, folder / "a.h5")
        restore_snapshot(second, folder / "a.h5")
    ids = second.particles.gather("id")
    assert job.rank or ids.tolist() == list(range(512))
    assert second.particles.checksum() == first.particles.checksum()


def test_inspect_diff_and_plot_know_a_snapshot(tmp_path):
    model = started()
    write_snapshot(model, first := tmp_path / "a.h5")
    found = oh.inspect(first)
    assert (found["particles"], found["redshift"], found["box"], found["restart"]) == (512, 1, [32, 32, 32], True)
    assert found["fields"]["Coordinates"]["max"] == pytest.approx(1000 * model.positions().max())
    with h5py.File(first) as file:
        np.testing.assert_allclose(file["Measured/density"][0], model.density().gather()[0], rtol=1e-6)
        np.testing.assert_array_equal(file["Measured/power"][0], model.power_spectrum().power)
    model.particles["px"][model.particles["id"] == 77] += 1
    write_snapshot(model, tmp_path / "b.h5")
    assert "Velocities differ for 1 particle(s), first for ID 77" in oh.first_difference(first, tmp_path / "b.h5")
    for field in ("density", "power"):
        assert oh.plot(first, field=field).read_bytes().startswith(b"\x89PNG")


def test_a_snapshot_that_does_not_fit_or_is_damaged_is_refused(tmp_path):
    model, path = started(), tmp_path / "a.h5"
    write_snapshot(model, path, restart=False)
    with pytest.raises(oh.Error, match="exists"):
        write_snapshot(model, path)
    with pytest.raises(oh.Error, match="no exact state"):
        restore_snapshot(model, path)
    write_snapshot(model, path, overwrite=True)
    for other, phrase in ((started(box(8, spacing=5.0)), "the grid's x"), (started(dtype="float32"), "dtype")):
        with pytest.raises(oh.Error, match=f"cannot resume: {phrase}"):
            restore_snapshot(other, path)
    for name, value in (("Restart/px", 1.0), ("Restart/x", -1)):
        with h5py.File(path, "r+") as file:
            file[name][3] = value
        with pytest.raises(oh.Error, match="damaged"):
            restore_snapshot(model, path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(oh.Error, match="format version 2"):
        oh.inspect(path)
