"""The report's three plots."""

import io
import statistics
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oceanhalo.bench.report import likeness
from oceanhalo.bench.report.row import Row, plain
from oceanhalo.bench.report.rows import Report, grouped

# A name with dollars in it is not a formula. Journals refuse the PDF's default, Type 3 fonts.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 9}
_WIDTH, _MARKERS = 7.0, "osD^vP<>"


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def draw(report: Report) -> list[Plot]:
    """Those for which the records have the numbers."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [Plot(name, text, *map(_saver(figure), ("png", "pdf"))) for name, text, figure in figures(report)]


def _saver(figure: Figure) -> Any:
    def save(kind: str) -> bytes:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=160)
        figure.set_layout_engine("none")  # once is enough, and it takes half the time
        return buffer.getvalue()

    return save


def figures(report: Report) -> Iterator[tuple[str, str, Figure]]:
    rows = [row for row in report.rows if row.runs]
    if compared := [row for row in rows if row.baseline]:
        caption = "Efficiency against ranks. Bars span the repeats, and a hollow point has a flag."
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
    """One line for each folder and problem, through the fewest nodes that give each count of ranks."""
    figure, axes = _new(4.0)
    series = grouped(rows, lambda row: (row.folder, row.baseline, row.typical.scaling if row.ranks > 1 else None))
    for key in [key for key in series if key[2] is None]:  # one rank starts the lines of both scalings
        if lines := [other for other in series if other != key and other[:2] == key[:2]]:
            alone = series.pop(key)
            series |= {other: alone + series[other] for other in lines}
    entries = []
    for number, ((folder, *_), members) in enumerate(series.items()):
        style: dict[str, Any] = {"color": f"C{number % 10}", "marker": _MARKERS[number % len(_MARKERS)]}
        densest = [alike[0] for alike in grouped(members, lambda row: row.ranks).values()]
        axes.plot([row.ranks for row in densest], [_percent(row) for row in densest], color=style["color"])
        for row in members:
            _point(axes, row, style)
        run, label = members[-1].typical, _short(folder)
        if sum(key[0] == folder for key in series) > 1:
            label += _short(f", {run.record.model}, {run.scaling} {likeness.size(run, run.scaling)}", 48)
        entries.append((Line2D([], [], **style), label))
    _name_shapes(axes, rows)
    counts = sorted({row.ranks for row in rows})
    axes.set_xscale("log", base=2)
    axes.set_xticks(counts, [str(count) for count in counts], minor=False)
    axes.minorticks_off()
    axes.axhline(100, color="0.6", linewidth=0.8, linestyle="--", zorder=0)
    axes.set(xlabel="ranks", ylabel=f"efficiency against {report.baseline} (%)")
    axes.set_ylim(0, max(110, axes.get_ylim()[1]))
    axes.margins(x=0.08)
    axes.grid(color="0.92")
    _legend(figure, entries, 2)
    return figure


def _percent(row: Row) -> float:
    return float(100 * row.values()["efficiency"])


def _point(axes: Axes, row: Row, style: dict[str, Any]) -> None:
    middle, median = _percent(row), statistics.median(row.times)
    bar = [[middle * (1 - median / row.times[-1])], [middle * (median / row.times[0] - 1)]]
    face = "white" if row.flags else style["color"]
    axes.errorbar(row.ranks, middle, bar, markerfacecolor=face, markersize=5, capsize=2, linewidth=1, **style)


def _name_shapes(axes: Axes, rows: Sequence[Row]) -> None:
    """Only where one count of ranks has several shapes. Points that touch share a label."""
    for ranks, alike in grouped(rows, lambda row: row.ranks).items():
        clusters: list[list[Row]] = []
        for row in sorted(alike, key=_percent, reverse=True) if len({row.shape for row in alike}) > 1 else []:
            if not clusters or _percent(clusters[-1][0]) - _percent(row) > 3.5:
                clusters.append([])
            clusters[-1].append(row)
        for near in clusters:
            names = ", ".join(dict.fromkeys(str(row.shape) for row in near))
            axes.annotate(names, (ranks, _percent(near[0])), (6, -7), textcoords="offset points", fontsize=7)


def _bands(report: Report, rows: Sequence[Row]) -> tuple[Figure, Axes]:
    """A band for each row, from the top down."""
    figure, axes = _new(min(60, 1.3 + 0.32 * len(rows)))
    labels = [
        f"{_short(row.folder)}  " * report.is_comparison + f"{row.shape}" + " *" * bool(row.flags) for row in rows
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
