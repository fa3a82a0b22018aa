"""Ctrl-C stops at a whole step, and carrying on gives the unbroken run's bits."""

import itertools
import math
import signal

import numpy as np
import pytest
import xarray as xr

import oceanhalo as oh
from oceanhalo import interrupts
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.particles.core import ParticlesCore
from tests.support import launch

GRID = oh.Grid(x=oh.Axis(24, bounds=(0, 24e3)), y=oh.Axis(12, bounds=(0, 12e3)))


@pytest.fixture(autouse=True)
def pythons_own_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def press(monkeypatch, passes, times=1):
    """Ctrl-C between the kernels of this pass of steps and the swap of its buffers."""
    run, count = Pass.run, itertools.count(1)

    def pressed(self, addresses):
        run(self, addresses)
        if self._stages and not self._stages[0].kernel.name.startswith("_") and next(count) == passes:
            for _ in range(times):
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Pass, "run", pressed)


def wind_maps(folder, hole=False):
    stress = np.linspace(0, 1, 30)[:, None, None] * np.ones((30, 2, 2))
    stress[5] *= math.nan if hole else 1
    axes = {"time": 23.0 * np.arange(30), "y": [0, 12e3], "x": [0, 24e3]}
    xr.Dataset({"tau": (tuple(axes), stress)}, axes).to_netcdf(folder / "wind.nc", engine="h5netcdf")
    return oh.read_forcing(folder / "wind.nc")


def sea(kind="ab3", wind=None):
    domain = oh.Domain(GRID, device="cpu", steps_per_exchange=2)
    options = {"bed": -100.0, "wind_stress": wind and (wind, 0.0)}
    model = oh.Inundation(domain, **options) if kind == "flood" else oh.ShallowWater(domain, stepper=kind, **options)
    model.set(eta=lambda x: np.exp(-(((x - 1e4) / 3e3) ** 2)))
    return model


def state(model):
    return model.time, model.steps, {name: field.checksum() for name, field in model.state.items()}


@pytest.mark.parametrize("passes", [1, 2, 7])
@pytest.mark.parametrize(("kind", "wind"), [("ab3", ""), ("ab3", "function"), ("rk3", ""), ("rk3", "maps")])
@pytest.mark.slow
def test_advance_stops_at_a_whole_step(monkeypatch, tmp_path, kind, wind, passes):
    forcing = wind_maps(tmp_path) if wind == "maps" else (lambda time: time / 600) if wind else None
    whole, broken = sea(kind, forcing), sea(kind, forcing)
    whole.advance(5.0, 60)
    press(monkeypatch, passes)
    with pytest.raises(KeyboardInterrupt):
        broken.advance(5.0, 60)
    assert 0 < broken.steps <= 2 * passes + 1
    broken.advance(5.0, 60 - broken.steps)
    assert state(broken) == state(whole)


@pytest.mark.parametrize("passes", [1, 3, 6, 7, 8, 9, 12])
@pytest.mark.parametrize("with_output", [False, True])
@pytest.mark.slow
def test_a_run_carries_on_after_one_press_or_two(monkeypatch, tmp_path, passes, with_output):
    """With output the first press only asks for a stop, so the one that raises is a second."""

    def simulation(name):
        output = oh.Output(tmp_path / name, every=40.0, mean=passes % 2 == 0, gauges={"pier": (5e3, 5e3)})
        run = oh.Simulation(sea(), cfl_every=4, output=output if with_output else None, progress=False)
        calls = []
        run.every(lambda run: calls.append(run.model.steps), steps=6)
        return run, calls

    (whole, expected), (broken, calls) = simulation("whole.h5"), simulation("broken.h5")
    whole.run(300.0)
    with monkeypatch.context() as patch:
        press(patch, passes)
        if with_output:
            patch.setattr(broken._oh_stopper, "_note", signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            broken.run(300.0)
    assert broken.model.time < 300
    broken.run(300.0)
    assert (state(broken.model), calls) == (state(whole.model), expected)
    if with_output:
        assert oh.first_difference(tmp_path / "whole.h5", tmp_path / "broken.h5") is None


def test_apply_says_how_many_steps_it_took(monkeypatch):
    domain = oh.Domain(GRID, device="cpu", steps_per_exchange=2)
    T = domain.field("T")
    press(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt) as raised:
        domain.apply(lambda T: {"T": T.at(x=1) + 1}, steps=100)
    assert "after 6 of its 100 steps" in raised.value.__notes__[0] and (T.min(), T.max()) == (6, 6)


def test_the_users_own_handler_is_called_and_need_not_stop_anything(monkeypatch):
    model, heard = sea(), []
    before = signal.signal(signal.SIGINT, lambda *_: heard.append(model._oh_core.context.steps))
    press(monkeypatch, 3)
    model.advance(5.0, 40)
    assert signal.signal(signal.SIGINT, before) is not before
    assert len(heard) == 1 and model.steps == 40


def test_a_press_that_insists_gets_through_and_the_torn_state_is_refused(monkeypatch):
    model = sea()
    monkeypatch.setattr(interrupts, "_INSIST_SECONDS", -1)
    press(monkeypatch, 3, times=2)
    with pytest.raises(KeyboardInterrupt):
        model.advance(5.0, 40)
    for go_on in (lambda: model.advance(5.0), lambda: oh.Simulation(model).run(model.time)):
        with pytest.raises(oh.Error, match=r"left eta.* in the middle of a step"):
            go_on()
    model.set(eta=0.5, u=0.0, v=0.0)
    model.advance(5.0, 4)
    assert model.eta.min() == model.eta.max() == 0.5


def test_a_bad_map_in_mid_run_leaves_the_clock_with_the_fields(tmp_path):
    broken = sea(wind=wind_maps(tmp_path, hole=True))
    with pytest.raises(oh.Error, match="115 s"):
        broken.advance(5.0, 60)
    whole = sea(wind=wind_maps(tmp_path))
    whole.advance(5.0, 19)
    assert state(broken) == state(whole)


def test_the_particle_mesh_stops_at_a_whole_step(monkeypatch):
    def universe():
        box = oh.Grid(**{name: oh.Axis(8, bounds=(0.0, 64.0), periodic=True) for name in "xyz"})
        cosmology = oh.Cosmology(omega_m=0.3, omega_b=0.05, h=0.7, n_s=0.96, sigma8=0.8)
        model = oh.ParticleMesh(oh.Domain(box, device="cpu"), cosmology)
        model.start(a=0.125, seed=7)
        return model

    whole, broken = universe(), universe()
    whole.advance(1.0, 7)
    with monkeypatch.context() as patch:
        sort = ParticlesCore.sort
        patch.setattr(ParticlesCore, "sort", lambda self: (signal.raise_signal(signal.SIGINT), sort(self)))
        with pytest.raises(KeyboardInterrupt):
            broken.advance(1.0, 7)
    assert 0 < broken.steps < 7
    broken.advance(1.0, 7 - broken.steps)
    assert broken.particles.checksum() == whole.particles.checksum()


RANKS = """
import os, signal, numpy as np, oceanhalo as oh
signal.signal(signal.SIGINT, signal.default_int_handler)
def build(pressing):
    domain = oh.Domain(oh.Grid(x=oh.Axis(48, periodic=True)))
    domain.field("T", lambda x: np.sin(x))
    def rate(time):
        if time == 5.0 and pressing and domain.rank == 1:
            signal.raise_signal(pressing.pop())
        return 0.1
    return oh.Model(domain, lambda T, rate: {"T": rate * (T.at(x=1) - T)}, scalars={"rate": rate})
whole, broken = build([]), build([signal.SIGINT])
"""


@pytest.mark.slow
def test_all_ranks_of_a_run_stop_at_the_same_step():
    body = """
oh.Simulation(whole, dt=0.25).run(100.0)
run = oh.Simulation(broken, dt=0.25)
try:
    run.run(100.0)
except KeyboardInterrupt:
    os.write(1, f"stopped at {broken.steps}\\n".encode())
run.run(100.0)
assert broken.state["T"].checksum() == whole.state["T"].checksum()
"""
    lines = launch.succeed("-c", RANKS + body, ranks=3).stdout.splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1 and 20 < int(lines[0].split()[-1]) < 400


@pytest.mark.slow
def test_an_interrupted_advance_ends_a_job_of_several_ranks_though_it_is_caught():
    body = "try: broken.advance(0.25, 400)\nexcept KeyboardInterrupt: print('went on')\nbroken.advance(0.25)"
    result = launch.run("-c", RANKS + body, ranks=2)
    assert result.returncode != 0 and "went on" not in result.stdout
    assert "leaves the ranks at different steps" in result.stderr
