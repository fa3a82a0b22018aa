"""Moves and sweeps as kernel launches, replayed as CUDA graphs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.adjoint import Folding
from oceanhalo.compiler.taps import READ, Tapping
from oceanhalo.devices.cuda import sources
from oceanhalo.devices.cuda.runtime import GpuRuntime, Launch
from oceanhalo.devices.cuda.stencils import cover, source_of
from oceanhalo.devices.records import packed
from oceanhalo.devices.work import Move, Poll, Stage, Sweep, TapTable, moves_within
from oceanhalo.grid.box import Box

_MOST_ROTATIONS = 64
_THREADS = 256
_MOVE_ENTRIES = 2**30
"""The most entries in one move, since the kernel counts in 32 bits."""
_LEAST_SHARE = 2 * _THREADS
"""The entries for each block in a small launch, such as a halo's, which is fastest with many blocks."""
_ENOUGH_BLOCKS = 2**14
"""The blocks in a large launch, some 15 times what an H100 holds at once. Beyond that each takes more entries."""


class _Rotation:
    """One assignment of buffers to slots. A graph freezes its pointers, so it belongs to one of these."""

    def __init__(self, addresses: tuple[int, ...]) -> None:
        self.addresses = addresses
        self.table = cupy.asarray(np.array(addresses, np.int64))
        self.graphs: dict[object, Any] = {}


class GpuBindings:
    """Scalars are read from device memory, so that a graph sees their new values."""

    def __init__(self, device: GpuRuntime, slots: int, scalars: int) -> None:
        self._device = device
        self._scalars = device.allocate(max(1, scalars))
        self._rotations: dict[tuple[int, ...], _Rotation] = {}
        self._now: _Rotation

    def set_addresses(self, addresses: tuple[int, ...]) -> None:
        self._device.follow_stream()
        if addresses not in self._rotations:
            if len(self._rotations) >= _MOST_ROTATIONS:
                self._device.synchronize()  # queued work still uses them
                self._rotations.clear()
            self._rotations[addresses] = _Rotation(addresses)
        self._now = self._rotations[addresses]

    def set_scalars(self, values: NDArray[Any]) -> None:
        if values.size:
            self._device.write(self._scalars, values)

    def mover(self, moves: Sequence[Move]) -> Launch:
        """Any number of moves as one launch, in which each has blocks in proportion to its size."""
        moves = [move._replace(box=box) for move in moves for box in move.box.slabs(_MOVE_ENTRIES) if box.size]
        if not moves:
            return lambda: None
        kernel = self._device.kernel(sources.routine_source("moves", self._device.dtype.name), "run_moves")
        records, shares = cupy.asarray(packed(*moves)), cupy.asarray(share_out([move.box.size for move in moves]))
        grid = shares.shape[:1]
        return lambda: kernel(grid, (_THREADS,), (records, shares, self._now.table))

    def sweeper(self, sweep: Sweep) -> Callable[[Poll | None], object]:
        launches = []
        for number, stage in enumerate(sweep.stages):
            boxes = [sweep.tile.entries(piece[number], stage.kernel.stagger) for piece in sweep.pieces]
            boxes = [box for box in boxes if box.size]
            if boxes and stage.taps is not None:
                launches += self._taps(sweep, stage, stage.taps.within(*boxes))
            elif boxes and not isinstance(stage.kernel, Folding):
                launches.append(self._stencil(sweep, stage, boxes))
            rounds = (moves_within(moves, boxes) for moves in (*stage.folds, stage.moves))
            launches += [self.mover(moves) for moves in rounds if moves]
        return functools.partial(self._replay, tuple(launches))

    def _stencil(self, sweep: Sweep, stage: Stage, boxes: Sequence[Box]) -> Launch:
        device = self._device
        kernel = device.kernel(source_of(stage.kernel, device.dtype.name).text, "stencil")
        blocks, threads, first = cover(
            stage.kernel, device.dtype.name, sweep, boxes, device.alignment, device.processors
        )
        fixed = (*first, self._scalars_of(stage))

        def launch() -> None:
            buffers = (np.uint64(self._now.addresses[slot]) for slot in stage.slots)
            kernel((blocks,), (threads,), (*fixed, *buffers))

        return launch

    def _taps(self, sweep: Sweep, stage: Stage, table: TapTable) -> list[Launch]:
        assert isinstance(stage.kernel, Tapping)
        mode, count = stage.kernel.taps.mode, len(table.cells)
        if not count:
            return []
        kernel = self._device.kernel(sources.routine_source("moves", self._device.dtype.name), "run_taps")
        fixed = (np.int64(count), np.int64(mode), cupy.asarray(table.records(sweep.strides)))
        given = () if mode == READ else (self._scalars_of(stage),)

        def launch() -> None:
            buffers = (np.uint64(self._now.addresses[slot]) for slot in stage.slots)
            kernel((-(-count // _THREADS),), (_THREADS,), (*fixed, *buffers, *given))

        return [launch]

    def _scalars_of(self, stage: Stage) -> np.uint64:
        return np.uint64(self._device.address(self._scalars) + stage.first_scalar * self._device.dtype.itemsize)

    def _replay(self, launches: tuple[Launch, ...], _: Poll | None) -> None:
        """Launch directly the first time, since much work runs only once, and as a graph from then on."""
        graphs = self._now.graphs
        if len(launches) < 2 or launches not in graphs:
            graphs[launches] = None
            for launch in launches:
                launch()
            return
        if graphs[launches] is None:
            graphs[launches] = self._device.capture(launches)
        graphs[launches].launch()


def share_out(sizes: Sequence[int]) -> NDArray[np.uint32]:
    """A row for each block: its move, its number among that move's blocks, and how many those are."""
    share = max(_LEAST_SHARE, sum(sizes) // _ENOUGH_BLOCKS)
    counts = -(-np.array(sizes) // share)
    owners = np.repeat(np.arange(len(sizes)), counts)
    firsts = np.cumsum(counts) - counts
    return np.column_stack([owners, np.arange(len(owners)) - firsts[owners], counts[owners]]).astype(np.uint32)
