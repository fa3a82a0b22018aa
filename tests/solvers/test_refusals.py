"""An equation with no solution, a solve that fails and a wrong argument each get one message, on all ranks."""

import gc

import numpy as np
import pytest

import oceanhalo as oh
from tests.solvers.problems import PROBLEMS
from tests.support.checks import grid, noise


def spoiled(values, value, at=(-1, -1)):
    values = np.array(values)
    values[at] = value
    return values


def fails(solver, source, phrase, **options):
    with pytest.raises(oh.Error, match=phrase):
        solver.solve(source, **options)
    assert solver.result is None


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
def test_bad_values_on_one_rank_stop_all_and_lose_nothing(job):
    domain, ones = job.domain(grid(20, 16)), np.ones((16, 20))
    p, f = domain.field("p", noise(ones.shape), walls={"x": "no-flow"}), domain.field("f", 1.0)
    k, shift = domain.field("k", 1.0), domain.field("shift")
    solver, start = oh.Elliptic(p, coefficient=k, shift=shift), p.checksum()
    for field, value, phrase in [
        (f, np.nan, "source of the equation for p is not finite"),
        (f, np.inf, "source of the equation for p is not finite"),
        (k, -0.5, "coefficient k runs from -0.5 to 1"),
        (k, np.nan, "coefficient k runs from nan"),
        (shift, -1.0, "shift shift runs from -1"),
        (shift, np.inf, "shift shift runs from 1 to inf"),
    ]:
        field.set(spoiled(ones, value))
        fails(solver, f, phrase)
        field.set(1.0)
    assert p.checksum() == start
    p.set(spoiled(ones, np.nan))
    fails(solver, f, "starts from p: set it")
    p.set(0.0)
    assert solver.solve(f).residual < 1e-8


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_source_that_the_walls_cannot_balance_is_told_its_excess(dtype):
    problem = PROBLEMS["slopes"]
    domain = oh.Domain(problem.grid, dtype=dtype)
    solver, f = problem.solver(domain), domain.field("f", problem.source() + 0.25)
    fails(solver, f, r"no solution: the residual cannot fall below 0\.\d+.* its mean is off by 0\.25\.")
    assert not domain["p"].gather().any()
    f.set(problem.source() + 1e-5)
    assert solver.solve(f, tolerance=1e-3).residual < 1e-3


@pytest.mark.backends("cpu")
@pytest.mark.ranks(3)
def test_each_basin_must_balance_by_itself(job):
    problem = PROBLEMS["lakes"]
    lakes = sorted((each for each in problem.basins if len(each) > 1), key=len)
    domain, source = job.domain(problem.grid), problem.source().ravel()
    solver, f = problem.solver(domain), domain.field("f")
    source[lakes[0]] -= 0.5
    source[lakes[-1]] += 0.5 * len(lakes[0]) / len(lakes[-1])
    f.set(source.reshape(problem.shape))
    assert abs(f.sum()) < 1e-12
    fails(solver, f, rf"closes off {len(lakes)} basin\(s\).* off by -0\.5\.")
    land = next(each for each in problem.basins if len(each) == 1)
    f.set(spoiled(problem.source(), 1.0, np.unravel_index(land, problem.shape)))
    fails(solver, f, r"not zero in 1 cell\(s\) of land")


def test_a_wall_with_a_value_but_no_coefficient_fixes_nothing():
    domain = oh.Domain(grid(20, 16))
    kx = domain.field("kx", 1.0, stagger="x", walls={"x": "no-flow"})
    fails(oh.Elliptic(domain.field("p", walls={"x": "no-flow"}), coefficient=(kx, 1)), 1.0, "no solution")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-17), ("float32", 1e-8)])
def test_a_tolerance_below_round_off_says_so_soon(dtype, tolerance):
    domain = oh.Domain(grid(40, 30), dtype=dtype)
    solver = oh.Elliptic(domain.field("p", walls={"x": "no-flow"}))
    phrase = rf"after \d\d? iteration\(s\) the residual is .*e-\d+, and the tolerance {tolerance}.*round-off in {dtype}"
    fails(solver, domain.field("f", noise((30, 40))), phrase, tolerance=tolerance)


def test_round_off_does_not_excuse_an_equation_that_is_all_but_singular():
    domain = oh.Domain(grid(40, 30), dtype="float32")
    fails(
        oh.Elliptic(domain.field("p"), shift=1e-9), domain.field("f", 1 + noise((30, 40))), "tiny shift or coefficient"
    )


def test_a_solution_too_large_for_the_type_says_so():
    p = oh.Domain(grid(40, 30), dtype="float32").field("p", walls={"x": "no-flow"})
    fails(oh.Elliptic(p, coefficient=1e-10), 1e30, "overflows float32")


def test_too_few_iterations_leave_a_start_for_more():
    solver = oh.Elliptic(oh.Domain(grid(40, 30)).field("p", walls={"x": "no-flow"}))
    fails(solver, 1.0, r"after 2 iteration\(s\) the residual is .*Raise max_iterations", max_iterations=2)
    assert solver.solve(1.0).iterations <= 3


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
def test_ranks_that_ask_for_different_solves_are_told(job):
    solver = oh.Elliptic(job.domain(grid(20, 16)).field("p"), shift=1.0)
    solver.solve(1.0)
    with pytest.raises(oh.Error, match="calls differ"):
        solver.solve(1.0, tolerance=10.0 ** -(3 + job.rank))


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
def test_an_axis_that_the_field_lacks_must_be_whole(job):
    with pytest.raises(oh.Error, match='whole="z"'):
        oh.Elliptic(job.domain(grid(8, 8, 8), layout="1x1x2").field("eta", along="xy"))


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda d: oh.Elliptic("p"), "takes the field to solve for"),
        (lambda d: oh.Elliptic(d.field("c", constant=True)), "is constant"),
        (lambda d: oh.Elliptic(d.field("w", stagger="z", walls={"z": "no-flow"})), "lies on the walls of z"),
        (lambda d: oh.Elliptic(d["p"], coefficient=-1), "zero or positive"),
        (lambda d: oh.Elliptic(d["p"], shift=-1), "zero or positive"),
        (lambda d: oh.Elliptic(d["p"], coefficient=(1, 2)), "one for each of x, y, z"),
        (lambda d: oh.Elliptic(d["p"], coefficient=np.ones((1, 6, 8))), "a number or a field, not ndarray"),
        (lambda d: oh.Elliptic(d["p"], coefficient="k"), "no field 'k'"),
        (lambda d: oh.Elliptic(d["p"], coefficient="p"), "its own coefficient"),
        (lambda d: oh.Elliptic(d["p"], shift=d.field("u", stagger="x")), "has stagger 'x'"),
        (lambda d: oh.Elliptic(d.field("eta", along="xy"), shift="p"), "varies along z"),
        (lambda d: oh.Elliptic(d["p"], coefficient=d.field("k", 1, walls={"x": oh.Value(-1)})).solve(0), "walls of"),
        (lambda d: oh.Elliptic(d["p"]).solve(oh.Domain(d.grid).field("f")), "another domain"),
        (lambda d: oh.Elliptic(d["p"]).solve(lambda p: oh.derivative(p, "x")), "has stagger 'x'"),
        (lambda d: oh.Elliptic(d["p"]).solve(np.ones((1, 6, 8))), "Put an array in a field"),
        (lambda d: oh.Elliptic(d["p"]).solving(0, tolerance=0), "tolerance must be positive"),
        (lambda d: oh.Elliptic(d["p"]).solve(0, max_iterations=0), "max_iterations"),
        (lambda d: setattr(oh.Elliptic(d["p"]), "shift", 2.0), "would have no effect"),
    ],
)
def test_a_wrong_argument_is_named(call, phrase):
    (domain := oh.Domain(grid(8, 6, 1))).field("p")
    with pytest.raises(oh.Error, match=phrase):
        call(domain)


def test_a_field_that_outlives_its_domain_is_solved_but_names_are_refused():
    solver = oh.Elliptic(p := oh.Domain(grid(8, 6)).field("p"), shift=2.0)
    gc.collect()
    solver.solve(1.0)
    assert p.max() == pytest.approx(-0.5)
    with pytest.raises(oh.Error, match="domain of p is gone"):
        solver.solve("p")
