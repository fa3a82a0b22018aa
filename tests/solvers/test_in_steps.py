"""A solve as a part of a step."""

import json

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import launch
from tests.support.checks import assert_same_bits, grid, noise
from tests.support.folders import shared_folder


def grow(T):
    return {"T": 1.25 * T}


def test_implicit_steps_damp_a_wave_by_the_exact_factors():
    domain, steps = oh.Domain(grid(32, 20, periodic="x")), np.array([0.5, 2.0, 8.0])
    start = (T := domain.field("T", lambda x: np.sin(x * np.pi / 8))).gather()
    solver = oh.Elliptic(T, shift=domain.field("rate"))
    step = [grow, lambda dt: {"rate": 1 / dt}, solver.solving(lambda T, dt: -T / dt, tolerance=1e-12)]
    domain.apply(step, steps=3, dt=oh.per_step(steps))
    np.testing.assert_allclose(
        T.gather(), start * np.prod(1.25 / (1 + steps * 4 * np.sin(np.pi / 16) ** 2)), atol=1e-11
    )
    assert solver.result.iterations > 0


@pytest.mark.parametrize("stagger", ["", "x"])
def test_walls_have_each_steps_time(stagger):
    domain = oh.Domain(grid(20, 12))
    p = domain.field("p", stagger=stagger, walls={"x": (oh.Value(lambda time: time), oh.Gradient(lambda time: -time))})
    total, solver = domain.field("total", stagger=stagger), oh.Elliptic(p)
    shape = 1 - (domain.grid.x.faces if stagger else domain.grid.x.centres) * np.ones(p.shape)
    domain.apply([solver.solving(0), lambda total, p: {"total": total + p}], steps=3, time=oh.per_step([1, 2, 4]))
    np.testing.assert_allclose(total.gather(), 7 * shape, atol=1e-5)
    solver.solve(0, time=-3)
    np.testing.assert_allclose(p.gather(), -3 * shape, atol=1e-5)
    with pytest.raises(oh.Error, match="A wall of p is a function of time"):
        domain.apply(solver.solving(0))


def smoothing(domain, factor=-1.0):
    solver = oh.Elliptic(domain.field("T", noise(domain.grid.shape)), shift=1.0)
    return oh.Model(domain, step=[grow, solver.solving(lambda T, dt, time: factor * T + dt * time)])


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
def test_a_resumed_run_has_the_unbroken_runs_bits_and_needs_the_same_source(job):
    whole = smoothing(job.alone(grid(21, 17)))
    whole.advance(0.5, 6)
    with shared_folder(job) as folder:

        def run(until, *arguments):
            model, output = (
                smoothing(job.domain(grid(21, 17)), *arguments),
                oh.Output(folder / "a.h5", every=1.0, resume=True),
            )
            oh.Simulation(model, dt=0.5, output=output, progress=False).run(until)
            return model.domain["T"]

        run(1.0)
        with pytest.raises(oh.Error, match="cannot resume"):
            run(3.0, -2.0)
        assert_same_bits(run(3.0), whole.domain["T"].gather())


@pytest.mark.slow
def test_the_benchmark_has_one_checksum_on_any_layout(tmp_path):
    def record(ranks):
        flags = ("--model", "poisson", "--grid", "90x70", "--steps", 1, "--seconds", 0, "--json", tmp_path / "a.json")
        assert "iterations" in launch.succeed("-m", "oceanhalo", "bench", *flags, ranks=ranks).stdout
        return json.loads((tmp_path / "a.json").read_text())

    one, two = record(1), record(2)
    assert (one["checksum"], one["iterations"]) == (two["checksum"], two["iterations"])
    assert 0 < one["residual"] <= 1e-8 and two["per_rank"][1]["phase_seconds"]["multigrid"] > 0


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_implicit_steps_that_each_change_less_than_the_tolerance_still_add_up(job):
    domain = job.domain(oh.Grid(x=oh.Axis(32, bounds=(0, 1))))
    T = domain.field("T", lambda x: 1e5 + np.cos(np.pi * x))
    start = T.max() - 1e5
    domain.apply([oh.Elliptic(T, coefficient=1e-3, shift=100.0).solving(lambda T: -100 * T)], steps=50)
    assert np.log((T.max() - 1e5) / start) == pytest.approx(-1e-3 * np.pi**2 * 0.5, rel=0.01)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_source_lies_as_the_solution_does_along_the_axes_that_it_does_not_read(job):
    domain = job.domain(oh.Grid(x=oh.Axis(6), y=oh.Axis(8), z=oh.Axis(3)), whole="z")
    eta, psi = domain.field("eta", along="xy"), domain.field("psi", stagger="xy")
    oh.Elliptic(eta, coefficient=1e-12, shift=1.0).solve(lambda x, y: -x * y)
    oh.Elliptic(psi, coefficient=1e-12, shift=1.0).solve(lambda y_face: -y_face)
    assert (eta.max(), psi.max()) == pytest.approx((5.5 * 7.5, 8))


def test_what_a_stencil_would_do_only_as_it_is_traced_is_refused_or_gets_a_warning(nothing_said_yet, capsys):
    domain = oh.Domain(oh.Grid(x=oh.Axis(8)), device="cpu")
    p, bed = domain.field("p"), domain.field("bed", constant=True)
    solver = oh.Elliptic(p, shift=1.0)
    with pytest.raises(oh.Error, match=r"would not be done at each step.*solver.solving"):
        domain.apply(lambda: {"p": solver.solve(1.0).residual})
    domain.apply(lambda: {"p": bed.max() + p.max()})
    assert capsys.readouterr().err.count("once, as it is traced") == 1
