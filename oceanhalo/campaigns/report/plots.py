"""The report's three plots."""

import io
import itertools
import statistics
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oceanhalo.bench.verdict import processor_mark
from oceanhalo.campaigns.report.rows import Report, Row, plain
from oceanhalo.grouping import grouped

# A name with dollars in it is not a formula. Journals refuse the PDF's default, Type 3 fonts.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 9}
_WIDTH, _MARKERS = 7.0, "osD^vP<>"


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def draw(report: Report) -> list[Plot]:
    """The plots for which the records have the numbers."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [Plot(name, text, _saved(made, "png"), _saved(made, "pdf")) for name, text, made in figures(report)]


def _saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=160)
    figure.set_layout_engine(None)  # laying it out once is enough, and takes half the time
    return buffer.getvalue()


def figures(report: Report) -> Iterator[tuple[str, str, Figure]]:
    rows = [row for row in report.rows if row.runs]
    if compared := [row for row in rows if row.baseline]:
        caption = (
            "Efficiency against ranks. The line goes through the shapes with the fewest nodes, bars span the "
            "repeats, and a hollow point has a flag."
        )
        yield "efficiency", caption, _efficiency(report, compared)
    if phased := [row for row in rows if _phase_means(row)]:
        caption = (
            "A step's time by phase: the mean over the ranks, in the middle repeat. Phases are timed in samples of "
            "their own, and on a GPU they overlap, so they need not add up to the step."
        )
        yield "phases", caption, _phases(report, phased)
    if rows:
        caption = (
            "Each rank's time per step in the middle repeat, with rank 0 at the top of its band. Messages tie the "
            "ranks together, so a slow one shows best without them."
        )
        yield "ranks", caption, _ranks(report, rows)


def _short(text: str, most: int = 32) -> str:
    return plain(text if len(text) <= most else f"{text[: most // 2]}\u2026{text[1 - most // 2 :]}")


def _new(height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    return figure, axes


def _legend(figure: Figure, entries: Sequence[tuple[Any, str]], columns: int) -> None:
    handles, labels = zip(*entries, strict=True)
    # A label that starts with an underscore would be dropped.
    figure.legend(handles, [f" {label}" for label in labels], loc="outside lower center", ncols=columns, frameon=False)


def _efficiency(report: Report, rows: Sequence[Row]) -> Figure:
    """A colour for each series, and a marker for each count of ranks on a node."""
    figure, axes = _new(4.0)
    series, entries = _series(rows), []
    markers = dict(zip(sorted({row.shape.ranks_per_node for row in rows}), itertools.cycle(_MARKERS)))
    for number, (label, members) in enumerate(series):
        colour = f"C{number % 10}"
        densest = [alike[0] for alike in grouped((row.ranks, row) for row in members).values()]
        (line,) = axes.plot([row.ranks for row in densest], [_percent(row) for row in densest], color=colour)
        entries.append((line, label))
        for row in members:
            _point(axes, row, colour, markers[row.shape.ranks_per_node])
    for count, marker in markers.items():
        entries.append((Line2D([], [], color="0.3", marker=marker, linestyle=""), f"{count} on a node"))
    counts = sorted({row.ranks for row in rows})
    axes.set_xscale("log", base=2)
    axes.set_xticks(counts, [str(count) for count in counts])
    axes.minorticks_off()
    axes.axhline(100, color="0.5", linewidth=0.8, linestyle="--", zorder=1)
    axes.set(xlabel="ranks", ylabel=f"efficiency against {report.baseline} (%)")
    axes.set_ylim(max(0, axes.get_ylim()[0] - 5), axes.get_ylim()[1] + 2)
    axes.grid(color="0.92")
    _legend(figure, entries, 4 if max(len(label) for _, label in entries) <= 20 else 2)
    return figure


def _series(rows: Sequence[Row]) -> list[tuple[str, list[Row]]]:
    """The rows of each baseline and kind of scaling. The baseline starts the lines of both kinds."""
    found = []
    for folder, own in grouped((row.folder, row) for row in rows).items():
        others = [row for row in own if row is not row.baseline]
        groups = grouped(((row.baseline, row.typical.scaling), row) for row in others or own)
        for (baseline, scaling), members in groups.items():
            run = members[0].typical
            detail = f", {run.record.subject}, {scaling} {run.size(scaling)}" * (len(groups) > 1)
            label = _short(folder + detail, 48) + processor_mark(members[0].on_a_processor)
            found.append((label, [row for row in own if row is baseline or row in members]))
    return found


def _percent(row: Row) -> float:
    return float(100 * row.values()["efficiency"])


def _point(axes: Axes, row: Row, colour: str, marker: str) -> None:
    middle, median = _percent(row), statistics.median(row.times)
    bar = [[middle * (1 - median / row.times[-1])], [middle * (median / row.times[0] - 1)]]
    face = "white" if row.flags else colour
    axes.errorbar(row.ranks, middle, bar, color=colour, marker=marker, mfc=face, markersize=5, capsize=2, linewidth=1)


def _bands(report: Report, rows: Sequence[Row]) -> tuple[Figure, Axes]:
    """A band for each row, from the top down."""
    figure, axes = _new(min(60, 1.3 + 0.32 * len(rows)))
    labels = [
        f"{_short(row.folder)}  " * report.is_comparison
        + f"{row.shape}{processor_mark(row.on_a_processor)}{' *' * bool(row.flags)}"
        for row in rows
    ]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("milliseconds per step" + "  (* has a flag)" * any(row.flags for row in rows))
    axes.grid(axis="x", color="0.92")
    return figure, axes


def _phase_means(row: Row) -> dict[str, float]:
    splits = [rank.phase_seconds for rank in row.typical.record.per_rank if rank.phase_seconds]
    names = dict.fromkeys(name for split in splits for name in split)
    return {name: statistics.fmean(split.get(name, 0) for split in splits) for name in names}


def _phases(report: Report, rows: Sequence[Row]) -> Figure:
    figure, axes = _bands(report, rows)
    means, ends, entries = [_phase_means(row) for row in rows], [0.0] * len(rows), []
    for number, name in enumerate(dict.fromkeys(name for each in means for name in each)):
        widths, colour = [1e3 * each.get(name, 0) for each in means], f"C{number % 10}"
        axes.barh(range(len(rows)), widths, 0.6, ends, color=colour)
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
        entries.append((Patch(color=colour), _short(name, 16)))
    steps = [1e3 * row.typical.record.step_seconds for row in rows]
    (marks,) = axes.plot(steps, range(len(rows)), "k|", markersize=16, markeredgewidth=1.5)
    axes.set_xlim(0, 1.05 * max(*ends, *steps))
    _legend(figure, [*entries, (marks, "step")], 6)
    return figure


def _ranks(report: Report, rows: Sequence[Row]) -> Figure:
    figure, axes = _bands(report, rows)
    entries: dict[str, Any] = {}
    slowest = []
    for band, row in enumerate(rows):
        ranks = row.typical.record.per_rank
        places = [band + 0.7 * ((at + 0.5) / len(ranks) - 0.5) for at in range(len(ranks))]
        style: dict[str, Any] = {"markersize": 4 if len(ranks) <= 64 else 1.5, "rasterized": len(ranks) > 512}
        (entries["real"],) = axes.plot([1e3 * rank.step_seconds for rank in ranks], places, "C0o", **style)
        isolated = [1e3 * rank.isolated_step_seconds for rank in ranks if rank.isolated_step_seconds is not None]
        if len(isolated) == len(ranks):
            (entries["with no messages"],) = axes.plot(isolated, places, "C1x", **style)
        worst = max(ranks, key=lambda rank: rank.isolated_step_seconds or rank.step_seconds)
        slowest.append(f"{worst.rank} on {_short(worst.host, 20)}" if len(ranks) > 1 else "")
        if band % 2:
            axes.axhspan(band - 0.5, band + 0.5, color="0.96", zorder=0)
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    right = axes.secondary_yaxis("right")
    right.set_ticks(range(len(rows)), slowest, fontsize=8)
    right.set_ylabel("slowest rank")
    _legend(figure, [(handle, label) for label, handle in entries.items()], 2)
    return figure
