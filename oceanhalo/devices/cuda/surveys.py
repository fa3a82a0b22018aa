"""A survey's kernel, which is the cell kernel with a reduction in place of each store. This needs no CuPy."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.body import Body
from oceanhalo.compiler.cuda_text import Dialect, indented
from oceanhalo.compiler.emit_cells import THREADS, Cells
from oceanhalo.devices.cuda import sources
from oceanhalo.devices.summary import HASH, RANGE, SUM, Survey
from oceanhalo.grid.box import Index

ROWS = 32
"""Of the table, for each value. The blocks share them out, so that fewer atomics meet and no limb overflows."""
_BLOCKS_PER_PROCESSOR = 8
_CELLS_PER_THREAD = 16
"""At least, to be worth the shuffles that end a thread."""
_FRAME = np.dtype([("words", np.int64, (9,))])
_REDUCERS = {SUM: ("Sum", ", {out}"), RANGE: ("Range", ""), HASH: ("Hash", ", f.index(z, y, x)")}
"""For each mode its type in summaries.cu, and what its `add` takes after the value."""

# Without the second launch bound, ptxas spills a few registers to fit one more block.
_TEMPLATE = """\
{declarations}
{support}
extern "C" __global__ void __launch_bounds__({threads}, 1) survey(
    {parameters})
{{
    bits* const out = table + (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z)) % {rows} * WORDS;
    const word plane = f.plane, row = f.row;
    const int across = 1 << f.shift, down = {threads} >> f.shift;
{start}
    for (int z = blockIdx.z; z < f.depth; z += gridDim.z)
    for (int y = blockIdx.y * down + (threadIdx.x >> f.shift); y < f.height; y += gridDim.y * down)
    for (word x = blockIdx.x * across + (threadIdx.x & (across - 1)); x < f.width; x += gridDim.x * across) {{
        const word at = z * plane + y * row + x;
{cell}
    }}
{finish}
}}
"""


def survey_source(survey: Survey, dtype: str) -> str:
    """Its kernel is named `survey`."""
    kernel = survey.kernel
    return _source(kernel.body(dtype), kernel.march, len(kernel.fields), survey.modes)


@functools.lru_cache(256)
def _source(body: Body, march: int, fields: int, modes: Sequence[int]) -> str:
    dialect = Dialect(body.dtype)
    cells = Cells(body.results, march, dialect)
    start, cell, finish = [], list(cells.lines), []
    for number, (value, wanted) in enumerate(zip(cells.values, modes, strict=True)):
        out = f"out + {number * ROWS} * WORDS"
        for kind, more in (reducer for mode, reducer in _REDUCERS.items() if wanted & mode):
            name = f"{kind.lower()}{number}"
            start.append(f"{kind} {name};")
            cell.append(f"{name}.add(widened({value}){more.format(out=out)});")
            finish.append(f"{name}.finish({out});")
    buffers = [f"const real* __restrict__ b{number}" for number in range(fields)]
    return _TEMPLATE.format(
        declarations="\n".join(dialect.declarations()),
        support=sources.summaries_source(),
        threads=THREADS,
        rows=ROWS,
        parameters=",\n    ".join(
            ["const Frame f, bits* __restrict__ table, const real* __restrict__ scalars", *buffers]
        ),
        start="\n".join(indented(start)),
        cell="\n".join(indented(indented(cell))),
        finish="\n".join(indented(finish)),
    )


def cover(survey: Survey, processors: int) -> tuple[Index, NDArray[Any]]:
    """The blocks along x, y and z, which stride over the box, and the kernel's Frame."""
    depth, height, width = survey.box.shape
    shift = (min(width, THREADS) - 1).bit_length()
    most = min(processors * _BLOCKS_PER_PROCESSOR, 1 + survey.box.size // (_CELLS_PER_THREAD * THREADS))
    across = min(most, -(-width >> shift))
    down = min(most // across, -(-height // (THREADS >> shift)))
    frame = (depth, height, width, shift, *survey.strides[:2], survey.first_index, *survey.grid_strides[:2])
    return (across, down, min(most // (across * down), depth)), np.array([(frame,)], _FRAME)
