"""A run's output: one CF file, in which a frame counts once its time is finite."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from oceanhalo.comm.parallel_file import ParallelFile, own_file, word_sum, write_at
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.pictures import coordinates
from oceanhalo.domain.quantity import Quantity
from oceanhalo.faces import core_of
from oceanhalo.grid.box import ZERO, Box, strided_shape
from oceanhalo.grid.grid import Grid
from oceanhalo.output import georeference, hdf5
from oceanhalo.output.checksums import Extent, sum_in_file
from oceanhalo.output.claim import Claim
from oceanhalo.output.drafts import new_draft

Attributes = Mapping[str, Any]
REMEDY = "Put back a copy of it, or start the run anew with --overwrite (overwrite=True in Python)."


GROUP = "gauges"


class GaugeTable(NamedTuple):
    """The file's group of gauges. A row counts once its time is finite."""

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


@dataclass
class Frames:
    """`series` are the numbers that each frame has besides its fields. Every method but `read_gauges` is collective."""

    claim: Claim
    domain: Domain
    fields: Mapping[str, Quantity]
    series: Sequence[str]
    attributes: Mapping[str, Attributes]
    """The attributes of each variable, and under "" the file's own."""
    dtype: np.dtype[Any]
    stride: int
    statics: Mapping[str, Quantity] = field(default_factory=dict)
    """Written once, with the first frame."""
    gauges: GaugeTable | None = None
    total: int = 0
    """The `word_sum` of the frames and the gauges' rows that the run has written."""

    def __post_init__(self) -> None:
        self._comm, self.path = core_of(self.domain).comm, self.claim.path
        self._writer = ParallelFile(self._comm, self.claim.require)
        everything = {**self.fields, **self.statics}
        self._shapes = {name: strided_shape(each.shape, self.stride) for name, each in everything.items()}

    def size(self, count: int) -> int:
        """The bytes that this many frames take."""
        frame, once = ([self._shapes[name] for name in names] for names in (self.fields, self.statics))
        return count * hdf5.size_of(frame, self.dtype) + hdf5.size_of(once, self.dtype)

    def create(self, count: int, keep: int = 0) -> None:
        """Make the file anew for this many frames, with the first `keep` of those that it has now."""
        with self.claim.guarding():
            self._offsets = self._comm.on_root(lambda: self._create(count, keep), f"creating {self.path.name}")

    def attach(self, count: int) -> None:
        """Go on in the file that is there, which has room for this many frames."""

        def offsets() -> dict[str, int]:
            with hdf5.opened(self.path, "output", REMEDY) as file:
                rows = self.gauges.rows if self.gauges else 0
                found = {name: hdf5.offset_of(file[name], *form) for name, form in self._forms(count, rows).items()}
            self.claim.adopt()
            return found

        self._offsets = self._comm.on_root(offsets, f"opening {self.path.name}")

    def total_in_file(self, frames: int, rows: int) -> int:
        """The `total` of so many frames and rows of gauges, as the file has them now."""

        def extents() -> list[Extent]:
            with hdf5.opened(self.path, "output", REMEDY) as file:
                found = []
                for name, (shape, dtype) in self._forms(frames, rows).items():
                    offset = hdf5.offset_of(file[name], (len(file[name]), *shape[1:]), dtype)
                    found.append(Extent(offset, math.prod(shape) * bool(frames or name not in self.statics), dtype))
                return found

        return sum_in_file(self._comm, self.path, self._comm.on_root(extents, f"checking {self.path.name}"))

    def _forms(self, frames: int, rows: int) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        """The shape and type of each array that the run fills."""
        double = np.dtype(np.float64)
        forms = {name: ((frames, *self._shapes[name]), self.dtype) for name in self.fields}
        forms |= {name: (self._shapes[name], self.dtype) for name in self.statics}
        forms |= dict.fromkeys(("time", *self.series), ((frames,), double))
        if self.gauges:
            forms[f"{GROUP}/time"] = ((rows,), double)
            forms |= {f"{GROUP}/{name}": ((rows, len(self.gauges.points)), double) for name in self.gauges.fields}
        return forms

    def write(self, frame: int, time: float, numbers: Mapping[str, float]) -> None:
        total = 0
        for name, values in {**(self.statics if frame == 0 else {}), **self.fields}.items():
            offset = self._offsets[name] + frame * hdf5.size_of([self._shapes[name]], self.dtype)
            total += hdf5.write_quantity(self._writer, self.path, offset, values, self.dtype, self.stride)
        self.total += total + self._write_row(frame, {**numbers, "time": time})

    def write_gauges(self, row: int, time: float, values: Mapping[str, Any]) -> None:
        self.total += self._write_row(row, {f"{GROUP}/{name}": each for name, each in {**values, "time": time}.items()})

    def read_gauges(self, first: int, end: int) -> NDArray[Any]:
        """These rows, on rank 0: the time, and then each field at each gauge."""
        assert self.gauges is not None
        columns = []
        with own_file(self.path, self.claim.require) as descriptor:
            for name, width in {"time": 1, **dict.fromkeys(self.gauges.fields, len(self.gauges.points))}.items():
                start = self._offsets[f"{GROUP}/{name}"] + 8 * width * first
                columns.append(np.frombuffer(os.pread(descriptor, 8 * width * (end - first), start)).reshape(-1, width))
        return np.hstack(columns)

    def make_durable(self) -> None:
        """Flush the frames to the disk. A checkpoint needs that, since a resumed run does not write them again."""
        self._writer.sync(self.path)

    def _write_row(self, row: int, numbers: Mapping[str, Any]) -> int:
        """Returns its `word_sum`."""

        def write() -> int:
            arrays = {name: np.array(each, np.float64, ndmin=1) for name, each in numbers.items()}
            with own_file(self.path, self.claim.require) as descriptor:
                for name, values in arrays.items():
                    write_at(descriptor, self._offsets[name] + row * values.nbytes, values)
                self.claim.renew(descriptor)
            return word_sum(np.concatenate([*arrays.values()]))

        return self._comm.on_root(write, f"writing {self.path.name}")

    def _create(self, count: int, keep: int) -> dict[str, int]:
        """Returns the arrays' offsets."""
        with hdf5.new_file(draft := new_draft(self.path), "output") as file:
            hdf5.describe(file, {"Conventions": "CF-1.10", **self.attributes[""]})
            timed = [self._variable(file, name, (count,)) for name in ("time", *self.series, *self.fields)]
            file["time"].make_scale("time")
            for array in timed[1:]:
                array.dims[0].attach_scale(file["time"])
            others = [self._variable(file, name, ()) for name in self.statics]
            georeference.add(file, self.domain.grid, timed + others)
            others += self.gauges.create(file, self.attributes) if self.gauges else []
            file.flush()
            hdf5.fill_with_nan(draft, {array.id.get_offset(): (array.size, array.dtype) for array in timed + others})
            if keep:
                with hdf5.opened(self.path, "output", REMEDY) as old:
                    for array in timed + others:
                        _copy(array, old[array.name], keep if array in timed else len(array))
            offsets = {array.name.removeprefix("/"): array.id.get_offset() for array in timed + others}
        self.claim.publish(draft)
        return offsets

    def _variable(self, file: h5py.File, name: str, leading: tuple[int, ...]) -> h5py.Dataset:
        values = self.fields.get(name) or self.statics.get(name)
        shape, dtype = ((*leading, *self._shapes[name]), self.dtype) if values else (leading, np.dtype(np.float64))
        array = hdf5.variable(file, name, shape, dtype, self.attributes.get(name, {}))
        for number, scale in enumerate(self._scales(file, values) if values else (), start=len(leading)):
            array.dims[number].attach_scale(scale)
        return array

    def _scales(self, file: h5py.File, values: Quantity) -> list[h5py.Dataset]:
        grid, scales = self.domain.grid, []
        for name, places in coordinates(values, self.stride).items():
            faces = name in values.stagger
            label = name + "_face" * faces
            if label not in file:
                file[label] = places
                file[label].make_scale(label)
                described = {"axis": name.upper(), "long_name": f"{name} of cell {'faces' if faces else 'centres'}"}
                hdf5.describe(file[label], hdf5.axis_attributes(grid, name) | described)
            scales.append(file[label])
        return scales


def _copy(array: h5py.Dataset, old: h5py.Dataset, rows: int) -> None:
    """Copy the first so many rows of an old array, in small slabs."""
    for row in range(min(rows, len(old))) if array.ndim == 4 else [None]:
        shape = array.shape[1:] if array.ndim == 4 else (min(rows, len(old)), *array.shape[1:])
        for slab in Box(ZERO, (*shape, 1, 1)[:3]).slabs(2**16):
            where = (*([] if row is None else [row]), *slab.slices[: len(shape)])
            array[where] = old[where]
