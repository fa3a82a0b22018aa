"""The keys of a run file."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from oceanhalo.readers.settings import Count, Positive, Table, Whole


def _date(value: Any) -> Any:
    if isinstance(value, str):
        return datetime.datetime.fromisoformat(value)
    return datetime.datetime.combine(value, datetime.time()) if type(value) is datetime.date else value


Real = Literal["float64", "float32"]


class InputFile(Table):
    """A table that names a file to read, from the run file's folder."""

    path: str


class AxisTable(Table):
    cells: Count | None = None
    bounds: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    faces: list[float] | None = None
    periodic: bool = False


class GridTable(Table):
    x: AxisTable
    y: AxisTable | None = None
    z: AxisTable | None = None


class Gaussian(Table):
    """offset + amplitude * exp(-r^2 / radius^2), with r taken along the axes that are given."""

    kind: Literal["gaussian"]
    amplitude: float
    radius: Positive
    x: float | None = None
    y: float | None = None
    z: float | None = None
    offset: float = 0.0


class FromFile(InputFile):
    kind: Literal["file"]
    variable: str | None = None
    frame: Whole = -1
    fill: float | None = None


def _kind(value: Any) -> Any:
    return value.get("kind") if isinstance(value, dict) else getattr(value, "kind", "number")


Values = Annotated[
    Annotated[float, Tag("number")] | Annotated[Gaussian, Tag("gaussian")] | Annotated[FromFile, Tag("file")],
    Discriminator(
        _kind, custom_error_type="kind", custom_error_message='give a number, or kind = "gaussian" or "file"'
    ),
]


class ShallowWaterTable(Table):
    kind: Literal["shallow-water"]
    bed: Values
    gravity: Positive = 9.81
    coriolis: float = 0.0
    beta: float = 0.0
    viscosity: Annotated[float, Field(ge=0)] = 0.0
    coasts: Literal["free-slip", "no-slip"] = "free-slip"
    sea_level: float = 0.0
    stepper: Literal["ab3", "rk3"] = "ab3"


class DiffusionTable(Table):
    kind: Literal["diffusion"]
    diffusivity: Values = 1.0
    stepper: Literal["euler", "ab3", "rk3"] = "euler"


class RunTable(Table):
    until: Annotated[float, Field(ge=0)]
    dt: Positive | None = None
    cfl: Positive = 1.0
    cfl_every: Count = 96
    dtype: Real = "float64"
    start_date: Annotated[datetime.datetime, BeforeValidator(_date)] | None = None


class OutputTable(Table):
    path: str
    every: Positive
    checkpoint_every: Positive | None = None
    fields: Annotated[list[str], Field(min_length=1)] | None = None
    mean: bool = False
    dtype: Real | None = None
    stride: Count = 1


class RunFile(Table):
    format_version: Count = 1
    grid: GridTable
    model: Annotated[ShallowWaterTable | DiffusionTable, Field(discriminator="kind")]
    initial: dict[str, Values] = Field(default_factory=dict)
    run: RunTable
    output: OutputTable | None = None
