"""What the families of functions share. Each passes a NaN on unless it says otherwise."""

from collections.abc import Sequence

from oceanhalo.stencils.maths.values import Operand, Real, copysign, fma, where

Pair = tuple[Real, Real]
"""A number as the sum of a high part and a much smaller low part, for twice the precision."""

_LONGEST_CHAIN = 7


def polynomial(x: Real, name: str) -> Real:
    """The polynomial of this name. A long one is two chains, of even and of odd terms, that run side by side. The
    first terms matter most to the error, and stay out of them."""
    terms = x.kind.constants[name]
    if len(terms) <= _LONGEST_CHAIN:
        return _horner(x, terms)
    square = x * x
    return _horner(x, [*terms[:2], _horner(square, terms[2::2]), _horner(square, terms[3::2])])


def _horner(x: Real, terms: Sequence[Operand]) -> Real:
    total = fma(x, terms[-1], terms[-2])
    for term in reversed(terms[:-2]):
        total = fma(x, total, term)
    return total


def at_most(x: Real, limit: float) -> Real:
    return where(x > limit, limit, x)


def at_least(x: Real, limit: float) -> Real:
    return where(x < limit, limit, x)


def magnitude(x: Real) -> Real:
    """The absolute value, and zero for a subnormal."""
    return where(abs(x) < x.kind.tiny, 0, abs(x))


def itself_near_zero(x: Real, elsewhere: Real) -> Real:
    """For a function that rounds to x near zero, where its formula might underflow or lose the sign of a zero."""
    return where(abs(x) < 2.0 ** -(x.kind.precision + 1), copysign(magnitude(x), x), elsewhere)


def nearest_whole(x: Real, factor: float) -> Real:
    """The integer nearest to x * factor, if that is below a quarter of 2**precision in size."""
    return fma(x, factor, x.kind.rounder) - x.kind.rounder


def two_to(n: Real, plus: int = 0) -> Real:
    """2 ** (n + plus), for a whole n that makes it a normal number. It drops a NaN."""
    kind = n.kind
    return ((n + (kind.rounder + kind.bias + plus)).word << kind.fraction_bits).real


def scaled(x: Real, n: Real) -> Real:
    """x * 2**n, for a whole n, where both x and the result are normal numbers. It drops a NaN."""
    return (x.word + ((n + n.kind.rounder).word << n.kind.fraction_bits)).real


def split(x: Real) -> tuple[Real, Real]:
    """m and a whole e, for a positive normal x = m * 2**e, with m from sqrt(1/2) to sqrt(2). It drops a NaN."""
    kind = x.kind
    least, whole = kind.bits(0.5**0.5), 2.0**kind.fraction_bits
    moved = x.word + (kind.bits(1) - least)
    fraction, exponent = moved & (2**kind.fraction_bits - 1), moved >> kind.fraction_bits
    return (fraction + least).real, (exponent | kind.bits(whole)).real - (whole + kind.bias)


def exact_sum(a: Real, b: Real) -> Pair:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


def exact_product(a: Real, b: Operand) -> Pair:
    high = a * b
    return high, fma(a, b, -high)


def pair_fma(a: Sequence[Operand], b: Sequence[Operand], c: Sequence[Operand]) -> Pair:
    """a * b + c, where c is zero or the larger term. Each is a pair, or a high part alone."""
    product = a[0] * b[0]
    assert isinstance(product, Real)
    high = c[0] + product
    low = fma(a[0], b[0], c[0] - high)
    for other, lows in ((b[0], a[1:]), (a[0], b[1:])):
        low = fma(other, lows[0], low) if lows else low
    return high, low + c[1] if c[1:] else low
