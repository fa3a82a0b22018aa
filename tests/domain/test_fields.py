import math
import tracemalloc

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.domain import field as field_module
from oceanhalo.domain import gathering
from tests.support.checks import assert_same_bits, grid, layouts, noise

pytestmark = pytest.mark.backends("cpu", "staged")


@pytest.mark.parametrize("layout", layouts("1x1", "3x1", "2x3"))
def test_fields_start_from_numbers_arrays_and_functions(job, layout):
    for module in (field_module, gathering):
        job.patch.setattr(module, "SLAB_ENTRIES", 7)
    domain = job.domain(grid(37, 23, periodic="y"), layout=layout)
    x, y = domain.grid.x, domain.grid.y
    assert_same_bits(domain.field("a", 3), np.full((23, 37), 3.0))
    assert_same_bits(domain.field("b", lambda y, x: x + 100 * y), x.centres + 100 * y.centres[:, None])
    assert_same_bits(domain.field("c", lambda x, y: x - y, stagger="xy"), x.faces - y.faces[:, None])
    assert_same_bits(domain.field("d", lambda y: y, along="y"), y.centres)
    assert_same_bits(domain.field("e", job.device(noise((23, 37)))), noise((23, 37)))
    assert (domain["c"].shape, domain["d"].sum()) == ((23, 38), math.fsum(y.centres))
    assert (domain["a"].gather() is None) == (job.rank > 0)


@pytest.mark.ranks(2)
def test_any_memory_order_or_type_reads_like_the_plain_array(job):
    plain = np.arange(35.0).reshape(5, 7)
    strided = np.repeat(plain, 2, axis=1)[:, ::2]
    forms = [
        np.asfortranarray(plain),
        plain.T.copy().T,
        strided,
        plain.astype(">f4"),
        plain.astype("i2"),
        plain.tolist(),
    ]
    field = job.domain(grid(7, 5)).field("T")
    for form in [*forms, plain[::-1].copy()[::-1], np.ma.masked_array(plain)]:
        field.set(0)
        field.set(form)
        assert_same_bits(field, plain)


@pytest.mark.ranks(2)
def test_bad_fields_are_refused_on_all_ranks_and_leave_nothing_behind(job):
    domain = job.domain(grid(7, 5, periodic="y"))
    domain.field("T")
    for name, values, options, phrase in [
        ("T", 0, {}, "already has"),
        ("2x", 0, {}, "parameter can have"),
        ("a", np.zeros((7, 5)), {}, r"indexed \[y, x\], of shape \(5, 7\)"),
        ("a", np.zeros((5, 7)), {"stagger": "x"}, "one entry more"),
        ("a", np.zeros((5, 7), complex), {}, "real numbers"),
        ("a", "warm", {}, "real numbers"),
        ("a", np.ma.masked_equal(np.eye(5, 7), 1), {}, "masked"),
        ("a", lambda x: math.sin(x), {}, "np.sin"),
        ("a", lambda x: 1 if x > 2 else 0, {}, "np.where"),
        ("a", lambda lon: lon, {}, "'lon'"),
        ("a", lambda x: np.zeros(7), {}, "part of the grid"),
        ("a", np.zeros((5, 7)) if job.rank == 0 else None, {}, "On rank 1"),
        ("a", 0, {"stagger": "z"}, "axes of the grid"),
        ("a", 0, {"along": ""}, "one axis"),
        ("a", 0, {"walls": {"y": "no-flow"}}, "periodic"),
        ("a", 0, {"walls": {"x": "noflow"}}, "oh.Value"),
    ]:
        with pytest.raises(oh.Error, match=phrase):
            domain.field(name, values, **options)
    assert list(domain.fields) == ["T"]


@pytest.mark.ranks(2)
def test_bad_domains_are_refused_on_all_ranks(job):
    for cells, options, phrase in [
        ((8, 8), {"dtype": "int32"}, "float64, float32"),
        ((8, 8), {"device": "cuda"}, "auto, cpu, gpu"),
        ((8, 8 + job.rank), {}, "different grids"),
        ((10**7, 10**7), {}, "does not fit in memory.*more nodes"),
        ((8, 8), {"transport": "staged" if job.backend == "cpu" else "host"}, "CPU"),
    ]:
        with pytest.raises(oh.Error, match=phrase):
            job.domain(grid(*cells), **options)


@pytest.mark.ranks(2)
def test_views_stay_valid_until_the_next_apply(job):
    domain = job.domain(grid(20, 20, periodic="xy"))
    view = domain.field("T", 1.0, halo=1).interior
    domain.field("wide", halo=4), domain.field("k", 2.0, constant=True)
    far = domain.derived(lambda T, k: T.at(x=6) * k.at(y=5))
    assert far.max() == 2
    domain.exchange("T", "wide")
    view[...] = 3.0
    assert (far.min(), domain["T"].min()) == (6, 3)
    domain.apply(lambda T, k: {"T": T.at(y=-3) * k.at(y=5)})
    assert (far.min(), domain["T"].min()) == (12, 6)


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_a_constant_cannot_be_written_through_a_view(job):
    with pytest.raises(ValueError, match="read-only"):
        job.domain(grid(4)).field("k", constant=True).interior[0] = 1


@pytest.mark.parametrize("layout", layouts("1x1", "1x3", "4x2"))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reductions_are_exact_on_any_layout(job, layout, dtype):
    values = (noise((23, 38)) * 10 ** (30 * noise((23, 38), 1))).astype(dtype)
    values[3, :2] = np.finfo(dtype).max, -np.finfo(dtype).max
    field = job.domain(grid(37, 23), layout=layout, dtype=dtype).field("u", values, stagger="x")
    alone = job.alone(grid(37, 23), dtype=dtype).field("u", values, stagger="x")
    assert (field.sum(), field.min(), field.max()) == (math.fsum(values.ravel().tolist()), values.min(), values.max())
    assert field.checksum() == alone.checksum()
    alone.set(values[::-1])
    assert field.checksum() != alone.checksum()


@pytest.mark.ranks(2)
def test_reductions_of_what_is_not_finite(job):
    field, inf, nan = job.domain(grid(4)).field("T"), np.inf, np.nan
    for values, expected in [
        ([1, 2, 3, inf], (inf, 1, inf)),
        ([-inf, 2, 3, inf], (nan, -inf, inf)),
        ([1, 2, 3, nan], (nan, nan, nan)),
        ([-nan, 2, 3, 4], (nan, nan, nan)),
        ([1e308] * 4, (inf, 1e308, 1e308)),
        ([0.0, -0.0, -0.0, 0.0], (0.0, -0.0, 0.0)),
        ([5e-324, 0, 0, 5e-324], (1e-323, 0, 5e-324)),
    ]:
        field.set(values)
        assert_same_bits(np.array([field.sum(), field.min(), field.max()]), np.array(expected, float))


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_neither_a_step_nor_a_start_allocates_a_tile(job):
    domain = job.domain(grid(2048, 2048, periodic="y"))
    field, step = domain.field("T"), oh.stencil(lambda T: {"T": T.at(x=1) + T.at(y=1)})
    for action, most in ((lambda: domain.apply(step, steps=20), 16_000), (lambda: field.set(lambda x, y: x * y), 5e6)):
        action()
        tracemalloc.start()
        action()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most  # a row takes 16 kB, and a tile 16 MB


@pytest.mark.ranks(1)
def test_a_field_can_be_set_from_a_view_of_itself(job):
    job.patch.setattr(field_module, "SLAB_ENTRIES", 7)
    field = job.domain(grid(7, 5)).field("T", noise((5, 7)))
    field.set(field.interior[::-1])
    assert_same_bits(field, noise((5, 7))[::-1])


@pytest.mark.ranks(2)
def test_views_take_augmented_assignment(job):
    domain = job.domain(grid(6))
    field = domain.field("T", halo=1)
    field.interior = 1.0
    field.interior += field.interior
    field.data += field.data
    assert (field.min(), field.max()) == (4, 4)
    with pytest.raises(oh.Error, match="constant"):
        domain.field("k", constant=True).interior = 1.0


def test_a_field_does_not_pass_for_an_array(tmp_path):
    field = oh.Domain(grid(4), device="cpu").field("T")
    for use in (
        lambda: np.save(tmp_path / "T", field),
        lambda: np.max(field),
        lambda: oh.sqrt(field),
        lambda: field[0],
    ):
        with pytest.raises(oh.Error, match="gather"):
            use()
