"""The ways in which a GPU can run a step. All give the same bits."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oceanhalo.compiler.emit_marching import marching_source
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.marching import Marching
from oceanhalo.compiler.reach import wall_ghosts
from oceanhalo.domain.halo.mirror import with_images
from oceanhalo.errors import one_of
from oceanhalo.grid.grid import Grid, cell_counts, index_from

CELLS, WARPS = "cells", "march-warps"
STEPS = {CELLS: 1, WARPS: 1, **{f"march-{steps}": steps for steps in (1, 2, 3, 4, 6)}}
"""The variants, from the plainest up, and the steps that one run of each makes."""
MOST_STEPS = max(STEPS.values())
_MOST_COST = 1000
"""Of several steps in one kernel. More arithmetic than this takes longer than the memory that they save."""
_MOST_PARTS = 16


class Variant(NamedTuple):
    name: str
    steps: int
    kernels: Sequence[Kernel]
    """They run in turn, and make that many steps."""

    @property
    def spares(self) -> int:
        return max(kernel.spares for kernel in self.kernels)


def pinned() -> str | None:
    """The variant that the user asks for in place of the fastest."""
    name = os.environ.get("OCEANHALO_GPU_KERNEL")
    return one_of("OCEANHALO_GPU_KERNEL", name, list(STEPS)) if name else None


def gpu_variants(grid: Grid, step: Sequence[Kernel], dtype: str, most_steps: int = MOST_STEPS) -> Iterator[Variant]:
    """Those that this step has, from the plainest up."""
    yield Variant(CELLS, 1, step)
    if len(grid.axes) == 1:
        return
    walled = index_from(grid, [int(not axis.periodic) for axis in grid.axes.values()], missing=0)
    mirror = functools.partial(with_images, grid, wall_ghosts(tuple(step)), step[0].march)
    if any(any(kernel.reach(constants=True)) for kernel in step):
        for name in (WARPS, "march-1")[len(grid.axes) < 3 :]:
            yield Variant(name, 1, [Marching([kernel], mirror, walled, name != WARPS) for kernel in step])
    for name, steps in ((name, steps) for name, steps in STEPS.items() if 1 < steps <= most_steps):
        if steps * sum(kernel.cost for kernel in step) > _MOST_COST or steps * len(step) > _MOST_PARTS:
            return
        kernel = Marching(list(step) * steps, mirror, walled)
        source = marching_source(kernel, dtype)
        if source is None or (walled[kernel.march] and cell_counts(grid)[kernel.march] <= source.shape.edges(0)):
            return
        yield Variant(name, steps, [kernel])
