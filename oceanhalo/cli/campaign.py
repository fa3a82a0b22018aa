"""`oceanhalo campaign`, and the check that each of its jobs makes."""

import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Context, Option

from oceanhalo.cli.bench import bench

_OWN_HELP = {
    "layout": "The ranks along each axis, x first. N stands for those that are left, as in 1xN. By default the layout "
    "that sends least.",
    "device": "Where to compute: cpu, gpu or auto. Under Slurm auto insists on GPUs, unless the site file has "
    "gpus_per_node = 0.",
    "threads": "The CPU threads of each rank, in every shape. By default 1.",
    "trace": "A name for each repeat's timeline, for Perfetto. Repeat 1 of 2x4 writes 2x4/1.NAME.",
    "output": "A name for each repeat's HDF5 output, as from bench. Repeat 1 of 2x4 writes 2x4/1.NAME.",
    "overwrite": "It has no effect here: a repeat that is run again always replaces its --output.",
}
"""For the benchmark's flags that act otherwise in a campaign."""


def campaign(
    context: Context,
    shapes: Annotated[
        str, Option(help="The jobs, each as nodes x ranks per node: 1x1,1x4,2x4. Include 1x1, the report's baseline.")
    ],
    out: Annotated[Path, Option(help="The folder for the scripts and their results.")],
    site: Annotated[Path | None, Option(help="A TOML file of the cluster's account, partition and modules.")] = None,
    repeats: Annotated[int, Option(help="How many times each job launches the benchmark.")] = 3,
    submit: Annotated[
        bool, Option("--submit", help="Also start the jobs that are neither finished nor in the queue.")
    ] = False,
    scheduler: Annotated[
        str, Option(help="slurm; none, to run the one-node jobs on this machine; or auto, for Slurm if it is there.")
    ] = "auto",
    **benchmark: Any,
) -> None:
    """Write and submit the Slurm jobs of a scaling study.

    It writes a script that runs the benchmark for each shape, and with --submit starts them. Run the same command
    again to do what is missing. The flags from --layout on are passed to oceanhalo bench.
    """
    from oceanhalo.campaigns import running  # pydantic and jinja2 are slow to import
    from oceanhalo.campaigns.campaign import Campaign, settings_of
    from oceanhalo.campaigns.shape import parse_shapes
    from oceanhalo.campaigns.site import read_site

    flags, settings = _flags(context, benchmark), settings_of(benchmark)
    planned = Campaign(out, parse_shapes(shapes), repeats, read_site(site), flags, settings)
    running.carry_out(planned, submit, scheduler, lambda line: print(line, flush=True))


def _flags(context: Context, values: Mapping[str, Any]) -> dict[str, str | None]:
    """The benchmark's flags that differ from the defaults, as a command line has them."""
    flags: dict[str, str | None] = {}
    for option in context.command.params:
        value = values.get(option.name or "", option.default)
        if value == option.default:
            continue
        if isinstance(value, bool):
            flags[(option.opts if value else option.secondary_opts)[0]] = None
        else:
            flags[option.opts[0]] = str(value)
    return flags


def _with_own_help(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    option = copy.copy(option)
    option.help = _OWN_HELP.get(parameter.name, option.help)
    return parameter.replace(annotation=Annotated[kind, option])


# A campaign takes all the benchmark's flags but --json, since it names the records itself.
campaign.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *list(inspect.signature(campaign).parameters.values())[:-1],
        *(_with_own_help(each) for name, each in inspect.signature(bench).parameters.items() if name != "json_file"),
    ]
)


def check_job(
    shape: Annotated[str, Option(help="The nodes x ranks per node that the job asked for, as 2x4.")],
    json_file: Annotated[Path, Option("--json", help="Write the environment to this file, as JSON.")],
    device: Annotated[str, Option(help="auto, cpu or gpu. With gpu, each rank must have one of its own.")] = "auto",
    variables: Annotated[
        list[str] | None, Option("--variable", help="Record this environment variable too. It may be repeated.")
    ] = None,
) -> None:
    """Record a job's environment, and fail unless it got the nodes and GPUs that it asked for."""
    from oceanhalo.campaigns import allocation
    from oceanhalo.campaigns.shape import parse_shape

    allocation.check_job(parse_shape(shape), device, variables or (), json_file)
