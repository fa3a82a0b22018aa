"""Models whose walls are functions: they get the clock's time, and a resumed run must have the same."""

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid
from tests.support.folders import shared_folder


def laplacian(T):
    return oh.derivative(oh.derivative(T, "x"), "x") + oh.derivative(oh.derivative(T, "y"), "y")


def heated(domain, kind, wall=lambda y, time: y * y + 2 * time):
    """T = y^2 + 2 t solves the discrete equation. It lies on faces, which take a wall's value as it is."""
    sides = {"y": oh.Value(lambda y, time: y * y + 2 * time), "x": oh.Value(wall)}
    domain.field("T", lambda y: y * y, stagger="xy", walls=sides)
    whole = lambda T, dt: {"T": T + dt * laplacian(T)}
    steps = {"stencil": whole, "python": lambda dt, time: domain.apply(whole, dt=dt, time=time)}
    if kind in steps:
        return oh.Model(domain, step=steps[kind])
    return oh.Model(domain, lambda T: {"T": laplacian(T)}, stepper=kind)


KINDS = ["euler", "rk3", "ab3", "stencil", "python"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_evaluation_has_the_walls_of_its_time(kind):
    whole, parts = (heated(oh.Domain(grid(6, 5), device="cpu"), kind) for _ in range(2))
    whole.advance(0.02, 13)
    for steps in (1, 5, 7):
        parts.advance(0.02, steps)
    T = whole.domain["T"]
    np.testing.assert_allclose(T.gather(), whole.domain.grid.y.faces[:, None] ** 2 + np.full(7, 0.52), atol=1e-13)
    assert T.checksum() == parts.domain["T"].checksum()


def test_the_walls_follow_a_clock_that_is_set():
    model = heated(oh.Domain(grid(6, 5), device="cpu"), "euler")
    model.time = 4.0
    assert model.domain["T"].gather()[0, 0] == 8


def test_means_are_taken_with_the_walls_of_each_time(tmp_path):
    output = oh.Output(tmp_path / "a.h5", every=0.1, mean=True)
    oh.Simulation(heated(oh.Domain(grid(6, 5), device="cpu"), "euler"), dt=0.02, output=output).run(0.2)
    with h5py.File(output.path) as file:
        np.testing.assert_allclose(file["T"][:, 0, 3], [0, 0.1, 0.3], atol=1e-15)


def simulation(model, path):
    return oh.Simulation(model, dt=0.02, output=oh.Output(path, every=0.05, resume=True), progress=False)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("kind", ["ab3", "stencil"])
@pytest.mark.slow
def test_a_run_resumes_with_the_same_bits(job, kind):
    def run(name, layout, until):
        model = heated(job.domain(grid(6, 5), layout=layout), kind, lambda y, time: np.sin(y + 9 * time))
        simulation(model, folder / name).run(until)

    with shared_folder(job) as folder:
        run("whole.h5", "2x1", 0.2)
        run("broken.h5", "1x2", 0.1)
        run("broken.h5", "2x1", 0.2)
        assert oh.first_difference(folder / "whole.h5", folder / "broken.h5") is None
        with h5py.File(folder / "broken.h5", locking=False) as file:
            assert file["T"][:, 0, 3].tolist() == (2 * file["time"][:]).tolist()


@pytest.mark.parametrize(
    ("first", "same", "changed", "phrase"),
    [
        (lambda y: y, lambda y: 1 * y, lambda y: 1.001 * y, "the walls of T is"),
        (lambda y: y, lambda y: y, 0.0, "the walls of T is"),
        (lambda time: time, lambda time: min(time, 0.12), lambda time: time * (time > 0.05), "low x wall of T up to"),
        (lambda time: 0.0, lambda time: 0.0, lambda time: np.sin(20 * np.pi * time) ** 2, "low x wall of T up to"),
    ],
)
def test_a_wall_may_be_written_anew_but_not_change(tmp_path, first, same, changed, phrase):
    def run(wall, until):
        return simulation(heated(oh.Domain(grid(6, 5), device="cpu"), "euler", wall), tmp_path / "a.h5").run(until)

    run(first, 0.1)
    with pytest.raises(oh.Error, match=phrase):
        run(changed, 0.2)
    assert run(same, 0.2)


def test_the_walls_of_a_constant_field_are_compared_too(tmp_path):
    def run(beyond, until):
        domain = oh.Domain(grid(4), device="cpu")
        domain.field("q"), domain.field("k", walls={"x": oh.Value(beyond)}, constant=True)
        simulation(oh.Model(domain, lambda k: {"q": k.at(x=1)}), tmp_path / "a.h5").run(until)

    run(1.0, 0.1)
    with pytest.raises(oh.Error, match="the walls of k"):
        run(2.0, 0.2)
