"""The kernel cache and the output folder."""

import fcntl
import tempfile
from pathlib import Path

from oceanhalo.devices import cache
from oceanhalo.doctor.finding import FAILURE, OK, WARNING, Finding


def kernel_cache() -> Finding:
    folder, remedy = cache.preferred_folder(), "Set OCEANHALO_CACHE to another folder."
    if reason := cache.why_unwritable(folder):
        return Finding("cache", WARNING, f"{folder} cannot be written ({reason}), so every run compiles anew. {remedy}")
    return _locks("cache", folder, f"so all ranks compile at once. {remedy}")


def output(folder: Path) -> Finding:
    reason = cache.why_unwritable(folder) if folder.is_dir() else "there is no such folder"
    if reason:
        return Finding("output", FAILURE, f"{folder} cannot be written ({reason}). Name another with --output.")
    return _locks("output", folder, "which HDF5 uses. Mount it with flock, or set HDF5_USE_FILE_LOCKING=FALSE.")


def _locks(check: str, folder: Path, consequence: str) -> Finding:
    """Check that a file lock in this folder can be taken, and keeps a second holder out."""
    with tempfile.NamedTemporaryFile(dir=folder) as first, open(first.name, "ab") as second:
        reason = "a second holder got in"
        try:
            fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return Finding(check, OK, f"{folder} can be written, and its locks work")
        except OSError as error:
            reason = str(error.strerror)
    return Finding(check, WARNING, f"{folder} has no working locks ({reason}), {consequence}")
