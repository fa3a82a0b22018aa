"""The benchmark's runs in a folder of records, and the traits that decide which may be averaged or compared."""

import functools
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from oceanhalo.bench.record import Record
from oceanhalo.campaigns.folder import MANIFEST, JobFiles, Manifest, read_json, read_manifest, shapes_in
from oceanhalo.campaigns.record import record_or_fault
from oceanhalo.campaigns.shape import Shape
from oceanhalo.comm.transports import GPU_AWARE
from oceanhalo.errors import InputError
from oceanhalo.grid.grid import size_text

Traits = dict[str, str]
"""Facts of a run by name, as a report words them."""


class Environment(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    modules: list[str] | None = None
    site_variables: dict[str, str] | None = None


@dataclass
class Run:
    """One launch of the benchmark."""

    record: Record
    shape: Shape
    scaling: str
    environment: Environment
    asked_tile: tuple[int, ...]

    @functools.cached_property
    def hardware(self) -> tuple[str, ...]:
        """The kinds of device, without the GPUs' UUIDs."""
        return tuple(sorted({each.hardware for each in self.record.per_rank}))

    @functools.cached_property
    def gpus(self) -> int:
        return len({(each.host, each.device) for each in self.record.per_rank}) if self.record.ran_on == "gpu" else 0

    @property
    def sharing(self) -> list[str]:
        ranks = len(self.record.per_rank)
        return self.record.sharing or [f"{ranks} ranks share {self.gpus} GPU(s)"] * (0 < self.gpus < ranks)

    def size(self, scaling: str) -> str:
        """The cells that this kind of scaling keeps fixed: the tile if it is weak, or else the grid."""
        grid, layout = self.record.grid, [*self.record.layout, 1, 1]
        if scaling != "weak" or self.asked_tile:
            return size_text(self.asked_tile if scaling == "weak" else grid)
        return "x".join(f"{cells / count:.12g}" for cells, count in zip(grid, layout, strict=False))

    def work(self) -> Traits:
        """What a run and its baseline must have in common, besides the size."""
        record = self.record
        return _known(
            model=record.subject,
            dtype=record.dtype,
            device=record.ran_on,
            hardware=" and ".join(self.hardware),
            threads=record.threads if record.device == "cpu" else None,
            oceanhalo=(record.versions or {}).get("oceanhalo"),
        )

    def settings(self) -> Traits:
        """What should be the same throughout a campaign. One rank has no messages, and belongs to both scalings."""
        record, modules, variables = self.record, self.environment.modules, self.environment.site_variables
        assignments = " ".join(f"{name}={value}" for name, value in sorted((variables or {}).items()))
        found = self.work() | _known(
            MPI=record.mpi,
            modules=None if modules is None else " ".join(modules) or "none",
            variables=None if variables is None else assignments or "none",
            steps=record.steps,
            recomputed=record.recomputed,
            **{name: (record.versions or {}).get(name) for name in ("python", "numba", "cupy", "dpctl", "dpnp")},
        )
        if record.ranks > 1:
            transport = GPU_AWARE[0] if record.transport in GPU_AWARE else record.transport
            found |= _known(scaling=self.scaling, transport=transport, overlap=record.overlap)
        return found | {"size": self.size(self.scaling)}

    def choices(self) -> Traits:
        """What is expected to change with the shape, but not between its repeats."""
        return _known(layout=size_text(self.record.layout), steps_per_exchange=self.record.steps_per_exchange)

    def traits(self) -> Traits:
        return self.settings() | self.choices()

    def identity(self) -> tuple[object, ...]:
        """A key that is equal for runs that are repeats of each other."""
        return self.shape, self.record.ranks, self.problem(), self.gpus, bool(self.sharing), *self.traits().items()

    def problem(self) -> tuple[object, ...]:
        return self.record.subject, self.record.dtype, tuple(self.record.grid)


def _known(**traits: object) -> Traits:
    return {name.replace("_", " "): str(value) for name, value in traits.items() if value is not None}


@dataclass
class Gap:
    """Results that should be there and are not."""

    shape: Shape | None
    flag: str
    reason: str


@dataclass
class Folder:
    runs: list[Run] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def read_folder(path: Path) -> Folder:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give a campaign's --out, or a folder of records from bench --json.")
    folder = Folder()
    try:
        manifest = read_manifest(path)
        planned = manifest.repeats if manifest else {}
        for shape in sorted({*planned, *shapes_in(path)}):
            _read_job(folder, JobFiles(path, shape), manifest)
        for file in sorted(path.glob("*.json")):
            if file.name != MANIFEST and not file.name.startswith("."):
                _read_record(folder, file, None, None)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
    if not folder.runs and not any(gap.shape for gap in folder.gaps):
        inner = [str(each.parent) for each in sorted(path.glob(f"*/{MANIFEST}"))]
        remedy = f"Name the campaigns in it: {' '.join(inner)}" if inner else "Run oceanhalo campaign or bench --json."
        damaged = "".join(f"{gap.reason}. " for gap in folder.gaps[:1])
        raise InputError(f"{path} holds no record of the benchmark. {damaged}{remedy}")
    return folder


def _read_job(folder: Folder, job: JobFiles, manifest: Manifest | None) -> None:
    records, repeats = job.records(), manifest.repeats.get(job.shape, 0) if manifest else 0
    for file in records:
        _read_record(folder, file, job.shape, manifest)
    absent = repeats - len({int(file.stem) for file in records if 1 <= int(file.stem) <= repeats})
    if (failure := job.failure()) and (absent or not repeats):
        folder.gaps.append(Gap(job.shape, "failed", failure))
    elif absent:
        state = "Its job is waiting or running, or was ended from outside. " * job.may_be_queued()
        reason = f"{absent} of {repeats} repeat(s) are missing. {state}The campaign's --submit does what is left"
        folder.gaps.append(Gap(job.shape, "unfinished", reason))


def _read_record(folder: Folder, file: Path, shape: Shape | None, manifest: Manifest | None) -> None:
    found, name = read_json(file), f"{shape}/{file.name}" if shape else file.name
    if shape is None and found is not None and not {"step_seconds", "per_rank"} & found.keys():
        return  # a timeline from --trace, or the doctor's findings
    record = record_or_fault(found)
    if isinstance(record, str):
        folder.gaps.append(Gap(shape, "damaged record", f"{name} is left out ({record})"))
        return
    if shape is None or shape.ranks != record.ranks:
        hosts = Counter(each.host for each in record.per_rank)
        shape = Shape(len(hosts), max(hosts.values()))
    environment = _read_environment(file.with_suffix(".environment.json"))
    if environment is None:
        folder.gaps.append(Gap(shape, "damaged record", f"the environment of {name} cannot be read"))
    tile = _tuned_tile(record, manifest)
    scaling = "weak" if tile else record.scaling or ("strong" if record.efficiency is None else "weak")
    folder.runs.append(Run(record, shape, scaling, environment or Environment(), tile))


def _read_environment(file: Path) -> Environment | None:
    """A repeat's environment, or None if it is damaged. A record from bench --json has no such file."""
    try:
        return Environment.model_validate(read_json(file) if file.exists() else {})
    except ValidationError:
        return None


def _tuned_tile(record: Record, manifest: Manifest | None) -> tuple[int, ...]:
    """The tile that a weak campaign with --tune asked for. Its records say strong, since --tune fixes the grid."""
    if manifest is None or manifest.scaling != "weak" or "--tune" not in manifest.flags:
        return ()
    return manifest.size if math.prod(record.grid) == record.ranks * math.prod(manifest.size) else ()
