"""RawKernel: the real CUDA source, compiled for the host by g++."""

import ctypes
import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

import numpy

from cupy._arrays import ndarray
from cupy.cuda import get_current_stream

_PRELUDE = (Path(__file__).parent / "prelude.h").read_text()
_PYTHON_TYPES = {int: numpy.int64, float: numpy.float64, bool: numpy.bool_}


class RawKernel:
    launched = 0

    def __init__(self, code, name, options=()):
        self._text = f"{_PRELUDE}\n{code}\nLAUNCHER({name}, {int('typedef float real' in code)})\n"
        # Unless it is told not to, NVRTC fuses products and sums.
        self._flags = ["-ffp-contract=off"] if "--fmad=false" in options else ["-ffp-contract=fast", "-march=native"]
        self._library = None

    def compile(self, log_stream=None):
        if os.environ.get("STANDIN_FAULT") == "no-nvrtc":
            raise RuntimeError("CuPy failed to load libnvrtc.so.12: cannot open shared object file")
        name = hashlib.sha256(repr((self._text, self._flags)).encode()).hexdigest()[:24]
        path = Path(os.environ["STANDIN_BUILD"], f"{name}.so")
        with open(path.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                command = ["g++", "-O2", "-std=c++17", "-shared", "-fPIC", *self._flags, "-x", "c++", "-", "-o"]
                subprocess.run([*command, path.with_suffix(".part")], input=self._text, text=True, check=True)
                path.with_suffix(".part").rename(path)
        self._library = ctypes.CDLL(str(path))

    def __call__(self, grid, block, args, **kwargs):
        if self._library is None:
            self.compile()
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        if min(grid) < 1 or max(grid[1:]) > 65535 or numpy.prod(block) > 1024 or block[2] > 64:
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: grid {grid}, block {block}")
        values = [_by_value(argument) for argument in args]
        sizes = (ctypes.c_long * (len(values) + 1))(*map(len, values), 0)
        if not self._library.takes(sizes):
            raise TypeError(f"arguments of {list(sizes)[:-1]} bytes do not match the kernel's")
        RawKernel.launched += 1
        pointers, shape = (ctypes.c_char_p * len(values))(*values), (ctypes.c_uint * 6)(*grid, *block)
        get_current_stream()._add(lambda: self._library.launch(shape, pointers))


def _by_value(argument):
    """An array goes as its pointer alone, and a Python number in its widest type."""
    if isinstance(argument, ndarray):
        return numpy.uint64(argument.data.ptr).tobytes()
    if isinstance(argument, numpy.ndarray) and argument.size != 1:
        raise TypeError("You are trying to pass a numpy.ndarray as a kernel parameter.")
    return _PYTHON_TYPES.get(type(argument), lambda same: same)(argument).tobytes()
