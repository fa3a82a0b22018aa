"""Timing a step's variants on the card at hand, on copies, and remembering the times."""

import contextlib
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.devices import cache
from oceanhalo.devices.work import Stage, Sweep
from oceanhalo.domain.buffers import Buffer
from oceanhalo.domain.context import Context
from oceanhalo.domain.variants import Variant, marches
from oceanhalo.errors import SetupError
from oceanhalo.files import write_whole
from oceanhalo.grid.box import ZERO, plus
from oceanhalo.stencils.graph import FieldType

_MOST_CELLS = 2**24
"""A larger tile is timed on a slab of about this size, which is still far larger than any cache."""
_TURNS = 3


def fastest(
    context: Context, variants: Sequence[Variant], buffers: Mapping[FieldType, Buffer], scalars: NDArray[Any]
) -> list[Variant]:
    """The variants, fastest first, by the slowest card. One rank times each kind of card. Collective."""
    comm, names = context.comm, [seat.name for seat in context.placement.seats]
    context.device.synchronize()  # with NCCL that uses MPI, which the block below must not
    seconds = [0.0] * len(variants)
    with comm.together("timing the GPU's kernels"):
        if names.index(names[comm.rank]) == comm.rank:
            trial = _Trial(context, variants, buffers, scalars)
            seconds = [trial.seconds(variant) for variant in variants]
            del trial
            context.device.release()
    slowest = np.max(comm.allgather(seconds, "choosing a kernel"), axis=0)
    return [variants[number] for number in np.argsort(slowest, kind="stable")]


class _Trial:
    """A kernel reads the fields themselves. What it would write is a copy of a slab of them."""

    def __init__(
        self, context: Context, variants: Sequence[Variant], buffers: Mapping[FieldType, Buffer], scalars: NDArray[Any]
    ) -> None:
        self._context, self._buffers, self._scalars = context, buffers, scalars
        storage, cells, march = context.storage, context.tile.cells, variants[0].kernels[0].march
        most_copies = max(len(kernel.computed) for variant in variants for kernel in variant.kernels)
        room = context.device.free_bytes() // (2 * most_copies * context.device.dtype.itemsize)
        self._cells = cells.clipped(march, 0, max(1, min(_MOST_CELLS, room) * cells.hi[march] // cells.size))
        shape = storage.shape(storage.axes)
        end = plus(self._cells.hi, shape.padding)[march] + 1
        self._shape = shape._replace(box=shape.box.clipped(march, shape.box.lo[march], end))
        self._copies: list[Buffer] = []

    def seconds(self, variant: Variant) -> float:
        """The time of one step of a variant, from the cache or else measured now."""
        device, grid = self._context.device, self._context.grid
        sources = [device.source(kernel) for kernel in variant.kernels if marches(grid, kernel)]
        key = repr((device.name, self._cells.hi, sources))
        path = cache.folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        if (seconds := _remembered(path)) is None:
            seconds, first_scalar = 0.0, 0
            for kernel in variant.kernels:
                seconds += self._time(kernel, first_scalar) / variant.steps if marches(grid, kernel) else 0.0
                first_scalar += len(kernel.scalars)
            with contextlib.suppress(SetupError):  # on a full disk it is only timed again
                write_whole(path, json.dumps({"card": device.name, "variant": variant.name, "seconds": seconds}))
        return seconds

    def _time(self, kernel: Kernel, first_scalar: int) -> float:
        context, device = self._context, self._context.device
        addresses = self._addresses(kernel)
        bindings = device.bindings(len(addresses), len(kernel.scalars))
        bindings.set_addresses(addresses)
        bindings.set_scalars(np.resize(np.roll(self._scalars, -first_scalar), len(kernel.scalars)))
        stage = Stage(kernel, tuple(range(len(addresses))), 0, ZERO, [])
        run = bindings.sweeper(Sweep([stage], [[self._cells]], context.tile, self._shape.strides, self._shape.box))
        marks = []
        for _ in range(1 + _TURNS):  # the first loads the kernel
            run(None)
            marks.append(device.timestamp())
        return min(map(device.seconds, marks, marks[1:]))

    def _addresses(self, kernel: Kernel) -> tuple[int, ...]:
        storage, addresses, used = self._context.storage, [], 0
        while len(self._copies) < len(kernel.computed):
            self._copies.append(storage.buffer_of(self._shape))
        written = {kernel.homes[result] for result in kernel.computed}
        for holder in kernel.buffers:
            own = self._buffers[holder] if isinstance(holder, FieldType) else None
            if own is not None and holder not in written:
                addresses.append(own.address)
                continue
            copy, used = self._copies[used], used + 1
            if own is not None:
                self._context.device.copy(copy.view(self._shape.box), own.view(self._shape.box))
            addresses.append(copy.address)
        return tuple(addresses)


def _remembered(path: Path) -> float | None:
    """The seconds kept in this file, or None if it is missing or damaged."""
    try:
        seconds = float(json.loads(path.read_text(encoding="utf-8"))["seconds"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return seconds if 0 < seconds < math.inf else None
