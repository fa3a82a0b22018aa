"""`oceanhalo bench`."""

import functools
import json
import os
from pathlib import Path
from typing import Annotated

from typer import Option

from oceanhalo import notices
from oceanhalo.bench import driver
from oceanhalo.bench.settings import MODELS, Settings
from oceanhalo.bench.tune import Trial, tune
from oceanhalo.cli.bench_report import print_record
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.placement import start_job
from oceanhalo.comm.transports import TRANSPORTS
from oceanhalo.errors import InputError
from oceanhalo.files import require_writable, write_whole
from oceanhalo.run.benchmark import ModelCase, SpectralCase
from oceanhalo.run.output import Output

_USUAL_TILES = f"{ModelCase.usual_size} or {SpectralCase.usual_size}"


def bench(
    layout: Annotated[str | None, Option(help="Ranks along each axis, x first, as 1x8.")] = None,
    model: Annotated[str, Option(help=", ".join(MODELS) + " or my_module:factory.")] = Settings.model,
    tile: Annotated[str | None, Option(help=f"Cells for each rank (weak scaling; {_USUAL_TILES}).")] = None,
    grid: Annotated[str | None, Option(help="Cells in all (strong scaling).")] = None,
    steps: Annotated[int, Option(help="Steps before the checksum, and in each sample.")] = Settings.steps,
    dtype: Annotated[str, Option(help="float64 or float32.")] = Settings.dtype,
    device: Annotated[str, Option(help="auto, cpu or gpu.")] = Settings.device,
    transport: Annotated[str, Option(help=", ".join(TRANSPORTS) + ".")] = Settings.transport,
    threads: Annotated[int | None, Option(help="For each rank; by default its share of the cores.")] = None,
    overlap: Annotated[bool, Option(help="Hide the messages behind the interior.")] = Settings.overlap,
    steps_per_exchange: Annotated[int | None, Option(help="By default chosen for the model and tile.")] = None,
    seconds: Annotated[float, Option(help="How long to go on taking samples.")] = Settings.seconds,
    gradient: Annotated[bool, Option("--gradient", help="Time the backward pass of a tape instead.")] = False,
    memory: Annotated[float | None, Option(help="Bytes for each rank's tape; by default a third of the free.")] = None,
    json_file: Annotated[Path | None, Option("--json", help="Write the record here.")] = None,
    trace: Annotated[Path | None, Option(help="Write one sample's timeline here, for Perfetto.")] = None,
    output: Annotated[Path | None, Option(help="Write the start and the state after --steps as HDF5.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --output replace a file.")] = False,
    tuning: Annotated[bool, Option("--tune", help="Find the fastest flags, then run with them.")] = False,
) -> None:
    """Measure how well a job scales, and say where the rest of the time goes."""
    settings = Settings(
        model, layout, tile, grid, steps, dtype, device, transport, threads, overlap, steps_per_exchange, seconds,
        gradient, memory,
    )  # fmt: skip
    os.environ["OCEANHALO_QUIET"] = "1"  # the report says what runs
    comm = start_job(device)
    files = [path for path in (json_file, trace, output) if path is not None]
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("--json, --trace and --output name the same file. Give each its own.")
    for path in files:
        comm.on_root(functools.partial(require_writable, path), "checking the files")
    if output is not None:
        settings.require_output_allowed()
    if tuning:
        settings = _tuned(settings, comm)
    frames = None if output is None else Output(output, every=1, overwrite=overwrite)
    record = driver.run(settings, comm, notices.say if comm.rank == 0 else lambda _: None, trace, frames)
    if comm.rank == 0:
        print_record(record, None if gradient else settings.case_type.figure(record.findings))
    if json_file is not None:
        text = json.dumps(record.as_json(), indent=1) + "\n"
        comm.on_root(lambda: write_whole(json_file, text), "writing the record")


def _tuned(settings: Settings, comm: Communicator) -> Settings:
    def report(trial: Trial) -> None:
        if comm.rank == 0:
            outcome = trial.refusal or f"{trial.step_seconds * 1e3:.4g} ms a step"
            print(f"{trial.flags}: {outcome}", flush=True)

    best = tune(settings, comm, report)
    if comm.rank == 0:
        print(f"\nUse: {best.flags}\n", flush=True)
    return best.settings
