"""Walls that are functions of position and time."""

import random

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import random_cases
from tests.support.checks import assert_same_bits, on, one_transport

STEADY = {
    1: (oh.Value(lambda x: 0.01 * x), oh.Gradient(lambda: 0.3)),
    2: (oh.Value(lambda x, y: 0.01 * x - 0.02 * y), oh.Gradient(lambda y: 1 / (2 + y * y))),
    3: (oh.Value(lambda x, y, z: 0.01 * x * z - 0.02 * y), oh.Gradient(lambda x, z: 0.03 * (x - z))),
}
TIMED = (oh.Value(lambda x, time: time / (2 + x * x)), oh.Gradient(lambda time: 0.5 - time))


@pytest.mark.parametrize("seed", [on((4, 2, 1, 6, 3)[seed % 5], seed) for seed in range(6)])
@one_transport
@pytest.mark.slow
def test_random_stencils_between_varying_walls_equal_numpy(job, seed):
    axes, dtype = ["x", "y", "z"][: (2, 3, 2, 3, 1, 2)[seed]], ("float64", "float32")[seed % 3 == 1]
    choose, stencils, timed = random.Random(f"{seed} {job.backend}"), random_cases.stencils(seed, axes), seed > 1
    options = random_cases.field_options(seed, axes, (*STEADY[len(axes)], *TIMED * timed) * 2)
    options["k"] = random_cases.field_options(seed, axes, STEADY[len(axes)] * 3)["k"]
    for make in random_cases.domains(job, choose, axes, dtype, count=4):
        domain = make(steps_per_exchange=None)
        reference = random_cases.start(domain, options)
        scalars = {"s": np.linspace(0.1, 0.4, 5)}
        walled = [name for name, axis in domain.grid.axes.items() if not axis.periodic]
        if any(side in TIMED for _, walls in options.values() for name in walled for side in walls[name]):
            scalars["time"] = np.linspace(0.0, 2.0, 5)
        domain.apply(stencils, steps=5, **{name: oh.per_step(values) for name, values in scalars.items()})
        reference.apply(stencils, steps=5, **scalars)
        for name in domain.describe(stencils, s=0.0).writes:
            assert_same_bits(domain[name], reference.values[name])


@pytest.mark.ranks(4)
@pytest.mark.slow
def test_a_heat_wave_driven_by_its_walls_converges_at_second_order(job):
    def exact(x, y, time):
        return np.exp(-2 * time) * np.sin(x + 0.3) * np.cos(y)

    def diffuse(T, dt):
        return {"T": T + dt * oh.divergence(oh.derivative(T, "x"), oh.derivative(T, "y"))}

    slope = oh.Gradient(lambda x, y, time: -np.exp(-2 * time) * np.sin(x + 0.3) * np.sin(y))
    errors = []
    for cells in (8, 16):
        domain = job.domain(oh.Grid(x=oh.Axis(cells, bounds=(0, 2)), y=oh.Axis(cells, bounds=(0.5, 2.5))))
        T = domain.field("T", lambda x, y: exact(x, y, 0), walls={"x": oh.Value(exact), "y": slope})
        steps = cells**2 // 2
        domain.apply(diffuse, steps=steps, dt=0.3 / steps, time=oh.per_step(0.3 / steps * np.arange(steps)))
        errors.append(domain.derived(lambda T, x, y: abs(T - exact(x, y, 0.3))).max())
    assert T.max() > 0.4 and errors[1] < 2e-3 and 3.3 < errors[0] / errors[1] < 4.7


@pytest.mark.ranks(2)
def test_exchanges_and_reductions_see_the_walls_at_their_last_time(job):
    domain = job.domain(oh.Grid(x=oh.Axis(4), y=oh.Axis(6)), layout="1x2")
    T = domain.field("T", walls={"x": (oh.Value(lambda y, time: y * time), "mirror")}, halo=1)
    domain.apply(lambda T: {"T": 0 * T}, time=3.0)
    domain.exchange(T)
    assert np.array_equal(job.host(T.data)[1:-1, 0], 6 * domain.grid.axes["y"].centres[T.region[0]])
    assert domain.derived(lambda T: T.at(x=-1)).max() == 6 * domain.grid.axes["y"].centres[-1]


@pytest.mark.ranks(4)
@pytest.mark.parametrize("stagger", ["", "xz"])
def test_a_plane_runs_on_through_the_corners_between_its_walls(job, stagger):
    def plane(x, y, z):
        return x + 2 * y - 3 * z

    axis = oh.Axis(faces=np.arange(1, 8) ** 1.5)
    domain = job.domain(oh.Grid(x=axis, y=axis, z=axis))
    walls = {"x": oh.Value(plane), "y": (oh.Value(plane), oh.Gradient(lambda: 2)), "z": oh.Value(plane)}
    domain.field("T", plane, stagger=stagger, walls=walls)
    for by in (-2, 2):
        error = lambda T, x, y, z, by=by: abs(T - plane(x, y, z)).at(x=by, y=by, z=by).located(stagger)
        on_faces = lambda T, x_face, y, z_face, error=error: error(T, x_face, y, z_face)
        assert domain.derived(on_faces if stagger else error).max() < 1e-12


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu")
def test_a_wall_may_be_an_array_and_its_fault_is_found_on_all_ranks(job):
    domain, measured = job.domain(oh.Grid(x=oh.Axis(24), y=oh.Axis(8))), np.arange(1.0, 25.0)
    wall = oh.Value(lambda time: np.where(measured > 25 - time, np.nan, measured * time))
    T = domain.field("T", walls={"y": wall})
    domain.apply(lambda T: {"T": T.at(y=-1) / 2}, time=1.0)
    assert_same_bits(T, np.concatenate([[measured], np.zeros((7, 24))]))
    with pytest.raises(oh.Error, match="NaN or an infinity at time 2"):
        domain.apply(lambda T: {"T": T.at(y=-1) / 2}, time=2.0)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_a_steady_wall_keeps_the_values_that_it_had_when_the_field_was_made(job):
    domain = job.domain(oh.Grid(x=oh.Axis(4), y=oh.Axis(4)))
    for name, height in (("a", 1), ("b", 2)):
        domain.field(name, walls={"x": oh.Value(lambda y: height + 0 * y)})  # noqa: B023
    assert domain.derived(lambda a, b: a.at(x=-1) + 10 * b.at(x=-1)).max() == 42


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_walls_that_cannot_work_are_refused_with_the_remedy(job):
    domain = job.domain(oh.Grid(x=oh.Axis(8), y=oh.Axis(8)))
    for options, words in (
        ({"walls": {"x": oh.Value(lambda t: t)}}, "low x wall of T has a parameter 't'.*or time"),
        ({"walls": {"x": oh.Value(lambda y: np.where(y > 7, np.nan, 0))}}, "NaN"),
        ({"walls": {"x": oh.Value(lambda y: y[:3])}}, "returned shape"),
        ({"walls": {"x": oh.Value(lambda y: 1 if y > 0 else 0)}}, "np.where"),
        ({"walls": {"x": TIMED[0]}, "constant": True}, "cannot depend on time"),
        ({"walls": {"x": STEADY[1][0]}, "along": "x"}, "single points"),
    ):
        with pytest.raises(oh.Error, match=words):
            domain.field("T", **options)
    with pytest.raises(oh.Error, match="function such as"):
        oh.Value(np.ones(8))
    domain.field("T", walls={"y": TIMED[0]})
    with pytest.raises(oh.Error, match="A wall of T is a function of time, so apply needs one"):
        domain.apply(lambda T: {"T": T.at(y=1)})
