"""What a Simulation finds on the disk when a run begins, and whether it may go on there."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from oceanhalo.errors import InputError, SetupError
from oceanhalo.files import Stamp, stamp
from oceanhalo.output import checkpoint, hdf5, reading
from oceanhalo.output.claim import checkpoint_beside, lost
from oceanhalo.output.frames import REMEDY
from oceanhalo.output.gauge_csv import csv_beside
from oceanhalo.run.output import Output

BETWEEN_RUNS = "since this Simulation last ran"


class Found(NamedTuple):
    finished: list[float]
    """The times of the finished frames."""
    planned: float | None
    """The end that the output was made for."""
    settings: Mapping[str, Any]
    state: dict[str, Any] | None = None
    """The checkpoint's, if the model is to be restored from it."""
    touched: bool = False
    """Whether the output has been modified since this Simulation left it."""


class _Left(NamedTuple):
    """How the last run left the files."""

    output: Stamp | None
    checkpoint: str | None
    frames: int


class EarlierFiles:
    """The output and checkpoint that are on the disk already. For rank 0."""

    def __init__(self, path: Path, output: Output) -> None:
        self._path, self._checkpoint, self._output = path, checkpoint_beside(path), output
        self._left: _Left | None = None
        self._finished = 0

    def before_first_run(self) -> Found:
        output, has_checkpoint = self._output, self._checkpoint.exists()
        if has_checkpoint and not self._path.exists() and not output.overwrite:
            raise self._orphaned()
        if output.resume and self._path.exists():
            found = self._read_output()
            state = checkpoint.read_state(self._checkpoint) if has_checkpoint else None
            if state is not None and state["frames"] > len(found.finished):
                raise InputError(
                    f"{self._checkpoint} is ahead of {self._path}, which is older or damaged. "
                    "Put back the output that goes with it, or delete the checkpoint to compute the run again."
                )
            return found._replace(state=state)
        existing = [path for path in (self._path, *[csv_beside(self._path)] * bool(output.gauges)) if path.exists()]
        if existing and not (output.resume or output.overwrite):
            raise SetupError(
                f"{existing[0]} exists. Go on with --resume, or replace it with --overwrite. In Python, give "
                "oh.Output resume=True or overwrite=True."
            )
        return Found([], None, {})

    def note_end_of_run(self, written: int) -> None:
        """Note how a run leaves the files. A resumed one may not have written all their frames again yet."""
        self._left = _Left(stamp(self._path), self._checkpoint_text(), max(written, self._finished))

    def before_later_run(self) -> Found:
        """No lock holds the files between two runs, so another job may have replaced them, or taken them further."""
        left, now = self._left, stamp(self._path)
        if not (left and left.output and now) or now.inode != left.output.inode:
            raise lost(self._path, BETWEEN_RUNS)
        if self._checkpoint_text() not in (None, left.checkpoint):
            raise lost(self._checkpoint, BETWEEN_RUNS)
        found = self._read_output()
        if len(found.finished) != left.frames:
            raise lost(self._path, BETWEEN_RUNS)
        return found._replace(touched=now != left.output)

    def _checkpoint_text(self) -> str | None:
        """What tells one checkpoint from another. None if there is none that can be read."""
        try:
            return json.dumps(checkpoint.read_state(self._checkpoint))
        except InputError:
            return None

    def _read_output(self) -> Found:
        with hdf5.opened(self._path, "output", REMEDY) as file:
            finished, planned = reading.finished_times(file), hdf5.attribute(file, "run")["until"]
            reading.check_axes(file)
            if finished and finished[-1] > planned:
                raise LookupError("a frame lies past the end")
            self._finished = len(finished)
            return Found(finished, planned, hdf5.attribute(file, "settings"))

    def _orphaned(self) -> InputError:
        try:
            holds = f"the state at time {checkpoint.read_state(self._checkpoint)['time']:g} s, but no frames"
        except InputError:
            holds = "nothing that can be read"
        return InputError(
            f"{self._path} is gone, but its checkpoint {self._checkpoint} is there, with {holds}. "
            "Put the output back to go on with --resume. To compute the run from its start, move the checkpoint "
            "away, or have --overwrite (overwrite=True in Python) delete it."
        )
