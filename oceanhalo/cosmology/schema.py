"""The keys of a run file for the N-body model."""

from typing import Annotated, Literal

from pydantic import Field

from oceanhalo.readers.settings import Count, NotNegative, Positive, Table, Whole
from oceanhalo.run.schema import FromFile, GridTable, InputFile, Real

Redshift = Annotated[float, Field(gt=-1)]
OneOrTwo = Annotated[Whole, Field(ge=1, le=2)]


class NBodyTable(Table):
    kind: Literal["nbody"]
    gradient: Literal["fd4", "spectral"] = "fd4"
    mesh: OneOrTwo = 1


class CosmologyTable(Table):
    omega_m: Positive
    omega_b: NotNegative
    h: Positive
    n_s: float | None = None
    sigma8: Positive | None = None
    spectrum: InputFile | None = None


class StartTable(Table):
    redshift: Redshift = 9.0
    seed: Annotated[Whole, Field(ge=0)] | None = None
    delta: FromFile | None = None
    order: OneOrTwo = 2
    fixed_amplitude: bool = False


class StepsTable(Table):
    steps: Count
    redshift: Redshift = 0.0
    dtype: Real = "float64"


class SnapshotsTable(Table):
    path: str
    redshifts: list[Redshift] | None = None
    checkpoint_every: Count | None = None


class NBodyRunFile(Table):
    format_version: Count = 1
    grid: GridTable
    model: NBodyTable
    cosmology: CosmologyTable
    initial: StartTable
    run: StepsTable
    output: SnapshotsTable | None = None
