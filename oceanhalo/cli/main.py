"""The `oceanhalo` command."""

import contextlib
import io
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from oceanhalo.cli.bench import bench
from oceanhalo.cli.campaign import campaign, check_job
from oceanhalo.cli.doctor import doctor
from oceanhalo.cli.inspect import geotiff, inspect, plot
from oceanhalo.cli.report import report
from oceanhalo.cli.run import run
from oceanhalo.comm import failure, launcher, limits
from oceanhalo.errors import Error
from oceanhalo.notices import say
from oceanhalo.version import __version__

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(bench)
app.command()(run)
app.command()(inspect)
app.command()(plot)
app.command()(geotiff)
app.command()(doctor)
app.command()(campaign)
app.command()(report)
app.command(hidden=True)(check_job)

_WITHOUT_MPI = ("campaign", "report", "inspect", "plot", "geotiff")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Halo-exchange stencil simulations on many GPUs or CPUs."""
    if context.invoked_subcommand is None:
        print(f"oceanhalo {__version__}" if version else context.get_help())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    only_text = not arguments or "--help" in arguments or "--version" in arguments
    try:
        limits.end_hung_jobs()
        with contextlib.redirect_stdout(io.StringIO() if only_text and launcher.rank() else sys.stdout):
            status = typer.main.get_command(app).main(arguments, "oceanhalo", standalone_mode=False)
    except Error as error:
        _fail(arguments, f"error: {error}", 1)
    except Exception as error:
        # Typer's usage errors, by their method: their class has moved between its versions.
        if not hasattr(error, "format_message"):
            raise
        _fail(arguments, f"error: {error.format_message()} See --help.", 2)
    sys.exit(status)


def _fail(arguments: Sequence[str], message: str, status: int) -> NoReturn:
    if arguments and arguments[0] in _WITHOUT_MPI and launcher.size()[1] == 1:
        say(message)  # ending a job would start MPI, which some login nodes cannot
        sys.exit(status)
    failure.end_job(message, status)
