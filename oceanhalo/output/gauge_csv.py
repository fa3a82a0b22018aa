"""The gauges as CSV. It is a copy of the output's rows: new ones are appended, and a file that differs is made anew."""

import csv
import io
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from oceanhalo.files import refusing, stamp, whole_file
from oceanhalo.output import dates
from oceanhalo.output.frames import Frames, GaugeTable

_BLOCK_VALUES, _BLOCK_BYTES = 2**12, 2**16


class Mark(NamedTuple):
    """How far the file is written. A checkpoint keeps it, so that a resumed run need not format those rows again."""

    rows: int
    size: int
    crc: int

    def after(self, rows: int, data: bytes) -> "Mark":
        return Mark(self.rows + rows, self.size + len(data), zlib.crc32(data, self.crc))


def csv_beside(output: Path) -> Path:
    return output.with_name(f"{output.stem}.gauges.csv")


class GaugeCsv:
    """Keeps the CSV file up to date with the output's gauges. It is used on rank 0 alone."""

    def __init__(self, frames: Frames, table: GaugeTable, mark: Sequence[int] | None) -> None:
        self._path, self._rows, self._require = csv_beside(frames.path), frames.read_gauges, frames.claim.require
        units = {name: frames.attributes.get(name, {}).get("units", "") for name in ("time", *table.fields)}
        self._start = dates.start_of(units["time"])
        self._unit = dates.unit_for(self._start, [table.every]) if self._start else ""
        self._heading = _heading(table, units, dated=self._start is not None)
        self._block = max(1, _BLOCK_VALUES // (1 + len(table.fields) * len(table.points)))
        self.mark = None if mark is None else Mark(*mark)
        self._left: object = None
        """The file's stamp after the last update."""

    def update(self, rows: int) -> None:
        """Make it hold the first so many rows."""
        self._require()
        if self.mark and self._path.is_file() and os.access(self._path, os.R_OK | os.W_OK):
            with refusing(self._path):
                appended = self._append(self.mark, rows)
            if appended:
                return
        with whole_file(self._path) as file:
            file.write(self._heading)
            mark = Mark(0, 0, 0).after(0, self._heading)
            for count, data in self._blocks(0, rows):
                file.write(data)
                mark = mark.after(count, data)
            self._require()
        self.mark, self._left = mark, stamp(self._path)

    def _append(self, mark: Mark, rows: int) -> bool:
        """False if the file does not begin as the mark says."""
        with open(self._path, "r+b", buffering=0) as file:
            self._require()
            if stamp(self._path) != self._left and not self._begins_right(file, mark):
                return False
            file.truncate(file.seek(mark.size))
            try:
                for count, data in self._blocks(mark.rows, rows):
                    rest = memoryview(data)
                    while rest:
                        rest = rest[file.write(rest) :]
                    self.mark = mark = mark.after(count, data)
            except BaseException:
                file.truncate(mark.size)  # a number that is cut short would read as another
                raise
        self._left = stamp(self._path)
        return True

    def _begins_right(self, file: io.FileIO, mark: Mark) -> bool:
        heading, crc = os.pread(file.fileno(), len(self._heading), 0), 0
        for start in range(0, mark.size, _BLOCK_BYTES):
            crc = zlib.crc32(file.read(min(_BLOCK_BYTES, mark.size - start)), crc)
        return (heading, crc) == (self._heading, mark.crc)

    def _blocks(self, first: int, end: int) -> Iterator[tuple[int, bytes]]:
        """The text of these rows, some at a time, and how many those are."""
        for start in range(first, end, self._block):
            values = self._rows(start, min(start + self._block, end))
            lines = [",".join(map(repr, row)).replace("nan", "") for row in values.tolist()]
            if self._start:
                days = dates.iso(self._start, values[:, 0], self._unit)
                lines = [f"{line},{date}" for line, date in zip(lines, days, strict=True)]
            yield len(lines), "\n".join([*lines, ""]).encode()


def _heading(table: GaugeTable, units: Mapping[str, str], dated: bool) -> bytes:
    """Each starts with the field's name, so no spreadsheet takes a gauge's name for a formula. The date goes last, so
    that the other columns are where they are without it."""
    ends = {field: f" ({units[field]})" * bool(units[field]) for field in table.fields}
    gauges = [f"{field} at {name}{end}" for field, end in ends.items() for name in table.points]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(["time (s)", *gauges, *["date (UTC)"] * dated])
    return text.getvalue().encode()
