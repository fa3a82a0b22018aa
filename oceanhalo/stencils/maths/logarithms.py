"""Logarithms, from x = m * 2**e and log(m) = 2 atanh(s), where f = m - 1 and s = f / (2 + f)."""

import math

from oceanhalo.stencils.maths import pieces
from oceanhalo.stencils.maths.pieces import Pair, pair_fma, polynomial
from oceanhalo.stencils.maths.values import Real, fma, where


def log(x: Real) -> Real:
    e, f, rest = _terms(x)
    return _with_ends(x, _natural(e, f, rest))


def log1p(x: Real) -> Real:
    """The logarithm of the rounded sum, and its slope times what the rounding lost."""
    total = 1 + x
    e, f, rest = _terms(total)
    value = _natural(e, f, rest + (x - (total - 1)) / total)
    return pieces.itself_near_zero(x, _with_ends(total, value))


def log2(x: Real) -> Real:
    e, f, rest = _terms(x)
    high, low = x.kind.constants["1/ln2"]
    return _with_ends(x, e + fma(f, high, fma(rest, high, f * low)))


def log10(x: Real) -> Real:
    e, f, rest = _terms(x)
    (high, low), (step_high, step_low) = x.kind.constants["1/ln10"], x.kind.constants["ln2/ln10"]
    small = fma(rest, high, fma(f, low, e * step_low))
    return _with_ends(x, fma(e, step_high, fma(f, high, small)))


def precise_log2(x: Real) -> Pair:
    """log2 to a dozen bits more than the type has: e + s * (2/ln2 + z * (2/(3 ln2) + z * P(z))), where z = s * s."""
    constants = x.kind.constants
    m, e = pieces.split(x)
    f, inverse = m - 1, 1 / (m + 1)
    s = f * inverse
    s_low = fma(-s, f, fma(-2, s, f)) * inverse
    square, square_low = pieces.exact_product(s, s)
    z = square, fma(s + s, s_low, square_low)
    inner = pair_fma(z, [polynomial(square, "log2")], constants["2/(3 ln2)"])
    outer = pair_fma(z, inner, [2 * part for part in constants["1/ln2"]])
    high, low = pair_fma((s, s_low), outer, [e])
    return _with_ends(x, high), low


def _terms(x: Real) -> tuple[Real, Real, Real]:
    """e, and log(m) as the exact f and a smaller rest. That 2 s = f - s f keeps the error of s out of the first."""
    m, e = pieces.split(x)
    f = m - 1
    s = f / (m + 1)
    z = s * s
    return e, f, s * fma(z, polynomial(z, "log"), -f)


def _natural(e: Real, f: Real, rest: Real) -> Real:
    high, low = e.kind.constants["ln2"]
    return fma(e, high, f + fma(e, low, rest))


def _with_ends(x: Real, value: Real) -> Real:
    """The value, if x is a positive normal number, and else what every logarithm gives."""
    tiny = x.kind.tiny
    return where(x < tiny, where(x > -tiny, -math.inf, math.nan), where(x < math.inf, value, x))
