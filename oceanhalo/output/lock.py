"""One job at a time for each output file."""

import contextlib
import fcntl
import os
from pathlib import Path

from oceanhalo.errors import SetupError
from oceanhalo.files import refusal


class Lock:
    """It is on a file of its own, since HDF5's readers lock the output.

    Where the file system has no locks, a marker file stands in. Unlike a lock, that outlives a job that is killed.
    """

    def __init__(self, output: Path) -> None:
        self._output, self.path, self._is_marker = output, output.with_name(f".{output.name}.lock"), False
        self._descriptor = self._create(0)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(self._descriptor)
            if isinstance(error, BlockingIOError):
                raise SetupError(f"Another job is writing {output}. Wait for it, or choose another path.") from None
            self.path, self._is_marker = self.path.with_suffix(".running"), True
            self._descriptor = self._create(os.O_EXCL)

    def _create(self, flags: int) -> int:
        try:
            return os.open(self.path, os.O_CREAT | os.O_WRONLY | flags, 0o666)
        except FileExistsError:
            raise SetupError(
                f"Another job is writing {self._output}, or was killed. If none is running, delete {self.path}."
            ) from None
        except OSError as error:
            raise refusal(self._output, error) from error

    def is_held(self) -> bool:
        """Whether its path still names the file that was taken. While that is open, no other can get its inode."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        except OSError:
            return False

    def release(self) -> None:
        if self._is_marker and self.is_held():
            with contextlib.suppress(OSError):
                self.path.unlink()
        with contextlib.suppress(OSError):  # closing is not enough while a forked worker lives
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)
