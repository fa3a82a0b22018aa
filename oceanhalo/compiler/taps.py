"""Taps: a few entries of a field that a step reads, adds to or sets, between its kernels."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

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
