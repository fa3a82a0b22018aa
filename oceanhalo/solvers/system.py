"""An equation on its finest level: the traffic with the user's fields, and conjugate gradients."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from oceanhalo.devices.summary import HASH, RANGE, SUM
from oceanhalo.domain.field import stored_of
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError
from oceanhalo.grid.box import Box, Index
from oceanhalo.solvers.basins import Basins, NullSpace, OneBasin, links
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.geometry import VOLUME, Picks
from oceanhalo.solvers.multigrid import Multigrid
from oceanhalo.solvers.transfers import Restriction, Transfer
from oceanhalo.solvers.workspace import value_of

Source = StoredField | float


class System:
    """The levels hold the operator over `unit`, and residuals are scaled to about 1, so that float32 has the range.

    Between solves and iterations `right` has the operator on `p`, and `direction` the source.
    """

    def __init__(self, equation: Equation, unit: float, stretches: Sequence[float]) -> None:
        self._equation, self._unit, context, geometry = equation, unit, equation.context, equation.geometry
        scales = {term: equation.scales[term] / unit for term in equation.terms}
        numbers = {term: scales[term] * k if isinstance(k, float) else None for term, k in equation.terms.items()}
        self.multigrid = Multigrid(context, equation.cuts, equation.cells, geometry, numbers, stretches)
        self._level = level = self.multigrid.finest
        self._space, self._direction = level.space, level.add("direction")
        self._right, self._directions = level.entries(level.right), level.entries(self._direction)
        self._load, self._loads = (
            self._loader(equation.cells),
            {t: self._loader(equation.picks(t)) for t in level.weights},
        )
        self._weighers = [level.weigher(t, scales[t], dict(enumerate(geometry.factors[t]))) for t in level.weights]
        weights = level.weights.items()
        self._ranges = {t: level.space.reduction("a coefficient", (value_of(w), RANGE), like=w) for t, w in weights}
        self._unknowns, self._unload = self._unloader()
        self._write_stencils()
        self._links = level.space.reduction("finding basins", (links(level), HASH))
        self._basins: tuple[int, Basins] | None = None
        self.null_space: NullSpace | None = None
        self._scale = 1.0

    def _loader(self, picks: Sequence[Picks]) -> Restriction:
        return Restriction(self._equation.context, self._equation.cuts, picks, self._level.context.comm.size == 1)

    def _unloader(self) -> tuple[Box, Transfer]:
        """The box of this rank's unknowns in `p`, and the transfer to them."""
        equation, tile = self._equation, self._equation.context.tile
        owned = tile.owned(equation.kind.stagger).shifted(tile.box.lo)
        ends: list[Index] = [(int(each.first[0]), int(each.first[-1]) + 1) for each in equation.cells]
        box = owned & Box(*zip(*(ends[equation.order.index(axis)] for axis in range(3)), strict=True))
        ours = Box(*(tuple(corner[axis] for axis in equation.order) for corner in box))
        picks = [Picks.single(np.arange(stop) - start) for start, stop in ends]
        return box.relative_to(tile.box.lo), Transfer(
            equation.context.device, picks, ours, self._level.context.tile.box.lo
        )

    def _write_stencils(self) -> None:
        level, space = self._level, self._space
        r, z, d = (value_of(each) for each in (level.right, level.answer, self._direction))
        volumes = dict(enumerate(level.geometry.factors[VOLUME]))
        self._volume = volume = level.separable("volume", 1.0, volumes)
        per_volume = level.separable("per volume", 1.0, {axis: 1 / each for axis, each in volumes.items()})
        scale, step, turn = map(space.scalar, ("scale", "step", "turn"))
        self.source_norm, self.residual_norm = space.norm("the source", d), space.norm("the residual", r - d)
        self._rounding = space.norm("the round-off", level.diagonal * per_volume * z)
        self._start = space.stencils("starting", (level.right, (r - d) * scale * volume))
        self._start_singular = space.stencils("starting", (level.right, (r - d) * scale))
        self._drop_null_part = space.stencils("starting", (level.right, (r - d) * volume))
        self._products = space.reduction("an iteration", (r * z, SUM), (z * level.times(z), SUM))
        self._update = space.stencils(
            "an iteration", (self._direction, z + turn * d), (level.right, r - step * level.times(d))
        )
        self._iterated_norm = space.norm("an iteration's residual", r * per_volume)

    def take_weights(self, shifts: tuple[float, float]) -> None:
        """Bring the coefficients to every level, and find the null space. `shifts` are the least and the greatest."""
        equation, level = self._equation, self._level
        least = {term: k for term, k in equation.terms.items() if isinstance(k, float)}
        with level.context.storage.writing(list(level.weights.values())):
            for term, weight in level.weights.items():
                self._loads[term](equation.weight(term, self.multigrid.scratch), level.entries(weight))
                least[term] = self._least(term)
            for weigh in self._weighers:
                weigh()
        self.multigrid.coarsen()
        self.null_space = self._null_space(all(least[axis] for axis in equation.axes), shifts)

    def _least(self, term: int) -> float:
        if not (least := self._ranges[term]()[0].range[0]) >= 0:
            name = self._equation.fields[term].name
            raise InputError(f"The walls of the coefficient {name} make it {least:g} there. It cannot be negative.")
        return least

    def _null_space(self, connected: bool, shifts: tuple[float, float]) -> NullSpace | None:
        if shifts[0] > 0:
            return None
        if connected:
            anchored = shifts[1] > 0 or any(any(line.open_walls) for line in self._level.geometry.lines)
            return None if anchored else self._one_basin
        if (hashed := self._links()[0].hashed) != (self._basins and self._basins[0]):
            self._basins = (hashed, Basins(self._level, self._direction, self._volume))
        assert self._basins is not None
        return None if self._basins[1].is_empty else self._basins[1]

    @functools.cached_property
    def _one_basin(self) -> OneBasin:
        return OneBasin(self._level, self._direction, self._volume)

    def measure(self, p: StoredField, source: Source) -> None:
        """Make ready for `source_norm`, `residual_norm` and `start`."""
        self._load(self._equation.left_side(self.multigrid.scratch, p), self._right)
        if isinstance(source, float):
            self._level.context.device.copy(self._directions.array, source)
        else:
            self._load(self._equation.entries(source), self._directions)

    def start(self, residual: float) -> float:
        """Begin to iterate on a residual of this norm. Returns the norm of the part that no solution can remove."""
        cells = math.prod(self._level.geometry.shape)
        self._scale = self._space.scalars["scale"] = self._space.normalising(residual / math.sqrt(cells))
        if self.null_space is None:
            self._start()
            return 0.0
        self._start_singular()
        self.null_space.project()
        return self.source_norm() / self._scale

    def why_unsolvable(self) -> str:
        assert self.null_space is not None
        return self.null_space.cause(-1 / self._scale)

    def iterate(self, goal: float, most: int) -> int:
        """Improve `p` until the residual's norm seems to be below the goal. Returns the number of iterations.

        This is the form of Chronopoulos and Gear, which takes both its products in one collective.
        """
        scalars, p = self._space.scalars, self._equation.entries(stored_of(self._equation.p), self._unknowns)
        if self.null_space is not None:
            self._drop_null_part()
        timed, last_product, curvature = self._level.context.timed, math.inf, 0.0
        for done in range(most):
            timed("multigrid", self.multigrid.cycle)
            product, energy = (each.sum for each in timed("products", self._products))
            turn = product / last_product
            last_product, curvature = product, energy - turn * turn * curvature
            if not (product > 0 and 0 < curvature < math.inf):  # only round-off is left
                return done
            scalars["turn"], scalars["step"] = turn, product / curvature
            timed("updates", self._update)
            timed("updates", self._unload, self._directions, p, product / curvature / self._scale / self._unit, True)
            if timed("products", self._iterated_norm) <= goal * self._scale:
                return done + 1
        return most

    def centre(self) -> None:
        """Give `p` a mean of zero in each basin where that is free."""
        if self.null_space is not None:
            p = stored_of(self._equation.p)
            self._load(self._equation.entries(p), self._right)
            self.null_space.project()
            self._unload(self._directions, self._equation.entries(p, self._unknowns), -1.0, adds=True)

    def clear(self) -> None:
        """Set `p`'s unknowns to zero."""
        self._level.context.device.copy(stored_of(self._equation.p).buffer.view(self._unknowns), 0.0)

    def rounding(self) -> float:
        """The norm of the residual that changes of 1 part in `p`'s entries would make."""
        level = self._level
        self._load(self._equation.entries(stored_of(self._equation.p)), level.entries(level.answer))
        return self._rounding() * self._unit
