"""A run file's nests, each as a run file of its own."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oceanhalo.errors import InputError, suggest
from oceanhalo.grid.grid import Grid
from oceanhalo.ocean import lattice, schema
from oceanhalo.ocean.forcing_tables import InflowTable
from oceanhalo.ocean.parent_files import ParentFile
from oceanhalo.run import run_file
from oceanhalo.run.inputs import grid_of
from oceanhalo.run.schema import Formula


class NestCase(NamedTuple):
    name: str
    parent: str | None
    """The nest that it lies in, or None for the run's own model."""
    case: schema.SeaRunFile
    grid: Grid


@contextlib.contextmanager
def about(name: str | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if name is None:
            raise
        raise InputError(f"In the nest {name}: {error}") from None


def all_of(case: schema.SeaRunFile, grid: Grid) -> list[NestCase]:
    """All the nests of a run file, each after its parent."""
    found: dict[str | None, NestCase] = {None: NestCase("", None, case, grid)}
    for name, table in case.nests.items():
        with about(name):
            if table.parent not in found:
                earlier = [each for each in found if each]
                raise InputError(
                    f"its parent {table.parent!r} is no nest above it in the file. Leave parent out for the outermost "
                    f"model. {suggest(table.parent, earlier) if earlier else ''}".rstrip()
                )
            found[name] = _nest(name, table, found[table.parent])
    return list(found.values())[1:]


def _nest(name: str, table: schema.NestTable, parent: NestCase) -> NestCase:
    """One nest's run file. It has no start and no sources, since it takes those from its parent."""
    outer, grid_table = parent.case, table.grid
    if grid_table.x is not None and grid_table.radius is None and grid_table.crs is None:
        grid_table = grid_table.model_copy(update={"radius": parent.grid.radius, "crs": parent.grid.crs})
    case = schema.InundationRunFile.model_construct(
        grid=grid_table,
        model=table.model,
        track=outer.track,
        tracers=outer.tracers,
        run=outer.run.model_copy(update={"dt": None}),
        output=table.output,
    )
    lattice.require_within(parent.grid, grid := grid_of(case))
    if lattice.differ_in_system(grid, parent.grid):
        _refuse_shared_formulas(case, outer)
    inflows = [*filter(None, (_within(each, parent.grid, grid) for each in outer.model.inflows)), *table.model.inflows]
    case.model = table.model.model_copy(update={"inflows": inflows})
    return NestCase(name, table.parent, case, grid)


def _refuse_shared_formulas(case: schema.SeaRunFile, parent: schema.SeaRunFile) -> None:
    shared = {f"model.{key}": value for key, value in case.model if value == getattr(parent.model, key, None)}
    for key, value in (shared | {"tracers": case.tracers}).items():
        if any(isinstance(each, Formula) for each in run_file.tables_in(value)):
            raise InputError(
                f"its {key} is a formula in its parent's coordinates, which are not its own. Give it a map or a number."
            )


def _within(inflow: InflowTable, parent: Grid, nest: Grid) -> InflowTable | None:
    """A parent's inflow in the nest's coordinates, if it lies there."""
    x, y = lattice.coordinates_in(nest, parent, np.array([inflow.x]), np.array([inflow.y or 0.0]))
    at = {"x": float(x[0]), "y": float(y[0])}
    if not all(axis.bounds[0] <= at[name] <= axis.bounds[1] for name, axis in nest.axes.items()):
        return None
    return inflow.model_copy(update={name: at[name] for name in nest.axes})


def require_file_fits(path: Path, grid: Grid, until: float) -> None:
    """What a nest of this output would refuse, found without making it."""
    file = ParentFile(path)
    lattice.require_within(file.grid, grid)
    if file.times[-1] < until:
        raise InputError(f"{path} ends at {file.times[-1]:g} s, before the run's {until:g} s. Run the parent further.")
