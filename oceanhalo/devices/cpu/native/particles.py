"""Moving, sorting, painting and reading out. `particles.geometry` makes the tables, and all of them are x first.

    mesh    0-2 the bits of a position within its cell; 3-5 the position of entry 0; 6-8 the strides
    tiles   0-2 those bits; 3-5 this tile's lowest position; 6-8 the one past it; 9-11 the cells; 12-14 the tiles

A kernel that hands out places from a counter runs on one thread.
"""

from typing import Any

from numpy import float64, int32, int64
from numpy import float64 as real

from oceanhalo.devices.cpu.intrinsics import copy_pair, helper, high_product, inner, maths, moved, on_stack, select

DIMENSIONS = 3
BLOCK = 256
CORNERS = 8 * BLOCK
place: Any = int32 if real(0).itemsize == 4 else int64


@helper
def share(part: int, parts: int, count: int) -> Any:
    return count * part // parts, count * (part + 1) // parts


@helper
def three(table: Any, at: int) -> Any:
    """Into locals, since for all the compiler knows a store could change the table."""
    return table[at], table[at + 1], table[at + 2]


@inner
def _drift(count: int, position: Any, velocity: Any, factor: float, period: float, periodic: bool) -> int:
    faults, inverse = 0, 1 / period
    for n in range(count):
        step = maths("rint", float64(velocity[n]) * factor)
        finite = step - step == 0
        faults += not finite
        at = float64(position[n]) + select(finite, step, 0.0)
        wrapped = at - period * maths("floor", at * inverse)
        wrapped = select(wrapped < 0, wrapped + period, select(wrapped >= period, wrapped - period, wrapped))
        at = select(periodic, wrapped, at)
        position[n] = place(select(at > 0, select(at < period, at, period - 1), 0.0))
    return faults


def drift(
    part: int, parts: int, count: int, position: Any, velocity: Any, factor: float, period: int, wraps: int, fault: Any
) -> None:
    """Along one axis. Positions are whole numbers that float64 holds. A step that is not finite is not taken."""
    lo, hi = share(part, parts, count)
    if _drift(hi - lo, moved(position, lo), moved(velocity, lo), factor, float64(period), wraps != 0):
        fault[0] = 1


@helper
def is_outside(x: Any, y: Any, z: Any, n: int, lo: Any, hi: Any) -> Any:
    outside = (x[n] < lo[0]) | (x[n] >= hi[0])
    if DIMENSIONS > 1:
        outside |= (y[n] < lo[1]) | (y[n] >= hi[1])
    if DIMENSIONS > 2:
        outside |= (z[n] < lo[2]) | (z[n] >= hi[2])
    return outside


@helper
def owner(x: Any, y: Any, z: Any, n: int, tiles: Any) -> int:
    rank, at = 0, (x[n], y[n], z[n])
    for axis in range(DIMENSIONS - 1, -1, -1):
        rank = rank * tiles[12 + axis] + (((at[axis] >> tiles[axis]) + 1) * tiles[12 + axis] - 1) // tiles[9 + axis]
    return rank


def find_leavers(
    part: int, parts: int, count: int, x: Any, y: Any, z: Any, tiles: Any, leavers: Any, total: Any, sent: Any
) -> None:
    """List the particles that are outside the tile, and count them by their owner."""
    lo, hi = three(tiles, 3), three(tiles, 6)
    for n in range(0 if part else count):
        if is_outside(x, y, z, n, lo, hi):
            leavers[total[0]] = n
            total[0] += 1
            sent[owner(x, y, z, n, tiles)] += 1


def route(
    part: int,
    parts: int,
    count: int,
    x: Any,
    y: Any,
    z: Any,
    tiles: Any,
    leavers: Any,
    kept: int,
    cursors: Any,
    order: Any,
    holes: Any,
    fillers: Any,
) -> None:
    """Order the leavers by owner. List the holes that they leave among the first `kept` particles, and the
    particles beyond those that stay. The cursors are those of the holes, the fillers, and each rank."""
    lo, hi = three(tiles, 3), three(tiles, 6)
    for n in range(0 if part else count):
        leaver = leavers[n]
        cursor = 2 + owner(x, y, z, leaver, tiles)
        order[cursors[cursor]] = leaver
        cursors[cursor] += 1
        if leaver < kept:
            holes[cursors[0]] = leaver
            cursors[0] += 1
        if not is_outside(x, y, z, kept + n, lo, hi):
            fillers[cursors[1]] = kept + n
            cursors[1] += 1


def take(part: int, parts: int, count: int, target: Any, source: Any, order: Any, width: int) -> None:
    lo, hi = share(part, parts, count)
    for n in range(lo, hi):
        target[n] = source[order[n]]


def fill(part: int, parts: int, count: int, column: Any, holes: Any, fillers: Any, cursors: Any, width: int) -> None:
    for n in range(0 if part else cursors[0]):
        column[holes[n]] = column[fillers[n]]


@helper
def entry_of(x: Any, y: Any, z: Any, n: int, shift: Any, origin: Any, stride: Any) -> Any:
    at = ((x[n] - origin[0]) >> shift[0]) * stride[0]
    if DIMENSIONS > 1:
        at += ((y[n] - origin[1]) >> shift[1]) * stride[1]
    if DIMENSIONS > 2:
        at += ((z[n] - origin[2]) >> shift[2]) * stride[2]
    return at


def count_cells(part: int, parts: int, count: int, x: Any, y: Any, z: Any, mesh: Any, merged: int, bins: Any) -> None:
    """A bin is 2^merged cells in a row."""
    shift, origin, stride = three(mesh, 0), three(mesh, 3), three(mesh, 6)
    for n in range(0 if part else count):
        bins[entry_of(x, y, z, n, shift, origin, stride) >> merged] += 1


def order_by_cell(
    part: int, parts: int, count: int, x: Any, y: Any, z: Any, mesh: Any, merged: int, ends: Any, order: Any
) -> None:
    shift, origin, stride = three(mesh, 0), three(mesh, 3), three(mesh, 6)
    for n in range(-1 if part else count - 1, -1, -1):
        end = moved(ends, entry_of(x, y, z, n, shift, origin, stride) >> merged)
        end[0] -= 1
        order[end[0]] = n


@helper
def upper_share(mass: int, at: int, shift: int) -> Any:
    """The mass times the way through the cell, rounded down. The lower entry gets the rest, so none is lost."""
    return high_product(2 * mass, (at << (63 - shift)) & 0x7FFFFFFFFFFFFFFF)


@helper
def paint_row(sums: Any, mass: int, x: int, shift: int) -> None:
    upper = upper_share(mass, x, shift)
    sums[0] += mass - upper
    sums[1] += upper


@helper
def paint_plane(sums: Any, mass: int, x: int, y: int, shift: Any, row: int) -> None:
    if DIMENSIONS > 1:
        upper = upper_share(mass, y, shift[1])
        paint_row(moved(sums, row), upper, x, shift[0])
        mass -= upper
    paint_row(sums, mass, x, shift[0])


def paint(
    part: int,
    parts: int,
    count: int,
    x: Any,
    y: Any,
    z: Any,
    mesh: Any,
    sums: Any,
    planes: int,
    weights: Any,
    weighted: int,
    unit: float,
) -> None:
    """Add each particle's weight, or 1, times the unit. A thread takes some planes, so that none needs a lock."""
    shift, origin, stride = three(mesh, 0), three(mesh, 3), three(mesh, 6)
    (lo, hi), plain = share(part, parts, planes), int64(unit if weighted == 0 else 0)
    for n in range(count):
        level = (z[n] - origin[2]) >> shift[2] if DIMENSIONS > 2 else 0
        if level + 1 < lo or level >= hi:
            continue
        mass = int64(maths("rint", float64(weights[n]) * unit)) if weighted else plain
        at = moved(sums, entry_of(x, y, z, n, shift, origin, (1, stride[1], stride[2])))
        along, across = x[n] - origin[0], y[n] - origin[1]
        upper = upper_share(mass, z[n] - origin[2], shift[2]) if DIMENSIONS > 2 else 0
        if level >= lo:
            paint_plane(at, mass - upper, along, across, shift, stride[1])
        if DIMENSIONS > 2 and level + 1 < hi:
            paint_plane(moved(at, stride[2]), upper, along, across, shift, stride[1])


def to_field(part: int, parts: int, count: int, sums: Any, field: Any, box: Any, factor: float) -> None:
    """The box has its width and height, the sums' two strides, and the field's."""
    width, height = box[0], box[1]
    lo, hi = share(part, parts, count // width)
    for line in range(lo, hi):
        y, z = line % height, line // height
        row, to = moved(sums, y * box[2] + z * box[3]), moved(field, y * box[4] + z * box[5])
        for i in range(width):
            to[i] = real(float64(row[i]) * factor)


@helper
def fraction(at: Any, shift: Any) -> Any:
    return real(place(at & ((1 << shift) - 1))) * (real(1) / real(1 << shift))


@helper
def between(low: Any, high: Any, way: Any) -> Any:
    return low + way * (high - low)


@helper
def read_plane(at: Any, stride: Any, u: Any, v: Any) -> Any:
    value = between(at[0], at[stride[0]], u)
    if DIMENSIONS > 1:
        value = between(value, between(at[stride[1]], at[stride[1] + stride[0]], u), v)
    return value


def read_out(part: int, parts: int, count: int, x: Any, y: Any, z: Any, mesh: Any, field: Any, values: Any) -> None:
    shift, origin, stride = three(mesh, 0), three(mesh, 3), three(mesh, 6)
    lo, hi = share(part, parts, count)
    for n in range(lo, hi):
        at = moved(field, entry_of(x, y, z, n, shift, origin, stride))
        u, v = fraction(x[n] - origin[0], shift[0]), fraction(y[n] - origin[1], shift[1])
        value = read_plane(at, stride, u, v)
        if DIMENSIONS > 2:
            upper = read_plane(moved(at, stride[2]), stride, u, v)
            value = between(value, upper, fraction(z[n] - origin[2], shift[2]))
        values[n] = value


@inner
def _locate(count: int, position: Any, shift: int, origin: int, stride: int, entries: Any, ways: Any) -> None:
    for n in range(count):
        at = place(position[n] - origin)
        entries[n] += place(at >> shift) * stride
        ways[n] = fraction(at, shift)


@inner
def _fetch(count: int, field: Any, entries: Any, row: int, plane: int, corners: Any) -> None:
    for n in range(count):
        at, to = moved(field, entries[n]), moved(corners, 2 * n)
        copy_pair(to, at)
        copy_pair(moved(to, 2 * BLOCK), moved(at, row))
        copy_pair(moved(to, 4 * BLOCK), moved(at, plane))
        copy_pair(moved(to, 6 * BLOCK), moved(at, plane + row))


@helper
def _pair(corners: Any, number: int, n: int, way: Any) -> Any:
    return between(corners[2 * (number * BLOCK + n)], corners[2 * (number * BLOCK + n) + 1], way)


@inner
def _blend(count: int, corners: Any, u: Any, v: Any, w: Any, momenta: Any, first: Any, second: Any) -> None:
    for n in range(count):
        lower = between(_pair(corners, 0, n, u[n]), _pair(corners, 1, n, u[n]), v[n])
        upper = between(_pair(corners, 2, n, u[n]), _pair(corners, 3, n, u[n]), v[n])
        force = between(lower, upper, w[n])
        momenta[n] = momenta[n] + force * first + force * second


def kick(
    part: int,
    parts: int,
    count: int,
    x: Any,
    y: Any,
    z: Any,
    mesh: Any,
    fx: Any,
    fy: Any,
    fz: Any,
    px: Any,
    py: Any,
    pz: Any,
    first: float,
    second: float,
) -> None:
    """Read three fields of one shape, and add each to a momentum twice: one read-out serves two half steps.

    Only the fetching of the corners cannot be vectorised, so it has a loop of its own.
    """
    entries, corners = on_stack(int64(0), BLOCK), on_stack(real(0), CORNERS)
    ways = (on_stack(real(0), BLOCK), on_stack(real(0), BLOCK), on_stack(real(0), BLOCK))
    lo, hi = share(part, parts, count)
    for start in range(lo, hi, BLOCK):
        size = min(BLOCK, hi - start)
        for n in range(BLOCK):
            entries[n] = 0
        for axis in range(3):
            _locate(
                size, moved((x, y, z)[axis], start), mesh[axis], mesh[3 + axis], mesh[6 + axis], entries, ways[axis]
            )
        for axis in range(3):
            _fetch(size, (fx, fy, fz)[axis], entries, mesh[7], mesh[8], corners)
            momenta = moved((px, py, pz)[axis], start)
            _blend(size, corners, ways[0], ways[1], ways[2], momenta, real(first), real(second))
