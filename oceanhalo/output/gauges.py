"""The group `gauges` of an output file, and its copy as CSV. A row counts once its time is finite."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from oceanhalo.files import write_whole
from oceanhalo.grid.grid import Grid
from oceanhalo.output import layout
from oceanhalo.output.reading import finished_times, gauge_fields, gauge_names

GROUP = "gauges"


class GaugeTable(NamedTuple):
    grid: Grid
    points: Mapping[str, Mapping[str, float]]
    fields: Sequence[str]
    rows: int

    def lay_out(self, file: h5py.File, attributes: Mapping[str, Mapping[str, Any]]) -> list[h5py.Dataset]:
        """Returns the arrays that the run fills."""
        group = file.create_group(GROUP)
        group.create_dataset("gauge", data=list(self.points), dtype=h5py.string_dtype()).make_scale("gauge")
        for axis in self.grid.axes:
            group[axis] = [point[axis] for point in self.points.values()]
            group[axis].dims[0].attach_scale(group["gauge"])
            layout.describe(group[axis], layout.axis_attributes(self.grid, axis))
        time = layout.variable(group, "time", (self.rows,), np.float64, attributes["time"])
        time.make_scale("time")
        for name in self.fields:
            described = {**attributes.get(name, {}), "cell_methods": "time: point"}
            described["coordinates"] = " ".join(self.grid.axes)
            array = layout.variable(group, name, (self.rows, len(self.points)), np.float64, described)
            for dimension, scale in zip(array.dims, (time, group["gauge"]), strict=True):
                dimension.attach_scale(scale)
        return [time, *(group[name] for name in self.fields)]


def csv_beside(output: Path) -> Path:
    return output.with_name(f"{output.stem}.gauges.csv")


def write_csv(output: Path) -> None:
    """A heading starts with the field's name, so no spreadsheet takes a gauge's name for a formula."""
    with layout.opened(output, "output") as file:
        group, text = file[GROUP], io.StringIO()
        times, fields, names = finished_times(group), gauge_fields(file), gauge_names(file)
        units = {field: layout.text(group[field].attrs.get("units", "")) for field in fields}
        headings = [
            f"{field} at {name}" + f" ({units[field]})" * bool(units[field]) for field in fields for name in names
        ]
        values = np.column_stack([times, *(group[field][: len(times)] for field in fields)])
    rows = (["" if np.isnan(value) else repr(value) for value in row] for row in values.tolist())
    csv.writer(text, lineterminator="\n").writerows([["time (s)", *headings], *rows])
    write_whole(csv_beside(output), text.getvalue())
