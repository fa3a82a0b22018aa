"""The public functions on output. They import h5py and matplotlib only when called."""

import os
from pathlib import Path
from typing import Any

from oceanhalo.applications import file_at
from oceanhalo.domain import pictures
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.files import PathLike
from oceanhalo.readers.series import Series


def inspect(path: PathLike) -> dict[str, Any]:
    """Summarise a run's output, as `oceanhalo inspect --json` does. Any one process may call it, also during the run.

    Args:
        path: The output of a `Simulation` or of a run file, or an N-body snapshot.

    Returns:
        A dict with the run's "model", "grid", "layout", "device", "dtype" and "versions"; its "frames" so far, and
        whether it has "finished"; the names of its "gauges"; and the text of its "run_file", or None. Under "fields",
        each field has its "min", "max", "mean" and count of "nans" over the finished frames. An N-body run's files have
        some keys of their own in place of these.
    """
    return file_at(Path(path)).inspect()


def first_difference(path: PathLike, other: PathLike) -> str | None:
    """Compare two runs' outputs exactly, and say where they first differ. Any one process may call it.

    It compares the finished frames and the gauges, or an N-body run's snapshots. NaN counts as equal to NaN.

    Args:
        path: One run's output.
        other: The other run's output.

    Returns:
        A sentence on the first difference, such as its frame, field and place; or None if there is none.
    """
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
    """Draw a frame, an animation, the gauges or the budgets of a run's output. Call it on one process.

    Args:
        path: The run's output.
        out: The picture's file, which is replaced if it exists: a .png, .pdf or .svg; or a .gif, which animates up to
            200 of the frames. By default it is `NAME_FIELD.png` beside the output `NAME.h5`.
        field: A field of the output, "speed", "vorticity", "bed", "flood", "budgets" or "gauges". By default it is
            "eta", or else the first field. An N-body run's files have "density", the default, and "power".
        frame: The frame's number, from 0. Negative numbers count back from the last finished frame.
        slice: The plane or line to draw, as "z=100" in the grid's coordinates. In 3-D the default is the middle level.
        gauge: The name of one gauge, whose record of `field` is then drawn against time.
        observed: Measurements to draw over that gauge's record: a `Series`, or a file that `read_series` reads.

    Returns:
        The path of the picture.
    """
    options = {"cut": slice, "gauge": gauge, "observed": observed}
    return file_at(Path(path)).plot(None if out is None else Path(out), field, frame, **options)


def write_geotiff(
    source: PathLike | Quantity,
    out: PathLike | None = None,
    *,
    field: str | None = None,
    frame: int = -1,
    slice: str | None = None,
    spacing: float | None = None,
    units: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Save a map as a GeoTIFF, north up and with NaN as nodata. It needs the extra `geo`.

    Args:
        source: A run's output, for which one process makes the call; or a field or derived quantity, for which all
            ranks make it and rank 0 writes.
        out: The file to write, a .tif or .tiff. It is needed for a field. For the output `NAME.h5` the default is
            `NAME_FIELD.tif` beside it.
        field: For an output, one of its fields, "speed", "vorticity", "bed" or "flood". By default it is "eta", or else
            the first field.
        frame: For an output, the frame's number from 0. Negative numbers count back from the last finished frame.
        slice: In 3-D the level, as "z=-100". By default it is the middle one.
        spacing: The side of a pixel, in the grid's metres or degrees. Each pixel then takes the nearest entry's value.
            By default each entry is a pixel, which a stretched axis does not allow.
        units: The units of the values, as "m s-1", where the model does not know them.
        overwrite: Whether to replace a file that exists, which is otherwise refused.

    Returns:
        The path of the GeoTIFF, on each rank that called.
    """
    from oceanhalo.output.geotiff import GeoTiff

    if isinstance(source, Quantity):
        if out is None or field is not None or frame != -1:
            raise InputError('A field is saved as it is now, with no field= or frame=: write_geotiff(eta, "eta.tif").')
        comm, what = core_of(source).context.comm, f"writing {Path(out).name}"
        target = comm.on_root(lambda: GeoTiff(Path(out), spacing, units, overwrite), what)
        whole = pictures.whole_picture(source)
        comm.on_root(lambda: target.write(whole.sliced(slice), {}), what)
        return target.path
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A GeoTIFF is made from an output's path, or from a field; got {type(source).__name__}.")
    path = Path(source)
    picture, when = file_at(path).picture(field, frame, slice)
    name = path.with_name(f"{path.stem}_{picture.name}.tif") if out is None else Path(out)
    if name.exists() and name.samefile(path):
        raise InputError(f"{name} is the run's output itself. Give the GeoTIFF another name.")
    GeoTiff(name, spacing, units, overwrite).write(picture, when)
    return name
