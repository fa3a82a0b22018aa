"""%, // and divmod give NumPy's bits."""

import numpy as np
import pytest

import oceanhalo as oh
from benchmarks.functions import without_subnormals
from tests.support.checks import assert_same_bits, grid

DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])
COUNT = 4000


def pairs(dtype):
    """Special values with each other, any two sizes, and numbers at and next to whole multiples."""
    kind, random = np.finfo(dtype), np.random.default_rng(0)
    sizes = [0, kind.tiny, 0.1, 0.5, 1, 2, 3, 7.5, 360, 1 / kind.eps + 1, 2 / kind.eps, kind.max, np.inf, np.nan]
    special = np.meshgrid(*[np.array([sign * size for size in sizes for sign in (1, -1)], dtype)] * 2)

    def sized(least, most):
        return (random.choice([-1, 1], COUNT) * 2 ** random.uniform(least, most, COUNT)).astype(dtype)

    least, divisors = kind.minexp + kind.nmant + 1, sized(-20, 20)
    multiples = divisors * np.rint(sized(0, kind.nmant + 4))
    a = [
        special[0].ravel(),
        sized(least, kind.maxexp - 0.01),
        multiples,
        *np.nextafter(multiples, [[0], [np.inf]], dtype=dtype),
    ]
    b = [special[1].ravel(), sized(least, kind.maxexp - 0.01), divisors, divisors, divisors]
    return np.concatenate(a), np.concatenate(b)


def assert_as_numpy(domain, function, a, b, **scalars):
    domain.apply(lambda a, b, s=None: dict(zip("qrf", function(a, b, s), strict=True)), **scalars)
    with np.errstate(all="ignore"):
        for name, expected in zip("qrf", function(a, b, scalars.get("s")), strict=True):
            assert_same_bits(domain[name], without_subnormals(expected))


def filled(make, dtype):
    a, b = pairs(dtype)
    domain = make(grid(len(a)), dtype=dtype)
    for name, values in {"a": a, "b": b, "q": 0, "r": 0, "f": 0}.items():
        domain.field(name, values)
    return domain, a, b


@DTYPES
@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_of_two_fields(job, dtype):
    domain, a, b = filled(job.domain, dtype)
    assert_as_numpy(domain, lambda a, b, s: (a // b, a % b, np.fmod(a, b)), a, b)


@DTYPES
@pytest.mark.parametrize("number", [2, -4, 1, 0.1, 360, 0, np.inf])
def test_with_a_number_or_a_scalar_on_either_side(number, dtype):
    domain, a, b = filled(oh.Domain, dtype)
    assert_as_numpy(domain, lambda a, b, s: (*divmod(a, number), np.fmod(a, number)), a, b)
    assert_as_numpy(domain, lambda a, b, s: (*divmod(number, b), number % b), a, b)
    assert_as_numpy(domain, lambda a, b, s: (np.floor_divide(a, s), np.mod(a, s), s // b), a, b, s=number)


def test_of_scalars_alone_and_of_conditions():
    domain = oh.Domain(grid(4))
    domain.field("T")
    domain.apply(lambda T, n: {"T": 10 * T + n % 3 + n // 4}, steps=4, n=oh.per_step([-1, 4, 5, 6]))
    assert domain["T"].max() == 1231
    assert domain.derived(lambda x: (x > 2) % 2 + 7 // (x > 0)).gather().tolist() == [7, 7, 8, 8]


def test_a_power_of_two_costs_no_division():
    domain = oh.Domain(grid(4), device="cpu")
    domain.field("T")
    assert ["fdiv" in domain.describe(lambda T, n=n: {"T": T % n}).source for n in (2, 3)] == [False, True]
