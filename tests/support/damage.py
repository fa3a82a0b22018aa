"""Damage each block of each file in turn, and resume or restore: python -m tests.support.damage [BYTES [NAME ...]]

It is a program of its own because a hang inside HDF5 is deaf to signals.
"""

import collections
import faulthandler
import os
import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

import oceanhalo as oh
from oceanhalo.applications import read_experiment
from oceanhalo.run import inputs
from oceanhalo.run.experiment import Request
from tests.support import launch

RELEASED = launch.ROOT / "tests/released/1"
_MOST_SECONDS = 120


def spoilt(data, size):
    """Each block zeroed, garbled, and cut off with all after it."""
    choose = np.random.default_rng(7)
    for start in range(0, len(data), size):
        head, length, tail = data[:start], len(data[start : start + size]), data[start + size :]
        yield f"zeros at {start}", head + bytes(length) + tail
        yield f"noise at {start}", head + choose.bytes(length) + tail
        yield f"a cut at {start}", head


def contents(path, skipped=()):
    found = {}

    def keep(name, member):
        if isinstance(member, h5py.Dataset):
            values = member[()][skipped.get(name, 0) :] if skipped else member[()]
            found[name] = repr(values.tolist()), sorted(member.attrs)

    with h5py.File(path, locking=False) as file:
        file.visititems(keep)
    return found


def sea(folder, until=20):
    experiment = read_experiment(folder / "sea.toml", [f"run.until={until}"])
    domain = oh.Domain(inputs.grid_of(experiment.case), device="cpu")
    simulation = experiment.simulation(domain, Request(folder, resume=True))
    simulation.run(until)
    return [field.checksum() for field in simulation.model.state.values()]


def resumed(folder):
    """To its present end, which keeps the file, and then further, which copies it."""
    sea(folder)
    return sea(folder, 30), contents(folder / "sea.h5"), (folder / "sea.gauges.csv").read_text()


def resumed_from_release(folder):
    """The frames and gauges that the release wrote have no checksum, so only what is computed from there is known."""
    sea(folder)
    state = sea(folder, 30)
    old = dict.fromkeys(("eta", "u", "v", "step", "volume", "energy"), 3) | {"bed": 8}
    return state, contents(folder / "sea.h5", old | {f"gauges/{name}": 21 for name in ("time", "eta", "u", "v")})


def universe():
    box = oh.Grid(**{name: oh.Axis(8, bounds=(0.0, 64.0), periodic=True) for name in "xyz"})
    cosmology = oh.Cosmology(omega_m=0.3, omega_b=0.05, h=0.7, n_s=0.96, sigma8=0.8)
    return oh.ParticleMesh(oh.Domain(box, device="cpu"), cosmology)


def restored(folder):
    oh.restore_snapshot(model := universe(), folder / "snapshot.h5")
    return model.a, model.steps, model.particles.checksum()


def sweep(source, name, action, size):
    """How many times it was right, and how many refused with the remedy. All else is WRONG."""
    outcomes, folder = collections.Counter(), source.with_name("trial")

    def attempt(data):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(source, folder)
        (folder / name).write_bytes(data)
        faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True)
        try:
            oh.inspect(folder / name)
        except oh.Error as error:
            assert name in str(error)
        return action(folder)

    expected = attempt(whole := (source / name).read_bytes())
    for what, data in spoilt(whole, size):
        print(source.name, name, what, file=sys.stderr, flush=True)
        try:
            outcomes["right" if attempt(data) == expected else f"WRONG with {what}"] += 1
        except oh.Error as error:
            helpful = name in str(error) and ("copy of it" in str(error) or "run again" in str(error))
            outcomes["refused" if helpful else f"WRONG with {what}: {error}"] += 1
    return outcomes


def main(scratch, size, names):
    old, new = shutil.copytree(RELEASED, scratch / "old"), scratch / "new"
    new.mkdir()
    shutil.copy(old / "sea.toml", new)
    sea(new)
    oh.restore_snapshot(model := universe(), old / "snapshot.h5")
    oh.write_snapshot(model, new / "snapshot.h5")
    for source, resume in ((new, resumed), (old, resumed_from_release)):
        for name, action in {"sea.checkpoint.h5": resume, "sea.h5": resume, "snapshot.h5": restored}.items():
            if not names or f"{source.name}/{name}" in names:
                print(f"{source.name}/{name}", dict(sweep(source, name, action, size)), flush=True)


if __name__ == "__main__":
    os.environ["OCEANHALO_SERIAL"] = os.environ["OCEANHALO_QUIET"] = "1"
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as own:
        main(Path(own), int((*sys.argv, 512)[1]), sys.argv[2:])
