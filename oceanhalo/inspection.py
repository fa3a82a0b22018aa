"""The public functions on output. They import h5py and matplotlib only when called."""

from pathlib import Path
from typing import Any

from oceanhalo.applications import file_at
from oceanhalo.files import PathLike
from oceanhalo.readers.series import Series


def inspect(path: PathLike) -> dict[str, Any]:
    """The grid, layout and frames of a run's output, whether it finished, and each field's range, mean and NaNs."""
    return file_at(Path(path)).inspect()


def first_difference(path: PathLike, other: PathLike) -> str | None:
    """A sentence on where two runs first differ, or None if they are equal."""
    return file_at(Path(path)).first_difference(Path(other))


def plot(
    path: PathLike,
    out: PathLike | None = None,
    *,
    field: str | None = None,
    frame: int = -1,
    slice: str | None = None,
    gauge: str | None = None,
    observed: PathLike | Series | None = None,
) -> Path:
    """Draw a field, "speed", "vorticity", "budgets" or "gauges"; to a .gif, all the frames.

    `slice` is as in "z=100". `gauge` picks one gauge, and `observed` is a table of levels, or a Series, to lay over it.
    An N-body run's files have the fields "density" and "power". Returns the path of the picture.
    """
    options = {"cut": slice, "gauge": gauge, "observed": observed}
    return file_at(Path(path)).plot(None if out is None else Path(out), field, frame, **options)
