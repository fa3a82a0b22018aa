"""The nonlinear shallow-water equations on a C-grid, in Sadourny's energy-conserving form."""

from typing import Any, NamedTuple

from oceanhalo.ocean import c_sides, drying
from oceanhalo.ocean.friction import cube_root
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.inflows import RISE
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.stencils.functions import maximum, sqrt, where
from oceanhalo.stencils.staggered import average, by_latitude, curl, derivative, divergence, spacing
from oceanhalo.stencils.stencil import Stencil, taking

_COMING_FROUDE = 0.25
"""The stable step allows for the friction of a current of this share of the waves' speed. In the shallows friction
limits the step, and from rest it would grow unseen until the step is next chosen."""
_THINNEST = 1e-6
"""Manning's law takes no depth as less than this many metres, so that it is finite on land."""


class Equations(NamedTuple):
    """The kernel leaves out the terms that are not needed."""

    outside: Surroundings
    land: bool
    viscous: bool
    biharmonic: bool
    no_slip: bool

    def stencil(self) -> Stencil:
        names = ["eta", "u", "v", "bed", "gravity", "sea_level", "viscosity", "biharmonic", *["wet"] * self.land]
        return taking([*names, *self.outside.names], self._tendencies, "shallow_water")

    def rate_stencil(self) -> Stencil:
        """1 / the longest stable step."""
        names = self.stencil().parameters
        forcing = {*self.outside.weather.names, *self.outside.inflows.names, *self.outside.edges.scalars}
        forcing.update(self.outside.edges.reloaded, self.outside.rain.weights, self.outside.rain.history)
        return taking([*(name for name in names if name not in forcing), "waves", "decay"], self._rate, "rate")

    def _tendencies(self, **given: Any) -> dict[str, Any]:
        eta, u, v, gravity, wet = given["eta"], given["u"], given["v"], given["gravity"], given.get("wet")
        h = eta - given["bed"]
        dry = (h * wet if self.land else h) < 0
        flux_x, flux_y = average(h, "x") * u, average(h, "y") * v
        spin, h_corner = given["coriolis"], average(average(h, "x"), "y")
        if self.land:
            spin, h_corner = spin * _wet_share(wet), where(_wet_share(wet) > 0, h_corner, 1)
        potential_vorticity = (spin + self._vorticity(u, v, wet)) / h_corner
        bernoulli = gravity * eta + kinetic(u, v)
        if (pressure := self.outside.weather.value(given, "pressure")) is not None:
            bernoulli = bernoulli + pressure
        bernoulli = drying.marked_head(dry, bernoulli)
        turned = by_latitude(average(potential_vorticity * average(by_latitude(flux_y, "cos"), "x"), "y"), "1/cos")
        rates = {
            "eta": -divergence(flux_x, flux_y),
            "u": turned - derivative(bernoulli, "x"),
            "v": -average(potential_vorticity * average(flux_x, "y"), "x") - derivative(bernoulli, "y"),
        }
        for terms in (self._friction(given), self._stresses(given, h), c_sides.terms(self.outside, given, h)):
            for name, term in terms:
                rates[name] = rates[name] + term
        if self.outside.inflows.names:
            rates["eta"] = rates["eta"] + given[RISE]
        if (rain := self.outside.rain.rise(given)) is not None:
            rates["eta"] = rates["eta"] + rain
            rates |= self.outside.rain.tendencies(given, self._let_in(given, h, flux_x, flux_y))
        if self.land:
            rates |= {"u": rates["u"] * open_face(wet, "x"), "v": rates["v"] * open_face(wet, "y")}
        return rates | {"eta": drying.marked_rise(dry, rates["eta"])}

    def _let_in(self, given: Given, h: Any, *fluxes: Any) -> list[Any]:
        """The rates at which the sponges and the open sides raise a cell."""
        gains = [term for name, term in c_sides.terms(self.outside, given, h) if name == "eta"]
        sides = [self.outside.edges.inward(given, axis) for axis in "xy"]
        if any(inward is not None for inward in sides):
            across = (flux * (0 if inward is None else abs(inward)) for flux, inward in zip(fluxes, sides, strict=True))
            gains.append(-divergence(*across))
        return gains

    def _vorticity(self, u: Any, v: Any, wet: Any) -> Any:
        """A corner on a coast is partly wet. Its circulation is then all in the wet part, or with free slip none."""
        if not self.land or self.no_slip:
            return curl(u, v)
        return where((open_face(wet, "x") * open_face(wet, "x").at(y=-1)).located("xy") > 0, curl(u, v), 0)

    def _laplacian(self, u: Any, v: Any, wet: Any) -> tuple[Any, Any]:
        spread, shear = divergence(u, v), self._vorticity(u, v, wet)
        if self.land and self.no_slip:
            shear = shear / where(_wet_share(wet) > 0, _wet_share(wet), 1)
        return derivative(spread, "x") - derivative(shear, "y"), derivative(spread, "y") + derivative(shear, "x")

    def _friction(self, given: Given) -> list[tuple[str, Any]]:
        wet, terms = given.get("wet"), []
        du, dv = self._laplacian(given["u"], given["v"], wet)
        if self.viscous:
            terms += [("u", given["viscosity"] * du), ("v", given["viscosity"] * dv)]
        if self.biharmonic:
            du, dv = (du * open_face(wet, "x"), dv * open_face(wet, "y")) if self.land else (du, dv)
            terms += [
                (name, -given["biharmonic"] * d) for name, d in zip("uv", self._laplacian(du, dv, wet), strict=True)
            ]
        return terms

    def _stresses(self, given: Given, h: Any) -> list[tuple[str, Any]]:
        """The accelerations by the stresses of the wind and the bed."""
        terms, grip = [], _grip(given, _speed(given))
        for name, axis in (("u", "x"), ("v", "y")):
            wind, depth = self.outside.weather.value(given, f"wind_{axis}"), average(h, axis)
            stresses = [] if wind is None else [average(wind, axis)]
            stresses += [] if grip is None else [-average(grip, axis) * given[name]]
            if stresses:
                terms.append(
                    (name, sum(stresses[1:], stresses[0]) / (where(depth > 0, depth, 1) if self.land else depth))
                )
        return terms

    def _rate(self, **given: Any) -> Any:
        """1 / the longest stable step, from the fastest wave and the fastest decay that the grid can hold."""
        u, v, h, dx, dy = given["u"], given["v"], given["eta"] - given["bed"], spacing("x"), spacing("y")
        fineness = 4 / dx**2 + 4 / dy**2
        drift = maximum(abs(u), abs(u.at(x=1))) / dx + maximum(abs(v), abs(v.at(y=1))) / dy
        frequency = maximum(sqrt(given["gravity"] * h * fineness), abs(given["coriolis"])) + drift
        decay = (given["viscosity"] + given["biharmonic"] * fineness) * fineness
        speed = _speed(given)
        if "manning" in given or "drag" in self.outside.friction_maps:  # one number as drag keeps its released steps
            speed = maximum(speed, _COMING_FROUDE * sqrt(given["gravity"] * h))
        if (grip := _grip(given, speed)) is not None:
            decay = decay + where(h > 0, 2 * grip / h, 0)
        if (sponge := c_sides.sponge(self.outside.edges, given)) is not None:
            decay = decay + sponge
        rate = frequency / given["waves"] + decay / given["decay"]
        # An open side damps its outermost face at up to 2 c / dx.
        for axis in (axis for axis in "xy" if self.outside.edges.inward(given, axis) is not None):
            rate = maximum(rate, (2 * sqrt(given["gravity"] * h) / spacing(axis) + decay) / given["decay"])
        return rate.located("")


def _grip(given: Given, speed: Any) -> Any:
    """The bed's stress for each m/s of current, at centres. None where there is no friction."""
    parts = [given["linear_drag"]] if "linear_drag" in given else []
    parts += [] if (drag := _drag(given)) is None else [drag * speed]
    return sum(parts[1:], parts[0]) if parts else None


def _drag(given: Given) -> Any:
    """The bed's stress over the speed's square. None if no part of it is quadratic."""
    if "manning" not in given:
        return given.get("drag")
    rough = given["gravity"] * given["manning"] ** 2 * cube_root(1 / maximum(given["eta"] - given["bed"], _THINNEST))
    return rough + given["drag"] if "drag" in given else rough


def _speed(given: Given) -> Any:
    return sqrt(2 * kinetic(given["u"], given["v"]))


def _wet_share(wet: Any) -> Any:
    return average(average(wet, "x"), "y")


def open_face(wet: Any, axis: str) -> Any:
    """1 on a face with water on both sides."""
    return (wet * wet.at(**{axis: -1})).located(axis)


def kinetic(u: Any, v: Any) -> Any:
    return 0.5 * (average(u * u, "x") + by_latitude(average(by_latitude(v * v, "cos"), "y"), "1/cos"))
