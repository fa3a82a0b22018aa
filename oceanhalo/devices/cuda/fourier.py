"""Fourier transforms by cuFFT, through CuPy, which keeps the plans."""

from typing import TYPE_CHECKING

import cupy
import cupyx.scipy.fft

from oceanhalo.devices.device import Array
from oceanhalo.devices.work import batches

if TYPE_CHECKING:
    from oceanhalo.devices.cuda.device import Gpu

_BATCH_BYTES = 2**26
"""CuPy copies a view before it transforms it, so a batch bounds the memory that this takes."""


class GpuFourier:
    def __init__(self, gpu: "Gpu") -> None:
        self._gpu = gpu
        cupyx.scipy.fft.rfftn(cupy.zeros(2, gpu.dtype))  # CuPy loads the library only now

    def forward(self, real: Array, spectrum: Array, axes: int) -> None:
        whole = (1, 2)[-axes:]
        for batch in self._batches(real, whole):
            spectrum[batch] = cupyx.scipy.fft.rfftn(real[batch], axes=whole)

    def inverse(self, spectrum: Array, real: Array, axes: int, factor: float) -> None:
        whole = (1, 2)[-axes:]
        for batch in self._batches(real, whole):
            result = cupyx.scipy.fft.irfftn(spectrum[batch], real.shape[-axes:], whole, norm="forward")
            result *= factor
            real[batch] = result

    def along(self, spectrum: Array, axis: int, inverse: bool) -> None:
        function, norm = (cupyx.scipy.fft.ifft, "forward") if inverse else (cupyx.scipy.fft.fft, "backward")
        for batch in self._batches(spectrum, (axis,)):
            spectrum[batch] = function(spectrum[batch], axis=axis, norm=norm)

    def _batches(self, array: Array, whole: tuple[int, ...]) -> list[tuple[slice, ...]]:
        self._gpu.follow_stream()
        return batches(array.shape, whole, _BATCH_BYTES // array.dtype.itemsize)
