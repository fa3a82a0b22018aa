"""A Simulation's files: what goes into them, when they may be replaced, and whether a run may resume from them."""

import contextlib
import json
import math
import numbers
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, one_of
from oceanhalo.faces import core_of
from oceanhalo.grid.metrics import metrics
from oceanhalo.models.model import Model
from oceanhalo.output import checkpoint
from oceanhalo.output.claim import Claim, checkpoint_beside, lost
from oceanhalo.output.frames import Frames
from oceanhalo.output.gauge_csv import GaugeCsv
from oceanhalo.run.earlier_files import BETWEEN_RUNS, EarlierFiles
from oceanhalo.run.gauges import Gauges
from oceanhalo.run.means import Means
from oceanhalo.run.output import Output, time_units, written_fields
from oceanhalo.run.saved_model import SavedModel
from oceanhalo.run.schedule import SLACK, frame_times
from oceanhalo.version import versions


class Run(Protocol):
    """A model with its Simulation's part of a checkpoint."""

    settings: dict[str, Any]
    run_file: str | None

    @property
    def model(self) -> Model: ...

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...


class Recorder:
    """Every method is collective."""

    def __init__(self, run: Run, output: Output, others: Sequence[Run]) -> None:
        """The checkpoint holds the `others` too: a nest's parents, and any that run beside it with no output."""
        self._run, self._model, self._output = weakref.proxy(run), (model := run.model), output
        self._domain, self._comm, self._core = model.domain, core_of(model.domain).comm, core_of(model)
        self._offered = self._core.output()
        self._path = Path(output.path).resolve()
        self._checkpoint = checkpoint_beside(self._path)
        self._reserved = {"time", "step", "gauges", *metrics(self._domain.grid)}
        self._series = ["step", *self._budgets()]
        taken = {*self._reserved, *self._series}
        choices = [name for name in (*self._domain.fields, *self._offered.derived) if name not in taken]
        wanted = dict.fromkeys(written_fields(output, self._offered))
        self._names = [one_of("An output field", name, choices) for name in wanted]
        self._gauge_every = float(output.gauge_every or output.every / 10)
        self.gauges = Gauges(model, output.gauges, self._gauge_every) if output.gauges else None
        self.means = Means(self._domain, {name: self._source(name) for name in self._names}) if output.mean else None
        self._saved = SavedModel(model, run.settings | self._output_settings())
        self._others = [(each, SavedModel(each.model, each.settings, f"others/{n}/")) for n, each in enumerate(others)]
        self._opened_before = False
        self._earlier = EarlierFiles(self._path, output)
        self._csv: GaugeCsv | None = None
        self.times: list[float] = []
        """The times of all the frames that the file has room for."""
        self.written = 0

    def _budgets(self) -> Mapping[str, float]:
        budgets = self._model.budgets()
        if not isinstance(budgets, Mapping) or not all(isinstance(each, numbers.Real) for each in budgets.values()):
            raise InputError(f'budgets() must return numbers by name, as in {{"heat": T.sum()}}; got {budgets!r}.')
        taken = {*self._reserved, *written_fields(self._output, self._core.output())}
        if clashes := sorted(taken & set(budgets)):
            raise InputError(f"The output already has a variable {clashes[0]}. Give that budget another name.")
        if not self._comm.agree(repr(budgets), "taking the budgets"):
            raise InputError(
                "budgets() differs from rank to rank. Take totals with a field's sum() or domain.derived, "
                "not from its interior, which is one rank's part."
            )
        return budgets

    def _source(self, name: str) -> Quantity:
        return self._offered.derived.get(name) or self._domain[name]

    def _output_settings(self) -> dict[str, Any]:
        output = self._output
        own = {"every": float(output.every), "fields": self._names, "mean": output.mean, "stride": output.stride}
        own |= {"dtype": output.dtype or self._domain.dtype.name, "time units": time_units(output)}
        own |= {"gauges": self.gauges and [self._gauge_every, *self.gauges.points.items()]}
        return {f"the output's {key}": value for key, value in own.items()}

    @contextlib.contextmanager
    def opened(self, until: float) -> Iterator[bool]:
        """Yields whether the run has just been restored from a checkpoint."""
        claim = Claim(self._comm, self._path)
        try:
            with claim.held():
                yield self._open(claim, until)
        finally:
            if claim.kept:
                self._earlier.note_end_of_run(self.written)

    def _open(self, claim: Claim, until: float) -> bool:
        model, comm = self._model, self._comm
        find = self._earlier.before_later_run if self._opened_before else self._earlier.before_first_run
        finished, planned, settings, state, touched = comm.on_root(find, "opening the output")
        self._saved.require_same(settings, self._path)
        if state is not None and self._core.context.tape is not None:
            raise InputError(
                f"A gradient cannot pass through a resume from {self._checkpoint}. For that of the whole run, use "
                f"overwrite=True. For that of the rest, call run(until={state['time']!r}) before the tape."
            )
        if state is not None:
            self._saved.require_same(state["settings"], self._checkpoint)
        reached = max([*finished, state["time"] if state else until])
        if until < reached:
            raise InputError(f"{self._path} already reaches time {reached:g}. Run until that time or later.")
        self.times = finished or [model.time]
        self.times = self.times + frame_times(self.times[-1], until, self._output.every)
        frames, mark = self._new_frames(claim, until), None
        if state is not None:
            self._restore(state, frames)
            mark = state.get("csv")
        elif self._opened_before:
            frames.total, mark = self._frames.total, self._csv and self._csv.mark
            if touched and frames.total_in_file(self.written, self._gauge_rows) != frames.total:
                raise lost(self._path, BETWEEN_RUNS)
        self._frames: Frames = frames
        self._csv = GaugeCsv(frames, frames.gauges, mark) if frames.gauges else None
        self.require_in_step()
        same = planned == until
        size = (not same) * frames.size(len(self.times))
        size += (1 if state else 2) * sum(checkpoint.size_of(each) for each in self._fields().values())
        replaced = [self._checkpoint] * (planned is None)  # or a kill could leave it beside the new output
        comm.on_root(lambda: claim.make_room(size, replaced), "opening the output")
        frames.attach(len(self.times)) if same else frames.create(len(self.times), keep=len(finished))
        self._opened_before = True
        return state is not None

    @property
    def _gauge_rows(self) -> int:
        return self.gauges.written if self.gauges else 0

    def _restore(self, state: Mapping[str, Any], frames: Frames) -> None:
        """Both files and the forcing are checked before any model is changed."""
        path, theirs = self._checkpoint, state.get("others", [])
        if len(theirs) != len(self._others):
            raise InputError(
                f"The run cannot resume: {path} holds {len(theirs)} other model(s), such as a nest's parents, and this "
                f"run has {len(self._others)}. Nest them as before, or start a new run."
            )
        for (_, saved), own in zip(self._others, theirs, strict=True):
            saved.require_same(own["settings"], path, f" of the {type(saved.model).__name__} that runs with it")
        # A parent that has been run this far already is left as it is.
        behind = [
            (*each, own) for each, own in zip(self._others, theirs, strict=True) if each[0].model.time < own["time"]
        ]
        restored = [(self._run, self._saved, state), *behind]
        for _, saved, own in restored:
            saved.check(own, path)
        frames.total = frames.total_in_file(state["frames"], state["gauge_rows"] or 0)
        if state.get("output_sum", frames.total) != frames.total:
            raise InputError(
                f"{self._path} is damaged, or is not the output that {path} was written with. "
                "Put back a copy of it, or delete the checkpoint to compute the run again."
            )
        for run, saved, own in restored:
            with core_of(saved.model).turn:
                saved.restore(own, path)
            run.restore(own["simulation"])
        self.written = state["frames"]
        if self.gauges:
            self.gauges.written = state["gauge_rows"]

    def _new_frames(self, claim: Claim, until: float) -> Frames:
        model, domain, output, offered = self._model, self._domain, self._output, self._core.output()
        run: dict[str, Any] = {"model": type(model).__name__, "grid": domain.grid.shape[::-1], "layout": domain.layout}
        run |= {"device": domain.device, "dtype": domain.dtype.name, "until": until, "versions": versions()}
        run["radius"] = domain.grid.radius
        run |= self._core.about_run()
        attributes: dict[str, dict[str, Any]] = {name: dict(each) for name, each in offered.attributes.items()}
        attributes[""] = {"source": "oceanhalo", "run": json.dumps(run), "settings": json.dumps(self._saved.settings)}
        attributes[""] |= {} if self._run.run_file is None else {"run_file": self._run.run_file}
        attributes["time"] = {"units": time_units(output), "axis": "T", "long_name": "time"}
        attributes["step"] = {"units": "1", "long_name": "steps taken"}
        for name, units in (output.units or {}).items():
            attributes.setdefault(one_of("A name in units", name, [*self._names, *self._series]), {})["units"] = units
        for name in self._names:
            attributes.setdefault(name, {})["cell_methods"] = "time: mean" if output.mean else "time: point"
        fields = {n: offered.shown(n, self.means.totals[n] if self.means else self._source(n)) for n in self._names}
        statics = {name: domain[name] for name in offered.statics if name not in fields}
        dtype = np.dtype(output.dtype or domain.dtype)
        frames = Frames(claim, domain, fields, self._series, attributes, dtype, output.stride, statics)
        if self.gauges:
            names = [*offered.fields, *(name for name in offered.on_request if name in self._names)]
            gauged = {name: offered.shown(name, self._source(name)) for name in names}
            frames.gauges = self.gauges.plan(gauged, self.times[0], until, frames.write_gauges)
        return frames

    def require_in_step(self) -> None:
        now, frame = self._model.time, min(self.times[self.written : self.written + 1], default=math.inf)
        missed = min(frame, self.gauges.due if self.gauges else math.inf)
        if now > missed + SLACK * self._gauge_every:
            raise InputError(
                f"The model was advanced to time {now:g} outside the run, past the output due at {missed:g}. "
                "Advance it only through run, or start another Simulation with another file."
            )

    def write_frame(self) -> None:
        model, frame = self._model, self.written
        if self.means:
            self.means.close(self.times[frame] - self.times[max(0, frame - 1)])
        self._frames.write(frame, self.times[frame], {"step": model.steps, **self._budgets()})
        if self.means:
            self.means.clear()
        self.written += 1

    def _fields(self) -> dict[str, Field]:
        every = (self._saved, *(saved for _, saved in self._others))
        return {place: field for saved in every for place, field in saved.fields().items()}

    def write_checkpoint(self) -> None:
        claim, csv, (state, arrays) = self._frames.claim, self._csv, self._saved.state()
        state |= {
            "simulation": self._run.state(),
            "frames": self.written,
            "gauge_rows": self.gauges and self.gauges.written,
            "output_sum": self._frames.total,
            "csv": csv and csv.mark,
        }
        for run, saved in self._others:
            own, more = saved.state()
            state.setdefault("others", []).append(own | {"simulation": run.state()})
            arrays |= more
        with claim.guarding():
            self._frames.make_durable()
            checkpoint.write(claim, self._comm, self._fields(), state, arrays)
            if csv:
                self._comm.on_root(lambda: csv.update(self._gauge_rows), "writing the gauges")
