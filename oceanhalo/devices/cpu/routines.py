"""The hand-written kernels of `native`, called with NumPy arrays.

A kernel's first arguments are its thread's number, the number of threads, and the number of items.
"""

import ctypes
import functools
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.devices.cpu import compiler
from oceanhalo.devices.cpu.sweeps import pool

_ITEMS_PER_THREAD = 2**14
_C_TYPES: dict[str, Any] = {"int64": ctypes.c_int64, "float64": ctypes.c_double}


class CpuRoutine(NamedTuple):
    file: str
    name: str
    dtype: str
    dimensions: int
    threads: int

    def __call__(self, count: int, *arguments: Any) -> None:
        if not count:
            return
        given = [np.array(each, np.int64) if isinstance(each, tuple) else each for each in arguments]
        function = _function(self.file, self.name, self.dtype, self.dimensions, tuple(map(_type_name, given)))
        values = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in given]
        parts = max(1, min(self.threads, count // _ITEMS_PER_THREAD))
        on_threads(self.threads, parts, lambda part: function(part, parts, count, *values))


def on_threads(threads: int, parts: int, action: Callable[[int], object]) -> None:
    running = [pool(threads).submit(action, part) for part in range(1, parts)]
    try:
        action(0)
    finally:
        if running:
            wait(running)
    for job in running:
        job.result()


def _type_name(argument: Any) -> str:
    if isinstance(argument, np.ndarray):
        return f"{argument.dtype.name}*"
    return "float64" if isinstance(argument, float) else "int64"


@functools.cache
def _function(file: str, name: str, dtype: str, dimensions: int, types: tuple[str, ...]) -> Any:
    """Each kernel is compiled when it is first called, into a file of its own."""
    types = ("int64", "int64", "int64", *types)
    source = compiler.native_source(file, dtype).replace("DIMENSIONS = 3", f"DIMENSIONS = {dimensions}")
    source += f"\nfrom oceanhalo.devices.cpu.intrinsics import entry\nkernel = entry{types}({name})\n"
    signature = ctypes.CFUNCTYPE(None, *(_C_TYPES.get(each, ctypes.c_void_p) for each in types))
    return signature(compiler.compiled(source).address)
