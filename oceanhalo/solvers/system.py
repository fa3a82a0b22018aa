"""An equation on its finest level: the traffic with the user's fields, and conjugate gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oceanhalo.devices.summary import HASH, RANGE, SUM
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError
from oceanhalo.solvers.basins import Basins, NullSpace, OneBasin, links
from oceanhalo.solvers.equation import Equation
from oceanhalo.solvers.geometry import VOLUME, Picks
from oceanhalo.solvers.multigrid import Multigrid
from oceanhalo.solvers.transfers import Restriction, Transfer
from oceanhalo.solvers.workspace import Scratch, Summaries, value_of

Source = StoredField | float


class _Weight(NamedTuple):
    """How a field of the user's becomes one of the finest level's weights."""

    load: Restriction
    extremes: Summaries
    weigh: Callable[[], object]


class System:
    """The levels hold the operator over `unit`, and residuals are scaled to about 1, so that float32 has the range.

    The finest level's `right` and `direction` serve twice. After `measure` they hold the operator on `p` and the
    source, whose difference is the residual. In `iterate` they hold the iteration's residual and its search direction.
    """

    def __init__(self, equation: Equation, unit: float, stretches: Sequence[float]) -> None:
        self._equation, self._unit, context, geometry = equation, unit, equation.context, equation.geometry
        scales = {term: equation.scales[term] / unit for term in equation.terms}
        numbers = {term: scales[term] * k if isinstance(k, float) else None for term, k in equation.terms.items()}
        self._scratch = Scratch(context.device)
        self._scratch.reserve(context.storage.shape(equation.kind.varies))
        self.multigrid = Multigrid(context, equation.cuts, equation.cells, geometry, numbers, stretches, self._scratch)
        self._level = level = self.multigrid.finest
        self._space, self._direction = level.space, level.add("direction")
        self._right, self._directions = level.entries(level.right), level.entries(self._direction)
        self._load = self._loader(equation.cells)
        self._unload = Transfer(
            context.device, equation.unknown_of_entry, equation.own_entries, level.context.tile.box.lo
        )
        self._weights = {term: self._weight(term, scales[term]) for term in level.weights}
        self._write_stencils()
        self._basins: tuple[int, Basins] | None = None
        """Those that were last found, and a checksum of the faces that conducted then."""
        self.null_space: NullSpace | None = None

    def _loader(self, picks: Sequence[Picks]) -> Restriction:
        return Restriction(self._equation.context, self._equation.cuts, picks, self._level.context.comm.size == 1)

    def _weight(self, term: int, scale: float) -> _Weight:
        level, field = self._level, self._level.weights[term]
        extremes = self._space.reduction("a coefficient", (value_of(field), RANGE), like=field)
        weigh = level.weigher(term, scale, dict(enumerate(level.geometry.factors[term])))
        return _Weight(self._loader(self._equation.picks(term)), extremes, weigh)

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
        self._residual = space.stencils("the residual", (level.right, r - d))
        self._products = space.reduction("an iteration", (r * z, SUM), (z * level.times(z), SUM))
        self._update = space.stencils(
            "an iteration", (self._direction, z + turn * d), (level.right, r - step * level.times(d))
        )
        self._iterated_norm = space.norm("an iteration's residual", r * per_volume)
        self._by_volume = {
            power: space.stencils("weighing by volume", (self._direction, r * factor))
            for power, factor in ((1, volume), (-1, per_volume))
        }
        self._links = space.reduction("finding basins", (links(level), HASH))

    def take_weights(self, shifts: tuple[float, float]) -> None:
        """Bring the coefficients to every level, and find the null space. `shifts` are the least and the greatest."""
        equation, level = self._equation, self._level
        least = {term: k for term, k in equation.terms.items() if isinstance(k, float)}
        with level.context.storage.writing(list(level.weights.values())):
            for term, (load, extremes, weigh) in self._weights.items():
                load(equation.weight(term, self._scratch), level.entries(level.weights[term]))
                least[term] = extremes()[0].range[0]
                weigh()
        for term, field in equation.fields.items():
            if not least[term] >= 0:
                raise InputError(f"The walls of the coefficient {field.name} make it negative there. Change them.")
        self.multigrid.coarsen()
        self.null_space = self._null_space(all(least[axis] for axis in equation.axes), shifts)

    def _null_space(self, connected: bool, shifts: tuple[float, float]) -> NullSpace | None:
        if shifts[0] > 0:
            return None
        if connected:
            anchored = shifts[1] > 0 or any(any(line.open_walls) for line in self._level.geometry.lines)
            return None if anchored else self._one_basin
        checksum = self._links()[0].hashed
        if self._basins is None or self._basins[0] != checksum:
            self._basins = (checksum, Basins(self._level, self._direction, self._volume))
        return None if self._basins[1].is_empty else self._basins[1]

    @functools.cached_property
    def _one_basin(self) -> OneBasin:
        return OneBasin(self._level, self._direction, self._volume)

    def measure(self, p: StoredField, source: Source) -> None:
        """Make ready for `source_norm`, `residual_norm`, `balance` and `iterate`."""
        self._load(self._equation.left_side(self._scratch, p), self._right)
        if isinstance(source, float):
            self._level.context.device.copy(self._directions.array, source)
        else:
            self._load(self._equation.entries(source), self._directions)

    def balance(self) -> float:
        """Take from the measured residual the part that no solution can remove, and return that part's norm."""
        if self.null_space is None:
            return 0.0
        self._residual()
        self.null_space.project()
        return self.source_norm()

    def iterate(self, p: StoredField, residual: float, goal: float, most: int) -> int:
        """Improve `p` until a balanced residual of this norm seems to be below the goal. Returns the iterations.

        This is the form of Chronopoulos and Gear, which takes both its products in one collective.
        """
        scalars, unknowns = self._space.scalars, self._equation.unknowns(p)
        scalars["scale"] = scale = self._space.normalising(residual / math.sqrt(self._level.context.grid.cells))
        self._start()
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
            timed("updates", self._unload, self._directions, unknowns, product / curvature / scale / self._unit, True)
            if timed("products", self._iterated_norm) <= goal * scale:
                return done + 1
        return most

    def centre(self, p: StoredField) -> None:
        """Give `p` a mean of zero in each basin where that is free."""
        if self.null_space is not None:
            self._load(self._equation.entries(p), self._right)
            self.null_space.project()
            self._unload(self._directions, self._equation.unknowns(p), -1.0, adds=True)

    def clear(self, p: StoredField) -> None:
        """Set `p`'s unknowns to zero."""
        self._level.context.device.copy(self._equation.unknowns(p).array, 0.0)

    def weigh(self, field: StoredField, power: int, targets: Sequence[tuple[StoredField, float]]) -> None:
        """Add a field times the volumes to the power 1 or -1, and times each target's factor, to their unknowns."""
        self._load(self._equation.entries(field), self._right)
        self._by_volume[power]()
        for target, factor in targets:
            self._unload(self._directions, self._equation.unknowns(target), factor, adds=True)

    def rounding(self, p: StoredField) -> float:
        """About the norm of the residual that an error of 100% in each entry of `p` would make."""
        level = self._level
        self._load(self._equation.entries(p), level.entries(level.answer))
        return self._rounding() * self._unit
