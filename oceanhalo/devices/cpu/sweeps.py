"""Sweeps on the CPU: cut among threads, written as tables, and run."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.body import sweep_order
from oceanhalo.compiler.emit_llvm import FRAME
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.rings import WIDEST, Rings
from oceanhalo.devices.cpu import jit, tables, tuning
from oceanhalo.devices.cpu.tables import Blocks, Entry
from oceanhalo.devices.work import Move, Poll, Stage, Sweep, encode
from oceanhalo.grid.box import Box, Index, dot, largest, minus, plus

if TYPE_CHECKING:
    from oceanhalo.devices.cpu.device import Cpu

_POLLS = 64
"""How often a sweep stops to let messages move, while any are on their way."""


class Job:
    """One thread's table. It can be run in parts, since the rings stay in that thread's scratch."""

    def __init__(self, bindings: "CpuBindings", blocks: Blocks, entries: Sequence[Entry], scratch: int) -> None:
        self._device, self._scratch, self._blocks = bindings.device, scratch, blocks.total
        self._arrays = (tables.write_table(blocks, entries), bindings.addresses, bindings.scalars)
        self._functions = [(entry.function, entry.in_fours) for entry in entries]
        """The table has only their addresses."""
        self._run = functools.partial(self._device.drive, *(array.ctypes.data for array in self._arrays))

    def __call__(self, poll: Poll | None = None, thread: int = 0) -> None:
        done, scratch = 0, self._device.scratch(thread, self._scratch)
        while poll is not None and done < self._blocks and not poll():
            start, done = done, min(self._blocks, done + 1 + self._blocks // _POLLS)
            self._run(scratch, start, done)
        self._run(scratch, done, self._blocks)


class CpuBindings:
    def __init__(self, device: "Cpu", slots: int, scalars: int) -> None:
        self.device = device
        self.addresses = np.zeros(slots, np.int64)
        self.scalars = np.zeros(scalars, device.dtype)

    def set_addresses(self, addresses: tuple[int, ...]) -> None:
        self.addresses[:] = addresses

    def set_scalars(self, values: NDArray[Any]) -> None:
        self.scalars[:] = values

    def mover(self, moves: Sequence[Move]) -> Callable[[], object]:
        if not moves:
            return lambda: None
        order = functools.partial(sweep_order, march=0 if any(move.box.shape[0] > 1 for move in moves) else 1)
        lo = tuple(map(min, zip(*(move.box.lo for move in moves), strict=True)))
        box = Box(order(lo), order(largest(*(move.box.hi for move in moves))))
        return Job(self, Blocks(box.lo, box.shape, (1, 1, 1)), [Entry(box, encode(moves, order))], 0)

    def sweeper(self, sweep: Sweep) -> Callable[[Poll | None], object]:
        rounds = [
            [self._job(sweep, part) for part in parts if any(box.size for box in part)]
            for piece in sweep.pieces
            for parts in _share_out(sweep, piece, self.device.threads)
        ]
        rounds = [jobs for jobs in rounds if jobs]
        if len(rounds) == 1 and len(rounds[0]) == 1:
            return rounds[0][0]
        return functools.partial(run_rounds, rounds, self.device.threads)

    def _job(self, sweep: Sweep, piece: Sequence[Box]) -> Job:
        device, kernels = self.device, [stage.kernel for stage in sweep.stages]
        order = functools.partial(sweep_order, march=kernels[0].march)
        boxes = [Box(order(box.lo), order(box.hi)) for box in piece]
        lags = [order(minus(stage.lag, sweep.stages[0].lag)) for stage in sweep.stages]
        code = {kernel: self._code(kernel) for kernel in kernels}
        ring_bytes = device.dtype.itemsize * max(rings.entries // rings.row for rings, _, _ in code.values())
        limit = tuning.block_limit(kernels, largest(*(box.shape for box in boxes)), device.cache_entries, ring_bytes)
        blocks = tables.cover(boxes, lags, (*limit[:2], WIDEST) if sweep.tile.layout.wraps else limit, device.alignment)
        fetches = _fetches(sweep.stages, lags, blocks.size, order(sweep.strides), device.target.vector_bytes)
        entries, scratch = [], 0
        for stage, box, lag, cells, fetch in zip(sweep.stages, boxes, lags, piece, fetches, strict=True):
            rings, function, in_fours = code[stage.kernel]
            frame = [*[0] * FRAME.index("plane"), *order(sweep.strides)[:2], 1, *fetch, *stage.slots]
            faces = zip(sweep.tile.walls.hi, stage.kernel.stagger, strict=True)
            walls = order(tuple(wall if face else tables.NO_WALL for wall, face in faces))
            reached = sweep.tile.entries(cells, stage.kernel.stagger)
            moves = encode([move for move in stage.moves if (move.box & reached).size], order)
            entries.append(Entry(box, moves, lag, walls, function, in_fours, frame, stage.first_scalar, scratch))
            scratch += rings.scratch(min(box.shape[1], blocks.size[1]) + stage.kernel.stagger[1 - stage.kernel.march])
        return Job(self, blocks, entries, scratch)

    def _code(self, kernel: Kernel) -> tuple[Rings, jit.Function, jit.Function | None]:
        body, target = kernel.body(self.device.dtype.name), self.device.target
        source = jit.source_of(body, target, 1)
        in_fours = jit.function_of(body, target, 2) if tuning.runs_in_fours(kernel, source) else None
        return source.rings, jit.function_of(body, target, 1), in_fours


def _fetches(stages: Sequence[Stage], lags: Sequence[Index], size: Index, strides: Index, step: int) -> list[Index]:
    """Only a block's first stage meets new memory. So each of the others prefetches a share of one buffer for the
    next block: a slot, an offset from its own rows, and the bytes for each vector."""
    first = stages[0]
    slots = [slot for slot, b in zip(first.slots, first.kernel.buffers, strict=True) if not getattr(b, "one_axis", 0)]
    shares = max(1, (len(stages) - 1) // len(slots))
    ahead = size[0] + first.kernel.reach(constants=False)[first.kernel.march]
    fetches: list[Index] = [(slots[0], 0, 0)]
    for lag, (slot, share) in zip(lags[1:], itertools.product(slots, range(shares)), strict=False):
        fetches.append((slot, dot(plus(lag, (ahead, 0, share * size[2] // shares)), strides), -(-step // shares)))
    return fetches + fetches[:1] * (len(stages) - len(fetches))


def _share_out(sweep: Sweep, piece: Sequence[Box], threads: int) -> list[list[list[Box]]]:
    """Two rounds of parts that can run at once: slabs that narrow from stage to stage, then the gaps between."""
    stages, whole = sweep.stages, max(piece, key=lambda box: box.size)
    lags = [minus(stage.lag, stages[0].lag) for stage in stages]
    room = [length // max(1, 4 * lag) for length, lag in zip(whole.shape, lags[-1], strict=True)]
    room[2] *= not sweep.tile.layout.wraps
    threads = min(threads, tuning.useful_threads([stage.kernel for stage in stages], whole.shape))
    axis = next((axis for axis in range(3) if room[axis] >= threads), room.index(max(room)))
    threads = max(1, min(threads, room[axis]))
    cuts = [whole.lo[axis] + whole.shape[axis] * number // threads for number in range(1, threads)]

    def part(start: int, stop: int, sign: int) -> list[Box]:
        narrowing = (sign * lag[axis] for lag in lags)
        return [box.clipped(axis, start + by, stop - by) for box, by in zip(piece, narrowing, strict=True)]

    ends = [-tables.NO_WALL, *cuts, tables.NO_WALL]
    return [[part(*pair, 1) for pair in itertools.pairwise(ends)], [part(cut, cut, -1) for cut in cuts]]


@functools.cache
def pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="oceanhalo")


os.register_at_fork(after_in_child=pool.cache_clear)  # a forked process has none of those threads


def run_rounds(rounds: Sequence[Sequence[Callable[..., None]]], threads: int, poll: Poll | None) -> None:
    for own, *others in rounds:
        running = [pool(threads).submit(job, None, thread) for thread, job in enumerate(others, 1)]
        try:
            own(poll)
        finally:
            if running:
                wait(running)
        for job in running:
            job.result()
