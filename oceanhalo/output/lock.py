"""One job at a time for each output file."""

import contextlib
import fcntl
import os
from collections.abc import Callable
from pathlib import Path

from oceanhalo.errors import SetupError
from oceanhalo.files import refusal


def take(output: Path) -> Callable[[], None]:
    """Returns the function that lets go. The lock is on a file of its own, since HDF5's readers lock the output."""
    path = output.with_name(f".{output.name}.lock")
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o666)
    except OSError as error:
        raise refusal(output, error) from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise SetupError(f"Another job is writing {output}. Wait for it, or choose another path.") from None
        return _take_by_marker(output, path.with_suffix(".running"))
    return lambda: os.close(descriptor)


def _take_by_marker(output: Path, marker: Path) -> Callable[[], None]:
    """For a file system with no locks. Unlike a lock, the marker outlives a job that is killed."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        raise SetupError(
            f"Another job is writing {output}, or was killed. If none is running, delete {marker}."
        ) from None

    def release() -> None:
        with contextlib.suppress(OSError):
            marker.unlink()

    return release
