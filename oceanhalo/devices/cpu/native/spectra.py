"""A block of a spectrum times a Green's function."""

from typing import Any

from oceanhalo.devices.cpu.intrinsics import moved, select

real: Any = globals().get("real")


def green(part: int, parts: int, count: int, source: Any, target: Any, table: Any, block: Any) -> None:
    """Times one factor for each axis, over k^2, and if `turned` times i. The target may be the source.

    The table has k^2 along x, y and z, and then the factors.
    """
    width, height, depth, turned = block[0], block[1], block[2], block[3] != 0
    factors = moved(table, width + height + depth)
    for line in range(height * depth * part // parts, height * depth * (part + 1) // parts):
        j, k = width + line % height, width + height + line // height
        across, outer = table[k] + table[j], factors[k] * factors[j]
        row, to = moved(source, 2 * line * width), moved(target, 2 * line * width)
        for i in range(width):
            square = across + table[i]
            factor = select(square > 0, outer * factors[i] / square, real(0))
            a, c = row[2 * i] * factor, row[2 * i + 1] * factor
            to[2 * i], to[2 * i + 1] = select(turned, -c, a), select(turned, a, c)
