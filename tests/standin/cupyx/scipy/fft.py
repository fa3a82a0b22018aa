"""cuFFT's part is played by scipy. As in CuPy, the work is queued, and a view is never transformed in place."""

import os

import cupy
import numpy
import scipy.fft


def _queued(function, x, shape, dtype, **options):
    if os.environ.get("STANDIN_FAULT") == "no-cufft":
        raise ImportError("libcufft.so.11: cannot open shared object file")
    if not isinstance(x, cupy.ndarray) or not x.size:
        raise TypeError("The input must be a cupy.ndarray that is not empty")
    result = cupy.empty(shape, dtype)
    source, target = x._host, result._host
    cupy.cuda.get_current_stream()._add(lambda: numpy.copyto(target, function(source, **options)))
    return result


def fft(x, n=None, axis=-1, norm=None):
    return _queued(scipy.fft.fft, x, x.shape, x.dtype, axis=axis, norm=norm)


def ifft(x, n=None, axis=-1, norm=None):
    return _queued(scipy.fft.ifft, x, x.shape, x.dtype, axis=axis, norm=norm)


def rfft(x, n=None, axis=-1, norm=None):
    shape = (*x.shape[:-1], x.shape[-1] // 2 + 1)
    return _queued(scipy.fft.rfft, x, shape, numpy.result_type(x.dtype, 1j), norm=norm)


def irfft(x, n=None, axis=-1, norm=None):
    return _queued(_hermitian_irfft, x, (*x.shape[:-1], n), x.dtype.char.lower(), n=n, norm=norm)


def _hermitian_irfft(x, n, norm):
    """cuFFT's result is undefined where the mean or the Nyquist mode is not real."""
    undefined = x.imag[..., [0] if n % 2 else [0, -1]].any(axis=-1, keepdims=True)
    return numpy.where(undefined, numpy.nan, scipy.fft.irfft(x, n, norm=norm))
