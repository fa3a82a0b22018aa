"""An N-body run's files: a summary, the snapshots beside it, and a checkpoint while the run is under way."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

from oceanhalo.cosmology import files, measurements, snapshots
from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.cosmology.timetable import Plan
from oceanhalo.errors import InputError, SetupError
from oceanhalo.files import whole_file, write_whole
from oceanhalo.notices import warn_once
from oceanhalo.output import checkpoint, frames, hdf5
from oceanhalo.output.claim import Claim
from oceanhalo.output.hdf5 import attribute, opened
from oceanhalo.run import run_file

_SUMS = "snapshot_sums"
_SUMMARY_REMEDY = "Delete it, and --resume makes it again from the checkpoint."


class Files:
    """Every method without an underscore is collective."""

    def __init__(self, model: ParticleMesh, plan: Plan, path: Path) -> None:
        self._model, self._plan, self._comm = model, plan, model.domain._context.comm
        self.path = path = path.resolve()
        self._claim = Claim(self._comm, path)
        self._checkpoint = checkpoint.path_beside(path)
        self._snapshots = {a: path.with_name(f"{path.stem}_{n:03d}{path.suffix}") for n, a in enumerate(plan.snapshots)}
        self._table, self._picture = (path.with_name(path.stem + end) for end in ("_power.txt", "_density.png"))
        self._settings = json.loads(json.dumps(run_file.fixed_keys(plan.case)))
        if plan.case.cosmology.spectrum is not None:
            self._settings["the table in cosmology.spectrum"] = plan.cosmology._fingerprint()
        self._attributes = {"settings": json.dumps(self._settings), "run_file": run_file.resolved_text(plan.case)}
        self._seen: list[measurements.Look] = []
        """At the start, at each snapshot, and at the end."""
        self._sums: dict[str, int] = {}
        """Of the snapshots that are written, by their scale factors."""
        read = {table.path for table in run_file.input_files(plan.case)}
        for each in self._all():
            if str(each) in read:
                raise InputError(f"The run would write {each}, which it also reads. Choose another output.path.")

    def _all(self) -> list[Path]:
        return [self._checkpoint, self.path, *self._snapshots.values(), self._table, self._picture]

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return self._claim.held()

    def _on_root(self, action: Callable[[], None]) -> None:
        self._comm.on_root(action, f"writing {self.path.name}")

    def standing(self, resume: bool, overwrite: bool) -> str:
        """ "finished", "stopped" with a checkpoint to go on from, or "new"."""
        return self._comm.on_root(lambda: self._standing(resume, overwrite), "opening the output")

    def _standing(self, resume: bool, overwrite: bool) -> str:
        existing = [path for path in self._all() if path.exists()]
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
                    snapshots.require_same(attribute(file, "settings"), self._settings, path)
        if resume and self.path.exists() and files.is_finished(self.path, files.SUMMARY):
            return "finished"
        return "stopped" if resume and self._checkpoint.exists() else "new"

    def resume(self) -> None:
        snapshots.restore(self._model, self._checkpoint, checkpoint.REMEDY)

        written = {a: path for a, path in self._snapshots.items() if a <= self._model.a}

        def load() -> dict[str, int]:
            with opened(self._checkpoint, snapshots.KIND, checkpoint.REMEDY) as file:
                self._seen = measurements.load(file)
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
        """Only now that the model has started, so that a mistake in the run file costs no old output."""
        self._on_root(lambda: self._make_room(overwrite))
        self.record()

    def _make_room(self, overwrite: bool) -> None:
        self._claim.require()
        old = [*self._all()]
        if files.kind_of(self.path) == files.SUMMARY:  # or an older run's last snapshots would pass for ours
            with contextlib.suppress(InputError):
                named = files.inspect(self.path, files.SUMMARY)["snapshots"]
                old += [self.path.with_name(f"{self.path.stem}_{n:03d}{self.path.suffix}") for n in range(len(named))]
        freed = sum(path.stat().st_size for path in set(old) if path.is_file())
        plan = self._plan
        hdf5.require_space(self.path, len(plan.snapshots) * plan.file_bytes(False) + plan.file_bytes(True) - freed)
        for path in old if overwrite else ():
            path.unlink(missing_ok=True)

    def record(self) -> None:
        """Whatever is due at the model's scale factor. A job that has lost its files stops here, due or not."""
        model, edges = self._model, self._plan.edges
        model.domain.synchronize()  # with NCCL, before MPI is used
        with self._claim.guarding():
            if model.a not in (edges[0], *self._snapshots, edges[-1]):
                return
            self._seen.append(measurements.take(model))
            if path := self._snapshots.get(model.a):
                total = snapshots.write(model, path, False, self._seen[-1:], self._attributes, self._claim.require)
                self._sums[model.a.hex()] = total
            checksum = model.particles.checksum()
            self._on_root(lambda: self._summarise(checksum))

    def _summarise(self, checksum: int) -> None:
        model, finished = self._model, self._model.a == self._plan.edges[-1]
        written = [
            {"file": path.name, "a": a, "redshift": 1 / a - 1} for a, path in self._snapshots.items() if a <= model.a
        ]
        progress = {"finished": finished, "a": model.a, "steps": model.steps, "snapshots": written}
        progress |= {"frames": len(written), "planned_frames": len(self._snapshots), "checksum": f"{checksum:016x}"}
        texts = {"run": json.dumps(snapshots.described(model)), "progress": json.dumps(progress)}
        self._claim.require()
        write_whole(self._table, measurements.power_table(self._seen))
        with hdf5.new_file(draft := hdf5.new_draft(self.path), files.SUMMARY) as file:
            hdf5.describe(file, texts | self._attributes)
            measurements.store(file, model, self._seen)
        if finished:  # before the summary says so, since a finished run does nothing more when it is resumed
            from oceanhalo.cosmology import pictures  # matplotlib is slow to import

            with whole_file(self._picture) as picture:
                picture.write(pictures.density_png(draft, files.SUMMARY))
                self._claim.require()
        self._claim.publish(draft)
        if finished:
            self._checkpoint.unlink(missing_ok=True)

    def write_checkpoint(self) -> None:
        attributes = self._attributes | {_SUMS: json.dumps(self._sums)}
        with self._claim.guarding():
            snapshots.write(self._model, self._checkpoint, True, self._seen, attributes, self._claim.require)
