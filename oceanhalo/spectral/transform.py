"""The stages of a distributed transform, over three buffers that are kept."""

import math
from typing import Any

import numpy as np

from oceanhalo.devices.device import Array, Batched
from oceanhalo.domain.context import Context
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.trailing import padded, strides_of, trailing_box, trailing_view
from oceanhalo.grid.grid import own_axes
from oceanhalo.spectral.decomposition import decompose
from oceanhalo.spectral.transpose import Side, Transpose, as_reals


class Transform:
    """The transform between this rank's tile of a field and `spectrum`.

    The data goes to and fro between two buffers, and what leaves the rank is packed in the third.
    """

    def __init__(self, context: Context, decomposition: str) -> None:
        self._context, grid, rank = context, context.grid, context.comm.rank
        self._shape = padded(grid.shape, 1)
        self.boxes = boxes = decompose(self._shape, padded(own_axes(grid, context.layout.counts), 1), decomposition)
        self._tiles = [trailing_box(grid, context.layout.tile(each).box) for each in range(context.comm.size)]
        self._transposed = [self._tiles != boxes.real, *(boxes.stages[n - 1] != boxes.stages[n] for n in (1, 2))]
        """Whether a transpose comes before each axis."""
        entries = max(self._tiles[rank].size, *(2 * stage[rank].size for stage in boxes.stages))
        count = 3 if any(self._transposed) else 1
        context.storage.require_room(count)
        with context.comm.together("loading the FFT library"):
            self._fourier = context.device.fourier()
        batched = self._fourier if isinstance(self._fourier, Batched) and self._shape[0] > 1 else None
        self._y_first = batched is not None and self._transposed[2]
        self._y_and_z = None if batched is None or self._transposed[2] else batched.along_y_and_z
        self._buffers = [context.device.empty(entries, context.device.dtype) for _ in range(count)]
        self._homes = [sum(self._transposed[1 : stage + 1]) % 2 for stage in range(3)]
        self._stages = [self.block(self._buffers[home], stage) for stage, home in enumerate(self._homes)]
        self.spectrum = self._stages[2]
        if self._transposed[0]:
            self._real = self._buffers[1][: boxes.real[rank].size].reshape(boxes.real[rank].shape)
        self._sides = [as_reals(stage, strides_of(own)) for stage, own in zip(boxes.stages, self._stages, strict=True)]
        self._transposes: dict[Any, Transpose] = {}
        self._invalidate()

    def block(self, reals: Array, stage: int = 2) -> Array:
        """A flat array as this rank's complex box."""
        box = self.boxes.stages[stage][self._context.comm.rank]
        flat = self._context.device.retyped(reals[: 2 * box.size], np.result_type(reals.dtype, np.complex64))
        if self._y_first and (stage == 1 or (stage == 0 and not self._transposed[1])):
            depth, height, width = box.shape
            return flat.reshape(height, depth, width).swapaxes(0, 1)
        return flat.reshape(box.shape)

    def tile(self, field: StoredField) -> Array:
        """This rank's cells of a field, as an array [z, y, x]."""
        return trailing_view(self._context.grid, field.buffer, self._context.tile.cells)

    def forward(self, tile: Array) -> None:
        if self._transposed[0]:
            self._transpose("in", Side(self._tiles, strides_of(tile)), Side(self.boxes.real), tile, self._real)
        real = self._real if self._transposed[0] else tile
        self._compute(0, self._fourier.forward, real, self._stages[0], 2 - self._transposed[1])
        self._between(0, 1)
        if self._y_and_z and self._transposed[1]:
            self._compute(2, self._y_and_z, self.spectrum, False)
        else:
            self._along(1, inverse=False)
            self._between(1, 2)
            self._along(2, inverse=False)

    def inverse(self, tile: Array) -> None:
        if self._y_and_z:
            self._compute(2, self._y_and_z, self.spectrum, True)
        else:
            self._along(2, inverse=True)
            self._between(2, 1)
            self._along(1, inverse=True)
        self._between(1, 0)
        real, factor = self._real if self._transposed[0] else tile, 1 / math.prod(self._shape)
        axes = 1 if self._y_and_z or self._transposed[1] else 2
        self._compute(0, self._fourier.inverse, self._stages[0], real, axes, factor)
        if self._transposed[0]:
            self._transpose("out", Side(self.boxes.real), Side(self._tiles, strides_of(tile)), self._real, tile)
        self._invalidate()

    def _invalidate(self) -> None:
        """Put a NaN in the spectrum, whose buffer now holds values that depend on the layout."""
        self._context.device.copy(self._buffers[self._homes[2]][:1], math.nan)

    def _along(self, stage: int, inverse: bool) -> None:
        """Transform along y or z. With no transpose before it, y has already been transformed with x."""
        if self._transposed[1] if stage == 1 else self._shape[0] > 1:
            self._compute(stage, self._fourier.along, self._stages[stage], 2 - stage, inverse)

    def _compute(self, stage: int, action: Any, *args: object) -> None:
        if self._stages[stage].size:
            self._context.timed("transform", action, *args)

    def _between(self, old: int, new: int) -> None:
        if self._transposed[max(old, new)]:
            ends = (self._stages[old], self._stages[new])
            self._transpose((old, new), self._sides[old], self._sides[new], *ends, receiver=self._homes[old])

    def _transpose(self, name: object, old: Side, new: Side, source: Array, target: Array, receiver: int = 0) -> None:
        key = (name, old.strides, new.strides)
        if key not in self._transposes:
            self._transposes[key] = Transpose(self._context, old, new, self._buffers[2], self._buffers[receiver])
        self._context.timed("transpose", self._transposes[key], source, target)
