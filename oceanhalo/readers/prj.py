"""The coordinate system in the .prj file beside a map."""

import math
import re
from pathlib import Path

from oceanhalo.errors import InputError
from oceanhalo.notices import warn_once
from oceanhalo.readers.coordinate_systems import System, parse_system
from oceanhalo.readers.text import decoded, read_start
from oceanhalo.readers.units import SURVEY_FOOT

_MOST_BYTES = 2**20
_LENGTHS = {"METERS": 1.0, "METER": 1.0, "METRES": 1.0, "FEET": SURVEY_FOOT}
_ANGLES = {"DD": 1.0, "DEGREES": 1.0, "DM": 1 / 60, "DS": 1 / 3600, "RADIANS": math.degrees(1)}
_ELLIPSOIDS = {"SPHERE": "+R=6370997", "CLARKE1866": "+ellps=clrk66", "NAD27": "+ellps=clrk66"}
_PROJECTIONS = {
    "ALBERS": ("aea", "lat_1 lat_2 lon_0 lat_0 x_0 y_0"),
    "LAMBERT": ("lcc", "lat_1 lat_2 lon_0 lat_0 x_0 y_0"),
    "LAMBERT_AZIMUTHAL": ("laea", "lon_0 lat_0 x_0 y_0"),
    "MERCATOR": ("merc", "lon_0 lat_ts x_0 y_0"),
    "POLAR": ("stere", "lon_0 lat_ts x_0 y_0"),
    "TRANSVERSE": ("tmerc", "k lon_0 lat_0 x_0 y_0"),
}
"""ArcInfo's names, with PROJ's for each and for its parameters."""
_TRUE_BY_DESIGN = ("STATEPLANE", "GREATBRITAIN_GRID")
"""Projections that are designed to be true to scale in their zones, so need no warning."""
_PROJECTION_LINE = re.compile(r"^\s*projection[ \t]+\w", re.IGNORECASE | re.MULTILINE)
_KEY_AND_VALUE = re.compile(r"^\s*(\w+)[ \t]+(\S+)", re.MULTILINE)
_COMMENT = re.compile(r"/\*.*")
_FEET = re.compile("foot|feet", re.IGNORECASE)
_UNSIGNED_NUMBER = re.compile(r"\d+\.?\d*")


def system_beside(path: Path) -> System | None:
    names = (path.with_suffix(".prj"), path.with_suffix(".PRJ"), path.with_name(f"{path.name}.prj"))
    sidecar = next((name for name in names if name.is_file() and name != path), None)
    if sidecar is None:
        return None
    try:
        text = decoded(read_start(sidecar, _MOST_BYTES)).replace("\0", "").strip()  # some programs end it with a NUL
    except InputError:
        text = ""
    keywords = _PROJECTION_LINE.search(text)
    if system := _from_keywords(sidecar, text.upper()) if keywords else parse_system(text):
        return system
    if _FEET.search(text):
        raise InputError(f"{sidecar} speaks of feet, but cannot be read as a coordinate system. Mend or remove it.")
    warn_once(f"{sidecar} cannot be read as a coordinate system, so the units and the scale of the map are not checked")
    return System(sidecar.name, None if keywords else {"GEOG": True, "PROJ": False}.get(text[:4].upper()))


def _from_keywords(sidecar: Path, text: str) -> System | None:
    """ArcInfo's form, which PROJ does not read: lines of a key and a value, and then parameters, one to a line."""
    head, _, tail = _COMMENT.sub("", text).partition("PARAMETERS")
    keys = dict(_KEY_AND_VALUE.findall(head))
    kind, heights = keys.get("PROJECTION", ""), _length(keys.get("ZUNITS", "NO"))
    name = f"{kind} {keys.get('ZONE', keys.get('FIPSZONE', ''))}".strip()
    if kind == "GEOGRAPHIC":
        angle = _ANGLES.get(keys.get("UNITS", "DD"))
        return System(name, True, angle, heights) if angle else None
    if (length := _length(keys.get("UNITS", "METERS"))) is None:
        return None
    try:
        parameters = [_parameter(line) for line in tail.split("\n") if line.strip()]
        system = parse_system(_proj_string(keys, parameters, length))
    except (KeyError, ValueError, IndexError):
        system = None
    if system is None and kind not in _TRUE_BY_DESIGN:
        warn_once(f"{sidecar} names the projection {kind}, whose scale cannot be checked. Save the .prj as WKT")
    return System(name, False, length, heights, projection=system.projection if system else None)


def _proj_string(keys: dict[str, str], values: list[float], length: float) -> str:
    if keys["PROJECTION"] == "UTM":
        zone = abs(int(keys["ZONE"])) if "ZONE" in keys else (values[0] + 180) // 6 + 1
        method, given = "tmerc", {"k": 0.9996, "lon_0": 6 * zone - 183, "x_0": 5e5, "y_0": 0.0}
    else:
        method, names = _PROJECTIONS[keys["PROJECTION"]]
        given = dict(zip(names.split(), values[-len(names.split()) :], strict=True))  # a radius may come first
    if method == "stere":
        given["lat_0"] = math.copysign(90, given["lat_ts"])
    for axis in "xy":
        given[f"{axis}_0"] += float(keys.get(f"{axis.upper()}SHIFT", 0)) * length
    ellipsoid = _ELLIPSOIDS.get(keys.get("SPHEROID", keys.get("DATUM", "")), "+ellps=WGS84")
    parameters = " ".join(f"+{key}={value}" for key, value in given.items())
    return f"+proj={method} {ellipsoid} +to_meter={length} {parameters}"


def _length(unit: str) -> float | None:
    """A unit's length in metres. A number in its place says how many of it make a metre."""
    return 1 / float(unit) if _UNSIGNED_NUMBER.fullmatch(unit) and float(unit) else _LENGTHS.get(unit)


def _parameter(line: str) -> float:
    """A number, or degrees, minutes and seconds."""
    size = sum(abs(float(part)) / 60**at for at, part in enumerate(line.split()))
    return -size if "-" in line else size
