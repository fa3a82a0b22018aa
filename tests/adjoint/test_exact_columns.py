"""Gradients through columns and through fields that lack axes, where the answer is known."""

import functools

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.faces import core_of
from tests.support.checks import assert_same_bits, grid, noise, on

CPU = pytest.mark.backends("cpu")


def whole_numbers(shape, seed=0):
    """Their sums and products are exact."""
    return np.round(8 * noise(shape, seed)) + 0.0


@CPU
@pytest.mark.ranks(2)
def test_what_is_read_past_a_running_sums_ends_weighs_nothing_or_as_its_total(job):
    domain = job.domain(grid(4, 3, periodic="y"), whole="y")
    domain.field("T")
    with oh.Tape(domain) as tape:
        pass
    weights = np.array([[1.0], [10.0], [100.0]]).repeat(4, axis=1)
    cases = (0, -2, [100, 0, 0]), (0, 1, [111, 111, 110]), (1, -1, [11, 111, 111]), (1, 1, [0, 1, 11])
    for reverse, offset, expected in cases:
        read = domain.derived(lambda T, r=reverse, by=offset: oh.cumsum(T, "y", reverse=r).at(y=by))
        found = tape.gradient((read, weights), wrt="T")["T"]
        assert_same_bits(found, np.array(expected, float)[:, None].repeat(4, axis=1))


@CPU
@pytest.mark.ranks(1)
def test_a_running_sum_inside_a_neighbours_column_does_not_wrap_round(job):
    domain = job.domain(grid(4, 3, periodic="y"))
    domain.field("T")
    with oh.Tape(domain) as tape:
        pass
    read = domain.derived(lambda T: oh.total(oh.cumsum(T, "y"), "x").at(y=1))
    found = tape.gradient((read, np.array([1.0, 10.0, 100.0])), wrt="T")["T"]
    assert_same_bits(found, np.array([[111.0], [111.0], [110.0]]).repeat(4, axis=1))


@CPU
@pytest.mark.ranks(1)
@pytest.mark.parametrize("cells", [(6,), (6, 4), (6, 4, 3)])
def test_a_loss_may_be_totalled_along_some_axes_or_all(job, cells):
    domain = job.domain(cut := grid(*cells))
    domain.field("T", values := whole_numbers(cut.shape))
    with oh.Tape(domain) as tape:
        domain.apply(lambda T, s: {"T": s * T}, s=2.0)
    whole = domain.derived(lambda T: functools.reduce(oh.total, cut.axes, T) ** 2)
    found = tape.gradient((whole, 3.0), wrt=["T", "s"])
    assert_same_bits(found["T"], np.full(cut.shape, 24 * values.sum()))
    assert found["s"] == 12 * values.sum() ** 2
    with pytest.raises(oh.Error, match="Give one number"):
        tape.gradient((whole, np.ones(6)), wrt="T")
    if len(cells) > 1:
        profile = domain.derived(lambda T: functools.reduce(oh.total, list(cut.axes)[1:], T * T))
        weights = np.arange(1.0, 7)
        assert_same_bits(tape.gradient((profile, weights), wrt="T")["T"], 8 * values * weights + 0.0)


@CPU
@pytest.mark.ranks(2)
def test_a_total_of_a_field_with_two_axes_counts_once_where_the_third_is_cut(job):
    domain = job.domain(grid(5, 4, 6), layout="1x1x2")
    domain.field("eta", values := whole_numbers((4, 5)), along="xy")
    with oh.Tape(domain) as tape:
        domain.apply(lambda eta, s: {"eta": s * eta}, s=2.0)
    found = tape.gradient(domain.derived(lambda eta: oh.total(oh.total(eta, "x"), "y")), wrt=["eta", "s"])
    assert_same_bits(found["eta"], np.full((4, 5), 2.0))
    assert found["s"] == values.sum()


@CPU
@pytest.mark.ranks(4)
def test_set_fills_every_level_or_takes_a_total_and_one_axis_has_a_gradient(job):
    domain = job.domain(cut := grid(8, 6, 3), layout="2x2x1")
    start, line, weights = whole_numbers(cut.shape), whole_numbers(8, 1), whole_numbers(cut.shape, 2)
    T, eta = domain.field("T", start), domain.field("eta", along="xy")
    domain.field("line", line, along="x")
    with oh.Tape(domain) as tape:
        eta.set(domain.derived(lambda T, line: oh.total(T * line, "z")))
        T.set(eta)
    found = tape.gradient((T, weights), wrt=["T", "line"])
    assert_same_bits(found["T"], np.broadcast_to(weights.sum(0) * line + 0.0, cut.shape))
    assert_same_bits(found["line"], (weights.sum(0) * start).sum((0, 1)))


@CPU
@pytest.mark.ranks(1)
@pytest.mark.parametrize("levels", [1, 4])
def test_a_solve_passes_nothing_to_the_ends_that_it_does_not_read_or_from_a_column_that_is_masked(job, levels):
    domain = job.domain(grid(2, levels))
    lower, diagonal, upper, right = noise((4, levels, 2))
    diagonal += 3
    lower[0] = upper[-1] = np.nan
    lower[:, 1] = diagonal[:, 1] = upper[:, 1] = 0  # as on land
    for name, values in zip("abcd", (lower, diagonal, upper, right), strict=True):
        domain.field(name, values)
    with oh.Tape(domain) as tape:
        domain.apply(lambda a, b, c, d: {"d": oh.where(b > 0, oh.tridiagonal(a, b, c, d, "y"), 0)})
    found = tape.gradient(domain["d"], wrt=list("abcd"))
    inverse = np.linalg.inv(np.diag(lower[1:, 0], -1) + np.diag(diagonal[:, 0]) + np.diag(upper[:-1, 0], 1))
    by_right, solution = inverse.sum(0), np.pad(inverse @ right[:, 0], 1)
    expected = [*(-by_right * solution[at : at + levels] for at in range(3)), by_right]
    for name, values in zip("abcd", expected, strict=True):
        np.testing.assert_allclose(found[name].gather(), np.stack([values, 0 * values], 1), rtol=1e-13)


def ocean(T, u, eta, kappa, depth, dz, dt):
    pressure = oh.cumsum(T * dz, "z", reverse=True) + eta
    diagonal = 1 + kappa + kappa.at(z=1) + 0.1 * pressure.at(z=-1) ** 2
    return {
        "u": u - dt * oh.difference(pressure, "x"),
        "eta": eta - dt * oh.difference(oh.total(u * dz, "z"), "x") * depth + 0.1 * eta.at(y=1),
        "T": oh.tridiagonal(-kappa, diagonal, -kappa.at(z=1), T + dt * u, "z"),
    }


def ocean_run(domain, memory=None, taped=True):
    """The checksums of the fields at the end, and of the gradient."""
    shape = domain.grid.shape
    fields = [
        domain.field("T", noise(shape)),
        domain.field("u", stagger="x", walls={"x": "no-flow"}),
        domain.field("eta", noise(shape[1:], 1), along="xy"),
    ]
    domain.field("kappa", lambda z: 0.2 + 0.1 * z, along="z", stagger="z", walls={"z": "no-flow"})
    domain.field("depth", 1 + 0.2 * noise(shape[1:], 2), along="xy", constant=True)
    points = oh.Points(domain, [[3.2, 2.1, 1.7]])
    step = [ocean, points.inject("T", 1.0), traces := points.record("eta")]
    if not taped:
        domain.apply(step, steps=12, dt=0.1)
        return [field.checksum() for field in fields]
    storage = core_of(domain).storage
    with oh.Tape(domain, memory=memory and memory * storage.most_bytes(storage.axes)) as tape:
        domain.apply(step, steps=12, dt=0.1)
    loss, found = [(traces, 1.0), domain.derived(lambda T: oh.total(T * T, "z"))], []
    for _ in range(2):
        *by_fields, by_dt = tape.gradient(loss, wrt=["T", "eta", "kappa", "depth", "dt"]).values()
        found.append([*(each.checksum() for each in by_fields), by_dt])
    assert found[0] == found[1] and np.isfinite(by_dt)
    return [field.checksum() for field in fields], found[0]


@pytest.mark.backends("cpu", "staged", also_real="staged")
@pytest.mark.ranks(2)
@pytest.mark.slow
def test_an_oceans_gradient_has_the_same_bits_on_any_layout_memory_and_device(job):
    cut = grid(10, 6, 4, periodic="y")
    found = ocean_run(job.domain(cut, layout="2x1x1", dtype="float32"), memory=14)
    if job.rank == 0:
        assert found == ocean_run(job.alone(cut, dtype="float32"))
        assert found[0] == ocean_run(job.alone(cut, dtype="float32"), taped=False)


@CPU
@pytest.mark.parametrize(("along", "layout"), [on(4, "xy", "2x1x2"), on(2, "yz", "1x1x2")])
def test_fused_steps_of_fields_with_two_axes_have_the_gradient_of_those_on_a_flat_grid(job, along, layout):
    def gradient(domain, first, second, memory=None):
        def step(a, b, s):
            return {"a": s * b.at(**{first: 1, second: -1}) * a - 0.5 * a.at(**{second: 1}), "b": a}

        for seed, name in enumerate("ab"):
            values = noise((18, 21), seed)
            domain.field(name, values, along=first + second, stagger=second, walls={second: oh.Value(0.5)})
        storage = core_of(domain).storage
        with oh.Tape(domain, memory=memory and memory * storage.most_bytes(core_of(domain["a"]).kind.varies)) as tape:
            domain.apply(step, steps=20, s=0.3)
        found = tape.gradient((domain["a"], noise((18, 21), 2)), wrt=["a", "b", "s"])
        return found["a"].checksum(), found["b"].checksum(), found["s"]

    axes = dict.fromkeys("xyz", oh.Axis(4)) | {along[0]: oh.Axis(21, periodic=True), along[1]: oh.Axis(17)}
    deep = functools.partial(job.domain, oh.Grid(**axes), layout=layout, steps_per_exchange=3)
    flat = job.alone(oh.Grid(x=axes[along[0]], y=axes[along[1]]))
    assert gradient(deep(), *along) == gradient(deep(), *along, memory=25) == gradient(flat, "x", "y")
