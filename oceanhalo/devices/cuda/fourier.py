"""Fourier transforms by cuFFT, through CuPy, which keeps the plans.

Axes go one at a time, so that a line meets the same plan on any layout.
"""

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
        cupyx.scipy.fft.rfft(cupy.zeros(2, gpu.dtype))  # CuPy loads the library only now

    def forward(self, real: Array, spectrum: Array, axes: int) -> None:
        for batch in self._batches(real, 2):
            spectrum[batch] = cupyx.scipy.fft.rfft(real[batch])
        if axes == 2:
            self.along(spectrum, 1, inverse=False)

    def inverse(self, spectrum: Array, real: Array, axes: int, factor: float) -> None:
        if axes == 2:
            self.along(spectrum, 1, inverse=True)
        # NumPy ignores the imaginary parts of the mean and the Nyquist mode. With any, cuFFT's result is undefined.
        length = real.shape[2]
        for part in (1,) if length % 2 else (1, length + 1):
            self._gpu.copy(spectrum.view(real.dtype)[:, :, part], 0)
        for batch in self._batches(real, 2):
            result = cupyx.scipy.fft.irfft(spectrum[batch], length, norm="forward")
            result *= factor
            real[batch] = result

    def along(self, spectrum: Array, axis: int, inverse: bool) -> None:
        function, norm = (cupyx.scipy.fft.ifft, "forward") if inverse else (cupyx.scipy.fft.fft, "backward")
        for batch in self._batches(spectrum, axis):
            spectrum[batch] = function(spectrum[batch], axis=axis, norm=norm)

    def _batches(self, array: Array, axis: int) -> list[tuple[slice, ...]]:
        self._gpu.follow_stream()
        return batches(array.shape, (axis,), _BATCH_BYTES // array.dtype.itemsize)
