"""A job's hold on its output. A path can come to name another job's file, so each write first checks the hold."""

import contextlib
import fcntl
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from oceanhalo.comm.communicator import Communicator
from oceanhalo.errors import Error, SetupError
from oceanhalo.files import refusal, refusing, require_writable
from oceanhalo.output import hdf5
from oceanhalo.output.drafts import publish, remove_drafts

_PREFIX = b"oceanhalo job "


class Claim:
    """The lock, and a tag of the job's own at the end of the output, past all that HDF5 reads.

    The tag shows a file that was replaced in any way, also by a copy into it, or by a job that no lock kept out.
    `held` and `guarding` are collective, and the rest is for rank 0.
    """

    def __init__(self, comm: Communicator, path: Path) -> None:
        self._comm, self.path, self.checkpoint = comm, path, checkpoint_beside(path)
        self._tag = _new_tag()
        self._tagged_at: int | None = None
        self.kept = False
        """Whether the output was still this job's when it let go."""

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        def take() -> None:
            require_writable(self.path)
            if self.path.exists() and not self.path.is_file():
                raise SetupError(f"{self.path} is not a plain file. Choose another path for the output.")
            self._lock = Lock(self.path)
            stack.callback(self._lock.release)
            stack.callback(self._untag)

        with contextlib.ExitStack() as stack:
            self._comm.on_root(take, "opening the output")
            yield

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """A block of collective writing. If it fails because the files were taken away meanwhile, say so."""
        self._comm.on_root(self.require, what := f"checking {self.path.name}")
        try:
            yield
        except Error:
            self._comm.on_root(self.require, what)
            raise

    def require(self) -> None:
        if self._tagged_at is not None and not self._is_tagged():
            raise lost(self.path, "during the run")
        if not self._lock.is_held():
            raise SetupError(
                f"The lock on {self.path}, {self._lock.path.name}, was removed or replaced during the run, so another "
                "job may be writing there. This one has stopped. If no other is running, go on with --resume."
            )

    def make_room(self, size: int, replaced: Iterable[Path]) -> None:
        """Check that this many bytes will fit, and only then delete the files that the run replaces."""
        self.require()
        for path in (self.path, self.checkpoint):
            remove_drafts(path)
        hdf5.require_space(self.path, size)
        for path in replaced:
            path.unlink(missing_ok=True)

    def adopt(self) -> None:
        """Take the output that is there."""
        self.require()
        self._tagged_at = self._tag_file(self.path)

    def publish(self, draft: Path) -> None:
        """Put a draft in the output's place."""
        place = self._tag_file(draft)
        publish(draft, self.path, self.require)
        self._tagged_at = place

    def renew(self, descriptor: int) -> None:
        """Change the tag after a write, so that an earlier copy of the output cannot pass for it."""
        assert self._tagged_at is not None
        os.pwrite(descriptor, tag := _new_tag(), self._tagged_at)
        self._tag = tag

    def _tag_file(self, path: Path) -> int:
        with refusing(self.path), open(path, "r+b") as file:
            end = file.seek(0, os.SEEK_END)
            last = file.seek(max(0, end - len(self._tag)))
            place = file.seek(last if file.read().startswith(_PREFIX) else end)  # a killed job leaves its tag
            file.write(self._tag)
        return place

    def _is_tagged(self) -> bool:
        try:
            with open(self.path, "rb", buffering=0) as file:
                return self._has_tag(file.fileno())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return False
        except OSError as error:
            raise refusal(self.path, error) from error

    def _has_tag(self, descriptor: int) -> bool:
        return self._tagged_at is not None and os.pread(descriptor, len(self._tag), self._tagged_at) == self._tag

    def _untag(self) -> None:
        """Cut the tag off, so that the same run gives the same bytes."""
        if self._tagged_at is not None:
            with contextlib.suppress(OSError), open(self.path, "r+b") as file:
                if self._has_tag(file.fileno()):
                    self.kept = True
                    file.truncate(self._tagged_at)


class Lock:
    """One job at a time for each output. It locks a file of its own, since HDF5's readers lock the output.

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


def checkpoint_beside(output: Path) -> Path:
    return output.with_name(f"{output.stem}.checkpoint{output.suffix}")


def _new_tag() -> bytes:
    return _PREFIX + uuid.uuid4().hex.encode()


def lost(path: Path, when: str) -> SetupError:
    return SetupError(
        f"{path} was removed, moved or replaced {when}. This job has stopped, and leaves what is there now alone. "
        "To go on, put its files back and start it again with --resume (resume=True in Python). "
        "Give each job a path of its own."
    )
