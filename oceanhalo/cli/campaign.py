"""`oceanhalo campaign`, and the check that each of its jobs makes."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from oceanhalo.cli.bench import bench


def campaign(
    context: Context,
    shapes: Annotated[str, Option(help="Nodes x ranks per node for each job, as 1x1,1x4,2x4.")],
    out: Annotated[Path, Option(help="The folder for the scripts and their results.")],
    site: Annotated[Path | None, Option(help="A TOML file of the cluster's account, modules and so on.")] = None,
    repeats: Annotated[int, Option(help="Launches of the benchmark in each job.")] = 3,
    submit: Annotated[bool, Option("--submit", help="Start the jobs that are missing.")] = False,
    scheduler: Annotated[str, Option(help="auto, slurm, or none to run on this machine.")] = "auto",
    **benchmark: Any,
) -> None:
    """Write a job script for each shape, and submit them.

    The flags from --layout on are the benchmark's. In --layout 1xN, N stands for the ranks that are left.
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


# Whatever flags the benchmark has, a campaign has too. Only the records' names are its own affair.
campaign.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *list(inspect.signature(campaign).parameters.values())[:-1],
        *(parameter for name, parameter in inspect.signature(bench).parameters.items() if name != "json_file"),
    ]
)


def check_job(
    shape: Annotated[str, Option(help="Nodes x ranks per node.")],
    json_file: Annotated[Path, Option("--json", help="Write the environment here.")],
    device: Annotated[str, Option(help="With gpu, each rank must have one of its own.")] = "auto",
    variables: Annotated[list[str] | None, Option("--variable", help="Record this variable too.")] = None,
) -> None:
    """Record a job's environment, and fail unless it got the nodes and GPUs that it asked for."""
    from oceanhalo.campaigns import allocation
    from oceanhalo.campaigns.shape import parse_shape

    allocation.check_job(parse_shape(shape), device, variables or (), json_file)
