"""A run's output: one CF file, in which a frame counts once its time is finite."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oceanhalo.comm.parallel_file import ParallelFile, write_at
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import Quantity
from oceanhalo.files import refusal
from oceanhalo.grid.box import ZERO, Box
from oceanhalo.output import layout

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

    def __post_init__(self) -> None:
        self._comm = self.domain._context.comm
        self._writer = ParallelFile(self._comm)
        self._shapes = {name: layout.strided_shape(field.shape, self.stride) for name, field in self.fields.items()}

    @property
    def frame_bytes(self) -> int:
        return layout.size_of(list(self._shapes.values()), self.dtype)

    def lay_out(self, count: int, keep: int = 0) -> None:
        """Make the file anew for this many frames, with the first `keep` of those that it has now."""
        self._comm.on_root(lambda: self._lay_out(count, keep), f"laying out {self.path.name}")
        self.attach()

    def attach(self) -> None:
        def offsets() -> dict[str, int]:
            with layout.opened(self.path, "output") as file:
                return {name: file[name].id.get_offset() for name in (*self.fields, *self.series, "time")}

        self._offsets = self._comm.on_root(offsets, f"opening {self.path.name}")

    def write(self, frame: int, time: float, numbers: Mapping[str, float]) -> None:
        for name, field in self.fields.items():
            offset = self._offsets[name] + frame * layout.size_of([self._shapes[name]], self.dtype)
            layout.write_quantity(self._writer, self.path, offset, field, self.dtype, self.stride)
        self._comm.on_root(lambda: self._finish(frame, {**numbers, "time": time}), f"writing {self.path.name}")

    def make_durable(self) -> None:
        """Before a checkpoint, since a resumed run does not write the frames before it again."""
        self._writer.sync(self.path)

    def _finish(self, frame: int, numbers: Mapping[str, float]) -> None:
        try:
            with open(self.path, "r+b", buffering=0) as file:
                for name, value in numbers.items():
                    write_at(file.fileno(), self._offsets[name] + 8 * frame, np.array([value], np.float64))
        except OSError as error:
            raise refusal(self.path, error) from error

    def _lay_out(self, count: int, keep: int) -> None:
        draft = layout.draft_of(self.path)
        with layout.new_file(draft, "output") as file:
            layout.describe(file, {"Conventions": "CF-1.10", **self.attributes[""]})
            arrays = [self._variable(file, name, (count,), np.float64) for name in ("time", *self.series)]
            file["time"].make_scale("time")
            for name, field in self.fields.items():
                arrays.append(self._variable(file, name, (count, *self._shapes[name]), self.dtype))
                for number, scale in enumerate(self._scales(file, field), start=1):
                    file[name].dims[number].attach_scale(scale)
            for array in arrays[1:]:
                array.dims[0].attach_scale(file["time"])
            file.flush()
            layout.fill_with_nan(draft, {array.id.get_offset(): (array.size, array.dtype) for array in arrays})
            if keep:
                self._copy_frames(arrays, keep)
        layout.publish(self.path)

    def _variable(self, file: h5py.File, name: str, shape: tuple[int, ...], dtype: Any) -> h5py.Dataset:
        array = layout.reserve(file, name, shape, dtype)
        layout.describe(array, {"_FillValue": np.array([math.nan], dtype), **self.attributes.get(name, {})})
        return array

    def _scales(self, file: h5py.File, field: Quantity) -> list[h5py.Dataset]:
        scales = []
        for along, (name, axis) in zip(
            field._kind.varies, zip("zyx", self.domain.grid._axes, strict=True), strict=True
        ):
            label = name + "_face" * (name in field.stagger)
            if along and label not in file:
                file[label] = (axis.faces if name in field.stagger else axis.centres)[:: self.stride]
                file[label].make_scale(label)
                where = "faces" if name in field.stagger else "centres"
                layout.describe(
                    file[label], {"units": "m", "axis": name.upper(), "long_name": f"{name} of cell {where}"}
                )
                layout.describe(file[label], {"positive": "up"} if name == "z" else {})
            scales += [file[label]] if along else []
        return scales

    def _copy_frames(self, arrays: Sequence[h5py.Dataset], keep: int) -> None:
        with layout.opened(self.path, "output") as old:
            for array in arrays:
                inner = array.shape[1:]
                for frame in range(keep):
                    for slab in Box(ZERO, (*inner, 1, 1, 1)[:3]).slabs(2**18):
                        where = (frame, *slab.slices[: len(inner)])
                        array[where] = old[array.name][where]
