"""The coordinate system of a variable in NetCDF, by the CF conventions and the habits of GDAL, rioxarray and ArcGIS."""

import functools
import json
import re
from typing import Any

import numpy as np

from oceanhalo.readers.systems import System, describe, parse

_WKT = ("crs_wkt", "spatial_ref", "esri_pe_string")
_SHORT = ("epsg_code", "proj4", "proj4text", "proj4_string", "crs")
"""These come after CF's own parameters."""


def system_of(data: Any, array: Any, x: str, length: float) -> tuple[System | None, str | None]:
    """The system, or else what stands for one and cannot be read. `length` is the unit of `x`, in metres."""
    named = _mapping_name(array, x)
    holders = [data.variables[name] for name in (named, "spatial_ref", "crs") if name in data.variables]
    stated = None
    for attributes in (each.attrs for each in (*holders, array, data)):
        for key in (key for key in (*_WKT, "grid_mapping_name", *_SHORT) if key in attributes):
            if key == "grid_mapping_name":
                system = _from_parameters(json.dumps(attributes, default=lambda v: np.asarray(v).tolist()), length)
            else:
                system = parse(re.sub(r"^(?=\d+$)", "EPSG:", str(attributes[key])))
            if system:
                return system, None
            stated = stated or f"{key} = {str(attributes[key])[:60]!r}"
    return None, stated


def _mapping_name(array: Any, x: str) -> str:
    """The attribute is a name, or several with their coordinates, as in "osgb: x y wgs84: lat lon"."""
    text = str(array.attrs.get("grid_mapping", "")).strip()
    listed = re.findall(r"(\S+):([^:]*?)(?=\S+:|$)", text)
    return next((name for name, coordinates in listed if x in coordinates.split()), text)


@functools.lru_cache(maxsize=16)
def _from_parameters(attributes: str, length: float) -> System | None:
    """They come as JSON so that they can be remembered: pyproj may take a third of a second over them."""
    import pyproj

    # Given the name of a vertical datum, pyproj would make up a unit for it.
    parameters = {key: value for key, value in json.loads(attributes).items() if key not in _WKT}
    parameters.pop("geopotential_datum_name", None)
    try:
        for key in parameters.keys() & {"false_easting", "false_northing"}:
            parameters[key] = float(parameters[key]) * length  # CF has them in the coordinates' unit
        return describe(pyproj.CRS.from_cf(parameters))
    except (pyproj.exceptions.ProjError, KeyError, ValueError, TypeError):
        return None
