"""Pictures of output."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from oceanhalo.errors import InputError, one_of
from oceanhalo.files import refusal, require_writable
from oceanhalo.output.layout import opened, text
from oceanhalo.output.reading import PathLike, dimensions, field_names, finished_times, series_names

_MOST_GIF_FRAMES = 200
_SIGNED = ("eta", "u", "v", "vorticity")


class Picture(NamedTuple):
    values: NDArray[Any]
    axes: dict[str, NDArray[Any]]
    """Coordinates, in the order of the values' axes."""
    units: str


def plot(
    path: PathLike,
    out: PathLike | None,
    field: str | None,
    frame: int,
    cut: str | None,
    gauge: str | None,
    observed: PathLike | None,
) -> Path:
    with opened(Path(path), "output") as file:
        times, names = finished_times(file), field_names(file)
        if not -len(times) <= frame < len(times):
            raise InputError(f"{path} has {len(times)} finished frame(s), so there is no frame {frame}.")
        derived = ["speed", "vorticity"] * ({"u", "v"} <= set(names))
        field = one_of("The field", field or ("eta" if "eta" in names else names[0]), [*names, *derived, "budgets"])
        target = Path(path).with_name(f"{Path(path).stem}_{field}.png") if out is None else Path(out)
        animated = one_of("The picture's ending", target.suffix.lower(), (".png", ".gif", ".pdf", ".svg")) == ".gif"
        require_writable(target)
        try:
            if field == "budgets" and field not in names:
                _budgets(file, times, animated).savefig(target)
            elif animated:
                _animate(file, field, cut, times, target)
            else:
                picture = _picture(file, field, frame % len(times), cut)
                _draw(picture, field, times[frame], _limits([picture], field)).savefig(target, dpi=120)
        except OSError as error:
            raise refusal(target, error) from error
    return target


def _picture(file: h5py.File, field: str, frame: int, cut: str | None) -> Picture:
    if field in file:
        return _read(file[field], frame, cut)
    u, v = (_on_centres(_read(file[name], frame, cut), file) for name in ("u", "v"))
    if field == "speed":
        return Picture(np.hypot(u.values, v.values), u.axes, u.units)
    if list(u.axes) != ["y", "x"] or min(u.values.shape) < 2:
        raise InputError("Vorticity needs a plane of x and y with two cells or more each way.")
    curl = np.gradient(v.values, v.axes["x"], axis=1) - np.gradient(u.values, u.axes["y"], axis=0)
    return Picture(curl, u.axes, "s-1")


def _read(array: h5py.Dataset, frame: int, cut: str | None) -> Picture:
    axes = {name: array.file[name][()] for name in dimensions(array)}
    index: dict[str, Any] = dict.fromkeys(axes, slice(None))
    if cut is not None or len(axes) == 3:
        name, place = _parse_cut(cut, axes)
        index[name] = int(np.argmin(abs(axes.pop(name) - place)))
    return Picture(array[(frame, *index.values())].astype(float), axes, text(array.attrs.get("units", "")))


def _parse_cut(cut: str | None, axes: dict[str, NDArray[Any]]) -> tuple[str, float]:
    if cut is None:
        return next((name, float(np.median(values))) for name, values in axes.items())
    letter, _, place = cut.partition("=")
    try:
        if len(axes) > 1:
            return next(name for name in axes if name[0] == letter.strip()), float(place)
    except (StopIteration, ValueError):
        pass
    raise InputError(f"A slice names one of two or three axes and a coordinate, as in y=500; got {cut!r}.")


def _on_centres(picture: Picture, file: h5py.File) -> Picture:
    values, axes = picture.values, {}
    for number, (name, places) in enumerate(picture.axes.items()):
        axes[name[0]] = centres = file[name[0]][()]
        if name.endswith("_face"):
            values = np.apply_along_axis(lambda line, x=centres, at=places: np.interp(x, at, line), number, values)
    return Picture(values, axes, picture.units)


def _limits(pictures: Any, field: str) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for picture in pictures:
        values = picture.values[np.isfinite(picture.values)]
        low, high = min(low, values.min(initial=np.inf)), max(high, values.max(initial=-np.inf))
    if field in _SIGNED and low <= 0 <= high:
        low, high = min(low, -high), max(-low, high)
    return (low, high) if low < high else (low - 1, low + 1) if np.isfinite(low) else (0, 1)


def _draw(picture: Picture, field: str, time: float, limits: tuple[float, float]) -> Figure:
    figure = Figure(figsize=(8, 5), layout="compressed")
    axes, label = figure.subplots(), _label(field, picture.units)
    kilometres = max(abs(places).max() for places in picture.axes.values()) >= 1e4
    places = [each / (1000 if kilometres else 1) for each in picture.axes.values()][::-1]
    names = [_label(name[0], "km" if kilometres else "m") for name in picture.axes][::-1]
    if len(places) == 1 or min(picture.values.shape) == 1:
        longest = int(np.argmax([len(each) for each in places]))
        axes.plot(places[longest], picture.values.ravel())
        axes.set(xlabel=names[longest], ylabel=label, ylim=limits)
    else:
        colours = matplotlib.colormaps["RdBu_r" if limits[0] == -limits[1] else "viridis"].with_extremes(bad="#c9bfa5")
        mesh = axes.pcolormesh(*places, picture.values, cmap=colours, vmin=limits[0], vmax=limits[1], rasterized=True)
        to_scale = 1 / 6 < np.ptp(places[1]) / np.ptp(places[0]) < 6
        axes.set(xlabel=names[0], ylabel=names[1], aspect="equal" if to_scale else "auto")
        figure.colorbar(mesh, label=label)
    axes.set_title(f"{field} at {time:g} s")
    return figure


def _label(name: str, units: str) -> str:
    """A dollar sign would start matplotlib's mathematics."""
    return (f"{name} ({units})" if units.strip() else name).replace("$", r"\$")


def _animate(file: h5py.File, field: str, cut: str | None, times: list[float], target: Path) -> None:
    frames = np.unique(np.linspace(0, len(times) - 1, _MOST_GIF_FRAMES).round().astype(int))
    limits = _limits((_picture(file, field, frame, cut) for frame in frames), field)
    images = []
    for frame in frames:
        _draw(_picture(file, field, frame, cut), field, times[frame], limits).savefig(data := io.BytesIO(), dpi=80)
        images.append(Image.open(data))
    images[0].save(target, save_all=True, append_images=images[1:], duration=120, loop=0)


def _budgets(file: h5py.File, times: list[float], animated: bool) -> Figure:
    names = [name for name in series_names(file) if name != "step"]
    if not names or animated:
        raise InputError("The budgets make a still picture, and only of a model that has some.")
    figure = Figure(figsize=(8, 2.6 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), squeeze=False, sharex=True)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        values, units = file[name][: len(times)], text(file[name].attrs.get("units", ""))
        axes.plot(times, values - values[0], marker=".")
        axes.set(ylabel=_label("change", units), title=_label(f"{name}, from {values[0]:.9g}", units))
    panels[-1].set_xlabel("time (s)")
    return figure
