"""`oceanhalo report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oceanhalo.cli.text import console, table


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Campaigns, or folders of records from bench --json.")
    ],
    out: Annotated[
        Path | None, Option(help="The folder to write to. By default DIR itself, or ./comparison for several.")
    ] = None,
    baseline: Annotated[
        str, Option(help="The shape, as nodes x ranks per node, that speed-up and efficiency are measured against.")
    ] = "1x1",
) -> None:
    """Make a scaling table and plots from benchmark results.

    It prints the table, and writes it as Markdown, CSV and HTML. Several folders are compared side by side.
    """
    from oceanhalo.campaigns.report import columns, pages, rows  # pydantic and matplotlib are slow to import

    found = rows.read_report(folders, baseline)
    screen = console()
    shown = columns.fitting(found, screen.width)
    screen.print("\n".join(found.subjects), soft_wrap=True)
    cells = ([column.text(row) for column in shown] for row in found.rows)
    headings = [column.heading.replace(" ", "\n") for column in shown]
    screen.print(table(headings, cells, 1 + found.is_comparison, last_is_text=True))
    screen.print("\n".join(f"{c.heading}: {c.meaning}" for c in shown if c.meaning), soft_wrap=True)
    if found.notes:
        screen.print("\n".join(["", *found.notes]), soft_wrap=True)
    target = out or (Path("comparison") if found.is_comparison else folders[0])
    written = pages.write_all(found, target)
    screen.print(f"\nIn {rows.plain(str(target))}: {', '.join(written)}", soft_wrap=True)
