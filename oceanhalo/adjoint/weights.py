"""The weights that a sweep carries back through a tape: for fields, for scalars and for the values of feeds."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.adjoint.kernels import Spread, spread_kind, weight_kind
from oceanhalo.adjoint.sums import add_up
from oceanhalo.domain.field import Field, FieldCore, lent_field
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.parts import FedSteps, Feed
from oceanhalo.domain.quantity import ranges
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.taping import Carried
from oceanhalo.grid.box import ZERO, Index
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.scalars import PerStep


class Weights:
    """The weights of a whole sweep, over all its domains. Every method is collective."""

    def __init__(
        self,
        active: Collection[Hashable],
        records: Mapping[Hashable, NDArray[np.float64]],
        copy_of: Callable[[Carried], Any],
    ) -> None:
        self.active, self.records, self.carried = active, records, functools.cache(copy_of)
        self.per_step: dict[tuple[str, PerStep], NDArray[np.float64]] = {}
        """The gradients of the user's series, by a scalar's label."""
        self.fed: dict[Feed, list[FedSteps]] = defaultdict(list)
        """The latest steps first."""
        self.added: dict[str, list[float]] = defaultdict(list)
        """The terms of scalars' weights that operations found for themselves."""
        self._domains: dict[Halos, DomainWeights] = {}

    def on(self, halos: Halos) -> "DomainWeights":
        if halos not in self._domains:
            self._domains[halos] = DomainWeights(self, halos)
        return self._domains[halos]

    def total(self, label: str) -> float:
        return _sum([*self.added[label], *(each.total(label) for each in self._domains.values())])

    def close(self) -> None:
        """Give the buffers back for the next sweep."""
        for each in self._domains.values():
            each.close()
        self._domains.clear()
        self.carried.cache_clear()


class DomainWeights:
    """The `Backward` of domain/taping.py: the weights of one domain's fields. Every method is collective."""

    def __init__(self, whole: Weights, halos: Halos) -> None:
        self._halos, self._context, self.active, self.records = halos, halos.context, whole.active, whole.records
        self.per_step, self.fed, self._added, self._carried = whole.per_step, whole.fed, whole.added, whole.carried
        self._fields: dict[StoredField, FieldCore] = {}
        self._spreads: dict[StoredField | str, dict[Index, FieldCore]] = defaultdict(dict)
        self._pending: set[StoredField | str] = set()
        """Those whose spreads have been added to since they were last added up."""

    def weight(self, field: StoredField) -> FieldCore:
        if field not in self._fields:
            self._fields[field] = self.zeros(weight_kind(field.kind))
        if field in self._pending:
            self._pending.remove(field)
            for spread in self._spreads[field].values():
                add_up(spread, self._fields[field])
                self._clear(spread)
        return self._fields[field]

    def clear(self, field: StoredField) -> None:
        if field in self._fields or field in self._pending:
            self._context.storage.share(self.weight(field).stored.buffer)
            del self._fields[field]

    def is_zero(self, field: StoredField) -> bool:
        if field not in self._fields and field not in self._pending:
            return True
        return ranges({"weight": Field(self.weight(field))})["weight"] == (0, 0)

    def whole_weight(self, field: StoredField) -> FieldCore:
        axes = self._context.storage.axes
        return self.weight(field) if field.kind.varies == axes else self.spread(field, Spread(field.kind, axes))

    def carried(self, state: Carried) -> Any:
        return self._carried(state)

    def add(self, name: str, weight: float) -> None:
        self._added[name].append(weight)

    def spread(self, source: StoredField | str, role: Spread) -> FieldCore:
        """For a kernel that is about to add to it."""
        spreads = self._spreads[source]
        if role.varies not in spreads:
            spreads[role.varies] = self.zeros(spread_kind(role))
        self._pending.add(source)
        return spreads[role.varies]

    def total(self, label: str) -> float:
        """What has been added to a scalar's weight since this was last called."""
        spreads = self._spreads[label].values() if label in self._pending else ()
        self._pending.discard(label)
        sums = [Field(spread).sum() for spread in spreads]
        for spread in spreads:
            self._clear(spread)
        return _sum(sums)

    def zeros(self, kind: FieldType) -> FieldCore:
        core = lent_field(self._halos, kind)
        self._clear(core)
        return core

    def _clear(self, core: FieldCore) -> None:
        self._context.device.copy(core.stored.buffer.view(core.stored.buffer.shape.box), 0.0)

    def handed_over(self, field: StoredField, kind: FieldType) -> FieldCore:
        """A field's weight as a field of this kind, which is the user's to keep."""
        core = self.weight(field)
        del self._fields[field]
        # This makes 0 of -0, whose sign may come from what lay beyond a wall, and so from the layout.
        self._context.device.add(core.entries(), 0.0)
        return FieldCore(self._halos, kind, ZERO, StoredField(kind, core.stored.buffer))

    def close(self) -> None:
        cores = [*self._fields.values(), *(each for spreads in self._spreads.values() for each in spreads.values())]
        for core in cores:
            self._context.storage.share(core.stored.buffer)
        self._fields.clear()
        self._spreads.clear()


def _sum(terms: Sequence[float]) -> float:
    return (math.fsum(terms) if all(map(math.isfinite, terms)) else sum(terms)) + 0.0
