"""A traced stencil, and the buffers that it reads and writes."""

from collections.abc import Mapping
from typing import NamedTuple

from oceanhalo.grid.box import ZERO, Index, largest
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import FieldType, Node, Ref


class Spare(NamedTuple):
    """A buffer that holds no field when the kernel starts."""

    number: int


Buffer = FieldType | Spare
"""A field stands for the buffer that holds it when the kernel starts."""


class Kernel:
    """Results go where they cost least.

    A result that is just another replaced field, as in a stepper's history, takes over that field's buffer with
    no copy. One that is computed overwrites a replaced field that is read only in the same cell, or else a spare.
    """

    def __init__(self, name: str, results: Mapping[FieldType, Ref], march: int) -> None:
        self.name = name
        self.march = march
        """The slowest axis of the grid, along which a CPU sweeps."""
        self.reads = {result: graph.reads(ref) for result, ref in results.items()}
        self.renamed = _renames(results)
        self.computed = {result: ref for result, ref in results.items() if result not in self.renamed}
        self.homes: dict[FieldType, Buffer] = {**self.renamed, **self._find_homes()}
        """The buffer that holds each result afterwards."""
        nodes = graph.nodes_in_order(ref.node for ref in self.computed.values())
        fields = [node.label for node in nodes if node.op == "field"]
        self.buffers: list[Buffer] = list(dict.fromkeys([*fields, *(self.homes[r] for r in self.computed)]))
        self.scalars = _scalars(nodes, [ref.node for ref in self.computed.values()])
        self.spares = sum(isinstance(buffer, Spare) for buffer in self.buffers)
        self.stagger = largest(*(result.stagger for result in self.computed))
        self.streams = sum(not kind.one_axis for kind in fields) + len(self.computed)
        """The whole arrays that it reads, plus those that it writes."""
        self.cost = sum(any(node.varies) for node in nodes)
        """Roughly, the operations for each cell."""

    def reach(self, *, constants: bool) -> Index:
        """The farthest that any read goes, either way."""
        offsets = (at for each in self.reads.values() for kind, at in each if constants or not kind.constant)
        return largest(*(tuple(map(abs, offset)) for offset in offsets))

    def writes(self, buffer: Buffer) -> bool:
        return any(self.homes[result] == buffer for result in self.computed)

    def _find_homes(self) -> dict[FieldType, Buffer]:
        read_afar = {kind for each in self.reads.values() for kind, offset in each if offset != ZERO}
        free = [kind for kind in self.reads if kind not in read_afar and kind not in self.renamed.values()]
        homes: dict[FieldType, Buffer] = {result: result for result in self.computed if result in free}
        others: list[Buffer] = [kind for kind in free if kind not in homes]
        others += map(Spare, range(len(self.computed)))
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
