"""The rows that taps read in a backward sweep, which go to the host in blocks so that it seldom waits for a GPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.device import Array, Device

_MOST_ENTRIES = 2**20


class Readings:
    """Collects the rows of `steps` steps as they are, on this rank alone."""

    def __init__(self, device: Device, steps: int) -> None:
        self._device, self._steps = device, steps
        self._buffer: Array = None
        self._buffered = 0
        self._blocks: list[NDArray[Any]] = []

    def take(self, rows: Array) -> None:
        """The rows of one pass. No pass has more than the first."""
        steps, width = rows.shape
        if self._buffer is None:
            room = max(steps, min(self._steps, _MOST_ENTRIES // max(1, width)))
            self._buffer = self._device.empty(room * width, rows.dtype).reshape(room, width)
        if self._buffered + steps > self._buffer.shape[0]:
            self._empty_buffer()
        self._device.copy(self._buffer[self._buffered : self._buffered + steps], rows)
        self._buffered += steps

    def rows(self) -> NDArray[Any]:
        self._empty_buffer()
        return np.concatenate(self._blocks)

    def _empty_buffer(self) -> None:
        self._blocks.append(self._device.read(self._buffer[: self._buffered]))
        self._buffered = 0
