"""A kernel as CUDA C: one thread for each cell, on several boxes in one launch. It needs no headers."""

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
    const int y = p.y0 + (int)((line - level * p.down) * ({threads} >> p.shift) + (threadIdx.x >> p.shift));
    const int z = p.z0 + (int)level;
    if (x < p.x0 || x >= p.x1 || y >= p.y1) return;
    const long long at = z * plane + y * row + x;
{body}
}}
"""


def cuda_source(kernel: Kernel, dtype: str) -> str:
    def load(ref: Ref) -> str:
        node = ref.node
        if node.op == "number":
            return _literal(float(node.label), dtype)
        if not any(node.varies):
            return f"scalars[{kernel.scalars.index(node)}]"
        return f"b{kernel.buffers.index(node.label)}[{_index(node.label, ref.offset)}]"

    lines, names = statements(list(kernel.computed.values()), (), load, _templates(dtype))
    body = [f"const {'bool' if line.is_test else 'real'} {line.name} = {line.text};" for line in lines]
    for result, name in zip(kernel.computed, names, strict=True):
        body.append(f"b{kernel.buffers.index(kernel.homes[result])}[at] = {name};")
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
        buffers=",\n    ".join(buffers),
        body="\n".join(f"    {line}" for line in body),
    )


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
