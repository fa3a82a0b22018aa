"""A private domain for one level: its fields keep their buffers, and its stencils are made once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oceanhalo.compiler.kernel import Kernel
from oceanhalo.devices import summary
from oceanhalo.devices.device import Array, Device
from oceanhalo.domain.buffers import Buffer, BufferShape
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.context import Context
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.program import Program
from oceanhalo.domain.reduction import Reduction, Term
from oceanhalo.domain.storage import StoredField
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import AXES, ZERO, replaced
from oceanhalo.grid.walls import WallChoices
from oceanhalo.stencils import graph
from oceanhalo.stencils.columns import leaves
from oceanhalo.stencils.expression import Expression, as_number, of_field

Summaries = Callable[[], list[summary.Summary]]


class Scratch:
    """One array that is lent in several shapes, to fields that are never in use at once."""

    def __init__(self, device: Device) -> None:
        self._device, self._array = device, device.allocate(1)

    def reserve(self, shape: BufferShape) -> None:
        """Buffers that were lent before keep the memory that they have."""
        if shape.box.size > self._array.size:
            self._array = self._device.allocate(shape.box.size)

    def buffer(self, shape: BufferShape) -> Buffer:
        self.reserve(shape)
        array = self._array[: shape.box.size]
        return Buffer(shape, array, self._device.address(array), self._device.dtype.itemsize)


class Workspace(Catalogue):
    """No stencil here reads a neighbour of the field that it writes, so none needs a spare buffer."""

    def __init__(self, context: Context) -> None:
        super().__init__(Halos(context))
        self.scalars: dict[str, float] = {}
        """Stencils and reductions read these each time that they run."""

    def add(
        self,
        name: str,
        stagger: str = "",
        walls: WallChoices | None = None,
        *,
        constant: bool = False,
        buffer: Buffer | None = None,
    ) -> StoredField:
        kind = self.kind(name, stagger, None, walls, constant)
        self._hidden[name] = StoredField(kind, buffer) if buffer else self.context.storage.new_field(kind)
        return self._hidden[name]

    def line(self, name: str, values: Floats, axis: int, faces: bool) -> Expression:
        """Values that vary along one axis."""
        kind = self.kind(name, AXES[axis] * faces, AXES[axis], None, constant=True)
        self._hidden[name] = self.context.storage.new_field(kind)
        self.context.storage.set_line(self._hidden[name], values)
        return of_field(kind)

    def scalar(self, name: str, value: float = 0.0) -> Expression:
        self.scalars.setdefault(name, float(value))
        return Expression(graph.scalar(name))

    def stencils(self, name: str, *steps: tuple[StoredField, Expression]) -> Callable[[], object]:
        """A function that gives each field its value in turn, in one pass. Its first call compiles them."""
        refs = [(field.kind, core_of(value).ref) for field, value in steps]
        scalars = self._scalars_of([ref for _, ref in refs])
        compiled = functools.cache(
            lambda: Program(self, [Kernel(name, dict([each]), self.context.march) for each in refs])
        )
        return lambda: compiled().operation(compiled().fields, 1, scalars()).run()

    def _scalars_of(self, refs: Sequence[graph.Ref]) -> Callable[[], dict[str, float]]:
        """A function that gives just the scalars that these use, since a change in any has a table computed anew."""
        names = [node.label for node in leaves(refs, "scalar")]
        return lambda: {name: self.scalars[name] for name in names}

    def reduction(self, what: str, *wanted: tuple[Any, int], like: StoredField | None = None) -> Summaries:
        """A function that summarises each value in its mode, over the cells or over the entries of a field."""
        kind = like.kind if like else self.kind(what, "", None, None, constant=False)
        refs, modes = [core_of(as_number(value)).ref for value, _ in wanted], [mode for _, mode in wanted]
        fields = [self.stored(node.label.name) for node in leaves(refs, "field")]
        terms = [Term(kind, ref, self.context.tile.owned(kind.stagger), fields, {}, ZERO) for ref in refs]
        scalars = self._scalars_of(refs)

        @functools.cache
        def compiled() -> Reduction:
            with self.context.comm.busy("compiling"):
                return Reduction(self.halos, terms, modes, fields)

        def run() -> list[summary.Summary]:
            own = compiled().run(fields, scalars())
            everyone = self.context.timed("wait", self.context.comm.allgather, own, what)
            return [summary.combine(parts) for parts in zip(*everyone, strict=True)]

        return run

    def norm(self, what: str, value: Expression) -> Callable[[], float]:
        """A function that gives a 2-norm, even where the squares would overflow or vanish."""
        scaled = value * self.scalar("norm's scale", 1.0)
        squares = self.reduction(what, (scaled * scaled, summary.SUM))
        sizes = self.reduction(what, (abs(value), summary.RANGE))
        least = math.sqrt(np.finfo(self.context.device.dtype).tiny)

        def run() -> float:
            self.scalars["norm's scale"] = 1.0
            if least < (total := squares()[0].sum) < math.inf:
                return math.sqrt(total)
            if not 0 < (largest := sizes()[0].range[1]) < math.inf:
                return largest
            self.scalars["norm's scale"] = scale = self.normalising(largest)
            return math.sqrt(squares()[0].sum) / scale

        return run

    def normalising(self, size: float) -> float:
        """The power of two that takes a size nearest to 1, of those that the fields' type holds."""
        most = np.finfo(self.context.device.dtype).maxexp - 2
        return math.ldexp(1.0, min(most, max(-most, -math.frexp(size)[1])))

    def view(self, field: StoredField) -> Array:
        """This rank's entries."""
        return field.buffer.view(self.context.tile.owned(field.kind.stagger))


def value_of(field: StoredField) -> Expression:
    return of_field(field.kind)


def along(value: Expression, axis: int, offset: int) -> Expression:
    """`value.at`, for an axis that is known by its number."""
    return Expression(core_of(value).ref.shifted(replaced(ZERO, axis, offset)))
