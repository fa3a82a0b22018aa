"""Devito, in the fastest of several ways to write and build each problem."""

import time

import devito
import numpy as np

from benchmarks.peers import problems as p

# Blocking the innermost loop as well ("blockinner") was four times slower, and is left out.
_OPTIONS = {"defaults": "advanced", "rotating temporaries": ("advanced", {"cire-rotate": True, "cire-mingain": 1})}


class Devito:
    def __init__(self, problem, threads):
        devito.configuration["log-level"] = "ERROR"
        devito.configuration["language"] = "openmp" if threads > 1 else "C"
        devito.configuration["autotuning"] = "off"
        self._grid = devito.Grid(shape=problem.shape, dtype=np.dtype(problem.dtype).type)
        self._arguments = {"nthreads": threads} if threads > 1 else {}
        self._equations = self._diffusion() if problem.model == "diffusion" else self._shallow_water()
        self._first.data[0] = problem.start()
        self._operator, self._time = devito.Operator(self._equations), 0

    def _function(self, name, levels=2):
        return devito.TimeFunction(name=name, grid=self._grid, space_order=2, time_order=levels - 1)

    def _diffusion(self):
        T = self._first = self._function("T")
        change = 0
        for axis, spacing in zip(self._grid.dimensions, (p.DZ, p.DY, p.DX), strict=True):
            second = T.subs(axis, axis + axis.spacing) + T.subs(axis, axis - axis.spacing) - 2 * T
            change += p.DIFFUSIVITY * p.DIFFUSION_DT / spacing**2 * second
        return [devito.Eq(T.forward, T + change)]

    def _shallow_water(self):
        t, (y, x) = self._grid.stepping_dim, self._grid.dimensions
        fields = [self._function(name) for name in ("eta", "u", "v")]
        self._first = fields[0]
        readers = (lambda i, j, field=field: field[t, y + j, x + i] for field in fields)
        updates, stores = [], []
        for field, rate in zip(fields, p.rates(*p.intermediates(*readers)), strict=True):
            # Two levels, of which the older is overwritten: the least memory traffic that Devito can have.
            past, now = (
                self._function(f"{field.name}_rate"),
                devito.types.Symbol(name=f"{field.name}_now", dtype=self._grid.dtype),
            )
            weights = [p.DT * weight for weight in p.AB3]
            change = weights[0] * now + weights[1] * past + weights[2] * past.forward
            updates += [
                devito.Eq(now, rate, implicit_dims=(self._grid.time_dim, y, x)),
                devito.Eq(field.forward, field + change),
            ]
            stores.append(devito.Eq(past.forward, now))
        return updates + stores

    def advance(self, steps, **more):
        self._operator.apply(time_m=self._time, time_M=self._time + steps - 1, **self._arguments, **more)
        self._time += steps

    def result(self):
        return self._first.data[self._time % 2]

    def tune(self):
        """Build it each way, let the autotuner choose the blocks, and keep the fastest."""
        trials, threads = [], dict(self._arguments)
        for name, options in _OPTIONS.items():
            self._operator = devito.Operator(self._equations, opt=options)
            for blocks in ({}, self._autotuned(threads)):
                self._arguments = threads | blocks
                trials.append((min(self._seconds() for _ in range(3)), name, self._operator, self._arguments))
        _, name, self._operator, self._arguments = min(trials, key=lambda trial: trial[0])
        return f"{name}, {self._arguments or 'default blocks'}"

    def _autotuned(self, threads):
        if not any("blk" in parameter.name for parameter in self._operator.parameters):
            return {}  # in two dimensions Devito makes no blocks
        tuned = self._operator.arguments(time_m=0, time_M=2000, autotune="aggressive", **threads)
        return {key: int(value) for key, value in tuned.items() if key.endswith("blk0_size")}

    def _seconds(self):
        start = time.perf_counter()
        self.advance(4)
        return time.perf_counter() - start
