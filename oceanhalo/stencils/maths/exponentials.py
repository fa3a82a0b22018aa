"""exp, expm1 and the hyperbolic functions, from exp(x) = 2**n * exp(r), where x = n ln2 + r and |r| <= ln2 / 2."""

import math

from oceanhalo.stencils.maths import pieces
from oceanhalo.stencils.maths.pieces import at_least, at_most, itself_near_zero, polynomial, two_to
from oceanhalo.stencils.maths.values import Real, copysign, fma, where

_LN2 = math.log(2)


def exp(x: Real) -> Real:
    least, largest = x.kind.constants["exp range"]
    n, exp_r = _factors(x)
    return where(x <= largest, where(x < least, 0, pieces.scaled(exp_r, n)), x + math.inf)


def expm1(x: Real) -> Real:
    return itself_near_zero(x, 4 * _quarter_expm1(at_least(x, -_LN2 * (x.kind.precision + 3))))


def sinh(x: Real) -> Real:
    """(e + e / (e + 1)) / 2, where e = expm1(|x|)."""
    quarter = _quarter_expm1(abs(x))
    return itself_near_zero(x, copysign(fma(2, quarter, 0.5 * (quarter / (quarter + 0.25))), x))


def cosh(x: Real) -> Real:
    n, exp_r = _factors(_with_finite_quarter(abs(x)))
    quarter = exp_r * two_to(n, -2)
    return fma(2, quarter, 0.125 / quarter)


def tanh(x: Real) -> Real:
    """e / (e + 2), where e = expm1(2 |x|). That damps the error of e, so a short form of it will do."""
    size = abs(x) if x.kind.dtype == "float32" else pieces.magnitude(x)  # every device's float32 sum flushes
    size = at_most(size, _LN2 * (x.kind.precision + 3) / 2)
    n = pieces.nearest_whole(size, 2 / _LN2)
    r, scale = fma(n, -_LN2, size + size), two_to(n)
    e = fma(scale, fma(r * r, polynomial(r, "exp"), r), scale - 1)
    return copysign(e, x) / (e + 2)


def _reduced(x: Real) -> tuple[Real, Real, Real]:
    """n, and r as an exact first part and a small rest."""
    high, low = x.kind.constants["ln2"]
    n = pieces.nearest_whole(x, 1 / _LN2)
    return n, fma(n, -high, x), n * -low


def _factors(x: Real) -> tuple[Real, Real]:
    """n and exp(r)."""
    n, first, rest = _reduced(x)
    r = first + rest
    return n, fma(r, fma(r, polynomial(r, "exp"), 1), 1)


def _quarter_expm1(x: Real) -> Real:
    n, first, rest = _reduced(_with_finite_quarter(x))
    r, scale = first + rest, two_to(n, -2)
    return fma(scale, fma(r * r, polynomial(r, "exp"), rest), fma(scale, first, scale - 0.25))


def _with_finite_quarter(x: Real) -> Real:
    """x, limited to where a quarter of exp(x) is still finite, and half of it already overflows."""
    return at_most(x, _LN2 * (x.kind.bias + 2.25))
