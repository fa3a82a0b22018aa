"""Poisson's equation between walls on one core: time against PyAMG, iterations, memory, and the time of a small solve.

The source is white noise, the walls hold the value zero, and each solve starts from zero. Times are the least CPU time
of several. A first solve and the memory are measured in processes of their own, with the kernels' cache warm.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import ndimage, sparse

import oceanhalo as oh
from oceanhalo.devices import host

TOLERANCE = 1e-8
SIZES = [*((2**n, 2**n) for n in range(6, 12)), (1009, 997)]


def problem(size, walls="no-flow"):
    grid = oh.Grid(**{name: oh.Axis(cells, bounds=(0.0, 1.0)) for name, cells in zip("xyz", size, strict=False)})
    domain = oh.Domain(grid, device="cpu", threads=1)
    source = domain.field("source", oh.noise(grid, seed=1))
    if walls == "mirror":
        source.interior -= source.sum() / grid.cells
    return domain.field("p", walls=dict.fromkeys(grid.axes, walls)), source


def seconds_of(action):
    began = time.process_time()
    result = action()
    return time.process_time() - began, result


def ours(size, repeats, walls="no-flow"):
    """The best time, the result and the solution."""
    p, source = problem(size, walls)
    solver, times = oh.Elliptic(p), []
    for _ in range(repeats):
        p.set(0.0)
        times.append(seconds_of(lambda: solver.solve(source, tolerance=TOLERANCE))[0])
    return min(times), solver.result, p.gather()


def pyamg_solves(cells, repeats):
    """For each of the two solvers that PyAMG's guide begins with, alone and under CG: time, iterations and solution."""
    import pyamg

    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (cells, cells), format="lil")
    line[0, 0] = line[-1, -1] = 3
    matrix, right = (
        sparse.csr_matrix(sparse.kronsum(line, line) * cells**2),
        -problem((cells, cells))[1].gather().ravel(),
    )
    for make in (pyamg.ruge_stuben_solver, pyamg.smoothed_aggregation_solver):
        levels = make(matrix)
        for accel in (None, "cg"):

            def solve(levels=levels, accel=accel):
                residuals = []
                solution = levels.solve(right, tol=TOLERANCE, accel=accel, residuals=residuals)
                return len(residuals) - 1, solution

            yield (
                f"{make.__name__}{', CG' * bool(accel)}",
                *min((seconds_of(solve) for _ in range(repeats)), key=_first),
            )


def hard_problems():
    """By name: a grid, and the coefficient on its centres or, for land, where the sea is."""
    square = oh.Grid(x=oh.Axis(512), y=oh.Axis(512))
    hills = ndimage.gaussian_filter(oh.noise(square, seed=2)[:, :], 12)
    hills /= hills.std()
    for ratio in (10, 100):
        axis = oh.Axis(faces=np.tanh(np.arccosh(ratio**0.5) * np.linspace(-1, 1, 513)))
        yield f"512x512, each axis stretched {ratio} times", oh.Grid(x=axis, y=axis), None, None
    wide = oh.Axis(96, bounds=(0, 1e5))
    yield "96x96x16, cells 1,000 times as wide as deep", oh.Grid(x=wide, y=wide, z=oh.Axis(16)), None, None
    for last in (80, 89):
        axes = {"x": oh.Axis(720, bounds=(0, 360), periodic=True), "y": oh.Axis(4 * last, bounds=(-last, last))}
        yield f"the globe at half a degree, to {last} degrees", oh.Grid(**axes, radius=oh.EARTH_RADIUS), None, None
    yield "512x512, a smooth coefficient that spans a factor of 1,000", square, 1e3 ** (hills / np.ptp(hills)), None
    yield "512x512, a coefficient that jumps by 1,000 in patches", square, np.where(hills > 0.3, 1e3, 1), None
    yield "512x512, 30% of it land, with lakes", square, None, hills > -0.5


def hard_iterations(grid, coefficient, sea):
    """Between mirror walls, for a smooth source, which takes more iterations than noise."""
    domain = oh.Domain(grid, device="cpu", threads=1)
    k = domain.field("k", 1.0 if coefficient is None else coefficient)
    wet = domain.field("wet", 1.0 if sea is None else sea)
    faces = [domain.field(f"k{axis}", stagger=axis) for axis in grid.axes]
    for axis, each in zip(grid.axes, faces, strict=True):
        each.set(
            domain.derived(lambda k, wet, a=axis: oh.interpolate(k, a) * (oh.interpolate(wet, a) == 1), k=k, wet=wet)
        )
    source = domain.field("source", lambda x, y: np.sin(7 * x / grid.x.length + 3 * y / grid.y.length))
    solver = oh.Elliptic(domain.field("p"), coefficient=faces)
    return solver.solve(source, tolerance=TOLERANCE, balance=True).iterations


def _first(pair):
    return pair[0]


def first_solve(size):
    """The seconds from `Elliptic` to the first solution."""
    p, source = problem(size)
    return seconds_of(lambda: oh.Elliptic(p).solve(source, tolerance=TOLERANCE))[0]


def memory(size):
    """The growth of the peak resident memory, in fields. A smaller solve has loaded the libraries and the kernels."""
    first_solve((256, 256))
    p, source = problem(size)
    with open("/proc/self/clear_refs", "w") as file:  # the peak starts anew
        file.write("5")
    before = host.peak_bytes()
    oh.Elliptic(p).solve(source, tolerance=TOLERANCE)
    return (host.peak_bytes() - before) / (8 * np.prod(size))


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1024, help="along each side, for the comparison and the memory")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    size = (options.cells,) * 2
    print("| grid | iterations | ms | with mirror walls | ms |\n|---|--:|--:|--:|--:|")
    for each in (*SIZES, (128, 128, 128)):
        runs = (ours(each, options.repeats, walls) for walls in ("no-flow", "mirror"))
        print(f"| {'x'.join(map(str, each))} |", *(f"{run[1].iterations} | {run[0] * 1e3:.1f} |" for run in runs))
    print("\n| problem | iterations |\n|---|--:|")
    for name, *hard in hard_problems():
        print(f"| {name} | {hard_iterations(*hard)} |")
    best, result, solution = ours(size, 2 * options.repeats)
    print(f"\n| {options.cells}x{options.cells} | iterations | seconds | over ours |\n|---|--:|--:|--:|")
    print(f"| oceanhalo | {result.iterations} | {best:.3f} | 1 |")
    for name, seconds, (iterations, theirs) in pyamg_solves(options.cells, max(1, options.repeats // 2)):
        assert abs(theirs - solution.ravel()).max() < 1e-5 * abs(solution).max(), "the solutions differ"
        print(f"| PyAMG's {name} | {iterations} | {seconds:.3f} | {seconds / best:.1f} |")
    print(f"\nMemory beside the solution and the source: {in_a_new_process(memory, size):.2f} fields")
    for each in ((64, 64), size):
        print(f"The first solve on {each[0]}x{each[1]}: {in_a_new_process(first_solve, each):.2f} s")


if __name__ == "__main__":
    main()
