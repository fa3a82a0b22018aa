"""Surfer's grids: text (DSAA), and the binary ones of Surfer 6 (DSBB) and 7 (DSRB). Rows run from south to north."""

import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers.ascii_grids import numbers
from oceanhalo.readers.stored import Stored, of_array

_TAG = re.compile(r"""(?:[#\s].*\n)*?[\s"]*DSAA\b[",;]*""", re.IGNORECASE)


def from_text(path: Path, text: str) -> Stored | None:
    """None if the text is something else."""
    if not (tag := _TAG.match(text[:8192])):
        return None
    values = numbers(path, text, tag.end())
    if len(values) < 8 or not (np.isfinite(values[:6]).all() and (values[:2] == values[:2].round()).all()):
        raise InputError(
            f"{path} is a Surfer grid with a damaged header. After DSAA come the numbers of columns and rows, and "
            "the ranges of x, y and z."
        )
    columns, rows = map(int, values[:2])
    if min(columns, rows) < 1 or len(values) - 8 != columns * rows:
        raise InputError(
            f"{path} is a Surfer grid with {len(values) - 8:,} values, where its header promises {columns * rows:,}."
        )
    return _between(path, values[2:6], values[8:].reshape(rows, columns))


def read_binary(path: Path) -> Stored:
    """The values stay on disk until they are needed."""
    try:
        with open(path, "rb") as file:
            return _surfer_6(path, file) if file.read(4) == b"DSBB" else _surfer_7(path, file)
    except InputError:
        raise
    except (struct.error, ValueError, OverflowError, KeyError):
        raise InputError(f"{path} is a Surfer grid that is damaged or cut short. Copy it again.") from None


def _surfer_6(path: Path, file: BinaryIO) -> Stored:
    columns, rows, *ranges = _take(file, "<2h6d")
    return _between(path, ranges[:4], np.memmap(path, "<f4", "r", file.tell(), (rows, columns)))


def _surfer_7(path: Path, file: BinaryIO) -> Stored:
    """Sections, each with a tag and a size."""
    file.seek(0)
    starts = {}
    while b"DATA" not in starts:
        tag, size = _take(file, "<4sI")
        starts[tag] = file.tell()
        file.seek(size, 1)
    file.seek(starts[b"GRID"])
    rows, columns, west, south, dx, dy, _, _, rotation, blank = _take(file, "<2i8d")
    if rotation:
        raise InputError(f"{path} is a Surfer grid that is turned by {rotation:g} degrees. Regrid it north-up.")
    values = np.memmap(path, "<f8", "r", starts[b"DATA"], (rows, columns))
    stored = of_array(path, west + dx * np.arange(columns), south + dy * np.arange(rows), values)

    def read(rows: slice, columns: slice) -> NDArray[Any]:
        window = stored.read(rows, columns)
        return np.where(window == blank, np.nan, window)

    return stored._replace(read=read)


def _take(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _between(path: Path, ranges: Any, values: NDArray[Any]) -> Stored:
    """The ranges are from the first node to the last."""
    west, east, south, north = ranges
    return of_array(path, np.linspace(west, east, values.shape[1]), np.linspace(south, north, len(values)), values)
