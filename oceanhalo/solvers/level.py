"""One level of the multigrid: its operator and its smoother, as stencils."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.context import Context
from oceanhalo.domain.storage import StoredField
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import AXES
from oceanhalo.solvers.geometry import VOLUME, Geometry
from oceanhalo.solvers.transfers import Entries
from oceanhalo.solvers.workspace import Scratch, Workspace, along, value_of
from oceanhalo.stencils.expression import Expression, as_number, call

Numbers = Mapping[int, float | None]
"""For each term that the equation has, the number that multiplies its geometry, or None where a field holds it all."""
SWEEPS = tuple(round(1 / (1.15 + 0.85 * math.cos(math.pi * (n + 0.5) / 6)), 4) for n in range(6))
"""The weights of an even number of Jacobi sweeps: Chebyshev's for the eigenvalues from 0.3 to 2. They are rounded, so
that no library's cosine has a say in the bits."""


class Level:
    """It solves `times(answer) = right` roughly. `spare` holds every other sweep, and at last the residual."""

    def __init__(self, context: Context, geometry: Geometry, numbers: Numbers, scratch: Scratch) -> None:
        self.context, self.geometry, self.numbers = context, geometry, numbers
        self.space = space = Workspace(context)
        lines = ((AXES[axis], geometry.lines[axis]) for axis in geometry.axes)
        self._walls: Any = {
            name: tuple("no-flow" if is_open else "mirror" for is_open in line.open_walls)
            for name, line in lines
            if not line.periodic
        }
        self.right, self.answer = self.add("right side"), self.add("answer")
        shape = context.storage.shape(context.storage.axes)
        self.spare = space.add("spare", "", self._walls, buffer=scratch.buffer(shape))
        self.weights = {
            term: space.add(f"weight {term}", _stagger(term), constant=True)
            for term, number in numbers.items()
            if number is None
        }
        """The conductances, and the shift times the volume, where they are fields."""
        self._terms = {term: self._term(term) for term in numbers}
        self.shift = self._terms.pop(VOLUME, (as_number(0), None))[0]
        self.diagonal = self._diagonal()
        self.descend, self.ascend = self._smoothers()

    def add(self, name: str) -> StoredField:
        """A field of corrections, whose walls are those of the solution with their values taken away."""
        return self.space.add(name, "", self._walls)

    def entries(self, field: StoredField) -> Entries:
        return Entries.of(self.space.view(field))

    def times(self, value: Expression) -> Expression:
        """The operator on a field. It takes differences first, so that a large mean costs no digits."""
        parts = [self.shift * value] * (VOLUME in self.numbers)
        for axis, (common, faces) in self._terms.items():
            low, high = (value - along(value, axis, side) for side in (-1, 1))
            both = low + high if faces is None else faces * low + along(faces, axis, 1) * high
            parts.append(_product(common, both))
        return _sum(parts)

    def conductance(self, axis: int) -> Expression:
        """That of each cell's low face. It may not be zero at a closed wall, where no difference drives it."""
        return _product(*self._terms[axis])

    def separable(self, name: str, number: float, factors: Mapping[int, Floats], faces: int = VOLUME) -> Expression:
        """A number times a factor along each of some axes. Those that do not vary cost nothing."""
        varying = {axis: values for axis, values in factors.items() if np.ptp(values)}
        number *= math.prod(float(values[0]) for axis, values in factors.items() if axis not in varying)
        lines = (self.space.line(f"{name} {AXES[axis]}", each, axis, axis == faces) for axis, each in varying.items())
        return functools.reduce(operator.mul, lines, self.space.scalar(name, number))

    def weigher(self, term: int, number: float, factors: Mapping[int, Floats]) -> Callable[[], object]:
        """A function that multiplies a term's field by these. It is constant, so it is written by another name."""
        twin = self.space.add(f"new weight {term}", _stagger(term), buffer=self.weights[term].buffer)
        by = self.separable(f"geometry {term}", number, factors, faces=term)
        return self.space.stencils("weighing a coefficient", (twin, value_of(twin) * by))

    def _term(self, term: int) -> tuple[Any, Any]:
        """A term as the part that a cell's two faces share, and the part that differs. Either may be None, for 1."""
        name, number = f"weight {term}", self.numbers[term]
        if number is None:
            field = value_of(self.weights[term])
            return (field, None) if term == VOLUME else (None, field)
        factors = dict(enumerate(self.geometry.factors[term]))
        if term == VOLUME:
            return self.separable(name, number, factors), None
        own = factors.pop(term)
        conducting = own[self.geometry.lines[term].conducts]
        if conducting.size and np.ptp(conducting):
            return self.separable(name, number, factors), self.space.line(f"{name} faces", own, term, faces=True)
        return self.separable(name, number * conducting.max(initial=0), factors), None

    def _diagonal(self) -> Expression:
        """Twice this bounds a row of the operator, and so the eigenvalues that a sweep sees by 2."""
        parts = [self.shift] * (VOLUME in self.numbers)
        for axis, (common, faces) in self._terms.items():
            parts.append(_product(common, as_number(2) if faces is None else faces + along(faces, axis, 1)))
        return _sum(parts)

    def _smoothers(self) -> tuple[Callable[[], object], Callable[[], object]]:
        """The passes before and after the coarser level's correction. The first starts from zero."""
        right, inverse = value_of(self.right), call("where", self.diagonal > 0, 1 / self.diagonal, 0)
        fields, steps = (self.spare, self.answer), []
        for number, weight in enumerate(SWEEPS):
            old, step = value_of(fields[1 - number % 2]), self.space.scalar(f"sweep {number}", weight) * inverse
            steps.append((fields[number % 2], old + step * (right - self.times(old))))
        first = (self.spare, self.space.scalar("sweep 0") * inverse * right)
        residual = (self.spare, right - self.times(value_of(self.answer)))
        return self.space.stencils("smoothing", first, *steps[1:], residual), self.space.stencils("smoothing", *steps)


def _stagger(term: int) -> str:
    return AXES[term : term + 1]


def _sum(parts: Sequence[Expression]) -> Expression:
    return functools.reduce(operator.add, parts)


def _product(*factors: Expression | None) -> Expression:
    return functools.reduce(operator.mul, [each for each in factors if each is not None])
