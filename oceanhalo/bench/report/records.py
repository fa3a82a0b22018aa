"""Finding and checking the records in a folder. Only the keys that every record has are required."""

import functools
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oceanhalo.bench.campaign.folder import MANIFEST, JobFiles, Manifest, read_json, read_manifest, shapes_in
from oceanhalo.bench.campaign.shape import Shape
from oceanhalo.errors import InputError

Seconds = Annotated[float, Field(ge=0)]
Sizes = Annotated[list[Annotated[int, Field(gt=0, lt=2**63)]], Field(min_length=1, max_length=3)]


class _Keys(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class Rank(_Keys):
    rank: int
    host: str
    device: str
    step_seconds: Seconds
    isolated_step_seconds: Seconds | None = None
    phase_seconds: dict[str, Seconds] | None = None


class Record(_Keys):
    model: str
    ranks: Annotated[int, Field(gt=0)]
    layout: Sizes
    grid: Sizes
    dtype: str
    device: str
    transport: str
    step_seconds: Annotated[float, Field(gt=0)]
    per_rank: Annotated[list[Rank], Field(min_length=1)]
    efficiency: float | None = None
    exchange_efficiency: float | None = None
    checksum: Any = None
    scaling: str | None = None
    steps: int | None = None
    steps_per_exchange: int | None = None
    threads: int | None = None
    overlap: bool | None = None
    sharing: list[str] | None = None
    mpi: str | None = None
    versions: dict[str, str] | None = None


class Environment(_Keys):
    modules: list[str] | None = None
    site_variables: dict[str, str] | None = None


@dataclass
class Run:
    """One launch of the benchmark."""

    record: Record
    shape: Shape
    scaling: str
    environment: Environment
    asked_tile: tuple[int, ...] = ()

    @functools.cached_property
    def hardware(self) -> tuple[str, ...]:
        """The kinds of device, without the GPUs' UUIDs."""
        return tuple(
            sorted({re.sub(r"\s*\b(GPU|MIG)-\S+$", "", each.device) or "GPU" for each in self.record.per_rank})
        )

    @functools.cached_property
    def gpus(self) -> int:
        return len({(each.host, each.device) for each in self.record.per_rank}) if self.record.device == "gpu" else 0

    @property
    def sharing(self) -> list[str]:
        ranks = len(self.record.per_rank)
        return self.record.sharing or [f"{ranks} ranks share {self.gpus} GPU(s)"] * (0 < self.gpus < ranks)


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
        state = "it is waiting or running, or was ended from outside" if job.may_be_queued() else "it has not been run"
        folder.gaps.append(Gap(job.shape, "unfinished", f"{absent} of {repeats} repeat(s) are missing: {state}"))


def _read_record(folder: Folder, file: Path, shape: Shape | None, manifest: Manifest | None) -> None:
    found, name = read_json(file), f"{shape}/{file.name}" if shape else file.name
    if found is None:
        folder.gaps.append(Gap(shape, "damaged record", f"{name} cannot be read as JSON, and is left out"))
        return
    if shape is None and not {"step_seconds", "per_rank"} & found.keys():
        return  # a trace, or the doctor's findings
    try:
        record = Record.model_validate(found)
        environment = Environment.model_validate(read_json(file.with_suffix(".environment.json")) or {})
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
        folder.gaps.append(Gap(shape, "damaged record", f"{name} is left out ({fault})"))
        return
    if shape is None or shape.ranks != record.ranks:
        hosts = Counter(each.host for each in record.per_rank)
        shape = Shape(len(hosts), max(hosts.values()))
    scaling = record.scaling or ("strong" if record.efficiency is None else "weak")
    # --tune fixes the grid, and so calls a run strong, and may cut it into tiles of another form.
    if manifest and manifest.scaling == "weak" and math.prod(record.grid) == record.ranks * math.prod(manifest.size):
        folder.runs.append(Run(record, shape, "weak", environment, manifest.size))
    else:
        folder.runs.append(Run(record, shape, scaling, environment))
