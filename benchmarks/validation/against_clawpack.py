"""A radial dam break on one core, in oceanhalo and in Clawpack's wet/dry solver, to the same model time."""

import contextlib
import statistics
import tempfile
import time

import numpy as np

import oceanhalo as oh
from benchmarks.validation.exact import G, relative_l1

UNTIL, HALF_WIDTH = 0.05, 2.5


def _depth(x, y):
    return np.where(x * x + y * y < 0.25, 2.0, 1.0)


def _ours(cells):
    axis = oh.Axis(cells, bounds=(-HALF_WIDTH, HALF_WIDTH))
    model = oh.Inundation(oh.Domain(oh.Grid(x=axis, y=axis), device="cpu", threads=1), bed=-1.0)

    def turn():
        model.set(h=_depth, u=0.0, v=0.0)
        model.time, began = 0.0, time.perf_counter()
        oh.Simulation(model, progress=False).run(UNTIL)
        return time.perf_counter() - began, model.h.gather()

    return turn


def _theirs(cells):
    """Dimensional splitting, which is its faster form, at second order with the MC limiter."""
    from clawpack import pyclaw, riemann

    solver = pyclaw.ClawSolver2D(riemann.sw_aug_2D)
    solver.num_eqn, solver.num_waves, solver.fwave, solver.dimensional_split = 3, 3, True, True
    solver.limiters, solver.cfl_desired, solver.cfl_max = pyclaw.limiters.tvd.MC, 0.9, 1.0
    solver.all_bcs = pyclaw.BC.extrap
    solver.aux_bc_lower, solver.aux_bc_upper = [pyclaw.BC.extrap] * 2, [pyclaw.BC.extrap] * 2
    solver.dt_initial = 0.7 * 2 * HALF_WIDTH / cells / np.sqrt(2 * G)
    domain = pyclaw.Domain([pyclaw.Dimension(-HALF_WIDTH, HALF_WIDTH, cells, name=name) for name in "xy"])
    state = pyclaw.State(domain, 3, 1)
    state.problem_data |= {"grav": G, "dry_tolerance": 1e-3, "sea_level": 0.0}
    state.aux[0], state.q[0], state.q[1:] = -1.0, _depth(*state.grid.p_centers), 0.0
    solution = pyclaw.Solution(state, domain)
    solver.setup(solution)
    solver.dt, began = solver.dt_initial, time.perf_counter()
    solver.evolve_to_time(solution, UNTIL)
    return time.perf_counter() - began, solution.state.q[0].T


def race(cells=1024, turns=3):
    """The median seconds of each, and the difference of the answers over the change in the depth."""
    ours = _ours(cells)
    ours()  # compiles
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # Clawpack writes a log
        results = [(ours(), _theirs(cells)) for _ in range(turns)]
    seconds = [statistics.median(turn[who][0] for turn in results) for who in (0, 1)]
    centres = oh.Axis(cells, bounds=(-HALF_WIDTH, HALF_WIDTH)).centres
    changes = [depth - _depth(centres, centres[:, None]) for _, depth in results[0]]
    return *seconds, relative_l1(*changes)
