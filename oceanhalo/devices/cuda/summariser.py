"""Surveys as kernel launches into one table, which is then copied to the host."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.emit_cells import THREADS
from oceanhalo.devices.cuda.launches import compiled
from oceanhalo.devices.cuda.surveys import ROWS, cover, survey_source
from oceanhalo.devices.summary import WORDS, Summary, Survey, read_rows

if TYPE_CHECKING:
    from oceanhalo.devices.cuda.device import Gpu


class GpuSummariser:
    def __init__(self, device: "Gpu", surveys: Sequence[Survey]) -> None:
        self._device, self._launches, values = device, [], 0
        for survey in surveys:
            if survey.box.size:
                kernel = compiled(survey_source(survey, device.dtype.name), "survey", device.number)
                slots = [survey.slots[kind] for kind in survey.kernel.fields]
                self._launches.append((kernel, *cover(survey, device.processors), values, survey.first_scalar, slots))
            values += len(survey.modes)
        self._table = device.empty(values * ROWS * WORDS, np.int64)
        self._scalars = device.allocate(max(1, sum(len(survey.kernel.scalars) for survey in surveys)))
        self._written = b""
        """The scalars that the device has."""

    def __call__(self, addresses: Sequence[int], scalars: NDArray[Any]) -> list[Summary]:
        device = self._device
        if scalars.tobytes() != self._written:
            device.write(self._scalars, scalars)
            self._written = scalars.tobytes()
        device.copy(self._table, 0)
        for kernel, blocks, frame, first_value, first_scalar, slots in self._launches:
            table = device.address(self._table) + first_value * ROWS * WORDS * 8
            own_scalars = device.address(self._scalars) + first_scalar * device.dtype.itemsize
            pointers = map(np.uint64, (table, own_scalars, *(addresses[slot] for slot in slots)))
            kernel(blocks, (THREADS,), (frame, *pointers))
        return [read_rows(rows) for rows in device.read(self._table).reshape(-1, ROWS, WORDS)]
