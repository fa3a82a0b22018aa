"""A real network goes down under a run. The job ends with a message, and resumes to the same bits."""

import subprocess
import time

import h5py
import psutil
import pytest

import oceanhalo as oh
from tests.support import launch, namespace

pytestmark = pytest.mark.slow

RUN = ("run", launch.ROOT / "examples/hump.toml", "--resume", "--set", "run.until=1500")
# Once there is a checkpoint, rank 1 stays at the chosen place until the test has cut the link.
HELD = """
import threading, time
from pathlib import Path
from oceanhalo.cli.main import main
from oceanhalo.comm import communicator, launcher, limits, parallel_file, transports, watchdog

folder = Path({folder!r})

def wait_for_the_cut():
    while not (folder / "down").exists():
        time.sleep(0.01)

def shorten_the_limits():
    wait_for_the_cut()
    limits.limits().end = limits.limits().exit = 0.3

def hold():
    if (folder / "cut.checkpoint.h5").exists() and launcher.rank() == 1:
        (folder / "held").touch()
        wait_for_the_cut()

def before(owner, name, when=lambda *_: True):
    plain = getattr(owner, name)
    setattr(owner, name, lambda *given, **more: (when(*given) and hold(), plain(*given, **more))[1])

def after(owner, name, when):
    plain = getattr(owner, name)
    setattr(owner, name, lambda *given, **more: (plain(*given, **more), when(*given) and hold())[0])

{place}
threading.Thread(target=shorten_the_limits, daemon=True).start()
main()
"""
IN_A_STEP = """lambda *given: "a run's step" in given"""
PLACES = {
    "a halo exchange": ("before(transports._HostChannel, 'post')", "in the exchange"),
    "a polled collective": (f"before(communicator.Communicator, 'allgather', {IN_A_STEP})", "in a run's step"),
    "a blocking collective": (f"after(watchdog.Watchdog, 'wait', {IN_A_STEP})", "in a run's step"),
    "MPI-IO": ("before(parallel_file.Part, 'pieces')", "in writing"),
    "a write through rank 0": ("before(parallel_file.Part, 'slabs')", "in writing"),
    "the exit": ("before(watchdog, '_leave')", "at its exit"),
}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken") / "whole.h5"
    launch.succeed("-m", "oceanhalo", *RUN, "--set", f"output.path={path}", ranks=2)
    return path


def last_state(output):
    """The bytes of each array in its checkpoint."""
    with h5py.File(output.with_suffix(".checkpoint.h5")) as file:
        file.visit((names := []).append)
        return {name: file[name][()].tobytes() for name in names if getattr(file[name], "ndim", 0) > 1}


def status_of(job, log):
    try:
        return job.wait(90)
    except subprocess.TimeoutExpired:
        pytest.fail(f"The job hung:\n{log.read_text()}")


@pytest.mark.parametrize("place", PLACES)
def test_the_job_ends_with_a_message_and_resumes_to_the_same_bits(place, unbroken, tmp_path):
    (hook, where), path, log = PLACES[place], tmp_path / "cut.h5", tmp_path / "log"
    run, code = (*RUN, "--set", f"output.path={path}"), HELD.format(folder=str(tmp_path), place=hook)
    env = {"OCEANHALO_NO_MPI_IO": int(place == "a write through rank 0")}
    with namespace.network() as network:
        with network.job("-c", code, *run, log=log, **env) as job:
            deadline = time.monotonic() + 90
            while not (tmp_path / "held").exists():
                assert job.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.01)
            processes = psutil.Process(job.pid).children(recursive=True)
            network.set_link("down")
            (tmp_path / "down").touch()
            assert status_of(job, log) != 0
        said = [line for line in log.read_text().splitlines() if "Ending the job" in line]
        assert said and all("the network" in line for line in said), log.read_text()
        assert any(where in line for line in said), log.read_text()
        alive = psutil.wait_procs(processes, timeout=1)[1]
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)

        network.set_link("up")
        with network.job("-m", "oceanhalo", *run, log=log) as job:
            assert status_of(job, log) == 0 and "resuming from time" in log.read_text(), log.read_text()
    assert oh.first_difference(unbroken, path) is None
    assert last_state(path) == last_state(unbroken) != {}
