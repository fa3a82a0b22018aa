"""`oceanhalo report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oceanhalo.cli.text import console, table


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Campaigns, or folders of bench's records.")],
    out: Annotated[Path | None, Option(help="The folder to write to: by default DIR, or comparison.")] = None,
    baseline: Annotated[str, Option(help="The shape that speed-up and efficiency are measured against.")] = "1x1",
) -> None:
    """Make one table of a campaign, as Markdown, CSV and HTML, with plots. Several are set side by side."""
    from oceanhalo.campaigns.report import columns, pages, rows  # pydantic and matplotlib are slow to import
    from oceanhalo.campaigns.report.rows import plain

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
    screen.print(f"\nIn {plain(str(target))}: {', '.join(written)}", soft_wrap=True)
