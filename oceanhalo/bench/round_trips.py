"""The benchmark's case for the FFT."""

from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.domain.noise import noise
from oceanhalo.errors import InputError, SetupError
from oceanhalo.run.benchmark import Findings, SpectralCase
from oceanhalo.run.output import Output
from oceanhalo.spectral.fft import FFT

_MOST_ROUNDINGS = 1000


class RoundTrips(SpectralCase):
    """A step is a forward and an inverse transform of white noise."""

    axes = range(2, 4)
    phases = ("transform", "transpose")

    def __init__(self, domain: Domain) -> None:
        super().__init__(domain)
        self.model = FFT(domain)
        self._start, self._values = domain.field("start", noise(domain.grid, seed=self.seed)), domain.field("values")

    def reset(self) -> None:
        self._values.set(self._start)

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.model.forward(self._values)
            self.model.inverse(self._values)

    def state_checksum(self) -> int:
        return self._values.checksum()

    def findings(self, output: Output | None) -> tuple[Findings, Findings]:
        domain, start = self.domain, self._start
        self.reset()
        self.advance(1)
        error = domain.derived(_deviation).max() / max(map(abs, domain.reduce(start.min, start.max)))
        if not error < _MOST_ROUNDINGS * np.finfo(domain.dtype).eps:
            raise SetupError(f"A round trip of the FFT is wrong by {error:.3g} of the field. Run oceanhalo doctor.")
        return {"round_trip_error": error, "decomposition": self.model.decomposition}, {}

    @classmethod
    def require_writable(cls, output: Output) -> None:
        raise InputError("A round trip of the FFT leaves no state to write. Leave out --output.")

    @staticmethod
    def figure(findings: Findings) -> tuple[str, str, str]:
        meaning = f"the largest change in one round trip, over the largest value; in {findings['decomposition']}"
        return "round-trip error", f"{findings['round_trip_error']:.2g}", meaning


def _deviation(values: Any, start: Any) -> Any:
    return abs(values - start)
