"""The CPU as a device."""

import contextlib
import ctypes
import functools
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oceanhalo.compiler.emit_llvm import SLACK
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.devices import host
from oceanhalo.devices.cpu import compiler, jit, tuning
from oceanhalo.devices.cpu.routines import CpuRoutine
from oceanhalo.devices.cpu.surveys import CpuSummariser
from oceanhalo.devices.cpu.sweeps import CpuBindings
from oceanhalo.devices.device import Fourier
from oceanhalo.devices.summary import Survey
from oceanhalo.grid.box import Index

_LINE, _PAGE = 64, 4096
_allocations = itertools.count()


class _NoSignal:
    def record(self) -> None:
        """Work on a CPU is done when its call returns."""

    wait = synchronize = record


class Cpu:
    kind = "cpu"
    identity = "cpu"
    comment = ";"
    widest_wrap = tuning.NARROWEST
    interior_shares: Sequence[float] = (1 / 16, 1 / 4, 1 / 2)

    def __init__(self, dtype: np.dtype[Any], threads: int, thread_cache_bytes: int) -> None:
        self.dtype, self.threads = dtype, threads
        self.name = host.processor_name()
        self.alignment = _LINE // dtype.itemsize
        self.cache_bytes = host.cache_bytes(3, default=2**23)
        self._scratches: dict[int, tuple[NDArray[Any], int]] = {}
        self.cache_entries = thread_cache_bytes // dtype.itemsize

    def allocate(self, entries: int) -> NDArray[Any]:
        # Each array starts at another place in its page, or a kernel's rows would all compete for one cache set.
        wanted = next(_allocations) * 11 * _LINE % _PAGE
        memory = np.full(entries + 2 * SLACK + _PAGE // self.dtype.itemsize, np.nan, self.dtype)
        start = SLACK + (wanted - memory.ctypes.data) % _PAGE // self.dtype.itemsize
        return memory[start : start + entries]

    def empty(self, entries: int, dtype: DTypeLike) -> NDArray[Any]:
        memory = np.empty(entries * np.dtype(dtype).itemsize + _PAGE, np.uint8)
        start = (next(_allocations) * 11 * _LINE - memory.ctypes.data) % _PAGE
        return memory[start : start + memory.size - _PAGE].view(dtype)

    def scratch(self, thread: int, entries: int) -> int:
        """The address of a thread's room for a sweep's rings, which the next sweep takes over."""
        if thread not in self._scratches or self._scratches[thread][0].size < entries:
            array = self.allocate(entries)
            self._scratches[thread] = (array, self.address(array))
        return self._scratches[thread][1]

    def address(self, array: NDArray[Any]) -> int:
        return array.ctypes.data

    def write(self, view: NDArray[Any], values: NDArray[Any]) -> None:
        view[...] = values

    def copy(self, target: NDArray[Any], source: NDArray[Any] | float) -> None:
        target[...] = source

    def add(self, target: NDArray[Any], source: NDArray[Any]) -> None:
        target += source

    def running_sum(self, array: NDArray[Any]) -> None:
        array.cumsum(dtype=array.dtype, out=array)

    def routine(self, file: str, name: str, dimensions: int = 3) -> CpuRoutine:
        return CpuRoutine(file, name, self.dtype.name, dimensions, self.threads)

    def fourier(self) -> Fourier:
        from oceanhalo.devices.cpu.fourier import CpuFourier  # scipy is slow to import

        return CpuFourier(self.threads)

    def read(self, view: NDArray[Any]) -> NDArray[Any]:
        return view.copy()

    def free_bytes(self) -> int:
        return host.free_bytes()

    def peak_bytes(self) -> int:
        return host.peak_bytes()

    def release(self) -> None:
        """NumPy frees an array with its last reference."""

    def source(self, kernel: Kernel) -> str:
        return jit.source_of(kernel.body(self.dtype.name), self.target, 1).text

    @functools.cached_property
    def target(self) -> jit.Target:
        return jit.this_processor()

    def bindings(self, slots: int, scalars: int) -> CpuBindings:
        return CpuBindings(self, slots, scalars)

    def best_steps(self, kernels: Sequence[Kernel], tile: Index, seams: Index, messages: bool) -> int:
        return tuning.best_steps(kernels, tile, seams, messages, self.cache_entries)

    @functools.cached_property
    def drive(self) -> Any:
        return self._function("drive", 6)

    @functools.cached_property
    def summarise(self) -> Any:
        return self._function("summarise", 8)

    def summariser(self, surveys: Sequence[Survey]) -> CpuSummariser:
        return CpuSummariser(self, surveys)

    def _function(self, name: str, arguments: int) -> Any:
        """ctypes lets go of the interpreter's lock for the call, so threads run at once."""
        kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
        return kind(compiler.native(name, self.dtype.name).address)

    def side(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    background = side

    def signal(self) -> _NoSignal:
        return _NoSignal()

    def synchronize(self) -> None:
        """Work on a CPU is done when its call returns."""

    def timestamp(self) -> float:
        return time.perf_counter()

    def seconds(self, start: float, end: float) -> float:
        return end - start

    def annotate(self, name: str | None) -> None:
        """NVTX comes with CuPy, which a CPU run does not load."""
