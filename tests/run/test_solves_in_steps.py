"""A Model whose step holds a solve: backward Euler for the heat equation."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid
from tests.support.folders import shared_folder

GRID, DT = grid(16, 12), 0.5


def implicit(domain, kind="listed", source=lambda T, dt: -T / dt, **options):
    T = domain.field("T", lambda x: np.cos(np.pi * x / 16))
    solver = oh.Elliptic(T, shift=1 / DT)
    options = {"tolerance": 1e-12} | options
    own = lambda dt: solver.solve(domain.derived(source, dt=dt), **options)
    return oh.Model(domain, step=solver.solving(source, **options) if kind == "listed" else own, stable_step=DT)


def run(model, path, until):
    oh.Simulation(model, output=oh.Output(path, every=1, resume=True), progress=False).run(until)
    return model


def alone(**options):
    return implicit(oh.Domain(GRID, device="cpu"), **options)


@pytest.mark.parametrize("kind", ["listed", "in own Python"])
def test_a_mode_decays_by_the_exact_factor(kind):
    start = (model := alone(kind=kind)).domain["T"].gather()
    model.advance(DT, 6)
    assert (model.steps, model.time, list(model.state)) == (6, 3, ["T"])
    factor = 1 / (1 + DT * (2 * np.sin(np.pi / 32)) ** 2)
    np.testing.assert_allclose(model.domain["T"].gather(), start * factor**6, atol=1e-11)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_a_run_resumes_on_another_layout_with_one_ranks_bits(job):
    (whole := implicit(job.alone(GRID))).advance(DT, 4)
    with shared_folder(job) as folder:
        for layout, until in (("2x1", 1), ("1x2", 2)):
            resumed = run(implicit(job.domain(GRID, layout=layout)), folder / "a.h5", until)
    assert resumed.domain["T"].checksum() == whole.domain["T"].checksum()


@pytest.mark.parametrize("change", [{"source": lambda T, dt: -0.9 * T / dt}, {"tolerance": 1e-6}])
def test_another_solve_is_refused(tmp_path, change):
    run(alone(), tmp_path / "a.h5", 1)
    with pytest.raises(oh.Error, match="cannot resume"):
        run(alone(**change), tmp_path / "a.h5", 2)


def test_a_solve_that_fails_after_a_stencil_leaves_a_state_that_is_refused():
    domain = oh.Domain(GRID, device="cpu")
    domain.field("q"), domain.field("p")
    model = oh.Model(domain, step=[lambda q, time: {"q": q + time}, oh.Elliptic(domain["p"]).solving("q")])
    with pytest.raises(oh.Error, match="solution"):
        model.advance(1.0, 3)
    assert model.steps == 1
    with pytest.raises(oh.Error, match="left p, q in the middle of a step"):
        oh.Simulation(model).run(1)
