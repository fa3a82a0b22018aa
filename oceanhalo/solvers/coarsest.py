"""The exact solve on the coarsest level, which every rank has whole."""

import functools
import math

import numpy as np

from oceanhalo.grid.axis import Floats
from oceanhalo.solvers.geometry import VOLUME
from oceanhalo.solvers.level import Level


class Coarsest:
    def __init__(self, level: Level) -> None:
        self._level, self._device = level, level.context.device
        self._kernel, self._cells = self._device.routine("levels", "multiply"), math.prod(level.geometry.shape)
        right, answer = level.entries(level.right), level.entries(level.answer)
        offsets = np.tensordot(right.strides, np.indices(level.geometry.shape), axes=1)
        self._matrix = self._device.empty(self._cells**2, np.float64)
        self._arguments = (right.array, answer.array, self._device.uploaded(offsets), self._matrix)

    def invert(self) -> None:
        """Call it whenever the level's weights have changed."""
        self._device.write(self._matrix, _inverse(*self._network()).ravel())

    def solve(self) -> None:
        self._kernel(self._cells, *self._arguments)

    def _weight(self, term: int) -> Floats:
        level = self._level
        if (number := level.numbers[term]) is None:
            return self._device.read(level.space.view(level.weights[term])).astype(np.float64)
        return number * functools.reduce(np.multiply.outer, level.geometry.factors[term])

    def _network(self) -> tuple[Floats, Floats]:
        """The conductance between each two cells, and from each to a value of zero."""
        geometry = self._level.geometry
        cells = np.arange(self._cells).reshape(geometry.shape)
        links = np.zeros((self._cells, self._cells))
        leaks = self._weight(VOLUME).ravel() if VOLUME in self._level.numbers else np.zeros(self._cells)
        for axis in geometry.axes:
            faces, rows = np.moveaxis(self._weight(axis), axis, 0), np.moveaxis(cells, axis, 0)
            if geometry.lines[axis].periodic:
                links[rows, np.roll(rows, 1, axis=0)] += faces
                continue
            links[rows[1:], rows[:-1]] += faces[1:-1]
            for wall in (0, -1):
                leaks[rows[wall]] += 2 * faces[wall]
        return links + links.T, leaks


def _inverse(links: Floats, leaks: Floats) -> Floats:
    """The inverse of a network's matrix, in which the last cell of each part that has no leak is held at zero.

    Each pivot is a sum of what is left of its row, as in the algorithm of Grassmann, Taksar and Heyman. Nothing is
    subtracted, so a pivot is zero exactly where the matrix is singular. LAPACK's bits would vary with the host.
    """
    count = len(leaks)
    rows, inverse = np.identity(count), np.zeros((count, count))
    for cell in range(count):
        done, later = slice(cell + 1), slice(cell + 1, None)
        if pivot := math.fsum([leaks[cell], *links[cell, later].tolist()]):
            shares, row = links[later, cell] / pivot, rows[cell, done]
            links[later, later] += shares[:, None] * links[cell, later]
            leaks[later] += shares * leaks[cell]
            rows[later, done] += shares[:, None] * row
            inverse[done, done] += row[:, None] * row / pivot
    return inverse
