"""A step that holds actions: each runs between the programs of the stencils before it and after it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo import interrupts
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.operation import Operation, perform
from oceanhalo.domain.parts import Action, Drain, Feed
from oceanhalo.domain.program import Program, steps_to_stop
from oceanhalo.stencils.scalars import PerStep, scalar_value


class Stretch(NamedTuple):
    """The stencils and taps between two actions, and the keywords that they take."""

    program: Program
    parts: Sequence[Feed | Drain]
    keywords: Mapping[str, Any]


class Step:
    def __init__(self, halos: Halos, pieces: Sequence[Stretch | Action]) -> None:
        self._halos, self._context, self._pieces = halos, halos.context, pieces
        self._programs = [each.program for each in pieces if isinstance(each, Stretch)]
        self._written = [name for each in (*self._programs, *pieces) for name in getattr(each, "writes", ())]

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
        given = {name: keywords[name] for name in piece.parameters if name in keywords}
        series = {name: scalar_value(name, v, steps).tolist() for name, v in given.items() if isinstance(v, PerStep)}
        return lambda step: perform(self._context, piece.operation(given | {k: v[step] for k, v in series.items()}))
