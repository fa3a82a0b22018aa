"""From folders of records to the table's rows, with flags and notes where a figure is doubtful."""

import math
import os
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oceanhalo.bench.verdict import NOT_A_GPU, WHY_NOT_A_GPU, processor_mark
from oceanhalo.campaigns.report.runs import Gap, Run, Traits, read_folder
from oceanhalo.campaigns.shape import Shape, parse_shape
from oceanhalo.errors import InputError
from oceanhalo.grid.grid import size_text
from oceanhalo.grouping import grouped

_MEASURED = (
    *("model", "dtype", "device", "hardware", "transport", "scaling", "layout", "grid", "gpus"),
    *("step_seconds", "fastest_step_seconds", "slowest_step_seconds", "spread", "cells_per_second"),
    *("exchange_efficiency", "in_job_efficiency"),
)


def plain(text: str) -> str:
    """One line, with nothing that could steer a terminal."""
    return "".join(each if each.isprintable() else " " if each.isspace() else "\ufffd" for each in text)


@dataclass(eq=False)
class Row:
    """One line of the table: the repeats of one shape."""

    folder: str
    shape: Shape
    runs: list[Run]
    """Empty where the job gave no result."""
    baseline: "Row | None" = None
    peer: "Row | None" = None
    """The first folder's row for the same work."""
    flags: list[str] = field(default_factory=list)

    @property
    def ranks(self) -> int:
        return self.runs[0].record.ranks if self.runs else self.shape.ranks

    @property
    def allocation(self) -> tuple[Shape, int]:
        """The shape and the count of ranks, which is lower than the shape's if the nodes were not all full."""
        return self.shape, self.ranks

    @property
    def times(self) -> list[float]:
        return sorted(run.record.step_seconds for run in self.runs)

    @property
    def typical(self) -> Run:
        """The middle repeat."""
        return sorted(self.runs, key=lambda run: run.record.step_seconds)[(len(self.runs) - 1) // 2]

    @property
    def on_a_processor(self) -> bool:
        """Whether a processor ran the GPU's kernels."""
        return any(run.record.device_is_processor for run in self.runs)

    @property
    def throughput(self) -> float:
        return math.prod(self.runs[0].record.grid) / statistics.median(self.times)

    def values(self) -> dict[str, Any]:
        speed_up = self.baseline and self.throughput / self.baseline.throughput
        measured = self._measured() if self.runs else {}
        return {
            "folder": self.folder,
            "shape": str(self.shape),
            "nodes": self.shape.nodes,
            "ranks": self.ranks,
            "repeats": len(self.runs),
            **{key: measured.get(key) for key in _MEASURED},
            "speed_up": speed_up,
            "efficiency": self.baseline and speed_up and speed_up * self.baseline.ranks / self.ranks,
            "against_first": self.peer and self.throughput / self.peer.throughput,
            "flags": list(self.flags),
        }

    def _measured(self) -> dict[str, Any]:
        run, times = self.typical, self.times
        record, median = run.record, statistics.median(times)
        return {name: getattr(record, name) for name in ("dtype", "transport")} | {
            "device": record.ran_on,
            "model": record.subject,
            "hardware": " and ".join(run.hardware),
            "scaling": run.scaling,
            "layout": size_text(record.layout),
            "grid": size_text(record.grid),
            "gpus": run.gpus,
            "step_seconds": median,
            "fastest_step_seconds": times[0],
            "slowest_step_seconds": times[-1],
            "spread": (times[-1] - times[0]) / median if len(times) > 1 else None,
            "cells_per_second": self.throughput,
            "exchange_efficiency": _median([each.record.exchange_efficiency for each in self.runs]),
            "in_job_efficiency": _median([each.record.efficiency for each in self.runs]),
        }


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


@dataclass
class Report:
    folders: list[str]
    baseline: Shape
    rows: list[Row]
    subjects: list[str]
    """What each folder ran."""
    notes: list[str]

    @property
    def is_comparison(self) -> bool:
        return len(self.folders) > 1


def read_report(folders: Sequence[str | os.PathLike[str]], baseline: str) -> Report:
    if not folders or not all(isinstance(folder, str | os.PathLike) for folder in folders):
        raise InputError('Give one or more folders, as in scaling_table("cluster-a", "cluster-b").')
    paths = _named(list(dict.fromkeys(Path(os.path.abspath(folder)) for folder in folders)))
    report = Report(list(paths), parse_shape(baseline), [], [], [])
    for name, path in paths.items():
        folder = read_folder(path)
        repeats = grouped((run.identity(), run) for run in folder.runs)
        rows = sorted((Row(name, runs[0].shape, runs) for runs in repeats.values()), key=_order)
        notes = [*_placement(rows), *_mixed(rows), *_baselines(rows, report.baseline), *_checksums(rows)]
        report.subjects.append(plain(f"{name}: {_subject(rows)}"))
        notes += _gaps(name, rows, folder.gaps)
        report.notes += [plain(f"{name}, {note}" if report.is_comparison else note) for note in notes]
        report.rows += rows
    if report.is_comparison:
        report.notes += map(plain, _compare(report))
    report.rows.sort(key=_order)  # it is stable, so the folders stay in order within a shape
    return report


def _order(row: Row) -> tuple[int, int]:
    return row.ranks, row.shape.nodes


def _named(paths: list[Path]) -> dict[str, Path]:
    """The paths by name, which is as much of each path's end as tells them apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {str(Path(*path.parts[-depth:])): path for path in paths}


def _shapes(rows: Iterable[Row]) -> str:
    return ", ".join(dict.fromkeys(str(row.shape) for row in rows))


def _flagged(rows: Sequence[Row], flag: str, reason: str) -> str:
    """Flag the rows, and return the note that explains it."""
    for row in rows:
        if flag not in row.flags:
            row.flags.append(flag)
    return f"{_shapes(rows)}: {flag}: {reason}."


def _subject(rows: Sequence[Row]) -> str:
    def text(run: Run) -> str:
        cells = run.size(run.scaling) + (" cells a rank" if run.scaling == "weak" else " cells in all")
        return (
            f"{run.record.subject}, {run.scaling} scaling of {cells}, {run.record.dtype}, "
            f"on {' and '.join(run.hardware)}{processor_mark(run.record.device_is_processor)}, "
            f"transport {run.record.transport}"
        )

    several = [row for row in rows if row.ranks > 1]
    return "; ".join(dict.fromkeys(text(row.typical) for row in several or rows)) or "no results yet"


def _placement(rows: Sequence[Row]) -> Iterator[str]:
    if processors := [row for row in rows if row.on_a_processor]:
        yield _flagged(processors, NOT_A_GPU, WHY_NOT_A_GPU)
    for row in rows:
        if sharing := row.typical.sharing:
            yield _flagged([row], "shared devices", f"{'; '.join(sharing)}, so the time shows that, not the scaling")
        if row.ranks != row.shape.ranks:
            reason = f"{row.ranks} ranks lay on {row.shape.nodes} nodes, and the shape is that of the fullest"
            yield _flagged([row], "uneven nodes", reason)


def _mixed(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if len(row.typical.hardware) > 1:
            yield _flagged([row], "mixed hardware", f"one job ran on {' and '.join(row.typical.hardware)}")
    yield from _differences(rows, Run.settings)
    for same_shape in grouped((row.allocation, row) for row in rows).values():
        yield from _differences(same_shape, Run.choices)
        yield from _unrecorded(same_shape)


def _unrecorded(rows: Sequence[Row]) -> Iterator[str]:
    """Flag the rows that differ from another only in that their records say less."""
    known = {row: row.typical.traits().items() for row in rows}
    for row, own in known.items():
        if lacking := {name for other in known.values() if own < other for name, _ in other - own}:
            reason = f"{len(row.runs)} run(s) do not record {', '.join(sorted(lacking))}. They are not averaged"
            yield _flagged([row], "mixed settings", reason)


def _differences(rows: Sequence[Row], traits_of: Callable[[Run], Traits]) -> Iterator[str]:
    """Flag the rows that depart from the value that most runs have."""
    traits = {row: traits_of(row.typical) for row in rows}
    for name in dict.fromkeys(name for each in traits.values() for name in each):
        values = grouped((traits[row][name], row) for row in rows if name in traits[row])
        usual = max(values, key=lambda value: sum(len(row.runs) for row in values[value]))
        for value, odd in values.items():
            if value != usual:
                reason = f"{name} {value}, against {usual} in {_shapes(values[usual])}. They are not averaged"
                yield _flagged(odd, "mixed hardware" if name == "hardware" else "mixed settings", reason)


def _baselines(rows: Sequence[Row], shape: Shape) -> Iterator[str]:
    candidates = [row for row in rows if row.allocation == (shape, shape.ranks)]
    for row in rows:
        fitting = [row] if row in candidates else [each for each in candidates if _is_alike(row.typical, each.typical)]
        row.baseline = max(fitting, key=lambda each: each.throughput, default=None)  # the fastest flatters least
    if lacking := [row for row in rows if row.baseline is None]:
        lack = f"the run of {shape} differs in hardware or settings" if candidates else f"there is no run of {shape}"
        yield _flagged(lacking, "no baseline", f"{lack}, so there is no speed-up. Add one, or choose a --baseline")
    if doubtful := [row for row in rows if row.baseline and row.baseline is not row and row.baseline.typical.sharing]:
        yield _flagged(doubtful, "shared baseline", f"{shape} shared its devices, which flatters the efficiency")


def _is_alike(run: Run, baseline: Run) -> bool:
    sizes = {each.size(run.scaling) for each in (run, baseline)}
    return len(sizes) == 1 and run.work() == baseline.work()


def _checksums(rows: Sequence[Row]) -> Iterator[str]:
    def start(row: Row) -> tuple[object, ...]:
        record = row.typical.record
        return *row.typical.problem(), record.steps, record.device, (record.versions or {}).get("oceanhalo")

    for alike in grouped((start(row), row) for row in rows).values():
        if len({str(run.record.checksum) for row in alike for run in row.runs if run.record.checksum}) > 1:
            grid = size_text(alike[0].typical.record.grid)
            reason = f"runs of {grid} cells gave different answers. Run oceanhalo doctor on those nodes"
            yield _flagged(alike, "checksums differ", reason)


def _gaps(folder: str, rows: list[Row], gaps: Sequence[Gap]) -> Iterator[str]:
    """Flag the missing results. A shape with none gets an empty row, so that the table shows it."""
    for gap in gaps:
        if gap.shape is None:
            yield f"{gap.flag}: {gap.reason}."
            continue
        if not any(row.shape == gap.shape for row in rows):
            rows.append(Row(folder, gap.shape, []))
        yield _flagged([row for row in rows if row.shape == gap.shape], gap.flag, gap.reason)


def _compare(report: Report) -> Iterator[str]:
    by_folder = grouped((row.folder, row) for row in report.rows if row.runs)
    first = by_folder.get(report.folders[0], [])
    for name, rows in by_folder.items():
        for row in rows:
            same_size = (each for each in first if each.allocation == row.allocation)
            same_work = (each for each in same_size if each.typical.problem() == row.typical.problem())
            alike = [each for each in same_work if each.on_a_processor == row.on_a_processor]
            row.peer = row if row in first else alike[0] if len(alike) == 1 else None
        differences = [
            f"{trait} {' or '.join(values)}, against {' or '.join(theirs)}"
            for trait, values in _values(rows).items()
            if set(theirs := _values(first).get(trait, values)) != set(values)
        ]
        differences += _other_choices(rows)
        if differences:
            yield f"{name} differs from {report.folders[0]} in: {'; '.join(differences)}."


def _other_choices(rows: Sequence[Row]) -> list[str]:
    """Where rows differ from their peers in what changes with the shape, such as the layout."""
    found: dict[str, list[Row]] = {}
    for row in rows:
        theirs = (row.peer or row).typical.choices()
        for name, value in row.typical.choices().items():
            if theirs.get(name, value) != value:
                found.setdefault(f"{name} {value}, against {theirs[name]}", []).append(row)
    return [f"{text} in {_shapes(odd)}" for text, odd in found.items()]


def _values(rows: Sequence[Row]) -> dict[str, list[str]]:
    """The distinct values of each setting."""
    return grouped(dict.fromkeys(pair for row in rows for pair in row.typical.settings().items()))
