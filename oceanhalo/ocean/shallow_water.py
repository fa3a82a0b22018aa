"""Shallow water with fixed coasts, for currents and long runs."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.models.descriptions import Needs, maps_among
from oceanhalo.models.model import builds_on_domain
from oceanhalo.models.steppers import STEPPERS
from oceanhalo.ocean import ground
from oceanhalo.ocean.c_core import ShallowWaterCore
from oceanhalo.ocean.c_grid import Equations
from oceanhalo.ocean.edges import EdgeChoices
from oceanhalo.ocean.inflows import Inflow
from oceanhalo.ocean.sea import Sea
from oceanhalo.ocean.surroundings import Surroundings, forcing_fields


class ShallowWater(Sea):
    """A model of shallow water with fixed coasts, for currents and long runs.

    It solves the nonlinear equations on a C-grid. The sea starts at rest; `set` takes `eta`, `u` and `v`. A wet cell
    that runs dry ends the run, so use `Inundation` where the shore moves. Every rank makes the same calls.

    Args:
        domain: A `Domain` whose grid has x and y, on a plane or a sphere.
        bed: The bed's elevation in metres, positive up. It is a number, an array, a function of x and y, a
            `Bathymetry`, or a list of maps in which the first that covers a place wins. At or above `sea_level` it is
            land.
        gravity: The acceleration of gravity, in m/s².
        coriolis: The Coriolis parameter f in 1/s, as a number or a function of y. By default it is the Earth's on a
            sphere. A plane with no `beta` has the Earth's under a `Cyclone`, or under any `wind` if it has a `crs`; any
            other has 0.
        beta: The growth of f for each metre of y, so that `f = coriolis + beta * y`. Only for a plane, with no function
            as `coriolis`.
        viscosity: The horizontal viscosity, in m²/s.
        biharmonic: The biharmonic viscosity, in m⁴/s.
        coasts: `"free-slip"` or `"no-slip"`, on land and on walls alike. No-slip needs one of the viscosities.
        sea_level: The level of the water at the start, and of the sea beyond open sides, in metres.
        drag: The bed's quadratic drag coefficient, as a number or whatever starts a field. The bed's stress over the
            density is `(linear_drag + drag * speed) * velocity`.
        linear_drag: The bed's linear drag in m/s, in the same forms.
        manning: Manning's roughness n in s/m^(1/3), as a number or whatever starts a field. It adds
            `gravity * n**2 / h**(1/3)` to `drag`.
        wind_stress: The wind's stress in Pa, as a pair along x and y. Each is a number, whatever starts a field, a
            function of time or of x, y and time, a `Series`, or a `Forcing` from `read_forcing`.
        pressure: The air pressure in Pa, absolute or as an anomaly, in any form that a component of `wind_stress`
            takes.
        reference_pressure: The air pressure in Pa under which the sea beyond the sides stands at `sea_level`. By
            default it is 101300, or 0 where `pressure` is an anomaly, or a cyclone's ambient pressure.
        density: The water's density, in kg/m³.
        edges: What lies beyond the sides: `"wall"`, `"open"`, `"sponge"`, a `Sponge` or a `Driven`. Give one for all
            sides, or a mapping from `"west"`, `"east"`, `"south"` and `"north"`, where a side that is left out is a
            wall.
        inflows: A list of `Inflow`, such as rivers.
        wind: The wind at 10 m, in place of `wind_stress`. It is a pair in m/s, a `Wind`, or a `Cyclone`, which gives
            the pressure too.
        rain: The rain in m/s, which falls on the water only. It takes the forms that `pressure` does, with a `Forcing`
            from `read_rain`.
        dikes: `"averaged"` gives each cell the mean of the bed's map. With `"kept"`, a dike that is thinner than a cell
            keeps its crest. That needs a map or a function as the bed.
        polders: `"flooded"` starts all ground below sea level under water. With `"dry"`, only what the sea reaches
            starts wet. A list of points `(x, y)` does the same, and says where the sea is.
        stepper: `"ab3"` (Adams-Bashforth) or `"rk3"` (Runge-Kutta).

    Attributes:
        eta: The field of the surface's elevation in metres, on the cells' centres. On land it is the bed.
        h: The depth of the water in metres, which is derived from `eta` and the bed.
        u: The field of the velocity along x in m/s, on the faces across x.
        v: The field of the velocity along y in m/s, on the faces across y.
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
        coriolis: float | Callable[..., Any] | None = None,
        beta: float = 0.0,
        viscosity: float = 0.0,
        biharmonic: float = 0.0,
        coasts: str = "free-slip",
        sea_level: float = 0.0,
        drag: Any = 0.0,
        linear_drag: Any = 0.0,
        manning: Any = 0.0,
        wind_stress: tuple[Any, Any] | None = None,
        pressure: Any = None,
        reference_pressure: float | None = None,
        density: float = 1025.0,
        edges: EdgeChoices = "wall",
        inflows: Sequence[Inflow] = (),
        wind: Any = None,
        rain: Any = None,
        dikes: str = "averaged",
        polders: str | Sequence[Sequence[float]] = "flooded",
        stepper: str = "ab3",
    ) -> None:
        if list(domain.grid.axes) != ["x", "y"]:
            raise InputError("ShallowWater needs a grid of x and y. For a channel, give y one periodic cell.")
        one_of("The stepper for waves", stepper, ("ab3", "rk3"))
        no_slip = one_of("coasts", coasts, ("free-slip", "no-slip")) == "no-slip"
        level = finite_number("sea_level", sea_level)
        scalars = {"gravity": positive_number("gravity", gravity), "sea_level": level}
        scalars["viscosity"] = positive_number("viscosity", viscosity, or_zero=True)
        scalars["biharmonic"] = positive_number("biharmonic", biharmonic, or_zero=True)
        if no_slip and not (viscosity or biharmonic):
            raise InputError('No-slip coasts act through viscosity. Give one, or use coasts="free-slip".')
        forcing: dict[str, Any] = {"wind_stress": wind_stress, "pressure": pressure, "inflows": inflows}
        forcing |= {"wind": wind, "rain": rain, "drag": drag, "linear_drag": linear_drag, "manning": manning}
        core_of(domain).storage.require_room(needs(bed=bed, stepper=stepper, **forcing).arrays)
        flat_bed = _flat_or_field(domain, ground.bed_of(domain, bed, level, dikes))
        outside = Surroundings(
            domain, coriolis=coriolis, beta=beta, stagger="y", edges=edges, density=density,
            reference_pressure=reference_pressure, **forcing,
        )  # fmt: skip
        equations = Equations(outside, False, viscosity > 0, biharmonic > 0, no_slip)
        self._oh_core = core = ShallowWaterCore(self, domain, equations, level, flat_bed)
        self.eta, self.u, self.v, self.h = core.eta, core.u, core.v, core.h
        super().__init__(domain, equations.stencil(), stepper=stepper, scalars=scalars | flat_bed | outside.scalars)
        core.after_set()
        core.sets = core.count_sets()
        core.name_for_tapes()
        ground.start(core, polders, bed, dikes)
        outside.edges.attach(core)


def needs(*, bed: Any, stepper: str, manning: Any = 0, **options: Any) -> Needs:
    constant = [*maps_among(bed=bed, manning=manning), *forcing_fields(**options)]
    return Needs(["eta", "u", "v"], STEPPERS[stepper].kept, constant, ["wet"] * ("bed" in constant))


def _flat_or_field(domain: Domain, bed: Any) -> dict[str, float]:
    """A number is passed as a scalar, which spares the kernel a field to read."""
    if isinstance(bed, numbers.Real):
        return {"bed": finite_number("bed", bed)}
    domain.field("bed", bed, constant=True)
    return {}
