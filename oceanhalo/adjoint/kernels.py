"""The adjoint of one kernel: the stages that turn the weights of its results into those of what it read."""

import functools
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from oceanhalo.compiler.adjoint import Adjoint, Fold
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.taps import READ, SET, Tapping, Taps
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.lowering import twins_for
from oceanhalo.grid.box import ZERO, Box, Index, largest, minus, times
from oceanhalo.grid.grid import Grid, three_axes, walled_axes
from oceanhalo.grid.walls import Gradient, zeroed
from oceanhalo.stencils import graph, reverse
from oceanhalo.stencils.graph import FieldType, Node, Ref

Source = FieldType | str
"""A field, or a scalar's label."""

ALL_SCALARS = "every scalar"
"""Among the active, it stands for them all, which then share one spread. That is enough to tell what must be kept."""


class Spread(NamedTuple):
    """The weight of a scalar, or of a field with fewer axes than a kernel, in each of the kernel's cells.

    It is added up when it is next needed, so that no sum depends on the layout.
    """

    source: Source
    varies: Index


class Differentiated(NamedTuple):
    kernel: Kernel
    folds: dict[FieldType, Fold]
    """Only an `Adjoint` has any."""
    roles: Mapping[FieldType, FieldType | Spread | None]
    """For each of its fields that holds a weight: the forward field whose weight that is, or the spread. None for a
    hidden field that no tape keeps."""

    @property
    def needs(self) -> list[FieldType]:
        """The forward fields that it reads."""
        return [kind for kind in self.kernel.fields if kind not in self.roles]


@functools.lru_cache(1024)
def weight_kind(kind: FieldType) -> FieldType:
    return FieldType(f"the weight of {kind.name}", kind.stagger, kind.varies, zeroed(_own_walls(kind)), False, False)


def spread_kind(spread: Spread) -> FieldType:
    source, varies = spread
    if isinstance(source, str):
        source = FieldType(f"the scalar {source}", ZERO, ZERO, ((),) * 3, False, False)
    name = f"the weight of {source.name} along {varies}"
    return FieldType(name, source.stagger, varies, weight_kind(source).walls, False, False)


def _own_walls(kind: FieldType) -> tuple[tuple[Gradient, ...], ...]:
    plain = (Gradient(0.0),) * 2
    return tuple(sides if along else plain for sides, along in zip(kind.walls, kind.varies, strict=True))  # type: ignore[misc]


def flows_of(kernel: Kernel) -> Iterator[tuple[Hashable, Hashable]]:
    """Each pair of a source and something that varies with it. A kernel of taps stands for its feed or its drain."""
    if isinstance(kernel, Tapping):
        yield (kernel.taps.kind, kernel) if kernel.taps.mode == READ else (kernel, kernel.taps.kind)
        return
    for result, value in (kernel.results if kernel.whole is None else kernel.whole).items():
        found = graph.in_order(reverse.dependencies(value), _inside)
        yield from ((leaf.label, result) for leaf in found if leaf.op != "column")


def _inside(leaf: Node) -> list[Node]:
    return [each for arg in leaf.label.args for each in reverse.dependencies(arg)] if leaf.op == "column" else []


def differentiated(catalogue: Catalogue, kernel: Kernel, active: Collection[Hashable]) -> Differentiated | None:
    """None if nothing that it writes is active."""
    results = [kind for kind in kernel.results if kind in active]
    return adjoint_of(catalogue, kernel, results, active) if results else None


def adjoint_of(
    catalogue: Catalogue, kernel: Kernel, results: Collection[FieldType], active: Collection[Hashable]
) -> Differentiated:
    """From the weights of these results to those of the active things that they vary with."""
    roles: dict[FieldType, FieldType | Spread] = {weight_kind(kind): kind for kind in results}
    values = _without_idle_shifts(catalogue.grid, list(kernel.results.values()))
    by_kind = dict(zip(kernel.results, values, strict=True))
    seeds = [reverse.Seed(by_kind[kind], graph.field(weight_kind(kind)), kind.stagger) for kind in results]
    new, spans = dict.fromkeys(roles, graph.number(0)), dict.fromkeys(roles, Box(ZERO, ZERO))
    for leaf, (weight, span) in reverse.weights(seeds, lambda leaf: leaf.label in active, values).items():
        role = _role(leaf.label, kernel.varies, active)
        kind = spread_kind(role) if isinstance(role, Spread) else weight_kind(role)
        earlier = None if role in results else new.get(kind, graph.field(kind))
        roles[kind], new[kind] = role, weight if earlier is None else graph.operation("add", earlier, weight)
        spans[kind] = span
    folds = {kind: Fold.of(kind, *span) for kind, span in spans.items()}
    walled = walled_axes(catalogue.grid)
    ends = [end for lo, hi in spans.values() for end in (minus(ZERO, lo), hi)]
    beyond = times(largest(*ends, *(kind.stagger for kind in roles)), times(walled, kernel.varies))
    adjoint = Adjoint(kernel, new, walled, beyond)
    twins = twins_for(catalogue, adjoint)
    return Differentiated(Adjoint(kernel, new | twins, walled, beyond) if twins else adjoint, folds, roles)


def _role(source: Source, varies: Index, active: Collection[Hashable]) -> FieldType | Spread:
    if isinstance(source, str):
        return Spread(ALL_SCALARS if ALL_SCALARS in active else source, varies)
    return source if source.varies == varies else Spread(source, varies)


def _without_idle_shifts(grid: Grid, values: list[Ref]) -> list[Ref]:
    """Along a periodic axis of one cell a shift changes nothing, and the adjoint's longer ones would not fit."""
    moves = tuple(int(axis.cells > 1 or not axis.periodic) for axis in three_axes(grid))
    return values if all(moves) else graph.rewritten(values, {}, functools.partial(times, moves))


def entries_of(taps: Taps) -> Taps:
    """The taps that read the weight of each entry that these write."""
    return Taps(weight_kind(taps.kind), READ, np.unique(taps.cells, axis=0))


def clearing(taps: Taps) -> Taps:
    """The taps that make those weights zero, for entries that were set."""
    cells = np.unique(taps.cells, axis=0)
    return Taps(weight_kind(taps.kind), SET, cells, np.zeros(len(cells), np.int64), np.zeros(len(cells)), 1)
