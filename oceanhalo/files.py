"""Small files that are written whole or not at all."""

import os
import tempfile
from pathlib import Path

from oceanhalo.errors import SetupError

PathLike = str | os.PathLike[str]


def require_writable(path: Path) -> None:
    """Find out before the work, not after it."""
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Give the name of a file.")
    if _is_special(path):
        return
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise refusal(path, error) from error


def write_whole(path: Path, text: str) -> None:
    try:
        if _is_special(path):
            path.write_text(text, encoding="utf-8")
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(path, error) from error


def _is_special(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, which a rename would destroy."""
    return path.exists() and not path.is_file()


def refusal(path: Path, error: Exception) -> SetupError:
    number = getattr(error, "errno", None)
    reason = os.strerror(number) if number else str(error)
    return SetupError(f"{path} cannot be written: {reason}. Choose a folder that exists and has room.")
