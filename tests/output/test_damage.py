"""A damaged file gives the right bits or a message. What could hang runs in a process of its own."""

import shutil

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.output.test_claims import alone, files_in, heat
from tests.run.test_nbody import case_in, command
from tests.support import damage, launch
from tests.support.checks import grid
from tests.support.folders import shared_folder


def overwrite(path, start, data):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(data)


def zero_an_entry(path, name, index):
    with h5py.File(path, locking=False) as file:
        start = file[name].id.get_offset() + 8 * np.ravel_multi_index(index, file[name].shape)
    overwrite(path, start, bytes(8))


@pytest.mark.slow
def test_any_damaged_block_gives_the_right_bits_or_a_message():
    lines = launch.succeed("-m", "tests.support.damage", 4096, timeout=600).stdout.splitlines()
    assert len(lines) == 6 and all("refused" in line and "WRONG" not in line for line in lines)


@pytest.mark.slow
def test_a_zeroed_heap_does_not_hang_a_resume_from_the_release(tmp_path):
    folder = shutil.copytree(damage.RELEASED, tmp_path / "1")
    overwrite(folder / "flood.checkpoint.h5", 4096, bytes(4096))
    overwrite(folder / "sea.h5", (folder / "sea.h5").read_bytes().index(b"GCOL") + 64, bytes(512))
    for case, name in (("flood", "flood.checkpoint.h5"), ("sea", "sea.h5")):
        result = launch.run("-m", "oceanhalo", "run", folder / f"{case}.toml", "--resume", timeout=60)
        launch.assert_one_message(result, f"{name} is damaged", "Put back a copy")


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("mpi_io", [True, False])
@pytest.mark.slow
def test_damaged_numbers_are_found_before_the_model_is_changed(job, mpi_io):
    job.patch.setenv("OCEANHALO_NO_MPI_IO", str(int(not mpi_io)))
    places = [("a.h5", "T", (1, 3, 7)), ("a.h5", "gauges/T", (2, 0)), ("a.checkpoint.h5", "fields/T", (3, 7))]
    for name, array, index in places:
        with shared_folder(job) as folder:
            heat(job.domain(grid(8, 4)), folder, 2.0).run(2)
            job.comm.bcast(job.rank or zero_an_entry(folder / name, array, index))
            again, left = heat(job.domain(grid(8, 4)), folder, 2.0, resume=True), files_in(folder)
            with pytest.raises(oh.Error, match=f"{name} is damaged.* delete"):
                again.run(3)
            assert files_in(folder) == left
            job.comm.Barrier()
            job.comm.bcast(job.rank or (folder / "a.checkpoint.h5").unlink())
            assert again.run(3)
            found = oh.inspect(folder / "a.h5")
            assert (found["frames"], found["fields"]["T"]["min"]) == (4, 2)


def test_one_wrong_digit_in_a_checkpoints_clock_is_found(tmp_path):
    alone(tmp_path, 1.0).run(2)
    path = tmp_path / "a.checkpoint.h5"
    overwrite(path, path.read_bytes().index(b'"steps": 16'), b'"steps": 17')
    with pytest.raises(oh.Error, match=r"checkpoint\.h5 is damaged"):
        alone(tmp_path, 1.0, resume=True).run(3)


def test_an_nbody_run_names_the_damaged_file_and_goes_on_without_its_summary(tmp_path, capsys):
    run = ("run", case_in(tmp_path), "--set", "run.steps=3", "--resume")
    command(*run, "--walltime", 1e-3)
    whole = (checkpoint := tmp_path / "universe.checkpoint.h5").read_bytes()
    zero_an_entry(checkpoint, "Measured/power", (0, 1))
    with pytest.raises(oh.Error, match=r"checkpoint\.h5 is damaged.*delete it"):
        command(*run)
    checkpoint.write_bytes(whole)
    overwrite(tmp_path / "universe.h5", 512, bytes(4096))
    with pytest.raises(oh.Error, match=r"universe\.h5 .*Delete it, and --resume"):
        command(*run)
    (tmp_path / "universe.h5").unlink()
    command(*run, "--walltime", 1e-3)
    assert "universe.h5 is gone" in (said := capsys.readouterr().err) and "damaged" not in said
    zero_an_entry(tmp_path / "universe_000.h5", "PartType1/ParticleIDs", (1000,))
    command(*run)
    assert "universe_000.h5 is damaged" in capsys.readouterr().err
    assert oh.inspect(tmp_path / "universe.h5")["finished"]
