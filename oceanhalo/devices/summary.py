"""Reductions in integers, whose result does not depend on the order of the cells.

Both devices' kernels fill the same table of SLOTS rows of WORDS, and work on each value as a float64:

- SUM adds the value, exactly, into 32-bit limbs of one long fixed-point number, and counts what is not finite.
- RANGE keeps the greatest of a key that orders the values, and the greatest of its complement.
- HASH adds up a hash of each value with its index in the grid.
"""

import math
import struct
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SUM, RANGE, HASH = range(3)
SLOTS, WORDS = 64, 72
"""A limb has room for 2^30 values, so rows share the load."""
LIMBS, NANS, PLUS_INFINITIES, MINUS_INFINITIES = 66, 66, 67, 68
HIGHEST, LOWEST, HASHED = 69, 70, 71
HASH_NAME = "sum-splitmix64"
_ALL = 2**64 - 1


class Summary(NamedTuple):
    fixed_point: int
    nans: int
    plus_infinities: int
    minus_infinities: int
    highest: int
    lowest: int
    hashed: int

    @property
    def sum(self) -> float:
        """The exact sum, rounded once."""
        if self.nans or (self.plus_infinities and self.minus_infinities):
            return math.nan
        if self.plus_infinities or self.minus_infinities:
            return math.inf if self.plus_infinities else -math.inf
        try:
            return float(Fraction(self.fixed_point, 2**1074))
        except OverflowError:
            return math.inf if self.fixed_point > 0 else -math.inf

    @property
    def range(self) -> tuple[float, float]:
        """NaN if any value is. -0 counts as less than +0."""
        low, high = _from_key(self.lowest ^ _ALL), _from_key(self.highest)
        return (math.nan, math.nan) if math.isnan(low) or math.isnan(high) else (low, high)


def read_table(table: NDArray[np.uint64]) -> Summary:
    totals = table.view(np.int64).astype(object).sum(axis=0)
    fixed_point = sum(limb << (32 * number) for number, limb in enumerate(totals[:LIMBS]))
    highest, lowest = (int(table[:, word].max()) for word in (HIGHEST, LOWEST))
    counts = (totals[NANS], totals[PLUS_INFINITIES], totals[MINUS_INFINITIES])
    return Summary(fixed_point, *counts, highest, lowest, totals[HASHED] & _ALL)


def combine(parts: Iterable[Summary]) -> Summary:
    total, nans, plus, minus, highest, lowest, hashed = zip(*parts, strict=True)
    return Summary(sum(total), sum(nans), sum(plus), sum(minus), max(highest), max(lowest), sum(hashed) & _ALL)


def _from_key(key: int) -> float:
    bits = key ^ (2**63 if key >> 63 else _ALL)
    return float(struct.unpack("<d", struct.pack("<Q", bits))[0])
