"""Shallow water with fixed coasts, for currents and long runs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oceanhalo.domain.context import in_turn
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, finite_number, one_of, positive_number, whole_number
from oceanhalo.models.blow_up import BlowUpError, fault_at, worst
from oceanhalo.models.model import builds_on_domain
from oceanhalo.notices import warn_once
from oceanhalo.ocean import drying
from oceanhalo.ocean.c_grid import Equations, kinetic, open_face
from oceanhalo.ocean.edges import EdgeChoices
from oceanhalo.ocean.inflows import Inflow
from oceanhalo.ocean.sea import NO_WATER, Given, Sea, scalar_or_field
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.scalars import PerStep
from oceanhalo.stencils.staggered import average, spacing

_COURANT = 0.9
_STEPS_UNCHECKED = 100
"""After these `advance` looks for a dry cell. A Simulation looks sooner by itself, and so does not pay twice."""
_STEPS_UNMEASURED = 480
"""After these it finds the stable limit anew, to tell a dry cell from too long a step."""
_LIMITING = ("gravity", "viscosity", "biharmonic", "drag", "linear_drag", "coriolis")


class ShallowWater(Sea):
    """The surface `eta` and the depth `h` on centres, and the velocities `u` and `v` on faces.

    bed          its elevation, as a field starts. At or above `sea_level` is land, and coasts do not move.
    coriolis     f at y = 0, which grows by `beta` for each metre of y; or a function of y. On a sphere, the Earth's.
    viscosity    in m2/s; `biharmonic` is in m4/s
    coasts       "free-slip" or "no-slip", on land and on walls alike
    drag         the bed's stress over density is (linear_drag + drag * speed) * velocity
    wind_stress  a pair in pascals. Each, like `pressure`, is as a field starts, a function of time too, or a Forcing.
    edges        "wall", "open", a Sponge or a Driven; for all sides, or by "west", "east", "south" and "north"

    Beyond the sides the sea stands at sea level where the air has `reference_pressure`. By default that is 101300 Pa,
    or 0 where `pressure` is an anomaly.
    """

    _surface_names = ("eta", "bed", "sea_level")
    _shown_by_step = ("eta", "u", "v")
    _built_in_rates = 1
    _sound: drying.Sound | None = None
    """None until the first step from a state that was set."""
    _checked_at = 0
    _is_watched = True
    """False from when the benchmark steps with stale ghosts, whose numbers mean nothing."""

    @builds_on_domain
    def __init__(
        self,
        domain: Domain,
        *,
        bed: Any,
        gravity: float = 9.81,
        coriolis: float | Callable[..., Any] | None = None,
        beta: float = 0.0,
        viscosity: float = 0.0,
        biharmonic: float = 0.0,
        coasts: str = "free-slip",
        sea_level: float = 0.0,
        drag: float = 0.0,
        linear_drag: float = 0.0,
        wind_stress: tuple[Any, Any] | None = None,
        pressure: Any = None,
        reference_pressure: float | None = None,
        density: float = 1025.0,
        edges: EdgeChoices = "wall",
        inflows: Sequence[Inflow] = (),
        stepper: str = "ab3",
    ) -> None:
        if list(domain.grid.axes) != ["x", "y"]:
            raise InputError("ShallowWater needs a grid of x and y. For a channel, give y one periodic cell.")
        one_of("The stepper for waves", stepper, ("ab3", "rk3"))
        no_slip = one_of("coasts", coasts, ("free-slip", "no-slip")) == "no-slip"
        self._sea_level = finite_number("sea_level", sea_level)
        scalars = {"gravity": positive_number("gravity", gravity), "sea_level": self._sea_level}
        scalars["viscosity"] = positive_number("viscosity", viscosity, or_zero=True)
        scalars["biharmonic"] = positive_number("biharmonic", biharmonic, or_zero=True)
        if no_slip and not (viscosity or biharmonic):
            raise InputError('No-slip coasts act through viscosity. Give one, or use coasts="free-slip".')
        domain._context.storage.require_room(12 if stepper == "ab3" else 9)
        self._bed = scalar_or_field(domain, "bed", bed)
        weather = {"wind_stress": wind_stress, "pressure": pressure, "density": density}
        self._outside = outside = Surroundings(
            domain, coriolis=coriolis, beta=beta, stagger="y", edges=edges, inflows=inflows,
            drag=drag, linear_drag=linear_drag, reference_pressure=reference_pressure, **weather,
        )  # fmt: skip
        self.eta = domain.field("eta", sea_level)
        self.u = domain.field("u", stagger="x", walls=outside.edges.walls("xy" if no_slip else "x"))
        self.v = domain.field("v", stagger="y", walls=outside.edges.walls("xy" if no_slip else "y"))
        self.h = domain.derived(h, **self._bed)
        self._derived, self._windows = {"h": self.h}, outside.weather.windows
        self._statics = () if self._bed else ("bed",)
        self._equations = Equations(outside, False, viscosity > 0, biharmonic > 0, no_slip)
        self._rate = self._equations.rate_stencil()
        super().__init__(
            domain, self._equations.stencil(), stepper=stepper, scalars=scalars | self._bed | outside.scalars
        )
        self._after_set()
        self._sets = self._count_sets()

    def _cell_volumes(self) -> Quantity:
        self._notice_sets()
        return self.domain.derived(_volume, **self._bed)

    def _cell_energies(self) -> Quantity:
        self._notice_sets()
        level, gravity = self._sea_level, self.scalars["gravity"]
        return self.domain.derived(_energy, gravity=gravity, level=level, **self._bed)

    @in_turn
    def displace(self, *sources: Any) -> None:
        """Lift the surface at once by the sum of these: faults, grids, or values as a field starts."""
        self._notice_sets()
        self._require_water()
        self._uplift(sources, lambda uplift: self.eta.set(self.domain.derived(_lifted, uplift=uplift)))
        self._measure_arrival_from_here()
        if (emptied := self.domain.derived(drying.fallen, **self._bed)).max():
            place = worst(emptied)[1]
            if self.domain.rank == 0:
                warn_once(
                    f"the displacement leaves cells with no water, as at {place}, and they are land from now on. "
                    "Deepen them, or use Inundation, whose bed moves too."
                )
        self._notice_sets()

    @in_turn
    def stable_step(self) -> float:
        self._notice_sets()
        if not math.isfinite(rate := self._measure_rate()):
            for fault in self._faults():
                raise InputError(fault_at(self, *fault))
            raise InputError(f"At time {self.time:g} the state is not finite. Check the forcing, or shorten the step.")
        return _COURANT / rate

    def _measure_rate(self) -> float:
        """1 / the longest stable step. Not finite unless the state is sound."""
        rate = self._now(self._rate, waves=self._scheme.wave_limit, decay=self._scheme.decay_limit).max()
        if math.isfinite(rate):
            self._sound, self._checked_at = drying.Sound(self.steps, self.time, 1 / rate, self._limiting()), self.steps
        return rate

    def _limiting(self) -> tuple[Any, ...]:
        return tuple(map(self.scalars.get, _LIMITING))

    @in_turn
    def advance(self, dt: float, steps: int = 1) -> None:
        """A long call goes in parts, so that the stable limit is known to the end. That changes no bit."""
        dt, steps = positive_number("dt", dt), whole_number("steps", steps, least=0)
        self._notice_sets()
        self._is_watched &= not self.domain._context.isolated
        if not (steps and self._is_watched):
            super().advance(dt, steps)
        elif steps <= _STEPS_UNMEASURED or any(isinstance(each, PerStep) for each in self.scalars.values()):
            self._take_watched_steps(dt, steps)
        else:
            self._require_forcing(self.time + steps * dt)
            for done in range(0, steps, _STEPS_UNMEASURED):
                self._take_watched_steps(dt, min(_STEPS_UNMEASURED, steps - done))

    def _take_watched_steps(self, dt: float, steps: int) -> None:
        sound = self._sound
        if sound is None or sound.scalars != self._limiting() or self.steps + steps - sound.steps > _STEPS_UNMEASURED:
            self._measure_rate()
        if self._sound and dt > self._sound.longest:
            self._sound = self._sound._replace(longest=dt)
        super().advance(dt, steps)
        if self.steps - self._checked_at >= _STEPS_UNCHECKED:
            self._require_water()

    def _require_water(self) -> None:
        """A run that blew up of too long a step is left to `stable_step` and to a Simulation to report."""
        if self._sound is None or self._sound.overstepped or self._checked_at == self.steps:
            return
        for fault in self._faults():
            raise BlowUpError(fault_at(self, *fault))

    def _faults(self) -> list[tuple[Quantity, str]]:
        fallen = self.domain.derived(drying.fallen, **self._bed)
        if not (most := fallen.max()):
            self._checked_at = self.steps
            return []
        sound = self._sound or drying.Sound(self.steps, self.time, math.inf, ())
        return [(fallen, sound.cause(self.time, most))]

    def _surface(self, given: Given) -> tuple[Any, Any]:
        return given["eta"], given["eta"] - given["bed"]

    def _shown(self, name: str, values: Quantity) -> Quantity:
        if not self._equations.land or name not in ("eta", "h", "u", "v"):
            return values
        if values is self.h:
            return self.domain.derived(_shown_depth, **self._bed)
        return self.domain.derived(_SHOWN[values.stagger], values=values)

    def _count_sets(self) -> dict[str, int]:
        return super()._count_sets() | ({} if self._bed else {"bed": self.domain["bed"]._sets})

    def _change(self, **terms: Any) -> None:
        if (changed := self._equations._replace(**terms)) != self._equations:
            self._equations, self._rate = changed, changed.rate_stencil()
            self._use(self._parts._replace(rates=(changed.stencil(), *self._parts.rates[1:])))

    def _notice_sets(self) -> None:
        if self.scalars.get("bed") != self._bed.get("bed") or self.scalars["sea_level"] != self._sea_level:
            raise InputError(
                "Neither a flat bed nor sea_level can change. Give the bed as a function, and set domain['bed']."
            )
        self._change(viscous=self.scalars["viscosity"] != 0, biharmonic=self.scalars["biharmonic"] != 0)
        sets = self._count_sets()
        if sets != self._sets and sets["eta"] == self._sets["eta"]:
            if sets.get("bed") == self._sets.get("bed"):
                self._require_water()  # or a cell that has just run dry would pass for land
            elif self._equations.land:
                self.eta.set(self.domain.derived(_masked_eta))  # land that sinks stays dry until eta is set there
        super()._notice_sets()

    def _restore(self, clock: Any) -> None:
        if "wet" in self.domain:
            self._change(land=True)
        self._sound = None
        super()._restore(clock)

    def _after_set(self) -> None:
        """Find the land, where the surface is the bed and nothing flows."""
        domain, bed, land = self.domain, self._bed, self._equations.land
        if not math.isfinite(domain.derived(_everything, **bed).sum()):
            raise InputError("The bed, eta, u or v holds NaN or infinity. Give every cell a value, land too.")
        wet = domain.derived(_wet, level=self._sea_level, **bed)
        all_wet, any_wet = domain.reduce(wet.min, wet.max)
        if not any_wet:
            raise InputError(
                f"There is no water: the bed is nowhere below both eta and sea_level ({self._sea_level:g}). {NO_WATER}."
            )
        if land or not all_wet:
            (domain["wet"] if land else domain.field("wet", constant=True)).set(wet)
            for field, masked in ((self.eta, _masked_eta), (self.u, _masked_u), (self.v, _masked_v)):
                field.set(domain.derived(masked, **(bed if field is self.eta else {})))
            self._change(land=True)
            if self._outside.inflows.names and domain.derived(_inflow_on_land).max():
                raise InputError("An inflow lies on land, where ShallowWater has no water. Move it into the sea.")
        self._sound = None
        self._record_the_present()


def h(eta: Any, bed: Any) -> Any:
    return eta - bed


def _shown_depth(eta: Any, bed: Any, wet: Any) -> Any:
    return where(wet, eta - bed, math.nan)


def _masked(stagger: str) -> Callable[..., Any]:
    """A face on a coast keeps its zero."""
    return lambda values, wet: where(wet + wet.at(**dict.fromkeys(stagger, -1)), values, math.nan).located(stagger)


_SHOWN = {stagger: _masked(stagger) for stagger in ("", "x", "y")}


def _lifted(eta: Any, uplift: Any, wet: Any = 1) -> Any:
    return eta + wet * uplift


def _wet(eta: Any, bed: Any, level: Any) -> Any:
    return (bed < level) & (eta > bed)


def _inflow_on_land(inflow_cells: Any, wet: Any) -> Any:
    return inflow_cells * (1 - wet)


def _everything(eta: Any, u: Any, v: Any, bed: Any) -> Any:
    return eta + bed + average(u, "x") + average(v, "y")


def _masked_eta(eta: Any, bed: Any, wet: Any) -> Any:
    return where(wet, eta, bed)


def _masked_u(u: Any, wet: Any) -> Any:
    return where(open_face(wet, "x"), u, 0)


def _masked_v(v: Any, wet: Any) -> Any:
    return where(open_face(wet, "y"), v, 0)


def _volume(eta: Any, bed: Any, dx: Any, dy: Any) -> Any:
    return (eta - bed) * dx * dy


def _energy(eta: Any, u: Any, v: Any, bed: Any, gravity: Any, level: Any, wet: Any = 1) -> Any:
    return ((eta - bed) * kinetic(u, v) + wet * gravity / 2 * (eta - level) ** 2) * spacing("x") * spacing("y")
