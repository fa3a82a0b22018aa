"""From a run file's tables to the arguments that a script would pass."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.diffusion.model import Diffusion
from oceanhalo.errors import InputError, one_of
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid
from oceanhalo.ocean import in_time
from oceanhalo.ocean.edges import Driven, Sponge
from oceanhalo.ocean.inflows import Inflow
from oceanhalo.ocean.inundation import Inundation
from oceanhalo.ocean.okada import Okada
from oceanhalo.ocean.shallow_water import ShallowWater
from oceanhalo.ocean.tide import Tide
from oceanhalo.readers.bathymetry import read_bathymetry, read_displacement
from oceanhalo.readers.forcing import read_forcing
from oceanhalo.readers.series import Series, read_series, require_start
from oceanhalo.readers.settings import Table
from oceanhalo.run import schema
from oceanhalo.run.schema import RunFile

MODELS: dict[str, Any] = {"shallow-water": ShallowWater, "inundation": Inundation, "diffusion": Diffusion}
_STAGGERS = {
    "shallow-water": {"eta": "", "u": "x", "v": "y"},
    "inundation": dict.fromkeys(("eta", "h", "u", "v"), ""),
    "diffusion": {"T": ""},
}
_PLAIN: dict[type, Any] = {
    schema.BathymetryFile: read_bathymetry,
    schema.DisplacementFile: read_displacement,
    schema.OkadaTable: Okada,
    schema.SpongeEdge: Sponge,
}
"""Tables whose keys are just the arguments of a function."""


def _keys(table: Table, *without: str) -> dict[str, Any]:
    return {name: value for name, value in table if name not in ("kind", *without)}


def grid_of(case: Any) -> Grid:
    table, bed = case.grid, getattr(case.model, "bed", None)
    given = {name: axis for name in "xyz" if (axis := getattr(table, name)) is not None}
    if not given and isinstance(bed, schema.BathymetryFile):
        grid = read_bathymetry(**_keys(bed)).grid(spacing=table.spacing)
        return grid if table.radius is None else Grid(x=grid.x, y=grid.y, radius=table.radius)
    if "x" not in given or table.spacing is not None:
        raise InputError(
            '[grid] takes x, and y and z if any. With a bed of kind "bathymetry" it may take just spacing.'
        )
    axes: dict[str, Any] = {}
    for name, axis in given.items():
        try:
            axes[name] = Axis(**_keys(axis))
        except InputError as error:
            raise InputError(f"grid.{name}: {error}") from None
    return Grid(**axes, radius=table.radius)


class Inputs(NamedTuple):
    """The files that it opens stay open until the stack ends."""

    case: RunFile
    grid: Grid
    stack: contextlib.ExitStack

    def options(self) -> dict[str, Any]:
        return {name: self._value(spec, name) for name, spec in _keys(self.case.model).items()}

    def start(self) -> dict[str, Any]:
        staggers = _STAGGERS[self.case.model.kind]
        names = [one_of("A key of [initial]", name, staggers) for name in self.case.initial]
        return {name: self._value(self.case.initial[name], name, staggers[name]) for name in names}

    def sources(self) -> list[Any]:
        if (self.case.source or self.case.track) and not isinstance(self.case.model, schema.SeaTable):
            raise InputError("[[source]] and [track] are for shallow-water and inundation. Leave them out.")
        return [self._value(spec, "source") for spec in self.case.source]

    def _value(self, spec: Any, name: str, stagger: str = "") -> Any:
        match spec:
            case list():
                return [self._value(each, name) for each in spec]
            case schema.Gaussian():
                return self._gaussian(spec, name)
            case schema.Cosine():
                axis, turn = one_of(f"The axis of {name}'s cosine", spec.along, self.grid.axes), 2 * np.pi
                return lambda **at: (
                    spec.offset + spec.amplitude * np.cos(turn * (at[axis] - spec.crest) / spec.wavelength)
                )
            case schema.FromFile():
                from oceanhalo.run import input_file  # xarray is slow to import

                return self.stack.enter_context(input_file.opened(spec, name, self.grid, stagger))
            case schema.ForcingFile():
                return read_forcing(**_keys(spec), start_date=self.case.run.start_date)
            case schema.EdgesTable():
                return {side: self._value(edge, side) for side, edge in spec if edge is not None}
            case schema.SeriesEdge():
                return Driven(self._series(spec), incoming=spec.incoming, measured=spec.measured)
            case schema.SeriesFile():
                return in_time.checked(name, self._series(spec), "flow" if name == "inflows" else "stress")
            case schema.TideEdge():
                return Driven(Tide(_constituents(spec), ramp=spec.ramp), incoming=spec.incoming, measured=spec.measured)
            case schema.InflowTable():
                return Inflow(x=spec.x, y=spec.y, rate=self._value(spec.rate, name))
        return _PLAIN[type(spec)](**_keys(spec)) if isinstance(spec, Table) else spec

    def _series(self, spec: schema.SeriesFile) -> Series:
        keys = _keys(spec, "incoming", "measured", "start_date")
        series = read_series(**keys, start_date=spec.start_date or self.case.run.start_date)
        require_start(series)
        return series

    def _gaussian(self, spec: schema.Gaussian, name: str) -> Any:
        given = {axis: at for axis in "xyz" if (at := getattr(spec, axis)) is not None}
        centre = {one_of(f"An axis of {name}'s gaussian", axis, self.grid.axes): at for axis, at in given.items()}
        if not centre:
            raise InputError(f"The gaussian for {name} has no centre. Give x, y or z.")

        def gaussian(**at: Any) -> Any:
            apart = {axis: at[axis] - middle for axis, middle in centre.items()}
            if self.grid.radius and "x" in apart:
                apart["x"] = (apart["x"] + 180) % 360 - 180
            return spec.offset + spec.amplitude * np.exp(-sum(each**2 for each in apart.values()) / spec.radius**2)

        return gaussian


def _constituents(spec: schema.TideEdge) -> dict[Any, Any]:
    """TOML's keys are text, a period too."""
    return {float(key) if key.replace(".", "", 1).isdecimal() else key: pair for key, pair in spec.constituents.items()}
