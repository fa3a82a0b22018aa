"""The equation as the user gave it, on the user's domain: its operator with the real walls, and its geometry."""

import functools
import math
import numbers
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.field import Field
from oceanhalo.domain.lowering import kernels_for
from oceanhalo.domain.operation import perform
from oceanhalo.domain.program import Program
from oceanhalo.domain.storage import StoredField, owned_box
from oceanhalo.errors import InputError, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Axis, Floats, entry_count, positions_along, spacings_along
from oceanhalo.grid.box import AXES, Box, Index, replaced
from oceanhalo.grid.grid import metres_per_unit, three_axes
from oceanhalo.grid.walls import Gradient, Value, homogeneous, parse_walls
from oceanhalo.marks import warn_if_marked
from oceanhalo.solvers.geometry import VOLUME, Geometry, Line, Picks
from oceanhalo.solvers.transfers import Entries
from oceanhalo.solvers.workspace import Scratch
from oceanhalo.stencils import graph
from oceanhalo.stencils.expression import Expression, of_field, scope
from oceanhalo.stencils.graph import FieldType
from oceanhalo.stencils.staggered import derivative, flux_derivative, interpolate


class VaryingPart(NamedTuple):
    """The operator's terms that have fields, as a program that reads a copy of `p`."""

    program: Program
    fields: Sequence[StoredField]
    p: StoredField
    result: StoredField


class Equation:
    """Its axes are numbered as the levels' are: those that `p` lacks come first. `order` has their numbers in the grid.

    The unknowns are `p`'s entries, but for those that lie on a wall with a `Value`.
    """

    def __init__(self, p: Field, coefficient: Any, shift: Any) -> None:
        self.p, self.context, self.kind = p, core_of(p).context, core_of(p).kind
        self.stored = core_of(p).stored
        self.order = sorted(range(3), key=self.kind.varies.__getitem__)
        self.axes = [axis for axis in range(3) if self.kind.varies[self.order[axis]]]
        self._require_solvable()
        self.terms = self._coefficients(coefficient)
        """Each axis's coefficient, and the shift unless it is 0."""
        if isinstance(shift := self._term("shift", shift), Field) or shift:
            self.terms[VOLUME] = shift
        self.fields = {term: each for term, each in self.terms.items() if isinstance(each, Field)}
        self.cuts = [self.context.layout.cuts[axis] for axis in self.order]
        ranges = [self._unknowns(axis) for axis in range(3)]
        self.cells = [Picks.single(np.array(each, np.int64)) for each in ranges]
        """For each unknown, its entry of `p`."""
        self.unknown_of_entry = [Picks.single(np.arange(each.stop) - each.start) for each in ranges]
        owned = _reordered(self.context.tile.owned(self.kind.stagger).shifted(self.context.tile.box.lo), self.order)
        self.own_entries = owned & Box(tuple(each.start for each in ranges), tuple(each.stop for each in ranges))
        """The entries of `p` that are this rank's unknowns, in the grid's indices and our order."""
        self._own_box = _reordered(self.own_entries, np.argsort(self.order).tolist()).relative_to(
            self.context.tile.box.lo
        )
        self.geometry, self.scales = self._geometry()
        """The geometry's factors are 1 at most. A term's scale is what that took from it, over the volume's."""
        self.catalogue = Catalogue(core_of(p).halos)
        self.catalogue.fields = {each.name: each for each in (p, *self.fields.values())}
        with scope(self.catalogue):
            self._operators = {self.kind: self._operator("the operator", self.kind, self.terms)}
            self._weights = {term: self._weight_program(term) for term in self.fields}

    def left_side(self, scratch: Scratch, p: StoredField) -> Entries:
        """The operator on these values of `p`, or of the `adjoint`."""
        program = self._operators[p.kind]
        return self._evaluated(program, _in_place_of_p(p, program.fields), scratch)

    @functools.cached_property
    def adjoint(self) -> StoredField:
        """The unknown of the adjoint equation, whose walls are those of `p` with their values taken away."""
        self._require_symmetric()
        kind = replace(self.kind, name=f"the adjoint of {self.p.name}", walls=homogeneous(self.kind.walls))
        with scope(self.catalogue):
            self._operators[kind] = self._operator("the operator", self.catalogue.hidden(kind), self.terms)
        return self.catalogue.stored(kind.name)

    @functools.cached_property
    def varying_part(self) -> VaryingPart:
        storage = self.context.storage
        with scope(self.catalogue):
            program = self._operator(f"left side of the equation for {self.p.name}", self.kind, self.fields)
        storage.require_room(2)
        p, result = storage.new_field(self.kind), storage.new_field(program.kinds[0])
        return VaryingPart(program, [result, *_in_place_of_p(p, program.fields)], p, result)

    def weight(self, term: int, scratch: Scratch) -> Entries:
        """A field's values where its term needs them: on each unknown's low face, or for the shift at the unknown."""
        return self._evaluated(self._weights[term], self._weights[term].fields, scratch)

    def picks(self, term: int) -> list[Picks]:
        """The entries of `weight` for each of the term's. A closed wall with an unknown on it takes any."""
        if term == VOLUME:
            return self.cells
        faces = self.cells[term].first[0] + np.arange(len(self.geometry.lines[term].gaps))
        last = entry_count(self._axis(term), staggered=True) - 1
        return [Picks.single(np.minimum(faces, last)) if axis == term else self.cells[axis] for axis in range(3)]

    def entries(self, field: StoredField, box: Box | None = None) -> Entries:
        """A box of a field, by default all this rank's, with the axes in our order."""
        array, strides = Entries.of(field.buffer.view(box or owned_box(self.context.tile, field.kind)))
        return Entries(array, tuple(strides[axis] * field.kind.varies[axis] for axis in self.order))

    def unknowns(self, p: StoredField) -> Entries:
        return self.entries(p, self._own_box)

    def require_alike(self, role: str, other: Any, anywhere: bool = False) -> None:
        """Refuse a quantity that does not lie on `p`'s entries, or with `anywhere` cannot be taken to them."""
        theirs, name = core_of(other).kind, self.p.name
        if core_of(other).context is not self.context:
            raise InputError(f"The {role} {other.name} belongs to another domain than {name}. Use one of the same.")
        for axis, along in enumerate(AXES):
            if theirs.varies[axis] > self.kind.varies[axis]:
                raise InputError(f"The {role} {other.name} varies along {along}, and {name} does not. Use oh.total.")
            if theirs.varies[axis] and theirs.stagger[axis] != self.kind.stagger[axis] and not anywhere:
                raise InputError(
                    f"The {role} {other.name} has stagger {other.stagger!r}, but {name} has {self.p.stagger!r}. "
                    "Bring them together with oh.interpolate."
                )

    def users_catalogue(self) -> Catalogue:
        if not isinstance(catalogue := self.context.catalogue(), Catalogue):
            raise InputError(f"The domain of {self.p.name} is gone, and its names with it. Keep it in a variable.")
        return catalogue

    def _axis(self, axis: int) -> Axis:
        return three_axes(self.context.grid)[self.order[axis]]

    def _name(self, axis: int) -> str:
        return AXES[self.order[axis]]

    def _require_solvable(self) -> None:
        name, names = self.p.name, [self._name(axis) for axis in self.axes]
        if self.kind.constant:
            raise InputError(f"Field {name} is constant, so it cannot be solved for. Make it without constant=True.")
        if self.context.grid.radius and "y" not in names and "x" in names:
            raise InputError(f"On a sphere distances along x depend on y, so {name} must vary along y too.")
        for axis in range(3):
            along = self._name(axis)
            if axis not in self.axes and self.context.layout.counts[self.order[axis]] > 1:
                raise InputError(f'Field {name} lacks {along}, which is cut. Make the domain with whole="{along}".')
            if not self._unknowns(axis):
                raise InputError(f"All of {name} lies on the walls of {along}. Give that axis at least 2 cells.")

    def _require_symmetric(self) -> None:
        """The adjoint solve uses the operator itself. An unknown on a wall has a flux beyond it, which must mirror."""
        for axis, field in self.fields.items():
            if axis == VOLUME or not self.kind.stagger[self.order[axis]] or self._axis(axis).periodic:
                continue
            sides = core_of(field).kind.walls[self.order[axis]]
            if any(not held and side != Gradient(0.0) for held, side in zip(self._held(axis), sides, strict=True)):
                raise InputError(
                    f"{self.p.name} is solved for on a wall of {self._name(axis)}, where the coefficient {field.name} "
                    f'is not mirrored, and such a solve has no adjoint. Give {field.name} the wall "mirror" there.'
                )

    def _coefficients(self, given: Any) -> dict[int, Field | float]:
        names = {self._name(axis): axis for axis in reversed(self.axes)}
        if isinstance(given, tuple | list) and len(given) == len(names):
            given = dict(zip(names, given, strict=True))
        elif not isinstance(given, tuple | list | Mapping):
            given = dict.fromkeys(names, given)
        if not isinstance(given, Mapping) or set(given) != set(names):
            raise InputError(f"Give one coefficient, or one for each of {', '.join(names)} in turn; got {given!r}.")
        return {axis: self._term("coefficient", given[self._name(axis)]) for axis in self.axes}

    def _term(self, role: str, given: Any) -> Field | float:
        if isinstance(given, str):
            given = self.users_catalogue()[given]
        if isinstance(given, numbers.Real):
            warn_if_marked(given, f"the {role} of a solver")
            return positive_number(f"The {role}", given, or_zero=True)
        if not isinstance(given, Field):
            raise InputError(
                f"The {role} must be a number or a field, not {type(given).__name__}. Make a field with domain.field; "
                "the solver follows its changes."
            )
        if given is self.p:
            raise InputError(f"Field {given.name} cannot be its own {role}, for the equation is linear. Use a copy.")
        self.require_alike(role, given, anywhere=role == "coefficient")
        return given

    def _held(self, axis: int) -> tuple[bool, ...]:
        """Whether each wall has a `Value`."""
        has_walls = axis in self.axes and not self._axis(axis).periodic
        return tuple(has_walls and isinstance(side, Value) for side in self.kind.walls[self.order[axis]])

    def _unknowns(self, axis: int) -> range:
        if axis not in self.axes:
            return range(1)
        faces = bool(self.kind.stagger[self.order[axis]])
        low, high = (faces and held for held in self._held(axis))
        return range(low, entry_count(self._axis(axis), faces) - high)

    def _on_faces(self, axis: int, values_of: Any) -> Floats:
        """Values where the unknowns' faces lie, from a function such as `positions_along`."""
        line, unknowns = self._axis(axis), self._unknowns(axis)
        if not self.kind.stagger[self.order[axis]]:
            return np.asarray(values_of(line, 0, entry_count(line, True), True))
        centres = values_of(line, 0, line.cells, False)
        return np.roll(centres, 1) if line.periodic else np.pad(centres, 1, "edge")[unknowns.start : unknowns.stop + 1]

    def _line(self, axis: int) -> Line:
        if axis not in self.axes:
            return Line(np.ones(1), np.ones(2))
        line, unknowns, held = self._axis(axis), self._unknowns(axis), self._held(axis)
        faces, metres = bool(self.kind.stagger[self.order[axis]]), metres_per_unit(self.context.grid, self._name(axis))
        widths = spacings_along(line, unknowns.start, unknowns.stop, faces) * metres
        gaps = self._on_faces(axis, spacings_along) * metres
        for end, is_held in zip((0, -1), held, strict=True):
            if faces and is_held:
                gaps[end] *= 2
            elif faces and not line.periodic:  # an unknown on the wall has half a cell
                widths[end] /= 2
        return Line(widths, gaps, line.periodic, held)

    def cosines(self) -> dict[int, Floats]:
        """On a sphere, for each term, what its factor along y has of the latitude."""
        y = self.order.index(1)
        if not self.context.grid.radius or y not in self.axes:
            return {}
        unknowns = self._unknowns(y)
        latitudes = positions_along(self._axis(y), unknowns.start, unknowns.stop, bool(self.kind.stagger[1]))
        cells, faces = np.cos(np.radians(latitudes)), np.cos(np.radians(self._on_faces(y, positions_along)))
        return {VOLUME: cells, self.order.index(0): cells, y: faces, self.order.index(2): 1 / cells}

    def _geometry(self) -> tuple[Geometry, dict[int, float]]:
        lines, cosines, factors, sizes = [self._line(axis) for axis in range(3)], self.cosines(), {}, {}
        for term in (*self.axes, VOLUME):
            arrays = [1 / line.gaps if axis == term else line.widths for axis, line in enumerate(lines)]
            if cosines:
                arrays[self.order.index(1)] = arrays[self.order.index(1)] * cosines[term]
            sizes[term], factors[term] = math.prod(float(a.max()) for a in arrays), [a / a.max() for a in arrays]
            if term != VOLUME:
                factors[term][term] *= lines[term].conducts
        return Geometry(lines, factors), {term: size / sizes[VOLUME] for term, size in sizes.items()}

    def _value(self, term: int) -> Expression:
        """A term's coefficient at the place where it multiplies."""
        if term not in self.fields:
            return Expression(graph.scalar(f"term {term}"))
        kind = core_of(self.fields[term]).kind
        value = of_field(kind)
        for axis in reversed(self.axes):
            if kind.stagger[self.order[axis]] != self.kind.stagger[self.order[axis]] ^ (axis == term):
                value = interpolate(value, self._name(axis))
        return value

    def _operator(self, name: str, kind: FieldType, terms: Collection[int]) -> Program:
        p, names = of_field(kind), {axis: self._name(axis) for axis in reversed(self.axes) if axis in terms}
        parts = [flux_derivative(self._value(axis) * derivative(p, along), along) for axis, along in names.items()]
        total: Any = functools.reduce(operator.add, parts) if parts else 0.0
        return self._program(name, kind.stagger, total - self._value(VOLUME) * p if VOLUME in terms else total)

    def _weight_program(self, term: int) -> Program:
        value, stagger = self._value(term), self.kind.stagger
        if term != VOLUME:
            value = value.at(**{self._name(term): -stagger[self.order[term]]})
            stagger = replaced(stagger, self.order[term], 1)
        return self._program(f"the weight {term}", stagger, value)

    def _program(self, name: str, stagger: Index, value: Expression) -> Program:
        kind: FieldType = replace(self.kind, name=name, stagger=stagger, walls=parse_walls(self.context.grid, None))
        program = Program(self.catalogue, kernels_for(self.catalogue, name, {kind: core_of(value).ref}), derived=True)
        self.context.storage.widen(program.least_padding)
        return program

    @functools.cached_property
    def _scalars(self) -> dict[str, float]:
        return {f"term {term}": each for term, each in self.terms.items() if not isinstance(each, Field)}

    def _evaluated(self, program: Program, fields: list[StoredField], scratch: Scratch) -> Entries:
        storage, kind = self.context.storage, program.kinds[0]
        result = StoredField(kind, scratch.buffer(storage.shape(kind.varies)))
        storage.refit(field for field in fields if field.kind.name not in self.catalogue.fields)  # our own metrics
        with storage.reading(fields) as readable:
            perform(self.context, program.operation([result, *readable], 1, self._scalars))
        return self.entries(result)


def _in_place_of_p(p: StoredField, fields: Sequence[StoredField]) -> list[StoredField]:
    return [p if field.kind == p.kind else field for field in fields]


def _reordered(box: Box, order: Sequence[int]) -> Box:
    return Box(*(tuple(corner[axis] for axis in order) for corner in box))
