"""cuFFT's plans, with scipy doing the sums. As in cuFFT, a plan sees only two pointers and its own layouts."""

import math
import os
import typing

import numpy
import scipy.fft

from cupy._arrays import empty
from cupy.cuda import get_current_stream

if os.environ.get("STANDIN_FAULT") == "no-cufft":
    raise ImportError("libcufft.so.11: cannot open shared object file")

CUFFT_FORWARD, CUFFT_INVERSE = -1, 1
rounds_by_batch = False
"""Off, a transform has the CPU's bits, so that the kernels around it can be compared exactly."""
_TYPES = {"fFF", "FfF", "FFF", "dDD", "DdD", "DDD"}
"""Of the input, the output and the arithmetic."""


class CuFFTError(RuntimeError):
    pass


class _Side(typing.NamedTuple):
    """The input or the output, as [batch, *lengths], with strides in bytes."""

    shape: tuple
    strides: tuple
    dtype: numpy.dtype

    @property
    def extent(self):
        return sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)) + self.dtype.itemsize

    def at(self, array):
        memory = array._block.bytes
        offset = array.data.ptr - memory.ctypes.data
        if array.data.ptr % numpy.result_type(self.dtype, numpy.complex64).itemsize:
            raise CuFFTError("CUFFT_INVALID_VALUE: even real data must be aligned as complex numbers are")
        if offset + self.extent > memory.size:
            raise CuFFTError("CUFFT_EXEC_FAILED: the layout reaches past the allocation")
        return numpy.ndarray(self.shape, self.dtype, memory, offset, self.strides)


def _side(batch, lengths, embed, stride, distance, dtype):
    if len(embed) != len(lengths) or any(room < n for room, n in zip(embed, lengths, strict=True)):
        raise CuFFTError(f"CUFFT_INVALID_VALUE: {lengths} does not fit in {embed}")
    if min(stride, distance) < 1:
        raise CuFFTError(f"CUFFT_INVALID_VALUE: a stride of {stride} and a distance of {distance}")
    steps = [distance, *(stride * math.prod(embed[axis + 1 :]) for axis in range(len(embed)))]
    side = _Side((batch, *lengths), tuple(step * dtype.itemsize for step in steps), dtype)
    reach = 1
    for step, n in sorted(zip(steps, side.shape, strict=True)):
        if n > 1 and step < reach:
            raise CuFFTError("CUFFT_INVALID_VALUE: the layout puts two entries in one place")
        reach += (n - 1) * step
    return side


class XtPlanNd:
    def __init__(
        self, shape, inembed, istride, idist, idtype, onembed, ostride, odist, odtype, batch, edtype,
        *, order, last_axis, last_size,
    ):  # fmt: skip
        given, made, working = map(numpy.dtype, (idtype, odtype, edtype))
        if given.char + made.char + working.char not in _TYPES:
            raise ValueError("input/output/execution types mismatch")
        if not 1 <= len(shape) <= 3 or min(*shape, batch) < 1:
            raise CuFFTError(f"CUFFT_INVALID_SIZE: {batch} of {shape}")
        half = shape if given == made else (*shape[:-1], shape[-1] // 2 + 1)
        self._input = _side(batch, shape if given.kind == "f" else half, inembed, istride, idist, given)
        self._output = _side(batch, shape if made.kind == "f" else half, onembed, ostride, odist, made)
        self.work_area = empty(batch * math.prod(half), working)

    def fft(self, a, out, direction):
        source, target = self._input.at(a), self._output.at(out)
        if source.dtype == target.dtype and direction not in (CUFFT_FORWARD, CUFFT_INVERSE):
            raise CuFFTError(f"CUFFT_INVALID_VALUE: direction {direction}")
        if a.data.ptr == out.data.ptr:
            _require_alike(self._input, self._output)
        elif numpy.shares_memory(source, target):
            raise CuFFTError("CUFFT_INVALID_VALUE: the input and the output overlap, but not in place")
        get_current_stream()._add(lambda: _transform(source, target, direction))


def _require_alike(source, target):
    """In place, each line must start where it did, and a real one must have no gaps."""
    pairs = list(zip(source.shape, source.strides, target.strides, strict=True))
    if source.dtype != target.dtype:
        pairs[-1:] = [(2, side.strides[-1], side.dtype.itemsize) for side in (source, target)]
    if any(n > 1 and one != other for n, one, other in pairs):
        raise CuFFTError("CUFFT_INVALID_VALUE: in place, the two layouts must agree")


def _transform(source, target, direction):
    """Forward from the last axis and back from the first, which is the CPU's order.

    cuFFT picks its algorithm by the whole plan, so a line may round differently in a batch of another size. A factor
    that is put in and taken out again has that effect.
    """
    factor = 1 + rounds_by_batch / (len(source) + 2)
    values, axes = source * factor, range(1, source.ndim - (source.dtype != target.dtype))
    if source.dtype.kind == "f":
        values, direction = scipy.fft.rfft(values), CUFFT_FORWARD
    if target.dtype.kind == "c" and direction == CUFFT_FORWARD:
        for axis in reversed(axes):
            values = scipy.fft.fft(values, axis=axis)
    else:
        for axis in axes:
            values = scipy.fft.ifft(values, axis=axis, norm="forward")
    if target.dtype.kind == "f":
        values = _hermitian_irfft(values, target.shape[-1])
        source[...] = complex("nan+nanj")  # complex to real overwrites its input, even out of place
    target[...] = values / factor


def _hermitian_irfft(x, n):
    """cuFFT's result is undefined where the mean or the Nyquist mode is not real."""
    undefined = x.imag[..., [0] if n % 2 else [0, -1]].any(axis=-1, keepdims=True)
    return numpy.where(undefined, numpy.nan, scipy.fft.irfft(x, n, norm="forward"))
