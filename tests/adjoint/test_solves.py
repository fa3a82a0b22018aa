"""Gradients through elliptic solves, against matrices that NumPy and SciPy build, and against differences."""

from dataclasses import replace

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo import derivative
from tests.solvers.problems import PROBLEMS, Problem
from tests.support.checks import grid, noise, on

RANKS = {
    "stretched ring": 2,
    "on faces": 1,
    "globe with land": 2,
    "globe on y faces": 1,
    "shell": 1,
    "x faces": 1,
    "free corners": 1,
}


def by_matrices(problem, weights):
    """The gradient with respect to the source, from a plain transpose."""
    free, matrix = np.isnan(problem.held), problem.operator[0].toarray()
    centring = np.array([problem.centred(each) for each in np.identity(free.size)]).T[free][:, free]
    matrix = matrix[free][:, free]
    regular = matrix + problem.typical() * (np.identity(len(matrix)) - centring)
    gradient = np.zeros(free.size)
    gradient[free] = centring.T @ np.linalg.solve(regular.T, centring.T @ weights.ravel()[free])
    return gradient


def nudged(problem):
    """For each field among the terms: its name, a change of it that leaves land dry, and the problem after that."""
    k, shift = problem.coefficient, problem.shift
    for axis, each in enumerate(k) if isinstance(k, list) else ():
        change = each * noise(each.shape, 5)
        yield f"k{'xyz'[axis]}", change, replace(problem, coefficient=[*k[:axis], each + change, *k[axis + 1 :]])
    for name, term, each in (("k", "coefficient", k), ("shift", "shift", shift)):
        if isinstance(each, np.ndarray):
            change = each * noise(each.shape, 6)
            yield name, change, replace(problem, **{term: each + change})


def left_side(problem, p):
    return problem.operator[0] @ p.ravel() + problem.operator[1]


def solved(domain, problem):
    solver, weights = problem.solver(domain), noise(problem.shape, 2) + 0.3
    source = domain.field("source", problem.source() + 0.1 * problem.typical(), stagger=problem.stagger)
    with oh.Tape(domain) as tape:
        solver.solve(source, tolerance=1e-11, balance=True)
    return tape.gradient((domain["p"], weights), wrt=list(domain.fields)), weights


@pytest.mark.backends("cpu", also_real="staged")
@pytest.mark.parametrize("name", [on(ranks, name) for name, ranks in RANKS.items()])
@pytest.mark.slow
def test_a_solves_gradient_is_that_of_its_matrix(job, name):
    problem, domain = PROBLEMS[name], job.domain(PROBLEMS[name].grid)
    found, weights = solved(domain, problem)
    p, arrays = domain["p"].gather(), {name: each.gather() for name, each in found.items()}
    if job.rank:
        return
    expected = by_matrices(problem, weights)
    np.testing.assert_allclose(arrays["source"].ravel(), expected, rtol=0, atol=1e-8 * abs(expected).max())
    assert not arrays["p"].any()
    for field, change, other in nudged(problem):  # the left side is linear in each
        slope = expected @ (left_side(problem, p) - left_side(other, p))
        assert (arrays[field] * change).sum() == pytest.approx(slope, rel=1e-7)
    for field, alone in solved(job.alone(problem.grid), problem)[0].items() if job.ranks > 1 else ():
        np.testing.assert_array_equal(alone.gather(), arrays[field])


def push(u, v, dt, drag, wind):
    return {"u": u + dt * (wind - drag * u * abs(u)), "v": v - dt * drag * v * v}


def project(u, v, p, k, dt):
    kx, ky = oh.interpolate(k, "x"), oh.interpolate(k, "y")
    return {"u": u - dt * kx * derivative(p, "x"), "v": v - dt * ky * derivative(p, "y")}


def energy(u, p):
    return oh.interpolate(u, "x") ** 2 + p * p


STEPS = 6
START = {"u": noise((10, 13), 1), "k": 2 + noise((10, 12), 2), "drag": 0.3, "leak": np.linspace(0.1, 0.4, STEPS)}


def channel(domain, u, k, drag, leak):
    """A projection, with a pressure on one wall that varies in time."""
    domain.field("u", u, stagger="x", walls={"x": ("no-flow", "mirror")})
    domain.field("v", noise((11, 12), 3), stagger="y", walls={"y": "no-flow"})
    p = domain.field("p", walls={"x": ("mirror", oh.Value(lambda y, time: np.sin(y + 3 * time)))})
    solver = oh.Elliptic(p, coefficient=domain.field("k", k, constant=True))
    solve = solver.solving(lambda u, v, p, dt, leak: oh.divergence(u, v) / dt + leak * p, tolerance=1e-13)
    scalars = {"drag": drag, "leak": oh.per_step(leak), "wind": np.cos}
    return oh.Model(domain, step=[push, solve, project], scalars=scalars), solver


def run_channel(domain, memory=None):
    model, solver = channel(domain, **START)
    with oh.Tape(domain, memory=memory) as tape:
        model.advance(dt=0.1, steps=STEPS)
    state = (solver.result, domain["u"].checksum(), domain["p"].checksum())
    first, second = (tape.gradient(domain.derived(energy), wrt=list(START)) for _ in range(2))
    assert (solver.result, domain["u"].checksum(), domain["p"].checksum()) == state
    assert bits(first) == bits(second)
    return first, state


def bits(found):
    return [each.checksum() if isinstance(each, oh.Field) else np.array(each).tobytes() for each in found.values()]


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
@pytest.mark.slow
def test_a_projection_in_a_model_has_the_slopes_of_its_runs(job):
    def loss(**changed):
        model, solver = channel(domain := job.domain(grid(12, 10)), **START | changed)
        model.advance(dt=0.1, steps=STEPS)
        return domain.derived(energy).sum(), (solver.result, domain["u"].checksum(), domain["p"].checksum())

    found, state = run_channel(job.domain(grid(12, 10)))
    assert loss()[1] == state
    for name, value in START.items():
        change = 1e-5 * noise(np.shape(value), 4)
        slope = (loss(**{name: value + change})[0] - loss(**{name: value - change})[0]) / 2
        values = found[name].gather() if isinstance(found[name], oh.Field) else found[name]
        assert np.sum(values * change) == pytest.approx(slope, rel=1e-6), name


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
@pytest.mark.slow
def test_neither_layout_nor_memory_changes_a_bit_of_it(job):
    domain = job.domain(grid(12, 10))
    found = run_channel(domain, memory=tight(domain, 13))[0]
    assert bits(found) == bits(run_channel(job.alone(domain.grid))[0])


def tight(domain, fields):
    storage = domain._oh_core.storage
    storage.widen((3, 3, 3))
    return fields * storage.most_bytes(storage.axes)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("fields", [11, 100])
def test_each_solve_is_reversed_with_the_constant_that_it_had(job, fields):
    problems = [Problem(grid(9, 8), {"x": oh.Value(1.0)}, 2 + noise((8, 9), seed), 0.5) for seed in range(3)]
    domain = job.domain(problems[0].grid)
    p, k = domain.field("p", noise((8, 9)), walls=problems[0].walls), domain.field("k", 1.0, constant=True)
    solver, expected = oh.Elliptic(p, coefficient=k, shift=0.5), np.ones((8, 9))
    with oh.Tape(domain, memory=tight(domain, fields)) as tape:
        for problem in problems:
            k.set(problem.coefficient)
            solver.solve(p, tolerance=1e-12)
    for problem in reversed(problems):
        expected = by_matrices(problem, expected)
    np.testing.assert_allclose(tape.gradient(p, wrt="p")["p"].gather().ravel(), expected, rtol=1e-9)
    solver.solve(1.0, tolerance=1e-12)
    np.testing.assert_allclose(p.gather(), problems[-1].solution(np.ones((8, 9))), rtol=0, atol=1e-9)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_a_source_and_a_shift_of_one_axis_in_float32(job):
    domain, rows = job.domain(grid(9, 8), dtype="float32"), 2 + noise(8)
    p, source = domain.field("p"), domain.field("source", noise(9), along="x")
    solver = oh.Elliptic(p, shift=domain.field("shift", rows, along="y"))
    with oh.Tape(domain) as tape:
        solver.solve(source)
    found = tape.gradient(p, wrt=["source", "shift"])
    expected = by_matrices(Problem(domain.grid, shift=rows[:, None]), np.ones((8, 9))).reshape(8, 9)
    np.testing.assert_allclose(found["source"].gather(), expected.sum(axis=0), rtol=1e-4)
    np.testing.assert_allclose(found["shift"].gather(), (expected * p.gather()).sum(axis=1), rtol=0, atol=1e-4)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_an_operator_that_is_not_symmetric_is_refused(job):
    domain = job.domain(grid(12))
    k = domain.field("k", 1.0, walls={"x": oh.Gradient(0.1)})
    solver = oh.Elliptic(domain.field("p", stagger="x"), coefficient=k, shift=1.0)
    with oh.Tape(domain) as tape:
        solver.solve(lambda x_face: x_face)
    with pytest.raises(oh.Error, match='Give k the wall "mirror"'):
        tape.gradient(domain["p"], wrt="k")
