"""The CPU's defaults: how many steps to fuse, how large a block is, and when a thread pays.

Work is counted in `Kernel.cost`, of which a core does some 25 in a nanosecond.
"""

import math
from collections.abc import Sequence

from oceanhalo.compiler.emit_llvm import WIDEST, LlvmSource
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.reach import cheapest_steps, fused_steps
from oceanhalo.grid.box import Index, round_up

_MEMORY_COST = {False: 0.1, True: 0.3}
"""The least time that a sweep waits for memory, in steps, by whether the fields overflow the last cache."""
_WORK_OF_A_PASS = {False: 300_000, True: 1_500_000}
"""What the Python around a pass costs, without messages and with them."""
_WORK_PER_THREAD = 8_000_000
_LIGHT_COST = 64
_CELLS_PER_CALL = 4096
_RING_BYTES = 96 * 1024
"""The most bytes that a kernel's rings of rows should take. With more, narrower blocks were measured faster."""
NARROWEST, _FEWEST_ROWS = 512, 16


def best_steps(kernels: Sequence[Kernel], tile: Index, seams: Index, messages: bool, cache_entries: int) -> int:
    cells = math.prod(tile)
    python = _WORK_OF_A_PASS[messages] / (cells * (1 + sum(kernel.cost for kernel in kernels)))
    memory = _MEMORY_COST[cells * max(len(kernel.buffers) for kernel in kernels) > 8 * cache_entries]
    smallest_plane = min(tile[2], NARROWEST) * (min(tile[1], _FEWEST_ROWS) if tile[0] > 1 else 1)
    fitting = [n for n in fused_steps(kernels) if _planes(list(kernels) * n) * smallest_plane <= cache_entries]
    return cheapest_steps(kernels, fitting, tile, seams, python + memory)


def block_limit(kernels: Sequence[Kernel], shape: Index, cache_entries: int, ring_bytes: int) -> Index:
    """The largest block, as k, j, i, whose planes stay in the cache from the first stage to the last.

    `ring_bytes` is what the rings take for each cell of a row.
    """
    plane = cache_entries // _planes(kernels)
    width = min(shape[2], max(NARROWEST, plane // min(shape[1], 2 * _FEWEST_ROWS)))
    if ring_bytes:
        width = min(width, WIDEST, max(NARROWEST // 2, _RING_BYTES // ring_bytes))
    rows = min(shape[1], max(_FEWEST_ROWS, plane // width))
    # Each stage has a fixed cost in each block, so with few buffers blocks are longer: an eighth of the cache in all.
    cells = max(_CELLS_PER_CALL, cache_entries // (8 * max(len(kernel.buffers) for kernel in kernels)))
    return round_up(max(1, cells // (rows * width)), 2), round_up(rows, 2 if rows > 1 else 1), width


def _planes(kernels: Sequence[Kernel]) -> int:
    """How many planes (in two dimensions, rows) of all the buffers a sweep is working on at once."""
    depth = sum(kernel.reach(constants=False)[kernel.march] for kernel in kernels)
    return (depth + 8) * max(len(kernel.buffers) for kernel in kernels)


def runs_in_2x2(kernel: Kernel, source: LlvmSource) -> bool:
    """Whether to compute two rows of two planes at once. A light 3-D kernel is bound by loads, which those share."""
    return (
        kernel.march == 0
        and kernel.cost <= _LIGHT_COST
        and any(kernel.reach(constants=True)[:2])
        and not source.rings.entries
    )


def useful_threads(kernels: Sequence[Kernel], shape: Index) -> int:
    return max(1, math.prod(shape) * sum(kernel.cost for kernel in kernels) // _WORK_PER_THREAD)
