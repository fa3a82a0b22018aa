"""How far a run of kernels reaches: the halos that it needs, and how far into them each kernel computes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from oceanhalo.grid.box import ZERO, Index, largest, plus, round_up, times
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.kernel import Kernel


class Halo(NamedTuple):
    """The ghosts that a field needs from neighbours."""

    depth: Index = ZERO
    corners: frozenset[Index] = frozenset({ZERO})
    """The sets of axes, as flags, along which one read leaves the tile at once."""

    def __or__(self, other: "Halo") -> "Halo":
        return Halo(largest(self.depth, other.depth), self.corners | other.corners)

    def extended(self, distance: Index) -> "Halo":
        flags = tuple(int(each > 0) for each in distance)
        return Halo(plus(self.depth, distance), frozenset(largest(each, flags) for each in self.corners))

    def includes(self, direction: Index) -> bool:
        return any(all(abs(d) <= flag for d, flag in zip(direction, each, strict=True)) for each in self.corners)


def whole_halo(depth: Index) -> Halo:
    return Halo().extended(depth)


class Reach:
    """For kernels that run in turn after one exchange. `seams` flags the axes that have neighbours.

    Along x, margins and lags are whole multiples of `vector`. Computing a few more cells is always safe, and costs a
    CPU less than a misaligned row with a remainder.
    """

    def __init__(self, kernels: Sequence[Kernel], seams: Index, vector: int = 1) -> None:
        self.halos: dict[FieldType, Halo] = {}
        """For each field that is read before it is written."""
        self.margins: list[Index] = []
        """How far past the tile each kernel computes, because later ones read there."""
        for kernel in reversed(kernels):
            self._step_back(kernel, seams)
        self.margins = [_whole_vectors(margin, vector) for margin in self.margins]
        self.ghosts = _wall_ghosts(list(dict.fromkeys(kernels)))
        """How many layers beyond a wall each field is read."""
        self.depth = largest(*(halo.depth for halo in self.halos.values()), *self.ghosts.values())
        far = (plus(margin, k.reach(constants=True)) for margin, k in zip(self.margins, kernels, strict=True))
        self.padding = largest(self.depth, *far)
        """What storage must hold. A kernel computes all its results on one box, needed there or not."""
        self.lags = _lags(kernels, vector)

    def _step_back(self, kernel: Kernel, seams: Index) -> None:
        wanted = {result: self.halos.pop(result, Halo()) for result in kernel.reads}
        self.margins.insert(0, largest(*(wanted[result].depth for result in kernel.computed)))
        for result, reads in kernel.reads.items():
            for kind, distance in dict.fromkeys((kind, times(tuple(map(abs, at)), seams)) for kind, at in reads):
                self.halos[kind] = self.halos.get(kind, Halo()) | wanted[result].extended(distance)


def _wall_ghosts(kernels: Sequence[Kernel]) -> dict[FieldType, Index]:
    ghosts: dict[FieldType, Index] = {}
    for kernel in kernels:
        for result, reads in kernel.reads.items():
            for kind, offset in reads:
                # A result on the last wall's face lies one index past the last centre.
                axes = zip(offset, result.stagger, kind.stagger, strict=True)
                depth = tuple(max(-at, at + face - own_face) for at, face, own_face in axes)
                ghosts[kind] = largest(ghosts.get(kind, ZERO), times(depth, kind.varies))
    # A renamed field inherits its source's ghosts, perhaps through a chain of renames.
    renames = [pair for kernel in kernels for pair in kernel.renamed.items()]
    for result, source in renames * len(renames):
        ghosts[source] = largest(ghosts[source], ghosts.get(result, ZERO))
    return ghosts


def _whole_vectors(index: Index, vector: int) -> Index:
    return (*index[:2], round_up(index[2], vector))


def _lags(kernels: Sequence[Kernel], vector: int) -> list[Index]:
    """How far each kernel must stay behind the front of the data at the start.

    It trails the kernel before it by its own reach, to find its inputs ready, and by that kernel's reach, so as
    not to overwrite what is still to be read. A wall's mirror never lengthens a read.
    """
    lags, lag, before = [], ZERO, ZERO
    for kernel in kernels:
        reach = kernel.reach(constants=False)
        lag, before = plus(lag, _whole_vectors(largest(reach, before), vector)), reach
        lags.append(lag)
    return lags


def fused_steps(step: Sequence[Kernel]) -> list[int]:
    """The steps for each exchange that are worth weighing. They divide the usual counts, leaving no rest."""
    return [steps for steps in (1, 2, 3, 4, 6, 8, 12, 16) if steps * len(step) <= 16]


def cheapest_steps(
    step: Sequence[Kernel], choices: Sequence[int], tile: Index, seams: Index, vector: int, fixed_cost: float
) -> int:
    """Weigh the cells that are computed twice against the fixed cost of a pass, which is given in steps."""
    reach = tuple(map(sum, zip(*(kernel.reach(constants=False) for kernel in step), strict=True)))

    def cost(steps: int) -> float:
        margins = (_whole_vectors(times(times(reach, seams), (later,) * 3), vector) for later in range(steps))
        cells = sum(math.prod(plus(tile, plus(margin, margin))) for margin in margins)
        return (cells / math.prod(tile) + fixed_cost) / steps

    return min(choices, key=cost, default=1)
