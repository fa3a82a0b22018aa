"""Each operation's derivative against mpmath's, and what it is at a kink."""

import mpmath
import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.stencils.derivatives import DERIVATIVES
from oceanhalo.stencils.expression import _PLAIN
from oceanhalo.stencils.operations import TESTS

EXACT = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "negative": lambda a: -a,
    "absolute": abs,
    "copysign": lambda a, b: abs(a) * mpmath.sign(b),
    "log2": lambda a: mpmath.log(a, 2),
    "fmod": lambda a, b: a - b * int(a / b),
    "cbrt": lambda a: mpmath.sign(a) * mpmath.cbrt(abs(a)),
    **{f"arc{name}": getattr(mpmath, f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
}
POSITIVE = ("sqrt", "log", "log2", "log10", "power")


def slopes(function, a, b=1.0, weights=1.0, dtype="float64"):
    """The gradients of the sum of function(a, b), where those are fields."""
    a, b = np.broadcast_arrays(np.array(a, float, ndmin=1), b)
    domain = oh.Domain(oh.Grid(x=oh.Axis(len(a))), dtype=dtype)
    domain.field("a", a), domain.field("b", b), domain.field("c")
    with oh.Tape(domain) as tape:
        domain.apply(lambda a, b: {"c": function(a, b)})
    return [each.gather() for each in tape.gradient([(domain["c"], weights)], wrt=["a", "b"]).values()]


def test_every_operation_that_varies_smoothly_has_a_derivative():
    assert _PLAIN - TESTS - set(DERIVATIVES) == {"floor", "ceil", "rint"}


@pytest.mark.parametrize("name", [name for name in DERIVATIVES if name != "where"])
@pytest.mark.slow
def test_a_derivative_is_mpmaths(name):
    function, exact, random = getattr(np, name), EXACT.get(name) or getattr(mpmath, name), np.random.default_rng(1)
    a, b = random.uniform(0.05 if name in POSITIVE else -0.95, 0.95, 24), random.uniform(-0.4, 0.4, 24)
    found = slopes(lambda a, b: function(*(a, b)[: function.nin]), a, b)
    for got, order in zip(found[: function.nin], np.eye(function.nin, dtype=int).tolist(), strict=True):
        with mpmath.workdps(40):
            expected = [float(mpmath.diff(exact, at[: function.nin], order)) for at in zip(a, b, strict=True)]
        np.testing.assert_allclose(got, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "a", "b", "expected"),
    [
        (lambda a, b: abs(a), 0, 1, (0, 0)),
        (oh.maximum, 2, 2, (0, 1)),
        (oh.minimum, 2, 2, (0, 1)),
        (lambda a, b: oh.clip(a, 0, b), 2, 2, (0, 1)),
        (lambda a, b: oh.floor(a) + oh.sign(b) + (a > b), 2, 0, (0, 0)),
        (lambda a, b: oh.sqrt(a), 0, 1, (0, 0)),
        (lambda a, b: oh.cbrt(a), 0, 1, (0, 0)),
        (lambda a, b: oh.sqrt(a * a + b * b), 0, 0, (0, 0)),
        (np.hypot, 0, 0, (0, 0)),
        (np.arctan2, 0, 0, (0, 0)),
        (lambda a, b: np.arcsin(a) + np.arccos(b), 1, -1, (0, 0)),
        (np.power, 0, 0.3, (0, 0)),
        (np.power, 0, 0, (0, 0)),
        (np.power, 0, 1, (1, 0)),
        (lambda a, b: a**2.5 + b**9, 0, -1, (0, 9)),
        (lambda a, b: np.interp(a, [0, 1, 3], [0, 5, 6]), 1, 0, (0.5, 0)),
    ],
)
def test_the_derivative_at_a_kink_is_as_the_manual_says(function, a, b, expected):
    assert tuple(each[0] for each in slopes(function, a, b)) == expected


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("bad", [0.0, -1.0, np.nan, np.inf])
def test_a_branch_that_is_not_taken_gives_no_nan(bad, dtype):
    def guarded(a, b):
        return oh.where((b > 0) & (b < 9), a * oh.log(b) + a / b + oh.sqrt(b) * a**b + oh.exp(1 / b) * a, 3 * a)

    by_a, by_b = slopes(guarded, [2.0, 2.0], [bad, 1.0], dtype=dtype)
    assert (by_a[0], by_b[0]) == (3, 0)
    np.testing.assert_allclose([by_a[1], by_b[1]], [2 + np.e, 1 + 2 * np.log(2) - 2 * np.e], rtol=2e-6)


def test_a_value_with_no_weight_gives_no_nan():
    by_a, by_b = slopes(lambda a, b: a / b, [1.0, np.nan, 1.0], [0.0, 1.0, 2.0], weights=np.array([0, 0, 1.0]))
    assert (by_a.tolist(), by_b.tolist()) == ([0, 0, 0.5], [0, 0, -0.25])


def test_a_scalars_branch_that_is_not_taken_gives_no_nan():
    domain = oh.Domain(oh.Grid(x=oh.Axis(3)))
    T = domain.field("T", 2.0)
    with oh.Tape(domain) as tape:
        domain.apply(lambda T, k: {"T": oh.where(k > 0, T / k + T * oh.log(k), T * (1 + k))}, k=0.0)
    found = tape.gradient(T, wrt=["T", "k"])
    assert (found["T"].sum(), found["k"]) == (3, 6)
