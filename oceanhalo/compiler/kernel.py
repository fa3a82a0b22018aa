"""A traced stencil, and the buffers that it reads and writes."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from oceanhalo.compiler.body import Array, Body, new_body
from oceanhalo.grid.box import ZERO, Index, largest, replaced, times
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType, Node, Ref
from oceanhalo.stencils.operations import OPERATIONS

Held = TypeVar("Held")


class Spare(NamedTuple):
    """A buffer that holds no field when the kernel starts."""

    number: int


Buffer = FieldType | Spare
"""A field stands for the buffer that holds it when the kernel starts."""


class Mask(NamedTuple):
    """What lets a device leave some of a kernel's cells out."""

    probe: "Kernel"
    """Its one result is 1 in the cells that are awake, and 0 in the others."""
    spread: Index
    """In n steps, no cell changes that lay over n times as far as this from all that were awake."""


class Kernel:
    """A traced stencil's results, each assigned to the buffer that costs least.

    A result that is just another replaced field, as in a stepper's history, takes over that field's buffer with
    no copy. One that is computed overwrites a replaced field that is read only in the same cell, or else a spare.
    """

    is_stencil = True
    """False for the kernels that a device runs in a way of their own: taps, columns and folds."""
    beyond: Index = ZERO
    """How many cells past each wall it computes."""
    whole: Mapping[FieldType, Ref] | None = None
    """For the first kernel of a stencil that has columns, that stencil's results. For its other kernels it is empty."""
    mask: Mask | None = None
    marches = across_warps = False
    """Whether a GPU's threads march through it and share values; and whether warps do, through a block's memory."""

    def __init__(self, name: str, results: Mapping[FieldType, Ref], march: int, kept: Collection[Buffer] = ()) -> None:
        """It overwrites none of the buffers in `kept`."""
        self.name, self.results = name, dict(results)
        self.march = march
        """The slowest axis of the grid, along which a device sweeps."""
        self.varies = largest(*(result.varies for result in results))
        """The axes of its results. It may read fields that have fewer."""
        self.renamed = _renames(results)
        self.computed = {result: ref for result, ref in results.items() if result not in self.renamed}
        self.homes: dict[FieldType, Buffer] = {**self.renamed, **self._find_homes(kept)}
        """The buffer that holds each result afterwards."""
        nodes = graph.nodes_in_order(ref.node for ref in self.values)
        self.fields: list[FieldType] = [node.label for node in nodes if node.op == "field"]
        """The fields that it loads."""
        self.buffers: list[Buffer] = list(dict.fromkeys([*self.fields, *(self.homes[r] for r in self.computed)]))
        self.scalars = _scalars(nodes, [ref.node for ref in self.values])
        self.spares = max([0, *(buffer.number + 1 for buffer in self.buffers if isinstance(buffer, Spare))])
        self.stagger = largest(*(result.stagger for result in self.computed))
        whole_arrays = [kind for kind in self.fields if kind.varies == self.varies and not kind.one_axis]
        self.streams = len(whole_arrays) + len(self.computed)
        """The number of whole arrays that it reads, plus those that it writes."""
        self.cost = sum(OPERATIONS[node.op].cost for node in nodes if any(node.varies))
        """Roughly, the work for each cell, in additions."""
        self._bodies: dict[str, Body] = {}

    @property
    def values(self) -> Sequence[Ref]:
        """What it computes in each cell."""
        return list(self.computed.values())

    @property
    def written(self) -> Collection[FieldType]:
        """The fields that it changes."""
        return self.results

    @property
    def parts(self) -> Sequence["Kernel"]:
        """The stencils' own kernels that this one runs in turn."""
        return (self,)

    @functools.cached_property
    def reads(self) -> dict[FieldType, list[tuple[FieldType, Index]]]:
        """For each result, each field that it depends on, at each offset."""
        return {result: graph.reads(ref) for result, ref in self.results.items()}

    @functools.cached_property
    def _farthest(self) -> dict[FieldType, Index]:
        found: dict[FieldType, list[Index]] = defaultdict(list)
        for kind, offset in dict.fromkeys(itertools.chain(*self.reads.values())):
            found[kind].append(tuple(map(abs, offset)))
        return {kind: largest(*offsets) for kind, offsets in found.items()}

    def reach(self, *, constants: bool) -> Index:
        """The farthest that any read goes, either way."""
        return largest(*(far for kind, far in self._farthest.items() if constants or not kind.constant))

    def ghosts(self, wraps: bool) -> dict[FieldType, Index]:
        """How many layers beyond a wall it reads each field. With `wraps` the ends of a periodic row count as walls."""
        found: dict[FieldType, Index] = {}
        for result, reads in self.reads.items():
            for kind, offset in reads:
                # A result on the last wall's face lies one index past the last centre.
                axes = zip(offset, result.stagger, kind.stagger, strict=True)
                depth = tuple(max(-at, at + face - own_face) for at, face, own_face in axes)
                depth = replaced(depth, 2, abs(offset[2])) if wraps else depth
                found[kind] = largest(found.get(kind, ZERO), times(depth, kind.varies))
        return found

    def holders_after(self, holders: Mapping[Buffer, Held]) -> dict[Buffer, Held]:
        """What each field and spare holds after it has run, from what they held before.

        Each result takes its home, and the spares that were used take the buffers that are left over.
        """
        homes = list(self.homes.values())
        left_over = [holders[result] for result in self.homes if result not in homes]
        used_spares = [home for home in homes if isinstance(home, Spare)]
        taken: dict[Buffer, Held] = {result: holders[home] for result, home in self.homes.items()}
        return {**holders, **taken, **dict(zip(used_spares, left_over, strict=True))}

    def body(self, dtype: str) -> Body:
        if dtype not in self._bodies:
            self._bodies[dtype] = self._body(self._by_home(self.computed), self.scalars, dtype)
        return self._bodies[dtype]

    def _by_home(self, results: Mapping[FieldType, Ref]) -> dict[int, Ref]:
        return {self.buffers.index(self.homes[result]): results[result] for result in self.computed}

    def _body(self, results: Mapping[int, Ref], scalars: Sequence[Node], dtype: str) -> Body:
        arrays = {kind: Array(n, kind.varies, kind.varies != self.varies) for n, kind in enumerate(self.fields)}
        return new_body(results, arrays, scalars, self.march, dtype)

    def legend(self) -> list[str]:
        """Comment lines that say what each buffer is. Names are quoted, so that none can end a comment."""

        def role(buffer: Buffer) -> str:
            new = "".join(f", gets the new {r.name!a}" for r in self.computed if self.homes[r] == buffer)
            return ("a spare" if isinstance(buffer, Spare) else ascii(buffer.name)) + new

        return [f"Stencil {self.name!a}", *(f"b{n}: {role(buffer)}" for n, buffer in enumerate(self.buffers))]

    def _find_homes(self, kept: Collection[Buffer]) -> dict[FieldType, Buffer]:
        read_afar = graph.read_afar(self.values)
        free = [kind for kind in self.results if kind not in read_afar and kind not in self.renamed.values()]
        free = [kind for kind in free if kind not in kept]
        homes: dict[FieldType, Buffer] = {result: result for result in self.computed if result in free}
        others: list[Buffer] = [kind for kind in free if kind not in homes]
        others += (spare for spare in map(Spare, range(len(self.computed) + len(kept))) if spare not in kept)
        # Results that later steps read only in place are the ones to keep in such buffers.
        homeless = sorted((result for result in self.computed if result not in homes), key=read_afar.__contains__)
        return homes | dict(zip(homeless, others, strict=False))


def _renames(results: Mapping[FieldType, Ref]) -> dict[FieldType, FieldType]:
    renamed: dict[FieldType, FieldType] = {}
    for result, (node, offset) in results.items():
        source = node.label
        if node.op != "field" or offset != ZERO or source not in results or source in renamed.values():
            continue
        if (source.stagger, source.walls) == (result.stagger, result.walls):
            renamed[result] = source
    return renamed if len(renamed) < len(results) else {}


def _scalars(nodes: list[Node], roots: list[Node]) -> list[Node]:
    """The values that are alike in all cells. The host computes them, in float64, and passes them in."""
    used = [*(arg.node for node in nodes if any(node.varies) for arg in node.args), *roots]
    return list(dict.fromkeys(node for node in used if not any(node.varies) and node.op != "number"))
