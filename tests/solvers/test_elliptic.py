"""The solutions: against SciPy's direct solve and exact answers, and alike on every layout and device."""

import pytest

import oceanhalo as oh
from oceanhalo.solvers import multigrid
from tests.solvers.problems import PROBLEMS
from tests.support.checks import assert_same_bits, on


def solved(domain, problem, **options):
    result = problem.solver(domain).solve(domain.field("f", problem.source(), stagger=problem.stagger), **options)
    return domain["p"], result


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_solution_is_that_of_a_direct_solve(name):
    problem = PROBLEMS[name]
    p, result = solved(oh.Domain(problem.grid), problem, tolerance=1e-10)
    expected = problem.solution(problem.source())
    assert abs(p.gather() - expected).max() < 1e-8 * abs(expected).max()
    assert result.residual <= 1e-10
    assert result.residual == pytest.approx(problem.residual(p.gather(), problem.source()), abs=1e-11)


def same_as_alone(job, name, layout, dtype="float64", gathered=0, **options):
    problem = PROBLEMS[name]
    expected, alone = solved(job.alone(problem.grid, dtype=dtype), problem)
    job.patch.setattr(multigrid, "MOST_GATHERED", gathered)
    p, result = solved(job.domain(problem.grid, layout=layout, dtype=dtype, **options), problem)
    assert result == alone
    assert_same_bits(p, expected.gather())


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        on(4, "values", "2x2"),
        on(3, "periodic", "3x1"),
        on(2, "periodic", "1x2"),
        on(5, "stretched and varying", "1x5"),
        on(3, "stretched ring", "3x1"),
        on(4, "anisotropic", "1x4"),
        on(3, "rows apart", "3x1"),
        on(4, "globe with land", "2x2"),
        on(6, "lakes and an open sea", "3x2"),
        on(4, "caves", "2x1x2"),
        on(8, "closed block", "2x2x2"),
        on(4, "x faces", "2x2"),
        on(3, "free corners", "1x3"),
        on(2, "faces of a ring", "2x1"),
        on(8, "z faces", "1x1x8"),
        on(3, "line", "3"),
        on(4, "two by two", "2x2"),
    ],
)
def test_every_layout_has_the_same_bits_and_iterations(job, name, layout):
    same_as_alone(job, name, layout)


@pytest.mark.parametrize(("name", "dtype"), [("lakes", "float32"), ("corners", "float64")])
@pytest.mark.ranks(2)
def test_every_device_and_transport_has_the_same_bits(job, name, dtype):
    same_as_alone(job, name, "2x1", dtype)


@pytest.mark.backends("cpu", "staged")
@pytest.mark.ranks(2)
def test_a_small_grid_is_solved_whole_on_each_rank_to_the_same_bits(job):
    same_as_alone(job, "z faces", "1x2x1", gathered=4096)
