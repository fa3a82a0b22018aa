"""A kernel as Numba source.

The axes are named for their part in the sweep: k marches along the grid's slowest axis, j crosses the rows of a
plane (it has one value unless the grid has three axes), and i runs along a row. The entry point is

    kernel(frame, addresses, scalars, scratch)

where `frame` holds the integers of FRAME and then each buffer's place in `addresses`.
"""

from oceanhalo.grid.box import ZERO, Index, minus
from oceanhalo.stencils.graph import LIBRARY, FieldType, Node, Ref
from oceanhalo.stencils.kernel import Kernel
from oceanhalo.stencils.schedule import Kept, Loop, schedule
from oceanhalo.stencils.statements import C_FUNCTIONS, OPERATORS, legend, signed, statements

FRAME = ("k0", "j0", "i0", "k1", "j1", "i1", "cold", "plane", "row", "kept_plane", "kept_row")
"""The box; whether the kept rows before k0 are still to be computed; the strides of fields and of kept values."""

KEPT_MARGIN = 16
"""Entries before a kept row's first cell, at least. Whole cache lines, so that the cell is aligned."""

# A choice between two values may pass a subnormal on or flush it, as the compiler's instruction has it, which can
# differ between a vector loop and its remainder. Where that would show, a product with a run-time 1 flushes it.
_MOVES_BITS = {"where", "negative", "absolute", "copysign"}
_TEMPLATES = {
    **OPERATORS,
    **{op: f"maths({name!r}, {{}}{' * one' * (op in LIBRARY)})" for op, name in C_FUNCTIONS.items()},
    **{op: f"maths2({LIBRARY[op]!r}, {{}} * one, {{}} * one)" for op in ("power", "arctan2", "hypot")},
    "copysign": "maths2('copysign', {}, {})",
    "logical_not": "not {}",
    "where": "select({}, {}, {})",
}


def sweep_order(index: Index, march: int) -> Index:
    """From z, y, x to k, j, i."""
    return index if march == 0 else (index[1], index[0], index[2])


class NumbaSource:
    def __init__(self, kernel: Kernel, dtype: str) -> None:
        self._kernel = kernel
        self._loops = schedule(kernel)
        self._kept = {kept.node: kept for loop in self._loops for kept in loop.kept}
        self._kept_names = {node: f"w{number}" for number, node in enumerate(self._kept)}
        self._numbers: dict[str, str] = {}
        self._rows: dict[str, str] = {}
        spans = [self._order(kept.span) for kept in self._kept.values()]
        self.kept_planes = sum(span[0] + 1 for span in spans)
        self.kept_rows = max((span[1] for span in spans), default=0)
        """Rows of a kept plane beyond those of the box."""
        self.kept_margin = -(-max((span[2] for span in spans), default=0) // KEPT_MARGIN) * KEPT_MARGIN
        functions = [*self._sweep(), "", "", *self._entry()]
        header = [
            *(f"# {line}" for line in legend(kernel)),
            f"from numpy import {dtype} as real, inf, nan",
            "from oceanhalo.devices.cpu.intrinsics import entry, inner, maths, maths2, moved, pointer, select",
            *(f"{name} = real({text})" for text, name in self._numbers.items()),
        ]
        self.text = "\n".join([*header, "", "", *functions, ""])

    def _order(self, index: Index) -> Index:
        return sweep_order(index, self._kernel.march)

    def _sweep(self) -> list[str]:
        buffers = [f"b{number}" for number in range(len(self._kernel.buffers))]
        scalars = [f"s{number}" for number in range(len(self._kernel.scalars))]
        warm_up = max((self._order(loop.span)[0] for loop in self._loops), default=0)
        body = [line for loop in self._loops for line in self._kept_loop(loop)] + self._result_loop()
        return [
            "@inner",
            f"def sweep({', '.join([*FRAME, *buffers, *self._kept_names.values(), *scalars])}):",
            "    n, one = i1 - i0, real(row > 0)",
            f"    for k in range(k0 - cold * {warm_up}, k1):",
            *(f"        {line}" for line in body),
        ]

    def _entry(self) -> list[str]:
        arguments = [f"frame[{number}]" for number in range(len(FRAME))]
        for number in range(len(self._kernel.buffers)):
            arguments.append(f"pointer(addresses[frame[{len(FRAME) + number}]], scalars)")
        planes = 0
        for kept in self._kept.values():
            arguments.append(f"moved(scratch, {planes} * frame[{FRAME.index('kept_plane')}])")
            planes += self._order(kept.span)[0] + 1
        arguments += [f"scalars[{number}]" for number in range(len(self._kernel.scalars))]
        return [
            '@entry("int64*", "int64*", f"{real.__name__}*", f"{real.__name__}*")',
            "def kernel(frame, addresses, scalars, scratch):",
            "    sweep(",
            *(f"        {argument}," for argument in arguments),
            "    )",
        ]

    def _kept_loop(self, loop: Loop) -> list[str]:
        roots = [Ref(kept.node, kept.lead) for kept in loop.kept]
        earlier = self._kept.keys() - {root.node for root in roots}
        return self._loop(loop.span, roots, [self._load(root) for root in roots], earlier)

    def _result_loop(self) -> list[str]:
        kernel = self._kernel
        targets = [self._field(kernel.buffers.index(kernel.homes[r]), ZERO) for r in kernel.computed]
        return self._loop(ZERO, list(kernel.computed.values()), targets, set(self._kept))

    def _loop(self, span: Index, roots: list[Ref], targets: list[str], kept: set[Node]) -> list[str]:
        lines, names = statements(roots, kept, self._load, _TEMPLATES)
        if span == ZERO:
            names = [name + " * one" * (r.node.op in _MOVES_BITS) for name, r in zip(names, roots, strict=True)]
        rows, self._rows = self._rows, {}
        k, j, i = self._order(span)
        return [
            f"if k >= k0{signed(-k)}:",
            f"    for j in range(j0{signed(-j)}, j1):",
            "        at = k * plane + j * row + i0",
            *(f"        {name} = {text}" for text, name in rows.items()),
            f"        for i in range({-i}, n):",
            *(f"            {line.name} = {line.text}" for line in lines),
            # All stores come last: a result may overwrite a field that another result reads in this cell.
            *(f"            {target} = {name}" for target, name in zip(targets, names, strict=True)),
        ]

    def _load(self, ref: Ref) -> str:
        node = ref.node
        if node.op == "number":
            return self._numbers.setdefault(node.label, f"c{len(self._numbers)}")
        if not any(node.varies):
            return f"s{self._kernel.scalars.index(node)}"
        if node in self._kept:
            return self._kept_value(self._kept[node], ref.offset)
        return self._field(self._kernel.buffers.index(node.label), ref.offset)

    def _field(self, number: int, offset: Index) -> str:
        buffer = self._kernel.buffers[number]
        k, j, i = self._order(offset)
        if isinstance(buffer, FieldType) and buffer.one_axis:
            index = ("k", "j", "i0 + i")[self._order(buffer.varies).index(1)]
            return f"b{number}[{index}{signed(k + j + i)}]"
        return self._in_row(f"moved(b{number}, at{signed(k, 'plane')}{signed(j, 'row')})", i)

    def _kept_value(self, kept: Kept, offset: Index) -> str:
        k, j, i = self._order(minus(offset, kept.lead))
        planes = self._order(kept.span)[0] + 1
        ring = f"(k{signed(k)}) % {planes} * kept_plane + " if planes > 1 else ""
        start = f"{ring}(j - j0{signed(j + self.kept_rows)}) * kept_row{signed(self.kept_margin)}"
        return self._in_row(f"moved({self._kept_names[kept.node]}, {start})", i)

    def _in_row(self, row: str, offset: int) -> str:
        return f"{self._rows.setdefault(row, f'r{len(self._rows)}')}[i{signed(offset)}]"
