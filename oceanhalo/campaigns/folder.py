"""What a campaign keeps on disk.

campaign.json            the flags, shapes and repeats
2x4.sbatch               a shape's script
2x4/1.json               a repeat's record, with its environment in 1.environment.json
2x4/job-ID.log           a job's output
2x4/submitted, status    the last job's ID; and, once it has ended, its ID and exit status
"""

import contextlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oceanhalo.bench.record import Record
from oceanhalo.campaigns.record import record_or_fault
from oceanhalo.campaigns.shape import Shape, is_shape, parse_shape
from oceanhalo.errors import InputError
from oceanhalo.files import write_whole
from oceanhalo.readers.text import read_text

FORMAT_VERSION = 1
MANIFEST = "campaign.json"
_MOST_BYTES, _LOG_TAIL = 2**26, 2**16
_CAUSES_BY_PRIORITY = {
    "our own error": r"^oceanhalo: .*?error: (.*)",
    "Open MPI's framed message": r"^-{60,}\n((?:.+\n)+)",
    "the first line with an error": r"(?i)(^.*error.*)",
    "the last line": r"(^.*\w.*)\W*\Z",
}


def read_json(path: Path) -> dict[str, Any] | None:
    """The JSON object in a file, or None if the file is missing or damaged."""
    try:
        found = json.loads(read_text(path, _MOST_BYTES, ""))
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, dict):
        return None
    version = found.get("format_version", 1)
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this oceanhalo reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return found


@dataclass(frozen=True)
class Manifest:
    """The content of campaign.json."""

    flags: list[str]
    scaling: str
    size: tuple[int, ...]
    """The tile or the grid."""
    repeats: dict[Shape, int]

    def write(self, folder: Path) -> None:
        repeats = {str(shape): count for shape, count in self.repeats.items()}
        content = {"format_version": FORMAT_VERSION, **vars(self), "repeats": repeats}
        write_whole(folder / MANIFEST, json.dumps(content, indent=1) + "\n")


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.exists():
        return None
    found = read_json(path) or {}
    try:
        repeats = {parse_shape(shape): int(count) for shape, count in found["repeats"].items()}
        return Manifest(list(map(str, found["flags"])), str(found["scaling"]), tuple(map(int, found["size"])), repeats)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"{path} is damaged. Delete it, and run the campaign's command again.") from None


def shapes_in(folder: Path) -> list[Shape]:
    return [parse_shape(path.name) for path in sorted(folder.iterdir()) if path.is_dir() and is_shape(path.name)]


@dataclass(frozen=True)
class JobFiles:
    folder: Path
    shape: Shape

    @property
    def script(self) -> Path:
        return self.folder / f"{self.shape}.sbatch"

    @property
    def results(self) -> Path:
        return self.folder / str(self.shape)

    def log(self, job: str) -> Path:
        return self.results / f"job-{job}.log"

    def records(self) -> list[Path]:
        found = [path for path in self.results.glob("*.json") if re.fullmatch("[0-9]+", path.stem)]
        return sorted(found, key=lambda path: int(path.stem))

    def missing(self, repeats: int) -> list[int]:
        return [number for number in range(1, repeats + 1) if not _is_record(self.results / f"{number}.json")]

    def submitted(self) -> str | None:
        return next(iter(self._words("submitted")), None)

    def may_be_queued(self) -> bool:
        return self.submitted() is not None and not self._words("status")

    def failure(self) -> str | None:
        """Why the last job failed, if it has ended and did."""
        words = self._words("status")
        if len(words) != 2 or words[1] == "0":
            return None
        log = self.log(words[0])
        return f"exit status {words[1]}: {_cause(log)} (see {self.shape}/{log.name})"

    def clear(self) -> None:
        """Before a new job: forget the last one, and set damaged records aside."""
        for name in ("submitted", "status"):
            (self.results / name).unlink(missing_ok=True)
        for path in self.records():
            if not _is_record(path):
                path.replace(path.with_suffix(".damaged"))

    def note_submitted(self, job: str) -> None:
        write_whole(self.results / "submitted", f"{job}\n")

    def note_refused(self, message: str) -> None:
        write_whole(self.log("refused"), f"{message}\n")
        write_whole(self.results / "status", "refused 1\n")

    def _words(self, name: str) -> list[str]:
        with contextlib.suppress(OSError):
            return (self.results / name).read_text(errors="replace").split()
        return []


def _is_record(path: Path) -> bool:
    return isinstance(record_or_fault(read_json(path)), Record)


def _cause(log: Path) -> str:
    """Why a job failed, from the end of its log."""
    try:
        with open(log, "rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_TAIL))
            text = file.read().decode(errors="replace")
    except OSError:
        return "its log is gone"
    for pattern in _CAUSES_BY_PRIORITY.values():
        if found := re.search(pattern, text, re.MULTILINE):
            return " ".join(found[1].split())[:500]
    return "its log is empty, as when a source file ends on a test that is false"
