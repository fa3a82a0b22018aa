"""Maps in text: ESRI and GeoClaw grids, and XYZ tables. These are read whole."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.readers import units
from oceanhalo.readers.stored import Stored
from oceanhalo.readers.tables import MOST_BYTES, read_table
from oceanhalo.readers.text import read_text

_KEYS = {
    **dict.fromkeys(("ncols", "mx"), "columns"),
    **dict.fromkeys(("nrows", "my"), "rows"),
    **{f"{axis}{word}": f"{axis} node" for axis in "xy" for word in ("ll", "lower", "llcenter", "llcentre")},
    **{f"{axis}llcorner": f"{axis} corner" for axis in "xy"},
    **dict.fromkeys(("nodata_value", "nodata", "nodataval"), "nodata"),
    **{key: key for key in ("cellsize", "dx", "dy", "mt", "t0", "dt")},
}
_COLUMNS = {
    "x": re.compile(r"(x|lon|long|longitude|east|easting)(?![a-z])", re.IGNORECASE),
    "y": re.compile(r"(y|lat|latitude|north|northing)(?![a-z])", re.IGNORECASE),
}
_SPACING_NOISE = 1e-3


def read_map(path: Path) -> Stored:
    text = read_text(path, MOST_BYTES, "Name a NetCDF, GeoTIFF, ASCII grid or XYZ file; unzip an archive first.")
    header, end = _header(text)
    return _grid(path, header, text, end) if header.keys() & {"columns", "rows"} else _xyz(path)


def _in_memory(path: Path, x: Any, y: Any, values: NDArray[Any], *known: Any) -> Stored:
    return Stored(str(path), x, y, lambda rows, columns: values[rows, columns], *known)


def _header(text: str) -> tuple[dict[str, list[float]], int]:
    """ESRI writes the key first, and GeoClaw the value. Returns where the values start."""
    header, end = {}, 0
    for line in re.finditer(r".*\n", text[:8192]):
        words = line[0].lower().replace(",", ".").replace("=", " ").split()
        keys = [_KEYS[word] for word in words if word in _KEYS]
        numbers = [float(word) for word in words if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan", word)]
        if keys and numbers:
            header[keys[0]], end = numbers, line.end()
        elif numbers and len(numbers) == len(words) and header:
            break
    return header, end


def _grid(path: Path, header: dict[str, list[float]], text: str, end: int) -> Stored:
    sizes = header.get("cellsize") or [*header.get("dx", ()), *header.get("dy", ())]
    origins = [header.get(f"{axis} node") or header.get(f"{axis} corner") for axis in "xy"]
    if not (header.keys() >= {"columns", "rows"} and sizes and all(origins) and min(sizes) > 0):
        raise InputError(f"The header of {path} needs ncols, nrows, xllcorner, yllcorner and a positive cellsize.")
    columns, rows, times = (int(header.get(key, [1])[0]) for key in ("columns", "rows", "mt"))
    values = _numbers(path, text, end)
    if values.size != columns * rows * times or not values.size:
        raise InputError(f"{path} has {values.size:,} values, where its header promises {columns * rows * times:,}.")
    values = values.reshape(times, rows, columns)[-1]
    if "nodata" in header:  # the header may round a float32 marker otherwise than the rows do
        values[np.isclose(values, header["nodata"][0], rtol=1e-6, atol=0)] = np.nan
    x, y = (
        origin[0] + size * (np.arange(count) + 0.5 * (f"{axis} corner" in header))  # type: ignore[index]
        for axis, origin, size, count in zip("xy", origins, (sizes[0], sizes[-1]), (columns, rows), strict=True)
    )
    return _in_memory(path, x, y[::-1], values, _degrees_by_sidecar(path))


def _numbers(path: Path, text: str, end: int) -> NDArray[Any]:
    body = text[end:].replace("\u2212", "-")
    if "." not in body and re.search(r"\d,\d+[ \t]+-?\d", body[:65536]):
        body = body.replace(",", ".")
    rows = []
    for number, line in enumerate(body.split("\n"), text.count("\n", 0, end) + 1):
        try:
            rows.append(np.array(line.split(), float))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}. Below the header only numbers may stand.") from None
    return np.concatenate(rows)


def _degrees_by_sidecar(path: Path) -> bool | None:
    sidecar = path.with_suffix(".prj")
    start = sidecar.read_bytes().lstrip()[:4].upper() if sidecar.is_file() else b""
    return {b"GEOG": True, b"PROJ": False}.get(start)


def _xyz(path: Path) -> Stored:
    table = read_table(path)
    if table.values.shape[1] != 3:
        raise InputError(f"{path} has {table.values.shape[1]} columns. An XYZ table has three: x, y and the elevation.")
    names = table.names or ["x", "y", ""]
    order = [next((at for at, name in enumerate(names) if _COLUMNS[axis].match(name)), None) for axis in "xy"]
    at_x, at_y = (0, 1) if order[0] is None or order[1] is None else (order[0], order[1])
    at_z = 3 - at_x - at_y
    if (unplaced := ~np.isfinite(table.values[:, [at_x, at_y]]).all(axis=1)).any():
        raise InputError(f"{path}, line {table.lines[unplaced][0]}, lacks a coordinate. Mend the line.")
    (x, columns), (y, rows) = (_lattice(table.values[:, at]) for at in (at_x, at_y))
    if len(x) * len(y) > 20 * len(rows) or min(len(x), len(y)) < 2 or len(rows) < 2 * max(len(x), len(y)) - 2:
        raise InputError(
            f"The {len(rows):,} points of {path} do not lie on a grid: they have {len(x):,} different x and "
            f"{len(y):,} different y. Grid them first, as with gmt surface."
        )
    values = np.full((len(y), len(x)), np.nan)
    values[rows, columns] = heights = table.values[:, at_z]
    if (clash := (values[rows, columns] != heights) & np.isfinite(heights)).any():
        raise InputError(f"{path}, line {table.lines[clash][0]}: this point comes again with another value. Keep one.")
    scales = [units.factor(units.in_heading(names[at], "length") or "", "length") for at in (at_x, at_y)]
    degrees = True if re.match(r"lon|.*\(deg", names[at_x].lower()) else False if scales[0] else None
    unit = units.in_heading(names[at_z], "length")
    return _in_memory(path, x * (scales[0] or 1), y * (scales[1] or 1), values, degrees, unit, None, names[at_z])


def _lattice(places: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct places, to within round-off, and each point's index among them."""
    distinct, index = np.unique(places, return_inverse=True)
    gaps = np.diff(distinct)
    usual = np.quantile(gaps, 0.9, method="lower") if len(gaps) else 0.0
    noise = max(_SPACING_NOISE * usual, 1e-7 * abs(distinct).max())
    starts = np.concatenate([[True], gaps > noise])
    distinct, index = distinct[starts], (np.cumsum(starts) - 1)[index]
    return _with_gaps(distinct, index)


def _with_gaps(distinct: NDArray[Any], index: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Whole rows or columns that an even grid lacks, as where land was left out, are holes too."""
    gaps = np.diff(distinct)
    steps = gaps / np.median(gaps) if len(gaps) > 1 else np.ones(len(gaps))
    whole = np.round(steps).astype(int)
    whole[(gaps > 180) & (abs(distinct).max() <= 180)] = 0  # the rest of the globe, behind the date line
    if (
        not np.allclose(steps[whole > 0], whole[whole > 0], rtol=0.02)
        or (steps < 0.5).any()
        or whole.sum() > 20 * len(gaps)
    ):
        return distinct, index
    at = np.concatenate([[0], np.cumsum(np.maximum(whole, 1))])
    return np.interp(np.arange(at[-1] + 1), at, distinct), at[index]
