"""How far a run of kernels reaches: the halos that it needs, and how far into them each kernel computes."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from oceanhalo.compiler.adjoint import Folding
from oceanhalo.compiler.columns import Columns
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.taps import READ, Tapping
from oceanhalo.grid.box import ZERO, Box, Index, largest, minus, plus, replaced, times
from oceanhalo.grid.layout import Layout
from oceanhalo.grid.walls import are_zeroed
from oceanhalo.stencils.graph import FieldType, Ref

Sides = frozenset[Index]


class Halo(NamedTuple):
    """The ghosts that a field needs from neighbours."""

    below: Index = ZERO
    above: Index = ZERO
    sides: Sides = frozenset({ZERO})
    """The directions, faces and corners alike, in which the tile is left."""

    @property
    def depth(self) -> Index:
        return largest(self.below, self.above)

    def __or__(self, other: "Halo") -> "Halo":
        return Halo(largest(self.below, other.below), largest(self.above, other.above), self.sides | other.sides)

    def extended(self, other: "Halo") -> "Halo":
        """What is needed to compute the tile and these ghosts, where the tile alone needs the other."""
        return Halo(plus(self.below, other.below), plus(self.above, other.above), _combined(self.sides, other.sides))

    def along(self, varies: Index) -> "Halo":
        """What a field that has only these axes needs of it."""
        if all(flag or not depth for flag, depth in zip(varies, self.depth, strict=True)):
            return self
        sides = frozenset(times(side, varies) for side in self.sides)
        return Halo(times(self.below, varies), times(self.above, varies), sides)

    def around(self, box: Box) -> Box:
        return Box(minus(box.lo, self.below), plus(box.hi, self.above))


@functools.lru_cache(4096)
def _combined(first: Sides, second: Sides) -> Sides:
    pairs = (list(zip(a, b, strict=True)) for a, b in itertools.product(first, second))
    return frozenset(tuple(a or b for a, b in pair) for pair in pairs if all(a * b >= 0 for a, b in pair))


@functools.lru_cache(4096)
def halo_of_read(offset: Index) -> Halo:
    signs = ({0, (at > 0) - (at < 0)} for at in offset)
    return Halo(largest(minus(ZERO, offset)), largest(offset), frozenset(itertools.product(*signs)))


def whole_halo(depth: Index) -> Halo:
    return halo_of_read(depth).extended(halo_of_read(minus(ZERO, depth)))


class Reach:
    """The halos of kernels that run in turn after one exchange. The other arguments are those of a `Layout`."""

    def __init__(
        self, kernels: Sequence[Kernel], seams: Index, thinnest: Index | None = None, wraps: bool = False
    ) -> None:
        self.halos: dict[FieldType, Halo] = {}
        """For each field that is read before it is written."""
        self.margins: list[Halo] = []
        """How far past the tile each kernel computes, because later ones read there."""
        self.padding = ZERO
        """The ghost layers that storage must hold. A kernel computes all its results on one box, needed or not."""
        for kernel in reversed(kernels):
            self.margins.insert(0, self._margin(kernel))
            for part in reversed(kernel.parts):
                outside = largest(self._margin(part).depth, part.beyond)
                self.padding = largest(self.padding, plus(outside, part.reach(constants=True)))
                self._step_back(part, seams, thinnest)
        self.ghosts = wall_ghosts(tuple(dict.fromkeys(part for kernel in kernels for part in kernel.parts)), wraps)
        """How many layers beyond a wall each field is read."""
        # An adjoint's zeros beyond a wall are the images of no cells, so a tile may be thinner than they are deep.
        mirrored = [(0, 0, depth[2] * wraps) if are_zeroed(k.walls) else depth for k, depth in self.ghosts.items()]
        self.depth = largest(*(halo.depth for halo in self.halos.values()), *mirrored)
        self.padding = largest(self.padding, self.depth)
        self.lags = _lags(kernels)

    @classmethod
    def on(cls, layout: Layout, kernels: Sequence[Kernel]) -> "Reach":
        return cls(kernels, layout.seams, layout.thinnest, layout.wraps)

    def _margin(self, kernel: Kernel) -> Halo:
        return functools.reduce(Halo.__or__, (self.halos.get(result, Halo()) for result in kernel.computed))

    def _step_back(self, kernel: Kernel, seams: Index, thinnest: Index | None) -> None:
        wanted = {result: self.halos.pop(result, Halo()) for result in kernel.results}
        if isinstance(kernel, Columns) and kernel.result.constant:  # its reads allow for its uses already
            wanted = {kernel.result: Halo()}
        for (result, kind), halo in _halos_of(kernel, seams, thinnest).items():
            self.halos[kind] = self.halos.get(kind, Halo()) | wanted[result].extended(halo).along(kind.varies)


@functools.lru_cache(64)
def _halos_of(kernel: Kernel, seams: Index, thinnest: Index | None) -> dict[tuple[FieldType, FieldType], Halo]:
    """What each result needs of each field."""
    halos: dict[tuple[FieldType, FieldType], Halo] = {}
    for result, reads in kernel.reads.items():
        for kind, offset in dict.fromkeys((kind, times(at, seams)) for kind, at in reads):
            halo = halo_of_read(offset)
            for axis, width in enumerate(thinnest or ()):
                if kind.stagger[axis] and offset[axis] == -width:  # beyond a wall it mirrors the next tile's face
                    halo = halo.extended(halo_of_read(replaced(ZERO, axis, 1)))
            halos[result, kind] = halos.get((result, kind), Halo()) | halo
    return halos


@functools.lru_cache(64)
def wall_ghosts(kernels: tuple[Kernel, ...], wraps: bool = False) -> dict[FieldType, Index]:
    ghosts: dict[FieldType, Index] = {}
    for kernel in kernels:
        for kind, depth in kernel.ghosts(wraps).items():
            ghosts[kind] = largest(ghosts.get(kind, ZERO), depth)
    # A renamed field inherits its source's ghosts, perhaps through a chain of renames.
    renames = [pair for kernel in kernels for pair in kernel.renamed.items()]
    for result, source in renames * len(renames):
        ghosts[source] = largest(ghosts[source], ghosts.get(result, ZERO))
    return ghosts


def _lags(kernels: Sequence[Kernel]) -> list[Index]:
    """How far each kernel must stay behind the front of the data at the start.

    It trails the kernel before it by its own reach, to find its inputs ready, and by that kernel's reach, so as
    not to overwrite what is still to be read. A wall's mirror never lengthens a read. Taps that only read, or
    that write what the kernel before them has just computed, overwrite nothing, and so keep up with it. So does a fold,
    but for its own reach.
    """
    lags, lag, before, fresh = [], ZERO, ZERO, dict[FieldType, Ref]()
    for kernel in kernels:
        if isinstance(kernel, Folding):
            span = kernel.reach(constants=False)
            lag, before = plus(lag, span), largest(before, span)
        elif not (isinstance(kernel, Tapping) and (kernel.taps.mode == READ or kernel.taps.kind in fresh)):
            reach = kernel.reach(constants=False)
            lag, before, fresh = plus(lag, largest(reach, before)), reach, kernel.computed
        lags.append(lag)
    return lags


def fused_steps(step: Sequence[Kernel]) -> list[int]:
    """The candidates for the number of steps in each exchange. They divide the usual counts of steps."""
    return [steps for steps in (1, 2, 3, 4, 6, 8, 12, 16) if steps * sum(each.is_stencil for each in step) <= 16]


def cheapest_steps(step: Sequence[Kernel], choices: Sequence[int], tile: Index, seams: Index, fixed_cost: float) -> int:
    """Weigh the cells that are computed twice against the fixed cost of a pass, which is given in steps."""
    reach = tuple(map(sum, zip(*(kernel.reach(constants=False) for kernel in step), strict=True)))

    def cost(steps: int) -> float:
        margins = (times(times(reach, seams), (later,) * 3) for later in range(steps))
        cells = sum(math.prod(plus(tile, plus(margin, margin))) for margin in margins)
        return (cells / math.prod(tile) + fixed_cost) / steps

    return min(choices, key=cost, default=1)
