"""Running a model to a time, with output, checkpoints, callbacks and progress."""

import contextlib
import math
import numbers
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from oceanhalo import interrupts
from oceanhalo.errors import InputError, finite_number, positive_number, require_takes, whole_number
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.models.model import Model
from oceanhalo.notices import say, switched_on
from oceanhalo.run import health
from oceanhalo.run.dating import line_up
from oceanhalo.run.output import Output
from oceanhalo.run.progress import Report, progress
from oceanhalo.run.schedule import SLACK, multiples_passed
from oceanhalo.run.stopping import STOPPING, Stopper
from oceanhalo.stencils.scalars import PerStep

if TYPE_CHECKING:
    from oceanhalo.run.recorder import Recorder

_COLLAPSE = 1e-4
_SECONDS_PER_BATCH = 1.0
"""How soon a signal is heard. Where the batches end changes no bit."""
_ROUND_STEPS = 16
"""Batches are multiples of this, so that they seldom end within a pass of fused steps."""


class _Callback(NamedTuple):
    function: Callable[["Simulation"], object]
    steps: int | None
    time: float | None


class Simulation(Settled, Unpicklable):
    """Only output times and `until` shorten a step.

    dt         a fixed step; by default `cfl` times the model's stable step
    cfl_every  the steps after which that is chosen anew, and the state is checked for NaN: 96, or for Inundation 12
    walltime   seconds from the start of the process, after which the run checkpoints and stops
    """

    def __init__(
        self,
        model: Model,
        *,
        dt: float | None = None,
        cfl: float = 1.0,
        cfl_every: int | None = None,
        output: Output | None = None,
        walltime: float | None = None,
        progress: bool = True,
    ) -> None:
        if not isinstance(model, Model) or not isinstance(output, Output | None):
            raise InputError("Simulation takes a model, and as output an oh.Output(path, every=...).")
        self.model, self._output, self._comm = model, output, model.domain._context.comm
        self._turn = model._context.turn
        self._fixed = None if dt is None else positive_number("dt", dt)
        self._cfl = positive_number("cfl", cfl)
        self._cfl_every = model._cfl_every if cfl_every is None else whole_number("cfl_every", cfl_every)
        self._stopper = Stopper(None if walltime is None else positive_number("walltime", walltime))
        self._shows_progress = progress and self._comm.rank == 0 and not switched_on("OCEANHALO_QUIET")
        self._callbacks: list[_Callback] = []
        self._recorder: Recorder | None = None
        self._run_file: tuple[Mapping[str, Any], str | None] = ({}, None)
        self._dt = self._longest = 0.0
        self._chosen_at = -1
        self._batch = _ROUND_STEPS
        self._chosen_for: tuple[Any, ...] | None = None

    @property
    def dt(self) -> float:
        """The step in use, or 0 before the first."""
        return self._dt

    @dt.setter
    def dt(self, _: float) -> None:
        raise AttributeError("A Simulation's dt cannot be set. Make a new Simulation with dt= instead.")

    def every(
        self, function: Callable[["Simulation"], object], *, steps: int | None = None, time: float | None = None
    ) -> None:
        """Call `function(simulation)` on all ranks: after every so many steps, or after the first step that reaches
        each multiple of a time."""
        if (steps is None) == (time is None) or not callable(function):
            raise InputError("Give a function and one of steps and time, as in simulation.every(report, steps=100).")
        require_takes("A callback", function, "the simulation")
        steps = None if steps is None else whole_number("steps", steps)
        self._callbacks.append(_Callback(function, steps, None if time is None else positive_number("time", time)))

    def run(self, until: float) -> bool:
        """Go on to this absolute time. False if a signal or the wall time stopped the run first."""
        until, model = finite_number("until", until), self.model
        if until < model.time:
            raise InputError(
                f"until is an absolute time, and the model is already at {model.time:g}. Give a later one."
            )
        for name, value in model.scalars.items():
            if isinstance(value, PerStep):
                raise InputError(f"{name} is per_step, but a Simulation chooses the steps. Give a function of time.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._stopper.listening(self._signals()))
            self._begin(until, stack)
            reason = ""
            if model.time < until:
                reason = self._loop(until, stack.enter_context(progress(model.time, until, self._shows_progress)))
            with self._turn:
                health.require_finite(model)
                self._write_checkpoint()
        if reason == "SIGINT" and self._output is None:
            raise KeyboardInterrupt
        if reason and self._comm.rank == 0:
            say(f"{reason} stopped the run at time {model.time:g} s" + ", with a checkpoint" * bool(self._output))
        return not reason

    def _signals(self) -> Sequence[signal.Signals]:
        """Those that stop the run between batches. With no output, Ctrl-C is still a KeyboardInterrupt, but several
        ranks must first agree on the step."""
        if self._output is not None:
            return STOPPING
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        return [signal.SIGINT] if usual and self._comm.size > 1 else []

    def _begin(self, until: float, stack: contextlib.ExitStack) -> None:
        model = self.model
        with self._turn:
            model._notice_sets()
            line_up(model, self._output)
            model._require_forcing(until, whole_run=True)
            health.require_finite(model)
            if self._output is not None:
                self._resume(stack.enter_context(self._open_recorder(self._output).opened(until)))
            model._context.require_whole(model.state.values())
            self._choose_step(again=self._chosen_at < 0 or self._is_time_to_choose())
            with self._gauged(0.0, 0):
                pass
            self._write_frame_if_due()

    def _open_recorder(self, output: Output) -> "Recorder":
        from oceanhalo.run.recorder import Recorder  # h5py is slow to import

        if self._recorder is None:
            settings = {**self._run_file[0], "dt": self._fixed, "cfl": self._cfl, "cfl_every": self._cfl_every}
            self._recorder = Recorder(self.model, output, settings, self._run_file[1])
        return self._recorder

    def _resume(self, state: Mapping[str, Any] | None) -> None:
        if state is not None:
            self._dt, self._longest, self._chosen_at = state["dt"], state["longest"], state["chosen_at"]
            if self._shows_progress:
                say(f"resuming from time {self.model.time:g} s, step {self.model.steps}")

    def _loop(self, until: float, report: Report) -> str:
        while self.model.time < until:
            # Ctrl-C may stop a batch at any step, but must not come between its last step and what is then due.
            with interrupts.held() if self._comm.size == 1 else contextlib.nullcontext():
                reason = self._run_batch(until, report)
            if reason and (self.model.time < until or (reason == "SIGINT" and self._output is None)):
                return reason
        return ""

    def _run_batch(self, until: float, report: Report) -> str:
        """Steps up to the next event, and that event. Returns why the run should stop, if it should."""
        model, checkpoint_every = self.model, self._output and self._output.checkpoint_every
        with self._turn:
            began, before = time.monotonic(), (model.steps, model.time)
            self._advance(self._next_frame_time(until), checkpoint_every or None)
            seconds, steps = time.monotonic() - began, model.steps - before[0]
        self._call_back(*before)  # outside the turn, for a callback may wait for a thread that reads the fields
        with self._turn:
            model._notice_sets()
            self._choose_step(again=self._is_time_to_choose())
            self._write_frame_if_due()
            if checkpoint_every and _crossed(before[1], model.time, checkpoint_every) and model.time < until:
                health.require_finite(model)
                self._write_checkpoint()
            report(model.time, model.steps, self._dt)
            reasons, times = zip(*self._comm.allgather((self._stopper.reason(), seconds), "a run's step"), strict=True)
        self._size_batch(steps, max(times))
        return str(max(reasons))

    def _is_time_to_choose(self) -> bool:
        return self.model.steps % self._cfl_every == 0 and self.model.steps != self._chosen_at

    def _size_batch(self, steps: int, seconds: float) -> None:
        """A batch that an event cut short says little of the pace, unless it was too slow even so."""
        fitting = _ROUND_STEPS * max(1, int(_SECONDS_PER_BATCH * steps / max(seconds, 1e-9) / _ROUND_STEPS))
        self._batch = fitting if seconds > _SECONDS_PER_BATCH else max(self._batch, fitting)

    def _next_frame_time(self, until: float) -> float:
        return until if self._recorder is None else self._recorder.times[self._recorder.written]

    def _advance(self, target: float, checkpoint_every: float | None) -> None:
        """One batch: whole steps up to the next event, or else the short step that lands on the target."""
        model, dt = self.model, self._dt
        ahead = model._steps_to(target, dt)
        limits = [self._batch, math.floor(ahead + SLACK)]
        for steps in (self._cfl_every, *(each.steps for each in self._callbacks)):
            limits += [steps - model.steps % steps] if steps else []
        for interval in (checkpoint_every, *(each.time for each in self._callbacks)):
            if interval:
                due = (multiples_passed(model.time, interval) + 1) * interval
                limits.append(max(1, math.ceil(model._steps_to(due, dt) - SLACK)))
        if self._recorder and self._recorder.gauges and self._recorder.gauges.due < math.inf:
            limits.append(max(1, math.floor(model._steps_to(self._recorder.gauges.due, dt) + SLACK / 2)))
        steps = min(limits)
        batch = (dt, steps) if steps else (target - model.time, 1)
        with self._gauged(*batch):
            self._take_steps(*batch)
            if not steps or ahead - steps <= SLACK:
                model.time = target

    def _gauged(self, dt: float, steps: int) -> contextlib.AbstractContextManager[None]:
        gauges = self._recorder and self._recorder.gauges
        return gauges.across(dt, steps) if gauges else contextlib.nullcontext()

    def _take_steps(self, dt: float, steps: int) -> None:
        means = self._recorder and self._recorder.means
        if not means:
            self.model.advance(dt, steps)
            return
        for _ in range(steps):
            means.add(dt / 2)
            self.model.advance(dt)
            means.add(dt / 2)

    def _call_back(self, steps_before: int, time_before: float) -> None:
        model = self.model
        for function, steps, interval in self._callbacks:
            if (steps and model.steps // steps > steps_before // steps) or (
                interval and _crossed(time_before, model.time, interval)
            ):
                function(self)
                if self._recorder:
                    self._recorder.require_in_step()

    def _choose_step(self, again: bool) -> None:
        model, before, self._chosen_for = self.model, self._chosen_for, self._edits()
        if not again and before in (None, self._chosen_for):
            return
        if self._fixed is not None:
            health.require_finite(model)
        stable = health.stable_step(model) if self._fixed is None else self._fixed
        if stable is None:
            raise InputError("This model knows no stable step. Pass dt= to Simulation, or stable_step= to the Model.")
        # A user's own function may give each rank the step for its tile.
        stable = min(self._comm.allgather(float(stable) if stable > 0 else 0.0, "choosing the step"))
        self._dt, self._chosen_at = stable * (self._cfl if self._fixed is None else 1), model.steps
        if self._dt == math.inf:
            raise InputError("The model's stable step is infinite. Pass dt= to Simulation.")
        self._longest = max(self._longest, self._dt)
        if self._dt <= _COLLAPSE * self._longest or model.time + self._dt == model.time:
            raise health.collapse(model, self._dt, self._longest)

    def _edits(self) -> tuple[Any, ...]:
        """It changes when the user sets a field or a scalar, after which the old step may be unstable."""
        model, reloaded = self.model, self.model._reloaded()
        constants = [f._sets for name, f in model.domain.fields.items() if f.constant and name not in reloaded]
        return model._count_sets(), constants, {n: v for n, v in model.scalars.items() if isinstance(v, numbers.Real)}

    def _write_frame_if_due(self) -> None:
        recorder = self._recorder
        if recorder and recorder.written < len(recorder.times) and self.model.time >= recorder.times[recorder.written]:
            health.require_finite(self.model)
            recorder.write_frame()

    def _write_checkpoint(self) -> None:
        if self._recorder is not None:
            self._recorder.write_checkpoint({"dt": self._dt, "longest": self._longest, "chosen_at": self._chosen_at})


def _crossed(before: float, now: float, interval: float) -> bool:
    return multiples_passed(now, interval) > multiples_passed(before, interval)
