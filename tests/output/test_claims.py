"""A job whose files were taken away stops, and leaves those of another job alone."""

import errno
import fcntl
import shutil

import pytest

import oceanhalo as oh
from oceanhalo.cosmology import experiments
from oceanhalo.output import hdf5
from tests.run.test_nbody import case_in, command
from tests.support.checks import grid
from tests.support.folders import shared_folder


def heat(domain, folder, value, **options):
    model = oh.Diffusion(domain)
    model.set(T=value)
    options = {"every": 1, "gauges": {"pier": (3, 2)}, "gauge_every": 1} | options
    return oh.Simulation(model, dt=0.125, output=oh.Output(folder / "a.h5", **options), progress=False)


def alone(folder, value, **options):
    return heat(oh.Domain(grid(8, 4), device="cpu"), folder, value, **options)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".lock"}


def refuse_locks(patch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    patch.setattr(fcntl, "flock", refuse)


def remove_locks(folder):
    for path in folder.glob(".*"):
        path.unlink()


def take_away(how, folder, other):
    """`other(folder, **options)` runs a second job. Returns what is in the folder then."""
    if how in ("folder removed", "folder moved"):
        shutil.rmtree(folder) if how == "folder removed" else folder.rename(folder.with_name("moved"))
        folder.mkdir()
        other(folder)
    elif how == "output removed":
        (folder / "a.h5").unlink()
    elif how == "copied over":  # which keeps the inode
        (elsewhere := folder.with_name("elsewhere")).mkdir()
        other(elsewhere)
        shutil.copyfile(elsewhere / "a.h5", folder / "a.h5")
    else:
        remove_locks(folder)
        other(folder, **{how: True})
    return {name: data for name, data in files_in(folder).items() if not name.endswith(".running")}


WAYS = ["folder removed", "folder moved", "output removed", "copied over", "overwrite", "resume"]


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize(("mpi_io", "locks"), [(True, True), (False, False)])
@pytest.mark.parametrize("next_write", [{}, {"gauges": None}, {"checkpoint_every": 0.25}])
@pytest.mark.slow
def test_a_job_that_loses_its_files_stops_on_all_ranks(job, mpi_io, locks, next_write):
    job.patch.setenv("OCEANHALO_NO_MPI_IO", str(int(not mpi_io)))
    if not locks:
        refuse_locks(job.patch)

    def other(folder, **options):
        heat(job.alone(grid(8, 4)), folder, 50.0, **next_write, **options).run(3)

    for how in WAYS:
        with shared_folder(job) as root:
            folder, left = root / "run", []
            folder.mkdir(exist_ok=True)

            def meanwhile(_, how=how, folder=folder, left=left):
                left.append(job.comm.bcast(None if job.rank else take_away(how, folder, other)))

            first = heat(job.domain(grid(8, 4)), folder, 1.0, **next_write)
            first.every(meanwhile, steps=13)
            with pytest.raises(oh.Error, match=r"a\.h5 was removed, moved or replaced during the run"):
                first.run(3)
            job.comm.Barrier()
            assert [files_in(folder)] == left, how


@pytest.mark.parametrize("how", WAYS)
def test_a_second_run_does_not_go_on_in_another_jobs_files(tmp_path, how):
    (folder := tmp_path / "run").mkdir()
    (first := alone(folder, 1.0)).run(2)
    until = 3 if how == "resume" else 2
    left = take_away(how, folder, lambda folder, **options: alone(folder, 50.0, **options).run(until))
    for _ in range(2):
        with pytest.raises(oh.Error, match="replaced since this Simulation last ran"):
            first.run(4)
    assert files_in(folder) == left


def test_a_second_run_minds_no_touch_and_gives_the_same_bytes(tmp_path):
    for name in ("once", "twice"):
        (tmp_path / name).mkdir()
    alone(tmp_path / "once", 1.0).run(4)
    (twice := alone(tmp_path / "twice", 1.0)).run(2)
    for path in (tmp_path / "twice").iterdir():
        path.touch()
    twice.run(4)
    for name in ("a.h5", "a.gauges.csv"):
        assert (tmp_path / "once" / name).read_bytes() == (tmp_path / "twice" / name).read_bytes()


@pytest.mark.parametrize("locks", [True, False])
def test_a_job_that_loses_its_lock_stops_and_leaves_the_next_ones(tmp_path, monkeypatch, locks):
    if not locks:
        refuse_locks(monkeypatch)
    lock = tmp_path / (".a.h5.lock" if locks else ".a.h5.running")
    first = alone(tmp_path, 1.0, checkpoint_every=1)
    first.every(lambda _: (remove_locks(tmp_path), lock.touch()), steps=13)
    with pytest.raises(oh.Error, match=rf"{lock.name}, was removed or replaced"):
        first.run(3)
    lock.unlink()
    assert alone(tmp_path, 1.0, resume=True).run(3)


def test_a_folder_replaced_while_a_checkpoint_is_written_keeps_the_other_jobs(tmp_path, monkeypatch):
    (folder := tmp_path / "run").mkdir()
    write, left = hdf5.write_quantity, []

    def interrupted(writer, path, *rest):
        if "checkpoint" in path.name:
            monkeypatch.undo()
            left.append(take_away("folder removed", folder, lambda folder: alone(folder, 50.0).run(2)))
        return write(writer, path, *rest)

    monkeypatch.setattr(hdf5, "write_quantity", interrupted)
    with pytest.raises(oh.Error, match="removed, moved or replaced"):
        alone(folder, 1.0).run(2)
    assert [files_in(folder)] == left


@pytest.mark.parametrize("how", ["folder removed", "overwrite", "output removed"])
def test_an_nbody_job_that_loses_its_files_stops(tmp_path, monkeypatch, how):
    flags, step, left = ("--set", "output.path=a.h5", "--set", "run.steps=3"), experiments.take_step, []

    def other(folder, overwrite=False):
        command(
            "run", case_in(folder), *flags, "--set", "initial.seed=8", "--walltime", 1e-3, *["--overwrite"] * overwrite
        )

    def interrupted(model, a):
        monkeypatch.undo()
        left.append(take_away(how, tmp_path / "run", other))
        step(model, a)

    monkeypatch.setattr(experiments, "take_step", interrupted)
    with pytest.raises(oh.Error, match="removed, moved or replaced"):
        command("run", case_in(tmp_path / "run"), *flags)
    assert [files_in(tmp_path / "run")] == left


@pytest.mark.parametrize("resume", [True, False])
def test_a_checkpoint_whose_output_is_gone_is_named_and_kept(tmp_path, resume):
    alone(tmp_path, 1.0).run(2)
    (tmp_path / "a.h5").rename(tmp_path / "moved.h5")
    left = files_in(tmp_path)
    with pytest.raises(oh.Error, match=r"a\.h5 is gone, .*a\.checkpoint\.h5 is there, with the state at time 2 s"):
        alone(tmp_path, 1.0, resume=resume).run(3)
    assert files_in(tmp_path) == left
    (tmp_path / "moved.h5").rename(tmp_path / "a.h5")
    (again := alone(tmp_path, 7.0, resume=True)).run(3)
    assert again.model.T.max() == 1


def test_a_job_does_not_go_on_in_an_older_copy_of_its_own_output(tmp_path):
    simulation, path, copy = alone(tmp_path, 1.0), tmp_path / "a.h5", tmp_path / "copy"
    simulation.every(lambda run: shutil.copyfile(*((path, copy) if run.model.steps == 12 else (copy, path))), steps=12)
    with pytest.raises(oh.Error, match="replaced during the run"):
        simulation.run(6)
    assert path.read_bytes() == copy.read_bytes()
