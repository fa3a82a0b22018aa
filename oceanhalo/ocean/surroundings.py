"""All that acts on a sea from outside."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.catalogue import Catalogue
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import finite_number
from oceanhalo.faces import core_of
from oceanhalo.models.descriptions import maps_among
from oceanhalo.ocean import friction
from oceanhalo.ocean.edges import EdgeChoices, Edges
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.inflows import RISE, Inflow, Inflows
from oceanhalo.ocean.rain import Rain
from oceanhalo.ocean.spin import spin_of
from oceanhalo.ocean.weather import Weather, fields_of_weather
from oceanhalo.readers.series import Series
from oceanhalo.stencils.functions import maximum, minimum, where

_ONLY_STEADY = "Wind, pressure and rain have a gradient if they are given as a number or as one map."
_HINTS = {
    "wind": "Name wind_u and wind_v.",
    "wind_stress": "Name wind_x and wind_y.",
    **dict.fromkeys(["wind_x", "wind_y", "wind_u", "wind_v", "pressure", "rain"], _ONLY_STEADY),
    **dict.fromkeys(friction.COEFFICIENTS, "A model that is made with 0 leaves the term out. Give it a tiny value."),
    "density": "It acts only through wind and pressure.",
    "reference_pressure": "Give the model a value for it, and a pressure.",
    "beta": "Name coriolis. With a beta its gradient is a field along y, and beta's is the sum of that times y.",
    "edges": "Name a driven side's level, such as west_level.",
    "inflows": "The model took no step with an inflow.",
}
"""Advice for options that a user names in `wrt`, though they are neither a field nor a scalar."""


class Surroundings:
    """All that acts on the water from outside, with the scalars and stencil parameters that it needs."""

    def __init__(
        self,
        domain: Domain,
        *,
        coriolis: Any,
        beta: float,
        wind_stress: Any,
        pressure: Any,
        density: float,
        edges: EdgeChoices,
        inflows: Sequence[Inflow],
        stagger: str,
        reference_pressure: float | None = None,
        wind: Any = None,
        rain: Any = None,
        infiltration: Any = None,
        **drags: Any,
    ) -> None:
        self.edges, self.inflows = Edges(domain, edges), Inflows(domain, inflows)
        self.weather = Weather(domain, wind_stress, pressure, density, reference_pressure, wind, rain, infiltration)
        self.rain = Rain(self.weather)
        given = {name: friction.coefficient(domain, name, values) for name, values in drags.items()}
        self.scalars: dict[str, Any] = {name: drags[name] for name, scalar in given.items() if scalar.get(name)}
        self.friction_maps = maps_among(**drags)
        self.names = [*self.scalars, *self.friction_maps]
        self.names += [*self.edges.names, *self.inflows.names, *self.weather.names, "coriolis"]
        self.scalars |= self.edges.scalars | self.weather.scalars
        self.spin = spin_of(domain, coriolis, finite_number("beta", beta), self.edges, wind)
        if callable(self.spin):
            domain.field("coriolis", self.spin, along="y", stagger=stagger)
        else:
            self.scalars["coriolis"] = self.spin

    def series(self) -> dict[str, Series]:
        return self.weather.series | self.inflows.series() | self.edges.series()

    def name_for_tapes(self, catalogue: Catalogue) -> None:
        catalogue.hints |= _HINTS
        if self.inflows.feeds:
            catalogue.feeds["inflows"] = core_of(self.inflows.feeds[0])
        for window in self.weather.windows:
            catalogue.refusals |= dict.fromkeys([field.name for field in window.fields], _ONLY_STEADY)

    def names_in_checkpoints(self) -> list[str]:
        return sorted([*(name for name in self.names if name != RISE), *self.inflows.names_in_checkpoints()])

    @property
    def has_set_up(self) -> bool:
        """Whether the air pressure lifts a sea beyond some side."""
        return self.weather.has_pressure and any(edge != "wall" for edge in self.edges.sides.values())

    def set_up(self, given: Given) -> Any:
        """The height above sea level of the sea outside, at rest under each cell's air pressure. Or None."""
        return self.weather.set_up(given) if self.has_set_up else None

    def imbalance(self, given: Given, rise: Any) -> Any:
        """How far a surface that is `rise` above sea level stands off the sea outside, beside the sides and in sponges.

        A sea may start with a driven side's level or without it. A measured level needs no reference pressure.
        """
        set_up, edges, terms = self.weather.set_up(given), self.edges, []
        for side in (side for side, edge in edges.sides.items() if edge != "wall"):
            off = minimum(abs(rise - set_up), abs(rise - set_up - edges.drive(given, side)[0]))
            terms.append(where(edges.beside(given, side), off * (1 - edges.holds_set_up(given, side)), 0))
        return functools.reduce(maximum, terms)


def forcing_fields(*, inflows: Any, drag: Any = 0, linear_drag: Any = 0, **options: Any) -> list[str]:
    """The fields over the whole grid that Surroundings makes for these options."""
    return (
        maps_among(drag=drag, linear_drag=linear_drag) + [RISE] * bool(np.size(inflows)) + fields_of_weather(**options)
    )
