"""A line or a map of values, as a figure."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from oceanhalo.errors import InputError, one_of
from oceanhalo.files import PathLike, refusing

_SIGNED = ("eta", "u", "v", "vorticity")
_COLOURS = {"highest": "magma_r", "arrival": "turbo", "h": "Blues", "bed": "cividis", "speed": "YlGnBu"}
MISSING = "#c9bfa5"
"""The colour of NaN in a map, which is that of land."""
_SCALE_SHARE = 0.995
"""Of the values, the share that the colours span. A few cells on a shore would otherwise wash out the rest."""

Axes = dict[str, NDArray[Any]]
"""Coordinates, in the order of the values' axes."""


class Picture(NamedTuple):
    values: NDArray[Any]
    axes: Axes
    units: str = ""
    degrees: bool = False


def plane(axes: Axes, cut: str | None) -> tuple[tuple[Any, ...], Axes]:
    """The index that leaves a line or a plane, and its axes. `cut` is as in "z=100"."""
    if cut is None and len(axes) < 3:
        return (...,), axes
    name, place = _parse_cut(cut, axes)
    index = tuple(int(np.argmin(abs(at - place))) if each == name else slice(None) for each, at in axes.items())
    return index, {each: at for each, at in axes.items() if each != name}


def _parse_cut(cut: str | None, axes: Axes) -> tuple[str, float]:
    if cut is None:
        return next((name, float(np.median(values))) for name, values in axes.items())
    letter, _, place = cut.partition("=")
    try:
        if len(axes) > 1:
            return next(name for name in axes if name[0] == letter.strip()), float(place)
    except (StopIteration, ValueError):
        pass
    own = ", ".join(sorted(name[0] for name in axes))
    raise InputError(
        f"A slice names one of two or three axes and a coordinate, as in y=500; got {cut!r}. The axes are {own}."
    )


def limits(pictures: Iterable[Picture], field: str) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for picture in pictures:
        values = picture.values[np.isfinite(picture.values)]
        if values.size:
            shored = picture.values.ndim == 2 and values.size < picture.values.size
            ends = np.quantile(values, [1 - _SCALE_SHARE, _SCALE_SHARE]) if shored else (0, 0)
            ends = ends if ends[0] < ends[1] else (values.min(), values.max())
            low, high = min(low, ends[0]), max(high, ends[1])
    if field in _SIGNED and low <= 0 <= high:
        low, high = min(low, -high), max(-low, high)
    return (low, high) if low < high else (low - 1, low + 1) if np.isfinite(low) else (0, 1)


def draw(picture: Picture, field: str, title: str, span: tuple[float, float], kind: type[Figure] = Figure) -> Figure:
    figure = kind(figsize=(8, 5), layout="compressed")
    axes, name = figure.subplots(), label(field, picture.units)
    metres = 1000 if not picture.degrees and max(abs(at).max() for at in picture.axes.values()) >= 1e4 else 1
    places = [each / metres for each in picture.axes.values()][::-1]
    names = [_axis_label(each[0], picture.degrees, metres) for each in picture.axes][::-1]
    axes.set_title(label(title, ""))
    if len(places) == 1 or min(picture.values.shape) == 1:
        longest = int(np.argmax([len(each) for each in places]))
        axes.plot(places[longest], picture.values.ravel())
        axes.set(xlabel=names[longest], ylabel=name, ylim=np.array(span) + np.ptp(span) * np.array([-0.05, 0.05]))
        return figure
    colours = matplotlib.colormaps["RdBu_r" if span[0] == -span[1] else _COLOURS.get(field, "viridis")]
    mesh = axes.pcolormesh(*places, picture.values, cmap=colours, vmin=span[0], vmax=span[1], rasterized=True)
    axes.set_facecolor(MISSING)
    stretch = 1 / np.cos(np.radians(np.mean(places[1]))) if picture.degrees and names[1].startswith("lat") else 1.0
    to_scale = 1 / 6 < stretch * np.ptp(places[1]) / np.ptp(places[0]) < 6
    axes.set(xlabel=names[0], ylabel=names[1], aspect=stretch if to_scale else "auto")
    beyond = (bool((picture.values < span[0]).any()), bool((picture.values > span[1]).any()))
    figure.colorbar(mesh, label=name, extend=("neither", "min", "max", "both")[beyond[0] + 2 * beyond[1]])
    return figure


def _axis_label(axis: str, degrees: bool, metres: int) -> str:
    if degrees and axis != "z":
        return "longitude (°E)" if axis == "x" else "latitude (°N)"
    return label(axis, "km" if metres > 1 else "m")


def label(name: str, units: str) -> str:
    """A dollar sign would start matplotlib's mathematics."""
    return (f"{name} ({units})" if units.strip() else name).replace("$", r"\$")


class _Shown(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(data := io.BytesIO(), format="png", bbox_inches="tight")
        return data.getvalue()


def live_figure(whole: Picture, name: str, cut: str | None, path: PathLike | None) -> Figure:
    """Of a field as it is now. It is saved if there is a path."""
    index, axes = plane(whole.axes, cut)
    picture = whole._replace(values=whole.values[index], axes=axes)
    figure = draw(picture, name, name, limits([picture], name), kind=_Shown)
    if path is not None:
        one_of("The picture's ending", Path(path).suffix.lower(), (".png", ".pdf", ".svg"))
        with refusing(Path(path)):
            figure.savefig(path, dpi=120, bbox_inches="tight")
    return figure
