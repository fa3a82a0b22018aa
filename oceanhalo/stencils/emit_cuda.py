"""A kernel as CUDA C: a thread for each short column of cells, on several boxes in one launch. It needs no headers."""

import numpy as np

from oceanhalo.grid.box import Index
from oceanhalo.stencils.graph import FieldType, Ref
from oceanhalo.stencils.kernel import Kernel
from oceanhalo.stencils.statements import C_FUNCTIONS, OPERATORS, legend, signed, statements

THREADS = 256
MOST_BOXES = 6
C_TYPES = {"float32": "float", "float64": "double"}

PATCH = np.dtype(
    [(name, np.int32) for name in ("first", "across", "down", "shift", "left", "x0", "x1", "y0", "y1", "z0")]
)
"""A box as blocks of threads: its first block, its blocks along x and y, log2 of a block's width, and where
the blocks start in x, which is at or before x0 so that they are aligned."""

_TEMPLATE = """\
{legend}
typedef {real} real;
struct Patch {{ int {members}; }};
struct Patches {{ Patch box[{boxes}]; }};

extern "C" __global__ void __launch_bounds__({threads}) stencil(
    const Patches patches, const long long plane, const long long row, const real* __restrict__ scalars,
    {buffers})
{{
    Patch p = patches.box[0];
#pragma unroll
    for (int n = 1; n < {boxes}; n++)
        if ((int)blockIdx.x >= patches.box[n].first) p = patches.box[n];
    const unsigned block = blockIdx.x - p.first, line = block / p.across, level = line / p.down;
    const int x = p.left + (int)((block - line * p.across) << p.shift) + (int)(threadIdx.x & ((1 << p.shift) - 1));
    int y = p.y0 + {rows} * (int)((line - level * p.down) * ({threads} >> p.shift) + (threadIdx.x >> p.shift));
    const int z = p.z0 + (int)level;
    if (x < p.x0 || x >= p.x1 || y >= p.y1) return;
    long long at = z * plane + y * row + x;
{body}
}}
"""


def rows_per_thread(kernel: Kernel, dtype: str) -> int:
    """In a light kernel one float32 cell a thread keeps too few bytes in flight to fill the memory bus. This is
    modelled. In float64 more rows spill registers."""
    return 4 if dtype == "float32" and kernel.streams <= 4 and kernel.cost <= 64 else 1


def cuda_source(kernel: Kernel, dtype: str) -> str:
    rows, body = rows_per_thread(kernel, dtype), _cells(kernel, dtype, 1)
    if rows > 1:
        whole = [f"if (y + {rows} <= p.y1) {{", *_indented([*_cells(kernel, dtype, rows), "return;"]), "}"]
        body = [*whole, "#pragma unroll 1", "for (; y < p.y1; y++, at += row) {", *_indented(body), "}"]
    buffers = (
        f"{'' if kernel.writes(buffer) else 'const '}real* __restrict__ b{number}"
        for number, buffer in enumerate(kernel.buffers)
    )
    return _TEMPLATE.format(
        legend="\n".join(f"// {line}" for line in legend(kernel)),
        real=C_TYPES[dtype],
        members=", ".join(PATCH.names or ()),
        boxes=MOST_BOXES,
        threads=THREADS,
        rows=rows,
        buffers=",\n    ".join(buffers),
        body="\n".join(_indented(body)),
    )


def _cells(kernel: Kernel, dtype: str, rows: int) -> list[str]:
    """Cells that are neighbours in y. They share what they can, and no store holds back a load."""

    def load(ref: Ref) -> str:
        node = ref.node
        if node.op == "number":
            return _literal(float(node.label), dtype)
        if not any(node.varies):
            return f"scalars[{kernel.scalars.index(node)}]"
        return f"b{kernel.buffers.index(node.label)}[{_index(node.label, ref.offset)}]"

    results = [(result, ref.shifted((0, y, 0)), y) for y in range(rows) for result, ref in kernel.computed.items()]
    lines, names = statements([ref for _, ref, _ in results], (), load, _templates(dtype))
    body = [f"const {'bool' if line.is_test else 'real'} {line.name} = {line.text};" for line in lines]
    for (result, _, y), name in zip(results, names, strict=True):
        body.append(f"b{kernel.buffers.index(kernel.homes[result])}[at{signed(y, 'row')}] = {name};")
    return body


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _templates(dtype: str) -> dict[str, str]:
    suffix = "f" if dtype == "float32" else ""
    calls = {op: f"{name}{suffix}({', '.join(['{}'] * getattr(np, op).nin)})" for op, name in C_FUNCTIONS.items()}
    return {**OPERATORS, **calls, "logical_not": "!{}", "where": "{} ? {} : {}"}


def _index(field: FieldType, offset: Index) -> str:
    if field.one_axis:
        return "zyx"[field.varies.index(1)] + signed(sum(offset))
    return f"at{signed(offset[0], 'plane')}{signed(offset[1], 'row')}{signed(offset[2])}"


def _literal(value: float, dtype: str) -> str:
    with np.errstate(over="ignore"):
        rounded = np.array(value, dtype)
    if not np.isfinite(rounded):
        return f"(real)__int_as_float({rounded.astype(np.float32).view(np.int32)})"
    return f"({float(rounded)!r}{'f' if dtype == 'float32' else ''})"
