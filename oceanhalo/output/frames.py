"""A run's output: one CF file, in which a frame counts once its time is finite."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oceanhalo.comm.parallel_file import ParallelFile, write_at
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import Quantity
from oceanhalo.files import refusal
from oceanhalo.grid.box import ZERO, Box, strided_shape
from oceanhalo.output import layout
from oceanhalo.output.gauges import GROUP, GaugeTable

Attributes = Mapping[str, Any]


@dataclass
class Frames:
    """`series` are the numbers that each frame has besides its fields. Every method is collective."""

    path: Path
    domain: Domain
    fields: Mapping[str, Quantity]
    series: Sequence[str]
    attributes: Mapping[str, Attributes]
    """By variable, and under "" the file's own."""
    dtype: np.dtype[Any]
    stride: int
    statics: Mapping[str, Quantity] = field(default_factory=dict)
    """Written once, with the first frame."""
    gauges: GaugeTable | None = None

    def __post_init__(self) -> None:
        self._comm = self.domain._context.comm
        self._writer = ParallelFile(self._comm)
        everything = {**self.fields, **self.statics}
        self._shapes = {name: strided_shape(each.shape, self.stride) for name, each in everything.items()}

    def size(self, count: int) -> int:
        """In bytes, for this many frames."""
        frame, once = ([self._shapes[name] for name in names] for names in (self.fields, self.statics))
        return count * layout.size_of(frame, self.dtype) + layout.size_of(once, self.dtype)

    def lay_out(self, count: int, keep: int = 0) -> None:
        """Make the file anew for this many frames, with the first `keep` of those that it has now."""
        self._comm.on_root(lambda: self._lay_out(count, keep), f"laying out {self.path.name}")
        self.attach()

    def attach(self) -> None:
        gauged = [f"{GROUP}/{name}" for name in ("time", *self.gauges.fields)] if self.gauges else []

        def offsets() -> dict[str, int]:
            with layout.opened(self.path, "output") as file:
                return {name: file[name].id.get_offset() for name in (*self._shapes, *self.series, "time", *gauged)}

        self._offsets = self._comm.on_root(offsets, f"opening {self.path.name}")

    def write(self, frame: int, time: float, numbers: Mapping[str, float]) -> None:
        for name, values in {**(self.statics if frame == 0 else {}), **self.fields}.items():
            offset = self._offsets[name] + frame * layout.size_of([self._shapes[name]], self.dtype)
            layout.write_quantity(self._writer, self.path, offset, values, self.dtype, self.stride)
        self._write_row(frame, {**numbers, "time": time})

    def write_gauges(self, row: int, time: float, values: Mapping[str, Any]) -> None:
        self._write_row(row, {f"{GROUP}/{name}": each for name, each in {**values, "time": time}.items()})

    def make_durable(self) -> None:
        """Before a checkpoint, since a resumed run does not write the frames before it again."""
        self._writer.sync(self.path)

    def _write_row(self, row: int, numbers: Mapping[str, Any]) -> None:
        def write() -> None:
            try:
                with open(self.path, "r+b", buffering=0) as file:
                    for name, each in numbers.items():
                        values = np.array(each, np.float64, ndmin=1)
                        write_at(file.fileno(), self._offsets[name] + row * values.nbytes, values)
            except OSError as error:
                raise refusal(self.path, error) from error

        self._comm.on_root(write, f"writing {self.path.name}")

    def _lay_out(self, count: int, keep: int) -> None:
        draft = layout.draft_of(self.path)
        with layout.new_file(draft, "output") as file:
            layout.describe(file, {"Conventions": "CF-1.10", **self.attributes[""]})
            timed = [self._variable(file, name, (count,)) for name in ("time", *self.series, *self.fields)]
            file["time"].make_scale("time")
            for array in timed[1:]:
                array.dims[0].attach_scale(file["time"])
            others = [self._variable(file, name, ()) for name in self.statics]
            others += self.gauges.lay_out(file, self.attributes) if self.gauges else []
            file.flush()
            layout.fill_with_nan(draft, {array.id.get_offset(): (array.size, array.dtype) for array in timed + others})
            if keep:
                with layout.opened(self.path, "output") as old:
                    for array in timed + others:
                        _copy(array, old[array.name], keep if array in timed else len(array))
        layout.publish(self.path)

    def _variable(self, file: h5py.File, name: str, leading: tuple[int, ...]) -> h5py.Dataset:
        values = self.fields.get(name) or self.statics.get(name)
        shape, dtype = ((*leading, *self._shapes[name]), self.dtype) if values else (leading, np.dtype(np.float64))
        array = layout.variable(file, name, shape, dtype, self.attributes.get(name, {}))
        for number, scale in enumerate(self._scales(file, values) if values else (), start=len(leading)):
            array.dims[number].attach_scale(scale)
        return array

    def _scales(self, file: h5py.File, values: Quantity) -> list[h5py.Dataset]:
        grid, scales = self.domain.grid, []
        for name in (name for name, along in zip("zyx", values._kind.varies, strict=True) if along):
            faces, axis = name in values.stagger, grid.axes[name]
            label = name + "_face" * faces
            if label not in file:
                file[label] = (axis.faces if faces else axis.centres)[:: self.stride]
                file[label].make_scale(label)
                described = {"axis": name.upper(), "long_name": f"{name} of cell {'faces' if faces else 'centres'}"}
                layout.describe(file[label], layout.axis_attributes(grid, name) | described)
            scales.append(file[label])
        return scales


def _copy(array: h5py.Dataset, old: h5py.Dataset, rows: int) -> None:
    """In small slabs, from the first entry along the first axis up to this one."""
    for row in range(min(rows, len(old))) if array.ndim == 4 else [None]:
        shape = array.shape[1:] if array.ndim == 4 else (min(rows, len(old)), *array.shape[1:])
        for slab in Box(ZERO, (*shape, 1, 1)[:3]).slabs(2**16):
            where = (*([] if row is None else [row]), *slab.slices[: len(shape)])
            array[where] = old[where]
