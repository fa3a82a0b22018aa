"""Maps in GeoTIFF, read a window at a time."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError, SetupError
from oceanhalo.readers.coordinate_systems import parse_system
from oceanhalo.readers.stored import StoredMap

_CACHE_BYTES = 2**26


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import rasterio
    except ImportError:
        raise SetupError(f'{path} is a GeoTIFF, which needs rasterio: pip install "oceanhalo[geo]".') from None
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GTIFF_REPORT_COMPD_CS=True):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(path.resolve(), driver="GTiff") as file:
                yield file
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path} cannot be read as a GeoTIFF ({error}). Check that the file is whole.") from error


def read_map(path: Path, variable: str | None) -> StoredMap:
    with _opened(path) as file:
        place, crs, band = file.transform, file.crs, _band(path, file, variable)
        if place.is_identity or place.b or place.d:
            raise InputError(f"{path} has no coordinates, or is rotated. Put it on a north-up grid with gdalwarp.")
        system = parse_system(crs.to_wkt(version="WKT2_2019")) if crs else None
        planar = bool(crs) and not crs.is_geographic
        metres = crs.units_factor[1] if planar else 1.0
        # GDAL's transform starts at a pixel's corner, also where the file's samples are points.
        x = (place.c + place.a * (np.arange(file.width) + 0.5)) * metres
        y = (place.f + place.e * (np.arange(file.height) + 0.5)) * metres
        scale, offset, unit, name = (
            each[band - 1] for each in (file.scales, file.offsets, file.units, file.descriptions)
        )

    read = functools.partial(_window, path, band, scale, offset)
    degrees = False if planar else True if crs and not system else None  # the system converts angles
    return StoredMap(str(path), x, y, read, degrees, unit or None, name=name or "", system=system, length=metres)


def _window(path: Path, band: int, scale: float, offset: float, rows: slice, columns: slice) -> NDArray[Any]:
    with _opened(path) as file:
        window = file.read(band, window=((rows.start, rows.stop), (columns.start, columns.stop)), masked=True)
    values: NDArray[Any] = window.astype(float).filled(np.nan) * scale + offset
    return values


def _band(path: Path, file: Any, variable: str | None) -> int:
    names = [name or str(number) for number, name in enumerate(file.descriptions, 1)]
    if variable is None and file.count == 1:
        return 1
    if variable not in names:
        raise InputError(
            f"{path} has the bands {', '.join(map(repr, names))}. Name that of the elevations with variable=; "
            "a coloured picture of the relief has none."
        )
    return names.index(variable) + 1
