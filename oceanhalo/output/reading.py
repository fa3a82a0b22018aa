"""Looking into output, one frame of one field at a time."""

import datetime
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oceanhalo.files import PathLike
from oceanhalo.output import dates
from oceanhalo.output.hdf5 import attribute, opened, text


def finished_times(file: h5py.File) -> list[float]:
    """The times of the finished frames, or of the gauges' finished rows, in a file that is `opened`."""
    times = file["time"][()]
    finished = times[: np.argmin(np.append(np.isfinite(times), False))]
    _require_rising(file["time"], finished)
    return list(finished.tolist())


def check_axes(file: h5py.File) -> None:
    """Check that the coordinates rise, which finds most damage to those of a file that has no checksums."""
    for name in [name for name in ("x", "y", "z", "x_face", "y_face", "z_face") if name in file]:
        if file[name].is_scale:
            _require_rising(file[name], file[name][()])


def _require_rising(array: h5py.Dataset, values: NDArray[Any]) -> None:
    if not (values[1:] > values[:-1]).all():
        raise LookupError(f"{array.name} does not rise")


def start_date(file: h5py.File) -> datetime.datetime | None:
    return dates.start_of(text(file["time"].attrs["units"]))


def field_names(file: h5py.File) -> list[str]:
    return [name for name, axes in _variables(file).items() if axes[0] == "time" and axes[1:]]


def series_names(file: h5py.File) -> list[str]:
    return [name for name, axes in _variables(file).items() if axes == ["time"]]


def gauge_names(file: h5py.File) -> list[str]:
    return list(file["gauges/gauge"].asstr()) if "gauges" in file else []


def gauge_fields(file: h5py.File) -> list[str]:
    return field_names(file["gauges"]) if "gauges" in file else []


def _variables(group: h5py.Group) -> dict[str, list[str]]:
    arrays = {name: each for name, each in group.items() if isinstance(each, h5py.Dataset) and not each.is_scale}
    return {name: axes for name, array in arrays.items() if (axes := _axes(array))}


def _axes(array: h5py.Dataset) -> list[str]:
    return [dimension[0].name.rpartition("/")[2] for dimension in array.dims if len(dimension)]


def dimensions(array: h5py.Dataset) -> list[str]:
    """The names of an array's axes, other than time."""
    return [name for name in _axes(array) if name != "time"]


def _blocks(array: h5py.Dataset, frame: int) -> Iterator[tuple[int, NDArray[Any]]]:
    rows = max(1, 2**18 // math.prod(array.shape[2:]))
    for start in range(0, array.shape[1], rows):
        yield start, array[frame, start : start + rows]


def inspect(path: PathLike) -> dict[str, Any]:
    """What a run's output holds. Land counts among the NaNs; a frame that is not finished does not count at all."""
    with opened(Path(path), "output") as file:
        times, start = finished_times(file), start_date(file)
        ends = {"start_date": 0.0} | ({"first_date": times[0], "last_date": times[-1]} if times else {})
        return {
            "format_version": int(file.attrs["format_version"]),
            **attribute(file, "run"),
            "frames": len(times),
            "planned_frames": len(file["time"]),
            "finished": len(times) == len(file["time"]),
            "first_time": times[0] if times else None,
            "last_time": times[-1] if times else None,
            **({key: dates.date_of(start, time) for key, time in ends.items()} if start else {}),
            "fields": {name: _statistics(file[name], len(times)) for name in field_names(file)},
            "gauges": gauge_names(file),
            "run_file": text(file.attrs["run_file"]) if "run_file" in file.attrs else None,
        }


def _statistics(array: h5py.Dataset, frames: int) -> dict[str, Any]:
    figures = statistics(block for frame in range(frames) for _, block in _blocks(array, frame))
    return {"dimensions": dimensions(array), "units": text(array.attrs.get("units", "")), **figures}


def statistics(blocks: Iterable[NDArray[Any]]) -> dict[str, Any]:
    """The range and mean of the finite entries, and the counts of the others."""
    low, high, total, finite, nans, infinities = math.inf, -math.inf, 0.0, 0, 0, 0
    for block in blocks:
        values, missing = block[np.isfinite(block)], int(np.isnan(block).sum())
        if values.size:
            low, high = min(low, values.min().item()), max(high, values.max().item())
        total, finite = total + float(values.sum(dtype=np.float64)), finite + values.size
        nans, infinities = nans + missing, infinities + block.size - values.size - missing
    figures = {"min": low, "max": high, "mean": total / finite} if finite else dict.fromkeys(("min", "max", "mean"))
    return {**figures, "nans": nans, "infinities": infinities}


def first_difference(path: PathLike, other: PathLike) -> str | None:
    """A sentence on where two runs first differ, or None if their finished frames are equal."""
    with opened(Path(path), "output") as a, opened(Path(other), "output") as b:
        names, times = field_names(a), (finished_times(a), finished_times(b))
        if names != field_names(b):
            return f"The fields differ: {', '.join(names)} against {', '.join(field_names(b))}."
        for name in names:
            axes = dimensions(a[name])
            if axes != dimensions(b[name]) or not all(np.array_equal(a[axis], b[axis]) for axis in axes):
                return f"The grids of {name} differ."
        for frame, (time, other_time) in enumerate(zip(*times, strict=False)):
            if time != other_time:
                return f"Frame {frame} is at time {time!r} against {other_time!r}."
            for name in names:
                if place := _first_place(a[name], b[name], frame):
                    return f"Frame {frame}, at time {time:g}: {name} {place}."
        if len(times[0]) != len(times[1]):
            return f"The frames that both have are equal, but there are {len(times[0])} against {len(times[1])}."
        return _gauge_difference(a, b)


def _gauge_difference(a: h5py.File, b: h5py.File) -> str | None:
    if (gauge_names(a), gauge_fields(a)) != (gauge_names(b), gauge_fields(b)):
        return "The frames are equal, but the gauges are not the same ones."
    for name in ("time", *gauge_fields(a)) if gauge_names(a) else ():
        ours, theirs = (file["gauges"][name][: len(finished_times(file["gauges"]))] for file in (a, b))
        if not np.array_equal(ours, theirs, equal_nan=True):
            return f"The frames are equal, but the gauges' {name} differs."
    return None


def _first_place(a: h5py.Dataset, b: h5py.Dataset, frame: int) -> str | None:
    for (start, ours), (_, theirs) in zip(_blocks(a, frame), _blocks(b, frame), strict=True):
        unequal = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        if unequal.any():
            at = np.unravel_index(np.argmax(unequal), unequal.shape)
            index = zip(dimensions(a), (at[0] + start, *at[1:]), strict=True)
            where = ", ".join(f"{axis} = {a.file[axis][n]:g} (index {n})" for axis, n in reversed(list(index)))
            return f"is {ours[at].item()!r} against {theirs[at].item()!r} at {where}"
    return None
