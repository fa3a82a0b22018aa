"""Text files, however an editor or a spreadsheet saved them."""

import os
from pathlib import Path

from oceanhalo.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""Latin-1 decodes any bytes, so a title in another code page spoils no number."""


def read_start(path: Path, count: int) -> bytes:
    """At most this many of a file's first bytes."""
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: Path, most_bytes: int, remedy: str) -> str:
    """The text, with \\n for line ends. `remedy` ends the message for a file that is too large, or is not text."""
    too_large = os.path.isfile(path) and os.path.getsize(path) > most_bytes
    data = read_start(path, 0 if too_large else most_bytes + 1)  # a pipe has no size
    if too_large or len(data) > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes / 2**20:g} MiB. {remedy}")
    if "\0" in (text := decoded(data))[:4096]:
        raise InputError(f"{path} is not plain text. {remedy}")
    return text


def decoded(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Take the first encoding that fits, and score no sample: numbers with a lone ° are too little text to judge by.
    match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return str(match).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
