"""One exchange, compared exactly with what the ghosts must hold."""

import math
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import SetupError
from oceanhalo.faces import core_of
from oceanhalo.grid.grid import own_axes

_EXACT = 16_777_213
"""A prime below 2^24, so that float32 holds every label."""


def check_exchange(domain: Domain) -> None:
    """Label each cell, exchange, and raise on all ranks if a ghost is wrong. This adds a field to the domain."""
    context, axes = core_of(domain).context, list(domain.grid.axes.items())[::-1]
    depth = min(2, *own_axes(domain.grid, context.layout.thinnest))

    def label(indices: Any) -> Any:
        return sum(index * math.prod(domain.grid.shape[n + 1 :]) for n, index in enumerate(indices)) % _EXACT

    def start(**at: Any) -> Any:
        return label([((at[name] - axis.bounds[0]) / axis.length * axis.cells).astype(int) for name, axis in axes])

    field = domain.field("label", start, halo=depth)  # its ghosts start as NaN
    domain.exchange(field)
    sources = [
        _source(part, depth, axis.cells, axis.periodic) for part, (_, axis) in zip(field.region, axes, strict=True)
    ]
    wrong = 0
    for number in range(len(axes)):
        for side in (slice(depth), slice(-depth, None)):
            strip = tuple(side if n == number else slice(None) for n in range(len(axes)))
            expected = label(np.ix_(*(source[part] for source, part in zip(sources, strip, strict=True))))
            wrong += int((context.device.read(field.data[strip]) != expected).sum())
    for rank, count in enumerate(context.comm.allgather(wrong, "checking an exchange")):
        if count:
            raise SetupError(
                f"An exchange over transport {domain.transport} left {count} wrong ghost(s) on rank {rank}, so no "
                "result can be trusted. Run oceanhalo doctor under the same launcher, or try another transport."
            )


def _source(part: slice, depth: int, cells: int, periodic: bool) -> Any:
    """For each entry of `data` along an axis, the cell that it copies."""
    index = np.arange(part.start - depth, part.stop + depth)
    return index % cells if periodic else np.where(index < 0, -1 - index, np.minimum(index, 2 * cells - 1 - index))
