"""The CPU's defaults: how many steps to fuse, how large a block is, and when a thread pays."""

import math
import os
from collections.abc import Sequence

from oceanhalo.grid.box import Index
from oceanhalo.stencils.kernel import Kernel
from oceanhalo.stencils.reach import steps_within_waste

MOST_STAGES = 8
_WORK_PER_THREAD = 4_000_000
"""Operations: about 150 microseconds, against some 50 to wake a thread."""


def best_steps(kernels: Sequence[Kernel], tile: Index, seams: Index, messages: bool) -> int:
    return max(1, min(MOST_STAGES // len(kernels), steps_within_waste(kernels, tile, seams, 0.06)))


def block_limit(kernels: Sequence[Kernel], shape: Index, itemsize: int, cache_bytes: int) -> Index:
    """The largest block, as k, j, i, for stages that run together on a box of this shape."""
    if os.environ.get("BLK"):
        return tuple(map(int, os.environ["BLK"].split(",")))
    return (4, 16, 1024)


def useful_threads(kernels: Sequence[Kernel], shape: Index) -> int:
    return max(1, math.prod(shape) * sum(kernel.cost for kernel in kernels) // _WORK_PER_THREAD)
