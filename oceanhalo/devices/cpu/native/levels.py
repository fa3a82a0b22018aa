"""The elliptic solver's kernels that no stencil can express: between two grids, on the coarsest, and over basins.

They flush subnormals as stencils do, since a GPU does so in float32.
"""

from typing import Any

from numpy import float64, int64

from oceanhalo.devices.cpu.intrinsics import (
    FLUSH_SUBNORMALS,
    get_float_mode,
    helper,
    inner,
    maths,
    moved,
    select,
    set_float_mode,
    share,
    widen,
)
from oceanhalo.devices.cpu.tables import Thread

real: Any = globals().get("real", float64)


@inner
def _regular_row(to: Any, row: Any, count: int, halves: int, factor: Any, adds: bool) -> None:
    """Each entry takes so many halves of an entry of the row: it shares one, has one, or sums two."""
    widen()
    if halves == 1:
        for i in range(count // 2):
            value = factor * row[i]
            to[2 * i] = select(adds, to[2 * i], real(0)) + value
            to[2 * i + 1] = select(adds, to[2 * i + 1], real(0)) + value
    elif halves == 2:
        for i in range(count):
            to[i] = select(adds, to[i], real(0)) + factor * row[i]
    else:
        for i in range(count):
            to[i] = select(adds, to[i], real(0)) + factor * (row[2 * i] + row[2 * i + 1])


@helper
def _any_row(to: Any, row: Any, columns: Any, start: int, stop: int, factor: Any, adds: bool) -> None:
    for i in range(start, stop):
        at, first, last = columns[3 * i], columns[3 * i + 1], columns[3 * i + 2]
        value = select(first == last, row[first], row[first] + row[last])
        to[at] = select(adds, to[at], real(0)) + factor * value


def transfer(thread: Thread, count: int, source: Any, target: Any, table: Any, factor: float, adds: int) -> None:
    """Each entry of the target gets, or with `adds` gains, a factor times the sum of up to 2x2x2 of the source's.

    The table has three integers a line. The first line is the target's shape. The second is a hint: the start and the
    stop of a stretch of each row that `_regular_row` can do, and its `halves`. Then come the indices along z, y and
    x, each as the offset in the target, and those of the first and the last entry in the source.
    """
    depth, height, width, start, stop, halves = table[0], table[1], table[2], table[3], table[4], table[5]
    planes, rows, columns = moved(table, 6), moved(table, 6 + 3 * depth), moved(table, 6 + 3 * (depth + height))
    mode = get_float_mode()
    set_float_mode(mode | FLUSH_SUBNORMALS)
    lo, hi = share(thread, depth * height)
    for line in range(lo, hi):
        k, j = moved(planes, 3 * (line // height)), moved(rows, 3 * (line % height))
        to, begun = moved(target, k[0] + j[0]), adds != 0
        for plane in range(1, 2 + (k[1] != k[2])):
            for across in range(1, 2 + (j[1] != j[2])):
                row = moved(source, k[plane] + j[across])
                _any_row(to, row, columns, 0, start, real(factor), begun)
                _regular_row(
                    moved(to, start), moved(row, columns[3 * start + 1]), stop - start, halves, real(factor), begun
                )
                _any_row(to, row, columns, stop, width, real(factor), begun)
                begun = True
    set_float_mode(mode)


def multiply(thread: Thread, count: int, source: Any, target: Any, offsets: Any, matrix: Any) -> None:
    """A square matrix of float64 times the entries at these offsets."""
    mode = get_float_mode()
    set_float_mode(mode | FLUSH_SUBNORMALS)
    lo, hi = share(thread, count)
    for i in range(lo, hi):
        total = 0.0
        for j in range(count):
            total += matrix[i * count + j] * float64(source[offsets[j]])
        target[offsets[i]] = real(total)
    set_float_mode(mode)


def sum_runs(thread: Thread, count: int, values: Any, runs: Any, scale: float, digits: float, sums: Any) -> None:
    """Sum runs of entries, each given as its offset and length, in fixed point.

    `scale` takes the values to about 1 at most. A run gets two integers: their first two places in base `digits`.
    """
    lo, hi = share(thread, count)
    for n in range(lo, hi):
        row, wholes, rests = moved(values, runs[2 * n]), int64(0), int64(0)
        for i in range(runs[2 * n + 1]):
            value = float64(row[i]) * scale * digits
            whole = maths("rint", value)
            wholes, rests = wholes + int64(whole), rests + int64(maths("rint", (value - whole) * digits))
        sums[2 * n], sums[2 * n + 1] = wholes, rests


def fill_runs(thread: Thread, count: int, values: Any, runs: Any, numbers: Any) -> None:
    """Set each run's entries to its number."""
    lo, hi = share(thread, count)
    for n in range(lo, hi):
        row, number = moved(values, runs[2 * n]), numbers[n]
        for i in range(runs[2 * n + 1]):
            row[i] = number
