"""The benchmark's problems that rest on the FFT. Every rank talks to every other, and the box is periodic."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oceanhalo.cosmology.background import Cosmology
from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.noise import noise
from oceanhalo.errors import SetupError
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid
from oceanhalo.spectral.fft import FFT

SPACING, SEED, FIRST_A = 2.0, 7, 0.1
COSMOLOGY: dict[str, Any] = {"omega_m": 0.3, "omega_b": 0.05, "h": 0.7, "n_s": 0.96, "sigma8": 0.8}
_MOST_ROUNDINGS = 1000


def box(cells: Sequence[int]) -> Grid:
    axes: Any = zip("xyz", (Axis(n, bounds=(0.0, n * SPACING), periodic=True) for n in cells), strict=False)
    return Grid(**dict(axes))


def _deviation(values: Any, start: Any) -> Any:
    return abs(values - start)


class RoundTrips:
    """A step is a forward and an inverse transform of white noise."""

    phases = ("transform", "transpose")

    def __init__(self, domain: Domain) -> None:
        self.model = FFT(domain)
        self._start, self._values = domain.field("start", noise(domain.grid, seed=SEED)), domain.field("values")

    def reset(self) -> None:
        self._values.set(self._start)

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.model.forward(self._values)
            self.model.inverse(self._values)

    def checksum(self) -> int:
        return self._values.checksum()

    def findings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """For the record, and for this rank's part of it. Collective."""
        domain = self.model.domain
        self.reset()
        self.advance(1)
        error = domain.derived(_deviation).max() / max(map(abs, self._start._range()))
        if not error < _MOST_ROUNDINGS * np.finfo(domain.dtype).eps:
            raise SetupError(f"A round trip of the FFT is wrong by {error:.3g} of the field. Run oceanhalo doctor.")
        return {"round_trip_error": error, "decomposition": self.model.decomposition}, {}


class Universe:
    """The steps go from a = 0.1 to today, so that a sample has both smooth and clustered matter."""

    phases = ("paint", "fft", "readout", "migration")

    def __init__(self, domain: Domain) -> None:
        self.model = ParticleMesh(domain, Cosmology(**COSMOLOGY))

    def reset(self) -> None:
        """With the first force, so that each step of a sample has exactly one."""
        if self.model.steps or self.model._a is None:
            self.model.start(FIRST_A, seed=SEED)
            self.model._solve()

    def advance(self, steps: int) -> None:
        self.reset()
        self.model.advance(1.0, steps)

    def checksum(self) -> int:
        return self.model.particles.checksum()

    def findings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        domain, held = self.model.domain, self.model.particles.local_count
        counts = domain._context.comm.allgather(held, "counting particles")
        if sum(counts) != domain.grid.cells:
            raise SetupError(f"{sum(counts):,} of {domain.grid.cells:,} particles are left. Run oceanhalo doctor.")
        return {"particles": sum(counts), "imbalance": max(counts) * len(counts) / sum(counts)}, {"particles": held}


SpectralCase = RoundTrips | Universe
SPECTRAL_CASES: dict[str, type[SpectralCase]] = {"nbody": Universe, "fft": RoundTrips}
