"""What a newcomer types in a stencil gives NumPy's answer, or a message with the remedy."""

import copy
import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import interpolate, ndimage

import oceanhalo as oh
from oceanhalo.stencils.advice import LONGEST_TABLE
from tests.support.checks import assert_same_bits, grid, noise

VALUES = np.array([-np.inf, -250, -2.5, -1.5, -0.25, -0.0, 0, 0.125, 0.5, 1, 1.5, 2.5, 15, 1e20, np.inf, np.nan])
TABLE = np.array([1.0, 2.0, 4.0])


def of(values, function, make=oh.Domain, **scalars):
    domain = make(grid(len(values)), dtype=values.dtype)
    domain.field("T", values)
    return domain.derived(function, **scalars).gather()


@pytest.mark.parametrize(
    "function",
    [
        np.rint,
        np.trunc,
        np.isinf,
        np.radians,
        np.rad2deg,
        np.ones_like,
        copy.deepcopy,
        lambda T: np.round(T, 2),
        lambda T: np.around(T, decimals=-1),
        lambda T: np.clip(T, 0.25, None) - np.clip(T, max=1),
        lambda T: np.heaviside(T, 0.5),
        lambda T: np.fmax(T, 1) + np.fmin(2, T),
        lambda T: np.invert(T > 1),
        lambda T: np.select([T > 2, T > 1], [T, 7], default=-T),
        lambda T: np.polyval([3, 0, 1], np.fmin(abs(T), 9)) + np.full_like(T, 2) + np.zeros_like(T),
        lambda T: np.exp2(np.floor(T)),
        lambda T: np.dot(TABLE, [T, T / 2, T]) + sum([T, T]),
    ],
)
def test_numpys_functions_give_its_bits(function):
    with np.errstate(all="ignore"):
        assert_same_bits(of(VALUES, lambda T: function(T)), function(VALUES) * 1.0)


def test_round_takes_a_half_to_the_even_neighbour():
    assert of(np.array([0.5, 1.5, 2.75]), lambda T: 10 * round(T) + round(T, 1)).tolist() == [0.5, 21.5, 32.8]


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("size", [1, 2, LONGEST_TABLE])
@pytest.mark.slow
def test_interp_gives_numpys_values(job, size):
    keys, values = np.sort(3 * noise(size)), noise(size, 1)
    keys[size // 2 : size // 2 + 2] = keys[size // 2]  # a jump
    x = np.concatenate([VALUES[: None if size > 1 else -1], keys, 4 * noise(300, 2)])
    for got in (
        of(x, lambda T: np.interp(T, keys, values, left=-7), job.domain),
        of(x, lambda T, xs, ys: np.interp(T, xs, ys, -7), job.domain, xs=keys, ys=values),
    ):
        if job.rank == 0:  # NumPy's build may fuse the last product and sum
            np.testing.assert_allclose(got, np.interp(x, keys, values, left=-7), rtol=0, atol=3e-16)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_interp_is_exact_at_the_keys_whatever_their_neighbours_hold(dtype):
    table, numbers = [0.1, np.nan, 2650.0, np.inf, 1e-9], np.array([4, 0, 2, 3, 1, 2])
    assert_same_bits(
        of(numbers.astype(dtype), lambda T: np.interp(T, range(5), table)), np.array(table, dtype)[numbers]
    )


def test_interp_of_a_scalar_and_between_fields():
    assert of(TABLE, lambda T, s: T * np.interp(s, [0, 4], [0, 1]), s=1).tolist() == [0.25, 0.5, 1]
    assert of(TABLE, lambda T: np.interp(T, [0, 4], [T, 0])).tolist() == [0.75, 1, 0]
    assert np.isnan(of(TABLE, lambda T, xs: np.interp(T, xs, [0, 1, 2]), xs=[0, 5, 3])).all()


@pytest.mark.parametrize(
    "lookup",
    [
        lambda T: TABLE[T],
        lambda T: TABLE[T > 0],
        lambda T: TABLE[int(T)],
        lambda T: TABLE[T.astype(int)],
        lambda T: [1, 2][T],
        lambda T: {0: 1}[T],
        lambda T: {0: 1}.get(T),
        lambda T: np.take(TABLE, T),
        lambda T: np.choose(T, TABLE),
        lambda T: np.searchsorted(TABLE, T),
        lambda T: TABLE.searchsorted(T),
        lambda T: np.digitize(T, TABLE),
        lambda T: pd.Series(TABLE)[T],
        lambda T: xr.DataArray(TABLE)[T],
        lambda T: interpolate.CubicSpline(TABLE, TABLE)(T),
    ],
)
def test_other_lookups_name_interp(lookup):
    with pytest.raises(oh.Error, match=r"(?s)line \d+\): .*np\.interp"):
        of(TABLE, lookup)


@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        (lambda T: np.interp(T, [0, 2, 1], TABLE), "must increase"),
        (lambda T: np.interp(T, [0, np.nan, 1], TABLE), "must increase"),
        (lambda T: np.interp(T, [0, 1], TABLE), "2 keys and 3 values"),
        (lambda T: np.interp(T, range(257), range(257)), "1 to 256 keys"),
        (lambda T: np.interp(T, TABLE, TABLE, period=5), "takes x, xp, fp, left, right"),
        (lambda T: np.where(T > 0), "takes condition, x, y"),
        (lambda T: 0 < T < 1, "the operators &"),
        (lambda T: math.sin(T), "in place of the math module"),
        (lambda T: np.float32(T), "no plain number"),
        (lambda T: len(T), "no plain number"),
        (lambda T: T.laplace, "oh.derivative"),
        (lambda T: T.forward, "returns the new ones by name"),
        (lambda T: T.clip(0, 1), r"np\.clip"),
        (lambda T: np.exp(np.array([T, T]))[0], r"np\.stack"),
        (lambda T: np.cumsum(T), "oh.cumsum"),
        (lambda T: np.stack([T, T]).at(x=1), "one by one"),
        (lambda T: oh.derivative(np.stack([T, T]), "x"), "Take an entry"),
        (lambda T: T + 0.1 * ndimage.laplace(T), "scipy.ndimage does not work"),
    ],
)
def test_what_cannot_work_says_what_does(function, phrase):
    with pytest.raises(oh.Error, match=phrase):
        of(TABLE, function)


def test_a_users_own_error_stays_as_it_is():
    with pytest.raises(IndexError, match="out of bounds"):
        of(TABLE, lambda T: T * TABLE[3])
