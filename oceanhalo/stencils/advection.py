"""`advection`: the fluxes of a field through its cells' faces, taken from the upwind side."""

import functools
import operator
from typing import Any

from oceanhalo.errors import InputError, one_of
from oceanhalo.stencils.expression import Expression, as_number, current_scope
from oceanhalo.stencils.functions import where
from oceanhalo.stencils.reconstruction import Parabolas, koren, parabolas, weno5
from oceanhalo.stencils.staggered import Pair, divergence, pair_along, place_along, placed_along

SCHEMES = ("upwind", "koren", "weno5")


def advection(value: Any, /, *velocity: Any, scheme: str = "weno5", wet: Any = None) -> Expression:
    """The divergence of the flux of a value that a velocity carries, inside a stencil.

    The value's tendency is minus this. What leaves a cell enters its neighbour, so the integral is kept.

    Args:
        value: The field or expression that is carried.
        *velocity: One component for each of the grid's axes, x first, each on the faces of the value's cells along its
            own axis. A number is a uniform velocity, and 0 skips the axis.
        scheme: `"weno5"`, of fifth order; `"koren"`, which keeps the value's bounds and is of third order where the
            value is monotonic; or `"upwind"`, of first order.
        wet: A field or expression that lies where `value` does, and is positive or true in the cells that hold fluid.
            Nothing crosses a coast, and no value on land matters. None means that there is no land.

    Returns:
        An expression that lies where `value` does.
    """
    axes = current_scope().grid.axes
    one_of("The scheme of advection", scheme, SCHEMES)
    if len(velocity) != len(axes):
        raise InputError(
            f"advection takes the field, and then one velocity for each of {', '.join(axes)}; got {len(velocity)}. "
            "Give 0 for an axis with no flow."
        )
    value, mask = as_number(value), _mask(wet)
    for axis in axes:  # along an axis where it does not vary, it counts as lying on centres
        value = placed_along(value, axis, place_along(value, axis) or 0)
    if mask is not None:
        _require_together("wet", mask, value)
    fluxes = [_flux(value, speed, mask, axis, scheme) for speed, axis in zip(velocity, axes, strict=True)]
    return divergence(*fluxes)


def _mask(wet: Any) -> Expression | None:
    """1 in the fluid and 0 on land, or None if there is no land."""
    if wet is None or (isinstance(wet, int | float) and wet > 0):
        return None
    return as_number(as_number(wet) > 0)


def _flux(value: Expression, speed: Any, mask: Expression | None, axis: str, scheme: str) -> Any:
    if isinstance(speed, int | float) and speed == 0:
        return 0
    pair = pair_along(value, axis)
    assert pair is not None
    step, speed = pair.placed(pair.high - pair.low), as_number(speed)
    _require_together(f"The velocity along {axis}", speed, step)
    is_open = None if mask is None else pair.placed(operator.mul(*pair.sides_of(mask)))
    flux = speed * where(speed > 0, pair.low, pair.high)
    line = current_scope().grid.axes[axis]
    if scheme != "upwind" and line.cells > 1:
        flux = flux + abs(speed) * _correction(pair, step, speed > 0, is_open, scheme)
    if pair.to_faces and not line.periodic:  # what flows in has the wall's value, which is not the ghost's
        enters = pair.metric("index of {}_face") == where(speed > 0, 0, line.cells)
        flux = where(enters, speed * ((pair.low + pair.high) * 0.5), flux)
    return pair.placed(flux if is_open is None else where(is_open, flux, 0))


def _correction(pair: Pair, step: Expression, forward: Any, is_open: Expression | None, scheme: str) -> Any:
    """The face's value less the upwind cell's, times the sign of the velocity."""

    def along_flow(on_faces: Any, faces: int) -> Any:
        ahead, behind = on_faces.at(**{pair.axis: faces}), on_faces.at(**{pair.axis: -faces})
        return where(forward, ahead, behind) if faces else on_faces

    # Koren's limiter takes a step of zero at a coast for an extremum, where it gives the upwind cell's value.
    masked = step if is_open is None else where(is_open, step, 0)
    steps, fits = [along_flow(masked, faces) for faces in range(-2, 2)], _parabolas(pair, forward)
    if scheme == "koren":
        return koren(steps, fits)
    if is_open is None:
        return weno5(steps, fits)
    all_wet = along_flow(is_open, -2) * along_flow(is_open, 1)  # with this face, that covers all five cells
    return where(all_wet, weno5(steps, fits), koren(steps, fits))


def _parabolas(pair: Pair, forward: Any) -> Parabolas:
    if current_scope().grid.axes[pair.axis].uniform:
        return parabolas(len)
    high = pair.metric("d{}") if pair.to_faces else pair.metric("d{}_face").at(**{pair.axis: 1})

    def width(cells: str, in_order: str) -> Any:
        """The six cells around the face have these letters, from low to high."""
        offsets = sorted(in_order.index(cell) - 3 for cell in cells)
        return functools.reduce(operator.add, (high.at(**{pair.axis: offset}) for offset in offsets))

    up, down = (parabolas(functools.partial(width, in_order=letters)) for letters in ("abcde.", ".edcba"))
    return Parabolas(*(tuple(map(functools.partial(where, forward), a, b)) for a, b in zip(up, down, strict=True)))


def _require_together(name: str, value: Expression, other: Expression) -> None:
    for axis in current_scope().grid.axes:
        place, wanted = place_along(value, axis), place_along(other, axis)
        if place is not None and wanted is not None and place != wanted:
            if (place - wanted) % 2 == 0:
                remedy = f"Shift it with .at({axis}={(wanted - place) // 2})."
            else:
                remedy = f'Take it there with oh.interpolate(..., "{axis}"), or give its field that stagger.'
                remedy += (
                    f' If you made it by hand to lie there, as with oh.cumsum, say so with .located("{axis}").'
                    * (wanted % 2)
                )
            there = "faces" if wanted % 2 else "centres"
            raise InputError(f"{name} must lie on the field's {there} along {axis} for advection. {remedy}")
