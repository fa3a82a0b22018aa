"""The inside of a Simulation: batches of steps, and the events between them."""

import contextlib
import math
import numbers
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from oceanhalo import interrupts
from oceanhalo.domain.field import stored_of
from oceanhalo.domain.stateful import Undo, marked
from oceanhalo.errors import InputError, SetupError
from oceanhalo.faces import core_of, weak_face
from oceanhalo.models import health
from oceanhalo.models.core import ModelCore
from oceanhalo.models.model import Model
from oceanhalo.notices import say, warn_once
from oceanhalo.run.dating import line_up
from oceanhalo.run.gauge_records import GaugeRecordCore
from oceanhalo.run.output import Output
from oceanhalo.run.progress import Report, progress
from oceanhalo.run.sampling import EvenRows
from oceanhalo.run.schedule import SLACK, between_steps, frame_times, multiples_passed
from oceanhalo.run.stopping import STOPPING, Stopper
from oceanhalo.stencils.scalars import PerStep

if TYPE_CHECKING:
    from oceanhalo.run.recorder import Recorder

_COLLAPSE = 1e-4
"""A step under this share of the longest so far means that the run is blowing up."""
_SECONDS_PER_BATCH = 1.0
"""How long a batch of steps takes, and so how soon a signal is heard. Where the batches end changes no bit."""
_ROUND_STEPS = 16
"""Batches are multiples of this, so that they seldom end within a pass of fused steps."""


class Callback(NamedTuple):
    function: Callable[[Any], object]
    steps: int | None
    time: float | None


class Loop:
    """The run itself. It steps the model through its public methods, which a user may have overridden."""

    def __init__(
        self,
        simulation: Any,
        dt: float | None,
        cfl: float,
        cfl_every: int,
        output: Output | None,
        stopper: Stopper,
        shown: bool,
    ) -> None:
        self._simulation = weak_face(simulation)
        self._comm, self._turn = self._core.context.comm, self._core.turn
        self._fixed, self._cfl, self._cfl_every = dt, cfl, cfl_every
        self._output, self._stopper, self._shows_progress = output, stopper, shown
        self.callbacks: list[Callback] = []
        self.records: list[GaugeRecordCore] = []
        self.run_file: str | None = None
        """The run file's text, if the run comes from one."""
        self.settings: dict[str, Any] = {}
        """More that a resumed run must share with its checkpoint."""
        self._recorder: Recorder | None = None
        self.dt = self._longest = 0.0
        self._chosen_at = -1
        self._batch = _ROUND_STEPS
        self._chosen_for: tuple[Any, ...] | None = None
        self._core.context.stateful.add(self)

    def mark(self) -> Undo:
        return marked(self, *self.records)

    @property
    def model(self) -> Model:
        model: Model = self._simulation.model
        return model

    @property
    def _core(self) -> ModelCore:
        return core_of(self.model)

    def run(self, until: float, simulation: object) -> bool:
        """`simulation` is what the callbacks get."""
        model = self.model
        if until < model.time:
            raise InputError(
                f"until is an absolute time, and the model is already at {model.time:g}. Give a later one."
            )
        for name, value in model.scalars.items():
            if isinstance(value, PerStep):
                raise InputError(f"{name} is per_step, but a Simulation chooses the steps. Give a function of time.")
        is_evaluation = self._core.context.is_evaluating
        if is_evaluation and self._fixed is None and self._core.takes_dt and self._comm.rank == 0:
            warn_once(
                "the Simulation chooses its steps from the state, and a gradient does not follow that. Give it dt=."
            )
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._stopper.listening(self._signals()))
            self._begin(until, stack)
            reason = ""
            if model.time < until:
                report = stack.enter_context(progress(model.time, until, self._shows_progress))
                reason = self._loop(until, report, simulation)
            with self._turn:
                health.require_finite(model)
                self._write_checkpoint()
        if reason == "SIGINT" and self._output is None:
            raise KeyboardInterrupt
        if reason:
            self._stopper.announce(reason, f"time {model.time:g} s", self._output is not None)
        if reason and is_evaluation:
            raise SetupError(
                f"The run stopped at time {model.time:g} s, short of {until:g} s, so it has no loss. Start the "
                "optimiser again from its last point."
            )
        return not reason

    def _signals(self) -> Sequence[signal.Signals]:
        """The signals that stop the run between batches.

        With no output, Ctrl-C is still a KeyboardInterrupt, but several ranks must first agree on the step.
        """
        if self._output is not None:
            return STOPPING
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        return [signal.SIGINT] if usual and self._comm.size > 1 else []

    def _begin(self, until: float, stack: contextlib.ExitStack) -> None:
        model = self.model
        with self._turn:
            self._core.notice_sets()
            line_up(model, self._output)
            self._core.require_forcing(until, whole_run=True)
            health.require_finite(model)
            self._check_plan(until)
            if self._output is not None:
                self._resume(stack.enter_context(self._open_recorder(self._output).opened(until)))
            self._core.set_walls_time()
            self._core.context.storage.require_whole(map(stored_of, model.state.values()))
            self._choose_step(again=self._chosen_at < 0 or self._is_time_to_choose())
            self._start_gauges()
            self._write_frame_if_due()

    def _check_plan(self, until: float) -> None:
        """Where the step's length is known, refuse a run that could not end, before any file is made."""
        now, dt = self.model.time, self._fixed
        if not self._core.takes_dt:
            if dt is None and self._cfl != 1:
                raise InputError("The model's step takes no dt, so cfl cannot change its length. Leave cfl out.")
            dt = dt or self.model.stable_step()
            times = [until] if self._output is None else frame_times(now, until, self._output.every)
            if dt and (missed := between_steps(times, now, dt)) is not None:
                raise _cannot_shorten(missed, dt)
        if dt and self._core.has_taps:
            self._core.require_sources(dt, math.ceil((until - now) / dt - SLACK))

    def _open_recorder(self, output: Output) -> "Recorder":
        from oceanhalo.run.recorder import Recorder  # h5py is slow to import

        if self._recorder is None:
            settings = {**self.settings, "dt": self._fixed, "cfl": self._cfl, "cfl_every": self._cfl_every}
            self._recorder = Recorder(self.model, output, settings, self.run_file)
        return self._recorder

    def _resume(self, state: Mapping[str, Any] | None) -> None:
        if state is not None:
            self.dt, self._longest, self._chosen_at = state["dt"], state["longest"], state["chosen_at"]
            if self._shows_progress:
                say(f"resuming from time {self.model.time:g} s, step {self.model.steps}")

    def _loop(self, until: float, report: Report, simulation: object) -> str:
        while self.model.time < until:
            # Ctrl-C may stop a batch at any step, but must not come between its last step and what is then due.
            with interrupts.held() if self._comm.size == 1 else contextlib.nullcontext():
                reason = self._run_batch(until, report, simulation)
            if reason and (self.model.time < until or (reason == "SIGINT" and self._output is None)):
                return reason
        return ""

    def _run_batch(self, until: float, report: Report, simulation: object) -> str:
        """Steps up to the next event, and that event. Returns why the run should stop, if it should."""
        model, checkpoint_every = self.model, self._output and self._output.checkpoint_every
        with self._turn:
            began, before = time.monotonic(), (model.steps, model.time)
            self._advance(self._next_frame_time(until), checkpoint_every or None)
            seconds, steps = time.monotonic() - began, model.steps - before[0]
            if self._core.has_actions:  # what they set is no edit, or the batches' lengths would decide dt
                self._chosen_for = self._edits()
        # Outside the turn, for a callback may wait for a thread that reads the fields.
        self._call_back(simulation, *before)
        with self._turn:
            self._core.notice_sets()
            if self.records:  # a callback may have made one, or moved the clock
                self._start_gauges()
            self._choose_step(again=self._is_time_to_choose())
            self._write_frame_if_due()
            if checkpoint_every and _crossed(before[1], model.time, checkpoint_every) and model.time < until:
                health.require_finite(model)
                self._write_checkpoint()
            report(model.time, model.steps, self.dt)
            reason, slowest = self._stopper.poll(seconds)
        self._size_batch(steps, slowest)
        return reason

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
        model, dt = self.model, self.dt
        ahead = self._core.clock.steps_to(target, dt)
        limits = [self._batch, math.floor(ahead + SLACK)]
        for steps in (self._cfl_every, *(each.steps for each in self.callbacks)):
            limits += [steps - model.steps % steps] if steps else []
        for interval in (checkpoint_every, *(each.time for each in self.callbacks)):
            if interval:
                due = (multiples_passed(model.time, interval) + 1) * interval
                limits.append(max(1, math.ceil(self._core.clock.steps_to(due, dt) - SLACK)))
        if (row := min((each.due for each in self._gauges()), default=math.inf)) < math.inf:
            limits.append(max(1, math.floor(self._core.clock.steps_to(row, dt) + SLACK / 2)))
        steps = min(limits)
        batch = (dt, steps) if steps else (self._short_step(target), 1)
        with self._gauged(*batch):
            self._take_steps(*batch)
            if not steps or ahead - steps <= SLACK:
                model.time = target

    def _short_step(self, target: float) -> float:
        if not self._core.takes_dt:
            raise _cannot_shorten(target, self.dt)
        if self._core.has_taps and self._comm.rank == 0:
            warn_once(
                "a step was shortened to land on an output time or on until, but points inject and record once in "
                "each step, however long it is. For even steps, make every and until multiples of dt."
            )
        return target - self.model.time

    def _gauges(self) -> list[EvenRows[Any]]:
        return [*self.records, *([self._recorder.gauges] if self._recorder and self._recorder.gauges else [])]

    def _start_gauges(self) -> None:
        """Add the rows that are due before any step."""
        for record in self.records:
            record.go_on_from_now()
        with self._gauged(0.0, 0):
            pass

    @contextlib.contextmanager
    def _gauged(self, dt: float, steps: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for each in self._gauges():
                stack.enter_context(each.across(dt, steps))
            yield

    def _take_steps(self, dt: float, steps: int) -> None:
        means = self._recorder and self._recorder.means
        if not means:
            self.model.advance(dt, steps)
            return
        for _ in range(steps):
            means.add(dt / 2, self.model.time)
            self.model.advance(dt, 1)
            means.add(dt / 2, self.model.time)

    def _call_back(self, simulation: object, steps_before: int, time_before: float) -> None:
        model = self.model
        for function, steps, interval in self.callbacks:
            if (steps and model.steps // steps > steps_before // steps) or (
                interval and _crossed(time_before, model.time, interval)
            ):
                function(simulation)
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
        self.dt, self._chosen_at = stable * (self._cfl if self._fixed is None else 1), model.steps
        if self.dt == math.inf:
            raise InputError("The model's stable step is infinite. Pass dt= to Simulation.")
        self._longest = max(self._longest, self.dt)
        if self.dt <= _COLLAPSE * self._longest or model.time + self.dt == model.time:
            raise health.collapse(model, self.dt, self._longest)

    def _edits(self) -> tuple[Any, ...]:
        """A value that changes when the user sets a field or a scalar, after which the step may be unstable."""
        model, reloaded = self.model, self._core.reloaded()
        constants = [
            stored_of(f).sets for name, f in model.domain.fields.items() if f.constant and name not in reloaded
        ]
        return (
            self._core.count_sets(),
            constants,
            {n: v for n, v in model.scalars.items() if isinstance(v, numbers.Real)},
        )

    def _write_frame_if_due(self) -> None:
        recorder = self._recorder
        if recorder and recorder.written < len(recorder.times) and self.model.time >= recorder.times[recorder.written]:
            health.require_finite(self.model)
            recorder.write_frame()

    def _write_checkpoint(self) -> None:
        if self._recorder is not None:
            self._recorder.write_checkpoint({"dt": self.dt, "longest": self._longest, "chosen_at": self._chosen_at})


def _cannot_shorten(target: float, dt: float) -> InputError:
    return InputError(
        f"The model's step takes no dt, so it cannot be shortened to land on time {target:.12g}. Make until and the "
        f"output's every multiples of its length, {dt:.12g}, or give the step a parameter dt."
    )


def _crossed(before: float, now: float, interval: float) -> bool:
    return multiples_passed(now, interval) > multiples_passed(before, interval)
