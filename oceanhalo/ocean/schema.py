"""The tables of a run file for shallow water and inundation."""

from typing import Annotated, Literal

from pydantic import Field, Tag

from oceanhalo.readers.settings import Count, NotNegative, Positive, Table
from oceanhalo.run.schema import (
    BY_KIND,
    PLAIN_OR_TABLE,
    Cosine,
    ForcingFile,
    FromFile,
    Gaussian,
    InputFile,
    Number,
    Pair,
    RunFile,
    SeriesFile,
    Values,
)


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


Weather = Annotated[
    Number | Annotated[Gaussian | Cosine | FromFile | SeriesFile | ForcingFile, BY_KIND, Tag("table")],
    PLAIN_OR_TABLE,
]


_EdgeName = Annotated[Literal["wall", "open", "sponge"], Tag("plain")]


Edge = Annotated[_EdgeName | Annotated[SpongeEdge | SeriesEdge | TideEdge, BY_KIND, Tag("table")], PLAIN_OR_TABLE]


class EdgesTable(Table):
    west: Edge | None = None
    east: Edge | None = None
    south: Edge | None = None
    north: Edge | None = None


class InflowTable(Table):
    x: float
    y: float | None = None
    rate: Annotated[Number | Annotated[SeriesFile, Tag("table")], PLAIN_OR_TABLE]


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
    edges: Annotated[_EdgeName | Annotated[EdgesTable, Tag("table")], PLAIN_OR_TABLE] = "wall"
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


class TrackTable(Table):
    arrival_height: Positive = 0.01
    wet_depth: NotNegative = 0.001


class SeaRunFile(RunFile):
    source: list[Annotated[OkadaTable | DisplacementFile, BY_KIND]] = Field(default_factory=list)
    track: TrackTable | None = None


class ShallowWaterRunFile(SeaRunFile):
    model: ShallowWaterTable


class InundationRunFile(SeaRunFile):
    model: InundationTable
