"""The wait for Inundation's adjoint, with respect to its surface, bed and roughness."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import oceanhalo as oh
from benchmarks.gradients.contest import seconds


def _wait():
    """The first taped run and gradient, less the second. The forward run has been compiled before."""
    domain = oh.Domain(oh.Grid(x=oh.Axis(32), y=oh.Axis(32)), device="cpu", threads=1)
    flood = oh.Inundation(domain, bed=lambda x, y: (x + y) / 48 - 1, manning=lambda x, y: 0.02 + (x + y) / 6400)
    misfit = domain.derived(lambda water: water**2)

    def reset():
        flood.set(eta=lambda x: 0.1 - x / 320, u=0.0, v=0.0)

    def gradient():
        with oh.Tape(domain) as tape:
            flood.advance(0.02, 4)
        tape.gradient(misfit, wrt=["eta", "bed", "manning"])

    seconds(lambda: flood.advance(0.02, 4), reset)
    misfit.sum()
    return seconds(gradient, reset) - seconds(gradient, reset)


def compiling(small, rounds):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        waits = [processes.submit(_wait).result() for _ in range(1 if small else rounds)]
    return f"Inundation's adjoint takes {statistics.median(waits):.2f} s to compile, in a new process"
