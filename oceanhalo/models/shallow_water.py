"""The nonlinear shallow-water equations on a C-grid, in Sadourny's energy-conserving form."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.models.model import Model, builds_on_domain
from oceanhalo.stencils.functions import maximum, sqrt, where
from oceanhalo.stencils.staggered import average, derivative, spacing

_COURANT = 0.9
_ATTRIBUTES = {
    "eta": {"units": "m", "long_name": "surface elevation"},
    "h": {"units": "m", "long_name": "water depth"},
    "bed": {"units": "m", "long_name": "bed elevation"},
    "u": {"units": "m s-1", "long_name": "velocity along x"},
    "v": {"units": "m s-1", "long_name": "velocity along y"},
    "volume": {"units": "m3", "long_name": "volume of water"},
    "energy": {"units": "m5 s-2", "long_name": "energy over density"},
}


class _Terms(NamedTuple):
    """What the kernel leaves out when it is not needed."""

    land: bool
    viscous: bool
    no_slip: bool


class ShallowWater(Model):
    """The surface `eta` on centres, and the velocities `u` and `v` on faces.

    bed        its elevation, as a field starts. At or above `sea_level` is land, and coasts do not move.
    coriolis   f at y = 0, which grows by `beta` for each metre of y; or a function of y
    coasts     "free-slip" or "no-slip", on land and on walls alike
    """

    _attributes = _ATTRIBUTES

    @builds_on_domain
    def __init__(
        self,
        domain: Domain,
        *,
        bed: Any,
        gravity: float = 9.81,
        coriolis: float | Callable[..., Any] = 0.0,
        beta: float = 0.0,
        viscosity: float = 0.0,
        coasts: str = "free-slip",
        sea_level: float = 0.0,
        stepper: str = "ab3",
    ) -> None:
        if list(domain.grid.axes) != ["x", "y"]:
            raise InputError("ShallowWater needs a grid of x and y. For a channel, give y one periodic cell.")
        one_of("The stepper for waves", stepper, ("ab3", "rk3"))
        no_slip = one_of("coasts", coasts, ("free-slip", "no-slip")) == "no-slip"
        scalars = {"gravity": positive_number("gravity", gravity)}
        scalars["viscosity"] = positive_number("viscosity", viscosity, or_zero=True)
        if no_slip and not viscosity:
            raise InputError('No-slip coasts act through viscosity. Give one, or use coasts="free-slip".')
        self._sea_level = finite_number("sea_level", sea_level)
        domain._context.storage.require_room(12 if stepper == "ab3" else 9)
        self._bed = _scalar_or_field(domain, "bed", bed)
        scalars |= self._bed | _coriolis(domain, coriolis, finite_number("beta", beta))
        self.eta = domain.field("eta", sea_level)
        self.u = domain.field("u", stagger="x", walls=_walls(domain, "xy" if no_slip else "x"))
        self.v = domain.field("v", stagger="y", walls=_walls(domain, "xy" if no_slip else "y"))
        self.h = domain.derived(_named("h", lambda eta, bed: eta - bed), **self._bed)
        """The depth of the water."""
        self._derived = {"h": self.h}
        self._terms = _Terms(land=False, viscous=viscosity > 0, no_slip=no_slip)
        super().__init__(domain, _tendencies(self._terms), stepper=stepper, scalars=scalars)
        self._after_set()
        self._sets = self._count_sets()

    def volume(self) -> float:
        """Of all the water, in cubic metres."""
        self._notice_sets()
        return self.domain.derived(_volume, **self._bed).sum()

    def energy(self) -> float:
        """Kinetic, and potential above sea level, for a density of 1."""
        level, gravity = self._sea_level, self.scalars["gravity"]
        return self.domain.derived(_energy, gravity=gravity, level=level, **self._bed).sum()

    def budgets(self) -> dict[str, float]:
        return {"volume": self.volume(), "energy": self.energy()}

    def _shown(self, name: str, values: Quantity) -> Quantity:
        if not self._terms.land or name not in ("eta", "h", "u", "v"):
            return values
        if name == "h":
            return self.domain.derived(lambda eta, bed, wet: where(wet, eta - bed, math.nan), **self._bed)
        # A face on a coast keeps its zero.
        behind = dict.fromkeys(values.stagger, -1)
        return self.domain.derived(
            lambda values, wet: where(wet + wet.at(**behind), values, math.nan).located("".join(behind)), values=values
        )

    def stable_step(self) -> float:
        self._notice_sets()
        wanted = {
            name: self.scalars[name] for name in ("gravity", "viscosity", "bed", "coriolis") if name in self.scalars
        }
        wanted = {name: value(self.time) if callable(value) else value for name, value in wanted.items()}
        limits = {"waves": self._scheme.wave_limit, "decay": self._scheme.decay_limit}
        rate = self.domain.derived(_rate, **wanted, **limits).max()
        if not math.isfinite(rate):
            raise InputError(
                f"At time {self.time:g} the state is not finite, or the water has run dry, which ShallowWater "
                "cannot follow. Use a shorter step, or deepen the shallowest cells."
            )
        return _COURANT / rate

    def _count_sets(self) -> dict[str, int]:
        return super()._count_sets() | ({} if self._bed else {"bed": self.domain["bed"]._sets})

    def _notice_sets(self) -> None:
        if self.scalars.get("bed") != self._bed.get("bed"):
            raise InputError("A flat bed cannot change. Give the bed as a function, and change domain['bed'] by set.")
        if self._terms.viscous != (self.scalars["viscosity"] != 0):
            self._terms = self._terms._replace(viscous=not self._terms.viscous)
            self._use(_tendencies(self._terms))
        sets = self._count_sets()
        if self._terms.land and sets.get("bed") != self._sets.get("bed") and sets["eta"] == self._sets["eta"]:
            self.eta.set(self.domain.derived(_masked_eta))  # land that sinks stays dry until eta is set there
        super()._notice_sets()

    def _after_set(self) -> None:
        """Find the land, where the surface is the bed and nothing flows."""
        domain, bed = self.domain, self._bed
        if not math.isfinite(domain.derived(_everything, **bed).sum()):
            raise InputError("The bed, eta, u or v holds NaN or infinity. Give every cell a value, land too.")
        wet = domain.derived(_wet, level=self._sea_level, **bed)
        if wet.max() == 0:
            raise InputError(
                f"There is no water: the bed is nowhere below both eta and sea_level ({self._sea_level:g}). "
                "The bed is an elevation, positive up, so 4000 m of depth is bed=-4000."
            )
        if self._terms.land or wet.min() == 0:
            (domain["wet"] if self._terms.land else domain.field("wet", constant=True)).set(wet)
            for field, masked in ((self.eta, _masked_eta), (self.u, _masked_u), (self.v, _masked_v)):
                field.set(domain.derived(masked, **(bed if field is self.eta else {})))
            if not self._terms.land:
                self._terms = self._terms._replace(land=True)
                self._use(_tendencies(self._terms))


def _tendencies(terms: _Terms) -> Callable[..., Any]:
    def shallow_water(
        eta: Any, u: Any, v: Any, bed: Any, gravity: Any, coriolis: Any, viscosity: Any, wet: Any = None
    ) -> dict[str, Any]:
        h = eta - bed
        flux_x, flux_y = average(h, "x") * u, average(h, "y") * v
        vorticity, spin = derivative(v, "x") - derivative(u, "y"), coriolis
        h_corner, shear = average(average(h, "x"), "y"), vorticity
        if terms.land:
            # A corner on a coast is partly wet. Its circulation is then all in the wet part, or with free slip none.
            share = average(average(wet, "x"), "y")
            open_water = (_open(wet, "x") * _open(wet, "x").at(y=-1)).located("xy") > 0
            vorticity = vorticity if terms.no_slip else where(open_water, vorticity, 0)
            shear = vorticity / where(share > 0, share, 1) if terms.no_slip else vorticity
            spin, h_corner = coriolis * share, where(share > 0, h_corner, 1)
        potential_vorticity = (spin + vorticity) / h_corner
        bernoulli = gravity * eta + _kinetic(u, v)
        if terms.viscous:
            bernoulli = bernoulli - viscosity * (derivative(u, "x") + derivative(v, "y"))
        du = average(potential_vorticity * average(flux_y, "x"), "y") - derivative(bernoulli, "x")
        dv = -average(potential_vorticity * average(flux_x, "y"), "x") - derivative(bernoulli, "y")
        if terms.viscous:
            du, dv = du - viscosity * derivative(shear, "y"), dv + viscosity * derivative(shear, "x")
        if terms.land:
            du, dv = du * _open(wet, "x"), dv * _open(wet, "y")
        return {"eta": -(derivative(flux_x, "x") + derivative(flux_y, "y")), "u": du, "v": dv}

    return shallow_water


def _open(wet: Any, axis: str) -> Any:
    """1 on a face with water on both sides."""
    return (wet * wet.at(**{axis: -1})).located(axis)


def _kinetic(u: Any, v: Any) -> Any:
    return 0.5 * (average(u * u, "x") + average(v * v, "y"))


def _wet(eta: Any, bed: Any, level: Any) -> Any:
    return (bed < level) & (eta > bed)


def _everything(eta: Any, u: Any, v: Any, bed: Any) -> Any:
    return eta + bed + average(u, "x") + average(v, "y")


def _masked_eta(eta: Any, bed: Any, wet: Any) -> Any:
    return where(wet, eta, bed)


def _masked_u(u: Any, wet: Any) -> Any:
    return where(_open(wet, "x"), u, 0)


def _masked_v(v: Any, wet: Any) -> Any:
    return where(_open(wet, "y"), v, 0)


def _volume(eta: Any, bed: Any, dx: Any, dy: Any) -> Any:
    return (eta - bed) * dx * dy


def _energy(eta: Any, u: Any, v: Any, bed: Any, gravity: Any, level: Any, wet: Any = 1) -> Any:
    return ((eta - bed) * _kinetic(u, v) + wet * gravity / 2 * (eta - level) ** 2) * spacing("x") * spacing("y")


def _rate(
    eta: Any, u: Any, v: Any, bed: Any, gravity: Any, coriolis: Any, viscosity: Any, waves: Any, decay: Any
) -> Any:
    """1 / the longest stable step, from the fastest wave and the fastest decay that the grid can hold."""
    dx, dy = spacing("x"), spacing("y")
    fineness = 4 / dx**2 + 4 / dy**2
    drift = maximum(abs(u), abs(u.at(x=1))) / dx + maximum(abs(v), abs(v.at(y=1))) / dy
    frequency = maximum(sqrt(gravity * (eta - bed) * fineness), abs(coriolis)) + drift
    return (frequency / waves + viscosity * fineness / decay).located("")


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = name
    return function


def _scalar_or_field(domain: Domain, name: str, values: Any) -> dict[str, float]:
    """A number is passed as a scalar, which spares the kernel a field to read."""
    if isinstance(values, numbers.Real):
        return {name: finite_number(name, values)}
    domain.field(name, values, constant=True)
    return {}


def _coriolis(domain: Domain, coriolis: Any, beta: float) -> dict[str, float]:
    if callable(coriolis) and beta:
        raise InputError("Give coriolis as a function of y, or as a number with beta, not both.")
    if not callable(coriolis):
        f0 = finite_number("coriolis", coriolis)
        if not beta:
            return {"coriolis": f0}
    domain.field("coriolis", coriolis if callable(coriolis) else lambda y: f0 + beta * y, along="y", stagger="y")
    return {}


def _walls(domain: Domain, axes: str) -> dict[str, str]:
    return {name: "no-flow" for name in axes if not domain.grid.axes[name].periodic}
