"""oceanhalo's built-in models, with default settings."""

import oceanhalo as oh
from benchmarks.peers import problems as p


class Oceanhalo:
    def __init__(self, problem, threads, device="cpu", **options):
        sizes = zip("xyz", problem.cells, (p.DX, p.DY, p.DZ), strict=False)
        grid = oh.Grid(**{name: oh.Axis(n, bounds=(0, n * spacing)) for name, n, spacing in sizes})
        domain = oh.Domain(grid, device=device, dtype=problem.dtype, threads=threads, **options)
        if problem.model == "diffusion":
            self.model, self._dt = oh.Diffusion(domain, diffusivity=p.DIFFUSIVITY), p.DIFFUSION_DT
            self.model.set(T=problem.start())
        elif problem.model == "inundation":
            self.model, self._dt = oh.Inundation(domain, bed=-p.DEPTH, gravity=p.GRAVITY, manning=0.025), p.DT
            self.model.set(eta=problem.start())
        else:
            self.model, self._dt = oh.ShallowWater(domain, bed=-p.DEPTH, gravity=p.GRAVITY, coriolis=p.CORIOLIS), p.DT
            self.model.set(eta=problem.start())
            self._start_as_the_peers_do()

    def _start_as_the_peers_do(self):
        """With past tendencies of zero, and no midpoint step. `--against` may give us 0.1.0, which has no clock."""
        if not hasattr(self.model, "_oh_core"):
            self.model._gaps = (p.DT, 2 * p.DT)
        else:
            self.model._oh_core.clock.gaps = (p.DT, 2 * p.DT)

    def advance(self, steps):
        self.model.advance(self._dt, steps)
        self.model.domain.synchronize()

    def result(self):
        return next(iter(self.model.state.values())).gather()

    def tune(self):
        return f"{self.model.describe().steps_per_exchange} steps for each sweep"
