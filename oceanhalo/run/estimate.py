"""What a run file would take, for --dry-run."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from oceanhalo.comm.communicator import Communicator
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import SLAB_ENTRIES
from oceanhalo.domain.values import source_of
from oceanhalo.errors import one_of
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.box import ZERO, Box, strided_shape
from oceanhalo.grid.grid import Grid, cell_counts, index_text
from oceanhalo.grid.layout import make_layout
from oceanhalo.grid.metrics import finest
from oceanhalo.models.arguments import warn_of_misses
from oceanhalo.ocean.edges import series_of, sides_of
from oceanhalo.ocean.inflows import cell_of
from oceanhalo.ocean.surroundings import check_beta
from oceanhalo.readers.forcing import Forcing
from oceanhalo.readers.series import Series, require_covered
from oceanhalo.run.case import output_of
from oceanhalo.run.gauges import points_of
from oceanhalo.run.inputs import MODELS, Inputs, grid_of
from oceanhalo.run.schedule import frame_times
from oceanhalo.run.schema import RunFile


def estimate(case: RunFile, ranks: int, layout: str | None) -> dict[str, Any]:
    """Without making the fields. The step is that of a small model with the finest cells and the fastest waves."""
    grid, itemsize = grid_of(case), np.dtype(case.run.dtype).itemsize
    tiles, output = make_layout(grid, ranks, layout), output_of(case, Path(), False, False)
    model, maps = _small_model(case, grid)
    dt = case.run.dt or case.run.cfl * model.stable_step()
    changing = sum(not field.constant for field in model.domain.fields.values())
    arrays, frames, frame_bytes = changing + len(model._fields) + len(maps), 0, 0
    if output is not None:
        points_of(grid, output.gauges or {})
        written = output._fields_of(model)
        for name in written:
            one_of("An output field", name, [*model.domain.fields, *model._derived, *maps])
        arrays += output.mean * len(written)
        frames = 1 + len(frame_times(0, case.run.until, output.every))
        cells = math.prod(strided_shape(cell_counts(grid), output.stride))
        frame_bytes = len(written) * cells * np.dtype(output.dtype or case.run.dtype).itemsize
    largest = [-(-cells // count) for cells, count in zip(cell_counts(grid), tiles.counts, strict=True)]
    return {
        "layout": index_text(grid, tiles.counts),
        "tile": index_text(grid, tuple(largest)),
        "bytes_per_rank": arrays * math.prod(largest) * itemsize,
        "dt": dt,
        "steps": math.ceil(case.run.until / dt),
        "frames": frames,
        "output_bytes": frames * frame_bytes,
        "checkpoint_bytes": bool(frames) * changing * grid.cells * itemsize,
    }


def _small_model(case: RunFile, grid: Grid) -> tuple[Any, list[str]]:
    """And the constant fields that the real one has. All the inputs are read on the way, and so checked."""
    widths = finest(grid)
    small: dict[str, Any] = {n: Axis(4, bounds=(0, 4 * widths[n]), periodic=a.periodic) for n, a in grid.axes.items()}
    domain = Domain(Grid(**small), device="cpu", comm=Communicator())
    kind = domain._catalogue.kind("values", "", None, None, constant=True)

    def extreme(values: Any, pick: Any) -> float:
        slabs = map(source_of(values, grid, kind), Box(ZERO, cell_counts(grid)).slabs(SLAB_ENTRIES))
        return float(pick(pick(each.min(), each.max()) for each in slabs))

    with contextlib.ExitStack() as stack:
        inputs = Inputs(case, grid, stack)
        options, start, maps = inputs.options(), inputs.start(), []
        inputs.sources()
        check_beta(grid, options.get("coriolis"), options.get("beta", 0.0))
        warn_of_misses(series_of(sides_of(grid, options.pop("edges", "wall"))), 0.0, case.run.until, may_go_on=False)
        inflows = options.pop("inflows", [])
        for inflow in inflows:
            cell_of(grid, inflow)
        for each in (
            *(options.pop("wind_stress", None) or ()),
            options.pop("pressure", None),
            *(i.rate for i in inflows),
        ):
            if isinstance(each, Series | Forcing):
                require_covered(each, each.times, 0, case.run.until)
            maps += ["forcing"] * (2 if isinstance(each, Forcing) else not isinstance(each, Series | float | None))
        for name in (
            name for name in ("bed", "manning", "diffusivity") if not isinstance(options.get(name, 0.0), float)
        ):
            options[name] = extreme(options[name], min if name == "bed" else max)
            maps += [name, "wet"] if name == "bed" and case.model.kind == "shallow-water" else [name]
        flooded = {name: extreme(start[name], max) for name in ("eta", "h") if name in start}
    model = MODELS[case.model.kind](domain, **options)
    if case.model.kind == "inundation":
        model.set(**flooded)
        if model.h.max() == 0 and (inflows or getattr(case.model, "edges", "wall") != "wall"):
            model.set(h=1.0)  # a guess, for land that is yet to be flooded
    if case.track:
        model.track()
    return model, maps
