"""The two stages of a stencil's adjoint: a kernel that also computes the ghosts beyond the walls, and their fold."""

import copy
import functools
from collections.abc import Mapping
from typing import NamedTuple

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.grid.box import ZERO, Index, largest, minus, plus, times
from oceanhalo.grid.walls import are_zeroed
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType, Ref


class Adjoint(Kernel):
    """It reads weights, which are zero beyond the walls, and some of the fields that the `forward` kernel read.

    Of those fields it needs only the wall ghosts that the forward kernel did. What it loads from further out meets a
    weight of zero.
    """

    def __init__(self, forward: Kernel, results: Mapping[FieldType, Ref], walled: Index, beyond: Index) -> None:
        super().__init__(f"{forward.name}, backward", results, forward.march)
        self.beyond, self.stagger = beyond, ZERO
        self._walled, self._forward_ghosts = walled, forward.ghosts(wraps=False)

    @functools.cached_property
    def reads(self) -> dict[FieldType, list[tuple[FieldType, Index]]]:
        """Those of all results together, which share most of a large graph."""
        return dict.fromkeys(self.results, graph.reads(*self.results.values()))

    def ghosts(self, wraps: bool) -> dict[FieldType, Index]:
        found = {}
        for kind, far in self._farthest.items():
            at_walls = plus(far, self.beyond) if are_zeroed(kind.walls) else self._forward_ghosts[kind]
            round_rows = (0, 0, far[2] * wraps)
            found[kind] = times(largest(times(at_walls, self._walled), round_rows), kind.varies)
        return found

    def reading(self, others: Mapping[FieldType, FieldType]) -> "Adjoint":
        """The same compiled kernel, with other fields in place of some that it only reads."""
        new = copy.copy(self)
        new.fields = [others.get(kind, kind) for kind in self.fields]
        new.buffers = [others.get(each, each) if isinstance(each, FieldType) else each for each in self.buffers]
        reads = [(others.get(kind, kind), offset) for kind, offset in next(iter(self.reads.values()))]
        vars(new).update(
            body=self.body,
            reads=dict.fromkeys(self.results, reads),
            _farthest={others.get(kind, kind): far for kind, far in self._farthest.items()},
            _forward_ghosts={others.get(kind, kind): depth for kind, depth in self._forward_ghosts.items()},
        )
        return new


class Fold(NamedTuple):
    """The ghosts of one result that are added to the entries which they mirror."""

    below: Index
    above: Index

    @classmethod
    def of(cls, kind: FieldType, lo: Index, hi: Index) -> "Fold":
        """For a weight that is spread from `lo` to `hi` round each cell."""
        return cls(largest(minus(ZERO, lo)), largest(minus(hi, kind.stagger)))


class Folding(Kernel):
    """The stage after an `Adjoint`. It has only moves, which fold the ghosts and then clear them.

    To a plan it replaces each field by itself. The moves go with the cells that take the ghosts, up to `span` away.
    """

    is_stencil = False

    def __init__(self, adjoint: Adjoint, folds: Mapping[FieldType, Fold], span: Index) -> None:
        super().__init__(adjoint.name, {kind: graph.field(kind) for kind in adjoint.computed}, adjoint.march)
        self.folds, self._span = folds, span
        self.layers = adjoint.beyond
        """How far past the walls the ghosts have been computed."""
        self.streams = self.cost = 0

    def reach(self, *, constants: bool) -> Index:
        return self._span
