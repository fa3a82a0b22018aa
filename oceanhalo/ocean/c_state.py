"""ShallowWater's state as a user sees it, cell by cell, with its land; and the adjoints of that."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oceanhalo.domain.catalogue import Start
from oceanhalo.ocean.c_grid import kinetic, open_face
from oceanhalo.ocean.edges import Edges
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.side_values import SIDES
from oceanhalo.ocean.starts import start, tracked_names
from oceanhalo.ocean.tracking import Cell, weights_of
from oceanhalo.stencils.expression import current_scope
from oceanhalo.stencils.functions import sqrt, where
from oceanhalo.stencils.staggered import average, index, spacing


def h(eta: Any, bed: Any) -> Any:
    return eta - bed


def shown_depth(eta: Any, bed: Any, wet: Any) -> Any:
    return where(wet, eta - bed, math.nan)


def shown_speed(u: Any, v: Any, wet: Any) -> Any:
    return where(wet, sqrt(Cell(None, None, average(u, "x"), average(v, "y")).squared_speed), math.nan)


def _masked(stagger: str) -> Callable[..., Any]:
    """A face on a coast keeps its zero."""
    return lambda values, wet: where(wet + wet.at(**dict.fromkeys(stagger, -1)), values, math.nan).located(stagger)


SHOWN = {stagger: _masked(stagger) for stagger in ("", "x", "y")}


def lifted(eta: Any, uplift: Any, wet: Any = 1) -> Any:
    return eta + wet * uplift


def lifted_state(eta: Any, uplift: Any, wet: Any = 1) -> dict[str, Any]:
    return {"eta": lifted(eta, uplift, wet)}


def emptied(eta: Any, uplift: Any, bed: Any, wet: Any = 1) -> Any:
    return where(eta + uplift <= bed, wet, 0)


def dried(cells: Any, eta: Any, bed: Any) -> Any:
    return where(cells, bed, eta)


def is_wet(eta: Any, bed: Any, level: Any) -> Any:
    return (bed < level) & (eta > bed)


def _starts_wet(given: Given) -> Any:
    return is_wet(given["eta"], given["bed"], given["level"])


def cell(edges: Edges, given: Given) -> Cell:
    """Within a step, the faces on a wall have not yet been given the wall's zero."""
    flows = [average(_on_sides(edges, given[n], axis, 1), axis) for n, axis in ("ux", "vy") if n in given]
    return Cell(given["eta"], given["eta"] - given["bed"], *flows)


def _on_sides(edges: Edges, value: Any, axis: str, share: float) -> Any:
    """A value on faces, with none of it on a wall and this share of it on an open side."""
    for side, face in zip(SIDES[axis], (0, current_scope().grid.axes[axis].cells), strict=True):
        if side in edges.sides and not (edges.is_open(side) and share == 1):
            value = where(index(axis, faces=True) == face, share * value if edges.is_open(side) else 0, value)
    return value


def starts(edges: Edges, records: Sequence[str], level: float, flat_bed: Mapping[str, float]) -> dict[str, Start]:
    tracked, more = tracked_names(records)

    def made(weights: Sequence[str], rule: Callable[[Given, Cell], Any]) -> Start:
        def gradient(given: Given) -> Any:
            return rule(given, weights_of(given, cell(edges, given)))

        return start([*weights, *tracked], ["eta", "bed", *more], gradient, level=level, **flat_bed)

    found = {name: made([name], functools.partial(_by_velocity, edges, name)) for name in "uv"}
    found["eta"] = made(["eta"], _by_surface)
    return found if flat_bed else found | {"bed": made(["bed", "eta"], _by_bed)}


def _by_surface(given: Given, by: Cell) -> Any:
    return where(_starts_wet(given), given["by_eta"] + by.eta + by.depth, 0)


def _by_bed(given: Given, by: Cell) -> Any:
    """On land the surface is the bed."""
    return given["by_bed"] + where(_starts_wet(given), -by.depth, given["by_eta"])


def _by_velocity(edges: Edges, name: str, given: Given, by: Cell) -> Any:
    axis, weight = "x" if name == "u" else "y", given[f"by_{name}"]
    if name in given:  # each centre took half of this face's value, and an open side has a centre on one side only
        at_centres = getattr(by, name)
        weight = weight + _on_sides(edges, (0.5 * (at_centres + at_centres.at(**{axis: -1}))).located(axis), axis, 0.5)
    return where(open_face(where(_starts_wet(given), 1, 0), axis), weight, 0)


def everything(eta: Any, u: Any, v: Any, bed: Any) -> Any:
    return eta + bed + average(u, "x") + average(v, "y")


def masked_eta(eta: Any, bed: Any, wet: Any) -> Any:
    return where(wet, eta, bed)


def masked_u(u: Any, wet: Any) -> Any:
    return where(open_face(wet, "x"), u, 0)


def masked_v(v: Any, wet: Any) -> Any:
    return where(open_face(wet, "y"), v, 0)


def volume(eta: Any, bed: Any, dx: Any, dy: Any) -> Any:
    return (eta - bed) * dx * dy


def energy(eta: Any, u: Any, v: Any, bed: Any, gravity: Any, level: Any, wet: Any = 1) -> Any:
    return ((eta - bed) * kinetic(u, v) + wet * gravity / 2 * (eta - level) ** 2) * spacing("x") * spacing("y")
