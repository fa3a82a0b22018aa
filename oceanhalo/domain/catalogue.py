"""A domain's fields by name, with the metrics that stencils may ask for."""

import functools
import itertools
import weakref
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np

from oceanhalo.domain.field import Field, FieldCore, stored_of
from oceanhalo.domain.halo.halos import Halos
from oceanhalo.domain.storage import StoredField
from oceanhalo.errors import InputError, suggest
from oceanhalo.grid.axis import entry_count
from oceanhalo.grid.box import ZERO, Index, times
from oceanhalo.grid.grid import axis_flags
from oceanhalo.grid.metrics import Metric, metrics
from oceanhalo.grid.walls import WallChoices, functions_in, parse_walls, takes_time
from oceanhalo.notices import warn_once
from oceanhalo.stencils import graph
from oceanhalo.stencils.expression import Expression, of_field
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.stencil import Stencil

_METRIC = "the grid's "
_EVERYWHERE = (2**31,) * 3


class Start(NamedTuple):
    """How a gradient is made from those of the fields that a model keeps."""

    like: str
    """The field whose axes and stagger it has."""
    weights: Sequence[str]
    """The fields whose gradients it is made from."""
    stencil: Stencil
    """One expression of the fields as the tape began, and of the gradient of each of those as `by_<name>`."""
    scalars: Mapping[str, float]
    clashes: Mapping[str, str] = MappingProxyType({})
    """The names that `wrt` cannot have beside it, and why."""


class Catalogue:
    def __init__(self, halos: Halos) -> None:
        self.halos, self.context, self.grid = halos, halos.context, halos.context.grid
        self.fields: dict[str, Field] = {}
        self.unlisted: weakref.WeakValueDictionary[str, Field] = weakref.WeakValueDictionary()
        """Gradients, which a stencil can be given as keywords. Each has a name of its own, with a number after a #."""
        self.starts: dict[str, Start] = {}
        """What a model lets `wrt` name that is no field, or that it does not start from as it is."""
        self.formulas: dict[str, Stencil] = {}
        """What a model derives from its fields, and a stencil may read by name as it would a field."""
        self.conversions: dict[str, Any] = {}
        """The `starts` that have been compiled."""
        self.feeds: dict[str, Any] = {}
        """A model's own Feeds, by the names that `wrt` has for them."""
        self.inputs: dict[str, StoredField] = {}
        """What `wrt` may name that a model takes as a field's values. These stand for it in flows, and hold nothing."""
        self.refusals: dict[str, str] = {}
        """Why `wrt` cannot name these fields or scalars: a tape would see only a part of what they do."""
        self.hints: dict[str, str] = {}
        """What to name in place of a model's options, if they are no field and no scalar."""
        self.cautions: dict[str, str] = {}
        """Warnings for the scalars of which a tape cannot tell whether it sees all that they do."""
        self.left_out_at_zero: set[str] = set()
        """The scalars whose terms a model drops from its kernel while they are 0."""
        self._metrics = metrics(self.grid)
        self._hidden: dict[str, StoredField] = {}
        """The metrics, and what kernels keep between them."""
        self.metric_names = [name for name in self._metrics if name.isidentifier()]

    @property
    def weak(self) -> "Catalogue":
        """A weak proxy, for objects that it keeps alive. With no cycle, a dropped domain is freed at once."""
        return cast(Catalogue, weakref.proxy(self))

    def __getitem__(self, name: str) -> Field:
        if not isinstance(name, str) or name not in self.fields:
            raise InputError(f"The domain has no field {name!r}. {suggest(name, self.fields)}")
        return self.fields[name]

    def stored(self, name: str) -> StoredField:
        field = self.fields.get(name) or self.unlisted.get(name)
        return self._hidden[name] if field is None else stored_of(field)

    def stores(self, name: str) -> bool:
        return name in self.fields or name in self._hidden or name in self.unlisted

    def hidden(self, kind: FieldType) -> FieldType:
        """Make sure that there is a field of this kind, which no user sees. Collective."""
        storage = self.context.storage
        if kind.name not in self._hidden or self._hidden[kind.name].kind != kind:
            storage.require_room(int(kind.varies == storage.axes))
            self._hidden[kind.name] = storage.new_field(kind)
        return kind

    def hidden_core(self, kind: FieldType) -> FieldCore:
        """The core of the `hidden` field of this kind. Collective."""
        return FieldCore(self.halos, kind, ZERO, self._hidden[self.hidden(kind).name])

    def working_field(self, varies: Index, stagger: Index, taken: Collection[FieldType]) -> FieldType:
        """A field that holds a column's result while its stencil runs, so all stencils share them. To the kernels that
        read it, it is a constant whose ghosts are all there."""
        mirrors = parse_walls(self.grid, None)
        kinds = (
            FieldType(f"columns {n} {varies} {stagger}", stagger, varies, mirrors, True, False)
            for n in itertools.count()
        )
        kind = self.hidden(next(kind for kind in kinds if kind not in taken))
        self.context.storage.note_filled(self._hidden[kind.name], _EVERYWHERE)
        return kind

    def all_stored(self) -> list[StoredField]:
        return [*map(stored_of, [*self.fields.values(), *self.unlisted.values()]), *self._hidden.values()]

    def kind(self, name: str, stagger: str, along: str | None, walls: WallChoices | None, constant: bool) -> FieldType:
        grid = self.grid
        varies: Index = self.context.storage.axes if along is None else axis_flags(grid, "along", along)
        faces = axis_flags(grid, "stagger", stagger)
        if not any(varies) or times(faces, varies) != faces:
            raise InputError(f"Field {name}: along names one axis or more, and only those can be staggered.")
        conditions, one_axis = parse_walls(grid, walls), along is not None and len(along) == 1
        if not one_axis:  # so that one mapping of walls serves fields with different axes
            conditions = tuple(
                own if flag else plain
                for own, plain, flag in zip(conditions, parse_walls(grid, None), varies, strict=True)
            )
        if one_axis and any(functions_in(conditions)):
            raise InputError(f"Field {name} has one axis, so its walls are single points. Give them numbers.")
        if constant and takes_time(conditions):
            raise InputError(f"Field {name} is constant, so its walls cannot depend on time. Leave out constant=True.")
        return FieldType(name, faces, varies, conditions, constant or one_axis, one_axis)

    @functools.cached_property
    def numbers(self) -> dict[str, float]:
        """The metrics that do not vary. They are run-time scalars, so that one kernel serves every grid."""
        return {_METRIC + name: m.number for name, m in self._metrics.items() if m.number is not None}

    def metric(self, name: str) -> Expression:
        """This needs no communication, so it can happen while a stencil is traced."""
        metric, label = self._metrics[name], _METRIC + name
        if label in self.numbers:
            return Expression(graph.scalar(label))
        if metric.kind == "index" and metric.axis.cells > 1 / np.finfo(self.context.device.dtype).eps:
            raise InputError(f"{metric.along} has more cells than float32 can count. Use float64 for oh.index.")
        if label not in self._hidden:
            kind = self.kind(label, metric.along * metric.staggered, metric.along, metric.walls, constant=True)
            field = self._hidden[label] = self.context.storage.new_field(kind)
            self.context.storage.set_line(field, metric.values(0, entry_count(metric.axis, metric.staggered)))
            if metric.kind == "position" and self.context.comm.rank == 0:
                _warn_if_coarse(metric, self.context.device.dtype)
        return of_field(self._hidden[label].kind)


def _warn_if_coarse(metric: Metric, dtype: np.dtype[Any]) -> None:
    """The gap between neighbouring numbers grows with the distance from the origin."""
    axis = metric.axis
    gaps = np.spacing(abs(axis.centres).astype(dtype))
    worst = np.argmax(gaps / axis.widths)
    if gaps[worst] > axis.widths[worst] / 10:
        warn_once(
            f"in {dtype} a stencil's {metric.along} near {axis.centres[worst]:.10g} is rounded to {gaps[worst]:.2g}, "
            f"and a cell there is {axis.widths[worst]:.3g} wide. Use float64, move the grid's origin nearer, or read "
            f"a field that holds the distance from a point nearby, such as {metric.along} - {axis.bounds[0]:.10g}."
        )
