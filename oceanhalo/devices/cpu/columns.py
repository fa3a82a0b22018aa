"""An operation on columns on the CPU: cut among threads, and run by `native.columns`."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.body import sweep_box, sweep_order
from oceanhalo.compiler.columns import Columns
from oceanhalo.compiler.emit_llvm import WIDEST, new_frame
from oceanhalo.devices.cpu import compiler, jit, tuning
from oceanhalo.devices.cpu.runtime import CpuRuntime
from oceanhalo.devices.cpu.tables import LINE, ColumnsRecord
from oceanhalo.devices.records import packed
from oceanhalo.devices.work import Poll, Stage, Sweep
from oceanhalo.grid.box import Box, round_up, times
from oceanhalo.grid.layout import even_share
from oceanhalo.stencils.columns import TRIDIAGONAL

_NARROWEST, _MOST_LANES = 128, 32
_LEVELS_AHEAD = 3
"""How far along the columns the arguments' kernel prefetches. The hardware does not, across rows so far apart."""


def parts_of(kernel: Columns, box: Box, threads: int) -> list[Box]:
    """A box of whole columns for each thread that is of use."""
    axis = max((axis for axis in range(3) if axis != kernel.column.axis), key=lambda a: min(box.shape[a], threads))
    count = min(threads, tuning.useful_threads([kernel], box.shape), box.shape[axis]) if box.size else 0
    shares = (even_share(box.shape[axis], part, count) for part in range(count))
    return [box.with_range(axis, box.lo[axis] + share.start, box.lo[axis] + share.stop) for share in shares]


class ColumnsJob:
    """One thread's part. Its scratch has the kernel's rings, a row for each argument, and then the work's own room."""

    def __init__(
        self, device: CpuRuntime, sweep: Sweep, box: Box, addresses: NDArray[Any], scalars: NDArray[Any]
    ) -> None:
        (stage,), real, self._device = sweep.stages, device.dtype, device
        record, self._scratch = _record(device, sweep, stage, box, len(addresses))
        arrays = (packed(record), addresses, scalars)
        self._kept = (record, arrays)  # the kernel has only their addresses
        run = compiler.native("columns", "columns", (ColumnsRecord, np.dtype(np.int64), real, real), real.name)
        self._run = functools.partial(run, *(array.ctypes.data for array in arrays))

    def __call__(self, poll: Poll | None = None, thread: int = 0) -> None:
        self._run(self._device.scratch(thread, self._scratch))


def _record(device: CpuRuntime, sweep: Sweep, stage: Stage, box: Box, slots: int) -> tuple[ColumnsRecord, int]:
    """A box's record, and the entries of scratch that it needs."""
    kernel = stage.kernel
    assert isinstance(kernel, Columns)
    column, body = kernel.column, kernel.body(device.dtype.name)
    order = functools.partial(sweep_order, march=kernel.march)
    box, strides, axis = sweep_box(box, kernel.march), order(sweep.strides), order((0, 1, 2)).index(column.axis)
    width, work_row, work_rows = _room(box, axis, column.op == TRIDIAGONAL, len(column.args), device.cache_entries)
    streams = [slot for slot, kind in zip(stage.slots, kernel.fields, strict=False) if kind.varies == kernel.varies]
    streams += {stage.slots[kernel.home]} - {*streams} if column.varies == kernel.varies else ()
    ahead = _LEVELS_AHEAD * strides[axis] * (-1 if column.reverse else 1) * (axis < 2)
    fetch = (streams[0], ahead, device.target.vector_bytes) if streams else (0, 0, 0)
    rings, argument_row = round_up(jit.source_of(body, device.target, 1).rings.scratch(1), LINE), width + 3 * LINE
    record = ColumnsRecord(
        op=column.op,
        axis=axis,
        reverse=int(column.reverse),
        box=box,
        strides=strides,
        result_slot=stage.slots[kernel.home],
        result_strides=order(times(sweep.stored.along(column.varies).strides, column.varies)),
        function=jit.function_of(body, device.target, 1),
        frame=new_frame(strides, [*stage.slots, *range(slots, slots + len(column.args))], fetch),
        addresses=np.zeros(slots + len(column.args), np.int64),
        slots=slots,
        streams=np.array(streams[1:], np.int64),
        stream_count=len(streams[1:]),
        ahead=ahead,
        first_scalar=stage.first_scalar,
        width=width,
        arguments=len(column.args),
        first_argument=rings,
        argument_row=argument_row,
        first_work=rings + len(column.args) * argument_row,
        work_row=work_row,
    )
    return record, record.first_work + work_row * work_rows


def _room(box: Box, axis: int, solves: bool, arguments: int, cache_entries: int) -> tuple[int, int, int]:
    """The cells of a row that are taken at once, and the length and number of the work's rows. A solve comes back
    along its columns, so they should still be in the cache."""
    levels = box.shape[axis]
    if axis == 2:
        rows = (2 + arguments) * levels
        return WIDEST - LINE, max(1, min(_MOST_LANES, math.prod(box.shape[:2]), 8 * cache_entries // rows)), rows
    width = min(WIDEST, round_up(box.shape[2] + LINE, LINE))
    if solves:
        width = min(width, max(_NARROWEST, round_up(cache_entries // (4 * levels), LINE)))
    return width, width + LINE, levels if solves else 1
