"""Taps: a few entries of a field that a step reads, adds to or sets, between its kernels."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType

READ, ADD_TO, SET = range(3)


@dataclass(frozen=True, eq=False)
class Taps:
    """All ranks have all of it. An entry that is written gets weight * values[column] for each of its rows here, added
    one by one in this order: to its own value, or under SET to zero."""

    kind: FieldType
    mode: int
    cells: NDArray[np.int64]
    """[n, 3]: the entries' z, y and x in the grid, with 0 along an axis that the field lacks. READ has each once."""
    columns: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    weights: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    width: int = 0
    """The number of values that each step is given."""


class Tapping(Kernel):
    """Taps as a stage of a pass. To a plan it is a kernel that replaces a field by itself, with a scalar for each of
    the values that it is given."""

    is_stencil = False

    def __init__(self, taps: Taps, march: int) -> None:
        super().__init__(f"the points in {taps.kind.name}", {taps.kind: graph.field(taps.kind)}, march)
        self.taps, self.scalars = taps, [graph.number(0).node] * taps.width
        self.streams = self.cost = 0

    @property
    def written(self) -> Collection[FieldType]:
        return () if self.taps.mode == READ else self.results
