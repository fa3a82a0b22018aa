"""A kernel as Numba source.

The axes are named for their part in the sweep: k marches along the grid's slowest axis, j crosses the rows of a
plane (it has one value unless the grid has three axes), and i runs along a row. The entry point is

    kernel(frame, addresses, scalars, scratch)

where `frame` holds the integers of FRAME and then each buffer's place in `addresses`.
"""

import numpy as np

from oceanhalo.grid.box import ZERO, Index, minus
from oceanhalo.stencils.graph import LIBRARY, FieldType, Ref
from oceanhalo.stencils.kernel import Kernel
from oceanhalo.stencils.schedule import Kept, Loop, schedule
from oceanhalo.stencils.statements import C_FUNCTIONS, OPERATORS, Statement, legend, signed, statements

FRAME = ("k0", "j0", "i0", "k1", "j1", "i1", "cold", "plane", "row", "kept_plane", "kept_row", "unit")
"""The box; whether the kept rows before k0 are still to be computed; the strides of fields and of kept values;
and 1, which the compiler must not know."""

VECTOR_BYTES = 32
"""What all ranks plan for. A kernel may use wider vectors where its processor has them."""
SLACK = 64
"""Entries that must be readable before and after every buffer. Loops over kept values run on whole, aligned
vectors, which spares them a remainder, and so they compute a few values that nothing reads."""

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
    def __init__(self, kernel: Kernel, dtype: str, vector_bytes: int) -> None:
        self._kernel = kernel
        self._loops = schedule(kernel)
        self._kept = {kept.node: kept for loop in self._loops for kept in loop}
        self._kept_names = {node: f"w{number}" for number, node in enumerate(self._kept)}
        self._numbers: dict[str, str] = {}
        self._rows: dict[str, str] = {}
        spans = [self._order(kept.span) for kept in self._kept.values()]
        self.kept_planes = sum(span[0] + 1 for span in spans)
        self.kept_rows = max((span[1] for span in spans), default=0)
        """Rows of a kept plane beyond those of the box."""
        self._vector, self._wide = vector_bytes // np.dtype(dtype).itemsize, vector_bytes > VECTOR_BYTES
        farthest = max((abs(end) for loop in self._loops for end in self._ends(loop)), default=0)
        self.kept_margin = (farthest // 16 + 2) * 16
        """Entries on either side of a kept row. Whole cache lines, so that its first cell is aligned."""
        functions = [*self._sweep(), "", "", *self._entry()]
        header = [
            *(f"# {line}" for line in legend(kernel)),
            f"from numpy import {dtype} as real, inf, nan",
            "from oceanhalo.devices.cpu.intrinsics import entry, inner, maths, maths2, moved, pointer, select, widen",
            *(f"{name} = real({text})" for text, name in self._numbers.items()),
        ]
        self.text = "\n".join([*header, "", "", *functions, ""])

    def _order(self, index: Index) -> Index:
        return sweep_order(index, self._kernel.march)

    def _sweep(self) -> list[str]:
        buffers = [f"b{number}" for number in range(len(self._kernel.buffers))]
        scalars = [f"s{number}" for number in range(len(self._kernel.scalars))]
        warm_up = max((self._order(loop[0].span)[0] for loop in self._loops), default=0)
        body = [line for loop in self._loops for line in self._kept_loop(loop)] + self._result_loop()
        return [
            "@inner",
            f"def sweep({', '.join([*FRAME, *buffers, *self._kept_names.values(), *scalars])}):",
            *["    widen()"] * self._wide,
            "    n, one = i1 - i0, real(unit)",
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
        roots = [kept.computed for kept in loop]
        lines, names = statements(roots, self._kept.keys() - {root.node for root in roots}, self._load, _TEMPLATES)
        start, end = self._ends(loop)
        along = f"range({start}, (n{signed(end + self._vector - 1)}) & -{self._vector})"
        return self._loop(loop[0].span, along, lines, [self._load(root) for root in roots], names)

    def _ends(self, loop: Loop) -> tuple[int, int]:
        """Where a loop starts, and how far past the row it must go."""
        return min(kept.lo[2] for kept in loop) // self._vector * self._vector, max(kept.hi[2] for kept in loop)

    def _result_loop(self) -> list[str]:
        kernel, roots = self._kernel, list(self._kernel.computed.values())
        lines, names = statements(roots, self._kept, self._load, _TEMPLATES)
        names = [name + " * one" * (root.node.op in _MOVES_BITS) for name, root in zip(names, roots, strict=True)]
        targets = [self._field(kernel.buffers.index(kernel.homes[result]), ZERO) for result in kernel.computed]
        return self._loop(ZERO, "range(n)", lines, targets, names)

    def _loop(self, span: Index, along: str, lines: list[Statement], targets: list[str], names: list[str]) -> list[str]:
        rows, self._rows = self._rows, {}
        k, j, _ = self._order(span)
        return [
            f"for j in range(j0{signed(-j)}, j1 if k >= k0{signed(-k)} else j0{signed(-j)}):",
            "    at = k * plane + j * row + i0",
            *(f"    {name} = {text}" for text, name in rows.items()),
            f"    for cell in {along}:",
            # LLVM vectorises this for a unit of 1, but too late to turn r[i - 1] and r[i] into slow shuffles.
            "        i = cell * unit",
            *(f"        {line.name} = {line.text}" for line in lines),
            # All stores come last: a result may overwrite a field that another result reads in this cell.
            *(f"        {target} = {name}" for target, name in zip(targets, names, strict=True)),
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
        k, j, i = self._order(minus(offset, kept.computed.offset))
        planes = self._order(kept.span)[0] + 1
        ring = f"(k{signed(k)}) % {planes} * kept_plane + " if planes > 1 else ""
        start = f"{ring}(j - j0{signed(j + self.kept_rows)}) * kept_row{signed(self.kept_margin)}"
        return self._in_row(f"moved({self._kept_names[kept.node]}, {start})", i)

    def _in_row(self, row: str, offset: int) -> str:
        return f"{self._rows.setdefault(row, f'r{len(self._rows)}')}[i{signed(offset)}]"
