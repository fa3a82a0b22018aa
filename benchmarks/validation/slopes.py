"""A steady sheet of water down a rough slope, against Manning's formula."""

import numpy as np

import oceanhalo as oh
from benchmarks.validation.exact import run

CELLS = 30
OUTLETS = {"east": ("x", 1), "west": ("x", -1), "north": ("y", 1), "south": ("y", -1)}


def manning_speed(depth, slope, roughness=0.05):
    return depth ** (2 / 3) * np.sqrt(slope) / roughness


def hillside(fall, dx, discharge, outlet="east", dtype="float64", **options):
    """`fall` is the bed's height above the outlet, of the distance to it. The stream enters at the top."""
    (name, sign), along = OUTLETS[outlet], oh.Axis(CELLS, bounds=(0, CELLS * dx))
    bed = (10 + fall(along.centres))[::-sign]
    axes = {"x": along} if name == "x" else {"x": oh.Axis(1, bounds=(0, 1), periodic=True), "y": along}
    source = oh.Inflow(**{"x": 0.5, name: along.centres[::sign][0]}, rate=discharge)
    return oh.Inundation(
        oh.Domain(oh.Grid(**axes), dtype=dtype),
        bed=bed if name == "x" else bed[:, None],
        inflows=[source],
        **{"edges": {outlet: "open"}} | options,
    )


def lower_half(model, outlet="east"):
    """The depth and the speed downhill, to the very last cell."""
    name, sign = OUTLETS[outlet]
    depth, speed = model.h.gather(), sign * (model.u if name == "x" else model.v).gather()
    return np.array([each.ravel()[::sign][CELLS // 2 :] for each in (depth, speed)], dtype=float)


def error_of_sheet(slope, depth, dx, outlet="east", dtype="float64", start="exact"):
    """The largest relative one in depth or speed, once the water has been replaced. `start` may be still or dry."""
    speed, (name, sign) = manning_speed(depth, slope), OUTLETS[outlet]
    model = hillside(lambda distance: slope * distance, dx, depth * speed, outlet, dtype, manning=0.05)
    model.set(h=depth * (start != "dry"), **{"u" if name == "x" else "v": sign * speed * (start == "exact")})
    run(model, (2.5 * CELLS * dx + min(3 * depth / slope, 20 * CELLS * dx)) / speed)
    return abs(lower_half(model, outlet) / [[depth], [speed]] - 1).max()
