"""Powers and roots. They round little more than once, so a result that the type can hold comes out exactly."""

import math

from oceanhalo.stencils.maths import pieces
from oceanhalo.stencils.maths.logarithms import precise_log2
from oceanhalo.stencils.maths.pieces import at_least, at_most, exact_product, magnitude, pair_fma, polynomial
from oceanhalo.stencils.maths.values import Real, copysign, fma, rint, sqrt, where


def power(x: Real, y: Real) -> Real:
    """2 ** (y * log2 |x|), with the signs and special cases of C's pow."""
    kind = x.kind
    # By this exponent every power has overflowed or vanished, but for those of 1 and -1. It is even.
    limit = 2.0 ** (kind.precision + 12)
    y = at_least(at_most(y, limit), -limit)
    log_high, log_low = precise_log2(abs(x))
    high, low = exact_product(y, log_high)
    size = _exp2(high, fma(y, log_low, low))
    odd = abs(fma(-2, rint(0.5 * y), y)).equals(1)
    value = copysign(size, where(odd, x, 1))
    undefined = rint(y).differs_from(y) & (x <= -kind.tiny) & (x > -math.inf)
    return where(x.equals(1) | (abs(y) < kind.tiny), 1, where(undefined, math.nan, value))


def _exp2(high: Real, low: Real) -> Real:
    """2 to the power of a pair: 2**n * 2**r * (1 + low * ln2), where high = n + r."""
    kind, n = high.kind, rint(high)
    r, ln2 = high - n, kind.constants["ln2"]
    first, rest = pair_fma([r], pair_fma([r], [polynomial(r, "exp2")], ln2), [1])
    fraction = first + fma(first * ln2[0], low, rest)
    exponent = where(fraction < 1, n - 1, n)
    return where(exponent <= kind.bias, where(exponent <= -kind.bias, 0, pieces.scaled(fraction, n)), n + math.inf)


def cbrt(x: Real) -> Real:
    """Newton's method with no division, on a = |x| / 8**n, which is near 1."""
    m, e = pieces.split(abs(x))
    n = pieces.nearest_whole(e, 1 / 3)
    left = fma(n, -3, e)
    a = pieces.scaled(m, left)
    inverse = _inverse_cbrt(a, m, left)
    slope = inverse * inverse
    root = a * slope
    square, square_low = exact_product(root, root)
    shortfall = fma(-square_low, root, fma(-square, root, a))
    value = pieces.scaled(fma(shortfall, slope * (1 / 3), root), n)
    return copysign(where((abs(x) >= x.kind.tiny) & (abs(x) < math.inf), value, magnitude(x)), x)


def _inverse_cbrt(a: Real, m: Real, left: Real) -> Real:
    """a**(-1/3) to over half the type's precision, for a = m * 2**left, where left is -1, 0 or 1."""
    down, up = 2 ** (-1 / 3), 2 ** (1 / 3)
    guess = polynomial(m, "inverse_cbrt") * fma(left, fma(left, (down + up) / 2 - 1, (down - up) / 2), 1)
    if a.kind.dtype == "float32":
        return guess
    return fma(guess * (1 / 3), fma(-(a * guess), guess * guess, 1), guess)


def hypot(x: Real, y: Real) -> Real:
    """Both are divided by a power of two near the larger, so that no square overflows and none that counts vanishes."""
    kind, a, b = x.kind, magnitude(x), magnitude(y)
    larger, smaller = where(a < b, b, a), where(a < b, a, b)
    _, e = pieces.split(at_least(at_most(larger, 1 / kind.tiny), kind.tiny))
    inverse = pieces.two_to(-e)
    larger, smaller = larger * inverse, smaller * inverse
    value = sqrt(fma(smaller, smaller, larger * larger)) * pieces.two_to(e)
    return where(a.equals(math.inf) | b.equals(math.inf), math.inf, value)
