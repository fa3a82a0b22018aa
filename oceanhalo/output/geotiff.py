"""A map as a GeoTIFF of one band, by rasterio."""

import importlib.util
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.drawing.picture import GEOTIFFS, Picture, edges_around
from oceanhalo.errors import InputError, SetupError, one_of, positive_number
from oceanhalo.files import refusing, require_writable, whole_file
from oceanhalo.notices import warn_once
from oceanhalo.version import __version__

_MOST_PIXELS = 2**28
"""The most that resampling may make."""
_EVEN = 1e-6
"""Of a pixel, how far an entry may lie from its place on an even axis."""
_FORM = {"driver": "GTiff", "count": 1, "nodata": math.nan, "tiled": True, "bigtiff": "if_safer"}
_COMPRESSION = {"compress": "deflate", "predictor": 3}
_SIDECARS = (".aux.xml", ".ovr")
"""The statistics and overviews that a GIS leaves beside a map, and would show for the one that replaces it."""


def require_rasterio() -> None:
    if importlib.util.find_spec("rasterio") is None:
        raise SetupError('A GeoTIFF needs rasterio: pip install "oceanhalo[geo]".')


@dataclass
class GeoTiff:
    """A file to be written. It is checked as it is made, before any values are fetched for it."""

    path: Path
    spacing: float | None
    units: str | None
    overwrite: bool

    def __post_init__(self) -> None:
        require_rasterio()
        one_of("A GeoTIFF's ending", self.path.suffix.lower(), GEOTIFFS)
        if self.spacing is not None:
            positive_number("spacing", self.spacing)
        if not isinstance(self.units, str | None):
            raise InputError(f'units must be text, as "m s-1"; got {self.units!r}.')
        require_writable(self.path)
        if self.path.exists() and not self.overwrite:
            raise SetupError(
                f"{self.path} exists. Give another name, or replace it with --overwrite (overwrite=True in Python)."
            )

    def write(self, picture: Picture, tags: Mapping[str, str]) -> None:
        if not picture.is_map:
            raise InputError(
                "A GeoTIFF holds a plane of x and y with two entries or more each way, and this has "
                f"{' and '.join(f'{len(at)} along {name[0]}' for name, at in reversed(picture.axes.items())) or 'one'}."
                " In 3-D, slice it along z."
            )
        values, (west, width), (south, height) = (
            _as_it_is(picture) if self.spacing is None else _resampled(picture, self.spacing)
        )
        if picture.degrees:
            values, west = _about_greenwich(values, west, width)
        if picture.crs is None:
            warn_once(
                f"{self.path} has no coordinate system, so a GIS cannot place it on the Earth. For that, give the "
                'grid one, as crs="EPSG:32617".'
            )
        self._save(picture, values[::-1], (width, 0, west, 0, -height, south + height * len(values)), tags)

    def _save(self, picture: Picture, rows: Any, place: tuple[float, ...], tags: Mapping[str, str]) -> None:
        import rasterio  # slow to import

        crs = picture.crs and rasterio.CRS.from_user_input(picture.crs)
        metres = crs.units_factor[1] if crs and crs.is_projected else 1.0
        form = {"height": len(rows), "width": rows.shape[1], "dtype": rows.dtype, "crs": crs}
        form["transform"] = rasterio.Affine(*(each / metres for each in place))
        with warnings.catch_warnings(), rasterio.MemoryFile() as memory:
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with memory.open(**form, **_FORM, **_COMPRESSION) as file:
                file.write(rows, 1)
                file.descriptions, file.units = (picture.description or picture.name,), (self.units or picture.units,)
                file.update_tags(TIFFTAG_SOFTWARE=f"oceanhalo {__version__}", **tags)
            with whole_file(self.path) as target:
                target.write(memory.getbuffer())
        with refusing(self.path):
            for ending in _SIDECARS:
                self.path.with_name(self.path.name + ending).unlink(missing_ok=True)


Pixels = tuple[Any, tuple[float, float], tuple[float, float]]
"""Values [y, x], and along x and then y the low edge and the size of a pixel."""


def _as_it_is(picture: Picture) -> Pixels:
    """Each pixel is centred on its entry, which for a staggered field is a face."""
    sides = []
    for name, places in reversed(picture.axes.items()):
        even, step = np.linspace(places[0], places[-1], len(places), retstep=True)
        if abs(places - even).max() > _EVEN * step:
            finest = min(np.diff(each).min() for each in picture.axes.values())
            raise InputError(
                f"A GeoTIFF's pixels are all alike, but {name[0]} is stretched. Resample it with --spacing (or the "
                f"like in Python): {finest:.3g} keeps the finest cells."
            )
        sides.append((float(places[0] - step / 2), float(step)))
    return picture.values, sides[0], sides[1]


def _resampled(picture: Picture, spacing: float) -> Pixels:
    """Each pixel takes the nearest entry, so that no value is made up and the shoreline stays sharp."""
    y, x = edges = [edges_around(places) for places in picture.axes.values()]
    counts = [np.rint((each[-1] - each[0]) / spacing) for each in edges]
    if min(counts) < 1 or math.prod(counts) > _MOST_PIXELS:
        raise InputError(
            f"A spacing of {spacing:g} gives {counts[1]:g} x {counts[0]:g} pixels, and there may be 1 to "
            f"{_MOST_PIXELS:,}. Give it in the grid's {'degrees' if picture.degrees else 'metres'}."
        )
    nearest = (
        np.searchsorted(each[1:-1], each[0] + spacing * np.arange(0.5, count))
        for each, count in zip(edges, counts, strict=True)
    )
    return picture.values[np.ix_(*nearest)], (float(x[0]), spacing), (float(y[0]), spacing)


def _about_greenwich(values: Any, west: float, width: float) -> tuple[Any, float]:
    """Move a map to where a GIS has its longitudes, from -180 to 180. One across the date line runs on past 180."""
    west -= 360 * math.floor((west + width / 2 + 180) / 360)
    if abs(values.shape[1] * width - 360) > _EVEN * width:
        return values, west
    beyond = math.floor((west + width / 2 + 180) / width + _EVEN)  # the columns of a whole globe that lie past 180
    return np.roll(values, beyond, axis=1), west - beyond * width
