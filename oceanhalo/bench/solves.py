"""The benchmark's case for the elliptic solver."""

import math
from typing import Any

from oceanhalo.devices import summary
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.errors import InputError
from oceanhalo.run.benchmark import DifferentiableCase, Findings, wave
from oceanhalo.run.output import Output
from oceanhalo.solvers.elliptic import Elliptic


class Solves(DifferentiableCase):
    """A step solves Poisson's equation from a start of zero, between walls that hold the value zero."""

    usual_size, periodic, spacing = "512x512", "", 1.0
    phases = ("multigrid", "products", "updates")

    def __init__(self, domain: Domain) -> None:
        def source(**coordinates: Any) -> Any:
            return sum(math.prod(wave(along, length) for along in coordinates.values()) for length in (7, 43, 301))

        super().__init__(domain)
        self._p = domain.field("p", walls=dict.fromkeys(domain.grid.axes, "no-flow"))
        self._source, self._solver = domain.field("source", source), Elliptic(self._p)

    def reset(self) -> None:
        self.domain.apply(_zero)

    def advance(self, steps: int) -> None:
        self.domain.apply([_zero, self._solver.solving(self._source)], steps=steps)

    def advance_on_tape(self, steps: int) -> tuple[list[Field], list[str]]:
        """The solutions are added up, or the loss would vary with the last solve alone."""
        total = self.domain.field("total")
        self.domain.apply([_zero, self._solver.solving(self._source), _added], steps=steps)
        return [total], ["source"]

    def checksum(self) -> str:
        return f"{summary.HASH_NAME}:{self._p.checksum():016x}"

    def findings(self, output: Output | None) -> tuple[Findings, Findings]:
        assert self._solver.result is not None
        return self._solver.result._asdict(), {}

    @classmethod
    def require_writable(cls, output: Output) -> None:
        raise InputError("A solve leaves no run to write. Leave out --output.")

    @staticmethod
    def figure(findings: Findings) -> tuple[str, str, str]:
        return "iterations", str(findings["iterations"]), f"in each solve, to a residual of {findings['residual']:.2g}"


def _zero() -> dict[str, float]:
    return {"p": 0.0}


def _added(total: Any, p: Any) -> dict[str, Any]:
    return {"total": total + p}
