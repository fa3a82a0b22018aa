"""A step that holds parts. Taps join the stencils' programs, and an action runs between two of those."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo import interrupts
from oceanhalo.domain import binding
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.keywords import parameter_of
from oceanhalo.domain.operation import Operation, perform
from oceanhalo.domain.parts import CLOCK, FIRST_STEP, Action, Drain, Feed, Part
from oceanhalo.domain.program import Program, steps_to_stop
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.stencils.scalars import PerStep, Picked, scalar_value
from oceanhalo.stencils.stencil import Stencil

_FOR_PARTS = ("time", FIRST_STEP, CLOCK)
"""The keywords that a step with parts takes, though no stencil does."""


class Stretch(NamedTuple):
    """The stencils and taps between two actions, and the keywords that they take."""

    program: Program
    parts: Sequence[Feed | Drain]
    keywords: Mapping[str, Any]


class Splitter(NamedTuple):
    """Checks a user's list, and gives each piece of it the keywords that it takes."""

    context: Context
    stencil: Callable[[Any], Stencil]
    program: Callable[[tuple[Any, ...], Mapping[str, Any], Sequence[str]], Program]
    """Traces stencils and taps, with keywords, of which they need not take those named last."""

    def pieces(self, listed: Sequence[Any], keywords: Mapping[str, Any]) -> list[Stretch | Action]:
        pieces: list[Stretch | Action] = []
        for actions, group in itertools.groupby(self._checked(listed, keywords), lambda each: isinstance(each, Action)):
            members = list(group)
            pieces += members if actions else [self._stretch(members, keywords)]
        return pieces

    def joined(self, listed: Sequence[Any], keywords: Mapping[str, Any]) -> Program:
        members = [each for each in self._checked(listed, keywords) if not isinstance(each, Action)]
        return self._stretch(members, keywords).program

    def _checked(self, listed: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """The list, with each part's core in its place."""
        parts = [core_of(each) for each in listed if isinstance(each, Part)]
        if any(part.context is not self.context for part in parts):
            raise InputError("This step has points or a solver of another domain. Make them on this one.")
        drains = [part for part in parts if isinstance(part, Drain)]
        if len(set(drains)) < len(drains):
            raise InputError("One record is in this step twice. Call record again for the second.")
        also = [name for part in parts if isinstance(part, Action) for name in part.parameters]
        stencils = [self.stencil(each) for each in listed if not isinstance(each, Part)]
        binding.require_used(stencils, keywords, [*also, *_FOR_PARTS])
        return [core_of(each) if isinstance(each, Part) else each for each in listed]

    def _stretch(self, members: Sequence[Any], keywords: Mapping[str, Any]) -> Stretch:
        parts = [each for each in members if isinstance(each, Feed | Drain)]
        taken = {
            name for each in members if not isinstance(each, Feed | Drain) for name in self.stencil(each).parameters
        }
        own = {name: value for name, value in keywords.items() if parameter_of(name) in taken or name in _FOR_PARTS}
        traced = tuple(each.taps if isinstance(each, Feed | Drain) else each for each in members)
        return Stretch(self.program(traced, own, _FOR_PARTS), parts, own)


class Step:
    """The pieces of a step that has actions."""

    def __init__(self, halos: Halos, pieces: Sequence[Stretch | Action]) -> None:
        self._halos, self._context, self._pieces = halos, halos.context, pieces
        self._programs = [each.program for each in pieces if isinstance(each, Stretch)]
        self._written = [
            name for each in pieces for name in (each.program if isinstance(each, Stretch) else each).writes
        ]

    def operation(self, steps: int, keywords: Mapping[str, Any], stops: Sequence[int] | None) -> Operation:
        fields = [field for program in self._programs for field in program.fields]
        return Operation(functools.partial(self._run, steps, keywords, stops), fields)

    def _run(self, steps: int, keywords: Mapping[str, Any], stops: Sequence[int] | None) -> None:
        runners = [self._runner(piece, steps, keywords) for piece in self._pieces]
        times = self._context.walls.times(steps, keywords) if self._halos.timed else None
        for step in range(steps):
            if interrupts.pending():
                steps_to_stop(step, steps, stops)
            if times is not None:
                self._halos.set_time(times[step])
            self._run_step(runners, step)
        self._context.comm.at_step(self._context.steps)

    def _run_step(self, runners: Sequence[Callable[[int], None]], step: int) -> None:
        """It counts as one step, whatever its actions apply, and is either whole or spoils all that it writes."""
        context, began, done = self._context, self._context.steps, 0
        try:
            with interrupts.deferred():
                for run in runners:
                    run(step)
                    context.steps, done = began, done + 1
        except BaseException:
            context.storage.spoil(self._written if done else ())
            context.steps = began
            raise
        context.steps = began + 1

    def _runner(self, piece: Stretch | Action, steps: int, keywords: Mapping[str, Any]) -> Callable[[int], None]:
        """What runs a piece in the step of a given number. All the arguments are checked first."""
        if isinstance(piece, Stretch):
            program = piece.program
            inputs = program.inputs(steps, piece.keywords, piece.parts, one_by_one=True)
            return lambda step: program.run_steps(program.fields, inputs, step, 1)
        given = {name: value for name, value in keywords.items() if parameter_of(name) in piece.parameters}
        series = {name: Picked(value, slice(None)) for name, value in given.items() if isinstance(value, PerStep)}
        numbers = {name: scalar_value(name, value, steps).tolist() for name, value in series.items()}

        def run(step: int) -> None:
            now: dict[str, Any] = {name: values[step] for name, values in numbers.items()}
            if self._context.tape is not None:  # so that a gradient finds its way back to what the user gave
                now = {name: Picked(value, slice(step, step + 1)) for name, value in series.items()}
            perform(self._context, piece.operation(given | now))

        return run
