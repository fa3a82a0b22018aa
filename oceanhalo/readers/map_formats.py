"""Detects a map's format from the file's content: a .grd may be NetCDF or Surfer's, and an .asc anything."""

import re
from pathlib import Path

from oceanhalo.errors import InputError
from oceanhalo.readers import ascii_grids, geotiff, prj, surfer, xyz
from oceanhalo.readers.delimited import MOST_BYTES
from oceanhalo.readers.stored import StoredMap
from oceanhalo.readers.tables import read_table
from oceanhalo.readers.text import read_start, read_text

_FORMS = (
    "The forms that are read are NetCDF, GeoTIFF, ESRI's ASCII grid, Surfer's grids, GeoClaw's topo and dtopo types 1 "
    "to 3, and a table of x, y and z. Convert it to one, as with gdal_translate; unzip an archive first."
)
_KEY_VALUE_LINE = re.compile(r"^\w+ *[:=] *-?[\d.]+ *$", re.MULTILINE)
"""A line of some program's header, such as GRASS's."""
_LINE_OF_NUMBERS = re.compile(r"\W*\d")
_NUMBER_BY_DECIMAL_MARK = [re.compile(rf"\d+(?:{mark}\d*)?(?:[eEdD][-+]?\d+)?") for mark in (r"\.", ",")]


def read_map(path: Path, variable: str | None) -> StoredMap:
    start = read_start(path, 4)
    if not start:
        raise InputError(f"{path} is empty. Save or download it again.")
    if start.startswith((b"CDF", b"\x89HDF")):
        from oceanhalo.readers import netcdf  # xarray is slow to import

        return netcdf.read_map(path.resolve(), variable)
    if start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        stored = geotiff.read_map(path.resolve(), variable)
    elif start in (b"DSBB", b"DSRB"):
        stored = surfer.read_binary(path.resolve())
    else:
        stored = _from_text(path)
    return stored if stored.system else stored._replace(system=prj.system_beside(path))


def _from_text(path: Path) -> StoredMap:
    """Text formats are read whole."""
    large = path.stat().st_size > MOST_BYTES
    text = read_text(
        path, MOST_BYTES, "Save it as NetCDF or GeoTIFF." if large else f"It is in an unknown form. {_FORMS}"
    )
    if stored := surfer.from_text(path, text) or ascii_grids.from_text(path, text):
        return stored
    text, table = text[:65536], None
    try:
        table = read_table(path)
        stored = xyz.from_table(path, table)
    except InputError:
        if (table or _lists_points(text)) and len(_KEY_VALUE_LINE.findall(text)) < 4:
            raise  # the fault is in the points, and the message names it
        raise InputError(f"{path} is in an unknown form. {_FORMS}") from None
    if stored:
        return stored
    raise InputError(f"{path} is in an unknown form, with {table.values.shape[1]} column(s) of numbers. {_FORMS}")


def _lists_points(text: str) -> bool:
    """Whether most lines of numbers have three or four, with either decimal mark."""
    lines = list(filter(_LINE_OF_NUMBERS.match, text.split("\n")))
    points = sum(any(len(number.findall(line)) in (3, 4) for number in _NUMBER_BY_DECIMAL_MARK) for line in lines)
    return points > 0.7 * len(lines)
