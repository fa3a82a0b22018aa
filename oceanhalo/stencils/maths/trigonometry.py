"""sin, cos and tan, from x = n pi/2 + r, where n is whole and |r| is hardly over pi/4."""

import math

from oceanhalo.stencils.maths import huge_angles, pieces
from oceanhalo.stencils.maths.pieces import Pair, itself_near_zero, polynomial
from oceanhalo.stencils.maths.values import Real, fma, primitive, where


def sin(x: Real) -> Real:
    return itself_near_zero(x, primitive("huge_sine", huge_angles.is_huge(x), _sine(*_reduced(x)), x, 0))


def cos(x: Real) -> Real:
    n, r = _reduced(x)
    return primitive("huge_sine", huge_angles.is_huge(x), _sine(n + 1, r), x, 1)


def tan(x: Real) -> Real:
    return itself_near_zero(x, primitive("huge_tangent", huge_angles.is_huge(x), _tangent(*_reduced(x)), x))


def huge_sine(x: Real, quarter_turns: Real) -> Real:
    n, r = huge_angles.reduced(x)
    return _sine(n + quarter_turns, r)


def huge_tangent(x: Real) -> Real:
    return _tangent(*huge_angles.reduced(x))


def _reduced(x: Real) -> tuple[Real, Pair]:
    """n and r, for an x that is not huge. Both `left` and `left - high` are exact."""
    first, second, third = x.kind.constants["pi/2"]
    n = pieces.nearest_whole(x, 2 / math.pi)
    left = fma(n, -first, x)
    high = left - n * second
    return n, (high, fma(n, -third, fma(n, -second, left - high)))


def _sine(n: Real, r: Pair) -> Real:
    """The sine of n pi/2 + r. The last bit of n chooses the cosine of r, and the one before it is the sign."""
    kind, (sine_rest, cosine_rest) = n.kind, _rests(r)
    sign = ((n + kind.rounder).word >> 1) << (kind.width - 1)
    return (where(_is_odd(n), 1 + cosine_rest, r[0] + sine_rest).word ^ sign).real


def _tangent(n: Real, r: Pair) -> Real:
    """sin(r) / cos(r), or -cos(r) / sin(r) if n is odd, as a quotient of pairs."""
    odd, (sine_rest, cosine_rest) = _is_odd(n), _rests(r)
    sine, cosine = r[0] + sine_rest, 1 + cosine_rest
    sine_low, cosine_low = (r[0] - sine) + sine_rest, (1 - cosine) + cosine_rest
    top, top_low = where(odd, -cosine, sine), where(odd, -cosine_low, sine_low)
    bottom, bottom_low = where(odd, sine, cosine), where(odd, sine_low, cosine_low)
    inverse = 1 / bottom
    rough = top * inverse
    return fma(fma(-rough, bottom, top) + fma(-rough, bottom_low, top_low), inverse, rough)


def _rests(r: Pair) -> tuple[Real, Real]:
    """What sin(r) has beyond the high part of r, and cos(r) beyond 1."""
    high, low = r
    z = high * high
    return fma(high * z, polynomial(z, "sin"), low), fma(z, polynomial(z, "cos"), -(high * low))


def _is_odd(n: Real) -> Real:
    """The last bit is made the sign of a 1."""
    kind = n.kind
    return (((n + kind.rounder).word << (kind.width - 1)) | kind.bits(1)).real < 0
