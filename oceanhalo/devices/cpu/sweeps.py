"""Sweeps on the CPU: cut among threads and into blocks, and run by `native.drive`.

Blocks tile space, and each stage takes its share of a block shifted back by its lag. So a stage finds its inputs
made moments before, and still in the cache, and the blocks can run in their plain order.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.body import sweep_box, sweep_order
from oceanhalo.compiler.columns import Columns
from oceanhalo.compiler.emit_llvm import WIDEST, Rings, new_frame
from oceanhalo.compiler.kernel import Kernel, Spare
from oceanhalo.compiler.taps import Tapping
from oceanhalo.devices.cpu import compiler, jit, tuning
from oceanhalo.devices.cpu.columns import ColumnsJob, parts_of
from oceanhalo.devices.cpu.runtime import CpuRuntime, run_rounds
from oceanhalo.devices.cpu.tables import NO_WALL, Blocks, StageRecord, SweepRecord, TapsRecord
from oceanhalo.devices.records import packed
from oceanhalo.devices.work import Edit, Move, Place, Poll, Stage, Sweep, moves_within
from oceanhalo.grid.box import Box, Index, dot, largest, minus, plus, round_up

_POLLS = 64
"""How often a sweep stops to let messages move, while any are on their way."""


class Job:
    """One thread's part of a sweep. It can be run a few blocks at a time, since its rings stay in the scratch."""

    def __init__(self, bindings: "CpuBindings", blocks: Blocks, stages: Sequence[StageRecord], scratch: int) -> None:
        self._device, self._scratch, self._blocks = bindings.device, scratch, math.prod(blocks.counts)
        sweep = SweepRecord(blocks, packed(*stages), len(stages))
        arrays = (packed(sweep), bindings.addresses, bindings.scalars)
        self._kept = (stages, sweep, arrays)  # the kernel has only their addresses
        real = self._device.dtype
        drive = compiler.native("drive", "drive", (SweepRecord, np.dtype(np.int64), real, real, int, int), real.name)
        self._run = functools.partial(drive, *(array.ctypes.data for array in arrays))

    def __call__(self, poll: Poll | None = None, thread: int = 0) -> None:
        done, scratch = 0, self._device.scratch(thread, self._scratch)
        while poll is not None and done < self._blocks and not poll():
            start, done = done, min(self._blocks, done + 1 + self._blocks // _POLLS)
            self._run(scratch, start, done)
        self._run(scratch, done, self._blocks)


class CpuBindings:
    def __init__(self, device: CpuRuntime, slots: int, scalars: int) -> None:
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
        march = 0 if any(move.box.shape[0] > 1 for move in moves) else 1
        lo = tuple(map(min, zip(*(move.box.lo for move in moves), strict=True)))
        box = sweep_box(Box(lo, largest(*(move.box.hi for move in moves))), march)
        return Job(self, Blocks(box.lo, box.shape, (1, 1, 1)), [StageRecord(box, *_packed_moves(moves, march))], 0)

    def sweeper(self, sweep: Sweep) -> Callable[[Poll | None], object]:
        if isinstance(kernel := sweep.stages[0].kernel, Columns):
            return self._columns(sweep, kernel)
        rounds = [
            [self._job(sweep, part) for part in parts if any(box.size for box in part)]
            for piece in sweep.pieces
            for parts in _share_out(sweep, piece, self.device.threads)
        ]
        rounds = [jobs for jobs in rounds if jobs]
        if len(rounds) == 1 and len(rounds[0]) == 1:
            return rounds[0][0]
        return functools.partial(run_rounds, rounds, self.device.threads)

    def _columns(self, sweep: Sweep, kernel: Columns) -> Callable[[Poll | None], object]:
        """The sweeper for an operation on columns, which is always its pass's only stage."""
        device, boxes = self.device, [box for (box,) in sweep.pieces if box.size]
        parts = (parts_of(kernel, box, device.threads) for box in boxes)
        rounds = [[ColumnsJob(device, sweep, box, self.addresses, self.scalars) for box in each] for each in parts]
        walls = self.mover(moves_within(sweep.stages[0].moves, boxes))

        def run(poll: Poll | None) -> None:
            run_rounds(rounds, device.threads, poll)
            walls()

        return run

    def _job(self, sweep: Sweep, piece: Sequence[Box]) -> Job:
        device, kernels, march = self.device, [stage.kernel for stage in sweep.stages], sweep.stages[0].kernel.march
        order = functools.partial(sweep_order, march=march)
        boxes = [sweep_box(box, march) for box in piece]
        lags = [order(minus(stage.lag, sweep.stages[0].lag)) for stage in sweep.stages]
        code = {kernel: self._code(kernel) for kernel in kernels if kernel.is_stencil}
        ring_bytes = device.dtype.itemsize * max([0, *(rings.entries // rings.row for rings, _, _ in code.values())])
        limit = tuning.block_limit(kernels, largest(*(box.shape for box in boxes)), device.cache_entries, ring_bytes)
        blocks = _cover(boxes, lags, (*limit[:2], WIDEST) if sweep.tile.layout.wraps else limit, device.alignment)
        fetches = _fetches(sweep.stages, lags, blocks.size, order(sweep.strides), device.target.vector_bytes)
        records, scratch, tap_rows = [], 0, dict[bytes, NDArray[Any]]()
        for stage, box, lag, cells in zip(sweep.stages, boxes, lags, piece, strict=True):
            faces = zip(sweep.tile.walls.hi, stage.kernel.stagger, strict=True)
            walls = order(tuple(wall if face else NO_WALL for wall, face in faces))
            reached = sweep.tile.entries(cells, stage.kernel.stagger)
            in_order = itertools.chain(*stage.folds, stage.moves)
            moves = _packed_moves([move for move in in_order if (move.box & reached).size], march)
            record = StageRecord(box, *moves, lag, walls, first_scalar=stage.first_scalar, first_scratch=scratch)
            if stage.taps is not None:
                record = record._replace(taps=_taps(stage, record, reached, blocks, sweep.strides, tap_rows))
            if not stage.kernel.is_stencil:
                records.append(record)
                continue
            rings, plain, in_2x2 = code[stage.kernel]
            if stage.patches.flags:
                record = record.masked(stage.patches.in_sweep(march), rings, device.lanes)
            frame = new_frame(order(sweep.strides), stage.slots, next(fetches))
            records.append(record._replace(function=plain, function_2x2=in_2x2, frame=frame))
            scratch += rings.scratch(min(box.shape[1], blocks.size[1]) + stage.kernel.stagger[1 - march])
        return Job(self, blocks, records, scratch)

    def _code(self, kernel: Kernel) -> tuple[Rings, jit.Function, jit.Function | int]:
        body, target = kernel.body(self.device.dtype.name), self.device.target
        source = jit.source_of(body, target, 1)
        in_2x2 = jit.function_of(body, target, 2) if tuning.runs_in_2x2(kernel, source) else 0
        return source.rings, jit.function_of(body, target, 1), in_2x2


def _packed_moves(moves: Sequence[Move], march: int) -> tuple[NDArray[np.int64], int]:
    """Moves with their axes in the sweep's order, and their number."""

    def ordered(place: Place) -> Place:
        return Place(place.slot, place.origin, sweep_order(place.strides, march))

    def edits(move: Move) -> tuple[Edit, ...]:
        return tuple(
            edit._replace(strides=sweep_order(edit.strides, march)) if edit.table else edit for edit in move.edits
        )

    records = [Move(sweep_box(m.box, march), ordered(m.source), ordered(m.target), edits(m), m.adds) for m in moves]
    return packed(*records), len(records)


def _taps(
    stage: Stage, record: StageRecord, entries: Box, blocks: Blocks, strides: Index, known: dict[bytes, NDArray[Any]]
) -> TapsRecord:
    """Each tap goes with the block in which the stage comes to its cell. Stages with equal rows share the `known` ones,
    which then stay in the cache."""
    assert stage.taps is not None and isinstance(stage.kernel, Tapping)
    table = stage.taps.within(entries)
    cells = np.minimum(table.cells[:, sweep_order((0, 1, 2), stage.kernel.march)], minus(record.box.hi, (1, 1, 1)))
    k, j, i = ((cells + record.lag - blocks.corner) // blocks.size).T
    numbers = (j * blocks.counts[2] + i) * blocks.counts[0] + k
    starts = np.searchsorted(np.sort(numbers), np.arange(math.prod(blocks.counts) + 1))
    first = int(table.columns.min()) if len(numbers) else 0
    rows = table._replace(columns=table.columns - first).records(strides, numbers)
    rows = known.setdefault(rows.tobytes(), rows)
    return TapsRecord(stage.kernel.taps.mode, stage.slots[0], stage.slots[-1], rows, starts, len(rows), first)


def _cover(boxes: Sequence[Box], lags: Sequence[Index], limit: Index, alignment: int) -> Blocks:
    """Equal blocks that cover the stages' boxes. Rows start aligned, and are no longer than the limit, rounded up."""
    live = [(box, lag) for box, lag in zip(boxes, lags, strict=True) if box.size]
    lo = [min(column) for column in zip(*(plus(box.lo, lag) for box, lag in live), strict=True)]
    hi = [max(column) for column in zip(*(plus(box.hi, lag) for box, lag in live), strict=True)]
    lo[2] -= lo[2] % alignment
    extent, shape = minus(tuple(hi), tuple(lo)), largest(*(box.shape for box in boxes))
    # The lags lengthen a sweep, but where one block will do they lengthen no stage's part of it.
    counts = tuple(
        1 if own <= most else -(-whole // most) for own, whole, most in zip(shape, extent, limit, strict=True)
    )
    k, j, i = (-(-length // count) for length, count in zip(extent, counts, strict=True))
    k, j = (length if most % 2 else round_up(length, 2) for length, most in zip((k, j), limit, strict=False))
    return Blocks(tuple(lo), (k, j, round_up(i, alignment)), counts)


def _fetches(stages: Sequence[Stage], lags: Sequence[Index], size: Index, strides: Index, step: int) -> Iterator[Index]:
    """What each stencil prefetches for the next block: a slot, an offset from its own rows, and the bytes per vector.

    Only a block's first stage reads new memory, so each of the others takes a share of one of its buffers.
    """
    lags = [lag for lag, stage in zip(lags, stages, strict=True) if stage.kernel.is_stencil]
    first = next(stage for stage in stages if stage.kernel.is_stencil)
    kernel = first.kernel
    slots = [
        slot
        for slot, b in zip(first.slots, kernel.buffers, strict=True)
        if isinstance(b, Spare) or b.varies == kernel.varies
    ]
    shares = max(1, (len(lags) - 1) // len(slots))
    ahead = size[0] + kernel.reach(constants=False)[kernel.march]
    yield (slots[0], 0, 0)
    for lag, (slot, share) in zip(lags[1:], itertools.product(slots, range(shares)), strict=False):
        yield (slot, dot(plus(minus(lag, lags[0]), (ahead, 0, share * size[2] // shares)), strides), -(-step // shares))
    yield from itertools.repeat((slots[0], 0, 0))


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

    ends = [-NO_WALL, *cuts, NO_WALL]
    return [[part(*pair, 1) for pair in itertools.pairwise(ends)], [part(cut, cut, -1) for cut in cuts]]
