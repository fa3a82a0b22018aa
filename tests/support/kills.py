"""SIGKILL a job at seeded moments, and check what is left: python -m tests.support.kills [KILLS]"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray

import oceanhalo as oh
from tests.support import launch

# A frame every 3 steps or so, and a checkpoint every 10: most of the time goes to writing.
FLAGS = ("--resume", "--set", "output.every=20", "--set", "output.checkpoint_every=60", "--set", "run.until=600")
FLAGS += ("--set", "output.gauges={a=[4e5, 2e5], b=[6e5, 3e5]}", "--set", "output.gauge_every=5")


def command(folder, name):
    return (
        "-m",
        "oceanhalo",
        "run",
        launch.ROOT / "examples/hump.toml",
        *FLAGS,
        "--set",
        f"output.path={folder / name}",
    )


def kill_and_resume(folder, kills):
    """Returns how many frames each kill left. Each killed job is resumed by the next, on another number of ranks."""
    launch.succeed(*command(folder, "whole.h5"))
    whole, path, choose, left = xarray.load_dataset(folder / "whole.h5"), folder / "killed.h5", random.Random(7), []
    while len(left) < kills:
        ranks = choose.choice((1, 2))
        arguments = [launch.mpirun(), "-n", str(ranks), sys.executable, *map(str, command(folder, path.name))]
        before = _stamp(folder)
        job = subprocess.Popen(arguments, env=launch.environment(), stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while _stamp(folder) == before and job.poll() is None:  # until it first writes
            time.sleep(0.001)
        time.sleep(choose.uniform(0, 0.3) * choose.random())
        finished = job.poll()
        launch.stop(job)
        assert finished in (None, 0)
        if finished is None:
            left.append(_check(path, whole))
        if finished is not None or left[-1] == len(whole.time) or len(left) == kills:
            launch.succeed(*command(folder, path.name))
            assert oh.first_difference(folder / "whole.h5", path) is None
            assert (folder / "killed.gauges.csv").read_bytes() == (folder / "whole.gauges.csv").read_bytes()
            for each in folder.glob("killed*"):
                each.unlink()
    return left


def _stamp(folder):
    try:
        return {path.name: path.stat().st_mtime_ns for path in folder.glob("killed*")}
    except FileNotFoundError:
        return None


def _check(path, whole):
    if not path.exists():
        return 0
    with xarray.open_dataset(path) as data:
        count = int(np.isfinite(data.time).sum())
        assert data.isel(time=slice(count)).equals(whole.isel(time=slice(count)))
        assert data.time[count:].isnull().all() and data.eta[count + 1 :].isnull().all()
    return count


if __name__ == "__main__":
    os.environ["OCEANHALO_SERIAL"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        print("Nothing was lost. Frames after each kill:", kill_and_resume(Path(scratch), int((*sys.argv, 50)[1])))
