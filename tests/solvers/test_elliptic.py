"""The solutions: against SciPy's direct solve and exact answers, and alike on every layout and device."""

import tracemalloc

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.solvers import multigrid
from tests.solvers.problems import PROBLEMS, Problem, between_wet_cells, islands, stretched
from tests.support.checks import assert_same_bits, grid, noise, on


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
    expected, alone = solved(job.alone(problem.grid, dtype=dtype), problem) if job.rank == 0 else (None, None)
    job.patch.setattr(multigrid, "MOST_GATHERED", gathered)
    p, result = solved(job.domain(problem.grid, layout=layout, dtype=dtype, **options), problem)
    assert result == job.comm.bcast(alone)
    assert_same_bits(p, None if job.rank else expected.gather())


@pytest.mark.backends("cpu")
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        on(4, "values", "2x2"),
        on(3, "periodic", "3x1"),
        on(2, "periodic", "1x2"),
        pytest.param("stretched and varying", "1x5", marks=[pytest.mark.ranks(5), pytest.mark.slow]),
        on(3, "stretched ring", "3x1"),
        on(4, "anisotropic", "1x4"),
        on(3, "rows apart", "3x1"),
        on(4, "globe with land", "2x2"),
        pytest.param("lakes and an open sea", "3x2", marks=[pytest.mark.ranks(6), pytest.mark.slow]),
        on(4, "caves", "2x1x2"),
        pytest.param("closed block", "2x2x2", marks=[pytest.mark.ranks(8), pytest.mark.slow]),
        on(4, "x faces", "2x2"),
        on(3, "free corners", "1x3"),
        on(2, "faces of a ring", "2x1"),
        pytest.param("z faces", "1x1x8", marks=[pytest.mark.ranks(8), pytest.mark.slow]),
        on(4, "narrow faces", "4x1"),
        on(3, "lakes and an open sea", "1x3"),
        on(3, "line", "3"),
        on(4, "two by two", "2x2"),
    ],
)
@pytest.mark.slow
def test_every_layout_has_the_same_bits_and_iterations(job, name, layout):
    same_as_alone(job, name, layout)


@pytest.mark.parametrize(("name", "dtype"), [("lakes", "float32"), ("corners", "float64")])
@pytest.mark.ranks(2)
@pytest.mark.slow
def test_every_device_and_transport_has_the_same_bits(job, name, dtype):
    same_as_alone(job, name, "2x1", dtype)


@pytest.mark.backends("cpu", "staged")
@pytest.mark.ranks(2)
@pytest.mark.slow
def test_a_small_grid_is_solved_whole_on_each_rank_to_the_same_bits(job):
    same_as_alone(job, "z faces", "1x2x1", gathered=4096)


@pytest.mark.slow
@pytest.mark.backends("staged")
@pytest.mark.parametrize(("name", "layout"), [on(2, "caves", "1x1x2"), on(1, "line", "1"), on(1, "globe", "1x1")])
def test_a_gpu_has_the_same_bits_on_other_grids(job, name, layout):
    same_as_alone(job, name, layout, gathered=200)


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
def test_the_domains_options_change_no_bit(job):
    same_as_alone(job, "mixed", "1x2", overlap=False, steps_per_exchange=3)


def test_threads_change_no_bit():
    def run(threads):
        domain = oh.Domain(grid(401, 367), threads=threads)
        p = domain.field("p", walls={"x": "no-flow"})
        return oh.Elliptic(p).solve(domain.field("f", noise(p.shape))), p.checksum()

    assert run(1) == run(3)


def square(*cells, **options):
    return oh.Domain(oh.Grid(**{a: oh.Axis(n, bounds=(0, 1)) for a, n in zip("xyz", cells, strict=False)}), **options)


@pytest.mark.parametrize("cells", [(64, 64), (512, 512), (1009, 997), (257, 513), (2000, 30), (47, 53, 59)], ids=str)
@pytest.mark.parametrize("walls", ["no-flow", "mirror"])
@pytest.mark.slow
def test_the_iterations_do_not_grow_with_the_grid(cells, walls):
    domain = square(*cells)
    p, source = domain.field("p", walls=dict.fromkeys(domain.grid.axes, walls)), noise(domain.grid.shape)
    assert oh.Elliptic(p).solve(domain.field("f", source - source.mean()), tolerance=1e-8).iterations <= 8


@pytest.mark.parametrize(
    ("axes", "most"),
    [
        ({"x": stretched(200, 3.0), "y": stretched(150, 3.0)}, 18),
        ({"x": oh.Axis(40, bounds=(0, 1e5)), "y": oh.Axis(40, bounds=(0, 1e5)), "z": stretched(12)}, 8),
        ({"x": oh.Axis(360, bounds=(0, 360), periodic=True), "y": oh.Axis(160, bounds=(-80, 80)), "radius": 6e6}, 8),
    ],
    ids=["stretched 100 times", "thin", "globe"],
)
def test_long_cells_take_few_iterations(axes, most):
    domain = oh.Domain(oh.Grid(**axes))
    p = domain.field("p", walls={"y": "no-flow"})
    assert oh.Elliptic(p).solve(domain.field("f", noise(p.shape)), tolerance=1e-8).iterations <= most


@pytest.mark.slow
def test_a_solver_takes_less_than_five_fields():
    def peak(cells):
        domain = square(cells, cells)
        p, source = domain.field("p", walls={"x": "no-flow"}), domain.field("f", 1.0)
        tracemalloc.start()
        oh.Elliptic(p).solve(source)
        try:
            return tracemalloc.get_traced_memory()[1] / (8 * cells**2)
        finally:
            tracemalloc.stop()

    assert peak(32) and 4 < peak(2048) < 5


@pytest.mark.parametrize("stagger", ["", "xy"])
def test_the_error_is_of_second_order_with_walls_that_vary(stagger):
    exact = lambda x, y: np.exp(x) * np.sin(2 * y)
    walls = {"x": oh.Value(exact), "y": (oh.Gradient(lambda x: 2 * np.exp(x)), oh.Value(exact))}
    errors = []
    for cells in (24, 48):
        domain = square(cells, cells)
        p, expected = domain.field("p", stagger=stagger, walls=walls), domain.field("exact", exact, stagger=stagger)
        oh.Elliptic(p, shift=2.0).solve(lambda exact: -5 * exact)
        errors.append(abs(p.gather() - expected.gather()).mean())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.05) and errors[1] < 1e-3


def test_a_spherical_harmonic_is_found_on_the_globe():
    latitudes = oh.Axis(90, bounds=(-89.99, 89.99))
    domain = oh.Domain(oh.Grid(x=oh.Axis(120, bounds=(0, 360), periodic=True), y=latitudes, radius=6e6))
    wave = domain.field("wave", lambda x, y: np.sin(np.radians(2 * y)) * np.cos(np.radians(x)))
    oh.Elliptic(p := domain.field("p")).solve(lambda wave: -6 * wave / 6e6**2)
    assert abs(p.gather() - wave.gather()).max() < 1e-3


@pytest.mark.parametrize("name", ["mixed", "stretched and varying", "globe with land", "lakes", "block"])
@pytest.mark.slow
def test_float32_is_right_to_its_own_round_off(name):
    problem = PROBLEMS[name]
    p, result = solved(oh.Domain(problem.grid, dtype="float32"), problem)
    expected = problem.solution(problem.source())
    assert result.residual < 1e-4 and abs(p.gather() - expected).max() < 1e-4 * abs(expected).max()


@pytest.mark.parametrize(
    ("dtype", "k", "f"), [("float32", 1e-20, 1e-25), ("float32", 1e20, 1e25), ("float64", 1e-90, 1e-200)]
)
def test_units_do_not_matter(dtype, k, f):
    plain = PROBLEMS["lakes"]
    domain = oh.Domain(plain.grid, dtype=dtype)
    solver = Problem(plain.grid, coefficient=[k * each for each in plain.coefficient]).solver(domain)
    solver.solve(domain.field("f", f * plain.source()))
    expected = plain.solution(plain.source())
    assert abs(domain["p"].gather() * (k / f) - expected).max() < 1e-4 * abs(expected).max()


def test_without_a_tolerance_a_solve_stops_at_round_off():
    domain = square(300, 300, dtype="float32")
    exact = lambda x, y: np.sin(np.pi * x) * np.sin(np.pi * y)
    p, wave = domain.field("p", walls={"x": "no-flow", "y": "no-flow"}), domain.field("wave", exact)
    result = oh.Elliptic(p).solve(lambda wave: -2 * np.pi**2 * wave)
    assert 1e-5 < result.residual < 1e-2 and result.iterations < 8
    assert abs(p.gather() - wave.gather()).max() < 1e-4


def test_a_solve_starts_from_the_fields_values():
    problem = PROBLEMS["slopes"]
    domain = oh.Domain(problem.grid)
    solver, source = problem.solver(domain), domain.field("f", problem.source())
    assert solver.result is None
    cold, p = solver.solve(source, tolerance=1e-10), domain["p"]
    solution = p.gather()
    p.set(solution + 3)
    assert solver.solve("f").iterations == 0 and abs(p.gather() - solution).max() < 1e-13
    p.set(solution + 1e-6 * noise(p.shape))
    assert 0 < solver.solve(source, tolerance=1e-10).iterations == solver.result.iterations < cold.iterations
    p.set(1e20 * noise(p.shape))
    assert solver.solve(source, tolerance=1e-10).residual < 1e-10 and abs(p.gather() - solution).max() < 1e-7


@pytest.mark.parametrize("source", [0, 1e-30])
def test_walls_alone_drive_a_solution(source):
    domain = square(40, 30)
    solver = oh.Elliptic(p := domain.field("p", walls={"x": (oh.Value(1.0), oh.Value(3.0))}))
    assert solver.solve(source).iterations > 0
    assert abs(p.gather() - (1 + 2 * domain.grid.x.centres)).max() < 1e-7
    assert source or solver.solve(source).iterations == 0


def test_with_no_source_and_still_walls_the_solution_is_zero():
    p = square(20, 20).field("p", lambda x: x)
    assert oh.Elliptic(p).solve(0.0) == (0, 0.0) and not p.gather().any()


@pytest.mark.parametrize("derived", [False, True])
def test_the_source_may_read_the_field_that_is_solved_for(derived):
    problem, domain = Problem(grid(30, 20), shift=2.0), oh.Domain(grid(30, 20))
    solver = problem.solver(domain)
    (p := domain["p"]).set(start := noise(p.shape))
    solver.solve(domain.derived(lambda p: p.at(x=4) * 0 + p) if derived else p, tolerance=1e-12)
    np.testing.assert_allclose(p.gather(), problem.solution(start), atol=1e-10)


def test_a_source_and_a_coefficient_may_have_one_axis():
    domain = oh.Domain(grid(30, 20))
    k, f = (domain.field(name, lambda y: 1 + y, along="y") for name in "kf")
    oh.Elliptic(p := domain.field("p", walls={"x": "no-flow"}), coefficient={"x": "k", "y": k}, shift=k).solve(f)
    whole = k.gather()[:, None] * np.ones(p.shape)
    np.testing.assert_allclose(
        p.gather(), Problem(domain.grid, {"x": "no-flow"}, whole, whole).solution(whole), atol=1e-6
    )


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
@pytest.mark.slow
def test_a_solver_follows_its_coefficients_and_forgets_their_past(job):
    job.patch.setattr(multigrid, "MOST_GATHERED", 0)
    sea = grid(27, 22)
    domain, everywhere = job.domain(sea), np.ones(sea.shape)
    kx, ky = domain.field("kx", 1.0, stagger="x"), domain.field("ky", 1.0, stagger="y", constant=True)
    p, f, shift = (domain.field(name) for name in ("p", "f", "shift"))
    solver = oh.Elliptic(p, coefficient=(kx, ky), shift=shift)
    changes = [(everywhere, 1, 0), (islands(sea.shape), 1, 0), (islands(sea.shape, 4), 1, 0), (everywhere, 1e6, 0)]
    for wet, factor, damping in [*changes, (everywhere, 1, 0.5)]:
        x_faces, y_faces = between_wet_cells(wet, sea)
        problem = Problem(sea, {}, [x_faces * factor, y_faces], damping * everywhere)
        kx.interior = problem.coefficient[0][kx.region]
        ky.set(y_faces)
        domain.apply(lambda damping: {"shift": damping}, damping=damping)
        p.set(0.0)
        f.set(problem.source())
        expected, result = solved(job.alone(sea), problem)
        assert solver.solve(f) == result
        assert_same_bits(p, expected.gather())


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("along", "layout"), [on(2, "xy", "2x1x1"), on(2, "xz", "1x1x2"), on(2, "yz", "1x2x1")])
@pytest.mark.slow
def test_a_field_with_two_of_three_axes_is_solved_as_on_a_plane(job, along, layout):
    job.patch.setattr(multigrid, "MOST_GATHERED", 0)
    (lacking,), axes = set("xyz") - set(along), (oh.Axis(24, bounds=(0, 12)), oh.Axis(16, bounds=(0, 8)))
    depth = 2 + noise((16, 24))
    problem = Problem(oh.Grid(x=axes[0], y=axes[1]), {"x": oh.Value(1.0)}, depth, shift=0.01)
    domain = job.domain(oh.Grid(**dict(zip(along, axes, strict=True)), **{lacking: oh.Axis(4)}), layout=layout)
    eta = domain.field("eta", along=along, walls={along[0]: oh.Value(1.0)})
    domain.field("flow", np.expand_dims(problem.source(), "zyx".index(lacking)) * np.ones(domain.grid.shape) / 4)
    solver = oh.Elliptic(eta, coefficient=domain.field("depth", depth, along=along, constant=True), shift=0.01)
    result = solver.solve(lambda flow: oh.total(flow, lacking))
    got, expected = eta.gather(), problem.solution(problem.source())
    assert result.iterations < 8 and (job.rank or abs(got - expected).max() < 1e-6)


@pytest.mark.parametrize("name", ["slopes", "lakes and an open sea", "values"])
def test_a_balanced_solve_leaves_out_what_has_no_solution(name):
    problem = PROBLEMS[name]
    domain, walls, source = oh.Domain(problem.grid), problem.operator[1], 2 + noise(problem.shape)
    assert problem.solver(domain).solve(domain.field("f", source), tolerance=1e-10, balance=True).residual < 1e-10
    expected = problem.solution(problem.centred(source.ravel() - walls) + walls)
    assert abs(domain["p"].gather() - expected).max() < 1e-8 * abs(expected).max()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_flow_can_be_projected_until_its_divergence_is_round_off(dtype):
    domain = oh.Domain(grid(40, 30, periodic="xy"), dtype=dtype)
    for seed, (name, axis) in enumerate(("ux", "vy")):
        domain.field(name, noise((30, 40), seed), stagger=axis)
    pressure = oh.Elliptic(domain.field("p")).solving(lambda u, v: oh.divergence(u, v), balance=True)
    project = lambda u, v, p: {"u": u - oh.derivative(p, "x"), "v": v - oh.derivative(p, "y")}
    domain.apply([pressure, project], steps=5)
    assert domain.derived(lambda u, v: abs(oh.divergence(u, v))).max() < 4 * np.finfo(dtype).eps
