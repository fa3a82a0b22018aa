"""A map as a file holds it, whatever the format."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Stored(NamedTuple):
    label: str
    x: NDArray[Any]
    y: NDArray[Any]
    """Where the samples are, in the file's order."""
    read: Callable[[slice, slice], NDArray[Any]]
    """Rows and columns, unpacked, with NaN for what is missing."""
    degrees: bool | None = None
    units: str | None = None
    positive: str | None = None
    """ "up" or "down". Each of the three is None where the file does not say."""
    name: str = ""
