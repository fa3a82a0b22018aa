"""Surfer's grids: text (DSAA), and the binary ones of Surfer 6 (DSBB) and 7 (DSRB). Rows run from south to north."""

import functools
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers.ascii_grids import read_numbers
from oceanhalo.readers.stored import BLANK, Read, StoredMap, reader_of

_DSAA_TAG = re.compile(r"""(?:[#\s].*\n)*?[\s"]*DSAA\b[",;]*""", re.IGNORECASE)


def from_text(path: Path, text: str) -> StoredMap | None:
    """The grid, or None if the text is not Surfer's."""
    if not (tag := _DSAA_TAG.match(text[:8192])):
        return None
    values = read_numbers(path, text, tag.end())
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
    x, y = np.linspace(values[2], values[3], columns), np.linspace(values[4], values[5], rows)
    return StoredMap(str(path), x, y, reader_of(values[8:].reshape(rows, columns)))


def read_binary(path: Path) -> StoredMap:
    """A binary grid. Its values stay on disk until they are needed."""
    try:
        with open(path, "rb") as file:
            return _surfer_6(path, file) if file.read(4) == b"DSBB" else _surfer_7(path, file)
    except InputError:
        raise
    except (struct.error, ValueError, KeyError):
        raise InputError(f"{path} is a Surfer grid that is damaged or cut short. Copy it again.") from None


def _surfer_6(path: Path, file: BinaryIO) -> StoredMap:
    columns, rows, west, east, south, north, _, _ = _unpack(file, "<2h6d")
    read = _reader(path, "<f4", file.tell(), (rows, columns), np.nan)
    return StoredMap(str(path), np.linspace(west, east, columns), np.linspace(south, north, rows), read)


def _surfer_7(path: Path, file: BinaryIO) -> StoredMap:
    """The file is a sequence of sections, each with a tag and a size."""
    file.seek(0)
    starts = {}
    while b"DATA" not in starts:
        tag, size = _unpack(file, "<4sI")
        starts[tag] = file.tell()
        file.seek(size, 1)
    file.seek(starts[b"GRID"])
    rows, columns, west, south, dx, dy, _, _, rotation, blank = _unpack(file, "<2i8d")
    if rotation:
        raise InputError(f"{path} is a Surfer grid that is turned by {rotation:g} degrees. Regrid it north-up.")
    read = _reader(path, "<f8", starts[b"DATA"], (rows, columns), blank)
    return StoredMap(str(path), west + dx * np.arange(columns), south + dy * np.arange(rows), read)


def _unpack(file: BinaryIO, fields: str) -> tuple[Any, ...]:
    return struct.unpack(fields, file.read(struct.calcsize(fields)))


def _reader(path: Path, dtype: str, start: int, shape: tuple[int, int], blank: float) -> Read:
    if min(shape) < 1 or path.stat().st_size < start + shape[0] * shape[1] * np.dtype(dtype).itemsize:
        raise ValueError(shape)
    return functools.partial(_window, functools.partial(np.memmap, path, dtype, "r", start, shape), blank)


def _window(opened: Callable[[], NDArray[Any]], blank: float, rows: slice, columns: slice) -> NDArray[Any]:
    window = opened()[rows, columns]
    return np.where((abs(window) < BLANK) & (window != blank), window, np.nan)
