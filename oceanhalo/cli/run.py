"""`oceanhalo run`."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from oceanhalo.applications import read_experiment
from oceanhalo.cli.options import Device, Layout, Threads, Transport
from oceanhalo.cli.text import size_in_words
from oceanhalo.comm.placement import start_job
from oceanhalo.domain.domain import Domain
from oceanhalo.drawing.picture import GEOTIFFS
from oceanhalo.errors import InputError, SetupError, whole_number
from oceanhalo.files import require_writable
from oceanhalo.grid.grid import Grid, index_text
from oceanhalo.grid.layout import make_layout
from oceanhalo.inspection import plot, write_geotiff
from oceanhalo.notices import note_once, warn_once

if TYPE_CHECKING:
    from oceanhalo.run.experiment import Experiment, Request


def run(
    path: Annotated[Path, Argument(metavar="CASE.toml", help="The run file. Paths in it start from its folder.")],
    resume: Annotated[
        bool, Option("--resume", help="Go on from the checkpoint, or start if there is no output yet.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an output that exists.")] = False,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a key of the file, as run.until=7200. It may be repeated."),
    ] = None,
    walltime: Annotated[
        str | None,
        Option(help="Write a checkpoint and stop this long after the process started: seconds, or [D-]H:MM:SS."),
    ] = None,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run", help="Only check the file and its inputs, and print the memory, steps and disk space needed."
        ),
    ] = False,
    ranks: Annotated[int | None, Option(help="With --dry-run, the ranks to plan for. By default this job's.")] = None,
    layout: Layout = None,
    device: Device = "auto",
    transport: Transport = "auto",
    threads: Threads = None,
) -> None:
    """Run the simulation that a TOML run file describes.

    For several ranks, launch it with mpirun or srun.
    """
    from oceanhalo.run.experiment import Request  # pydantic is slow to import
    from oceanhalo.run.inputs import grid_of

    comm, seconds = start_job("cpu" if dry_run else device), None if walltime is None else _seconds(walltime)
    experiment = comm.on_root(lambda: read_experiment(path, overrides or ()), "reading the run file")
    if dry_run:
        os.environ["OCEANHALO_QUIET"] = "1"
        count = comm.size if ranks is None else whole_number("--ranks", ranks)
        comm.on_root(
            lambda: _print_estimates(experiment, grid_of(experiment.case), count, layout, path.parent), "the dry run"
        )
        if comm.rank == 0 and (output := experiment.output_path(Request(path.parent))):
            _warn_unless_writable(output)
        return
    if ranks is not None:
        raise InputError("--ranks is for --dry-run. To run on several ranks, launch with mpirun -n.")
    options: dict[str, Any] = {"layout": layout, "device": device, "transport": transport, "threads": threads}
    domain = Domain(grid_of(experiment.case), dtype=experiment.case.run.dtype, comm=comm, **options)
    if experiment.run(domain, request := Request(path.parent, resume, overwrite, seconds)):
        parts = [part for _, part, _ in experiment.parts(domain.grid)]
        comm.on_root(lambda: _make_maps(parts, request), "making the maps")


def _make_maps(parts: Sequence["Experiment"], request: "Request") -> None:
    for part in parts:
        for path, field in part.maps(request).items():
            output = part.output_path(request)
            assert output is not None
            if path.suffix.lower() in GEOTIFFS:
                write_geotiff(output, path, field=field, overwrite=True)
            else:
                plot(output, path, field=field)
            note_once(f"wrote {path}")


def _seconds(text: str) -> float:
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    if parts := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        return sum(int(part or 0) * unit for part, unit in zip(parts.groups(), (86400, 3600, 60, 1), strict=True))
    raise InputError(f"--walltime takes seconds, or [days-]hours:minutes:seconds, as in 1:55:00; got {text!r}.")


def _warn_unless_writable(path: Path) -> None:
    """No error, since a run may be planned on another machine than its own."""
    try:
        require_writable(path)
    except SetupError as error:
        warn_once(str(error))


def _print_estimates(experiment: "Experiment", grid: Grid, ranks: int, layout: str | None, folder: Path) -> None:
    """A nest always takes the default layout."""
    from oceanhalo.run.experiment import Request

    experiment.require_apart(grid, Request(folder))
    for name, part, own in experiment.parts(grid):
        _print_estimate(part, own, ranks, None if name else layout, name and f"\nthe nest {name}\n")


def _print_estimate(experiment: "Experiment", grid: Grid, ranks: int, layout: str | None, heading: str) -> None:
    tiles, found = make_layout(grid, ranks, layout), experiment.estimate(grid, ranks)
    counts, widest = (index_text(grid, each) for each in (tiles.counts, tiles.widest))
    memory = size_in_words(int(found.bytes_per_cell * math.prod(tiles.widest)))
    print(
        f"{heading}layout           {counts} on {ranks} rank(s), in tiles of up to {widest} cells\n"
        f"memory per rank  {memory} of {found.held}, without halos and Python's own\n"
        f"steps            about {found.steps:,}, of {found.step}\n"
        f"output           {found.frames:,} frame(s), {size_in_words(found.output_bytes)}\n"
        f"checkpoint       {size_in_words(found.checkpoint_bytes)}, and as much again while the next is written"
    )
