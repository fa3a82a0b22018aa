"""A map as a file holds it, whatever the format."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.readers.systems import System

BLANK = 1e20
"""From here on a number marks a hole, declared or not: GeoClaw writes 1e20 for one, and Surfer 1.70141e38."""

Read = Callable[[slice, slice], NDArray[Any]]
"""From rows and columns to their values. It is never a closure, so that a map can be pickled."""


class Stored(NamedTuple):
    label: str
    x: NDArray[Any]
    y: NDArray[Any]
    """Where the samples are, in the file's order."""
    read: Read
    """Rows and columns, unpacked, with NaN for what is missing."""
    degrees: bool | None = None
    units: str | None = None
    positive: str | None = None
    """ "up" or "down". Each of the three is None where the file does not say."""
    name: str = ""
    system: System | None = None
    length: float = 1.0
    """The file's unit of x, in metres. x and y are converted already."""
    uplift: bool = False
    """Whether the format is one for displacements alone."""


def of_array(path: Path, x: Any, y: Any, values: NDArray[Any], **known: Any) -> Stored:
    return Stored(str(path), x, y, reader_of(values), **known)


def reader_of(values: NDArray[Any]) -> Read:
    return functools.partial(_window, values)


def _window(values: NDArray[Any], rows: slice, columns: slice) -> NDArray[Any]:
    window = values[rows, columns]
    return np.where(abs(window) < BLANK, window, np.nan)
