"""What the two models of shallow water share: forcing, edges, and the records of a wave."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import Quantity, ranges
from oceanhalo.errors import InputError, finite_number, positive_number
from oceanhalo.grid.grid import Grid
from oceanhalo.models import in_time
from oceanhalo.models.edges import EdgeChoices, Edges
from oceanhalo.models.inflows import Inflow, Inflows
from oceanhalo.models.model import Model
from oceanhalo.models.stepping import STEP_END
from oceanhalo.models.weather import Weather
from oceanhalo.readers.series import Series
from oceanhalo.stencils.functions import maximum, where
from oceanhalo.stencils.stencil import Stencil, taking

_EARTH_SPIN = 7.292115e-5
_ATTRIBUTES = {
    "eta": {"units": "m", "long_name": "surface elevation"},
    "h": {"units": "m", "long_name": "water depth"},
    "bed": {"units": "m", "long_name": "bed elevation"},
    "u": {"units": "m s-1", "long_name": "velocity along x"},
    "v": {"units": "m s-1", "long_name": "velocity along y"},
    "highest": {"units": "m", "long_name": "greatest surface elevation so far"},
    "arrival": {"units": "s", "long_name": "time at which the wave arrived"},
    "volume": {"units": "m3", "long_name": "volume of water"},
    "energy": {"units": "m5 s-2", "long_name": "energy over density"},
}
_DATUM = "arrival_datum"
"""The field that holds the surface from which arrival is measured, as a height above sea level or land."""
NO_WATER = "The bed is an elevation, positive up, so 4000 m of depth is bed=-4000"

Given = Mapping[str, Any]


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
        **drags: float,
    ) -> None:
        self.edges, self.inflows = Edges(domain, edges), Inflows(domain, inflows)
        self.weather = Weather(domain, wind_stress, pressure, density, reference_pressure)
        self.scalars: dict[str, Any] = {
            name: size for name, size in drags.items() if positive_number(name, size, or_zero=True)
        }
        self.names = [*self.scalars, *self.edges.names, *self.inflows.names, *self.weather.names, "coriolis"]
        self.scalars |= self.edges.scalars | self.inflows.scalars | self.weather.scalars
        self.scalars |= _coriolis(domain, coriolis, finite_number("beta", beta), stagger)

    @property
    def has_set_up(self) -> bool:
        """Whether the air pressure lifts a sea beyond some side."""
        return self.weather.has_pressure and any(edge != "wall" for edge in self.edges.sides.values())

    def set_up(self, given: Given) -> Any:
        """The height above sea level of the sea outside, at rest under each cell's air pressure. Or None."""
        return self.weather.set_up(given) if self.has_set_up else None


class Sea(Model, ABC):
    _attributes = _ATTRIBUTES
    _sea_level: float
    _outside: Surroundings
    _surface_names: Sequence[str]
    """The stencil parameters that `_surface` needs."""

    @abstractmethod
    def _cell_volumes(self) -> Quantity: ...

    @abstractmethod
    def _cell_energies(self) -> Quantity: ...

    def volume(self) -> float:
        """Of all the water, in cubic metres."""
        return self._cell_volumes().sum()

    def energy(self) -> float:
        """Kinetic, and potential above the state of rest, for a density of 1."""
        return self._cell_energies().sum()

    def budgets(self) -> dict[str, float]:
        if [getattr(each, "__func__", None) for each in (self.volume, self.energy)] != [Sea.volume, Sea.energy]:
            return {"volume": self.volume(), "energy": self.energy()}  # a user has replaced one
        volume, energy = self.domain.reduce(self._cell_volumes().sum, self._cell_energies().sum)
        return {"volume": volume, "energy": energy}

    def track(self, *, arrival_height: float = 0.01, wet_depth: float = 0.001) -> None:
        """From now on keep two fields, at every step, in the cells that are deeper than `wet_depth`.

        highest  the greatest elevation of the surface
        arrival  the time at which it first stood `arrival_height` off where it is now, or was last displaced to
        """
        if self._records:
            raise InputError("The model is already tracking. Call track once.")
        limits = {"arrival_height": positive_number("arrival_height", arrival_height)}
        self.scalars |= limits | {"wet_depth": positive_number("wet_depth", wet_depth, or_zero=True)}
        self.highest, self.arrival = (self.domain.field(name, math.nan) for name in ("highest", "arrival"))
        self._records = ("highest", "arrival")
        # Not constant, or a run could resume only after its script had made the same start again.
        self.domain.field(_DATUM)
        self._measure_arrival_from_here()
        names = [*self._surface_names, *self._records, _DATUM, "arrival_height", "wet_depth", STEP_END]
        self._use(self._parts._replace(records=(taking(names, self._record, "track"),)))
        self._record_the_present()

    @abstractmethod
    def _surface(self, given: Given) -> tuple[Any, Any]:
        """Its elevation, and the depth."""

    def _record(self, **given: Any) -> dict[str, Any]:
        (eta, depth), end = self._surface(given), given[STEP_END]
        highest, arrival = given["highest"], given["arrival"]
        counts = (depth > given["wet_depth"]) & (end == end)
        stirred = abs(self._height(**given) - given[_DATUM]) > given["arrival_height"]
        return {
            "highest": where(counts & ~(eta <= highest), eta, highest),
            "arrival": where(counts & stirred & np.isnan(arrival), end, arrival),
        }

    def _height(self, **given: Any) -> Any:
        """Of the surface, above sea level or land."""
        return self._surface(given)[0] - maximum(given["bed"], given["sea_level"])

    def _measure_arrival_from_here(self) -> None:
        if self._records:
            self.domain[_DATUM].set(self._now(taking(self._surface_names, self._height, "height")))

    def _is_still(self) -> bool:
        return not any(any(ends) for ends in ranges({name: self.domain[name] for name in "uv"}).values())

    def _record_the_present(self) -> None:
        """Before the first step a new state replaces the old one, in the records too.

        Still water has then only been displaced. Moving water is a wave, which has arrived where it stands.
        """
        if self._records and self.steps == 0 and self._is_still():
            self._measure_arrival_from_here()
        for record in self._parts.records:
            for name in self._records if self.steps == 0 else ():
                self.domain[name].set(math.nan)
            self.domain.apply(record, steps=1, **(self._scalars_for(record) | {STEP_END: self.time}))

    def _scalars_for(self, stencil: Stencil) -> dict[str, Any]:
        return {name: in_time.at(v, self.time) for name, v in self.scalars.items() if name in stencil._parameters}

    def _now(self, stencil: Stencil, **more: Any) -> Quantity:
        """A derived quantity, with the scalars and the weather as they are at present."""
        for window in self._windows:
            if window.share_name in stencil._parameters:
                window.load(int(window.record(self.time)))
        times = dict.fromkeys(self._times_for(stencil), self.time)
        return self.domain.derived(stencil, **self._scalars_for(stencil), **times, **more)

    def _uplift(self, sources: Sequence[Any], change: Callable[[Any], None], setting: str | None = None) -> None:
        """Call `change` with a field that holds the sum of the sources. If one is refused, nothing changes.

        The sum is a displacement, or else the new values of the field that `setting` names.
        """
        domain, what = self.domain, setting or "The displacement"
        try:
            total, part = domain.field("the_uplift"), domain.field("a_source")
            for source in sources:
                part.set(source)
                total.set(domain.derived(lambda a_source, the_uplift: the_uplift + a_source))
            if not math.isfinite(total.sum()):
                raise InputError(f"{what} holds NaN or infinity. Give every cell a value, land too.")
            change(total)
        finally:
            domain._forget([name for name in ("the_uplift", "a_source") if name in domain])
        if setting is None:
            self._measure_arrival_from_here()

    def _series(self) -> dict[str, Series]:
        outside = self._outside
        return super()._series() | outside.weather.series | outside.inflows.series() | outside.edges.series()

    def _require_forcing(self, until: float) -> None:
        super()._require_forcing(until)
        for series in (self._outside.weather.series | self._outside.inflows.series()).values():
            series._require(self.time, until)

    def _clock(self) -> dict[str, Any]:
        return super()._clock() | {"forcing": self._forcing_so_far(), "has_datum": True}

    def _restore(self, clock: Mapping[str, Any]) -> None:
        super()._restore(clock)
        if self._records and not clock.get("has_datum"):  # an older run goes on measuring from sea level
            self.domain[_DATUM].set(0.0)
        for name, digest in self._forcing_so_far().items():
            if clock["forcing"].get(name) != digest:
                raise InputError(
                    f"The run cannot resume: the data of {name} up to time {self.time:g} has changed. "
                    "Put it back, or start a new run."
                )

    def _forcing_so_far(self) -> dict[str, str]:
        series = self._outside.weather.series | self._outside.inflows.series() | self._outside.edges.series()
        maps = {window.name: window.digest(self.time) for window in self._windows}
        return maps | {name: each._digest(self.time) for name, each in series.items()}

    def _settings(self) -> dict[str, Any]:
        outside = self._outside
        forcing = {"the forcing": sorted(outside.names), "the tracked fields": list(self._records)}
        return (
            super()._settings()
            | forcing
            | outside.edges.settings()
            | outside.inflows.settings()
            | outside.weather.settings
        )


def check_beta(grid: Grid, coriolis: Any, beta: float) -> None:
    if beta and (callable(coriolis) or grid.radius is not None):
        raise InputError("beta is for a plane, with a number as coriolis. Give coriolis as a function of y instead.")


def _coriolis(domain: Domain, coriolis: Any, beta: float, stagger: str) -> dict[str, Any]:
    """A scalar, or else a field along y."""
    check_beta(domain.grid, coriolis, beta)
    if coriolis is None:
        sphere = domain.grid.radius is not None
        coriolis = (lambda y: 2 * _EARTH_SPIN * np.sin(np.radians(y))) if sphere else 0.0
    if not callable(coriolis):
        f0 = finite_number("coriolis", coriolis)
        if not beta:
            return {"coriolis": f0}
    domain.field("coriolis", coriolis if callable(coriolis) else lambda y: f0 + beta * y, along="y", stagger=stagger)
    return {}


def scalar_or_field(domain: Domain, name: str, values: Any) -> dict[str, float]:
    """A number is passed as a scalar, which spares the kernel a field to read."""
    if isinstance(values, numbers.Real):
        return {name: finite_number(name, values)}
    domain.field(name, values, constant=True)
    return {}
