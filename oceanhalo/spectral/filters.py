"""What a spectrum is multiplied by, in real arithmetic, whose bits do not depend on the shape of a rank's block."""

import functools
from typing import Any

import numpy as np

from oceanhalo.devices import summary
from oceanhalo.devices.arrays import is_on_gpu
from oceanhalo.devices.device import Array, Device
from oceanhalo.domain.trailing import padded
from oceanhalo.errors import InputError


class Factors:
    """A copy on the device of some numbers that broadcast against a block of this shape."""

    def __init__(self, device: Device, given: Any, shape: tuple[int, ...]) -> None:
        values = _checked(given, shape)
        self._device, self.is_complex = device, values.dtype.kind == "c"
        dtype = np.result_type(device.dtype, np.complex64) if self.is_complex else device.dtype
        if isinstance(values, np.ndarray):
            array = device.uploaded(values.astype(dtype, order="C"))
        else:
            device.copy(array := device.empty(values.size, dtype).reshape(values.shape), values)
        self.reals = device.retyped(array.reshape(padded(values.shape, 1)), device.dtype)

    def multiply(self, block: Array, conjugate: bool) -> None:
        """Multiply a block [z, y, x] in place."""
        if not block.size:
            return
        device, pairs = self._device, self._device.retyped(block, self._device.dtype)
        device.follow_stream()
        if not self.is_complex:
            _scale(pairs, self.reals)
            return
        turned = device.empty(pairs.size, device.dtype).reshape(pairs.shape)
        for part, other in zip(_parts(turned), _parts(pairs)[::-1], strict=True):
            device.copy(part, other)
        negated = _parts(turned)[conjugate]
        negated *= -1
        for each, by in zip((pairs, turned), _parts(self.reals), strict=True):
            _scale(each, by)
        device.add(pairs, turned)


class Checksums:
    """Takes checksums of contiguous arrays on this rank."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._for_size = functools.cache(lambda size: device.summariser([summary.array_survey(size, summary.HASH)]))

    def __call__(self, reals: Array) -> int:
        return self._for_size(reals.size)([self._device.address(reals)], np.empty(0))[0].hashed if reals.size else 0


def _parts(pairs: Array) -> tuple[Array, Array]:
    return pairs[:, :, 0::2], pairs[:, :, 1::2]


def _scale(pairs: Array, by: Array) -> None:
    for part in _parts(pairs):
        part *= by


def _checked(given: Any, shape: tuple[int, ...]) -> Any:
    what = "multiply takes real or complex numbers that broadcast against this rank's spectrum"
    if np.ma.is_masked(given):
        raise InputError(f"{what}, with no masked entries. Choose their value with .filled().")
    values = given if is_on_gpu(given) else np.asarray(given)
    if values.dtype.kind not in "fiubc":
        raise InputError(f"{what}, not a {type(given).__name__}. Compute them from fft.wavenumbers.")
    sizes = zip(values.shape[::-1], shape[::-1], strict=False)
    if values.ndim > len(shape) or any(own not in (1, wanted) for own, wanted in sizes):
        raise InputError(
            f"{what}, of shape {shape}; got {values.shape}. Compute them from fft.wavenumbers, or cut those of the "
            "whole spectrum with fft.region."
        )
    return values
