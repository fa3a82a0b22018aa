"""From a run file's tables to a Simulation, or to an estimate of what it would take."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.comm.communicator import Communicator
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import SLAB_ENTRIES
from oceanhalo.domain.values import source_of
from oceanhalo.errors import InputError, one_of
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.box import ZERO, Box
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.layout import make_layout
from oceanhalo.models.diffusion import Diffusion
from oceanhalo.models.model import Model
from oceanhalo.models.shallow_water import ShallowWater
from oceanhalo.run import run_file
from oceanhalo.run.output import Output
from oceanhalo.run.schedule import frame_times
from oceanhalo.run.schema import FromFile, Gaussian, RunFile
from oceanhalo.run.simulation import Simulation

_MODELS: dict[str, Any] = {"shallow-water": ShallowWater, "diffusion": Diffusion}
_STAGGERS = {"shallow-water": {"eta": "", "u": "x", "v": "y"}, "diffusion": {"T": ""}}


def grid_of(case: RunFile) -> Grid:
    axes: dict[str, Axis] = {}
    for name, table in case.grid:
        try:
            axes |= {name: Axis(**dict(table))} if table else {}
        except InputError as error:
            raise InputError(f"grid.{name}: {error}") from None
    return Grid(**axes)


def _values(spec: Any, name: str, grid: Grid, stagger: str, stack: contextlib.ExitStack) -> Any:
    if isinstance(spec, FromFile):
        from oceanhalo.run import input_file  # xarray is slow to import

        return stack.enter_context(input_file.opened(spec, name, grid, stagger))
    if not isinstance(spec, Gaussian):
        return spec
    centre = {
        one_of(f"An axis of {name}'s gaussian", a, grid.axes): at for a in "xyz" if (at := getattr(spec, a)) is not None
    }
    if not centre:
        raise InputError(f"The gaussian for {name} has no centre. Give x, y or z.")
    return lambda **at: (
        spec.offset + spec.amplitude * np.exp(-sum((at[a] - c) ** 2 for a, c in centre.items()) / spec.radius**2)
    )


def _inputs(case: RunFile, grid: Grid, stack: contextlib.ExitStack) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's options, and its start."""
    staggers = _STAGGERS[case.model.kind]
    options = {name: _values(spec, name, grid, "", stack) for name, spec in case.model if name != "kind"}
    names = [one_of("A key of [initial]", name, staggers) for name in case.initial]
    return options, {name: _values(case.initial[name], name, grid, staggers[name], stack) for name in names}


def simulation(
    case: RunFile, folder: Path, domain: Domain, resume: bool, overwrite: bool, walltime: float | None
) -> Simulation:
    """Collective."""
    output = None
    if case.output is not None:
        settings: dict[str, Any] = dict(case.output) | {"path": folder / Path(case.output.path).expanduser()}
        output = Output(**settings, resume=resume, overwrite=overwrite, start_date=case.run.start_date)
        if str(Path(output.path).resolve()) in (table.path for table in run_file.input_files(case)):
            raise InputError(f"output.path is {output.path}, which the run also reads. Write to another file.")
    elif resume or walltime:
        raise InputError("With no [output] table there is no checkpoint to stop at or resume from. Add one.")
    with contextlib.ExitStack() as stack:
        with domain._context.comm.together("opening the input files"):
            options, start = _inputs(case, domain.grid, stack)
        model: Model = _MODELS[case.model.kind](domain, **options)
        model.set(**start)
    made = Simulation(
        model, dt=case.run.dt, cfl=case.run.cfl, cfl_every=case.run.cfl_every, output=output, walltime=walltime
    )
    made._run_file = (run_file.fixed_keys(case), run_file.resolved_text(case))
    return made


def estimate(case: RunFile, ranks: int, layout: str | None) -> dict[str, Any]:
    """Without making the fields. The step is that of a small model with the finest cells and the fastest waves."""
    grid, itemsize = grid_of(case), np.dtype(case.run.dtype).itemsize
    tiles = make_layout(grid, ranks, layout)
    small = Grid(**{n: Axis(2, bounds=(0, 2 * a.widths.min()), periodic=a.periodic) for n, a in grid.axes.items()})
    domain = Domain(small, device="cpu", comm=Communicator())
    with contextlib.ExitStack() as stack:
        options, _ = _inputs(case, grid, stack)
        varying = [name for name, spec in case.model if isinstance(spec, Gaussian | FromFile)]
        for name in varying:
            options[name] = _extreme(grid, domain, options[name], min if name == "bed" else max)
    model: Model = _MODELS[case.model.kind](domain, **options)
    dt = case.run.dt or case.run.cfl * (model.stable_step() or math.nan)
    written = [] if case.output is None else case.output.fields or list(model._fields)
    for name in written:
        one_of("An output field", name, [*domain.fields, *model._derived, *varying, *["wet"] * ("bed" in varying)])
    arrays = len(model.state) + len(model._fields) + len(varying) + ("bed" in varying)
    frames = frame_bytes = 0
    if case.output is not None:
        arrays += case.output.mean * len(written)
        frames = 1 + len(frame_times(0, case.run.until, case.output.every))
        cells = math.prod(-(-length // case.output.stride) for length in grid.shape)
        frame_bytes = len(written) * cells * np.dtype(case.output.dtype or case.run.dtype).itemsize
    largest = [-(-cells // count) for cells, count in zip(grid._cells, tiles.counts, strict=True)]
    return {
        "layout": grid._text(tiles.counts),
        "tile": grid._text(tuple(largest)),
        "bytes_per_rank": arrays * math.prod(largest) * itemsize,
        "dt": dt,
        "steps": math.ceil(case.run.until / dt),
        "frames": frames,
        "output_bytes": frames * frame_bytes,
        "checkpoint_bytes": bool(frames) * len(model.state) * grid.cells * itemsize,
    }


def _extreme(grid: Grid, domain: Domain, values: Any, pick: Any) -> float:
    source = source_of(grid, domain._catalogue.kind("values", "", None, None, constant=True), values)
    return float(pick(pick(each.min(), each.max()) for each in map(source, Box(ZERO, grid._cells).slabs(SLAB_ENTRIES))))
