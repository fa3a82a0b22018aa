"""What a step may hold besides stencils: taps, which run inside a pass, and actions, which run between passes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.taps import Taps
from oceanhalo.devices.device import Array
from oceanhalo.domain.context import Context
from oceanhalo.domain.operation import Operation
from oceanhalo.domain.taping import Recorded
from oceanhalo.guards import Unpicklable

CLOCK = "the clock"
"""The keyword by which a built-in model's own feeds get the time, since a user may have a scalar named `time`."""
FIRST_STEP = "the first step"
"""The keyword by which a model tells feeds how many steps it has taken. It is no name that a user would type."""


@dataclass(eq=False)
class Feed(ABC):
    """The values for taps that add to a field's entries, or set them. A program is compiled once for each `taps`."""

    context: Context
    taps: Taps

    @abstractmethod
    def rows(self, steps: int, keywords: Mapping[str, Any]) -> NDArray[np.float64]:
        """The values for a call of so many steps, alike on all ranks: [steps, taps.width], or one row for all steps.

        It is called once, before the first step. `keywords` are the call's, which may have a `time`. A model gives the
        `time` of each step, and as FIRST_STEP the number of steps that it had taken when the call began.
        """

    def fingerprint(self) -> object:
        """What a resumed run must have alike, for JSON."""
        return type(self).__name__

    def gradient(self, runs: Sequence["FedSteps"]) -> Any:
        """The gradient with respect to its values, in the form that they were given. By default a row for each step."""
        return np.concatenate([run.rows for run in runs])


class FedSteps(NamedTuple):
    """The gradient with respect to the rows that a feed gave for some steps of a call."""

    keywords: Mapping[str, Any]
    first: int
    """The number in the call of the first of these steps."""
    rows: NDArray[np.float64]


@dataclass(eq=False)
class Drain(Recorded):
    """The taker of what taps read."""

    context: Context
    taps: Taps

    @abstractmethod
    def take(self, rows: Array) -> None:
        """The entries of some more steps, on the device: [steps, those of taps.cells that this rank owns].

        It is called after each pass, and must copy them, and not communicate.
        """

    @abstractmethod
    def transposed(self) -> Taps:
        """The taps that add a row of weights to the entries that its values were made from. Always the same ones."""


class Action(ABC):
    """A collective piece of a step that is no stencil, such as a solve."""

    context: Context
    parameters: Sequence[str] = ()
    """The keywords that it takes, if the call has them."""
    writes: Sequence[str] = ()
    """The fields that it changes."""

    @abstractmethod
    def operation(self, keywords: Mapping[str, Any]) -> Operation:
        """Its work in one step. A keyword that is `per_step` has that step's number, or on a tape just that value."""

    def fingerprint(self, keywords: Mapping[str, Any]) -> object:
        """What a resumed run must have alike, for JSON. The keywords trace as a step's will."""
        return type(self).__name__


class Part(Unpicklable):
    """The face of a Feed, a Drain or an Action, which a user puts in a list with stencils."""

    _oh_core: Feed | Drain | Action

    def __init__(self, core: Feed | Drain | Action) -> None:
        self._oh_core = core
