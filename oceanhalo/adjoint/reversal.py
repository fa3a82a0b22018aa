"""A program's steps backward: the adjoints of its kernels in reverse order, several steps to an exchange."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.adjoint.columns import stages_of
from oceanhalo.adjoint.kernels import Differentiated, Spread, clearing, entries_of, weight_kind
from oceanhalo.compiler.adjoint import Adjoint, Folding
from oceanhalo.compiler.columns import Columns
from oceanhalo.compiler.kernel import Kernel
from oceanhalo.compiler.taps import READ, SET, Tapping, Taps
from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.passage import Passage
from oceanhalo.domain.variants import for_adjoint
from oceanhalo.grid.box import ZERO, Box, Index, largest, plus, times
from oceanhalo.grid.grid import walled_axes
from oceanhalo.grid.walls import takes_time
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import ScalarTable

_MOST_STEPS = 8
"""Each step of a pass reads other buffers, and lags further than a forward one. More were measured slower."""

Need = tuple[int, FieldType]
"""A field's values just before the kernel of this number in a step."""


class Earlier(NamedTuple):
    """What a pass reads of a step, which counts back from the pass's last."""

    step: int
    need: Need


Role = FieldType | Spread | Earlier | None
"""What a pass's field is: the weight of this forward field, a spread, an earlier value, or just itself."""


class _Unit(NamedTuple):
    """Stages that must be in one pass."""

    number: int
    """That of the forward kernel."""
    kernels: Sequence[Kernel]


class Leg(NamedTuple):
    """One pass of a reversal."""

    passage: Passage
    roles: Sequence[Role]
    columns: slice
    """Its part of a step's scalars."""


class Reversal:
    """`active` has the kinds, the scalars' labels and the kernels of taps whose weights are wanted. `transposes` has
    the transposed taps of each kernel that a drain reads."""

    def __init__(
        self,
        catalogue: Catalogue,
        kernels: Sequence[Kernel],
        active: Collection[Hashable],
        transposes: Mapping[Kernel, Taps],
    ) -> None:
        self._catalogue, self._context, self._forward = catalogue, catalogue.context, kernels
        self._roles: dict[FieldType, Role] = {}
        self.drains: dict[Kernel, Kernel] = {}
        """For each stage that adds a record's weights, the forward kernel that read its entries."""
        self.feeds: dict[Kernel, Kernel] = {}
        """For each stage that reads the weights of entries, the forward kernel that wrote them."""
        found = {n: stages_of(catalogue, k, active) for n, k in enumerate(kernels) if not isinstance(k, Tapping)}
        self._beyond = largest(*(each.kernel.beyond for stages in found.values() for each in stages))
        self._units = list(self._in_reverse(found, active, transposes))
        written = {kind for kernel in kernels for kind in kernel.written}
        needs = dict.fromkeys((n, kind) for n, stages in found.items() for each in stages for kind in each.needs)
        self.changing = [need for need in needs if need[1] in written]
        """What each step must keep."""
        self.steady = list(dict.fromkeys(kind for _, kind in needs if kind not in written))
        """The other forward fields that it reads."""
        self.stages = [kernel for unit in self._units for kernel in unit.kernels]
        nodes = [node for kernel in self.stages if not isinstance(kernel, Tapping) for node in kernel.scalars]
        self._scalar_table = ScalarTable(nodes, self._context.device.dtype)
        self._legs: dict[int, list[Leg]] = {}
        self.most_steps = self._most_steps() if self._units else 1
        """How many steps go on one exchange."""

    def _in_reverse(
        self,
        found: Mapping[int, Sequence[Differentiated]],
        active: Collection[Hashable],
        transposes: Mapping[Kernel, Taps],
    ) -> Iterator[_Unit]:
        for number, kernel in reversed(list(enumerate(self._forward))):
            for plain, folds, roles in found.get(number, ()):
                stage = for_adjoint(self._context, plain)
                self._roles |= roles
                span = plus(self._beyond, self._beyond)
                yield _Unit(number, [stage, Folding(stage, folds, span)] if isinstance(stage, Adjoint) else [stage])
            if isinstance(kernel, Tapping) and kernel.taps.kind in active:
                self._roles[weight_kind(kernel.taps.kind)] = kernel.taps.kind
                yield from (_Unit(number, [each]) for each in self._taps(kernel, kernel in active, transposes))

    def _taps(self, kernel: Tapping, active: bool, transposes: Mapping[Kernel, Taps]) -> Iterator[Kernel]:
        taps = kernel.taps
        if active and taps.mode == READ:
            yield (stage := Tapping(replace(transposes[kernel], kind=weight_kind(taps.kind)), kernel.march))
            self.drains[stage] = kernel
        elif active:
            yield (stage := Tapping(entries_of(taps), kernel.march))
            self.feeds[stage] = kernel
        if taps.mode == SET:
            yield Tapping(clearing(taps), kernel.march)

    def scalars(self, values: Mapping[str, Any], weights: Mapping[Kernel, NDArray[Any]], steps: int) -> NDArray[Any]:
        """A row for each step, from the forward scalars, and from the weights for each kernel that a drain read."""
        named = self._scalar_table(self._catalogue.numbers | dict(values), steps)
        parts, taken = [], 0
        for kernel in self.stages:
            width = len(kernel.scalars)
            if not isinstance(kernel, Tapping):
                parts.append(named[:, taken : (taken := taken + width)])
            else:
                parts.append(weights[self.drains[kernel]] if kernel in self.drains else np.zeros((steps, width)))
        return np.hstack(parts, dtype=named.dtype)

    def legs(self, steps: int) -> list[Leg]:
        """The passes for so many steps. Several steps are always one pass."""
        if steps not in self._legs:
            whole = self._leg(self._units, steps, 0) if self._is_uniform() else None
            if whole is not None and (steps > 1 or len(self._units) == 1 or self._fits(whole)):
                self._legs[steps] = [whole]
            else:
                widths = (sum(len(kernel.scalars) for kernel in unit.kernels) for unit in self._units)
                firsts = itertools.accumulate(widths, initial=0)
                self._legs[steps] = [self._leg([unit], 1, at) for unit, at in zip(self._units, firsts, strict=False)]
        return self._legs[steps]

    @property
    def padding(self) -> Index:
        return largest(*(leg.passage.reach.padding for leg in self.legs(self.most_steps))) if self._units else ZERO

    def require_fit(self) -> None:
        layout, name = self._context.layout, ", ".join(k.name for k in self._forward if not isinstance(k, Tapping))
        for leg in self.legs(1) if self._units else ():
            folds = (each for k in leg.passage.kernels if isinstance(k, Folding) for each in k.folds.items())
            owners = [largest(plus(fold.below, kind.stagger), fold.above) for kind, fold in folds]
            depth = largest(leg.passage.reach.depth, times(largest(*owners), self._cut_walls()))
            layout.require_fit(depth, f"The gradient of stencil {name}")

    def _leg(self, units: Sequence[_Unit], steps: int, first_column: int) -> Leg:
        kernels, roles = list[Kernel](), dict(self._roles)
        for step, unit in itertools.product(range(steps), units):
            version = 1 + step * len(self._forward) + unit.number
            earlier = {kind: replace(kind, version=version) for number, kind in self.changing if number == unit.number}
            roles |= {new: Earlier(step, (unit.number, kind)) for kind, new in earlier.items()}
            kernels += [each.reading(earlier) if isinstance(each, Adjoint | Columns) else each for each in unit.kernels]
        kinds = list(dict.fromkeys(kind for kernel in kernels for kind in (*kernel.results, *kernel.fields)))
        width = sum(len(kernel.scalars) for unit in units for kernel in unit.kernels)
        passage = Passage(self._catalogue.halos, kernels, kinds)
        return Leg(passage, [roles.get(kind) for kind in kinds], slice(first_column, first_column + width))

    def _is_uniform(self) -> bool:
        has_columns = any(kernel.whole for kernel in self._forward)
        return not has_columns and len({kernel.varies for kernel in self.stages}) == 1

    def _cut_walls(self) -> Index:
        layout = self._context.layout
        return times(walled_axes(layout.grid), tuple(int(count > 1) for count in layout.counts))

    def _fits(self, leg: Leg) -> bool:
        """Only the tile at a wall folds, so what the next one computes of it must stop short of the folded cells."""
        clearance = times(plus(self._beyond, (1, 1, 1)), self._cut_walls())
        return self._context.layout.fits(plus(leg.passage.reach.depth, clearance))

    def _most_steps(self) -> int:
        context, stencils = self._context, [kernel for kernel in self.stages if kernel.is_stencil] or self.stages
        if not self._is_uniform() or any(takes_time(kind.walls) for kernel in stencils for kind in kernel.fields):
            return 1
        tile = Box(ZERO, context.layout.thinnest).along(stencils[0].varies).hi
        best = context.device.best_steps(stencils, tile, context.layout.seams, context.comm.size > 1)
        steps = context.steps_per_exchange or min(best, _MOST_STEPS)
        while steps > 1 and not self._fits(self.legs(steps)[0]):
            steps -= 1
        return steps
