"""A block of a spectrum times a Green's function."""

from typing import Any

from oceanhalo.devices.cpu.intrinsics import moved, select, share
from oceanhalo.devices.cpu.tables import Thread
from oceanhalo.devices.work import SpectrumBlock

real: Any = globals().get("real")


def green(thread: Thread, count: int, source: Any, target: Any, table: Any, block: SpectrumBlock) -> None:
    """Multiply by one factor for each axis, over k^2, and perhaps by i. The target may be the source.

    The table has k^2 along x, y and z, and then the factors.
    """
    (depth, height, width), times_i = block.shape, block.times_i != 0
    factors = moved(table, width + height + depth)
    lo, hi = share(thread, height * depth)
    for line in range(lo, hi):
        j, k = width + line % height, width + height + line // height
        across, outer = table[k] + table[j], factors[k] * factors[j]
        row, to = moved(source, 2 * line * width), moved(target, 2 * line * width)
        for i in range(width):
            square = across + table[i]
            factor = select(square > 0, outer * factors[i] / square, real(0))
            a, c = row[2 * i] * factor, row[2 * i + 1] * factor
            to[2 * i], to[2 * i + 1] = select(times_i, -c, a), select(times_i, a, c)
