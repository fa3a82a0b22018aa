"""An N-body run's files: a summary, the snapshots beside it, and a checkpoint while the run is under way."""

import contextlib
import enum
import json
from collections.abc import Callable
from pathlib import Path

from oceanhalo.cosmology import files, measurements, snapshots
from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.cosmology.run_file import Timetable
from oceanhalo.errors import InputError, SetupError
from oceanhalo.faces import core_of
from oceanhalo.files import whole_file, write_whole
from oceanhalo.notices import warn_once
from oceanhalo.output import checkpoint, frames, hdf5
from oceanhalo.output.claim import Claim
from oceanhalo.output.drafts import new_draft
from oceanhalo.output.hdf5 import attribute, opened
from oceanhalo.run import run_file
from oceanhalo.run.output_file import peek

_SUMS = "snapshot_sums"
_ONCE_FIXED = {"cosmology.w0": -1.0, "cosmology.wa": 0.0, "model.sharpen": False}
"""The settings of runs from before these were keys."""
_SUMMARY_REMEDY = "Delete it, and --resume makes it again from the checkpoint."


class Resumable(enum.Enum):
    """What there is on the disk for a run to resume."""

    NOTHING = enum.auto()
    CHECKPOINT = enum.auto()
    FINISHED_RUN = enum.auto()


class UniverseRecorder:
    """Every method without an underscore is collective, but for `paths`."""

    def __init__(self, model: ParticleMesh, timetable: Timetable, path: Path) -> None:
        self._model, self._timetable, self._comm = model, timetable, core_of(model.domain).comm
        self.path = path = path.resolve()
        self._claim = Claim(self._comm, path)
        self._checkpoint = self._claim.checkpoint
        self._snapshots = {a: self._snapshot_path(n) for n, a in enumerate(timetable.snapshots)}
        self._table, self._picture = (path.with_name(path.stem + end) for end in ("_power.txt", "_density.png"))
        self._settings = json.loads(json.dumps(run_file.fixed_keys(timetable.case)))
        if timetable.case.cosmology.spectrum is not None:
            self._settings["the table in cosmology.spectrum"] = core_of(timetable.cosmology).spectrum.fingerprint()
        self._attributes = {"settings": json.dumps(self._settings), "run_file": run_file.resolved_text(timetable.case)}
        self._measured: list[measurements.Measurement] = []
        """What was measured at the start, at each snapshot, and at the end."""
        self._sums: dict[str, int] = {}
        """The sums of the snapshots that are written, by their scale factors."""

    def _snapshot_path(self, number: int) -> Path:
        return self.path.with_name(f"{self.path.stem}_{number:03d}{self.path.suffix}")

    def paths(self) -> list[Path]:
        return [self._checkpoint, self.path, *self._snapshots.values(), self._table, self._picture]

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return self._claim.held()

    def _on_root(self, action: Callable[[], None]) -> None:
        self._comm.on_root(action, f"writing {self.path.name}")

    def find(self, resume: bool, overwrite: bool) -> Resumable:
        return self._comm.on_root(lambda: self._find(resume, overwrite), "opening the output")

    def _find(self, resume: bool, overwrite: bool) -> Resumable:
        existing = [path for path in self.paths() if path.exists()]
        for path in existing:
            if not path.is_file():
                raise SetupError(f"{path} is not a plain file. Choose another path for the output.")
        begun = resume and (self.path.exists() or self._checkpoint.exists())
        if existing and not (begun or overwrite):
            remedy = "Move it away" if resume else "Go on with --resume"
            raise SetupError(f"{existing[0]} exists. {remedy}, or replace it with --overwrite.")
        remedies = {files.SUMMARY: _SUMMARY_REMEDY if self._checkpoint.exists() else frames.REMEDY}
        for path, kind in ((self.path, files.SUMMARY), (self._checkpoint, snapshots.KIND)):
            if resume and path.exists():
                with opened(path, kind, remedies.get(kind, checkpoint.REMEDY)) as file:
                    checkpoint.require_same(_ONCE_FIXED | attribute(file, "settings"), self._settings, path)
        if resume and self.path.exists() and files.SummaryFile(self.path).is_finished():
            return Resumable.FINISHED_RUN
        return Resumable.CHECKPOINT if resume and self._checkpoint.exists() else Resumable.NOTHING

    def resume(self) -> None:
        snapshots.restore(self._model, self._checkpoint, checkpoint.REMEDY)

        written = {a: path for a, path in self._snapshots.items() if a <= self._model.a}

        def load() -> dict[str, int]:
            with opened(self._checkpoint, snapshots.KIND, checkpoint.REMEDY) as file:
                self._measured = measurements.load(file)
                sums = attribute(file, _SUMS) if _SUMS in file.attrs else {}
            for path in written.values():
                if not path.exists():
                    raise InputError(f"{path} is gone. Put it back, or delete {self._checkpoint} to compute it again.")
            if self.path.exists():
                self._claim.adopt()
            else:
                warn_once(f"{self.path} is gone. The run goes on from {self._checkpoint}, and makes it again.")
            return sums

        self._sums = self._comm.on_root(load, "opening the output")
        for a, path in written.items():  # only a warning, since the run reads none of them
            if not snapshots.is_intact(self._comm, path, self._sums.get(a.hex())) and self._comm.rank == 0:
                warn_once(
                    f"{path} is damaged, or has been changed. Put back a copy of it, or compute the run again with "
                    "--overwrite. The run goes on, since it does not depend on that file."
                )

    def begin(self, overwrite: bool) -> None:
        """Call it once the model has started, so that a mistake in the run file costs no old output."""
        self._on_root(lambda: self._make_room(overwrite))
        self.record()

    def _make_room(self, overwrite: bool) -> None:
        old = self.paths()
        if peek(self.path)[0] == files.SUMMARY:  # or an older run's last snapshots would pass for ours
            with contextlib.suppress(InputError):
                named = files.SummaryFile(self.path).inspect()["snapshots"]
                old += map(self._snapshot_path, range(len(named)))
        freed = sum(path.stat().st_size for path in set(old) if path.is_file())
        timetable = self._timetable
        size = len(timetable.snapshots) * timetable.file_bytes(restart=False) + timetable.file_bytes(restart=True)
        self._claim.make_room(size - freed, old if overwrite else ())

    def record(self) -> None:
        """Write what is due at the model's scale factor. A job that has lost its files stops here in any case."""
        model, edges = self._model, self._timetable.edges
        model.domain.synchronize()  # with NCCL, before MPI is used
        with self._claim.guarding():
            if model.a not in (edges[0], *self._snapshots, edges[-1]):
                return
            self._measured.append(measurements.take(model))
            if path := self._snapshots.get(model.a):
                total = snapshots.write(model, path, False, self._measured[-1:], self._attributes, self._claim.require)
                self._sums[model.a.hex()] = total
            checksum = model.particles.checksum()
            self._on_root(lambda: self._summarise(checksum))

    def _summarise(self, checksum: int) -> None:
        model, finished = self._model, self._model.a == self._timetable.edges[-1]
        written = [
            {"file": path.name, "a": a, "redshift": 1 / a - 1} for a, path in self._snapshots.items() if a <= model.a
        ]
        progress = {"finished": finished, "a": model.a, "steps": model.steps, "snapshots": written}
        progress |= {"frames": len(written), "planned_frames": len(self._snapshots), "checksum": f"{checksum:016x}"}
        texts = {"run": json.dumps(snapshots.described(model)), "progress": json.dumps(progress)}
        self._claim.require()
        write_whole(self._table, measurements.power_table(self._measured))
        with hdf5.new_file(draft := new_draft(self.path), files.SUMMARY) as file:
            hdf5.describe(file, texts | self._attributes)
            measurements.store(file, model, self._measured)
        if finished:  # before the summary says so, since a finished run does nothing more when it is resumed
            from oceanhalo.cosmology import pictures  # matplotlib is slow to import

            with whole_file(self._picture) as picture:
                picture.write(pictures.density_png(*files.SummaryFile(draft).frames(-1)))
                self._claim.require()
        self._claim.publish(draft)
        if finished:
            self._checkpoint.unlink(missing_ok=True)

    def write_checkpoint(self) -> None:
        attributes = self._attributes | {_SUMS: json.dumps(self._sums)}
        with self._claim.guarding():
            snapshots.write(self._model, self._checkpoint, True, self._measured, attributes, self._claim.require)
