"""The preconditioner: one V-cycle over levels that follow from the whole grid, so that no layout changes a bit."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.placement import Placement
from oceanhalo.domain.context import Context
from oceanhalo.domain.variants import CELLS
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.box import AXES, times
from oceanhalo.grid.grid import Grid
from oceanhalo.grid.layout import Layout
from oceanhalo.solvers.coarsest import Coarsest
from oceanhalo.solvers.geometry import VOLUME, Geometry, Picks
from oceanhalo.solvers.level import SWEEPS, Level, Numbers
from oceanhalo.solvers.transfers import Restriction, Transfer
from oceanhalo.solvers.workspace import Scratch

MOST_GATHERED = 4096
"""Every rank has all of a level of up to so many cells, which take less time to compute than to exchange."""
_MOST_INVERTED = 100
_FIELDS = 5
"""What a solver takes in all, in fields of the finest level, beside the coefficients."""
Cuts = Sequence[Sequence[int]]


class Multigrid:
    """`cycle` takes the finest level's right side to its answer.

    The finest level has the entries `cells` of a field that is cut as `cuts` among the ranks of `context`. The
    `stretches` are as for `Geometry.merges`.
    """

    def __init__(
        self,
        context: Context,
        cuts: Cuts,
        cells: Sequence[Picks],
        geometry: Geometry,
        numbers: Numbers,
        stretches: Sequence[float],
        scratch: Scratch,
    ) -> None:
        self._context = context
        context = _level_context(context, cuts, cells, geometry)
        context.storage.require_room(_FIELDS + 2 * sum(number is None for number in numbers.values()))
        self.finest = Level(context, geometry, numbers, scratch)
        self.levels, self._links = [self.finest], list[_Link]()
        while math.prod(geometry.shape) > _MOST_INVERTED:
            geometry = geometry.merged(cells := geometry.merges(stretches))
            context = _level_context(context, context.layout.cuts, cells, geometry)
            self.levels.append(Level(context, geometry, numbers, scratch))
            self._links.append(_Link(self.levels[-2], self.levels[-1], cells))
        self._coarsest = Coarsest(self.levels[-1])

    def coarsen(self) -> None:
        """Call it before the first cycle, and whenever the finest level's weights have changed."""
        for link in self._links:
            link.restrict_weights()
        self._coarsest.invert()

    def cycle(self) -> None:
        for link in self._links:
            link.descend()
        self._coarsest.solve()
        for link in reversed(self._links):
            link.ascend()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """In the block the levels report to the user's timeline. After it the watchdog has the user's step again."""
        for level in self.levels:
            level.context.timeline, level.context.steps = self._context.timeline, self._context.steps
        try:
            yield
        finally:
            self._context.comm.at_step(self._context.steps)


class _Link:
    """Between two levels. A coarse cell's residual is the sum of its parts', and they all get its correction."""

    def __init__(self, fine: Level, coarse: Level, cells: Sequence[Picks]) -> None:
        self._fine, self._coarse, geometry, context = fine, coarse, fine.geometry, fine.context
        cuts, gathered = context.layout.cuts, coarse.context.comm.size == 1
        self._ghosts = tuple(int(not np.isin(at[:-1], each.first).all()) for at, each in zip(cuts, cells, strict=True))
        """1 for each axis along which a cut runs through coarse cells."""
        self._restrict = Restriction(context, cuts, cells, gathered)
        parents = [each.parents() for each in cells]
        self._prolong = Transfer(context.device, parents, context.tile.box, coarse.context.tile.box.lo)
        self._down = (fine.entries(fine.spare), coarse.entries(coarse.right))
        self._up = (coarse.entries(coarse.answer), fine.entries(fine.answer))
        self._weights = {
            term: Restriction(context, cuts, geometry.picks(cells, term), gathered) for term in fine.weights
        }
        self._thinning = [
            coarse.weigher(axis, 1.0, {axis: geometry.thinning(cells, axis)}) for axis in fine.weights if axis != VOLUME
        ]

    def descend(self) -> None:
        self._fine.descend()
        if any(self._ghosts):
            self._fine.space.halos.fill([self._fine.spare], self._ghosts)
        self._restrict(*self._down)

    def ascend(self) -> None:
        if any(self._ghosts) and self._coarse.context.comm.size > 1:
            self._coarse.space.halos.fill([self._coarse.answer], self._ghosts)
        self._prolong(*self._up, adds=True)
        self._fine.ascend()

    def restrict_weights(self) -> None:
        fine, coarse = self._fine, self._coarse
        if any(self._ghosts):
            fine.space.halos.fill(list(fine.weights.values()), self._ghosts)
        with coarse.context.storage.writing(list(coarse.weights.values())):
            for term, restrict in self._weights.items():
                restrict(fine.entries(fine.weights[term]), coarse.entries(coarse.weights[term]))
            for thin in self._thinning:
                thin()


def _level_context(finer: Context, cuts: Cuts, cells: Sequence[Picks], geometry: Geometry) -> Context:
    """A level is cut where the finer grid is, unless it is small or that would leave a rank with none of it."""
    axes = {AXES[axis]: Axis(geometry.shape[axis], periodic=geometry.lines[axis].periodic) for axis in geometry.axes}
    grid, placement = Grid(x=axes["x"], y=axes.get("y"), z=axes.get("z")), finer.placement
    layout = Layout(grid, tuple(each.cuts(along) for each, along in zip(cells, cuts, strict=True)))
    if finer.comm.size > 1 and (grid.cells <= max(MOST_GATHERED, _MOST_INVERTED) or not all(layout.thinnest)):
        layout = Layout(grid, tuple((0, count) for count in geometry.shape))
        placement = Placement(Communicator(), finer.device, [placement.seats[finer.comm.rank]])
    tile = layout.wrapping(finer.device.widest_wrap).tile(placement.comm.rank)
    context = Context(tile, placement, finer.transport, finer.overlap, steps_per_exchange=1, pinned_variant=CELLS)
    context.storage.widen(times(tile.layout.seams, (len(SWEEPS) + 1,) * 3))  # now, so that no field ever moves
    return context
