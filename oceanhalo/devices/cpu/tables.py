"""The records that only the CPU's kernels take. Axes are in the sweep's order: k, j, i."""

from typing import Annotated, Any, NamedTuple

from oceanhalo.compiler.emit_llvm import FRAME, Rings
from oceanhalo.compiler.patches import PATCH_WIDTH
from oceanhalo.devices.device import Array
from oceanhalo.devices.work import Move, Patches, Tap
from oceanhalo.grid.box import ZERO, Box, Index

K0, J0, I0, K1, J1, I1, COLD = map(FRAME.index, ("k0", "j0", "i0", "k1", "j1", "i1", "cold"))
"""The places in a stencil kernel's frame that are set for each call."""
NO_WALL = 2**61
LINE = 16
"""The most entries in a vector."""


class Thread(NamedTuple):
    """The first argument of a routine: which of the threads that run it this one is."""

    number: int
    total: int


class Blocks(NamedTuple):
    """Equal blocks that tile a box."""

    corner: Index
    size: Index
    counts: Index


class TapsRecord(NamedTuple):
    """A stage's taps, sorted by block."""

    mode: int = 0
    slot: int = 0
    output_slot: int = 0
    rows: Annotated[Array, Tap] = 0
    starts: Annotated[Array, int] = 0
    """Each block's first row, and then the number of rows."""
    row_count: int = 0
    first_column: int = 0
    """What is added to each row's column, so that all the steps of a pass can share their rows."""


class StageRecord(NamedTuple):
    """One stage of a sweep: its cells, its kernel or its taps, and the moves that follow those."""

    box: Box
    moves: Annotated[Array, Move]
    move_count: int
    lag: Index = ZERO
    walls: Index = (NO_WALL, NO_WALL, NO_WALL)
    """Where the last wall is along each axis. The stage computes the face on it, as well as its cells."""
    function: Any = 0
    """A `jit.Function`, or 0 for a stage of taps, or one that only moves."""
    function_2x2: Any = 0
    """One that computes two rows of two planes at once, or 0."""
    frame: Annotated[Array, int] = 0
    first_scalar: int = 0
    first_scratch: int = 0
    taps: TapsRecord = TapsRecord()
    patches: Patches = Patches()
    unit: int = 0
    """The cells of a row that are skipped or computed together: one patch, or two that make one vector."""
    lanes: int = 0
    """The entries in a vector; or 0 if a run of patches warms up so far ahead that it spoils another's rings."""

    def masked(self, patches: Patches, rings: Rings, lanes: int) -> "StageRecord":
        unit = max(PATCH_WIDTH, lanes)
        return self._replace(patches=patches, unit=unit, lanes=lanes * (rings.lead <= 2 * unit))


class SweepRecord(NamedTuple):
    """What `native.drive` runs: each stage in turn, on each block in turn."""

    blocks: Blocks
    stages: Annotated[Array, StageRecord]
    stage_count: int


class ProbeRecord(NamedTuple):
    """What `native.patches` searches: a mask's function, and the patches of a tile's cells."""

    patches: Patches
    cells: Box
    strides: Index
    function: Any
    frame: Annotated[Array, int]
    rings: Any
    row: Any
    """The array that each row is computed into."""
    slot: int
    """The result's slot, which is pointed at `row`."""


class ColumnsRecord(NamedTuple):
    """An operation on the columns of a box. Places in the scratch count entries."""

    op: int
    axis: int
    reverse: int
    box: Box
    strides: Index
    result_slot: int
    result_strides: Index
    function: Any
    """The `jit.Function` that computes the arguments."""
    frame: Annotated[Array, int]
    addresses: Annotated[Array, int]
    """The function's own: the pass's `slots`, and then one for each of the `arguments`."""
    slots: int
    streams: Annotated[Array, int]
    """The slots of the arrays to prefetch, besides the one that the function does."""
    stream_count: int
    ahead: int
    """How many entries ahead they are prefetched."""
    first_scalar: int
    width: int
    """The most cells of a row that are taken at once."""
    arguments: int
    first_argument: int
    argument_row: int
    """Where the arguments' rows begin in the scratch, and the length of each."""
    first_work: int
    work_row: int
    """Likewise for the rows in which the operation keeps its sums or factors."""


class ValueRecord(NamedTuple):
    """One value that a survey reduces."""

    modes: int
    slot: int
    scratch: Any = 0
    """The array that a block of it is computed into, or 0 for a plain field."""


class SurveyRecord(NamedTuple):
    """What `native.summarise` reduces: some values on a box, a block at a time."""

    box: Box
    blocks: Blocks
    strides: Index
    first_index: int
    """The grid's flat index of the tile's first cell."""
    grid_strides: Index
    function: Any
    """A `jit.Function`, or 0 if all the values are plain fields."""
    frame: Annotated[Array, int]
    values: Annotated[Array, ValueRecord]
    value_count: int
    first_prefetched: int
    last_prefetched: int
    """The slots of two fields to prefetch."""
    masked: StageRecord
    """If it has patches: the function again, for the one value, which is 0 in those that are not flagged."""
