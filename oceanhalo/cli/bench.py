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
from oceanhalo.bench.solves import Solves
from oceanhalo.bench.tune import Trial, tune
from oceanhalo.cli.bench_report import print_record
from oceanhalo.cli.options import Device, Layout, Threads, Transport
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.placement import start_job
from oceanhalo.errors import InputError
from oceanhalo.files import require_writable, write_whole
from oceanhalo.run.benchmark import ModelCase, SpectralCase
from oceanhalo.run.output import Output

_MODEL = f"What to time: {', '.join(MODELS)}; or my_module:factory, a function that makes your own model on a Domain."
_TILE = (
    f"The cells of each rank, x first, for weak scaling. With no --grid it is by default {ModelCase.usual_size}, or "
    f"{SpectralCase.usual_size} for nbody and fft, or {Solves.usual_size} for poisson."
)


def bench(
    layout: Layout = None,
    model: Annotated[str, Option(help=_MODEL)] = Settings.model,
    tile: Annotated[str | None, Option(help=_TILE)] = None,
    grid: Annotated[str | None, Option(help="The cells of the whole grid, as 3600x1800, for strong scaling.")] = None,
    steps: Annotated[int, Option(help="The steps before the checksum, and in each timed sample.")] = Settings.steps,
    dtype: Annotated[str, Option(help="The type of the fields: float64 or float32.")] = Settings.dtype,
    device: Device = Settings.device,
    transport: Transport = Settings.transport,
    threads: Threads = None,
    overlap: Annotated[bool, Option(help="Compute a tile's interior while its halos travel.")] = Settings.overlap,
    steps_per_exchange: Annotated[
        int | None,
        Option(help="The steps on one exchange of halos. By default it is chosen for the model and the tile."),
    ] = None,
    seconds: Annotated[float, Option(help="How long to take samples. There are always 5 to 201.")] = Settings.seconds,
    gradient: Annotated[bool, Option("--gradient", help="Time the backward pass of a gradient instead.")] = False,
    memory: Annotated[
        float | None,
        Option(
            help="With --gradient, the most bytes that a rank's tape may keep. By default a third of its free memory."
        ),
    ] = None,
    json_file: Annotated[Path | None, Option("--json", help="Write the results to this file, as JSON.")] = None,
    trace: Annotated[Path | None, Option(help="Write one sample's timeline to this file, for Perfetto.")] = None,
    output: Annotated[
        Path | None,
        Option(help="Write the start and the state after --steps to this HDF5 file; for nbody, the last state alone."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --output replace a file that exists.")] = False,
    tuning: Annotated[
        bool, Option("--tune", help="Find the fastest layout, steps per exchange and transport, then run with them.")
    ] = False,
) -> None:
    """Measure a model's speed and how well it scales.

    It checks one exchange of halos, times the steps with and without messages, and says where time is lost. For several
    ranks, launch it with mpirun or srun.
    """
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
