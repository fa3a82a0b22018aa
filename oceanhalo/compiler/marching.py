"""Kernels in turn as one graph, for a GPU that marches through the grid and keeps the steps between in registers."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from oceanhalo.compiler.body import Body, by_place
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.grid.box import Index, plus
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType, Ref

Mirror = Callable[[FieldType, Ref, Sequence[bool]], Ref]
"""Gives a field's values with their images beyond the walls. Of the march's two walls it takes those named, by
whether they are the last."""
AnyKernel = TypeVar("AnyKernel", bound=Kernel)


def marched(kernel: AnyKernel, across_warps: bool = True) -> AnyKernel:
    """One kernel as a march. It reads and writes what it did, so to a plan it is the same."""
    new = copy.copy(kernel)
    new.marches, new.across_warps = True, across_warps
    return new


class Marching(Kernel):
    """Several kernels fused into one: each part's results replace the fields that the next parts read.

    No step between is stored, so near a wall the graph itself must make the ghosts. A thread that marches toward a
    wall has already computed what those mirror, so there is one such graph for each direction.
    """

    marches = across_warps = True

    def __init__(self, parts: Sequence[Kernel], mirror: Mirror, walled: Index) -> None:
        self._parts, self._mirror, self.walled = tuple(parts), mirror, walled
        """Flags the axes whose walls it must know of."""
        super().__init__(parts[0].name, self._composed((False, True)), parts[0].march)
        self.scalars = [node for part in parts for node in part.scalars]
        self._marches: dict[str, tuple[Body, ...]] = {}

    @property
    def parts(self) -> Sequence[Kernel]:
        return self._parts

    def reach(self, *, constants: bool) -> Index:
        return functools.reduce(plus, (part.reach(constants=constants) for part in self._parts))

    def bodies(self, dtype: str) -> tuple[Body, ...]:
        """Up to three: for cells far from all walls, for those near any but the march's first, and for that one."""
        if dtype not in self._marches:
            walls = [None, (True,), (False,)][: 1 + any(self.walled) + self.walled[self.march]]
            places = [graph.scalar(place).node for place in range(len(self.scalars))]
            graphs = (self._by_home(self._composed(ends)) for ends in walls)
            self._marches[dtype] = tuple(self._body(results, places, dtype) for results in graphs)
        return self._marches[dtype]

    def _composed(self, ends: Sequence[bool] | None) -> dict[FieldType, Ref]:
        values: dict[FieldType, Ref] = {}
        first_scalar = 0
        for number, part in enumerate(self._parts, 1):
            known = {graph.field(kind).node: value for kind, value in values.items()}
            new = graph.rewritten(list(part.results.values()), known | by_place(part.scalars, first_scalar))
            first_scalar += len(part.scalars)
            values |= zip(part.results, new, strict=True)
            if ends and number < len(self._parts):  # the last part's images are made by moves, as for any kernel
                values |= {kind: self._mirror(kind, values[kind], ends) for kind in part.computed}
        return values
