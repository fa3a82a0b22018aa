"""Files that are written whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from oceanhalo.errors import SetupError

PathLike = str | os.PathLike[str]


def require_writable(path: Path) -> None:
    """Refuse a path that cannot be written, so that this shows before the work and not after it."""
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Give the name of a file.")
    if _is_special(path):
        return
    with refusing(path):
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def write_whole(path: Path, text: str) -> None:
    with whole_file(path) as file:
        file.write(text.encode())


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A draft file to write, which takes the path's place if the block ends without an exception."""
    with refusing(path):
        if _is_special(path):
            with open(path, "wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            with open(draft, "wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


def stamp(path: Path) -> Stamp | None:
    """A value that changes when the file does, or None if there is no file."""
    try:
        found = path.stat()
    except OSError:
        return None
    return Stamp(found.st_ino, found.st_size, found.st_mtime_ns)


def _is_special(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, which a rename would destroy."""
    return path.exists() and not path.is_file()


def refusal(path: Path, error: Exception) -> SetupError:
    number = getattr(error, "errno", None)
    reason = os.strerror(number) if number else str(error)
    return SetupError(f"{path} cannot be written: {reason}. Choose a folder that exists and has room.")


@contextlib.contextmanager
def refusing(path: Path) -> Iterator[None]:
    """The system's errors in the block become the message that this path cannot be written."""
    try:
        yield
    except OSError as error:
        raise refusal(path, error) from error
