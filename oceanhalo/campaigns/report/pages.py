"""The report as HTML, Markdown and CSV files. Text from records and folders' names is escaped in each."""

import base64
import csv
import html
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from oceanhalo.campaigns.report import columns, plots
from oceanhalo.campaigns.report.rows import Report, plain
from oceanhalo.files import refusal, write_whole
from oceanhalo.version import __version__

_PLOT_NAMES = ("efficiency", "phases", "ranks")


def write_all(report: Report, folder: Path) -> list[str]:
    """Write the report's pages and plots, and return the files' names."""
    drawn = plots.draw(report)
    pictures = {f"report-{p.name}.{kind}": data for p in drawn for kind, data in (("png", p.png), ("pdf", p.pdf))}
    texts = {
        "report.html": as_html(report, drawn),
        "report.md": as_markdown(report, drawn),
        "report.csv": as_csv(report),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (f"report-{name}.{kind}" for name in _PLOT_NAMES for kind in ("png", "pdf")):
            if name in pictures:
                (folder / name).write_bytes(pictures[name])
            else:  # remove any plot left by an earlier report
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise refusal(folder, error) from error
    for name, text in texts.items():
        write_whole(folder / name, text)
    return [*texts, *pictures]


def as_csv(report: Report) -> str:
    buffer, rows = io.StringIO(), [row.values() for row in report.rows]
    csv.writer(buffer, lineterminator="\n").writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return buffer.getvalue()


def _cell(value: Any) -> Any:
    """A CSV cell, with an apostrophe before what a spreadsheet would run as a formula, also after a semicolon."""
    text = ", ".join(value) if isinstance(value, list) else value
    return re.sub(r"(^|;)(?=[\s\"]*[-=+@])", r"\1'", plain(text)) if isinstance(text, str) else text


def _escaped(text: str) -> str:
    return html.escape(re.sub(r"[\\`*_\[\]|~$]|^[-+#](?=.)", r"\\\g<0>", text), quote=False)


def as_markdown(report: Report, drawn: Sequence[plots.Plot]) -> str:
    shown = columns.shown(report)
    table = [
        [column.heading for column in shown],
        ["---" if column.is_text else "--:" for column in shown],
        *([_escaped(column.text(row)) for column in shown] for row in report.rows),
    ]
    blocks = [
        "# Scaling",
        *map(_escaped, report.subjects),
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        "\n".join(f"- **{column.heading}**: {_escaped(column.meaning)}" for column in shown if column.meaning),
        *(["## Notes", "\n".join(f"- {_escaped(note)}" for note in report.notes)] if report.notes else []),
        *(f"![{plot.name}](report-{plot.name}.png)\n\n{plot.caption}" for plot in drawn),
    ]
    return "\n\n".join(blocks) + "\n"


def as_html(report: Report, drawn: Sequence[plots.Plot]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "plain": plain}
    page = templates.get_template("page.html.j2")
    return page.render(report=report, columns=columns.shown(report), plots=drawn, version=__version__)
