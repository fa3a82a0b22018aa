"""A quantity's values at a few points, the same on any layout."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.domain.quantity import Quantity
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.box import AXES, Box, plus
from oceanhalo.grid.grid import three_axes


class Sampler:
    """Linear along each axis. Entries that are NaN, as on land, are left out; with no other, the value is NaN."""

    def __init__(self, quantity: Quantity, points: Sequence[Mapping[str, float]]) -> None:
        self._core = core = core_of(quantity)
        context, kind = core.context, core.kind
        per_axis = [
            _neighbours(axis, bool(faces), [point[name] for point in points]) if along else _only(len(points))
            for name, axis, faces, along in zip(AXES, three_axes(context.grid), kind.stagger, kind.varies, strict=True)
        ]
        corners = list(itertools.product(*per_axis))
        self._weights = np.array([z[1] * y[1] * x[1] for z, y, x in corners])
        index = np.array([[z[0], y[0], x[0]] for z, y, x in corners]).transpose(0, 2, 1) - context.tile.box.lo
        owned = core.counted(context.tile)
        mine = ((index >= 0) & (index < owned.hi)).all(axis=2)
        self._mine = [(tuple(at), tuple(index[tuple(at)].tolist())) for at in np.argwhere(mine).tolist()]

    def __call__(self) -> NDArray[np.float64]:
        """Collective."""
        context = self._core.context
        with self._core.reading() as stored:
            read = [
                (at, context.device.read(stored.buffer.view(Box(lo, plus(lo, (1, 1, 1))))).item())
                for at, lo in self._mine
            ]
        values = np.full(self._weights.shape, np.nan)
        for at, value in itertools.chain(*context.comm.allgather(read, f"sampling {self._core.kind.name}")):
            values[at] = value
        weights = np.where(np.isnan(values), 0, self._weights)
        with np.errstate(invalid="ignore"):
            return np.asarray((weights * np.nan_to_num(values)).sum(axis=0) / weights.sum(axis=0))


def _only(count: int) -> list[tuple[Any, Any]]:
    return [(np.zeros(count, int), np.ones(count))]


def _neighbours(axis: Axis, faces: bool, points: Sequence[float]) -> list[tuple[Any, Any]]:
    """The index and the weight on either side. Between a wall and the first centre, that centre's value holds."""
    places = axis.faces if faces else axis.centres
    if axis.periodic:
        around = np.concatenate([[places[-1] - axis.length], places, [places[0] + axis.length]])
        at = np.interp(points, around, np.arange(-1, len(places) + 1))
    else:
        at = np.interp(points, places, np.arange(len(places)))
    low = np.floor(at).astype(int)
    return [(low % len(places), 1 - (at - low)), ((low + 1) % len(places), at - low)]
