"""C's fmod, which is exact: x less the whole multiple of y that leaves the sign of x and a size below that of y."""

import math

from oceanhalo.stencils.maths import pieces
from oceanhalo.stencils.maths.pieces import at_most, magnitude
from oceanhalo.stencils.maths.values import Real, copysign, floor, fma, primitive, where

_SMALL_POWERS_OF_TWO = {repr(sign * 2.0**n) for n in range(64) for sign in (1, -1)}


def fmod(x: Real, y: Real) -> Real:
    kind, a = x.kind, magnitude(x)
    if y.ref.node.op == "number" and y.ref.node.label in _SMALL_POWERS_OF_TWO:  # the quotient is exact
        size = abs(float(y.ref.node.label))
        return copysign(fma(floor(a * (1 / size)), -size, a), x)
    b = magnitude(y)
    defined = (a < math.inf) & (b > 0)
    # One division will not do if the quotient has more digits than the type, or if what is left may be subnormal.
    hard = (a / b >= 2.0**kind.fraction_bits) | (b < kind.tiny * 2.0**kind.precision)
    left = primitive("long_remainder", defined & (a >= b) & hard, _left_over(a, b), a, b)
    return copysign(where(defined, where(a < b, a, left), math.nan), x)


def long_remainder(a: Real, b: Real) -> Real:
    """Long division of the significands, for normal a >= b > 0. It has turns enough for the widest gap of exponents."""
    kind = a.kind
    (left, high), (divisor, low) = pieces.split(a), pieces.split(b)
    gap, digits = high - low, kind.fraction_bits - 1
    for _ in range(math.ceil(2 * kind.bias / digits)):
        shift = at_most(gap, digits)
        left, gap = _left_over(left * pieces.two_to(shift), divisor), gap - shift
    half = floor(0.5 * low)  # 2**low itself may overflow
    return magnitude(left * pieces.two_to(half) * pieces.two_to(low - half))


def _left_over(a: Real, b: Real) -> Real:
    """For positive numbers with a quotient below 2**fraction_bits. Rounding can only make its floor one too large."""
    left = fma(-floor(a / b), b, a)
    return where(left < 0, left + b, left)
