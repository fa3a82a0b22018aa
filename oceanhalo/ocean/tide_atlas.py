"""The tide along an edge, from an atlas of amplitudes and Greenwich phases."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError, finite_number, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.projections import DEGREES, north_in, system_of, transformed
from oceanhalo.notices import note_once, warn_once
from oceanhalo.ocean.astronomy import Astronomy, checked_names, known_name
from oceanhalo.ocean.tide import risen
from oceanhalo.readers.dates import DateLike, in_words
from oceanhalo.run.dating import DatedFormula

if TYPE_CHECKING:
    from oceanhalo.readers.atlas_files import Layer

_HIGHEST_TIDE = 15.0
"""No constituents on Earth add up to so many metres."""

Complexes = NDArray[np.complex128]
PathLike = str | os.PathLike[str]


class TideAtPoints:
    """A function of an array of times that gives the level, u and v as [time, point]. The currents may be None."""

    def __init__(self, astronomy: Astronomy, ramp: float, amplitudes: Sequence[Complexes]) -> None:
        self._astronomy, self._ramp = astronomy, ramp
        self._parts = [(each.real.copy(), each.imag.copy()) for each in amplitudes]

    def __call__(self, times: Floats) -> tuple[Floats, Floats | None, Floats | None]:
        times = np.asarray(times, float)
        share = np.array([risen(time, self._ramp) for time in times.tolist()])
        cos, sin = (share * each for each in self._astronomy.waves(times))
        level, *currents = (_summed(cos, sin, *parts) for parts in self._parts)
        return (level, currents[0], currents[1]) if currents else (level, None, None)


def _summed(cos: Floats, sin: Floats, real: Floats, imaginary: Floats) -> Floats:
    """One constituent after another, for the bits of a matrix product depend on its shape."""
    total = np.zeros((cos.shape[1], real.shape[1]))
    for at in range(len(cos)):
        total += cos[at, :, None] * real[at]
        total -= sin[at, :, None] * imaginary[at]
    return total


@dataclass(frozen=True)
class Atlas:
    label: str
    layers: Sequence["Layer"]
    """The level's, in the order of the astronomy's names, and then any of u and of v."""
    astronomy: Astronomy
    ramp: float
    reach: float
    wants_date = False

    @property
    def start(self) -> np.datetime64:
        return self.astronomy.start

    def along(self, grid: Grid, x: Floats, y: Floats, wet: NDArray[np.bool_]) -> TideAtPoints:
        """The tide at points of a grid, with the currents along its axes. Only the `wet` points must be covered."""
        if (system := system_of(grid)) is None:
            raise InputError(
                "An atlas is in degrees, and the grid is not placed on the Earth. Give the Grid a radius, such as "
                "oh.EARTH_RADIUS, or a crs."
            )
        lon, lat = (x, y) if grid.radius else transformed(system, DEGREES, x, y)
        level, *currents = self.amplitudes(lon, lat, wet)
        if currents and not grid.radius:
            (east, north), turn = currents, north_in(system, x, y)
            currents = [east * np.cos(turn) - north * np.sin(turn), east * np.sin(turn) + north * np.cos(turn)]
        return TideAtPoints(self.astronomy, self.ramp, [level, *currents])

    def amplitudes(self, lon: Floats, lat: Floats, wet: NDArray[np.bool_]) -> list[Complexes]:
        """Of the level, and of any eastward and northward currents, as [constituent, point]."""
        from oceanhalo.readers.atlas_sampling import sample  # xarray is slow to import

        values, distances = sample(self.layers, lon, lat, self.reach)
        farthest = np.where(wet, distances.max(axis=0), 0)
        if (lost := np.isinf(farthest)).any():
            raise InputError(
                f"In {self.label} no water is within {self.reach / 1e3:g} km of {lost.sum()} point(s) in the sea, "
                f"first at longitude {lon[lost][0]:.6g}, latitude {lat[lost][0]:.6g}. Move the edge, give a larger "
                "reach=, or use another atlas."
            )
        if farthest.any():
            note_once(
                f"{self.label} has no water at {np.count_nonzero(farthest)} point(s) in the sea, which take its "
                f"nearest, up to {farthest.max() / 1e3:.3g} km away"
            )
        amplitudes = np.split(values, len(values) // len(self.astronomy.names))
        if (highest := abs(amplitudes[0]).sum(axis=0).max(initial=0)) > _HIGHEST_TIDE:
            warn_once(f"the tide of {self.label} reaches {highest:.4g} m. Check its units, and its mark for land")
        return amplitudes


class TideAtlas(DatedFormula):
    """A tide that varies along a `Driven` side, made by `read_tides`."""

    _oh_core: Atlas

    def __init__(self, atlas: Atlas) -> None:
        self._oh_core = atlas

    def at(self, longitude: float, latitude: float) -> dict[str, tuple[float, float]]:
        """The level's amplitudes and Greenwich phases at a place, as a `Tide` with a `start_date` takes them.

        Args:
            longitude: In degrees east.
            latitude: In degrees north.

        Returns:
            For each constituent's name, its amplitude in metres and its phase in degrees.
        """
        lon, lat = np.array([[finite_number("longitude", longitude)], [finite_number("latitude", latitude)]])
        level = core_of(self).amplitudes(lon, lat, np.ones(1, bool))[0][:, 0]
        pairs = zip(abs(level).tolist(), (-np.degrees(np.angle(level)) % 360).tolist(), strict=True)
        return dict(zip(core_of(self).astronomy.names, pairs, strict=True))

    def __repr__(self) -> str:
        atlas = core_of(self)
        names, currents = atlas.astronomy.names, len(atlas.layers) > len(atlas.astronomy.names)
        return (
            f"TideAtlas({' '.join(names)}, currents={currents}, ramp={atlas.ramp}, reach={atlas.reach}, "
            f"start_date={in_words(atlas.start)!r})"
        )


def read_tides(
    paths: PathLike | Sequence[PathLike],
    *,
    start_date: DateLike,
    constituents: Sequence[str] | None = None,
    ramp: float = 0.0,
    currents: bool = True,
    units: str | None = None,
    reach: float = 30e3,
) -> TideAtlas:
    """Read a tidal atlas from NetCDF files, such as TPXO's, FES's or EOT20's.

    It needs the extra `tides`. The model's grid must be a sphere, or a plane with a `crs`.

    Args:
        paths: A file, a pattern such as `"fes/*.nc"`, or a list of those. TPXO's transports need its grid file too.
        start_date: The date at the model's time 0.
        constituents: The names of those to take. By default all that are known.
        ramp: The seconds from time 0 over which the tide rises smoothly from zero.
        currents: Whether to take the velocities too, if the files have them.
        units: The unit of the level's amplitudes, such as `"cm"`, in place of the files' own.
        reach: How many metres away the atlas's nearest water may be, where it has land and the model has sea.

    Returns:
        A level for `Driven` that varies along the side. Its method `at(longitude, latitude)` gives the constituents at
        a place, as a `Tide` with a `start_date` takes them.
    """
    from oceanhalo.readers.atlas_files import find_layers  # xarray is slow to import

    if not isinstance(currents, bool):
        raise InputError(f"currents must be True or False, not {currents!r}.")
    ramp, reach = positive_number("ramp", ramp, or_zero=True), positive_number("reach", reach, or_zero=True)
    files = _files(paths)
    label = f"the atlas of {files[0]}" + f" and {len(files) - 1} more file(s)" * (len(files) > 1)
    layers = find_layers(files, ["level", "u", "v"] if currents else ["level"], known_name, units)
    astronomy = Astronomy.of(_names(layers, constituents, label), start_date)
    quantities = ["level", "u", "v"] if any(each.quantity != "level" for each in layers) else ["level"]
    chosen = [_layer(layers, quantity, name, label) for quantity in quantities for name in astronomy.names]
    return TideAtlas(Atlas(label, chosen, astronomy, ramp, reach))


def _files(paths: Any) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths) if np.iterable(paths) else []
    if not listed or not all(isinstance(each, str | os.PathLike) for each in listed):
        raise InputError(f"paths must be a file, a pattern or a list of those; got {paths!r}.")
    files: list[Path] = []
    for path in map(str, listed):
        if not (found := [path] if os.path.isfile(path) else sorted(filter(os.path.isfile, glob.glob(path)))):
            raise InputError(f'No file is called {path}. Check the path; for a folder, give a pattern as "fes/*.nc".')
        files += [Path(each).resolve() for each in found]
    return list(dict.fromkeys(files))


def _names(layers: Sequence["Layer"], wanted: Sequence[str] | None, label: str) -> list[str]:
    """Sorted, so that the order of the files changes no bit."""
    if wanted is not None:
        return sorted(checked_names(wanted))
    held = sorted({each.constituent for each in layers if each.quantity == "level"})
    if not (names := [name for name in held if known_name(name)]):
        raise InputError(f"There is no level of any known constituent in {label}. Give the files of its elevations.")
    if unknown := [name for name in held if name not in names]:
        note_once(f"{', '.join(unknown)} in {label} cannot be predicted, and will be left out")
    return names


def _layer(layers: Sequence["Layer"], quantity: str, name: str, label: str) -> "Layer":
    found = [each for each in layers if (each.quantity, each.constituent) == (quantity, name)]
    if len(found) > 1:
        first, second = (each.parts[0].path for each in found[:2])
        raise InputError(f"Both {first} and {second} have the {quantity} of {name}. Give one of them.")
    if not found:
        held = ", ".join(each.constituent for each in layers if each.quantity == quantity) or "none"
        remedy = "leave it out of constituents=" if quantity == "level" else "give currents=False"
        raise InputError(f"There is no {quantity} of {name} in {label}, which has {held}. Add its file, or {remedy}.")
    if found[0].is_transport and found[0].depth is None:
        raise InputError(
            f"{found[0].parts[0].path} holds transports, and a velocity needs the depths h{quantity} on the same "
            "nodes. Add the atlas's grid file to the paths, or give currents=False."
        )
    return found[0]
