"""A cell's index, lists of fields as results, and the domain's communicator."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import assert_same_bits, grid, layouts, noise


@pytest.mark.parametrize("layout", layouts("1x1", "3x2"))
def test_the_index_counts_in_the_whole_grid_wraps_round_and_runs_past_a_wall(job, layout):
    stretched = oh.Grid(x=oh.Axis(7, periodic=True), y=oh.Axis(faces=np.arange(6) ** 2))
    domain, i, j = job.domain(stretched, layout=layout), np.arange(7.0), np.arange(5.0)[:, None]
    assert_same_bits(domain.derived(lambda: (oh.index("x") + oh.index("y")) % 2), (i + j) % 2)
    assert_same_bits(
        domain.derived(lambda: oh.index("x").at(x=2) + 10 * oh.index("y").at(y=-2)), (i + 2) % 7 + 10 * (j - 2)
    )
    for faces in (False, True):
        v = domain.field(f"v{faces}", stagger="y")
        domain.apply(lambda v, faces=faces: {"v": oh.index("y", faces=faces).at(y=1)}, v=v)
        assert_same_bits(v, np.arange(1.0, 7.0)[:, None] + 0 * i)
    assert domain.derived(lambda: oh.index("y", faces=True)).stagger == "y"


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu", "staged")
def test_a_plain_integer_masks_bits_and_conditions_are_joined(job):
    domain, whole = job.domain(oh.Grid(x=oh.Axis(40))), np.arange(40) - 20
    domain.field("n", whole)
    for function in (lambda n: n & 1, lambda n: 13 & n, lambda n: n | 6, lambda n: n & ~4, lambda n: (n > 3) & 1):
        assert np.array_equal(domain.derived(function).gather(), function(whole))
    assert np.array_equal(domain.derived(lambda n: n & (n + 1)).gather(), np.logical_and(whole, whole + 1))


@pytest.mark.ranks(1)
@pytest.mark.backends("cpu")
def test_an_index_that_float32_cannot_hold_is_refused(job):
    with pytest.raises(oh.Error, match="more cells than float32 can count"):
        job.domain(oh.Grid(x=oh.Axis(2**23 + 1)), dtype="float32").derived(lambda: oh.index("x"))


@pytest.mark.ranks(2)
def test_a_list_of_fields_takes_a_list_of_results(job):
    domain, values = job.domain(grid(6, 5, periodic="xy")), noise((2, 2, 5, 6))
    fields = [[domain.field(f"f{a}{b}", values[a, b]) for b in range(2)] for a in range(2)]
    domain.apply(lambda f: {"f": [[f[b, a].at(x=a, y=b) for b in range(2)] for a in range(2)]}, f=fields)
    domain.apply(lambda f, w: {"f": f * w}, f=fields[1], w=[2.0, 4.0])
    for (a, b), factor in np.ndenumerate([[1, 1], [2, 4]]):
        assert_same_bits(fields[a][b], factor * np.roll(values[b, a], (-b, -a), (0, 1)))
    for stencil, keywords, words in (
        (lambda f: {"f": f[:1]}, {"f": fields[0]}, r"1 value\(s\) for 'f', which is 2 fields"),
        (lambda f: {"f": f[0]}, {"f": fields[0]}, r"1 value\(s\) for 'f', which is 2 fields"),
        (lambda f00: {"f00": [f00, f00]}, {}, "no list of fields"),
        (lambda f: {"f": f}, {"f": [fields[0][0]] * 2}, "two values for field f00"),
    ):
        with pytest.raises(oh.Error, match=words):
            domain.apply(stencil, **keywords)


@pytest.mark.ranks(3)
@pytest.mark.backends("cpu")
def test_comm_is_the_users_own_communicator(job):
    domain = job.domain(grid(6, 6))
    assert domain.comm == job.comm
    assert domain.comm.allreduce(domain.field("T").interior.size) == 36
