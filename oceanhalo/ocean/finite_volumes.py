"""One MUSCL-Hancock step of shallow water with wetting and drying.

Limited slopes carry each cell half a step on and out to its faces. There both sides are cut to the higher bed
(Audusse's hydrostatic reconstruction), which keeps a lake at rest, and an HLL solver gives the fluxes. A cell shares
its water among its faces beforehand, and no face takes more than its share, so no depth can go negative.

The air's pressure, as a height of water, is added to both the bed and the surface. That is exact, and makes a sea in
inverse-barometer balance a lake at rest.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oceanhalo.models.stepping import STEP
from oceanhalo.ocean import flood_sides
from oceanhalo.ocean.flood_state import IS_SEA
from oceanhalo.ocean.flood_tracers import Moved, carried
from oceanhalo.ocean.friction import cube_root
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.inflows import RISE
from oceanhalo.ocean.reconstruction import (
    TINY,
    Rise,
    Side,
    Slopes,
    Water,
    at,
    central,
    clamp,
    difference,
    greater,
    lesser,
    limited,
    rise_of,
    surface_jump,
    total,
    water_of,
)
from oceanhalo.ocean.side_values import SIDES
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.ocean.tracers import Tracer
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.functions import sqrt, where
from oceanhalo.stencils.staggered import by_latitude, inverse_spacing
from oceanhalo.stencils.stencil import Stencil, taking

VELOCITY = {"x": "u", "y": "v"}
_LOW_WAVE = 1e-3
"""The step in the surface from cell to cell, over the depth, below which no slope is limited."""
_WIND_DEPTH = 0.1
"""The depth in metres below which the wind fades out, or it would blow a film away at any speed."""


class _Flux(NamedTuple):
    """The fluxes through a cell's low face. The normal momentum's leaves out its own cell's pressure."""

    mass: Any
    for_low: Any
    for_high: Any
    along: Any
    depths: tuple[Any, Any]
    """Over the higher bed, on the low side and on the high."""


class Scheme(NamedTuple):
    outside: Surroundings
    axes: str
    """The axes along which anything can vary."""
    rough: bool
    spinning: bool
    precision: float
    has_polders: bool = False
    tracers: tuple[Tracer, ...] = ()

    def stencil(self) -> Stencil:
        names = ["water", "u", "v", "bed", "gravity", "sea_level", "dry_depth", "manning", STEP]
        names += [IS_SEA] * self.has_polders
        names += [name for tracer in self.tracers for name in tracer.parameters]
        passable = (f"passable_{axis}" for axis in self.axes if SIDES[axis][0] in self.outside.edges.sides)
        return taking([*names, *passable, *self.outside.names], self._step, "inundation")

    def _closed(self) -> list[str]:
        edges = self.outside.edges
        return [a for a in self.axes if any(side in edges.sides and not edges.is_open(side) for side in SIDES[a])]

    def _step(self, **given: Any) -> dict[str, Any]:
        cell, dt, gravity = water_of(given), given[STEP], given["gravity"]
        velocity = {"x": given["u"], "y": given["v"]}
        ratio = {axis: dt * inverse_spacing(axis) for axis in self.axes}
        slopes = {axis: self._slopes(given, cell, velocity, axis) for axis in self.axes}
        rise, middle = self._half_step(given, cell, velocity, slopes, ratio)
        celerity = sqrt(gravity * cell.depth)
        room = total(ratio[axis] * (celerity + greater(celerity, abs(velocity[axis]))) for axis in self.axes)
        portion = (1 - 16 * self.precision) * cell.depth / (room + TINY)
        depth = greater(cell.depth + rise, 0)
        momentum, losses = {axis: cell.depth * velocity[axis] for axis in "xy"}, []
        openings, moved = {}, {}
        for axis in self.axes:
            other, slope = "xy".replace(axis, ""), slopes[axis]
            low, high = (
                Side(
                    _step_out(rise, slope.surface, sign),
                    _step_out(cell.depth + rise, slope.depth, sign),
                    _step_out(middle[axis], getattr(slope, axis), sign),
                    _step_out(middle[other], getattr(slope, other), sign),
                    _by_width(portion * greater(_step_out(celerity, velocity[axis], sign), 0), axis, "", "cos"),
                )
                for sign in (1, -1)
            )
            low = Side(*(at(each, axis, -1) for each in low))
            flux = self._flux(
                given, axis, low, high, surface_jump(self._rise(given, axis), cell, slope, axis, low, high)
            )
            openings[axis] = flux.depths[0] + flux.depths[1]
            through = _by_width(ratio[axis], axis, "", "1/cos")
            losses.append(through * (at(flux.mass, axis, 1) - flux.mass))
            moved[axis] = Moved(through * flux.mass, through * at(flux.mass, axis, 1))
            pushed = through * (at(flux.for_low, axis, 1) - flux.for_high)
            momentum[axis] = (
                momentum[axis] - pushed - 2 * gravity * ratio[axis] * _tilt(depth, slope.surface, flux, axis)
            )
            momentum[other] = momentum[other] - through * (at(flux.along, axis, 1) - flux.along)
        for axis, push in self._forces(given, depth, middle):
            momentum[axis] = momentum[axis] + dt * depth * push
        for axis, opening in openings.items():  # water in a pit stands still
            momentum[axis] = where(opening + at(opening, axis, 1) > given["dry_depth"], momentum[axis], 0)
        water = given["water"] - total(losses)
        if self.outside.inflows.names:
            water = water + dt * given[RISE]
        rain = self.outside.rain
        rained = rain.after_step(given, water, dt)
        left = rain.momentum_left(given, momentum, water, rained["water"])
        new = rained | self._finish(given, rained["water"], left, self._speed_limit(given, cell, celerity, slopes))
        new |= rain.drained(given, [*self._let_in(given, moved), new["water"] - rained["water"]])
        return new | carried(self.tracers, self.outside, given, cell.depth, moved)

    def _let_in(self, given: Given, moved: Mapping[str, Moved]) -> list[Any]:
        """The depths that the open sides of each axis have added to a cell."""
        sides = {axis: inward for axis in moved if (inward := self.outside.edges.inward(given, axis)) is not None}
        return [inward * moved[axis].low + at(inward, axis, 1) * moved[axis].high for axis, inward in sides.items()]

    def _slopes(self, given: Given, cell: Water, velocity: Given, axis: str) -> Slopes:
        behind, ahead = self._rises(given, axis)
        # A wave that is low for its depth makes no bore, and a limiter would only wear its crest down across an ocean.
        low_wave = _LOW_WAVE * lesser(cell.depth, at(cell.depth, axis, -1))
        gentle = (abs(behind.surface) < low_wave) & (abs(ahead.surface) < at(low_wave, axis, 1))
        changes = {
            name: (difference(each, axis), at(difference(each, axis), axis, 1)) for name, each in velocity.items()
        }
        flows = {name: limited(*pair, axis) for name, pair in changes.items()}
        flows[axis] = where(gentle, central(*changes[axis], axis), flows[axis])
        inside = flood_sides.inside(self.outside, given, axis)
        if self.outside.weather.has_pressure and inside is not None:
            gentle = gentle & (inside * at(inside, axis, 1) > 0)  # the pressure beyond a wall may be no mirror image
        # The surface stops short of its neighbour's, so that water above a dry sill can spill.
        rises = (behind.surface, ahead.surface, axis)
        surface = where(gentle, central(*rises), limited(*rises, 0.75))
        bed = limited(behind.bed, ahead.bed, axis)
        return Slopes(surface, clamp(surface - bed, -cell.depth, cell.depth), bed, flows["x"], flows["y"])

    def _rise(self, given: Given, axis: str) -> Rise:
        """Across a cell's low face, with the air's pressure."""
        rise = rise_of(given, axis)
        if (pressure := self.outside.weather.value(given, "pressure")) is None:
            return rise
        air = difference(pressure, axis) * (1 / given["gravity"])
        if (inside := flood_sides.inside(self.outside, given, axis)) is not None:
            air = air * inside
        return Rise(rise.surface + air, rise.bed + air)

    def _rises(self, given: Given, axis: str) -> tuple[Rise, Rise]:
        """Across a cell's low face and its high one."""
        behind = self._rise(given, axis)
        ahead = Rise(*(at(each, axis, 1) for each in behind))
        return (
            flood_sides.continued(self.outside, given, axis, 1, behind, ahead),
            flood_sides.continued(self.outside, given, axis, -1, ahead, behind),
        )

    def _half_step(
        self, given: Given, cell: Water, velocity: Given, slopes: Mapping[str, Slopes], ratio: Given
    ) -> tuple[Any, dict[str, Any]]:
        """The surface's rise, and the velocities, from the cell's own slopes."""
        half, middle = given[STEP] / 2, dict(velocity)
        rise = -total(
            ratio[a] * (velocity[a] * slopes[a].depth + cell.depth * getattr(slopes[a], a)) for a in self.axes
        )
        if current_scope().grid.radius:
            rise = rise + half * _curvature() * cell.depth * velocity["y"]
        for name in "xy":
            for axis in self.axes:
                change = velocity[axis] * getattr(slopes[axis], name)
                change = change + given["gravity"] * slopes[axis].surface if axis == name else change
                middle[name] = middle[name] - ratio[axis] * change
        for axis, push in self._forces(given, cell.depth, velocity):
            middle[axis] = middle[axis] + half * push
        return rise, self._slowed(given, middle, 1 / greater(cell.depth + rise, given["dry_depth"]), half)

    def _flux(self, given: Given, axis: str, low: Side, high: Side, jump: Any) -> _Flux:
        edges, gravity = self.outside.edges, given["gravity"]
        if edges.is_open(SIDES[axis][0]):
            low, jump = flood_sides.beyond(self.outside, given, axis, 1, high, low, jump)
        if edges.is_open(SIDES[axis][1]):
            high, jump = flood_sides.beyond(self.outside, given, axis, -1, low, high, jump)
        mass, momentum, pressure_rise, depths = _hll(low, high, jump, gravity)
        mass, momentum, pressure_rise = (_by_width(each, axis, axis, "cos") for each in (mass, momentum, pressure_rise))
        allowed = clamp(mass, -high.share, low.share)
        momentum = momentum + (allowed - mass) * where(mass > 0, low.normal, high.normal)
        if axis in self._closed():  # a force on the water beyond a wall is no mirror image, and would leak through
            allowed = allowed * given[f"passable_{axis}"]
        return _Flux(
            allowed, momentum, momentum - pressure_rise, allowed * where(mass > 0, low.along, high.along), depths
        )

    def _forces(self, given: Given, depth: Any, velocity: Given) -> list[tuple[str, Any]]:
        """Accelerations, by axis."""
        forces = []
        spins = [given["coriolis"]] * self.spinning
        spins += [_curvature() * velocity["x"]] if current_scope().grid.radius else []
        if spins:
            forces += [("x", total(spins) * velocity["y"]), ("y", -total(spins) * velocity["x"])]
        return forces + list(self.wind(given, depth).items())

    def wind(self, given: Given, depth: Any) -> dict[str, Any]:
        """The wind's accelerations, by axis."""
        stresses = {axis: self.outside.weather.value(given, f"wind_{axis}") for axis in "xy"}
        exposure = depth / greater(depth, _WIND_DEPTH) ** 2
        return {axis: stress * exposure for axis, stress in stresses.items() if stress is not None}

    def friction(self, given: Given, inverse: Any) -> tuple[Any, Any] | None:
        """Given 1 / depth: the velocity decays at the rate linear + quadratic * speed. None on a smooth bed."""
        if not (self.rough or "drag" in given or "linear_drag" in given):
            return None
        quadratic = given.get("drag", 0.0)
        if self.rough:
            quadratic = quadratic + given["gravity"] * given["manning"] ** 2 * cube_root(inverse)
        return given["linear_drag"] * inverse if "linear_drag" in given else 0.0, quadratic * inverse

    def _slowed(self, given: Given, velocity: Given, inverse: Any, dt: Any) -> dict[str, Any]:
        """Apply friction by backward Euler, solved exactly, so that any step ends where friction balances the rest."""
        if (friction := self.friction(given, inverse)) is None:
            return dict(velocity)
        start = 1 + dt * friction[0]
        kept = 2 / (start + sqrt(start * start + 4 * dt * friction[1] * _speed(velocity)))
        return {axis: value * kept for axis, value in velocity.items()}

    def _speed_limit(self, given: Given, cell: Water, celerity: Any, slopes: Mapping[str, Slopes]) -> Any:
        """No water outruns its source, except by falling from it or with the wind.

        Where a cell has all but drained, its momentum over its depth is round-off, and needs this limit.
        """
        pace = abs(given["u"]) + abs(given["v"]) + celerity
        for neighbour in [at(pace, axis, offset) for axis in self.axes for offset in (-1, 1)]:
            pace = greater(pace, neighbour)
        square = pace * pace
        for axis, slope in slopes.items():
            flow = given[VELOCITY[axis]]
            uphill = where(slope.surface < 0, at(flow, axis, -1), at(flow, axis, 1))
            square = greater(square, uphill * uphill + 4 * given["gravity"] * abs(slope.surface))
        return total([sqrt(square), *(given[STEP] * abs(push) for push in self.wind(given, cell.depth).values())])

    def flows(self, given: Given, cell: Water) -> Any:
        """Whether the water is deep enough to move. In float32 a film that is lost in its bed's round-off is not."""
        thinnest = given["dry_depth"]
        return cell.depth > (greater(self.precision * cell.bed, thinnest) if self.precision > 1e-10 else thinnest)

    def _finish(self, given: Given, water: Any, momentum: Given, limit: Any) -> dict[str, Any]:
        dt, cell = given[STEP], water_of({**given, "water": water})
        wet, inverse = self.flows(given, cell), 1 / greater(cell.depth, given["dry_depth"])
        velocity = {axis: where(wet, value * inverse, 0) for axis, value in momentum.items()}
        # Friction comes before the limit, for on a rough slope it takes back nearly all that a step's fall gives.
        velocity = self._slowed(given, velocity, inverse, dt)
        velocity = {axis: clamp(value, -limit, limit) for axis, value in velocity.items()}
        if (rate := sponge_rate(self.outside, given)) is not None:
            kept = 1 / (1 + dt * rate)
            water, velocity = water * kept, {axis: value * kept for axis, value in velocity.items()}
            if (set_up := self.outside.set_up(given)) is not None:
                water = greater(water + (1 - kept) * set_up, lesser(cell.bed, 0))
        return {"water": water, "u": velocity["x"], "v": velocity["y"]}


def sponge_rate(outside: Surroundings, given: Given) -> Any:
    """None where there is no sponge. It acts only in the sea, for it would fill a polder up to sea level."""
    depth = -water_of(given).bed
    return outside.edges.sponge_rate(given, depth * given[IS_SEA] if IS_SEA in given else depth, given["gravity"])


def _tilt(depth: Any, slope: Any, flux: _Flux, axis: str) -> Any:
    """Depth times slope. Water that a sill holds back feels less of it, or it would speed up for ever on the spot."""
    most = greater(4 * abs(slope), depth)
    return clamp(depth * slope, -most * at(flux.depths[0], axis, 1), most * flux.depths[1])


def _hll(low: Side, high: Side, jump: Any, gravity: Any) -> tuple[Any, Any, Any, tuple[Any, Any]]:
    """The fluxes of mass, and of momentum less the low side's pressure; the rise in pressure; and the depths.

    Pressures enter only by their difference, which comes of the surface's jump, so a deep sea loses no precision.
    """
    depth_low = greater(lesser(low.depth, high.depth - jump), 0)
    depth_high = greater(lesser(high.depth, low.depth + jump), 0)
    jump = clamp(jump, -depth_low, depth_high)
    celerity_low, celerity_high = sqrt(gravity * depth_low), sqrt(gravity * depth_high)
    back = lesser(lesser(low.normal - celerity_low, high.normal - celerity_high), 0)
    forth = greater(greater(low.normal + celerity_low, high.normal + celerity_high), TINY)
    weight_low = forth / (forth - back)
    weight_high, mixing = 1 - weight_low, back * weight_low
    flow_low, flow_high = depth_low * low.normal, depth_high * high.normal
    pressure_rise = gravity / 2 * (depth_low + depth_high) * jump
    from_low, from_high = weight_low * flow_low, weight_high * flow_high
    momentum = from_low * low.normal + from_high * high.normal + weight_high * pressure_rise
    return (
        from_low + from_high + mixing * jump,
        momentum + mixing * (flow_high - flow_low),
        pressure_rise,
        (depth_low, depth_high),
    )


def _by_width(value: Any, axis: str, stagger: str, function: str) -> Any:
    """Scale by a face's width: on a sphere, the faces across y narrow toward the poles."""
    return by_latitude(value.located(stagger), function) if axis == "y" else value


def _curvature() -> Any:
    scope = current_scope()
    return scope.metric("tan y") * (1 / (scope.grid.radius or np.inf))


def _step_out(value: Any, slope: Any, sign: int) -> Any:
    return value + slope if sign > 0 else value - slope


def _speed(velocity: Given) -> Any:
    return sqrt(velocity["x"] ** 2 + velocity["y"] ** 2)
