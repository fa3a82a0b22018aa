"""From folders of records to the table's rows, with a note on all that makes a figure doubtful."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from oceanhalo.campaigns.report import likeness
from oceanhalo.campaigns.report.records import Gap, Run, read_folder
from oceanhalo.campaigns.report.row import Row, plain
from oceanhalo.campaigns.shape import Shape, parse_shape
from oceanhalo.errors import InputError
from oceanhalo.grid.grid import size_text

Item = TypeVar("Item")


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
        rows = [Row(name, runs[0].shape, runs) for runs in grouped(folder.runs, likeness.identity).values()]
        rows.sort(key=_order)
        notes = [*_placement(rows), *_mixed(rows), *_baselines(rows, report.baseline), *_checksums(rows)]
        report.subjects.append(plain(f"{name}: {_subject(rows)}"))
        notes += _gaps(name, rows, folder.gaps)
        report.notes += [plain(f"{name}, {note}" if report.is_comparison else note) for note in notes]
        report.rows += rows
    if report.is_comparison:
        report.notes += map(plain, _compare(report))
    report.rows.sort(key=_order)  # it is stable, so the folders stay in order within a shape
    return report


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    groups: dict[Any, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _order(row: Row) -> tuple[int, int]:
    return row.ranks, row.shape.nodes


def _named(paths: list[Path]) -> dict[str, Path]:
    """By as much of each path's end as tells them apart."""
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {str(Path(*path.parts[-depth:])): path for path in paths}


def _shapes(rows: Iterable[Row]) -> str:
    return ", ".join(dict.fromkeys(str(row.shape) for row in rows))


def _flagged(rows: Sequence[Row], flag: str, reason: str) -> str:
    for row in rows:
        row.flag(flag)
    return f"{_shapes(rows)}: {flag}: {reason}."


def _subject(rows: Sequence[Row]) -> str:
    def text(run: Run) -> str:
        cells = likeness.size(run, run.scaling) + (" cells a rank" if run.scaling == "weak" else " cells in all")
        return (
            f"{run.record.model}, {run.scaling} scaling of {cells}, {run.record.dtype}, on {' and '.join(run.hardware)}"
            f", transport {run.record.transport}"
        )

    several = [row for row in rows if row.ranks > 1]
    return "; ".join(dict.fromkeys(text(row.typical) for row in several or rows)) or "no results yet"


def _placement(rows: Sequence[Row]) -> Iterator[str]:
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
    yield from _differences(rows, likeness.settings)
    for same_shape in grouped(rows, lambda row: row.seats).values():
        yield from _differences(same_shape, likeness.chosen)
        yield from _unrecorded(same_shape)


def _unrecorded(rows: Sequence[Row]) -> Iterator[str]:
    """Flag the rows that stand apart only because less is known of them."""
    known = {row: likeness.traits(row.typical).items() for row in rows}
    for row, own in known.items():
        if lacking := {name for other in known.values() if own < other for name, _ in other - own}:
            reason = f"{len(row.runs)} run(s) do not record {', '.join(sorted(lacking))}. They are not averaged"
            yield _flagged([row], "mixed settings", reason)


def _differences(rows: Sequence[Row], traits_of: Callable[[Run], likeness.Traits]) -> Iterator[str]:
    """Flag the rows that depart from the value that most runs have."""
    traits = {row: traits_of(row.typical) for row in rows}
    for name in dict.fromkeys(name for each in traits.values() for name in each):
        values: dict[str, list[Row]] = {}
        for row in rows:
            if name in traits[row]:
                values.setdefault(traits[row][name], []).append(row)
        usual = max(values, key=lambda value: sum(len(row.runs) for row in values[value]))
        for value, odd in values.items():
            if value != usual:
                reason = f"{name} {value}, against {usual} in {_shapes(values[usual])}. They are not averaged"
                yield _flagged(odd, "mixed hardware" if name == "hardware" else "mixed settings", reason)


def _baselines(rows: Sequence[Row], shape: Shape) -> Iterator[str]:
    candidates = [row for row in rows if row.seats == (shape, shape.ranks)]
    for row in rows:
        fitting = [row] if row in candidates else [each for each in candidates if _is_alike(row.typical, each.typical)]
        row.baseline = max(fitting, key=lambda each: each.throughput, default=None)  # the one that flatters least
    if lacking := [row for row in rows if row.baseline is None]:
        lack = f"the run of {shape} differs in hardware or settings" if candidates else f"there is no run of {shape}"
        yield _flagged(lacking, "no baseline", f"{lack}, so there is no speed-up. Add one, or choose a --baseline")
    if doubtful := [row for row in rows if row.baseline and row.baseline is not row and row.baseline.typical.sharing]:
        yield _flagged(doubtful, "shared baseline", f"{shape} shared its devices, which flatters the efficiency")


def _is_alike(run: Run, baseline: Run) -> bool:
    sizes = {likeness.size(each, run.scaling) for each in (run, baseline)}
    return len(sizes) == 1 and likeness.work(run) == likeness.work(baseline)


def _problem(run: Run) -> tuple[object, ...]:
    return run.record.model, run.record.dtype, tuple(run.record.grid)


def _checksums(rows: Sequence[Row]) -> Iterator[str]:
    def start(row: Row) -> tuple[object, ...]:
        record = row.typical.record
        return *_problem(row.typical), record.steps, record.device, (record.versions or {}).get("oceanhalo")

    for alike in grouped(rows, start).values():
        if len({str(run.record.checksum) for row in alike for run in row.runs if run.record.checksum}) > 1:
            grid = size_text(alike[0].typical.record.grid)
            reason = f"runs of {grid} cells gave different answers. Run oceanhalo doctor on those nodes"
            yield _flagged(alike, "checksums differ", reason)


def _gaps(folder: str, rows: list[Row], gaps: Sequence[Gap]) -> Iterator[str]:
    """A shape with no result gets a row too, so that the table shows the hole."""
    for gap in gaps:
        if gap.shape is None:
            yield f"{gap.flag}: {gap.reason}."
            continue
        if not any(row.shape == gap.shape for row in rows):
            rows.append(Row(folder, gap.shape, []))
        yield _flagged([row for row in rows if row.shape == gap.shape], gap.flag, gap.reason)


def _compare(report: Report) -> Iterator[str]:
    by_folder = grouped((row for row in report.rows if row.runs), lambda row: row.folder)
    first = by_folder.get(report.folders[0], [])
    for name, rows in by_folder.items():
        for row in rows:
            alike = [
                each for each in first if (each.seats, _problem(each.typical)) == (row.seats, _problem(row.typical))
            ]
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
    """These change with the shape, so each row is held against its peer."""
    found: dict[str, list[Row]] = {}
    for row in rows:
        theirs = likeness.chosen((row.peer or row).typical)
        for name, value in likeness.chosen(row.typical).items():
            if theirs.get(name, value) != value:
                found.setdefault(f"{name} {value}, against {theirs[name]}", []).append(row)
    return [f"{text} in {_shapes(odd)}" for text, odd in found.items()]


def _values(rows: Sequence[Row]) -> dict[str, list[str]]:
    pairs = dict.fromkeys(pair for row in rows for pair in likeness.settings(row.typical).items())
    return {name: [value for _, value in found] for name, found in grouped(pairs, lambda pair: pair[0]).items()}
