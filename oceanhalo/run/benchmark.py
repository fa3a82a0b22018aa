"""A problem for the scaling benchmark. Each application has its own, and `bench` times them."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from oceanhalo.devices import summary
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import checksums
from oceanhalo.errors import SetupError
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid
from oceanhalo.models.model import Model
from oceanhalo.run.output import Output
from oceanhalo.run.simulation import Simulation

SPACING = 2000.0
"""The width of a cell in a Model's case, in metres."""
Findings = dict[str, Any]
"""A case's own keys in the record."""


class Case(ABC):
    """Every method of an instance is collective."""

    usual_size: ClassVar[str]
    axes: ClassVar[range] = range(1, 4)
    """How many axes the grid may have."""
    periodic: ClassVar[str]
    spacing: ClassVar[float]
    phases: tuple[str, ...] = ()
    """The phases that its record reports."""
    needs_messages = True
    """False for stencils alone, which can be timed with their exchange switched off."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain

    @classmethod
    def grid(cls, cells: Sequence[int]) -> Grid:
        sizes = zip("xyz", cells, strict=False)
        axes: Any = {name: Axis(n, bounds=(0.0, n * cls.spacing), periodic=name in cls.periodic) for name, n in sizes}
        return Grid(**axes)

    @classmethod
    def require_writable(cls, output: Output) -> None:
        """Refuse an output that the case cannot write. It is called on rank 0, before the run."""
        return

    @abstractmethod
    def reset(self) -> None:
        """Go back to the start."""

    @abstractmethod
    def advance(self, steps: int) -> None: ...

    @abstractmethod
    def checksum(self) -> str | None:
        """The checksum of the state, or None where no one value holds for all layouts."""

    def first_steps(self, steps: int, output: Output | None) -> None:
        """Take the steps after which the checksum is found."""
        self.advance(steps)

    def before_sample(self) -> None:
        """Do the work of a sample that is not to be timed."""
        return

    def findings(self, output: Output | None) -> tuple[Findings, Findings]:
        """The case's own keys, found after the first steps: for the record, and for this rank's part of it."""
        return {}, {}

    @staticmethod
    def figure(findings: Findings) -> tuple[str, str, str] | None:
        """The name, value and meaning of a figure to print in place of the memory throughput."""
        return None


class DifferentiableCase(Case):
    """A case whose backward pass can be timed."""

    @abstractmethod
    def advance_on_tape(self, steps: int) -> tuple[list[Field], list[str]]:
        """Returns the fields whose sum of squares is the loss, and the `wrt`."""


class ModelCase(DifferentiableCase):
    """A Model in a channel. It starts from + - * / and sqrt, so its checksum is the same on every machine."""

    usual_size, periodic, spacing = "4096x256", "x", SPACING
    phases = ("pack", "interior", "wait", "unpack", "rim")

    def __init__(self, model: Model, dt: float, start: dict[str, Any]) -> None:
        super().__init__(model.domain)
        self.model, self.dt, self.start = model, dt, start
        self.needs_messages = core_of(model).has_actions

    def reset(self) -> None:
        self.model.set(**self.start)

    def advance(self, steps: int) -> None:
        self.model.advance(self.dt, steps)

    def first_steps(self, steps: int, output: Output | None) -> None:
        if output is None:
            self.advance(steps)
        else:
            end = steps * self.dt
            Simulation(self.model, dt=self.dt, output=replace(output, every=end), progress=False).run(end)

    def checksum(self) -> str:
        if not self.is_finite():
            raise SetupError(
                "The state is not finite. Shorten the step of a model of your own; else run oceanhalo doctor."
            )
        return checksum_of(core_of(self.model).fields)

    def advance_on_tape(self, steps: int) -> tuple[list[Field], list[str]]:
        self.advance(steps)
        fields = core_of(self.model).fields
        return list(fields.values()), list(fields)

    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.domain.reduce(*(each.max for each in core_of(self.model).fields.values()))))


class SpectralCase(Case):
    """A case that rests on the FFT, so every rank talks to every other, and the box is periodic."""

    usual_size, periodic, spacing = "64x64x64", "xyz", 2.0
    seed = 7

    @abstractmethod
    def state_checksum(self) -> int: ...

    def checksum(self) -> str | None:
        """None on a GPU, where cuFFT may round a line differently in another batch."""
        return f"{summary.HASH_NAME}:{self.state_checksum():016x}" if self.domain.device == "cpu" else None


def checksum_of(fields: Mapping[str, Field]) -> str:
    parts = b"".join(each.to_bytes(8, "big") for each in checksums(fields).values())
    return f"{summary.HASH_NAME}+sha256:{hashlib.sha256(parts).hexdigest()[:16]}"


def wave(position: Any, length: float) -> Any:
    """Nearly a sine, from parabolas."""
    phase = position / length % 1 * 2 - 1
    return 4 * phase * (abs(phase) - 1)
