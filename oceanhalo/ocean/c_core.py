"""The inside of ShallowWater: its land, its stable step, and its watch for cells that run dry."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from oceanhalo.domain.catalogue import Start
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field, stored_of
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of, is_replaced
from oceanhalo.models.descriptions import OutputDescription
from oceanhalo.models.health import BlowUpError, fault_at, worst
from oceanhalo.notices import warn_once
from oceanhalo.ocean import c_state, c_tracers, drying, friction
from oceanhalo.ocean.c_grid import Equations
from oceanhalo.ocean.rain import RAINED
from oceanhalo.ocean.sea import NO_WATER, Sea, SeaCore
from oceanhalo.ocean.tracers import Tracer
from oceanhalo.stencils.scalars import PerStep
from oceanhalo.stencils.stencil import Stencil, stencil

_COURANT = 0.9
_STEPS_UNCHECKED = 100
"""How often `advance` looks for a dry cell. A Simulation looks sooner by itself, and so does not pay twice."""
_STEPS_UNMEASURED = 480
"""How often `advance` finds the stable limit anew, to tell a dry cell from too long a step."""
_LIMITING = ("gravity", "viscosity", "biharmonic", "coriolis", *friction.COEFFICIENTS)


class ShallowWaterCore(SeaCore):
    surface_names = ("eta", "bed", "sea_level")
    checked_by_stable_step = ("eta", "u", "v")
    built_in_rates = 1

    def __init__(
        self, model: Sea, domain: Domain, equations: Equations, sea_level: float, flat_bed: dict[str, float]
    ) -> None:
        super().__init__(model, equations.outside, sea_level)
        self._equations, self._rate, self._bed = equations, equations.rate_stencil(), flat_bed
        self.eta, walls = domain.field("eta", sea_level), self.outside.edges.walls
        self.u = domain.field("u", stagger="x", walls=walls("xy" if equations.no_slip else "x"))
        self.v = domain.field("v", stagger="y", walls=walls("xy" if equations.no_slip else "y"))
        self.h = domain.derived(c_state.h, **flat_bed)
        self.cell = functools.partial(c_state.cell, self.outside.edges)
        self._sound: drying.Sound | None = None
        """None until the first step from a state that was set."""
        self._checked_at, self._is_displacing = 0, False
        self._is_watched = True
        """False from when the benchmark steps with stale ghosts, whose numbers mean nothing."""

    def take_equations(self, tendencies: Stencil) -> None:
        """Rain from records needs the stepper's history, which is made only now."""
        super().take_equations(tendencies)
        if (rain := self.outside.rain).has_records:
            rain.weights, rain.history = self._weights, [field.name for field in self._history[RAINED]]
            self.outside.names += [*rain.weights, *rain.history]
            self.use(self.parts._replace(rates=(self._equations.stencil(),)))

    def output(self) -> OutputDescription:
        plain, statics = super().output(), () if self._bed else ("bed",)
        return plain._replace(derived={"h": self.h, **plain.derived}, statics=statics, shown=self._shown)

    def cell_volumes(self) -> Quantity:
        self.notice_sets()
        return self.domain.derived(c_state.volume, **self._bed)

    def cell_energies(self) -> Quantity:
        self.notice_sets()
        level, gravity = self.sea_level, self.scalars["gravity"]
        return self.domain.derived(c_state.energy, gravity=gravity, level=level, **self._bed)

    def wet_cells(self) -> Quantity:
        return self.domain.derived(c_state.is_wet, level=self.sea_level, **self._bed)

    def dry_out(self, cells: Field) -> None:
        self.eta.set(self.domain.derived(c_state.dried, cells=cells, **self._bed))

    def displace(self, sources: Sequence[Any]) -> None:
        self.notice_sets()
        self._require_water()
        self._is_displacing = True
        try:
            self.uplift(sources, lambda uplift: self.model.set(eta=self.domain.derived(c_state.lifted, uplift=uplift)))
        finally:
            self._is_displacing = False

    def lift(self, uplift: Field) -> None:
        """Lift the surface, by `set` only if a cell empties: after a `set` AB3 restarts and amplifies short waves."""
        if self._warn_of(self.domain.derived(c_state.emptied, uplift=uplift, **self._bed)):
            self.model.set(eta=self.domain.derived(c_state.lifted, uplift=uplift))
        else:
            self.domain.apply(c_state.lifted_state, uplift=uplift)

    def _warn_of(self, emptied: Quantity) -> bool:
        """Whether a displacement has emptied any cell, which `after_set` then turns to land."""
        if not emptied.max():
            return False
        place = worst(emptied)[1]
        if self.domain.rank == 0:
            warn_once(
                f"the displacement leaves cells with no water, as at {place}, and they are land from now on. "
                "Deepen them, or use Inundation, whose bed moves too."
            )
        return True

    def stable_step(self) -> float:
        self.notice_sets()
        if not math.isfinite(rate := self._measure_rate()):
            for fault in self.faults():
                raise InputError(fault_at(self.clock, *fault))
            raise InputError(
                f"At time {self.clock.time:g} the state is not finite. Check the forcing, or shorten the step."
            )
        return _COURANT / rate

    def _measure_rate(self) -> float:
        """1 / the longest stable step. Not finite unless the state is sound."""
        rate = self.now(self._rate, waves=self.scheme.wave_limit, decay=self.scheme.decay_limit).max()
        if math.isfinite(rate):
            self._sound = drying.Sound(self.clock.steps, self.clock.time, 1 / rate, self._limiting())
            self._checked_at = self.clock.steps
        return rate

    def _limiting(self) -> tuple[Any, ...]:
        maps = (stored_of(self.domain[name]).sets for name in self.outside.friction_maps)
        return (*map(self.scalars.get, _LIMITING), *maps)

    def advance(self, dt: float, steps: int) -> None:
        """A long call goes in parts, so that the stable limit is known to the end. That changes no bit."""
        self.notice_sets()
        self._is_watched &= not self.context.isolated
        if not (steps and self._is_watched):
            super().advance(dt, steps)
        elif steps <= _STEPS_UNMEASURED or not self._may_go_in_parts():
            self._take_watched_steps(dt, steps)
        else:
            self.require_forcing(self.clock.time + steps * dt)
            for done in range(0, steps, _STEPS_UNMEASURED):
                self._take_watched_steps(dt, min(_STEPS_UNMEASURED, steps - done))

    def _may_go_in_parts(self) -> bool:
        """Values for each step span the whole call, and a user's `apply` may act once for each call."""
        per_step = any(isinstance(each, PerStep) for each in self.scalars.values())
        return not (per_step or is_replaced(self.domain.apply, Domain.apply))

    def _take_watched_steps(self, dt: float, steps: int) -> None:
        sound = self._sound
        if (
            sound is None
            or sound.scalars != self._limiting()
            or self.clock.steps + steps - sound.steps > _STEPS_UNMEASURED
        ):
            self._measure_rate()
        if self._sound and dt > self._sound.longest:
            self._sound = self._sound._replace(longest=dt)
        super().advance(dt, steps)
        if self.clock.steps - self._checked_at >= _STEPS_UNCHECKED:
            self._require_water()

    def _require_water(self) -> None:
        """A run that blew up of too long a step is left to `stable_step` and to a Simulation to report."""
        if self._sound is None or self._sound.overstepped or self._checked_at == self.clock.steps:
            return
        for fault in self.faults():
            raise BlowUpError(fault_at(self.clock, *fault))

    def faults(self) -> list[tuple[Quantity, str]]:
        fallen = self.domain.derived(drying.fallen, **self._bed)
        if not (most := fallen.max()):
            self._checked_at = self.clock.steps
            return []
        sound = self._sound or drying.Sound(self.clock.steps, self.clock.time, math.inf, ())
        return [(fallen, sound.cause(self.clock.time, most))]

    def starts(self) -> dict[str, Start]:
        return c_state.starts(self.outside.edges, self.records, self.sea_level, self._bed)

    def carry(self, tracer: Tracer, scalars: Mapping[str, Any]) -> None:
        self.add(c_tracers.carrying(tracer, self.outside), scalars)

    def name_for_tapes(self) -> None:
        super().name_for_tapes()
        catalogue = core_of(self.domain).catalogue
        catalogue.hints["h"] = "ShallowWater starts from its surface and its bed. Name eta or bed."
        catalogue.formulas["h"] = _depth_by_name(self._bed, catalogue.refusals)
        catalogue.left_out_at_zero |= {"viscosity", "biharmonic"}
        catalogue.refusals["wet"] = "A gradient holds the coasts fixed."
        if self._bed and self._equations.land:
            catalogue.refusals["bed"] = "Its one number is also the height of the dry cells. Give the bed as a map."
        elif self._bed and {"max_depth", "max_momentum_flux"} & set(self.records):
            catalogue.refusals["bed"] = "Its one number is also in what was tracked before. Give the bed as a map."

    def _shown(self, name: str, values: Quantity) -> Quantity:
        if not self._equations.land or not (name in ("eta", "h", "u", "v") or self.is_of_water(name)):
            return values
        if values is self.speed:
            return self.domain.derived(c_state.shown_speed)
        if values is self.h:
            return self.domain.derived(c_state.shown_depth, **self._bed)
        return self.domain.derived(c_state.SHOWN[values.stagger], values=values)

    def count_sets(self) -> dict[str, int]:
        return super().count_sets() | ({} if self._bed else {"bed": stored_of(self.domain["bed"]).sets})

    def _change(self, **terms: Any) -> None:
        if (changed := self._equations._replace(**terms)) != self._equations:
            self._equations, self._rate = changed, changed.rate_stencil()
            self.use(self.parts._replace(rates=(changed.stencil(), *self.parts.rates[1:])))
            self.name_for_tapes()

    def notice_sets(self) -> None:
        if self.scalars.get("bed") != self._bed.get("bed") or self.scalars["sea_level"] != self.sea_level:
            raise InputError(
                "Neither a flat bed nor sea_level can change. Give the bed as a function, and set domain['bed']."
            )
        self._change(viscous=self.scalars["viscosity"] != 0, biharmonic=self.scalars["biharmonic"] != 0)
        sets = self.count_sets()
        if sets != self.sets and sets["eta"] == self.sets["eta"]:
            if sets.get("bed") == self.sets.get("bed"):
                self._require_water()  # or a cell that has just run dry would pass for land
            elif self._equations.land:  # land that sinks stays dry until eta is set there
                self.eta.set(self.domain.derived(c_state.masked_eta))
        super().notice_sets()

    def after_restore(self) -> None:
        if "wet" in self.domain:
            self._change(land=True)
        self._sound = None
        super().after_restore()

    def after_set(self) -> None:
        """Find the land, where the surface is the bed and nothing flows."""
        if self._is_displacing:
            self.measure_arrival_from_here()
            self._warn_of(self.domain.derived(drying.fallen, **self._bed))
        domain, bed, land = self.domain, self._bed, self._equations.land
        if not math.isfinite(domain.derived(c_state.everything, **bed).sum()):
            raise InputError("The bed, eta, u or v holds NaN or infinity. Give every cell a value, land too.")
        self.require_finite_tracers()
        if self.polders:
            self.polders.drain()
        wet = self.wet_cells()
        all_wet, any_wet = domain.reduce(wet.min, wet.max)
        if not any_wet:
            raise InputError(
                f"There is no water: the bed is nowhere below both eta and sea_level ({self.sea_level:g}). {NO_WATER}."
            )
        if land or not all_wet:
            (domain["wet"] if land else domain.field("wet", constant=True)).set(wet)
            self.eta.set(domain.derived(c_state.masked_eta, **bed))
            self.u.set(domain.derived(c_state.masked_u))
            self.v.set(domain.derived(c_state.masked_v))
            self._change(land=True)
            self.outside.inflows.require_in_water(domain["wet"])
        self._sound = None
        self.record_the_present()


def _depth_by_name(flat_bed: Mapping[str, float], refusals: dict[str, str]) -> Stencil:
    """For a stencil that takes `h`. A flat bed becomes a constant in it, which a tape cannot see."""

    def h(eta: Any) -> Any:
        refusals["bed"] = "Its one number is also in the h that a stencil has read. Give the bed as a map."
        return c_state.h(eta, **flat_bed)

    return stencil(h if flat_bed else c_state.h)
