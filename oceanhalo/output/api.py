"""The public functions on output. They import h5py and matplotlib only when called."""

import os
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def inspect(path: PathLike) -> dict[str, Any]:
    """The grid, layout and frames of a run's output, whether it finished, and each field's range, mean and NaNs."""
    from oceanhalo.output import reading

    return reading.inspect(path)


def first_difference(path: PathLike, other: PathLike) -> str | None:
    """A sentence on where two runs first differ, or None."""
    from oceanhalo.output import reading

    return reading.first_difference(path, other)


def plot(
    path: PathLike,
    out: PathLike | None = None,
    *,
    field: str | None = None,
    frame: int = -1,
    slice: str | None = None,
    gauge: str | None = None,
    observed: PathLike | None = None,
) -> Path:
    """Draw a field, "speed", "vorticity", "budgets" or "gauges"; to a .gif, all the frames.

    `slice` is as in "z=100". `gauge` picks one gauge, and `observed` is a table of times and levels to lay over it.
    """
    from oceanhalo.output import pictures

    return pictures.plot(path, out, field, frame, slice, gauge, observed)
