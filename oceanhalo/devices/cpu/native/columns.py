"""Runs a `tables.ColumnsRecord`. The stencil's own function computes a row of the arguments into a scratch that stays
in the first cache, and the loops here take that row's columns one level further, on vectors."""

from typing import Any

from oceanhalo.devices.cpu.intrinsics import (
    FLUSH_SUBNORMALS,
    address_of,
    call_kernel,
    get_float_mode,
    helper,
    inner,
    moved,
    pointer,
    prefetch,
    set_float_mode,
    widen,
)
from oceanhalo.devices.cpu.tables import COLD, I0, I1, J0, J1, K0, K1, LINE, ColumnsRecord
from oceanhalo.stencils.columns import CUMSUM, TOTAL

real: Any = globals().get("real")


@inner
def copy(to: Any, values: Any, count: int) -> None:
    for i in range(count):
        to[i] = values[i]


@inner
def add(to: Any, before: Any, values: Any, count: int) -> None:
    widen()
    for i in range(count):
        to[i] = before[i] + values[i]


@inner
def accumulate(sums: Any, values: Any, count: int) -> None:
    widen()
    for i in range(count):
        sums[i] += values[i]


@inner
def first_row(to: Any, factors: Any, diagonal: Any, upper: Any, right: Any, count: int) -> None:
    for i in range(count):
        inverse = real(1) / diagonal[i]
        factors[i], to[i] = upper[i] * inverse, right[i] * inverse


@inner
def eliminate(to: Any, before: Any, factors: Any, earlier: Any, arguments: Any, apart: int, count: int) -> None:
    """Thomas's algorithm. The lower, the diagonal, the upper and the right side lie `apart` entries apart."""
    widen()
    for i in range(count):
        lower = arguments[i]
        inverse = real(1) / (arguments[apart + i] - lower * earlier[i])
        factors[i] = arguments[2 * apart + i] * inverse
        to[i] = (arguments[3 * apart + i] - lower * before[i]) * inverse


@inner
def substitute(to: Any, after: Any, factors: Any, count: int) -> None:
    widen()
    for i in range(count):
        to[i] -= factors[i] * after[i]


@helper
def forward(
    job: ColumnsRecord, level: int, arguments: Any, apart: int, out: Any, step: int, work: Any, count: int
) -> None:
    """One more level of `count` columns, whose results lie `step` entries from level to level."""
    to, factors = moved(out, level * step), moved(work, level * job.work_row)
    if job.op == TOTAL and level:
        accumulate(work, arguments, count)
    elif job.op == TOTAL:
        copy(work, arguments, count)
    elif job.op == CUMSUM and level:
        add(to, moved(to, -step), arguments, count)
    elif job.op == CUMSUM:
        copy(to, arguments, count)
    elif level:
        eliminate(to, moved(to, -step), factors, moved(factors, -job.work_row), arguments, apart, count)
    else:
        first_row(to, factors, moved(arguments, apart), moved(arguments, 2 * apart), moved(arguments, 3 * apart), count)


@helper
def finish(job: ColumnsRecord, levels: int, out: Any, step: int, work: Any, count: int) -> None:
    if job.op == TOTAL:
        for level in range(levels if step else 1):
            copy(moved(out, level * step), work, count)
    elif job.op != CUMSUM:
        for level in range(levels - 2, -1, -1):
            substitute(
                moved(out, level * step), moved(out, (level + 1) * step), moved(work, level * job.work_row), count
            )


@helper
def arguments_of(job: ColumnsRecord, k: int, j: int, i0: int, i1: int, cold: bool, scalars: Any, scratch: Any) -> Any:
    """Compute the arguments on part of a row. Returns where the first of them then begins."""
    frame, rows = job.frame, moved(scratch, job.first_argument)
    frame[K0], frame[J0], frame[I0], frame[K1], frame[J1], frame[I1], frame[COLD] = k, j, i0, k + 1, j + 1, i1, cold
    back = k * job.strides[0] + j * job.strides[1] + i0 - i0 % LINE
    for number in range(job.arguments):
        job.addresses[job.slots + number] = address_of(moved(rows, number * job.argument_row - back))
    call_kernel(job.function, frame, job.addresses, scalars, scratch)
    return moved(rows, i0 % LINE)


@helper
def fetch_ahead(job: ColumnsRecord, first: int, count: int, like: Any) -> None:
    for stream in range(job.stream_count):
        row = moved(pointer(job.addresses[job.streams[stream]], like), first + job.ahead)
        for i in range(0, count, 8):
            prefetch(moved(row, i))


@helper
def across_rows(job: ColumnsRecord, result: Any, scalars: Any, scratch: Any) -> None:
    """Columns along k or j, a stretch of a row at a time."""
    (lo, hi), axis, work = job.box, job.axis, moved(scratch, job.first_work)
    levels, first, sign = hi[axis] - lo[axis], hi[axis] - 1 if job.reverse else lo[axis], 1 - 2 * job.reverse
    step = sign * job.result_strides[axis]
    for other in range(lo[1 - axis], hi[1 - axis]):
        for start in range(lo[2] - lo[2] % LINE, hi[2], job.width):
            i0, i1 = max(start, lo[2]), min(start + job.width, hi[2])
            out = moved(result, first * job.result_strides[axis] + other * job.result_strides[1 - axis] + i0)
            for level in range(levels):
                at, rings_hold = first + sign * level, axis == 0 and sign > 0 and level > 0
                k, j = (at, other) if axis == 0 else (other, at)
                fetch_ahead(job, k * job.strides[0] + j * job.strides[1] + i0, i1 - i0, scratch)
                arguments = arguments_of(job, k, j, i0, i1, not rings_hold, scalars, scratch)
                forward(job, level, arguments, job.argument_row, out, step, work, i1 - i0)
            finish(job, levels, out, step, work, i1 - i0)


@helper
def along_rows(job: ColumnsRecord, result: Any, scalars: Any, scratch: Any) -> None:
    """Columns along i: some rows at a time are transposed, so that they lie side by side."""
    (lo, hi), lanes, work = job.box, job.work_row, moved(scratch, job.first_work)
    levels, height = hi[2] - lo[2], hi[1] - lo[1]
    rows, apart, step = (hi[0] - lo[0]) * height, levels * lanes, lanes * job.result_strides[2]
    out, turned = moved(work, apart), moved(work, 2 * apart)
    first, sign = hi[2] - 1 if job.reverse else lo[2], 1 - 2 * job.reverse
    for first_row_number in range(0, rows, lanes):
        count = min(lanes, rows - first_row_number)
        for lane in range(count):
            k, j = lo[0] + (first_row_number + lane) // height, lo[1] + (first_row_number + lane) % height
            for i0 in range(lo[2], hi[2], job.width):
                i1 = min(i0 + job.width, hi[2])
                arguments = arguments_of(job, k, j, i0, i1, True, scalars, scratch)
                for number in range(job.arguments):
                    row, to = moved(arguments, number * job.argument_row - i0), moved(turned, number * apart + lane)
                    for i in range(i0, i1):
                        to[sign * (i - first) * lanes] = row[i]
        for level in range(levels):
            forward(job, level, moved(turned, level * lanes), apart, out, step, work, count)
        finish(job, levels, out, step, work, count)
        for lane in range(count):
            k, j = lo[0] + (first_row_number + lane) // height, lo[1] + (first_row_number + lane) % height
            row = moved(result, k * job.result_strides[0] + j * job.result_strides[1])
            for level in range(levels if step else 1):
                row[(first + sign * level) * job.result_strides[2]] = out[level * lanes + lane]


def columns(job: ColumnsRecord, addresses: Any, scalars: Any, scratch: Any) -> None:
    mode = get_float_mode()
    set_float_mode(mode | FLUSH_SUBNORMALS)
    for slot in range(job.slots):
        job.addresses[slot] = addresses[slot]
    result, own_scalars = pointer(addresses[job.result_slot], scratch), moved(scalars, job.first_scalar)
    if job.axis == 2:
        along_rows(job, result, own_scalars, scratch)
    else:
        across_rows(job, result, own_scalars, scratch)
    set_float_mode(mode)
