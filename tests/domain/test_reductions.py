import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.devices import summary
from oceanhalo.devices.cpu import surveys
from oceanhalo.domain.halo.passes import Pass
from oceanhalo.domain.storage import Storage
from tests.support.checks import assert_same_bits, grid, layouts, noise, on

pytestmark = pytest.mark.backends("cpu", "staged")


def exact_sum(values):
    if not np.isfinite(values).all():
        return sum(values[~np.isfinite(values)].tolist())
    ratios = map(float.as_integer_ratio, values.ravel().tolist())
    total = Fraction(sum(top * (2**1074 // bottom) for top, bottom in ratios), 2**1074)
    return float(total) if abs(total) < 2**1024 - 2**970 else math.inf if total > 0 else -math.inf


def checksum_of(values):
    def mixed(words):
        words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        return words ^ words >> np.uint64(31)

    bits = np.where(np.isnan(values), np.nan, values).astype(np.float64).ravel().view(np.uint64)
    return int(mixed(mixed(np.arange(1, bits.size + 1, dtype=np.uint64)) ^ bits).sum())


def all_four(quantity):
    return quantity.sum, quantity.min, quantity.max, quantity.checksum


def assert_reduced(found, values):
    """`values` is None on the ranks that did not gather them."""
    if values is not None:
        assert_same_bits(np.array(found[:3]), np.array([exact_sum(values), values.min(), values.max()], float))
        assert found[3] == checksum_of(values)


def assert_reduce_as_gathered(domain, quantities):
    found = domain.reduce(*(method for quantity in quantities for method in all_four(quantity)))
    for number, quantity in enumerate(quantities):
        assert_reduced(found[4 * number : 4 * number + 4], quantity.gather())


def cancelling(values, seed):
    """The last half cancels the first, but for one entry, so that any lost bit shows in the sum."""
    half, rng = values.ravel()[: values.size // 2], np.random.default_rng(seed)
    rest = -half
    rest[np.argmin(abs(half))] = 0
    return np.concatenate([half, rng.permutation(rest)]).reshape(values.shape)


def hard_data(shape, dtype, subnormals):
    rng, limits = np.random.default_rng(5), np.finfo(dtype)
    least, most = limits.minexp + 1 - limits.nmant * subnormals, limits.maxexp
    spans = [(0, 1), (-48, 1), (-52, 1), (-56, 1), (-110, 1), (least, most), (least, least + 70), (most - 9, most)]
    spans += [(top - 2, top) for top in range(most - 6, most)]  # on either side of where vectors give up
    for seed, (low, high) in enumerate(spans):
        digits = (rng.uniform(0.5, 0.999, shape) * rng.choice([-1, 1], shape)).astype(dtype)
        values = np.ldexp(digits, rng.integers(low, high, shape, endpoint=True))
        yield from (values, cancelling(values, seed))
    for full in (1 - limits.epsneg, -1 + limits.epsneg, limits.max, limits.tiny, -0.0):
        yield np.full(shape, full, dtype)
    for strays in ([limits.tiny], [np.inf], [-np.inf], [np.inf, -np.inf], [np.nan], [-np.nan, np.inf]):
        values = cancelling(noise(shape).astype(dtype), 0)
        values.flat[rng.choice(values.size, len(strays), replace=False)] = strays
        yield values


@pytest.mark.parametrize("layout", layouts("1x1", "2x2"))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_hard_data_is_reduced_exactly(job, layout, dtype):
    domain = job.domain(grid(128, 34), layout=layout, dtype=dtype)
    field = domain.field("T")
    for values in hard_data(field.shape, dtype, subnormals=job.backend == "cpu" or dtype == "float64"):
        field.set(values)
        found = domain.reduce(*all_four(field))
        assert found[3] == field.checksum()
        assert_reduced(found, values if job.rank == 0 else None)


@pytest.mark.ranks(1)
def test_a_field_keeps_its_subnormals_beside_an_expression_that_may_flush_them(job):
    domain = job.domain(grid(40, 3))
    field, doubled = domain.field("T", 5e-324), domain.derived(lambda T: 2 * T)
    assert domain.reduce(doubled.sum, field.sum) == (doubled.gather().sum(), 120 * 5e-324)
    assert np.float64(5e-324) * 2 > 0, "the processor was left flushing"


def shared_across_rows(T, k):
    """Dear enough that the CPU keeps it in rings."""
    dear = oh.sqrt(T * T + k) / (2 + T)
    return dear.at(x=1) * dear.at(x=-2) + dear.at(y=1) - dear.at(y=-1, x=1)


@pytest.mark.parametrize(
    ("layout", "cells", "periodic", "dtype"),
    [
        on(1, "1x1", (2100, 7), "", "float64"),
        on(1, "1x1", (9, 300), "xy", "float32"),
        on(3, "3x1", (37, 23), "y", "float64"),
        on(4, "2x2", (37, 23), "x", "float32"),
    ],
)
def test_expressions_reduce_to_what_they_gather(job, layout, cells, periodic, dtype):
    domain = job.domain(grid(*cells, periodic=periodic), layout=layout, dtype=dtype)
    walls = {axis: oh.Value(0.25) for axis in "xy" if axis not in periodic}
    T, u = domain.field("T", noise(cells[::-1]), walls=walls), domain.field("u", stagger="x", walls=walls)
    u.set(noise(u.shape, 1))
    domain.field("k", 1 + noise(cells[::-1], 2), constant=True)
    line = domain.field("line", lambda y: np.sin(y), along="y", stagger="y")
    expressions = [
        shared_across_rows,
        lambda T: T.at(x=1, y=-1),
        lambda T, u: oh.derivative(T, "x") * u,
        lambda T: oh.derivative(oh.derivative(T, "x"), "y"),
        lambda line, x: line.at(y=1) * x,
        lambda y: y,
        lambda T: T > 0,
        lambda dx: 3 * dx,
    ]
    quantities = [*map(domain.derived, expressions), T, u, line]
    assert_reduce_as_gathered(domain, quantities)
    domain.apply(lambda T, u: {"T": T.at(y=1) / 2, "u": u.at(x=-1)})  # the ghosts are now stale, in other buffers
    domain["k"].set(2 + noise(cells[::-1], 3))
    assert_reduce_as_gathered(domain, quantities)


@pytest.mark.parametrize(
    ("layout", "cells"), [on(1, "1", (5000,)), on(1, "1x1x1", (1030, 19, 6)), on(4, "1x2x2", (11, 9, 8))]
)
@pytest.mark.slow
def test_other_dimensions_and_threads(job, layout, cells):
    job.patch.setattr(surveys, "_ENTRIES_PER_THREAD", 1)
    domain = job.domain(grid(*cells, periodic="x"), layout=layout, threads=3)
    last = "xyz"[len(cells) - 1]

    def expression(T):
        dear = oh.sqrt(T * T + 1) / (2 + T)
        return sum(dear.at(**{axis: 1}) - dear.at(**{axis: -1}) / 3 for axis in "xyz"[: len(cells)])

    fields = [domain.field("T", noise(cells[::-1])), domain.field("w", lambda x: np.cos(x), stagger=last)]
    assert_reduce_as_gathered(domain, [domain.derived(expression), *fields])


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_a_tile_too_large_for_one_row_of_limbs_takes_several(job):
    job.patch.setattr(summary, "ENTRIES_PER_ROW", 64)
    domain = job.domain(grid(100, 5), threads=1)
    assert_reduce_as_gathered(domain, [domain.field("T", noise((5, 100))), domain.derived(lambda T: T * T)])


@pytest.mark.ranks(2)
def test_one_name_may_have_many_values(job):
    domain = job.domain(grid(8, 4))
    domain.field("T", 1.0), domain.field("S", 3.0)

    def scaled(T, a):
        return a * T

    for factors in ([1.0, 2.0, 1.0], [3.0, 4.0, 3.0], [5.0, 5.0, 6.0], [0.0, -0.0, 0.0]):
        found = domain.reduce(*(domain.derived(scaled, a=a).max for a in factors))
        assert_same_bits(np.array(found), np.array(factors))
    close = [oh.per_step([1.0]), oh.per_step([1 + 2**-52])]
    assert domain.reduce(*(domain.derived(scaled, a=a).max for a in close)) == (1, 1 + 2**-52)
    assert domain.reduce(*(domain.derived(scaled, a=2, T=domain[name]).sum for name in "TS")) == (64, 192)


@pytest.mark.ranks(1)
def test_more_values_than_one_pass_takes(job):
    domain = job.domain(grid(8, 4))
    domain.field("T", 1.0)
    sums = [domain.derived(lambda T, a: a * T, a=n).sum for n in range(11)]
    assert domain.reduce(*sums) == tuple(32.0 * n for n in range(11))
    assert domain.reduce() == ()


def count_calls(job, owner, name):
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    job.patch.setattr(owner, name, counted)
    return calls


@pytest.mark.ranks(2)
def test_no_buffer_is_made_and_views_stay_valid(job):
    domain = job.domain(grid(256, 256))
    T, S = domain.field("T", 1.0), domain.field("S", 2.0)
    wide = domain.field("wide", 3.0, halo=4)  # the other two keep their padding until the next apply
    view, slope = T.interior, domain.derived(lambda T, S: T.at(x=1) * S.at(y=-1))
    buffers = count_calls(job, Storage, "buffer_of")
    arrays = count_calls(job, type(domain._oh_core.context.device), "allocate")
    assert domain.reduce(slope.max, T.max, wide.max) == (2, 1, 3)
    view[...] = 5.0
    assert (slope.min(), S.min()) == (10, 2)
    assert not buffers and not domain._oh_core.context.storage.spares
    assert max(entries for _, entries in arrays) < view.size / 8
    mixed = domain.derived(lambda T, wide: T.at(y=3) * wide)
    assert domain.reduce(mixed.max, T.max, S.max) == (15, 5, 2)
    view[...] = 7.0
    assert (mixed.max(), T.min()) == (21, 7)


@pytest.mark.ranks(2)
def test_several_reductions_make_one_exchange_one_pass_and_one_collective(job):
    domain = job.domain(grid(16, 16))
    T, S = domain.field("T", noise((16, 16))), domain.field("S", noise((16, 16), 1))
    first, second = domain.derived(lambda T: T.at(y=1) - T), domain.derived(lambda S, T: S.at(y=-1) * T)
    methods = (first.sum, second.min, second.max, T.checksum, S.sum)
    singly, context = tuple(method() for method in methods), domain._oh_core.context
    collectives, exchanges = count_calls(job, context.comm, "allgather"), count_calls(job, Pass, "run")
    made, copies = count_calls(job, context.device, "summariser"), count_calls(job, context.device, "read")
    assert domain.reduce(*methods) == singly
    assert (len(collectives), len(exchanges), len(copies)) == (1, 1, job.backend != "cpu")
    assert [len(survey.modes) for survey in made[0][0]] == [4]
    domain.reduce(*methods), domain.derived(lambda S, T: S * T).sum()
    assert (len(exchanges), len(made)) == (2, 2), "the plan is kept, and what reads no neighbour needs no exchange"


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_mistakes_are_refused_with_the_remedy(job):
    domain = job.domain(grid(8, 8))
    T, foreign = domain.field("T", 1.0, halo=1), job.domain(grid(8, 8)).field("S")
    for mistake in (T, T.sum(), [T.min, T.max], T.gather, "T", np.ones(3).sum, sum):
        with pytest.raises(oh.Error, match=r"as in domain.reduce\(T.min, T.max\)"):
            domain.reduce(T.max, mistake)
    with pytest.raises(oh.Error, match="S belongs to another domain"):
        domain.reduce(T.max, foreign.max)
    with pytest.raises(oh.Error, match="same collective calls"):
        domain.reduce(T.max, T.min if job.rank else T.sum)
    with domain.exchanging(T):
        assert domain.reduce(T.min, T.sum) == (1, 64)
        with pytest.raises(oh.Error, match="move this out"):
            domain.reduce(T.min, domain.derived(lambda T: 2 * T).sum)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("name", ["ShallowWater", "Inundation"])
def test_budgets_are_one_collective_unless_a_subclass_has_its_own(job, name):
    class Heavier(getattr(oh, name)):
        def energy(self):
            return 1025 * super().energy()

    plain, heavier = (kind(job.domain(grid(8, 8)), bed=-10.0) for kind in (getattr(oh, name), Heavier))
    for model in (plain, heavier):
        model.set(eta=noise((8, 8)))
    volume, energy = plain.volume(), plain.energy()
    assert heavier.budgets() == {"volume": volume, "energy": 1025 * energy}
    collectives = count_calls(job, plain.domain._oh_core.context.comm, "allgather")
    assert plain.budgets() == {"volume": volume, "energy": energy}
    assert len(collectives) == 1


def test_a_derived_quantity_with_other_numbers_is_not_traced_again():
    domain, traces = oh.Domain(oh.Grid(x=oh.Axis(4)), device="cpu"), itertools.count()
    domain.field("T", 1.0)

    def scaled(T, factor):
        next(traces)
        return T * factor

    quantities = [domain.derived(scaled, factor=factor) for factor in (2.0, 3, 0.0, -0.0)]
    assert [each.sum() for each in quantities] == [8, 12, 0, 0]
    assert [np.signbit(each.gather()[0]) for each in quantities] == [False, False, False, True]
    assert next(traces) == 1
