"""Weighted sums of the entries that some steps have read."""

from typing import Any

import numpy as np

from oceanhalo.devices.cpu.intrinsics import moved, share
from oceanhalo.devices.cpu.tables import Thread


def weighted_sums(
    thread: Thread, count: int, sums: Any, length: int, entries: Any, width: int,
    starts: Any, columns: Any, weights: Any, offsets: Any,
) -> None:  # fmt: skip
    """From rows of `width` entries to rows of `length` sums, which are float64 and `count` in all.

    Sum n is offsets[n], to which weight * entry is added for each term from starts[n] up to starts[n + 1], in order.
    Four rows go together, to share the loads of the terms. Where there are fewer, the last is computed again.
    """
    lo, hi = share(thread, count // length)
    for first in range(lo, hi, 4):
        second, third, fourth = min(first + 1, hi - 1), min(first + 2, hi - 1), min(first + 3, hi - 1)
        row_a, row_b = moved(entries, first * width), moved(entries, second * width)
        row_c, row_d = moved(entries, third * width), moved(entries, fourth * width)
        for n in range(length):
            a = b = c = d = offsets[n]
            for term in range(starts[n], starts[n + 1]):
                column, weight = columns[term], weights[term]
                a, b = a + weight * np.float64(row_a[column]), b + weight * np.float64(row_b[column])
                c, d = c + weight * np.float64(row_c[column]), d + weight * np.float64(row_d[column])
            sums[first * length + n], sums[second * length + n] = a, b
            sums[third * length + n], sums[fourth * length + n] = c, d
