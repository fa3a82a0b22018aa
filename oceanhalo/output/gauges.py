"""The group `gauges` of an output file. A row counts once its time is finite."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np

from oceanhalo.grid.grid import Grid
from oceanhalo.output import hdf5

GROUP = "gauges"


class GaugeTable(NamedTuple):
    grid: Grid
    points: Mapping[str, Mapping[str, float]]
    fields: Sequence[str]
    rows: int
    every: float

    def create(self, file: h5py.File, attributes: Mapping[str, Mapping[str, Any]]) -> list[h5py.Dataset]:
        """Returns the arrays that the run fills."""
        group = file.create_group(GROUP)
        group.create_dataset("gauge", data=list(self.points), dtype=h5py.string_dtype()).make_scale("gauge")
        for axis in self.grid.axes:
            group[axis] = [point[axis] for point in self.points.values()]
            group[axis].dims[0].attach_scale(group["gauge"])
            hdf5.describe(group[axis], hdf5.axis_attributes(self.grid, axis))
        time = hdf5.variable(group, "time", (self.rows,), np.float64, attributes["time"])
        time.make_scale("time")
        for name in self.fields:
            described = {**attributes.get(name, {}), "cell_methods": "time: point"}
            described["coordinates"] = " ".join(self.grid.axes)
            array = hdf5.variable(group, name, (self.rows, len(self.points)), np.float64, described)
            for dimension, scale in zip(array.dims, (time, group["gauge"]), strict=True):
                dimension.attach_scale(scale)
        return [time, *(group[name] for name in self.fields)]
