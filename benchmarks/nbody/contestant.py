"""One package on the particle-mesh problem, in a process of its own. It sleeps on standard input between turns."""

import json
import os
import sys
import time

import numpy as np

from oceanhalo.comm.communicator import Communicator, communicator
from oceanhalo.cosmology.background import step_factors
from oceanhalo.cosmology.benchmarks import FIRST_A, Universe
from oceanhalo.domain.domain import Domain

STEPS = 10


class Ours:
    def __init__(self, cells, comm):
        grid = Universe.grid((cells,) * 3)
        self.case = Universe(Domain(grid, dtype="float32", device="cpu", threads=1, comm=comm))
        self.reset = self.case.reset

    def advance(self):
        self.case.advance(STEPS)

    def positions(self):
        return self.case.model.positions()


class JaxPm:
    """Its own forces inside our kicks and drifts, from our start, since it has no stepper. Lengths are in cells.

    `relative` has it hold displacements from the lattice, as its distributed runs do.
    """

    def __init__(self, cells, relative):
        import jax
        from jaxpm.pm import pm_forces

        ours, shape = Ours(cells, Communicator()), (cells,) * 3
        ours.reset()
        model = ours.case.model
        self.origin = np.moveaxis(np.indices(shape), 0, -1) * relative
        places, momenta = (
            each.reshape(*shape, 3).transpose(2, 1, 0, 3) / Universe.spacing
            for each in (model.positions(), model.momenta())
        )
        if relative:
            places = (places - self.origin + cells / 2) % cells - cells / 2

        def force(x):
            return pm_forces(x, mesh_shape=shape, paint_absolute_pos=not relative)

        @jax.jit
        def step(x, p, pull, opening, drift, closing):
            p = p + opening * pull
            x = x + drift * p
            pull = force(x)
            return x, p + closing * pull, pull

        x, p = (jax.numpy.asarray(each, "float32") for each in (places, momenta))
        self.start, self.step, edges = (x, p, jax.jit(force)(x)), step, np.linspace(FIRST_A, 1, STEPS + 1)
        self.factors = [step_factors(model.cosmology, *edges[n : n + 2]) for n in range(STEPS)]

    def reset(self):
        self.state = self.start

    def advance(self):
        for factors in self.factors:
            self.state = self.step(*self.state, *factors)
        self.state[1].block_until_ready()

    def positions(self):
        return (np.asarray(self.state[0]) + self.origin).transpose(2, 1, 0, 3).reshape(-1, 3) * Universe.spacing


def main(package, cells, answer_file):
    comm = communicator() if package == "oceanhalo" else Communicator()
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[comm.rank]])
    contestant = Ours(cells, comm) if package == "oceanhalo" else JaxPm(cells, "relative" in package)
    for turn in range(sys.maxsize):
        contestant.reset()
        comm.barrier("the start of a turn")
        start = time.perf_counter()
        contestant.advance()
        comm.barrier("the end of a turn")
        seconds = (time.perf_counter() - start) / STEPS
        if turn == 0 and (positions := contestant.positions()) is not None:
            np.save(answer_file, positions)
        if comm.rank == 0:
            print(json.dumps(seconds), flush=True)
        if not comm.broadcast(sys.stdin.readline() if comm.rank == 0 else None, "the next turn"):
            return


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
