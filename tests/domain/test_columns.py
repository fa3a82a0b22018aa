"""Running sums, totals and tridiagonal solves, and fields that lack an axis, against NumPy and SciPy."""

import functools
import random

import numpy as np
import pytest
import scipy.linalg

import oceanhalo as oh
from oceanhalo.devices.cpu import tuning
from oceanhalo.domain import variants
from oceanhalo.grid.layout import splits
from tests.support import random_cases
from tests.support.checks import assert_same_bits, grid, noise, on, one_transport
from tests.support.reference import padded


def thomas(lower, diagonal, upper, right, axis):
    lower, diagonal, upper, right = (
        np.moveaxis(a, axis, 0) for a in np.broadcast_arrays(lower, diagonal, upper, right)
    )
    solution, factors = np.empty_like(right), np.empty_like(right)
    for n in range(len(right)):
        inverse = 1 / (diagonal[n] - lower[n] * factors[n - 1] if n else diagonal[n])
        factors[n], solution[n] = (
            upper[n] * inverse,
            (right[n] - lower[n] * solution[n - 1] if n else right[n]) * inverse,
        )
    for n in reversed(range(len(right) - 1)):
        solution[n] -= factors[n] * solution[n + 1]
    return np.moveaxis(solution, 0, axis)


def running(values, axis, reverse=False):
    return np.flip(np.flip(values, axis).cumsum(axis), axis) if reverse else values.cumsum(axis)


def summed(values, axis):
    return values.cumsum(axis).take([-1], axis)


def whole_domain(job, choose, axes, axis, **options):
    job.patch.setattr(tuning, "useful_threads", lambda *_: 99)
    layout = choose.choice([each for each in splits(job.ranks, len(axes)) if each[axes.index(axis)] == 1])
    cut = random_cases.grid(choose, layout, 4)
    return job.domain(cut, layout=layout, whole=axis, threads=choose.randint(1, 3), **options)


CASES = [on(ranks, axes, axis) for ranks, axes, axis in [(4, "xyz", "z"), (3, "xyz", "y"), (2, "xyz", "x")]]
CASES += [on(2, "xy", "y"), on(3, "xy", "x"), on(1, "x", "x")]


@pytest.mark.filterwarnings("ignore:.*does not join")
@pytest.mark.parametrize(("axes", "axis"), CASES)
@one_transport
@pytest.mark.slow
def test_columns_have_numpys_bits_and_read_the_old_values(job, axes, axis):
    choose, along = random.Random(f"{axes} {axis} {job.backend}"), -1 - axes.index(axis)

    def step(a, b, c, d, s):
        return {
            "a": oh.tridiagonal(-s, 3 + b, c.at(**{axis: 1}), a + b, axis),
            "b": oh.tridiagonal(0.5 * a, 4, -s, b - a, axis),
            "c": 0.1 * oh.cumsum(c * a, axis, reverse=True) + 0.1 * oh.total(oh.cumsum(d, axis) * 0.1, axis),
            "d": oh.cumsum(0.1 * (d.at(x=-1) - a), axis),
        }

    for dtype in ("float64", "float32", "float64")[: 3 if job.backend == "cpu" else 1]:
        domain = whole_domain(job, choose, axes, axis, dtype=dtype)
        a, b, c, d = (noise(domain.grid.shape, seed).astype(dtype) for seed in range(4))
        for name, values in zip("abcd", (a, b, c, d), strict=True):
            domain.field(name, values)
        domain.apply(step, steps=2, s=oh.per_step([0.25, 0.5]))
        for s in np.array([0.25, 0.5], dtype):
            a, b, c, d = (
                thomas(-s, 3 + b, shifted(c, domain.grid, **{axis: 1}), a + b, along),
                thomas(0.5 * a, 4 + 0 * s, -s, b - a, along),
                0.1 * running(c * a, along, reverse=True) + 0.1 * summed(running(d, along) * 0.1, along),
                running(0.1 * (shifted(d, domain.grid, x=-1) - a), along),
            )
        for name, values in zip("abcd", (a, b, c, d), strict=True):
            assert_same_bits(domain[name], values)


def shifted(values, grid, stagger="", walls=None, shape=None, **offsets):
    """As `.at`, for a result of this shape."""
    starts = [3 + offsets.get(name, 0) for name in reversed(grid.axes)]
    parts = zip(starts, shape or values.shape, strict=True)
    return padded(values, grid, 3, stagger, walls)[tuple(slice(start, start + length) for start, length in parts)]


@pytest.mark.parametrize("layout", [on(1, "1x1"), on(4, "2x2"), on(3, "1x3")])
@pytest.mark.parametrize("periodic", ["", "xy"])
@pytest.mark.slow
def test_a_neighbours_column_is_the_column_of_the_neighbours_even_beyond_a_wall(job, layout, periodic):
    domain = job.domain(cut := grid(9, 10, 5, periodic=periodic), layout=layout, whole="z")
    walls = {} if periodic else {"x": oh.Value(0.3), "y": oh.Gradient(lambda x, z: 0.1 * x * z)}
    T = noise(cut.shape)
    domain.field("T", T, walls=walls)
    u, w, eta = domain.field("u", stagger="x"), domain.field("w", stagger="z"), domain.field("eta", along="xy")

    def step(T):
        p, whole = oh.cumsum(T, "z", reverse=True), oh.total(T, "z")
        rising = oh.cumsum(p.at(y=1), "z").at(z=-1, y=1)
        return {"u": oh.difference(p, "x"), "w": rising, "eta": whole.at(x=1, y=-2) - whole}

    def column_at(shape=None, **offsets):
        return shifted(T, cut, walls=walls, shape=shape, **offsets)

    domain.apply(step)
    assert domain.describe(step).halos == {"T": {"x": 1, "y": 2, "z": 0}}
    assert_same_bits(u, running(column_at(u.shape), 0, True) - running(column_at(u.shape, x=-1), 0, True))
    assert_same_bits(w, np.concatenate([np.zeros((1, 10, 9)), running(running(column_at(y=2), 0, True), 0)]))
    assert_same_bits(eta, (summed(column_at(x=1, y=-2), 0) - summed(T, 0))[0])


@pytest.mark.ranks(2)
def test_a_running_sum_is_zero_before_its_start_and_the_total_after_its_end(job):
    domain = job.domain(grid(4, 3), whole="y")
    domain.field("T", lambda x, y: 1 + np.floor(y / 0.7))
    for reverse, offset, expected in ((0, -2, [0, 0, 1]), (0, 2, [6, 6, 6]), (1, -1, [6, 6, 5]), (1, 1, [5, 3, 0])):
        found = domain.derived(lambda T, r=reverse, by=offset: oh.cumsum(T, "y", reverse=r).at(y=by))
        assert_same_bits(found, np.repeat(np.array(expected, float)[:, None], 4, axis=1))


@pytest.mark.ranks(3)
def test_implicit_mixing_on_stretched_levels_equals_scipy_and_keeps_the_heat(job):
    z = oh.Axis(faces=-(np.linspace(3, 0, 13) ** 2))
    domain = job.domain(oh.Grid(x=oh.Axis(6), y=oh.Axis(5), z=z), whole="z")
    start, mixing = 2 + noise(domain.grid.shape), 1.5 + noise((13, 5, 6), 1)
    T = domain.field("T", start)
    domain.field("kappa", mixing, stagger="z", walls={"z": "no-flow"})

    def mix(T, kappa, dz, dz_face, dt):
        passing = dt * kappa / dz_face
        below, above = passing / dz, passing.at(z=1) / dz
        # The first lower and the last upper are not read.
        lower, upper = oh.where(oh.index("z") > 0, -below, np.nan), oh.where(oh.index("z") < 11, -above, np.nan)
        return {"T": oh.tridiagonal(lower, 1 + below + above, upper, T, "z")}

    heat = domain.derived(lambda T, dz: oh.total(T * dz, "z"))
    before = heat.gather()
    domain.apply(mix, dt=7.0)
    after, found = heat.gather(), T.gather()
    if domain.rank == 0:
        assert before.shape == (5, 6)
        np.testing.assert_allclose(after, before, rtol=1e-12)
        passing = np.pad(7.0 * mixing[1:-1, 2, 3] / np.diff(z.centres), 1)
        bands = [-passing[:-1], z.widths + passing[:-1] + passing[1:], -passing[1:]]
        expected = scipy.linalg.solve_banded((1, 1), bands, start[:, 2, 3] * z.widths)
        np.testing.assert_allclose(found[:, 2, 3], expected, rtol=1e-12)


@pytest.mark.ranks(2)
def test_columns_on_faces_have_the_last_walls_face_too(job):
    domain = job.domain(grid(6, 4, 5), whole="z")
    values = noise((6, 4, 7))
    w = domain.field("w", values, stagger="xz")
    assert_same_bits(domain.derived(lambda w: oh.total(w, "z")), summed(values, 0)[0])
    solved = thomas(1.0, 4.0, 1.0, values, 0)
    assert_same_bits(
        domain.derived(lambda w: oh.difference(oh.tridiagonal(1, 4, 1, w, "z"), "z")), np.diff(solved, axis=0)
    )
    domain.apply(lambda w: {"w": oh.tridiagonal(1, 4, 1, w, "z")})
    assert_same_bits(w, solved)


@pytest.mark.parametrize("layout", [on(1, "1x1x1"), on(8, "2x2x2"), on(3, "1x1x3")])
@pytest.mark.parametrize("along", ["xy", "xz", "yz"])
@one_transport
@pytest.mark.slow
def test_a_field_with_two_axes_steps_as_one_that_is_alike_along_the_third(job, layout, along):
    first, second = along
    cut = grid(19, 8, 9, periodic=first if layout == "1x1x3" else "")
    walls = {second: (oh.Value(lambda time: time), oh.Gradient(0.2))}

    def step(a, b, T, x, y, z):
        slope = a.at(**{first: -1}) - a.at(**{second: 2}) + {"x": x, "y": y, "z": z}[first]
        return {
            "a": b.at(**{first: 1, second: -1}) + 0.1 * slope,
            "b": a,
            "T": T.at(x=1, z=-1) * a.at(y=1, z=1) + slope,
        }

    found = []
    for axes in (along, "xyz"):
        domain = job.domain(cut, layout=layout)
        for seed, name in enumerate("ab"):
            values = noise([n if axis in along else 1 for axis, n in zip("zyx", cut.shape, strict=True)], seed)
            start = values.squeeze() if axes == along else np.broadcast_to(values, cut.shape)
            domain.field(name, start, along=axes, walls=walls)
        domain.field("T", noise(cut.shape, 2))
        domain.apply(step, steps=3, time=oh.per_step([0.1, 0.2, 0.3]))
        both = domain.derived(lambda a, b: a.at(**{second: 1}) * b)
        assert both.shape == domain["a"].shape
        mixed = domain.derived(lambda a, x, y, z: a.at(x=-2, y=1, z=1) * (x + y + z))
        found.append([domain["T"].gather(), both.gather(), *domain.reduce(both.max, mixed.sum, domain["b"].min)])
    if domain.rank == 0:
        assert_same_bits(found[0][0], found[1][0])
        assert_same_bits(found[0][1], found[1][1].take(0, "zyx".index(*set("xyz") - set(along))))
    assert found[0][2:] == found[1][2:]


@pytest.mark.parametrize(("along", "layout"), [on(4, "xy", "2x2x1"), on(4, "xz", "1x2x2"), on(2, "yz", "1x1x2")])
@pytest.mark.slow
def test_fused_steps_of_fields_with_two_axes_equal_those_on_a_flat_grid(job, along, layout):
    def stencils(first, second):
        def shift(value, one, two):
            return value.at(**{first: one, second: two})

        return [
            lambda a, b: {"a": shift(b, 1, -1) - 0.5 * shift(a, 0, 1), "b": a},
            lambda b: {"b": shift(b, -1, 0) / 3},
        ]

    axes = {
        "x": oh.Axis(4),
        "y": oh.Axis(4),
        "z": oh.Axis(4),
        along[0]: oh.Axis(21, periodic=True),
        along[1]: oh.Axis(17),
    }
    deep = job.domain(oh.Grid(**axes), layout=layout, steps_per_exchange=3)
    flat = job.domain(oh.Grid(x=axes[along[0]], y=axes[along[1]]), layout=f"{job.ranks}x1")
    for domain, names in ((deep, along), (flat, "xy")):
        for seed, name in enumerate("ab"):
            domain.field(name, noise((18, 21), seed), along=names, stagger=names[1], walls={names[1]: oh.Value(0.5)})
        domain.apply(stencils(*names), steps=7)
    assert deep.describe(stencils(*along)).steps_per_exchange == 3
    assert [deep[name].checksum() for name in "ab"] == [flat[name].checksum() for name in "ab"]


@pytest.mark.parametrize("seed", [on((8, 4, 1, 6)[seed], seed) for seed in range(4)])
@one_transport
@pytest.mark.slow
def test_fused_steps_read_a_field_with_two_axes_as_one_that_is_alike_along_the_third(job, seed):
    def corners(a, k):
        return {"a": a.at(x=1, y=-1, z=1) * k.at(x=-1, y=1, z=1)}

    choose, step = random.Random(f"{seed} {job.backend}"), [corners, random_cases.stencils(seed, list("xyz"), 1)[0]]
    for make in random_cases.domains(job, choose, list("xyz"), "float64", count=4):
        along, constant, found = choose.choice(["xy", "xz", "yz"]), choose.random() < 0.5, []
        for axes in (along, "xyz"):
            domain = make(steps_per_exchange=2)
            values = noise([n if axis in along else 1 for axis, n in zip("zyx", domain.grid.shape, strict=True)])
            start = values.squeeze() if axes == along else np.broadcast_to(values, domain.grid.shape)
            domain.field("k", start, along=axes, constant=constant)
            fields = [domain.field(name, noise(domain.grid.shape, seed)) for seed, name in enumerate("abc")]
            domain.apply(step, steps=5, s=0.3)
            found.append([(field.checksum(), field.max()) for field in fields])
        assert found[0] == found[1]


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
@pytest.mark.parametrize("variant", ["march-warps", "march-1", "march-2", ""], ids=lambda name: name or "timed")
@pytest.mark.slow
def test_every_gpu_variant_reads_fields_with_two_axes_and_runs_beside_columns_points_and_walls(job, variant):
    def spread(T, a, b, c):
        return {"T": 0.2 * (T.at(x=1) + T.at(y=-1) + T.at(z=1) + a.at(x=-1, y=1) * b.at(x=1, z=-1) + c.at(y=1, z=1))}

    def run(domain):
        for seed, (name, along) in enumerate({"a": "xy", "b": "xz", "c": "yz", "T": "xyz"}.items()):
            domain.field(name, noise([domain.grid.axes[axis].cells for axis in along[::-1]], seed), along=along)
        held = domain.field("held", walls={"y": oh.Value(lambda x, z: x * z)})
        points = oh.Points(domain, [[3.2, 4.1, 5.7]])
        domain.apply(spread, steps=4)
        domain.apply(spread, steps=4, T=held)
        summing = lambda T: {"a": oh.total(T, "z") / 20}
        domain.apply([spread, points.inject("T", 1.0), summing, traces := points.record("a")], steps=4)
        return [domain[name].checksum() for name in ("T", "held", "a")], traces.values.tolist()

    expected = run(oh.Domain(cut := grid(12, 14, 20), comm=job.comm, device="cpu", whole="z"))
    job.patch.setenv("OCEANHALO_GPU_KERNEL", variant)
    job.patch.setattr(variants, "FEWEST_CELLS", 0)
    assert run(domain := job.domain(cut, whole="z")) == expected
    assert not variant or domain.describe(spread).kernel == variant


@pytest.mark.ranks(4)
def test_reductions_of_several_totals_do_not_disturb_each_other(job):
    domain = job.domain(grid(6, 8, 4), whole="z")
    values = np.round(64 * noise(domain.grid.shape))
    T, eta = domain.field("T", values), domain.field("eta", along="xy", halo=1)
    plain, squared = domain.derived(lambda T: oh.total(T, "z")), domain.derived(lambda T: oh.total(T * T, "z"))
    assert domain.reduce(plain.sum, squared.sum, plain.max) == (values.sum(), (values**2).sum(), values.sum(0).max())
    assert domain.derived(lambda dz: oh.total(dz, "z")).max() == pytest.approx(4 * 1.3)
    eta.set(plain)
    domain.exchange(eta)
    rows, columns = (slice(part.start, part.stop + 2) for part in eta.region)
    assert np.array_equal(job.host(eta.data), np.pad(values.sum(0), 1, "edge")[rows, columns])
    assert eta.checksum() == plain.checksum()
    T.set(eta)
    assert_same_bits(T, np.broadcast_to(values.sum(0), values.shape))


@pytest.mark.ranks(1)
@pytest.mark.parametrize("cells", [(6,), (6, 8), (6, 8, 3)])
def test_a_total_along_every_axis_is_one_number(job, cells):
    domain = job.domain(grid(*cells))
    domain.field("T", 1.0)
    whole = domain.derived(lambda T: 2 * functools.reduce(oh.total, domain.grid.axes, T))
    assert whole.shape == () and whole.sum() == whole.gather() == 2 * domain.grid.cells


@pytest.mark.ranks(3)
@pytest.mark.backends("cpu")
def test_what_columns_cannot_do_is_refused_with_the_remedy(job):
    tall = grid(4, 4, 30)
    domain = job.domain(tall)
    domain.field("T")
    with pytest.raises(oh.Error, match=r'oh.cumsum needs whole columns along z, which layout 1x1x3 cuts.*whole="z"'):
        domain.apply(lambda T: {"T": oh.cumsum(T, "z")})
    for options, words in (
        ({"whole": "z", "layout": "1x1x3"}, "cuts z, which is to be whole.*1x3x1, 3x1x1"),
        ({"whole": "xyz"}, "3 tiles that leave xyz whole"),
        ({"whole": "w"}, "whole must name axes"),
    ):
        with pytest.raises(oh.Error, match=words):
            job.domain(tall, **options)
    domain = job.domain(tall, whole="z")
    assert domain.layout[2] == 1
    T, eta = domain.field("T"), domain.field("eta", along="xy")
    domain.field("w", stagger="z"), domain.field("bed", along="xy", constant=True)
    for stencil, words in (
        (lambda T: {"eta": T}, "eta has no z axis.*oh.total"),
        (lambda eta: {"bed": eta}, "constant"),
        (lambda T: {"T": oh.tridiagonal(1, 4, 1, T, "z").at(z=1)}, "beyond the ends of its column"),
        (lambda T: {"w": oh.tridiagonal(1, 4, 1, T, "z")}, r'located\("z"\)'),
        (lambda T: {"T": oh.total(T, "k")}, "The axis"),
    ):
        with pytest.raises(oh.Error, match=words):
            domain.apply(stencil)
    for call, words in (
        (lambda: eta.set(T), "T has an axis that eta lacks"),
        (lambda: domain.field("u", along="xy", stagger="z"), "only those can be staggered"),
        (lambda: oh.Particles(domain, [[1, 1, 1]]).paint(eta), "all the axes"),
    ):
        with pytest.raises(oh.Error, match=words):
            call()
