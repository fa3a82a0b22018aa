"""The hand-written kernels, called with CuPy arrays. A kernel's first argument is the number of items."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oceanhalo.compiler.emit_cells import THREADS
from oceanhalo.devices.cuda.launches import compiled

if TYPE_CHECKING:
    from oceanhalo.devices.cuda.device import Gpu


class GpuRoutine(NamedTuple):
    gpu: "Gpu"
    source: str
    name: str

    def __call__(self, count: int, *arguments: Any) -> None:
        if count:
            self.gpu.follow_stream()
            kernel = compiled(self.source, self.name, self.gpu.number)
            kernel((-(-count // THREADS),), (THREADS,), tuple(map(_by_value, (count, *arguments))))


def _by_value(argument: Any) -> Any:
    """CuPy passes an array of one record as a struct."""
    if isinstance(argument, tuple):
        return np.array([(argument,)], [("words", np.int64, (len(argument),))])
    if isinstance(argument, float):
        return np.float64(argument)
    return np.int64(argument) if isinstance(argument, int) else argument
