"""The benchmark's case for the backward pass of another case: `--gradient`."""

import math

from oceanhalo.adjoint.tape import Tape
from oceanhalo.domain.field import Field
from oceanhalo.errors import SetupError
from oceanhalo.faces import core_of
from oceanhalo.run.benchmark import Case, DifferentiableCase, checksum_of

_SHARE = 1 / 3
"""Of the free memory. Rank 0 needs room for a second tape, that of the baseline."""


class Backward(Case):
    """It records the steps once. Each `advance` is then the whole pass back through them, which changes no field."""

    def __init__(self, forward: DifferentiableCase, steps: int, memory: float | None) -> None:
        super().__init__(forward.domain)
        self.phases, self.needs_messages, self._steps = forward.phases, forward.needs_messages, steps
        room = core_of(self.domain).context.storage.room_for_tape()
        with Tape(self.domain, memory=memory or room * _SHARE) as self._tape:
            self._results, self._inputs = forward.advance_on_tape(steps)
        recording = core_of(self._tape).recording
        assert recording is not None
        self.tape_bytes: int = recording.memory
        self.recomputed = recording.frames is None
        self._gradient: dict[str, Field] = {}

    def reset(self) -> None:
        """There is nothing to undo."""

    def advance(self, steps: int) -> None:
        assert steps == self._steps
        self._gradient = {}  # or there would be two at once
        self._gradient = self._tape.gradient([(each, each) for each in self._results], wrt=self._inputs)

    def checksum(self) -> str:
        if not all(map(math.isfinite, self.domain.reduce(*(each.sum for each in self._gradient.values())))):
            raise SetupError("The gradient is not finite. Shorten the step of a model of your own, or --steps.")
        return checksum_of(self._gradient)
