"""What the NetCDF files of a tidal atlas hold, and where: the layouts of TPXO, FES, EOT, GOT and HAMTIDE."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.grid.axis import Floats
from oceanhalo.readers import netcdf, units
from oceanhalo.readers.samples import runs_of
from oceanhalo.readers.stored import BLANK

_PAIRS = {
    "level": "amplitude phase, amp phase, amp pha, ha hp, Ha Hg, AMPL PHAS, h_amplitude h_phase, hRe hIm",
    "u": "ua up, Ua Ug, UAMP UPHA, u_amplitude u_phase, u_amp u_phase, uRe uIm, URe UIm",
    "v": "va vp, Va Vg, VAMP VPHA, v_amplitude v_phase, v_amp v_phase, vRe vIm, VRe VIm",
}
"""The names of an amplitude and its phase, or of TPXO's real and imaginary parts. The first pair in a file is read.

Other makers' imaginary parts are not read, since no attribute says which sign they have.
"""
_CURRENTS = [pair.split()[0] for quantity in "uv" for pair in _PAIRS[quantity].split(", ")]
_NODES = {"level": "z", "u": "u", "v": "v"}
"""TPXO's letter for the nodes of each quantity, as in lon_z, and in hu for their depth."""
_NAME_VARIABLES = ("con", "constituent", "constituents")
_AXES = {"lon": re.compile(r"lon|longitude|x", re.IGNORECASE), "lat": re.compile(r"lat|latitude|y", re.IGNORECASE)}
_WORD = re.compile(r"[^\W_]+")
_LIKE_A_CONSTITUENT = re.compile(r"\d?[a-z]{1,6}\d|m[a-z]?[fm]|m[a-z]+m|s?sa", re.IGNORECASE)

KnownName = Callable[[str], str | None]
Datasets = Mapping[Path, Any]


class Nodes(NamedTuple):
    """A variable's grid of longitudes and latitudes."""

    lon: Floats
    lat: Floats
    dimensions: tuple[str, str]
    """Those along which the latitude and the longitude vary."""

    def is_like(self, other: "Nodes") -> bool:
        pairs = ((self.lon, other.lon), (self.lat, other.lat))
        return all(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-4) for a, b in pairs)


class Variable(NamedTuple):
    path: Path
    name: str
    fixed: dict[str, int]
    """The entry along each other dimension, such as the constituents'."""
    nodes: Nodes
    scale: float

    def read(self, datasets: Datasets, rows: NDArray[Any], columns: NDArray[Any]) -> Floats:
        """In SI or radians, with NaN for holes. Rows and columns may come in any order, as across the file's seam."""
        array, (along_lat, along_lon) = datasets[self.path][self.name], self.nodes.dimensions
        stored, order = np.unique(columns, return_inverse=True)
        window = self.fixed | {along_lat: slice(rows.min(), rows.max() + 1)}
        try:
            parts = [
                array.isel(window | {along_lon: run}).load().transpose(along_lat, along_lon) for run in runs_of(stored)
            ]
        except (OSError, RuntimeError) as error:
            raise InputError(f"{self.name} in {self.path} is damaged ({error}). Download it again.") from error
        values = np.hstack([part.values for part in parts]).astype(float)[rows - rows.min()][:, order]
        return np.where(abs(values) < BLANK / 100, values * self.scale, np.nan)


class Layer(NamedTuple):
    """One constituent of the level, or of a velocity."""

    quantity: str
    constituent: str
    parts: tuple[Variable, Variable]
    is_transport: bool
    depth: Variable | None = None

    @property
    def nodes(self) -> Nodes:
        return self.parts[0].nodes

    def read(self, datasets: Datasets, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.complex128]:
        """amplitude * exp(-i phase), in m or m/s."""
        first, second = (part.read(datasets, rows, columns) for part in self.parts)
        name = self.parts[0].name
        values = first + 1j * second if name.endswith("Re") else first * np.exp(-1j * second)
        if self.constituent == "S1" and (name.endswith("Re") or name in ("ha", "ua", "va")):
            values = values * -1j  # TPXO's argument of S1 is a quarter turn behind the usual one
        if self.depth is not None:
            depth = self.depth.read(datasets, rows, columns)
            values = values * (1 / np.where(depth > 0, depth, np.nan))
        return np.asarray(values)


def find_layers(
    paths: Sequence[Path], quantities: Sequence[str], known_name: KnownName, unit: str | None
) -> list[Layer]:
    """A constituent that `known_name` does not know keeps the file's name for it. `unit` overrules the level's."""
    layers: list[Layer] = []
    depths: list[tuple[str, Variable]] = []
    for path in paths:
        with netcdf.dataset(path) as data:
            found = [each for quantity in quantities for each in _layers(path, data, quantity, known_name, unit)]
            own_depths = [(quantity, _depth(path, data, quantity)) for quantity in "uv" if f"h{quantity}" in data]
            if not (found or own_depths or any(name in data for name in _CURRENTS)):
                raise InputError(
                    f"{path} has no tidal amplitudes among {', '.join(map(str, data.data_vars))}. Name them amplitude "
                    "and phase, or hRe and hIm as in TPXO, whose phase is atan2(-hIm, hRe)."
                )
        layers, depths = layers + found, depths + own_depths
    return [_with_depth(layer, depths) for layer in layers]


def _layers(path: Path, data: Any, quantity: str, known_name: KnownName, unit: str | None) -> list[Layer]:
    pairs = [pair.split() for pair in _PAIRS[quantity].split(", ")]
    for pair in (pair for pair in pairs if all(name in data for name in pair)):
        return _layers_of(path, data, quantity, pair, _constituents(path, data, data[pair[0]], known_name), unit)
    layers = []  # each constituent may have variables of its own, as M2_amplitude and M2_phase
    for name, _, rest in (str(each).partition("_") for each in data.data_vars):
        for pair in ([f"{name}_{part}" for part in pair] for pair in pairs if pair[0] == rest):
            if pair[1] in data and (known := known_name(name)):
                layers += _layers_of(path, data, quantity, pair, {known: {}}, unit)
    return layers


def _layers_of(
    path: Path, data: Any, quantity: str, pair: list[str], entries: Mapping[str, dict[str, int]], unit: str | None
) -> list[Layer]:
    array, label = data[pair[0]], f"{pair[0]} in {path}"
    nodes = _nodes(data, array, quantity, label)
    scale, is_transport = _scale(quantity, (unit if quantity == "level" else None) or array.attrs.get("units"), label)
    is_radians = str(data[pair[1]].attrs.get("units", "")).lower().startswith("rad")
    scales = (scale, scale if pair[0].endswith("Re") else 1.0 if is_radians else np.pi / 180)
    layers = []
    for constituent, entry in entries.items():
        fixed = _single_entries(array, nodes) | entry
        if extra := set(array.dims) - {*nodes.dimensions, *fixed}:
            raise InputError(
                f"{label} also varies along {', '.join(extra)}. If those are its constituents, put their names in a "
                "variable called constituent."
            )
        first, second = (Variable(path, name, fixed, nodes, each) for name, each in zip(pair, scales, strict=True))
        layers.append(Layer(quantity, constituent, (first, second), is_transport))
    return layers


def _single_entries(array: Any, nodes: Nodes) -> dict[str, int]:
    return {name: 0 for name, length in array.sizes.items() if length == 1 and name not in nodes.dimensions}


def _scale(quantity: str, unit: Any, label: str) -> tuple[float, bool]:
    """The factor to SI, and whether it is a transport, which has a diffusivity's unit."""
    if quantity == "level":
        if not unit:
            raise InputError(f'{label} states no unit, and atlases differ. Give units="m", "cm" or "mm".')
        return units.to_si(str(unit), label, "units", "length"), False
    if (scale := units.factor(str(unit), "speed", "diffusivity")) is None:
        raise InputError(f"{label} is in {unit!r}, which is no velocity or transport. Mend it, or give currents=False.")
    return scale, units.kind_of(str(unit)) != "speed"


def _constituents(path: Path, data: Any, array: Any, known_name: KnownName) -> dict[str, dict[str, int]]:
    """Each one's entry in the array. The names are in a variable, in an attribute, or else in the file's name."""
    for listed in (data[name] for name in _NAME_VARIABLES if name in data.variables and data[name].dtype.kind in "SUO"):
        along, texts = [name for name in listed.dims if name in array.dims], listed.values.astype(str)
        names = ["".join(np.ravel(each)).strip().upper() for each in (texts if along else [texts])]
        return {known_name(name) or name: dict.fromkeys(along, at) for at, name in enumerate(names)}
    stated = [str(value) for key, value in data.attrs.items() if key.lower() == "constituent"]
    words = _WORD.findall(stated[0] if stated else path.stem)
    names = list(dict.fromkeys(filter(None, map(known_name, words))))
    names = names or [word.upper() for word in words[:1] if _LIKE_A_CONSTITUENT.fullmatch(word)]
    if len(names) != 1:
        raise InputError(
            f"{path} does not say which constituent it holds. Put one in its name, as in m2.nc, or list their names in "
            "a variable called constituent."
        )
    return {names[0]: {}}


def _nodes(data: Any, array: Any, quantity: str, label: str) -> Nodes:
    (lon, along_lon), (lat, along_lat) = (_line(data, array, axis, _NODES[quantity], label) for axis in _AXES)
    if along_lon == along_lat or not (abs(lat).max() <= 90.001 and abs(lon).max() <= 720):
        raise InputError(f"{label} is on no grid of longitudes and latitudes. Regrid it to one.")
    return Nodes(lon, lat, (along_lat, along_lon))


def _line(data: Any, array: Any, axis: str, letter: str, label: str) -> tuple[Floats, str]:
    """A coordinate and its dimension. TPXO repeats it in every row or column of an array."""
    names = [f"{axis}_{letter}", *filter(_AXES[axis].fullmatch, map(str, data.variables))]
    for line in (data[name] for name in names if name in data.variables):
        for along in line.dims if set(line.dims) <= set(array.dims) else ():
            others = {name: line.sizes[name] for name in line.dims if name != along}
            first, *more = (
                np.asarray(line.isel({name: int(share * (length - 1)) for name, length in others.items()}), float)
                for share in (0, 0.5, 1)
            )
            if np.ptp(first) > 0 and all(np.allclose(first, each, rtol=0, atol=1e-4) for each in more):
                return first, along
    raise InputError(
        f"{label} has no coordinate {axis} that varies along one dimension alone. Name its axes lon and lat, or regrid "
        "a curvilinear or polar atlas."
    )


def _depth(path: Path, data: Any, quantity: str) -> Variable:
    array, label = data[f"h{quantity}"], f"h{quantity} in {path}"
    nodes, scale = _nodes(data, array, quantity, label), units.factor(str(array.attrs.get("units", "m")), "length")
    return Variable(path, str(array.name), _single_entries(array, nodes), nodes, scale or 1.0)


def _with_depth(layer: Layer, depths: Sequence[tuple[str, Variable]]) -> Layer:
    fitting = (each for quantity, each in depths if quantity == layer.quantity and each.nodes.is_like(layer.nodes))
    return layer._replace(depth=next(fitting, None)) if layer.is_transport else layer
