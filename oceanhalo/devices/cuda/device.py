"""An NVIDIA GPU as a device."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike, NDArray

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import cheapest_steps, fused_steps
from oceanhalo.devices import summary
from oceanhalo.devices.cuda import sources
from oceanhalo.devices.cuda.driver import gpu_identity
from oceanhalo.devices.cuda.launches import GpuBindings, Launch, compiled
from oceanhalo.devices.cuda.nccl import Nccl
from oceanhalo.devices.cuda.routines import GpuRoutine
from oceanhalo.devices.cuda.stencils import source_of
from oceanhalo.devices.cuda.summariser import GpuSummariser
from oceanhalo.devices.device import Array, Fourier
from oceanhalo.errors import SetupError
from oceanhalo.grid.box import Index

_BYTES_PER_PASS = 2**29
"""What a GPU moves in some 200 microseconds, to cover a message and the Python of a pass. This is modelled."""


@contextlib.contextmanager
def on_stream(stream: Any) -> Iterator[None]:
    """Not `with stream`, whose exit forgets a stream that the user chose by `use()`, and goes back to the default."""
    before = cupy.cuda.get_current_stream()
    stream.use()
    try:
        yield
    finally:
        before.use()


class _Signal:
    def __init__(self) -> None:
        self._event = cupy.cuda.Event(disable_timing=True)

    def record(self) -> None:
        self._event.record()

    def wait(self) -> None:
        cupy.cuda.get_current_stream().wait_event(self._event)

    def synchronize(self) -> None:
        self._event.synchronize()


class Gpu:
    kind = "gpu"
    comment = "//"
    threads, widest_wrap = 1, 0
    interior_shares: Sequence[float] = ()

    def __init__(self, dtype: np.dtype[Any], number: int) -> None:
        cupy.cuda.Device(number).use()
        properties = cupy.cuda.runtime.getDeviceProperties(number)
        self.dtype, self.number = dtype, number
        self.name: str = properties["name"].decode()
        self.identity = gpu_identity(number)
        self.cache_bytes: int = properties["l2CacheSize"]
        self.alignment = 128 // dtype.itemsize
        self.processors: int = properties["multiProcessorCount"]
        # Open MPI's copies wait for the legacy default stream, so an interior there would hold the halos back.
        self._background = cupy.cuda.Stream(non_blocking=True)
        self._side = cupy.cuda.Stream(non_blocking=True, priority=-1)
        self._recorder = cupy.cuda.Stream(non_blocking=True)
        self._last = cupy.cuda.get_current_stream()
        self._peak = 0
        self.before_blocking: Callable[[], None] = lambda: None

    def check(self) -> None:
        """Compile and run a real kernel, which is the only proof that this CuPy works."""
        values = self.allocate(3)
        self.write(values, np.array([1, 2, 4], self.dtype))
        summarise = self.summariser([summary.array_survey(3, summary.SUM)])
        if summarise([self.address(values)], np.empty(0))[0].sum != 7:
            raise RuntimeError("a test kernel gave a wrong result")

    def follow_stream(self) -> None:
        """Where the caller has moved to another stream, put its work after ours on the last one."""
        if cupy.cuda.runtime.getDevice() != self.number:
            raise SetupError(
                f"This domain is on GPU {self.number}, but CuPy's current device is another. "
                f"Call cupy.cuda.Device({self.number}).use() first."
            )
        current = cupy.cuda.get_current_stream()
        if current.ptr != self._last.ptr:
            current.wait_event(self._last.record())
            self._last = current

    def allocate(self, entries: int) -> Array:
        self.follow_stream()
        array = cupy.full(entries, np.nan, self.dtype)
        self.peak_bytes()
        return array

    def empty(self, entries: int, dtype: DTypeLike) -> Array:
        self.follow_stream()
        array = cupy.empty(entries, dtype)
        self.peak_bytes()
        return array

    def pinned_like(self, array: Array) -> NDArray[Any]:
        pinned: NDArray[Any] = cupyx.empty_pinned(max(1, array.size), array.dtype)
        return pinned[: array.size]

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def write(self, view: Array, values: NDArray[Any]) -> None:
        self.follow_stream()
        # asarray stages the values in pinned memory of its own, so the caller may change them at once.
        view[...] = cupy.asarray(np.array(values, view.dtype, order="C"))

    def read(self, view: Array) -> NDArray[Any]:
        self.follow_stream()
        self.before_blocking()
        with on_stream(self._last):  # for a strided view, get leaves a `with` of its own
            values: NDArray[Any] = view.get()
        return values

    def copy(self, target: Array, source: Array | float) -> None:
        self.follow_stream()
        target[...] = source

    def add(self, target: Array, source: Array) -> None:
        self.follow_stream()
        target += source

    def running_sum(self, array: Array) -> None:
        self.follow_stream()
        array.cumsum(dtype=array.dtype, out=array)

    def routine(self, file: str, name: str, dimensions: int = 3) -> GpuRoutine:
        return GpuRoutine(self, sources.routine_source(file, self.dtype.name, dimensions), name)

    def fourier(self) -> Fourier:
        try:
            from oceanhalo.devices.cuda.fourier import GpuFourier

            return GpuFourier(self)
        except (ImportError, OSError) as error:
            raise SetupError(
                f"CuPy cannot load cuFFT ({error}). Load the CUDA module, or install CuPy's [ctk] extra."
            ) from error

    def peer_library(self) -> Nccl:
        return Nccl()

    def start_download(self, pinned: NDArray[Any], array: Array) -> None:
        if array.size:
            array.get(out=pinned, blocking=False)

    def start_upload(self, array: Array, pinned: NDArray[Any]) -> None:
        if array.size:
            array.set(pinned)

    def free_bytes(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())

    def peak_bytes(self) -> int:
        self._peak = max(self._peak, cupy.get_default_memory_pool().total_bytes())
        return self._peak

    def release(self) -> None:
        self.before_blocking()  # freeing waits for the device
        cupy.get_default_memory_pool().free_all_blocks()

    def source(self, kernel: Kernel) -> str:
        return source_of(kernel, self.dtype.name).text

    def native(self, name: str) -> Any:
        return compiled(sources.native_source(self.dtype.name), name, self.number)

    def bindings(self, slots: int, scalars: int) -> GpuBindings:
        return GpuBindings(self, slots, scalars)

    def best_steps(self, kernels: Sequence[Kernel], tile: Index, seams: Index, messages: bool) -> int:
        """A deeper halo saves a GPU only messages and launches, so it is just deep enough to hide those."""
        traffic = math.prod(tile) * self.dtype.itemsize * sum(len(kernel.buffers) for kernel in kernels)
        # Once a pass outlasts its overhead, which the host and the side stream bear meanwhile, more steps gain nothing.
        useful = [steps for steps in fused_steps(kernels) if (steps - 1) * traffic < _BYTES_PER_PASS]
        return cheapest_steps(kernels, useful, tile, seams, _BYTES_PER_PASS / traffic)

    def capture(self, launches: Iterable[Launch]) -> Any:
        # On a stream of its own, because the default stream cannot be captured.
        with on_stream(self._recorder):
            self._recorder.begin_capture()
            try:
                for launch in launches:
                    launch()
            finally:
                graph = self._recorder.end_capture()
        return graph

    def summariser(self, surveys: Sequence[summary.Survey]) -> GpuSummariser:
        return GpuSummariser(self, surveys)

    def background(self) -> Any:
        return on_stream(self._background)

    def side(self) -> Any:
        return on_stream(self._side)

    def signal(self) -> _Signal:
        return _Signal()

    def synchronize(self) -> None:
        self.follow_stream()
        self.before_blocking()
        self._last.synchronize()

    def timestamp(self) -> Any:
        event = cupy.cuda.Event()
        event.record()
        return event

    def seconds(self, start: Any, end: Any) -> float:
        self.before_blocking()
        start.synchronize()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000

    def annotate(self, name: str | None) -> None:
        if name is None:
            cupy.cuda.nvtx.RangePop()
        else:
            cupy.cuda.nvtx.RangePush(name)
