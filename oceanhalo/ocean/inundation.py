"""Shallow water that floods and drains, for tsunamis, surges and dam breaks."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.catalogue import Start
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field, stored_of
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, finite_number, positive_number, suggest
from oceanhalo.faces import core_of
from oceanhalo.models.descriptions import Needs, OutputDescription, maps_among
from oceanhalo.models.model import builds_on_domain
from oceanhalo.models.scalars import trial_keywords
from oceanhalo.models.steppers import Midpoint
from oceanhalo.models.stepping import Parts
from oceanhalo.notices import warn_once
from oceanhalo.ocean import dry_land, flood_state, friction, ground
from oceanhalo.ocean.edges import EdgeChoices
from oceanhalo.ocean.finite_volumes import Scheme
from oceanhalo.ocean.flood_state import IS_SEA, eta, h
from oceanhalo.ocean.flood_step import COURANT, rate_stencil
from oceanhalo.ocean.inflows import Inflow
from oceanhalo.ocean.sea import NO_WATER, Sea, SeaCore
from oceanhalo.ocean.side_values import SIDES, inverse_width
from oceanhalo.ocean.surroundings import Surroundings, forcing_fields
from oceanhalo.ocean.tracers import Tracer
from oceanhalo.stencils.stencil import Stencil, stencil

_MOST_COURANT = 1.25
_STEPS_UNCHECKED = 96


class Inundation(Sea):
    """A model of shallow water that floods and drains, for tsunamis, surges and dam breaks.

    It solves the nonlinear equations by finite volumes, with all fields on the cells' centres. The sea starts at rest;
    `set` takes `eta` or `h`, and `u` and `v`. `advance` refuses a step that is too long, since that would give a wrong
    answer and no NaN. Every rank makes the same calls.

    Args:
        domain: A `Domain` whose grid has x and y, or x alone, on a plane or a sphere.
        bed: The bed's elevation in metres, positive up. It is a number, an array, a function of x and y, a
            `Bathymetry`, or a list of maps in which the first that covers a place wins.
        gravity: The acceleration of gravity, in m/s².
        manning: Manning's roughness n in s/m^(1/3), as a number or whatever starts a field. It adds
            `gravity * n**2 / h**(1/3)` to `drag`.
        coriolis: The Coriolis parameter f in 1/s, as a number or a function of y. By default it is the Earth's on a
            sphere. A plane with no `beta` has the Earth's under a `Cyclone`, or under any `wind` if it has a `crs`; any
            other has 0. But a nest on a plane has its parent's.
        beta: The growth of f for each metre of y, so that `f = coriolis + beta * y`. Only for a plane, with no function
            as `coriolis`.
        sea_level: The level of the water at the start, and of the sea beyond open sides, in metres.
        dry_depth: The depth in metres up to which water has no velocity, and counts as land in output. Such water is
            never removed.
        drag: The bed's quadratic drag coefficient, as a number or whatever starts a field. The bed's stress over the
            density is `(linear_drag + drag * speed) * velocity`.
        linear_drag: The bed's linear drag in m/s, in the same forms.
        wind_stress: The wind's stress in Pa, as a pair along x and y. Each is a number, whatever starts a field, a
            function of time or of x, y and time, a `Series`, or a `Forcing` from `read_forcing`.
        pressure: The air pressure in Pa, absolute or as an anomaly, in any form that a component of `wind_stress`
            takes.
        reference_pressure: The air pressure in Pa under which the sea beyond the sides stands at `sea_level`. By
            default it is 101300, or 0 where `pressure` is an anomaly, or a cyclone's ambient pressure.
        density: The water's density, in kg/m³.
        edges: What lies beyond the sides: `"wall"`, `"open"`, `"sponge"`, a `Sponge`, a `Driven` or a `Nest`. Give one
            for all sides, or a mapping from `"west"`, `"east"`, `"south"` and `"north"`, where a side that is left out
            is a wall.
        inflows: A list of `Inflow`, such as rivers.
        wind: The wind at 10 m, in place of `wind_stress`. It is a pair in m/s, a `Wind`, or a `Cyclone`, which gives
            the pressure too.
        rain: The rain in m/s, which falls on every cell. It takes the forms that `pressure` does, with a `Forcing` from
            `read_rain`.
        infiltration: The rate in m/s at which water soaks into the land, as a number or whatever starts a field; or a
            `GreenAmpt`. The sea does not soak away.
        dikes: `"averaged"` gives each cell the mean of the bed's map. With `"kept"`, a dike that is thinner than a cell
            keeps its crest. That needs a map or a function as the bed.
        polders: `"flooded"` starts all ground below sea level under water. With `"dry"`, only what the sea reaches
            starts wet. A list of points `(x, y)` does the same, and says where the sea is.

    Attributes:
        eta: The surface's elevation in metres. On dry land it is the bed.
        h: The depth of the water in metres. Like `eta`, it is derived from the stored field `water`.
        u: The field of the velocity along x, in m/s.
        v: The field of the velocity along y, in m/s.
        domain: The model's `Domain`.
        scalars: The numbers and functions of time that the step takes, by name. Most may be changed between steps.
        stepper: The stepper's name.
        steps: The number of steps taken so far.
    """

    @builds_on_domain
    def __init__(
        self,
        domain: Domain,
        *,
        bed: Any,
        gravity: float = 9.81,
        manning: Any = 0.0,
        coriolis: float | Callable[..., Any] | None = None,
        beta: float = 0.0,
        sea_level: float = 0.0,
        dry_depth: float = 1e-6,
        drag: Any = 0.0,
        linear_drag: Any = 0.0,
        wind_stress: tuple[Any, Any] | None = None,
        pressure: Any = None,
        reference_pressure: float | None = None,
        density: float = 1025.0,
        edges: EdgeChoices = "wall",
        inflows: Sequence[Inflow] = (),
        wind: Any = None,
        rain: Any = None,
        infiltration: Any = None,
        dikes: str = "averaged",
        polders: str | Sequence[Sequence[float]] = "flooded",
    ) -> None:
        axes = "".join(name for name, axis in domain.grid.axes.items() if axis.cells > 1 or not axis.periodic)
        if "z" in domain.grid.axes or not axes:
            raise InputError("Inundation needs a grid of x and y, or of x alone, with more than one cell.")
        level = finite_number("sea_level", sea_level)
        scalars = {"gravity": positive_number("gravity", gravity), "sea_level": level}
        scalars["dry_depth"] = positive_number("dry_depth", dry_depth)
        forcing: dict[str, Any] = {"wind_stress": wind_stress, "pressure": pressure, "inflows": inflows}
        forcing |= {"wind": wind, "rain": rain, "infiltration": infiltration, "drag": drag, "linear_drag": linear_drag}
        dry_land.cut_by_water(domain, bed, level, wets_land=rain is not None or bool(np.size(forcing["inflows"])))
        core_of(domain).storage.require_room(needs(manning=manning, polders=polders, **forcing).arrays)
        domain.field("bed", ground.bed_of(domain, bed, level, dikes), constant=True)
        scalars |= friction.coefficient(domain, "manning", manning)
        outside = Surroundings(
            domain, coriolis=coriolis, beta=beta, stagger="", edges=edges, density=density,
            reference_pressure=reference_pressure, **forcing,
        )  # fmt: skip
        if has_polders := ground.has_polders(polders):
            domain.field(IS_SEA, 1.0, constant=True)
        method = Scheme(outside, axes, False, False, float(np.finfo(domain.dtype).eps), has_polders)
        self._oh_core = core = InundationCore(self, domain, method, level)
        self.eta, self.h, self.u, self.v = core.eta, core.h, core.u, core.v
        super().__init__(domain, method.stencil(), stepper="euler", scalars=scalars | outside.scalars)
        self.stepper, core.scheme = "hancock", Midpoint()
        core.after_set()
        core.name_for_tapes()
        ground.start(core, polders, bed, dikes)
        outside.edges.attach(core)


def needs(*, manning: Any, polders: Any = "flooded", **options: Any) -> Needs:
    maps = ["bed", *[IS_SEA] * ground.has_polders(polders), *maps_among(manning=manning)]
    return Needs(["water", "u", "v"], constant=[*maps, *forcing_fields(**options)])


class InundationCore(SeaCore):
    surface_names = ("water", "bed", "sea_level")
    cfl_every = 12

    def __init__(self, model: Sea, domain: Domain, method: Scheme, sea_level: float) -> None:
        super().__init__(model, method.outside, sea_level)
        self._method, self._rate, edges = method, rate_stencil(method, self.cfl_every), self.outside.edges
        self.checked_by_stable_step = ("water", *("u" if axis == "x" else "v" for axis in method.axes))
        self.cell = flood_state.cell
        self._safe = (0.0, 0)
        """A step that was found stable, and the count of steps then."""
        self._water = domain.field("water")
        self.u, self.v = domain.field("u", walls=edges.walls("x")), domain.field("v", walls=edges.walls("y"))
        self.eta, self.h = domain.derived(eta, sea_level=sea_level), domain.derived(h, sea_level=sea_level)
        for axis in (axis for axis in method.axes if SIDES[axis][0] in edges.sides):
            passable = np.ones(domain.grid.axes[axis].cells + 1)
            passable[[0, -1]] = [edges.is_open(side) for side in SIDES[axis]]
            domain.field(f"passable_{axis}", passable, along=axis, stagger=axis)

    def output(self) -> OutputDescription:
        derived = {"eta": self.eta, "h": self.h}
        names = [*derived, *(name for name in self.fields if name != "water")]
        plain = super().output()
        return plain._replace(fields=names, derived={**derived, **plain.derived}, statics=("bed",), shown=self._shown)

    def set(self, values: dict[str, Any]) -> None:
        """Where eta is below the bed there is dry land."""
        choices = self.output().fields
        for name in values:
            if name not in choices:
                raise InputError(f"The model has no field {name!r} to set. {suggest(name, choices)}")
        if "eta" in values and "h" in values:
            raise InputError("eta and h fix each other. Set one of them.")
        with self.polders.kept_dry() if self.polders and "eta" in values else contextlib.nullcontext():
            for name, convert in (("eta", flood_state.from_eta), ("h", flood_state.from_depth)):
                if name in values and self._is_fit(values[name]):
                    self._set_water(convert, values.pop(name))
                elif name in values:
                    self.uplift([values.pop(name)], functools.partial(self._set_water, convert), name)
        super().set(values)

    def _is_fit(self, values: Any) -> bool:
        """Whether it is a finite field like the water. That needs no temporary fields, whose stencils are not kept."""
        if not isinstance(values, Field) or core_of(values).context is not self.context:
            return False
        kind = core_of(values).kind
        is_alike = values.shape == self._water.shape and not (kind.one_axis or values.stagger)
        return is_alike and math.isfinite(values.sum())

    def displace(self, sources: Sequence[Any]) -> None:
        self.uplift(sources, self.lift)
        self.measure_arrival_from_here()
        self.notice_sets()

    def lift(self, uplift: Field) -> None:
        self._set_water(flood_state.lifted_water, uplift)
        self.domain["bed"].set(self.domain.derived(flood_state.lifted_bed, uplift=uplift))

    def _set_water(self, convert: Callable[..., Any], values: Any) -> None:
        self._water.set(self.domain.derived(convert, values=values, sea_level=self.sea_level))

    def wet_cells(self) -> Quantity:
        return self.domain.derived(flood_state.is_wet, sea_level=self.sea_level)

    def dry_out(self, cells: Field) -> None:
        self._set_water(flood_state.dried, cells)

    def cell_volumes(self) -> Quantity:
        return self.domain.derived(flood_state.volume, sea_level=self.sea_level)

    def cell_energies(self) -> Quantity:
        energy = flood_state.energy_with_polders if self.polders else flood_state.energy
        return self.domain.derived(energy, sea_level=self.sea_level, gravity=self.scalars["gravity"])

    def stable_step(self) -> float:
        """It leaves room for the speeds that a standing jump, a slope, an open side or an inflow is about to give."""
        self.notice_sets()
        crossings = 2 * inverse_width(self.domain.grid, self._method.axes)
        rain = self.outside.rain.heaviest(self.now)
        rise = self.outside.inflows.fastest_rise(self.clock.time) + rain
        filling = (self.scalars["gravity"] * rise * self.cfl_every * crossings**2) ** (1 / 3)
        shower = rain * self.cfl_every / filling if rain else 0.0
        outer_level, outer_rate = self.outside.edges.outlook(self.clock.time)
        rate = self.now(self._rate, outer=outer_level, shower=shower).max()
        if not math.isfinite(rate):
            raise InputError(f"At time {self.clock.time:g} the state is not finite. Check the start and the forcing.")
        rate = max(rate, filling, outer_rate)
        self._require_water(rate > 0)
        self._safe = (1 / rate, self.clock.steps) if rate else (0.0, 0)
        return COURANT / rate if rate else math.inf

    def advance(self, dt: float, steps: int) -> None:
        self.notice_sets()
        self._require_stable(dt)
        super().advance(dt, steps)
        self._require_stable(dt)

    def _require_stable(self, dt: float) -> None:
        if dt <= self._safe[0] and 0 <= self.clock.steps - self._safe[1] <= _STEPS_UNCHECKED:
            return
        rate = self.domain.derived(
            flood_state.crossing_rate, sea_level=self.sea_level, gravity=self.scalars["gravity"]
        ).max()
        self._require_water(rate != 0)
        if not rate * dt <= _MOST_COURANT:
            raise InputError(
                f"At time {self.clock.time:g} a step of {dt:g} s has a Courant number of {rate * dt:.3g}, over 1. "
                "Use stable_step(), or a Simulation with no dt and a lower cfl or cfl_every."
            )
        self._safe = (dt, self.clock.steps)

    def _require_water(self, found: bool) -> None:
        outside = self.outside
        has_source = outside.inflows.all or outside.rain.falls or any(map(outside.edges.is_driven, outside.edges.sides))
        if not (found or has_source or outside.rain.has_soaked()):
            raise InputError(
                f"There is no water and no source of any. {NO_WATER}; read a file of depths with positive='down'. "
                "Or set eta above the bed."
            )

    def take_equations(self, tendencies: Stencil) -> None:
        self.fields = {field.name: field for field in (self._water, self.u, self.v)}
        self.use(Parts(updates=(tendencies,)))
        self._choose_terms()
        self.describe()  # so that a forcing function that cannot be traced is refused now

    def use(self, parts: Parts) -> None:
        super().use(parts)
        self.step = dry_land.masked(self, self.step)

    def carry(self, tracer: Tracer, scalars: Mapping[str, Any]) -> None:
        self.fields[tracer.name], self._history[tracer.name] = self.domain[tracer.name], []
        self.scalars.update(scalars)
        self._method = self._method._replace(tracers=(*self._method.tracers, tracer))
        self.use(self.parts._replace(updates=(self._method.stencil(),), carried=(*self.parts.carried, tracer.name)))
        self.sets = self.count_sets()

    def add(self, tendencies: Callable[..., Any], scalars: Mapping[str, Any]) -> None:
        before = set(self.fields)
        super().add(tendencies, scalars)
        if (new := set(self.fields) - before) and {"u", "v"} & set((added := self.parts.rates[-1]).parameters):
            known = {name: each for name, each in self.scalars.items() if name in added.parameters}
            halos = self.domain.describe(added, **trial_keywords(known, self.times_for(added))).halos
            for name in sorted(name for name in new if any(halos.get(name, {}).values()) and self.domain.rank == 0):
                warn_once(
                    f"{added.name} seems to carry {name} by u and v, which are not the fluxes that move Inundation's "
                    f"water, so it will gather at shores or be lost. For a concentration use add_tracer({name!r}, ...)."
                )

    def _choose_terms(self) -> None:
        rough, spinning = (self.scalars.get(name) != 0 for name in ("manning", "coriolis"))
        if (method := self._method._replace(rough=rough, spinning=spinning)) != self._method:
            self._method, self._rate = method, rate_stencil(method, self.cfl_every)
            self.use(self.parts._replace(updates=(method.stencil(),)))

    def count_sets(self) -> dict[str, int]:
        return super().count_sets() | {"bed": stored_of(self.domain["bed"]).sets}

    def notice_sets(self) -> None:
        if self.scalars["sea_level"] != self.sea_level:
            raise InputError("sea_level cannot change. Set eta, or drive an edge.")
        self._choose_terms()
        super().notice_sets()

    def after_set(self) -> None:
        domain, level = self.domain, self.sea_level
        if not math.isfinite(domain.derived(flood_state.everything).sum()):
            raise InputError("The bed, eta, u or v holds NaN or infinity. Give every cell a value, land too.")
        self.require_finite_tracers()
        domain.apply(flood_state.settle, sea_level=level, dry_depth=self.scalars["dry_depth"])
        self._safe = (0.0, 0)
        if self.clock.steps == 0:
            self.outside.rain.find_soil(level)
            if self.polders and self.outside.rain.soaks:  # a polder is soil, even if it starts under water
                domain["has_soil"].set(domain.derived(flood_state.soil_with_polders))
        self.record_the_present()

    def starts(self) -> dict[str, Start]:
        return flood_state.starts(self.records, self.sea_level, self.scalars["dry_depth"])

    def name_for_tapes(self) -> None:
        super().name_for_tapes()
        catalogue = core_of(self.domain).catalogue
        catalogue.left_out_at_zero |= {"coriolis", "manning"}
        catalogue.formulas |= {
            each.__name__: stencil(functools.partial(each, sea_level=self.sea_level)) for each in (eta, h)
        }

    def _shown(self, name: str, values: Quantity) -> Quantity:
        limits = {"sea_level": self.sea_level, "dry_depth": self.scalars["dry_depth"]}
        if values is self.eta:
            return self.domain.derived(flood_state.shown_eta, **limits)
        if values is self.speed:
            return self.domain.derived(flood_state.shown_speed, **limits)
        is_of_water = name in ("eta", "u", "v") or self.is_of_water(name)
        return self.domain.derived(flood_state.shown, values=values, **limits) if is_of_water else values
