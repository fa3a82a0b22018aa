"""The keys of a run file."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from oceanhalo.errors import InputError
from oceanhalo.readers.dates import as_date
from oceanhalo.readers.settings import Count, NotNegative, Positive, Table, Whole


def _date(value: Any) -> Any:
    try:
        date = as_date(value, "it")
    except InputError as error:  # the key and the value are named by the caller
        raise ValueError(str(error).removeprefix("it: ")) from None
    return datetime.datetime.combine(date, datetime.time()) if type(date) is datetime.date else date


def _number_or_table(value: Any) -> str:
    return "table" if isinstance(value, dict | Table) else "plain"


_PLAIN_OR_TABLE, _BY_KIND = Discriminator(_number_or_table), Discriminator("kind")
Real = Literal["float64", "float32"]
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Fill = float | Literal["nearest"] | None
Date = Annotated[datetime.datetime, BeforeValidator(_date)]
_Number = Annotated[float, Tag("plain")]


class InputFile(Table):
    """A table that names a file to read, from the run file's folder."""

    path: str


class AxisTable(Table):
    cells: Count | None = None
    bounds: Pair | None = None
    faces: list[float] | None = None
    periodic: bool = False


class GridTable(Table):
    """With no axes, the grid is that of the bed's map."""

    x: AxisTable | None = None
    y: AxisTable | None = None
    z: AxisTable | None = None
    radius: Positive | None = None
    spacing: Positive | None = None


class Gaussian(Table):
    """offset + amplitude * exp(-r^2 / radius^2), with r taken along the axes that are given."""

    kind: Literal["gaussian"]
    amplitude: float
    radius: Positive
    x: float | None = None
    y: float | None = None
    z: float | None = None
    offset: float = 0.0


class Cosine(Table):
    """offset + amplitude * cos(2 pi (position - crest) / wavelength)."""

    kind: Literal["cosine"]
    amplitude: float
    along: Literal["x", "y", "z"]
    wavelength: Positive
    crest: float = 0.0
    offset: float = 0.0


class FromFile(InputFile):
    kind: Literal["file"]
    variable: str | None = None
    frame: Whole = -1
    units: str | None = None
    fill: float | None = None


class BathymetryFile(InputFile):
    kind: Literal["bathymetry"]
    x: Pair | None = None
    y: Pair | None = None
    variable: str | None = None
    positive: Literal["up", "down"] | None = None
    units: str | None = None
    coordinates: Literal["degrees", "metres"] | None = None
    missing: float | None = None
    fill: Fill = None


class SeriesFile(InputFile):
    kind: Literal["series"]
    column: str | Count | None = None
    units: str | None = None
    time_units: str | None = None
    start_date: Date | None = None
    day_first: bool | None = None
    time_zone: str | None = None
    missing: float | None = None


class ForcingFile(InputFile):
    kind: Literal["forcing"]
    variable: str | None = None
    units: str | None = None
    fill: Fill = None


class DisplacementFile(InputFile):
    kind: Literal["displacement"]
    variable: str | None = None
    units: str | None = None


class OkadaTable(Table):
    kind: Literal["okada"]
    x: float
    y: float
    depth: NotNegative
    strike: float
    dip: float
    rake: float
    length: Positive
    width: Positive
    slip: float
    poisson: float = 0.25


class SpongeEdge(Table):
    kind: Literal["sponge"]
    cells: Count = 20


class SeriesEdge(SeriesFile):
    incoming: bool = False
    measured: bool = False


class TideEdge(Table):
    kind: Literal["tide"]
    constituents: dict[str, Pair]
    ramp: NotNegative = 0.0
    incoming: bool = False
    measured: bool = False


Values = Annotated[
    _Number | Annotated[Gaussian | Cosine | FromFile | BathymetryFile, _BY_KIND, Tag("table")], _PLAIN_OR_TABLE
]
Weather = Annotated[
    _Number | Annotated[Gaussian | Cosine | FromFile | SeriesFile | ForcingFile, _BY_KIND, Tag("table")],
    _PLAIN_OR_TABLE,
]
_EdgeName = Annotated[Literal["wall", "open", "sponge"], Tag("plain")]
Edge = Annotated[_EdgeName | Annotated[SpongeEdge | SeriesEdge | TideEdge, _BY_KIND, Tag("table")], _PLAIN_OR_TABLE]


class EdgesTable(Table):
    west: Edge | None = None
    east: Edge | None = None
    south: Edge | None = None
    north: Edge | None = None


class InflowTable(Table):
    x: float
    y: float | None = None
    rate: Annotated[_Number | Annotated[SeriesFile, Tag("table")], _PLAIN_OR_TABLE]


class SeaTable(Table):
    kind: str
    bed: Values
    gravity: Positive = 9.81
    coriolis: float | None = None
    beta: float = 0.0
    sea_level: float = 0.0
    drag: NotNegative = 0.0
    linear_drag: NotNegative = 0.0
    wind_stress: Annotated[list[Weather], Field(min_length=2, max_length=2)] | None = None
    pressure: Weather | None = None
    reference_pressure: float | None = None
    density: Positive = 1025.0
    edges: Annotated[_EdgeName | Annotated[EdgesTable, Tag("table")], _PLAIN_OR_TABLE] = "wall"
    inflows: list[InflowTable] = Field(default_factory=list)


class ShallowWaterTable(SeaTable):
    kind: Literal["shallow-water"]
    viscosity: NotNegative = 0.0
    biharmonic: NotNegative = 0.0
    coasts: Literal["free-slip", "no-slip"] = "free-slip"
    stepper: Literal["ab3", "rk3"] = "ab3"


class InundationTable(SeaTable):
    kind: Literal["inundation"]
    manning: Values = 0.0
    dry_depth: Positive = 1e-6


class DiffusionTable(Table):
    kind: Literal["diffusion"]
    diffusivity: Values = 1.0
    stepper: Literal["euler", "ab3", "rk3"] = "euler"


class NBodyKind(Table):
    """Such a file has a schema of its own. This is here to be suggested for a mistyped kind."""

    kind: Literal["nbody"]


class TrackTable(Table):
    arrival_height: Positive = 0.01
    wet_depth: NotNegative = 0.001


class RunTable(Table):
    until: NotNegative
    dt: Positive | None = None
    cfl: Positive = 1.0
    cfl_every: Count | None = None
    dtype: Real = "float64"
    start_date: Date | None = None


class OutputTable(Table):
    path: str
    every: Positive
    checkpoint_every: Positive | None = None
    fields: Annotated[list[str], Field(min_length=1)] | None = None
    mean: bool = False
    dtype: Real | None = None
    stride: Count = 1
    gauges: dict[str, list[float]] | None = None
    gauge_every: Positive | None = None


class RunFile(Table):
    format_version: Count = 1
    grid: GridTable = Field(default_factory=GridTable)
    model: Annotated[ShallowWaterTable | InundationTable | DiffusionTable | NBodyKind, _BY_KIND]
    initial: dict[str, Values] = Field(default_factory=dict)
    source: list[Annotated[OkadaTable | DisplacementFile, _BY_KIND]] = Field(default_factory=list)
    track: TrackTable | None = None
    run: RunTable
    output: OutputTable | None = None
