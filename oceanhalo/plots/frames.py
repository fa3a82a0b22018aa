"""Pictures of output."""

import datetime
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from PIL import Image

from oceanhalo import drawing
from oceanhalo.drawing import Picture, label
from oceanhalo.errors import InputError, one_of
from oceanhalo.faces import core_of
from oceanhalo.files import PathLike, refusing, require_writable
from oceanhalo.notices import warn_once
from oceanhalo.output import dates, reading
from oceanhalo.output.hdf5 import attribute, opened, text
from oceanhalo.readers.series import Series, read_series, times_from
from oceanhalo.readers.units import kind_of

_MOST_GIF_FRAMES, MOST_GAUGES = 200, 12
Overlay = Callable[[Any, h5py.File, int, str | None], None] | None
"""Draws more on a map, given its axes, the file, the frame and the slice."""
_LEAST_MARGIN = 1e8
"""The least margin of an axis of dates, in seconds. matplotlib puts two years on either side of a single date."""


def plot(
    path: PathLike,
    out: PathLike | None,
    field: str | None,
    frame: int,
    cut: str | None,
    gauge: str | None,
    observed: PathLike | Series | None,
    overlay: Overlay = None,
) -> Path:
    with opened(Path(path), "output") as file:
        times, names = reading.finished_times(file), reading.field_names(file)
        if not -len(times) <= frame < len(times):
            raise InputError(f"{path} has {len(times)} finished frame(s), so there is no frame {frame}.")
        gauged = gauge is not None or observed is not None or field == "gauges"
        others = [*["speed", "vorticity"] * ({"u", "v"} <= set(names)), *{"bed"} & set(file), "budgets"]
        field = field if gauged else one_of("The field", field or _first(names), [*names, *others, "gauges"])
        target = (
            Path(path).with_name(f"{Path(path).stem}_{'gauges' if gauged else field}.png") if out is None else Path(out)
        )
        animated = one_of("The picture's ending", target.suffix.lower(), (".png", ".gif", ".pdf", ".svg")) == ".gif"
        require_writable(target)
        with refusing(target):
            if field is None or gauged or (field == "budgets" and field not in names):
                if animated:
                    raise InputError("Gauges and budgets make a still picture. Name a .png.")
                (_gauges(file, field, gauge, observed) if gauged else _budgets(file, times)).savefig(target)
            elif animated:
                _animate(file, field, cut, times, target, overlay)
            else:
                span = drawing.limits([_picture(file, field, frame % len(times), cut)], field)
                _draw(file, field, frame % len(times), cut, span, overlay).savefig(target, dpi=120, bbox_inches="tight")
    return target


def _first(names: list[str]) -> str:
    return "eta" if "eta" in names else names[0]


def _picture(file: h5py.File, field: str, frame: int, cut: str | None) -> Picture:
    if field in file:
        return read_picture(file[field], frame, cut)
    u, v = (_on_centres(read_picture(file[name], frame, cut), file) for name in ("u", "v"))
    if field == "speed":
        return u._replace(values=np.hypot(u.values, v.values))
    if list(u.axes) != ["y", "x"] or min(u.values.shape) < 2:
        raise InputError("Vorticity needs a plane of x and y with two cells or more each way.")
    metres = np.radians(attribute(file, "run")["radius"]) if u.degrees else 1.0
    narrowing = np.cos(np.radians(u.axes["y"]))[:, None] if u.degrees else 1.0
    curl = np.gradient(v.values, v.axes["x"], axis=1) - np.gradient(u.values * narrowing, u.axes["y"], axis=0)
    return u._replace(values=curl / (metres * narrowing), units="s-1")


def read_picture(array: h5py.Dataset, frame: int, cut: str | None) -> Picture:
    names = reading.dimensions(array)
    index, axes = drawing.plane({name: array.file[name][()] for name in names}, cut)
    values = array[(*[frame] * (array.ndim - len(names)), *index)].astype(float)
    return Picture(values, axes, text(array.attrs.get("units", "")), bool(attribute(array.file, "run")["radius"]))


def _on_centres(picture: Picture, file: h5py.File) -> Picture:
    values, axes = picture.values, {}
    for number, (name, places) in enumerate(picture.axes.items()):
        axes[name[0]] = centres = file[name[0]][()]
        if name.endswith("_face"):
            values = np.apply_along_axis(lambda line, x=centres, at=places: np.interp(x, at, line), number, values)
    return picture._replace(values=values, axes=axes)


def _draw(
    file: h5py.File, field: str, frame: int, cut: str | None, span: tuple[float, float], overlay: Overlay
) -> Figure:
    picture = _picture(file, field, frame, cut)
    figure = drawing.draw(picture, field, f"{field} at {_when(file, frame)}", span)
    if overlay and figure.axes[0].collections:
        overlay(figure.axes[0], file, frame, cut)
    return figure


def _when(file: h5py.File, frame: int) -> str:
    time, start = float(file["time"][frame]), reading.start_date(file)
    return f"{dates.readable(dates.date_of(start, time))} ({time:g} s)" if start else f"{time:g} s"


def _animate(file: h5py.File, field: str, cut: str | None, times: list[float], target: Path, overlay: Overlay) -> None:
    frames = np.unique(np.linspace(0, len(times) - 1, _MOST_GIF_FRAMES).round().astype(int))
    span, images = drawing.limits((_picture(file, field, frame, cut) for frame in frames), field), []
    for frame in frames:
        _draw(file, field, frame, cut, span, overlay).savefig(data := io.BytesIO(), dpi=80)
        images.append(Image.open(data))
    images[0].save(target, save_all=True, append_images=images[1:], duration=120, loop=0)


def _panels(count: int, start: datetime.datetime | None) -> tuple[Figure, Any]:
    """Above one another, along the dates if there is a start, and else along the seconds."""
    figure = Figure(figsize=(8, 0.8 + 2.0 * count), layout="constrained")
    panels = figure.subplots(count, squeeze=False, sharex=True)[:, 0]
    panels[-1].set_xlabel("date (UTC)" if start else "time (s)")
    if start:
        locator = AutoDateLocator(datetime.UTC)  # type: ignore[no-untyped-call]
        panels[-1].xaxis.set_major_locator(locator)
        panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, datetime.UTC))  # type: ignore[no-untyped-call]
    return figure, panels


def _axis_start(file: h5py.File, times: list[float]) -> datetime.datetime | None:
    """The start date for an axis. None if there is none, or if the run leaves matplotlib's years 1 to 9999."""
    start = reading.start_date(file)
    if start is None or not times:
        return None
    margin = max(0.1 * (times[-1] - times[0]), _LEAST_MARGIN)
    first, last = ((end - start).total_seconds() for end in (datetime.datetime.min, datetime.datetime.max))
    return start if first < times[0] - margin and times[-1] + margin < last else None


def _along(start: datetime.datetime | None, times: Any) -> Any:
    return dates.dates(start, times) if start else times


def _budgets(file: h5py.File, times: list[float]) -> Figure:
    names = [name for name in reading.series_names(file) if name != "step"]
    if not names:
        raise InputError("This model has no budgets. Give it a method budgets().")
    figure, panels = _panels(len(names), start := _axis_start(file, times))
    for axes, name in zip(panels, names, strict=True):
        values, units = file[name][: len(times)], text(file[name].attrs.get("units", ""))
        axes.plot(_along(start, times), values - values[0], marker=".")
        axes.set(ylabel=label("change", units), title=label(f"{name}, from {values[0]:.9g}", units))
    return figure


def _gauges(file: h5py.File, field: str | None, gauge: str | None, observed: PathLike | Series | None) -> Figure:
    names, fields = reading.gauge_names(file), reading.gauge_fields(file)
    chosen = names if gauge is None else [one_of("The gauge", gauge, names)]
    if not chosen:
        raise InputError("This run has no gauges. Add some to its output.")
    if len(chosen) > (MOST_GAUGES if observed is None else 1):
        raise InputError(f"Choose one of the gauges with --gauge: {', '.join(names)}.")
    field = _first(fields) if field in (None, "gauges") else one_of("A gauge's field", field, fields)
    times, array = reading.finished_times(file["gauges"]), file["gauges"][field]
    figure, panels = _panels(len(chosen), start := _axis_start(file, times))
    for axes, name in zip(panels, chosen, strict=True):
        axes.plot(_along(start, times), array[: len(times), names.index(name)], label="model")
        axes.set(ylabel=label(field, text(array.attrs.get("units", ""))), title=label(name, ""))
    if observed is not None:
        seconds, values = _observed(_record(observed, field, array), times, reading.start_date(file))
        panels[0].plot(_along(start, seconds), values, "k.-", linewidth=0.5, ms=3, label="observed")
        panels[0].legend()
    return figure


def _record(observed: PathLike | Series, field: str, array: h5py.Dataset) -> Series:
    try:
        series = observed if isinstance(observed, Series) else read_series(observed)
    except InputError as error:
        if "=" not in str(error):
            raise
        raise InputError(f"{error} For that, call oh.plot with observed=oh.read_series(path, ...).") from None
    measured = core_of(series).kind
    if measured and (kind := kind_of(text(array.attrs.get("units", "")))) not in (measured, None):
        warn_once(f"{series} is a {measured}, and is drawn in SI over {field}, which is a {kind}.")
    return series


def _observed(series: Series, times: list[float], start: datetime.datetime | None) -> tuple[Any, Any]:
    """The times and values of a record that lie within the run."""
    if start is None and core_of(series).start is None and core_of(series).dates is not None:
        raise InputError(
            f"{series} has dates, but the run had no start_date. Give its times in seconds from the model's 0, or "
            "in Python pass observed=oh.read_series(path, start_date=...)."
        )
    seconds = times_from(series, start)
    during = (seconds >= min(times, default=0)) & (seconds <= max(times, default=0))
    if not during.any():
        raise InputError(
            f"{series} has no time within the run: it covers {seconds[0]:g} to {seconds[-1]:g} s after the "
            "model's 0. Check its dates and their zone, or where its times count from."
        )
    return seconds[during], series.values[during]
