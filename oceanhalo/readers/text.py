"""Text files, however an editor or a spreadsheet saved them."""

import codecs
from pathlib import Path

from oceanhalo.errors import InputError


def read_text(path: Path, most_bytes: int, remedy: str) -> str:
    """With plain line ends. `remedy` is for a file that is too large, or is not text."""
    try:
        too_large = path.stat().st_size > most_bytes
        with open(path, "rb") as file:
            data = b"" if too_large else file.read(most_bytes + 1)  # a pipe has no size
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if too_large or len(data) > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes / 2**20:g} MiB. {remedy}")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")  # what older Windows programs save
    if "\0" in text[:4096]:
        raise InputError(f"{path} is not plain text. {remedy}")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
