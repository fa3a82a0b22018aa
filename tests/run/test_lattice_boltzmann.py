"""The gallery's lattice Boltzmann model: against Poiseuille flow, killed and resumed, and in the benchmark."""

import json
import runpy
import subprocess
import sys
import time
import types

import numpy as np
import pytest
from PIL import Image

import oceanhalo as oh
from oceanhalo.output import checkpoint
from tests.support import launch
from tests.support.checks import layouts

EXAMPLE = launch.ROOT / "examples/lattice_boltzmann.py"


def example():
    return types.SimpleNamespace(**runpy.run_path(EXAMPLE))


def channel_grid(length, width):
    return oh.Grid(x=oh.Axis(length, periodic=True), y=oh.Axis(width))


def test_an_empty_channel_has_poiseuilles_parabola():
    """At this tau, bounce-back puts the wall exactly halfway between two cells."""
    it, tau, force, width = example(), 0.5 + np.sqrt(3 / 16), 1e-6, 16
    model = it.channel(oh.Domain(channel_grid(4, width), device="cpu"), radius=0, tau=tau, force=force)
    oh.Simulation(model, progress=False).run(until=5000)
    y, viscosity = np.arange(width)[:, None] + 0.5, (tau - 0.5) / 3
    speed = model.domain.derived(it.speed, f=model.scalars["f"]).gather() + force / 2  # as in the middle of the push
    np.testing.assert_allclose(speed, force / (2 * viscosity) * y * (width - y) * np.ones(4), rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("layout", layouts("2x2"))
@pytest.mark.backends("cpu", "staged", also_real="cuda-aware")
def test_the_flow_past_the_cylinder_keeps_its_mass_and_its_bits(job, layout):
    cells = channel_grid(40, 16)
    models = [example().channel(each, radius=0.2) for each in (job.alone(cells), job.domain(cells, layout=layout))]
    for model in models:
        model.advance(1.0, 20)
    assert len({tuple(field.checksum() for field in model.state.values()) for model in models}) == 1
    assert sum(field.sum() for field in models[1].state.values()) == pytest.approx(40 * 16, rel=1e-14)


def kill_after(folder, step, ranks):
    """SIGKILL the example once it has a checkpoint at this step or later. Returns the step of the one left."""
    path, command = folder / "lattice_boltzmann.checkpoint.h5", [*launch.launcher_for(ranks), sys.executable, EXAMPLE]
    job = subprocess.Popen(command, env=launch.environment(), cwd=folder, stdin=subprocess.DEVNULL)
    while job.poll() is None and not (path.exists() and checkpoint.read_state(path)["time"] >= step):
        time.sleep(0.005)
    assert job.poll() is None
    launch.stop(job)
    return checkpoint.read_state(path)["time"]


@pytest.mark.slow
def test_killed_twice_and_resumed_on_other_ranks_it_has_the_unbroken_runs_bits(tmp_path):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    whole.mkdir(), killed.mkdir()
    launch.succeed(EXAMPLE, cwd=whole)
    last = kill_after(killed, kill_after(killed, 1000, ranks=2) + 1000, ranks=1)
    assert last < 12000
    assert f"resuming from time {last:g} s" in launch.succeed(EXAMPLE, ranks=3, cwd=killed).stderr
    assert oh.first_difference(whole / "lattice_boltzmann.h5", killed / "lattice_boltzmann.h5") is None
    assert oh.inspect(killed / "lattice_boltzmann.h5")["frames"] == 5
    assert np.ptp(Image.open(killed / "lattice_boltzmann.png")) > 0


@pytest.mark.slow
def test_the_benchmark_takes_it(tmp_path):
    flags = ("-m", "oceanhalo", "bench", "--model", f"{EXAMPLE}:channel", "--grid", "64x32", "--seconds", 0, "--json")
    for ranks in (1, 2):
        launch.succeed(*flags, tmp_path / f"{ranks}.json", ranks=ranks)
    one, two = (json.loads((tmp_path / f"{ranks}.json").read_text()) for ranks in (1, 2))
    assert one["checksum"] == two["checksum"] and one["steps_per_exchange"] > 1
