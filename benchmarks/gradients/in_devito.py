"""The shot in Devito, by the method of its seismic examples.

One operator saves the whole wave. Another runs the hand-derived adjoint equation, and sums the gradient as it goes.
"""

import functools

import devito
import numpy as np

from benchmarks.gradients.acoustic import DT, SPACING
from benchmarks.gradients.contest import seconds

_ORDER, _TRIAL_STEPS = 8, 20


class Devito:
    def __init__(self, shot):
        for name, value in {"log-level": "ERROR", "language": "C", "autotuning": "off", "opt": "advanced"}.items():
            devito.configuration[name] = value
        self._shot, levels = shot, shot.steps + 2
        grid = devito.Grid(shape=shot.shape, extent=[(n - 1) * SPACING for n in shot.shape], dtype=np.float32)
        speed, damping = (devito.Function(name=name, grid=grid, space_order=_ORDER) for name in ("speed", "damping"))
        speed.data_with_halo[:] = 1
        speed.data[:], damping.data[:] = shot.speed, shot.damping
        source, self._traces = (
            devito.SparseTimeFunction(name=name, grid=grid, npoint=len(places), nt=levels, coordinates=places)
            for name, places in (("source", shot.source), ("traces", shot.receivers))
        )
        source.data[1:-1] = shot.wavelet
        wave = functools.partial(devito.TimeFunction, grid=grid, time_order=2, space_order=_ORDER)
        p, q, m = wave(name="p", save=levels), wave(name="q"), 1 / speed**2
        self._adjoint, self._by_m, scale = q, devito.Function(name="by_m", grid=grid), grid.time_dim.spacing**2 / m
        forward = [
            devito.Eq(p.forward, devito.solve(m * p.dt2 + damping * p.dt - p.laplace, p.forward)),
            source.inject(field=p.forward, expr=source * scale),
            self._traces.interpolate(expr=p),
        ]
        backward = [
            devito.Eq(q.backward, devito.solve(m * q.dt2 + damping * q.dt.T - q.laplace, q.backward)),
            self._traces.inject(field=q.backward, expr=self._traces * scale),
            devito.Inc(self._by_m, -p * q.dt2),
        ]
        self._operators = [devito.Operator(each, subs=grid.spacing_map) for each in (forward, backward)]
        self._blocks = [{}, {}]
        self._to_speed = (-2 / shot.speed**3).astype(np.float32)

    def reset(self):
        self._adjoint.data[:], self._by_m.data[:] = 0, 0

    def value_and_gradient(self):
        for operator, blocks in zip(self._operators, self._blocks, strict=True):
            operator.apply(dt=DT, time_m=1, time_M=self._shot.steps, **blocks)
        return np.sum(np.square(self._traces.data, dtype=float)) / 2, self._by_m.data * self._to_speed

    def tune(self):
        """For each operator, the faster of the default blocks and the autotuner's."""
        self.value_and_gradient()  # compiles, and touches the memory
        self._blocks = [
            min([{}, self._autotuned(operator)], key=functools.partial(self._trial, operator))
            for operator in self._operators
        ]
        sizes = ("x".join(map(str, blocks.values())) or "default" for blocks in self._blocks)
        return "blocks: {} forward, {} backward".format(*sizes)

    def _autotuned(self, operator):
        if not any("blk" in parameter.name for parameter in operator.parameters):
            return {}  # in two dimensions Devito makes no blocks
        tuned = operator.arguments(dt=DT, time_m=1, time_M=self._shot.steps, autotune=("aggressive", "destructive"))
        return {key: int(value) for key, value in tuned.items() if key.endswith("blk0_size")}

    def _trial(self, operator, blocks):
        return min(seconds(lambda: operator.apply(dt=DT, time_m=1, time_M=_TRIAL_STEPS, **blocks)) for _ in range(3))
