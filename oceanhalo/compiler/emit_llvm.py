"""A kernel for the CPU, as LLVM IR on explicit vectors. It needs no optimisation passes.

    kernel(frame, addresses, scalars, scratch)

`frame` holds the integers of FRAME and then each buffer's place in `addresses`. There is one loop along a row, on
aligned vectors, whose first and last stores are masked. A shared value passes along the row in registers, and to
later rows through a ring in `scratch`. The loops start early to compute those that the first cells recall, and skip
the rest of the work meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from oceanhalo.compiler.body import Array, Body
from oceanhalo.compiler.llvm_text import Vectors
from oceanhalo.compiler.schedule import Schedule, Walk
from oceanhalo.grid.box import ZERO, Index, round_up
from oceanhalo.stencils import graph
from oceanhalo.stencils.graph import Ref
from oceanhalo.stencils.operations import OPERATIONS

FRAME = ("k0", "j0", "i0", "k1", "j1", "i1", "cold", "plane", "row", "unit", "fetch_slot", "fetch_offset", "fetch_step")
"""The box; whether the rings are still to be filled for k0; the fields' strides; 1, which the
compiler must not know; and what to prefetch for a later call: the buffer, how many entries on from each row's
start, and how many bytes for each vector."""

SLACK = 128
"""Entries that must be readable before and after every buffer. Loads are never masked."""
WIDEST = 1088
"""The most cells along a row in one call, if the kernel has rings: 1024, and some ghosts beyond its walls."""

_WALK = Walk(
    direction=(1, 1, 1), shares=(1, 1, 1), shares_loads=ZERO, load=2, reuse=2, recall=(1, 1, 1), keep=(5, 5, 1)
)

# Without `alignstack` LLVM spills vectors unaligned, and one that straddles two pages slows the whole kernel.
_TEMPLATE = """\
define void @kernel(ptr %frame, ptr %addresses, ptr %scalars, ptr %scratch) nounwind alignstack({vector_bytes})
    "min-legal-vector-width"="512" "prefer-vector-width"="512" {{
start:
{start}
  %k.early = mul i64 %cold, {warm_k}
  %k.first = sub i64 %k0, %k.early
  %j.first = sub i64 %j0, {warm_j}
  %i.early = sub i64 %i0, {warm_i}
  %i.first = and i64 %i.early, -{width}
  %i.whole = sub i64 %i1, {width}
  br label %planes
planes:
  %k = phi i64 [%k.first, %start], [%k.next, %plane.done]
{plane}
  br label %rows
rows:
  %j = phi i64 [%j.first, %planes], [%j.next, %row.done]
  %k.inside = icmp sge i64 %k, %k0
  %j.inside = icmp sge i64 %j, %j0
  %inside = and i1 %k.inside, %j.inside
  %i.results = select i1 %inside, i64 %i.stored, i64 %i1
{row}
  br label %shared
shared:
  %i.counted = phi i64 [%i.first, %rows], [%i.next, %vector.done]
  %fetch = phi ptr [%fetch.first, %rows], [%fetch.next, %vector.done]
{carried}
  %i = call i64 asm "", "=r,0"(i64 %i.counted) readnone ; hides the count, so that all rows share one index
  call void @llvm.prefetch.p0(ptr %fetch, i32 0, i32 3, i32 1)
{shared}
  %early = icmp slt i64 %i, %i.results
  br i1 %early, label %vector.done, label %results, !prof !0
results:
{results}
  %cut.low = icmp slt i64 %i, %i0
  %cut.high = icmp sgt i64 %i, %i.whole
  %cut = or i1 %cut.low, %cut.high
  br i1 %cut, label %store.part, label %store, !prof !0
store:
{stores}
  br label %vector.done
store.part:
{masked_stores}
  br label %vector.done
vector.done:
  %fetch.next = getelementptr i8, ptr %fetch, i64 %fetch_step
  %i.next = add i64 %i, {width}
  %i.more = icmp slt i64 %i.next, %i1
  br i1 %i.more, label %shared, label %row.done
row.done:
  %j.next = add i64 %j, {side}
  %j.more = icmp slt i64 %j.next, %j1
  br i1 %j.more, label %rows, label %plane.done
plane.done:
  %k.next = add i64 %k, {side}
  %k.more = icmp slt i64 %k.next, %k1
  br i1 %k.more, label %planes, label %done
done:
  ret void
}}

!0 = !{{!"branch_weights", i32 1, i32 32}}
"""
_HEIGHT = "sdiv i64 %plane, %row"
_SECTIONS = ("start", "plane", "row", "carried", "shared", "results", "stores", "masked_stores")


class Rings:
    """Where shared values wait in the scratch for later rows: by row of the block, depth of ring, turn and value.

    A row has a fixed length, so that the distance between two values is a constant in the code.
    """

    def __init__(self, schedule: Schedule, width: int) -> None:
        self.lead = 2 * round_up(schedule.warm_up[2], width)
        """The entries of a row before the block's first vector."""
        line = 2 * width
        self.row = round_up(self.lead + WIDEST + 6 * width, 2 * line) + line
        """The entries of a row: an odd number of lines, so that the rows fall in different sets of the cache."""
        self.early_rows = 2 * schedule.warm_up[1]
        self._by_depth: dict[int, list[Ref]] = defaultdict(list)
        for source, span in schedule.spans.items():
            if any(span[:2]):
                self._by_depth[span[0] + 1].append(source)
        self.places: dict[Ref, int] = {}
        self.entries = 0
        """The entries of all the rings, for one row of a block."""
        for depth, sources in self._by_depth.items():
            self.places |= {source: self.entries + number * self.row for number, source in enumerate(sources)}
            self.entries += depth * len(sources) * self.row

    def count(self, depth: int) -> int:
        return len(self._by_depth[depth])

    def scratch(self, rows: int) -> int:
        """The entries for a block of so many rows."""
        return self.entries * (rows + self.early_rows)


class LlvmSource:
    """With a `side` of 2, each turn computes two rows of two planes, and the box must be even along k and j."""

    def __init__(self, body: Body, vector_bytes: int, side: int = 1) -> None:
        self._vectors = vectors = Vectors(body.dtype, vector_bytes)
        offsets = [(k, j, 0) for k in range(side) for j in range(side)]
        self._targets = [(offset, home) for offset in offsets for home in body.homes]
        self.schedule = schedule = _schedule([ref.shifted(at) for at in offsets for ref in body.results], side)
        self._lines: dict[str, list[str]] = {section: [] for section in _SECTIONS}
        self._defined: set[str] = set()
        self._names: dict[Ref, str] = {}
        self.rings = Rings(schedule, vectors.width)
        self._read_frame()
        self._compute()
        self._store()
        sections = {name: "\n".join(f"  {line}" for line in lines) for name, lines in self._lines.items()}
        warm = dict(zip(("warm_k", "warm_j", "warm_i"), schedule.warm_up, strict=True))
        sizes = {"side": side, "width": vectors.width, "vector_bytes": vector_bytes}
        kernel = _TEMPLATE.format(**sizes, **warm, **sections).replace("\n\n", "\n")
        self.text = "\n".join([*vectors.declarations(), "", kernel])

    def _define(self, section: str, name: str, text: str) -> str:
        if name not in self._defined:
            self._defined.add(name)
            self._lines[section].append(f"{name} = {text}")
        return name

    def _moved(self, section: str, name: str, pointer: str, entries: object) -> str:
        return self._define(section, name, f"getelementptr {self._vectors.entry}, ptr {pointer}, i64 {entries}")

    def _word(self, name: str, table: str, place: object, kind: str = "i64") -> str:
        self._define("start", f"{name}.at", f"getelementptr i64, ptr {table}, i64 {place}")
        return self._define("start", name, f"load {kind}, ptr {name}.at")

    def _read_frame(self) -> None:
        for place, name in enumerate(FRAME):
            self._word(f"%{name}", "%frame", place)
        self._define("start", "%i.stored", f"and i64 %i0, -{self._vectors.width}")
        buffer = self._word("%fetch.buffer", "%addresses", "%fetch_slot", "ptr")
        self._define("start", "%fetch.i", "add i64 %i0, %fetch_offset")
        self._moved(
            "row", "%fetch.first", self._moved("start", "%fetch.start", buffer, "%fetch.i"), self._entries(ZERO)
        )

    def _compute(self) -> None:
        """Each value goes in the outermost loop that it varies in."""
        schedule = self.schedule
        shared = set(graph.in_order(schedule.spans, schedule.inputs))
        for ref in schedule.longest_chain_first():
            node = ref.node
            if node.op == "number":
                self._names[ref] = self._vectors.literal(node)
                continue
            name = self._names[ref] = f"%t{len(self._names)}"
            in_loop = "shared" if ref in shared else "results"
            section = in_loop if node.varies[2] else "row" if any(node.varies) else "start"
            if ref in schedule.sources:
                self._recall(section, name, schedule.sources[ref], schedule.lag(ref))
            elif node.args:
                arguments = [self._names[arg] for arg in ref.arguments()]
                self._lines[section] += self._vectors.statement(name, node, arguments)
            elif node.op == "scalar":
                self._load_one(section, name, self._moved(section, f"{name}.at", "%scalars", node.label))
            elif node.varies[2]:
                self._load(section, name, self._at(section, self._row(node.label, ref.offset), ref.offset[2]))
            else:
                self._load_one(section, name, self._row(node.label, ref.offset))
            if ref in self.rings.places:
                self._lines[section].append(self._plain_store(name, self._ring_at(section, ref, ZERO)))

    def _load_one(self, section: str, name: str, pointer: str) -> None:
        self._define(section, f"{name}.one", f"load {self._vectors.entry}, ptr {pointer}")
        self._lines[section] += self._vectors.spread(name, f"{name}.one")

    def _load(self, section: str, name: str, pointer: str) -> None:
        self._define(section, name, f"load %real, ptr {pointer}, align {self._vectors.itemsize}")

    def _at(self, section: str, row: str, offset: int = 0) -> str:
        """The address in a row of the loop's own vector, or of one that is some entries on."""
        here = self._moved(section, f"{row}.{section}", row, "%i")
        return self._moved(section, f"{here}.i{offset}", here, offset) if offset else here

    def _row(self, array: Array, offset: Index) -> str:
        """The address of a row's entry 0. In a loop that starts early, the row is clamped to the buffer."""
        buffer = f"%b{array.number}"
        self._word(buffer, "%addresses", self._word(f"{buffer}.slot", "%frame", len(FRAME) + array.number), "ptr")
        entries = self._partial_entries(array.varies, offset) if array.partial else self._entries(offset)
        return self._moved("row", f"{buffer}.{entries.lstrip('%')}", buffer, entries)

    def _entries(self, offset: Index) -> str:
        """The number of entries from a buffer's first cell to a row."""
        k, j = (self._index(axis, offset[axis]) for axis in (0, 1))
        planes = self._define("plane", f"{k}.entries", f"mul i64 {k}, %plane")
        rows = self._define("row", f"{j}.entries", f"mul i64 {j}, %row")
        return self._define("row", f"{k}{j[1:]}", f"add i64 {planes}, {rows}")

    def _partial_entries(self, varies: Index, offset: Index) -> str:
        """The same, for an array that lacks some of the kernel's axes."""
        indices = [self._index(axis, offset[axis]) for axis in (0, 1) if varies[axis]]
        if len(indices) == 2:
            k, j = indices
            planes = self._define("plane", f"{k}.rows", f"mul i64 {k}, {self._define('start', '%height', _HEIGHT)}")
            return self._define("row", f"{k}{j[1:]}.rows", f"add i64 {planes}, {j}")
        if indices and varies[2]:
            return self._define("row", f"{indices[0]}.across", f"mul i64 {indices[0]}, %row")
        return indices[0] if indices else "0"

    def _index(self, axis: int, offset: int) -> str:
        name, section = "%" + "kj"[axis], ("plane", "row")[axis]
        index = self._define(section, f"{name}.{offset}", f"add i64 {name}, {offset}")
        if offset - self.schedule.warm_up[axis] >= -self.schedule.behind[axis]:
            return index
        least = self._define("start", f"{name}.least", f"sub i64 {name}0, {self.schedule.behind[axis]}")
        return self._define(section, f"{index}.held", f"call i64 @llvm.smax.i64(i64 {index}, i64 {least})")

    def _ring_at(self, section: str, source: Ref, lag: Index) -> str:
        """The address of a shared value in its ring. Values whose rings are equally deep share a pointer."""
        rings, depth = self.rings, self.schedule.spans[source][0] + 1
        name = f"%ring{depth}.{lag[0]}"
        self._define("start", "%ring.i", f"sub i64 {rings.lead}, %i.stored")
        self._define("plane", f"{name}.k", f"add i64 %k, {(depth << 32) - lag[0]}")
        self._define("plane", f"{name}.turn", f"urem i64 {name}.k, {depth}")
        self._define("plane", f"{name}.rows", f"mul i64 {name}.turn, {rings.count(depth)}")
        self._define("row", "%j.own", "sub i64 %j, %j0")
        self._define("row", f"%ring.j{lag[1]}", f"add i64 %j.own, {rings.early_rows - lag[1]}")
        self._define("row", f"%ring.j{lag[1]}.entries", f"mul i64 %ring.j{lag[1]}, {rings.entries}")
        self._define("plane", name, f"mul i64 {name}.rows, {rings.row}")
        plane = self._moved("plane", f"{name}.at", self._moved("start", "%ring", "%scratch", "%ring.i"), name)
        row = self._moved("row", f"{name}.{lag[1]}", plane, f"%ring.j{lag[1]}.entries")
        return self._at(section, row, rings.places[source] - lag[2])

    def _recall(self, section: str, name: str, source: Ref, lag: Index) -> None:
        if any(lag[:2]):
            self._load(section, name, self._ring_at(section, source, lag))
            return
        vectors, lanes = divmod(lag[2] - 1, self._vectors.width)
        older, newer = (self._earlier(self._names[source], turns) for turns in (vectors + 1, vectors))
        picked = self._vectors.lanes(self._vectors.width - lanes - 1)
        self._define(section, name, f"shufflevector %real {older}, %real {newer}, {picked}")

    def _earlier(self, name: str, turns: int) -> str:
        """A value as it was some turns of the innermost loop ago."""
        if not turns:
            return name
        text = f"phi %real [zeroinitializer, %rows], [{self._earlier(name, turns - 1)}, %vector.done]"
        return self._define("carried", f"{name}.back{turns}", text)

    def _plain_store(self, name: str, pointer: str) -> str:
        return f"store %real {name}, ptr {pointer}, align {self._vectors.itemsize}"

    def _store(self) -> None:
        """All stores come last: a result may overwrite a field that another result reads in this cell."""
        vectors, masked = self._vectors, self._lines["masked_stores"]
        for end, test in (("i0", "sge"), ("i1", "slt")):
            masked += [f"%{end}.far = sub i64 %{end}, %i", f"%{end}.lane = trunc i64 %{end}.far to i32"]
            masked += vectors.spread(f"%{end}.lanes", f"%{end}.lane", "i32")
            masked.append(f"%{end}.mask = icmp {test} {vectors.lanes()}, %{end}.lanes")
        masked.append("%mask = and %test %i0.mask, %i1.mask")
        for result, (offset, home) in zip(self.schedule.results, self._targets, strict=True):
            name, row = self._flushed(result), self._row(Array(home, (1, 1, 1)), offset)
            self._lines["stores"].append(self._plain_store(name, self._at("stores", row)))
            arguments = f"%real {name}, ptr {self._at('masked_stores', row)}, i32 {vectors.itemsize}, %test %mask"
            masked.append(f"call void @llvm.masked.store.{vectors.suffix}.p0({arguments})")

    def _flushed(self, result: Ref) -> str:
        """A result with subnormals flushed. A choice between two values flushes them on some processors only, so it
        is multiplied by a run-time 1."""
        name = self._names[result]
        if not OPERATIONS[result.node.op].moves_bits:
            return name
        if "%unit.real" not in self._defined:
            self._define("start", "%unit.real", f"sitofp i64 %unit to {self._vectors.entry}")
            self._lines["start"] += self._vectors.spread("%one", "%unit.real")
        return self._define("results", f"{name}.flushed", f"fmul %real {name}, %one")


def new_frame(strides: Index, slots: Iterable[int], fetch: Index = ZERO) -> NDArray[np.int64]:
    """A kernel's `frame`. The box and `cold` are left for the caller to set before each call."""
    return np.array([*[0] * FRAME.index("plane"), *strides[:2], 1, *fetch, *slots], np.int64)


def _schedule(results: list[Ref], side: int) -> Schedule:
    """Share across rows only in a loop of one row at a time, and along a row only if the warm-up fits the slack."""
    across = int(side == 1)
    schedule = Schedule(results, _WALK._replace(shares=(across, across, 1)))
    if schedule.warm_up[2] > SLACK // 2:
        return Schedule(results, _WALK._replace(shares=(across, across, 0)))
    return schedule
