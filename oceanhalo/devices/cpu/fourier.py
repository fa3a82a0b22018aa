"""Fourier transforms by scipy, which gives a line the same bits whatever is transformed with it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from oceanhalo.devices.cpu.runtime import on_threads
from oceanhalo.devices.work import batches

_BATCH_BYTES = 2**18
"""The size of a batch. scipy has no `out`, and a result this small is still in the cache when it is copied."""


class CpuFourier:
    def __init__(self, threads: int) -> None:
        self._threads = threads

    def forward(self, real: NDArray[Any], spectrum: NDArray[Any], axes: int) -> None:
        together = self._together(real, axes)

        def transform(batch: tuple[slice, ...]) -> None:
            spectrum[batch] = scipy.fft.rfftn(real[batch], axes=(1, 2)[-together:])

        self._in_batches(real, together, transform)
        if together < axes:
            self.along(spectrum, 1, inverse=False)

    def inverse(self, spectrum: NDArray[Any], real: NDArray[Any], axes: int, factor: float) -> None:
        together = self._together(real, axes)
        if together < axes:
            self.along(spectrum, 1, inverse=True)

        def transform(batch: tuple[slice, ...]) -> None:
            lines = spectrum[batch]
            if together == 2:
                lines = scipy.fft.ifft(lines, axis=1, norm="forward", overwrite_x=True)
            np.multiply(scipy.fft.irfft(lines, real.shape[2], norm="forward"), factor, out=real[batch])

        self._in_batches(real, together, transform)

    def along(self, spectrum: NDArray[Any], axis: int, inverse: bool) -> None:
        function, norm = (scipy.fft.ifft, "forward") if inverse else (scipy.fft.fft, "backward")
        result = function(spectrum, axis=axis, norm=norm, overwrite_x=True, workers=self._threads)
        if not np.may_share_memory(result, spectrum):  # scipy may overwrite, but does not promise to
            spectrum[...] = result

    def _together(self, real: NDArray[Any], axes: int) -> int:
        """How many axes to transform in one batch: both, if a plane stays in the cache."""
        return axes if real[0].nbytes <= 8 * _BATCH_BYTES and len(real) >= self._threads else 1

    def _in_batches(self, real: NDArray[Any], axes: int, action: Callable[[tuple[slice, ...]], None]) -> None:
        listed = batches(real.shape, (1, 2)[-axes:], _BATCH_BYTES // real.itemsize)
        parts = min(self._threads, len(listed))
        on_threads(self._threads, parts, lambda part: list(map(action, listed[part::parts])))
