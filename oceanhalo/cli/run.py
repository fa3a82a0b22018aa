"""`oceanhalo run`."""

import functools
import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oceanhalo.cli.text import size_in_words
from oceanhalo.comm.placement import start_job
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, SetupError, whole_number
from oceanhalo.files import require_writable
from oceanhalo.notices import warn_once


def run(
    path: Annotated[Path, Argument(metavar="CASE.toml")],
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint, or start.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing output.")] = False,
    overrides: Annotated[list[str] | None, Option("--set", help="Override a key, as run.until=7200.")] = None,
    walltime: Annotated[str | None, Option(help="Checkpoint and stop after this: seconds, or [D-]H:MM:SS.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the file, and say what the run takes.")] = False,
    ranks: Annotated[int | None, Option(help="With --dry-run, the ranks to plan for.")] = None,
    layout: Annotated[str | None, Option(help="Ranks along each axis, x first, as 2x2.")] = None,
    device: Annotated[str, Option(help="auto, cpu or gpu.")] = "auto",
    transport: Annotated[str, Option(help="As for bench.")] = "auto",
    threads: Annotated[int | None, Option(help="For each rank; by default its share of the cores.")] = None,
) -> None:
    """Run the experiment that a file describes."""
    from oceanhalo.run import case, estimate, inputs, run_file  # pydantic is slow to import

    comm, seconds = start_job("cpu" if dry_run else device), None if walltime is None else _seconds(walltime)
    tables = comm.on_root(lambda: run_file.read(path, overrides or ()), "reading the run file")
    plan = None
    if tables.model.kind == "nbody":
        from oceanhalo.cosmology import (
            running,  # h5py is slow to import
            timetable,
        )

        plan = comm.on_root(lambda: timetable.Plan(tables), "reading the run file")
    if dry_run:
        os.environ["OCEANHALO_QUIET"] = "1"
        count = comm.size if ranks is None else whole_number("--ranks", ranks)
        foretell = functools.partial(estimate.estimate, tables) if plan is None else plan.estimate
        comm.on_root(lambda: _print_estimate(count, foretell(count, layout)), "the dry run")
        if tables.output is not None and comm.rank == 0:
            _warn_unless_writable(path.parent / Path(tables.output.path).expanduser())
        return
    if ranks is not None:
        raise InputError("--ranks is for --dry-run. To run on several ranks, launch with mpirun -n.")
    options: dict[str, Any] = {"layout": layout, "device": device, "transport": transport, "threads": threads}
    domain = Domain(inputs.grid_of(tables), dtype=tables.run.dtype, comm=comm, **options)
    if plan is None:
        case.simulation(tables, path.parent, domain, resume, overwrite, seconds).run(tables.run.until)
    else:
        running.run(plan, path.parent, domain, resume, overwrite, seconds)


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


def _print_estimate(ranks: int, plan: dict[str, Any]) -> None:
    step = f"{plan['da']:.4g} in a" if "da" in plan else f"{plan['dt']:.4g} s"
    held = "particles and fields" if "da" in plan else "fields"
    print(
        f"layout           {plan['layout']} on {ranks} rank(s), in tiles of up to {plan['tile']} cells\n"
        f"memory per rank  {size_in_words(plan['bytes_per_rank'])} of {held}, without halos and Python's own\n"
        f"steps            about {plan['steps']:,}, of {step}\n"
        f"output           {plan['frames']:,} frame(s), {size_in_words(plan['output_bytes'])}\n"
        f"checkpoint       {size_in_words(plan['checkpoint_bytes'])}, and as much again while the next is written"
    )
