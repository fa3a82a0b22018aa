"""Moving, sorting, painting and reading out. `particles.geometry` makes the tables, and all of them are x first.

    mesh    0-2 the bits of a position within its cell; 3-5 the position of entry 0; 6-8 the strides
    tiles   0-2 those bits; 3-5 this tile's lowest position; 6-8 the one past it; 9-11 the cells; 12-14 the tiles

A kernel that hands out places from a counter runs on one thread.
"""

from typing import Any

from numpy import float64, int32, int64, uint64

from oceanhalo.devices.cpu.intrinsics import (
    as_bits,
    copy_entries,
    helper,
    inner,
    maths,
    moved,
    on_stack,
    prefetch,
    select,
)

real: Any = globals().get("real", float64)
DIMENSIONS: int = globals().get("DIMENSIONS", 3)
BLOCK = 32
"""Particles that are taken at once, so that all but the loads and stores on the mesh are vectorised."""
WAYS, CORNERS = 3 * BLOCK, 8 * BLOCK
WHOLE = 1.5 * 2**52
"""Adding this leaves a whole number in a float64's last bits, where AVX2 has no conversion to 64 bits."""
ROWS_AHEAD = 3
LAST_BIT, LINE = 8 * real(0).itemsize - 1, 64 // real(0).itemsize
place: Any = {4: int32, 8: int64}[real(0).itemsize]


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


def over_cosine(
    part: int, parts: int, count: int, target: Any, source: Any, y: Any, south: float, radians: float
) -> None:
    """Divide by the cosine of the latitude, which is south + y * radians."""
    lo, hi = share(part, parts, count)
    for n in range(lo, hi):
        target[n] = real(float64(source[n]) / maths("cos", south + float64(y[n]) * radians))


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
def fraction(at: Any, shift: Any, kind: Any) -> Any:
    return kind(place(at & ((1 << shift) - 1))) * (kind(1) / kind(1 << shift))


@inner
def _locate(count: int, position: Any, mesh: Any, entries: Any, ways: Any) -> None:
    """One axis's share of each particle's entry, and its way through the cell. The casts keep the vectors narrow."""
    shift, stride = mesh[0] & LAST_BIT, int32(mesh[6])
    # The origin's whole cells come off last: from a ghost, the far end of the box is further than 31 bits reach.
    first, within = mesh[3] >> shift, mesh[3] & ((1 << shift) - 1)
    for n in range(count):
        at = place(position[n] - within)
        entries[n] += int32((at >> shift) - first) * stride
        ways[n] = fraction(at, shift, type(ways[n]))


@helper
def ask_ahead(column: Any) -> None:
    """A column is read in bursts, which the processor's own prefetching does not keep up with."""
    for n in range(4 * BLOCK, 5 * BLOCK, LINE):
        prefetch(moved(column, n))


@helper
def locate(count: int, positions: Any, start: int, mesh: Any, entries: Any, ways: Any) -> None:
    for n in range(BLOCK):
        entries[n] = 0
    for axis in range(DIMENSIONS):
        ask_ahead(moved(positions[axis], start))
        _locate(count, moved(positions[axis], start), moved(mesh, axis), entries, moved(ways, axis * BLOCK))


@helper
def split(mass: float, way: float) -> Any:
    """Both parts are whole numbers, and the lower entry gets the rest, so none of the mass is lost."""
    upper = maths("rint", mass * way)
    return mass - upper, upper


@helper
def split_row(shares: Any, mass: float, way: float) -> None:
    lower, upper = split(mass, way)
    shares[0] = int64(as_bits(lower + WHOLE) - as_bits(WHOLE))
    shares[BLOCK] = int64(as_bits(upper + WHOLE) - as_bits(WHOLE))


@helper
def split_plane(shares: Any, mass: float, ways: Any) -> None:
    if DIMENSIONS > 1:
        mass, upper = split(mass, ways[BLOCK])
        split_row(moved(shares, 2 * BLOCK), upper, ways[0])
    split_row(shares, mass, ways[0])


@inner
def _split(count: int, masses: Any, ways: Any, shares: Any) -> None:
    for n in range(count):
        mass = masses[n]
        if DIMENSIONS > 2:
            mass, upper = split(mass, ways[2 * BLOCK + n])
            split_plane(moved(shares, 4 * BLOCK + n), upper, moved(ways, n))
        split_plane(moved(shares, n), mass, moved(ways, n))


@helper
def add_plane(sums: Any, row: int, shares: Any) -> None:
    sums[0] += shares[0]
    sums[1] += shares[BLOCK]
    if DIMENSIONS > 1:
        sums[row] += shares[2 * BLOCK]
        sums[row + 1] += shares[3 * BLOCK]


@inner
def _add(count: int, sums: Any, entries: Any, row: int, shares: Any, lo: int, hi: int) -> None:
    for n in range(count):
        if uint64(entries[n] - lo) < uint64(hi - lo):
            prefetch(moved(sums, entries[n] + ROWS_AHEAD * row))
            add_plane(moved(sums, entries[n]), row, moved(shares, n))


@inner
def _reaches(count: int, z: Any, lo: int, hi: int) -> bool:
    found = False
    for n in range(count):
        found |= (z[n] >= lo) & (z[n] < hi)
    return found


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
    entries, shares = on_stack(int64(0), BLOCK), on_stack(int64(0), CORNERS)
    masses, ways = on_stack(0.0, BLOCK), on_stack(0.0, WAYS)
    (first, last), plane = share(part, parts, planes), mesh[8] if DIMENSIONS > 2 else 1 << 62
    lowest, highest = ((first - 1) << mesh[2]) + mesh[5], (last << mesh[2]) + mesh[5]
    for start in range(0, count if last > first else 0, BLOCK):
        size = min(BLOCK, count - start)
        if DIMENSIONS > 2 and parts > 1 and not _reaches(size, moved(z, start), lowest, highest):
            continue
        for n in range(size):
            masses[n] = maths("rint", float64(weights[start + n]) * unit) if weighted else unit
        locate(size, (x, y, z), start, mesh, entries, ways)
        _split(size, masses, ways, shares)
        for up in range(2 if DIMENSIONS > 2 else 1):
            lo, hi = (first - up) * plane, (last - up) * plane
            _add(size, moved(sums, up * plane), entries, mesh[7], moved(shares, 4 * up * BLOCK), lo, hi)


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
        u, v = fraction(x[n] - origin[0], shift[0], real), fraction(y[n] - origin[1], shift[1], real)
        value = read_plane(at, stride, u, v)
        if DIMENSIONS > 2:
            upper = read_plane(moved(at, stride[2]), stride, u, v)
            value = between(value, upper, fraction(z[n] - origin[2], shift[2], real))
        values[n] = value


@inner
def _fetch(count: int, field: Any, entries: Any, row: int, plane: int, corners: Any) -> None:
    for n in range(count):
        at, to = moved(field, entries[n]), moved(corners, 2 * n)
        prefetch(moved(at, plane + ROWS_AHEAD * row))
        copy_entries(to, at, 2)
        copy_entries(moved(to, 2 * BLOCK), moved(at, row), 2)
        copy_entries(moved(to, 4 * BLOCK), moved(at, plane), 2)
        copy_entries(moved(to, 6 * BLOCK), moved(at, plane + row), 2)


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
    """Read three fields of one shape, and add each to a momentum twice: one read-out serves two half steps."""
    entries, corners, ways = on_stack(int64(0), BLOCK), on_stack(real(0), CORNERS), on_stack(real(0), WAYS)
    lo, hi = share(part, parts, count)
    for start in range(lo, hi, BLOCK):
        size = min(BLOCK, hi - start)
        locate(size, (x, y, z), start, mesh, entries, ways)
        for axis in range(3):
            _fetch(size, (fx, fy, fz)[axis], entries, mesh[7], mesh[8], corners)
            momenta = moved((px, py, pz)[axis], start)
            ask_ahead(momenta)
            _blend(size, corners, ways, moved(ways, BLOCK), moved(ways, 2 * BLOCK), momenta, real(first), real(second))
