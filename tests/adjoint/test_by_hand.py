"""Hand-written code with its adjoint, against the gradients of the same arithmetic as stencils."""

import numba
import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import assert_same_bits, grid, noise, on

alone = pytest.mark.ranks(1)
pytestmark = pytest.mark.backends("cpu")


@numba.njit
def smooth(a, b, j0, j1, i0, i1):
    for j in range(j0, j1):
        for i in range(i0, i1):
            b[j, i] = (a[j, i - 1] + a[j, i + 1] + a[j - 1, i] + a[j + 1, i] + 4 * a[j, i]) / 8


def smoothing(domain):
    """The kernel of examples/own_kernel.py. It is symmetric, walls and all, so it is its own adjoint."""

    def both(old, new):
        ny, nx = old.interior.shape
        with domain.exchanging(old):
            smooth(old.data, new.data, 2, ny, 2, nx)
        for rim in ((1, 2, 1, nx + 1), (ny, ny + 1, 1, nx + 1), (2, ny, 1, 2), (2, ny, nx, nx + 1)):
            smooth(old.data, new.data, *rim)

    def part(old, new):
        return oh.with_adjoint(
            lambda: both(domain[old], domain[new]),
            lambda after, before: both(after[new], before[old]),
            reads=domain[old],
            writes=domain[new],
        )

    return [part("T", "next"), part("next", "T")]


def as_stencil(T):
    return {"T": (T.at(x=-1) + T.at(x=1) + T.at(y=-1) + T.at(y=1) + 4 * T) / 8}


def react(T, rate):
    return {"T": T - rate * T * T}


def smoothed(domain, step, fields=1000):
    T = domain.field("T", noise(domain.grid.shape), halo=1, walls={"y": (oh.Value(0.5), "mirror")})
    domain.field("next", halo=1, walls={"y": (oh.Value(0.5), "mirror")})
    model, storage = oh.Model(domain, step=[*step(domain), react], scalars={"rate": 0.2}), domain._oh_core.storage
    with oh.Tape(domain, memory=fields * storage.most_bytes(storage.axes)) as tape:
        model.advance(steps=9)
    first, second = (tape.gradient((T, noise(T.shape, 1)), wrt=["T", "rate"]) for _ in range(2))
    assert first["T"].checksum() == second["T"].checksum()
    return T.gather(), first["T"].gather(), first["rate"]


@pytest.mark.ranks(2)
def test_the_examples_kernel_in_a_model_on_any_layout_and_memory(job):
    found = smoothed(domain := job.domain(grid(9, 8, periodic="x"), layout="2x1"), smoothing, fields=7)
    if job.rank == 0:
        expected = smoothed(job.alone(domain.grid), lambda domain: [as_stencil] * 2)
        for own, other, plain in zip(found, expected, smoothed(job.alone(domain.grid), smoothing), strict=True):
            np.testing.assert_allclose(own, other, rtol=0, atol=1e-13)
            np.testing.assert_array_equal(own, plain)


def shifted(field, y, x):
    ny, nx = field.interior.shape
    return field.data[2 + y :][:ny, 2 + x :][:, :nx]


def lopsided(a, k, dt):
    return {"a": dt * k * a.at(x=-2, y=1) * a.at(x=1, y=-2) + a.at(x=2, y=2)}


def lopsided_by_hand(domain):
    def forward(a, k, dt):
        domain.exchange(a)
        a.interior = dt * k.interior * shifted(a, 1, -2) * shifted(a, -2, 1) + shifted(a, 2, 2)

    def adjoint(after, before, a, k, dt):
        weight = after["a"].interior
        shifted(before["a"], 1, -2)[...] += dt * k.interior * shifted(a, -2, 1) * weight
        shifted(before["a"], -2, 1)[...] += dt * k.interior * shifted(a, 1, -2) * weight
        shifted(before["a"], 2, 2)[...] += weight
        before["k"].interior = dt * shifted(a, 1, -2) * shifted(a, -2, 1) * weight

    return oh.with_adjoint(forward, adjoint, reads=[domain["a"], domain["k"]], writes=[domain["a"]])


@pytest.mark.parametrize(
    ("layout", "stagger", "periodic"), [on(1, "1x1", "", "y"), on(4, "2x2", "x", "y"), on(3, "1x3", "y", "")]
)
def test_what_an_adjoint_puts_in_ghosts_reaches_their_owners(job, layout, stagger, periodic):
    def run(domain, step):
        walls = {axis: (oh.Value(0.4), oh.Gradient(0.2)) for axis in "xy" if axis != periodic}
        a, k = (
            domain.field("a", stagger=stagger, walls=walls, halo=2),
            domain.field("k", stagger=stagger, constant=True),
        )
        a.set(noise(a.shape))
        k.set(noise(a.shape, 1))
        step, dt = step(domain), oh.per_step([0.3, 0.5, 0.7])
        with oh.Tape(domain) as tape:
            domain.apply(step, steps=3, dt=dt)
        found, end = tape.gradient((a, noise(a.shape, 2)), wrt=["a", "k"]), a.checksum()
        a.set(noise(a.shape))
        domain.apply(step, steps=3, dt=dt)
        assert a.checksum() == end
        return a.gather(), found["a"].gather(), found["k"].gather()

    found = run(domain := job.domain(grid(9, 6, periodic=periodic), layout=layout), lopsided_by_hand)
    for own, other in zip(found, run(job.alone(domain.grid), lambda _: lopsided), strict=True) if job.rank == 0 else ():
        np.testing.assert_allclose(own, other, rtol=0, atol=1e-13)


@alone
def test_both_may_be_made_of_stencils_and_take_arrays(job):
    domain = job.domain(grid(6))
    a, b = domain.field("a", noise(6)), domain.field("b", 1.0)

    def scaled(source, target, by):
        return {"target": by * source}

    part = oh.with_adjoint(
        lambda w: domain.apply(scaled, source=a, target=b, by=w.sum()),
        lambda after, before, w: domain.apply(scaled, source=after["b"], target=before["a"], by=w.sum()),
        reads=a,
        writes=b,
    )
    with oh.Tape(domain) as tape:
        domain.apply(part, w=[1.0, 2.0])
    found = tape.gradient((b, noise(6, 1)), wrt=["a", "b"])
    assert_same_bits(found["a"], 3 * noise(6, 1))
    assert_same_bits(found["b"], np.zeros(6))
    with pytest.raises(oh.Error, match=r"wrt has w.*Make it a constant field"):
        tape.gradient(b, wrt="w")


@pytest.mark.ranks(2)
def test_fields_that_were_not_named_are_refused_on_all_ranks(job):
    domain = job.domain(grid(6, 4), layout="2x1")
    a, b, row = domain.field("a", 1.0), domain.field("b"), domain.field("row", 1.0, along="y")

    def stray(*weights):
        if job.rank:
            b.interior[0, 0] += 1

    def nothing(*weights):
        pass

    def peek():
        a.interior[...] = row.interior[:, None]

    for forward, adjoint, reads, message in [
        (stray, nothing, [a, b], r"stray changed b.*Add it to writes"),
        (lambda: b.set(7.0), nothing, [a], "changed b"),
        (nothing, stray, [a, b], r"stray changed b.*only the fields that it is given"),
        (peek, nothing, [a], r"peek viewed row.*Add it to reads"),
        (peek, nothing, [a, row], 'whole="x"'),
        (lambda a: {"a": a}, nothing, [a], "would be lost"),
        (lambda b: None, nothing, [a], "parameter 'b'"),
        (nothing, lambda weights: None, [a], r"adjoint\(after, before\)"),
        (nothing, nothing, ["a"], r'reads=\[domain\["T"\]\]'),
    ]:
        a.set(1.0)
        with pytest.raises(oh.Error, match=message):
            with oh.Tape(domain) as tape:
                domain.apply(oh.with_adjoint(forward, adjoint, reads=reads, writes=a))
            tape.gradient(a, wrt=["a", "row"])
