"""`oceanhalo inspect`, `oceanhalo plot` and `oceanhalo geotiff`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from oceanhalo import applications, inspection
from oceanhalo.cli.options import Frame, OutputPath
from oceanhalo.cli.text import console, table
from oceanhalo.errors import InputError
from oceanhalo.grid.grid import size_text


def inspect(
    path: OutputPath,
    as_json: Annotated[bool, Option("--json", help="Print the summary, or the difference, as JSON.")] = False,
    diff: Annotated[
        Path | None, Option(help="Say where this other output first differs. The exit status is 1 if it does.")
    ] = None,
    run_file: Annotated[bool, Option("--run-file", help="Print only the run file that made it, ready to run.")] = False,
    finished: Annotated[
        bool, Option("--finished", help="Print only whether the run has finished: true or false. No field is read.")
    ] = False,
) -> None:
    """Summarise a run's output, or compare two.

    The summary has the grid, the frames so far, and each field's range, mean and count of NaNs.
    """
    if diff is not None:
        difference = inspection.first_difference(path, diff)
        print(json.dumps({"difference": difference}) if as_json else difference or "The runs are equal.")
        raise typer.Exit(int(difference is not None))
    file = applications.file_at(path)
    if finished:
        print(json.dumps(file.is_finished()))
        return
    found = file.inspect()
    if run_file and found["run_file"] is None:
        raise InputError(f"{path} was written by a script, so it holds no run file.")
    if run_file:
        print(found["run_file"], end="")
    elif as_json:
        print(json.dumps(found, indent=1))
    else:
        _print_summary(found, file.headline(found))


def _print_summary(found: dict[str, Any], headline: str) -> None:
    print(
        f"{found['model']} on {size_text(found['grid'])} cells of {found['dtype']}, as {size_text(found['layout'])} "
        f"on the {found['device']}, by oceanhalo {found['versions']['oceanhalo']}\n{headline}"
    )
    if "fields" in found:
        _print_fields(found)
    if found["run_file"] is not None:
        print(f"# The run file, which --run-file prints alone:\n{found['run_file']}", end="")


def _print_fields(found: dict[str, Any]) -> None:
    rows = (
        [
            name,
            ", ".join(f["dimensions"]),
            f["units"],
            *("" if f[k] is None else f"{f[k]:.6g}" for k in ("min", "max", "mean")),
            f["nans"],
        ]
        for name, f in found["fields"].items()
    )
    console().print(table(["field", "axes", "units", "min", "max", "mean", "NaNs"], rows, 3))


def plot(
    path: OutputPath,
    field: Annotated[
        str | None,
        Option(
            help="A field of the output, speed, vorticity, bed, flood, budgets or gauges. By default eta, or else the "
            "first field. For an N-body run: density, the default, or power."
        ),
    ] = None,
    frame: Frame = -1,
    cut: Annotated[
        str | None, Option("--slice", help="The plane or line to draw, as z=100. In 3-D by default the middle level.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            help="The file to write: .png, .pdf or .svg, or .gif to animate the frames. By default FILE_FIELD.png.",
        ),
    ] = None,
    gauge: Annotated[str | None, Option(help="Draw this gauge's record. --field gauges draws them all.")] = None,
    observed: Annotated[
        Path | None, Option(help="A table of measurements, by time or date, to draw over the gauge's record.")
    ] = None,
) -> None:
    """Draw a frame, an animation, the gauges or the budgets."""
    print(inspection.plot(path, out, field=field, frame=frame, slice=cut, gauge=gauge, observed=observed))


def geotiff(
    path: OutputPath,
    field: Annotated[
        str | None,
        Option(help="A field of the output, speed, vorticity, bed or flood. By default eta, or else the first field."),
    ] = None,
    frame: Frame = -1,
    cut: Annotated[str | None, Option("--slice", help="In 3-D the level, as z=100. By default the middle one.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="The .tif to write. By default FILE_FIELD.tif.")] = None,
    spacing: Annotated[
        float | None, Option(help="Resample to pixels of this side, in the grid's metres or degrees.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that exists.")] = False,
) -> None:
    """Save a map as a GeoTIFF, for a GIS.

    It needs rasterio, which the extra geo installs.
    """
    print(
        inspection.write_geotiff(path, out, field=field, frame=frame, slice=cut, spacing=spacing, overwrite=overwrite)
    )
