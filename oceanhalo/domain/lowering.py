"""From a stencil's results to its kernels: one for each operation on columns, and one for each set of axes.

Every result is computed from the values that the fields had before the stencil. So a kernel writes a field only once
no other has still to read it, and where none can go first, a column goes by way of a hidden field.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from oceanhalo.compiler.columns import Columns
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.errors import InputError
from oceanhalo.grid.box import AXES, ZERO, Index, largest, plus, replaced, times
from oceanhalo.grid.grid import size_text, three_axes
from oceanhalo.grouping import grouped
from oceanhalo.notices import warn_once
from oceanhalo.stencils import graph
from oceanhalo.stencils.columns import TRIDIAGONAL, Column, columns_in, leaves
from oceanhalo.stencils.graph import FieldType, Node, Ref


@dataclass(eq=False)
class _Job:
    """A kernel to be. That of a `column` has one result, or none if it goes to a hidden field."""

    results: dict[FieldType, Ref]
    column: Node | None = None

    @property
    def values(self) -> Sequence[Ref]:
        return self.column.label.args if self.column else list(self.results.values())


def kernels_for(
    catalogue: Catalogue, name: str, results: Mapping[FieldType, Ref], derived: bool = False
) -> list[Kernel]:
    """A `derived` quantity's one result is always the last kernel's, which is a plain stencil."""
    columns = columns_in(results.values())
    for kind, ref in results.items():
        _require_axes(name, kind, ref)
    for node in columns:
        _check_column(catalogue, name, node.label)
    direct = {} if derived else _direct(catalogue, results, columns)
    rest = {kind: ref for kind, ref in results.items() if kind not in direct.values()}
    jobs = [_Job({direct[node]: Ref(node)} if node in direct else {}, node) for node in columns] + _by_axes(rest)
    kernels = _Builder(catalogue, name, _ordered(jobs)).kernels()
    for number, kernel in enumerate(kernels if columns else ()):
        kernel.whole = {} if number else results
    return kernels


def _require_axes(name: str, kind: FieldType, value: Ref) -> None:
    for axis, along, varies in zip(AXES, kind.varies, value.node.varies, strict=True):
        if varies and not along and any(kind.varies):
            raise InputError(
                f"Stencil {name}: field {kind.name} has no {axis} axis, but its new value varies along {axis}. Add the "
                f'column up with oh.total(..., "{axis}"), or pick a level with oh.total(oh.where(oh.index("{axis}") '
                f'== 0, ..., 0), "{axis}").'
            )


def _check_column(catalogue: Catalogue, name: str, column: Column) -> None:
    layout, axis = catalogue.context.layout, AXES[column.axis]
    if layout.counts[column.axis] > 1:
        raise InputError(
            f"Stencil {name}: oh.{column.function} needs whole columns along {axis}, which layout "
            f'{size_text(layout.counts[::-1][: len(layout.grid.axes)])} cuts. Use oh.Domain(grid, whole="{axis}").'
        )
    if column.op == TRIDIAGONAL and layout.grid.axes[axis].periodic and catalogue.context.comm.rank == 0:
        warn_once(
            f"{axis} is periodic, but oh.tridiagonal does not read the first lower or the last upper, so it does not "
            "join a column's ends. For a periodic system use oh.Elliptic or oh.FFT."
        )


def _direct(catalogue: Catalogue, results: Mapping[FieldType, Ref], columns: Sequence[Node]) -> dict[Node, FieldType]:
    """The columns that are nothing but one field's new value, entry for entry, and so may be written straight to it."""
    direct, inner = {}, [arg for node in columns for arg in node.label.args]
    for kind, (node, offset) in results.items():
        if node.op != "column" or offset != ZERO or kind.varies != node.varies:
            continue
        column, others = node.label, [ref for other, ref in results.items() if other != kind]
        same_entries = not kind.varies[column.axis] or kind.stagger[column.axis] == column.faces
        has_home = kind.varies == catalogue.context.storage.axes or kind not in graph.read_afar(column.args)
        if same_entries and has_home and node not in leaves([*others, *inner], "column"):
            direct[node] = kind
    return direct


def _by_axes(results: Mapping[FieldType, Ref]) -> list[_Job]:
    return [
        _Job(dict(group)) for group in grouped((kind.varies, (kind, ref)) for kind, ref in results.items()).values()
    ]


def _ordered(jobs: Sequence[_Job]) -> list[_Job]:
    """Only columns can make a circle of jobs that each wait for the next, since other results read no field that has
    more axes than they have."""
    reads = {job: {node.label for node in leaves(job.values, "field")} for job in jobs}
    waiting, done, copied = list(jobs), list[_Job](), dict[FieldType, Ref]()
    while waiting:
        ready = [job for job in waiting if not {each.column for each in waiting} & set(leaves(job.values, "column"))]
        free = (job for job in ready if all(reads[each].isdisjoint(job.results) for each in waiting if each is not job))
        if (job := next(free, None)) is None:
            job = next(job for job in ready if job.column)
            copied, job.results = copied | job.results, {}
        waiting.remove(job)
        done.append(job)
    return done + _by_axes(copied)


class _Builder:
    def __init__(self, catalogue: Catalogue, name: str, jobs: Sequence[_Job]) -> None:
        self._catalogue, self._name, self._jobs = catalogue, name, jobs
        self._uses: dict[Node, set[Index]] = defaultdict(set)
        """The offsets at which each column is read."""
        self._faces: dict[Node, Index] = defaultdict(lambda: ZERO)
        """The axes along which it is read for the face on the last wall, too."""
        for job in reversed(jobs) if any(job.column for job in jobs) else ():
            self._note_uses(job)

    def _note_uses(self, job: _Job) -> None:
        faces, shifts = largest(*(kind.stagger for kind in job.results)), {ZERO}
        readers = [(ref, kind.stagger) for kind, ref in job.results.items()]
        if job.column:
            column = job.column.label
            faces = replaced(largest(faces, self._faces[job.column]), column.axis, column.faces)
            shifts |= {replaced(use, column.axis, 0) for use in self._uses[job.column]}
            readers = [(ref, faces) for ref in column.args]
        for root, stagger in readers:
            for node, offset in (ref for ref in graph.in_order([root], Ref.arguments) if ref.node.op == "column"):
                self._require_entries(node.label, [plus(offset, shift) for shift in shifts], stagger)
                self._uses[node] |= {plus(offset, times(shift, node.varies)) for shift in shifts}
                self._faces[node] = largest(self._faces[node], times(stagger, node.varies))

    def _require_entries(self, column: Column, offsets: Sequence[Index], stagger: Index) -> None:
        axis, walled = column.axis, not three_axes(self._catalogue.grid)[column.axis].periodic
        spare_faces = (column.faces - stagger[axis]) * walled
        if column.op == TRIDIAGONAL and not all(0 <= offset[axis] <= spare_faces for offset in offsets):
            raise InputError(
                f"Stencil {self._name} reads the result of oh.tridiagonal beyond the ends of its column, where it has "
                "no value. Return it as a field, whose walls give those, and read that in a second stencil. If it is "
                f'meant to lie on faces, give its right side .located("{AXES[axis]}").'
            )

    def kernels(self) -> list[Kernel]:
        catalogue, hidden, kernels = self._catalogue, dict[Node, Ref](), list[Kernel]()
        for job in self._jobs:
            values = graph.rewritten(job.values, hidden) if hidden else job.values
            if job.column is None:
                kernels.append(self._stencil(dict(zip(job.results, values, strict=True))))
                continue
            column = job.column.label._replace(args=tuple(values))
            if job.results:
                (result,) = job.results
            else:
                faces = times(replaced(self._faces[job.column], column.axis, column.faces), column.varies)
                result = catalogue.working_field(column.varies, faces, [ref.node.label for ref in hidden.values()])
                hidden[job.column] = graph.field(result)
            on_gpu = catalogue.context.device.kind == "gpu"
            kernels.append(Columns(self._name, result, column, catalogue.context.march, self._uses[job.column], on_gpu))
        return kernels

    def _stencil(self, results: dict[FieldType, Ref]) -> Kernel:
        kernel = Kernel(self._name, results, self._catalogue.context.march)
        twins = twins_for(self._catalogue, kernel)
        return Kernel(self._name, results | twins, kernel.march) if twins else kernel


def twins_for(catalogue: Catalogue, kernel: Kernel) -> dict[FieldType, Ref]:
    """Spares have all the axes. A kernel with fewer needs these results too: hidden twins to trade buffers with."""
    if kernel.varies == catalogue.context.storage.axes or not kernel.spares:
        return {}
    left_over = [kind for kind in kernel.results if kind not in kernel.homes.values()]
    return {
        catalogue.hidden(dataclasses.replace(kind, name=f"the old {kind.name}")): graph.field(kind)
        for kind in left_over
    }
