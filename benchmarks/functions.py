"""The kernels' maths functions, their time over NumPy's and their largest error: python -m benchmarks.functions

Errors are in units in the last place (ulp), against NumPy's functions in long double.
"""

import argparse
import functools
import statistics
import time

import mpmath
import numpy as np

import oceanhalo as oh
from oceanhalo.stencils.operations import LIBRARY

SIDE, TURNS = 1024, 21
DTYPES = ("float64", "float32")
_TIMED_RANGES = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "power"], (0.01, 5)),
    **dict.fromkeys(["arcsin", "arccos"], (-1, 1)),
}


def without_subnormals(values):
    return np.where(abs(values) < np.finfo(values.dtype).tiny, np.copysign(0, values), values)


def ulps(got, name, *arguments):
    """The error of each value. Zero is right for a subnormal, and infinity for what rounds to it."""
    kind = np.finfo(got.dtype)
    if np.finfo(np.longdouble).nmant < kind.nmant + 10:
        raise RuntimeError(f"This machine's long double is too short to check {got.dtype}.")
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(*(each.astype(np.longdouble) for each in arguments))
        nearest = np.where((abs(exact) < kind.tiny) & (abs(got) != kind.tiny), 0, exact).astype(got.dtype)
        error = abs(got - exact) / np.ldexp(np.longdouble(1), np.frexp(exact)[1] - kind.nmant - 1)
    ordinary = np.isfinite(nearest) & (nearest != 0) & ~np.isnan(got)
    same = (got == nearest) | (np.isnan(got) & np.isnan(nearest))
    return np.where(ordinary, error, np.where(same, 0, np.inf)).astype(float)


@functools.cache
def near_quarter_turns(dtype):
    """For each exponent, the floats nearest to multiples of pi/2 that continued fractions find."""
    kind, found = np.finfo(dtype), []
    with mpmath.workprec(1400):
        for exponent in range(-kind.nmant, kind.maxexp - kind.nmant):
            bottom = 2**300
            top, before, last = int(mpmath.ldexp(2 / mpmath.pi, exponent + 300)) % bottom, 0, 1
            while top and (following := before + bottom // top * last) < 2 ** (kind.nmant + 1):
                top, bottom, before, last = bottom % top, top, last, following
            found += [np.ldexp(float(each), exponent) for each in (before, last)]
    return np.array(found, dtype)


def hard_arguments(name, dtype, count):
    """A tuple of arrays: all sizes of number, the ranges where the function changes most, and its difficult spots."""
    kind, random = np.finfo(dtype), np.random.default_rng(0)
    low, high = np.log(kind.tiny), np.log(kind.max)

    def spread(start, end):
        return random.uniform(start, end, count)

    def sized(least, most):
        return np.copysign(2 ** spread(least, most), spread(-1, 1))

    def near(*spots):
        return random.choice(spots, count) * (1 + sized(-kind.nmant - 1, -2))

    def anything():
        return sized(kind.minexp, kind.maxexp)

    def mixed(*kinds):
        in_turn = np.stack([np.resize(each, count) for each in kinds], axis=1).ravel()[:count]
        with np.errstate(over="ignore"):
            return without_subnormals(in_turn.astype(dtype))

    if name == "power":
        x = np.concatenate([abs(anything()), near(1, 0.5**0.5, 2**0.5), spread(0, 4)])
        x = random.choice(x, count).astype(dtype)
        with np.errstate(divide="ignore"):
            wide, ends = (each / np.log(x.astype(float)) for each in (spread(low, high), near(low, high)))
        return mixed(x, x, x, -x, x), mixed(wide, ends, spread(-4, 4), np.rint(wide), anything())
    if name in ("arctan2", "hypot", "fmod"):
        x = anything()
        with np.errstate(over="ignore"):
            return mixed(x, x, x, spread(-1, 1)), mixed(anything(), x * sized(-30, 30), x * near(1, -1), spread(-1, 1))
    if name in ("sin", "cos", "tan"):
        spots = [near_quarter_turns(dtype), np.rint(sized(0, 36)) * np.pi / 4, sized(0, 36)]
    elif name in ("exp", "expm1", "sinh", "cosh", "tanh"):
        spots = [spread(low - 2, high + 2), near(low, high, high + np.log(2)), near(0.173, 0.347, -0.347, 1.04)]
    else:
        spots = [near(1, -1), near(0.5, -0.5, 0.5**0.5, 2**0.5, 2**0.5 - 1, 0.5**0.5 - 1), abs(anything())]
    return (mixed(*spots, anything(), sized(-kind.nmant - 4, 6), spread(-1, 1), spread(-8, 8)),)


def _stencil(function):
    return (lambda a: {"out": function(a)}) if function.nin == 1 else lambda a, b: {"out": function(a, b)}


def _domain(arguments):
    domain = oh.Domain(oh.Grid(x=oh.Axis(SIDE), y=oh.Axis(SIDE)), dtype=arguments[0].dtype, device="cpu", threads=1)
    for name, values in zip("ab", arguments, strict=False):
        domain.field(name, values)
    domain.field("out")
    return domain


def largest_error(name, dtype):
    arguments = [each.reshape(SIDE, SIDE) for each in hard_arguments(name, dtype, SIDE**2)]
    domain = _domain(arguments)
    domain.apply(_stencil(getattr(np, name)))
    return ulps(domain["out"].gather(), name, *arguments).max()


def time_over_numpy(name, dtype, shapes):
    """The median over interleaved turns, for arguments with these shapes, which run from 0 to 1."""
    function, (low, high) = getattr(np, name), _TIMED_RANGES.get(name, (-5, 5))
    arguments = [(low + (high - low) * shape).astype(dtype) for shape in shapes[: function.nin]]
    ours = functools.partial(_domain(arguments).apply, _stencil(function))
    theirs = functools.partial(function, *arguments, out=np.empty_like(arguments[0]))
    return statistics.median(_seconds(ours) / _seconds(theirs) for _ in range(TURNS))


def _seconds(call):
    call()  # compiles it, and fills the cache with its own arrays
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(LIBRARY), help="the functions; all by default")
    names = parser.parse_args().names
    if unknown := set(names) - LIBRARY:
        parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(sorted(LIBRARY))}")
    wave = np.sin(np.linspace(0, 7, SIDE))
    smooth = 0.5 + 0.5 * np.outer(wave, wave[::-1])
    data = {"smooth": [smooth, smooth.T.copy()], "noise": np.random.default_rng(0).uniform(size=(2, SIDE, SIDE))}
    columns = [f"{dtype}, {what}" for dtype in DTYPES for what in (*data, "ulp")]
    print(f"Time over NumPy's for {SIDE}x{SIDE} cells on one core, and the largest error for as many hard arguments.\n")
    print(f"| function | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in names:
        row = []
        for dtype in DTYPES:
            row += [*(time_over_numpy(name, dtype, shapes) for shapes in data.values()), largest_error(name, dtype)]
        print(f"| `{name}` | {' | '.join(f'{each:.2f}' for each in row)} |", flush=True)


if __name__ == "__main__":
    main()
