"""A field's value on a face, from its means over the cells around.

Five cells a, b, c, d and e lie in the direction of the flow, and the face is between c and d. A scheme takes the four
`steps` from each cell's mean to the next, and gives the face's value less that of c. So no offset can matter.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oceanhalo.stencils.functions import where

_FLAT = 1e-6
"""Added to each roughness, which is relative to the steps. Its sixth power is a normal float32."""


class Parabolas(NamedTuple):
    """For the parabolas with the means of abc, bcd and cde: the factors of the two steps within each, which give its
    value on the face. With the `ideal` weights the three add up to the quartic that has all five means."""

    first: tuple[Any, ...]
    second: tuple[Any, ...]
    ideal: tuple[Any, ...]

    def values(self, steps: Sequence[Any]) -> list[Any]:
        return [self.first[n] * steps[n] + self.second[n] * steps[n + 1] for n in range(3)]


def parabolas(width: Callable[[str], Any]) -> Parabolas:
    """From the width of a run of cells, such as "bcd". This is Newton's interpolation of the field's integral."""

    def share(part: str, whole: str) -> Any:
        return width(part) * (1 / width(whole))  # all runs of one length then have one division

    first = (-share("c", "ab") * share("bc", "abc"), share("c", "bc") * share("d", "bcd"))
    last = share("c", "cd") * (1 + share("d", "cde"))
    second = (
        share("c", "bc") + share("c", "abc"),
        share("c", "cd") * share("bc", "bcd"),
        -share("c", "cde") * share("d", "de"),
    )
    upwind, downwind = share("d", "abcd") * share("de", "abcde"), share("bc", "bcde") * share("abc", "abcde")
    return Parabolas((*first, last), second, (upwind, 1 - upwind - downwind, downwind))


def koren(steps: Sequence[Any], fits: Parabolas) -> Any:
    """The middle parabola, held between zero and the lesser of the steps beside c (Koren 1993)."""
    limits = (steps[1], steps[2], fits.values(steps)[1])
    least = functools.reduce(lambda a, b: where(a < b, a, b), limits)
    most = functools.reduce(lambda a, b: where(a > b, a, b), limits)
    return where(least > 0, least, where(most < 0, most, 0))


def weno5(steps: Sequence[Any], fits: Parabolas) -> Any:
    """The three parabolas, with WENO-Z's weights to the power 2 (Borges, Carmona, Costa and Don 2008).

    The steps are scaled to a total size of 1, so that the field's unit cannot matter, and no product leaves the range
    of float32. The weights are put over one denominator.
    """
    size = (abs(steps[0]) + abs(steps[1])) + (abs(steps[2]) + abs(steps[3]))
    scale = where(1 / size < math.inf, 1 / size, 0)
    ab, bc, cd, de = scaled = [step * scale for step in steps]
    bends, slopes = (bc - ab, cd - bc, de - cd), (3 * bc - ab, bc + cd, 3 * cd - de)
    roughness = [13 / 3 * bend**2 + (slope**2 + _FLAT) for bend, slope in zip(bends, slopes, strict=True)]
    contrast, squares = (roughness[0] - roughness[2]) ** 2, [each**2 for each in roughness]
    weights = [fits.ideal[n] * (squares[n] + contrast) * (squares[n - 1] * squares[n - 2]) for n in range(3)]
    terms = [weight * value for weight, value in zip(weights, fits.values(scaled), strict=True)]
    return (terms[0] + terms[1] + terms[2]) / (weights[0] + weights[1] + weights[2]) * size
