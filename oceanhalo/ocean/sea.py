"""What the two models of shallow water share: forcing, edges, and the records of a wave."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oceanhalo.domain.catalogue import Start
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity, ranges
from oceanhalo.errors import Error, InputError
from oceanhalo.faces import core_of, in_turn, is_replaced
from oceanhalo.models.core import ModelCore
from oceanhalo.models.descriptions import OutputDescription
from oceanhalo.models.model import Model
from oceanhalo.models.restart import Restart
from oceanhalo.models.stepping import STEP_END
from oceanhalo.ocean import additions, balance, in_time, scenery, tracers, tracking
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.ruptures import Ruptures
from oceanhalo.ocean.sea_restart import SeaRestart
from oceanhalo.ocean.surroundings import Surroundings
from oceanhalo.ocean.tracers import Tracer
from oceanhalo.ocean.tracking import Cell
from oceanhalo.readers.layers import as_numbers
from oceanhalo.readers.series import Series, require_covered, require_start
from oceanhalo.stencils.functions import sqrt
from oceanhalo.stencils.scalars import PerStep
from oceanhalo.stencils.stencil import Stencil, stencil, taking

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
_SPEED = {"units": "m s-1", "long_name": "speed"}
NO_WATER = "The bed is an elevation, positive up, so 4000 m of depth is bed=-4000"


class Sea(Model, ABC):
    """The public methods that ShallowWater and Inundation share."""

    _oh_core: "SeaCore"

    @in_turn
    def stable_step(self) -> float:
        """Find a step in seconds that is safe for the present state. All ranks get the same.

        It allows for the fastest waves and currents, and for friction and forcing.
        """
        return core_of(self).stable_step()

    @in_turn
    def volume(self) -> float:
        """Sum the volume of all the water, in m³. All ranks get the same."""
        return core_of(self).cell_volumes().sum()

    @in_turn
    def energy(self) -> float:
        """Sum the water's energy over its density, in m⁵/s². All ranks get the same.

        It is the kinetic energy and the potential energy above the state of rest.
        """
        return core_of(self).cell_energies().sum()

    @in_turn
    def budgets(self) -> dict[str, float]:
        """Sum the totals that output records with each frame.

        Returns:
            The `"volume"` and the `"energy"` by those names, on all ranks. A model with rain or infiltration also has
            the volumes so far, in m³, of the `"rain"` or the `"infiltration"`, and of the net `"outflow"` through its
            sides and sponges.
        """
        totals = core_of(self).outside.rain.volumes()
        if is_replaced(self.volume, Sea.volume) or is_replaced(self.energy, Sea.energy):
            return {"volume": self.volume(), "energy": self.energy()} | totals
        volume, energy = self.domain.reduce(core_of(self).cell_volumes().sum, core_of(self).cell_energies().sum)
        return {"volume": volume, "energy": energy} | totals

    @in_turn
    def displace(self, *sources: Any) -> None:
        """Lift the sea floor and the water on it, as an earthquake does.

        `Inundation` moves its bed and its surface, and `ShallowWater` only its surface. A model's nests are lifted too.
        A source that takes time starts at the model's present time, and moves the floor between the steps that follow.

        Args:
            *sources: Uplifts in metres, which are summed. Each is an `Okada`, the result of `read_fault` or
                `read_displacement`, or whatever `Field.set` takes.
        """
        core_of(self).displace_in_time(sources)

    @in_turn
    def track(self, *, arrival_height: float = 0.01, wet_depth: float = 0.001, maxima: Sequence[str] = ()) -> None:
        """From now on, record at every step how high the water has stood in each cell, and when the wave arrived.

        This makes two fields, which are attributes of the model and go into its output. `highest` is the greatest
        elevation of the surface, in metres. `arrival` is the time in seconds at which the wave came. Both hold NaN
        until there is something to record. Call it only once.

        Args:
            arrival_height: The wave has arrived once the surface is this many metres above or below where it is now, or
                where the last `displace` left it.
            wet_depth: Only water that is deeper than this many metres counts.
            maxima: A list of more quantities to keep the greatest of: `"depth"`, `"speed"` and `"momentum_flux"`, which
                is `h * speed**2`. Their fields are `max_depth`, `max_speed` and `max_momentum_flux`.
        """
        core_of(self).track(arrival_height, wet_depth, maxima)
        for name in core_of(self).records:
            setattr(self, name, self.domain[name])

    @functools.cached_property
    def speed(self) -> Quantity:
        """The water's speed at the cells' centres, in m/s. It is computed whenever it is read."""
        with core_of(self).turn:
            return core_of(self).speed

    @in_turn
    def add_tracer(
        self, name: str, values: Any = 0.0, *, edges: Any = None, inflows: Any = 0.0, rain: Any = 0.0
    ) -> Field:
        """Add a concentration that the water carries from now on, such as a dye or salt.

        Give it sources and sinks with `add`, as rates of change of the concentration.

        Args:
            name: The name of its field, which must be a Python identifier.
            values: The concentration now, as whatever `Field.set` takes. It must be finite on land too.
            edges: The concentration in water that enters through an open or driven side. It is a number, a function of
                time, a `Series`, or whatever starts a field. With None it is that of the cell which the water enters.
            inflows: The concentration in the inflows' water, in the same forms.
            rain: The concentration in rain, in the same forms.

        Returns:
            The tracer's field.
        """
        return core_of(self).add_tracer(name, values, {"edges": edges, "inflows": inflows, "rain": rain})

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        remedy = super()._oh_why_fixed(name, value)
        is_level = name == "sea_level" or (name == "bed" and "bed" in vars(self).get("scalars", ()))
        return remedy and (f"Make a new {type(self).__name__} with {name}= instead." if is_level else remedy)


class SeaCore(ModelCore, ABC):
    surface_names: Sequence[str]
    """The stencil parameters that `cell` needs."""
    cell: Callable[[Given], Cell]
    """It has velocities if u and v are given too. It is no method, so that stencils do not keep the model alive."""
    polders: Any = None
    """What keeps dry the ground that the sea does not reach, if the user asked for that."""
    tracers: tuple[Tracer, ...] = ()
    records: Sequence[str] = ()
    """The tracked fields."""

    def __init__(self, model: Sea, outside: Surroundings, sea_level: float) -> None:
        super().__init__(model)
        self.outside, self.sea_level, self.windows = outside, sea_level, outside.weather.windows
        self.before_step = [*outside.inflows.feeds, *outside.edges.feeds]
        self.ruptures = Ruptures(self)
        self.displacements: list[Any] = []
        """The sources that `displace` has been given, which a nest takes over."""

    def displace_in_time(self, sources: Sequence[Any]) -> None:
        if nesting := self.outside.edges.nesting:
            nesting.displace(sources)
        else:
            self.displace_with_nests(sources)

    def displace_with_nests(self, sources: Sequence[Any]) -> None:
        self.displace(self.ruptures.schedule(sources))
        self.displacements += sources
        self.watchers.drop_unwanted()
        for watcher in self.watchers:
            watcher.displaced(len(sources))

    def about_run(self) -> dict[str, Any]:
        return super().about_run() | ({"displaced": True} if self.displacements else {})

    def advance(self, dt: float, steps: int) -> None:
        self.ruptures.advance(dt, steps, super().advance)

    @abstractmethod
    def stable_step(self) -> float: ...

    @abstractmethod
    def cell_volumes(self) -> Quantity: ...

    @abstractmethod
    def cell_energies(self) -> Quantity: ...

    @abstractmethod
    def wet_cells(self) -> Quantity:
        """1 in the cells that hold water, else 0."""

    @abstractmethod
    def dry_out(self, cells: Field) -> None:
        """Take all the water from the cells in which this is not 0."""

    @abstractmethod
    def displace(self, sources: Sequence[Any]) -> None: ...

    @abstractmethod
    def lift(self, uplift: Field) -> None:
        """Move the floor between two steps, as a part of the run and not as a new start."""

    @abstractmethod
    def starts(self) -> dict[str, Start]:
        """How to get the gradients of the start, which `set` also puts in the tracked fields."""

    @abstractmethod
    def carry(self, tracer: Tracer, scalars: Mapping[str, Any]) -> None:
        """Step this tracer from now on. Its fields have been made."""

    @functools.cached_property
    def speed(self) -> Quantity:
        return self.now(self._of_cell(lambda given, cell: sqrt(cell.squared_speed), "speed", "uv"))

    def is_of_water(self, name: str) -> bool:
        """Whether output has NaN on land for a quantity of this name, as it has for the velocities."""
        return (name == "speed" and name not in self.domain) or any(name == each.name for each in self.tracers)

    def add_tracer(self, name: str, values: Any, entering: Given) -> Field:
        self.notice_sets()
        tracer, before = tracers.declared(name, self.outside, entering), set(self.domain.fields)
        self._require_free(tracer.parameters, "the tracer needs")
        if name in (*_ATTRIBUTES, "speed", "time", "step", *core_of(self.domain).catalogue.metric_names):
            raise InputError(f"The model has its own use for the name {name}. Give the tracer another.")
        try:
            self.carry(tracer, tracers.make(self.domain, tracer, values, entering))
        except Error:
            core_of(self.domain).forget(set(self.domain.fields) - before)
            raise
        self.tracers = (*self.tracers, tracer)
        return self.domain[name]

    def set(self, values: dict[str, Any]) -> None:
        super().set(values | {each.name: as_numbers(values[each.name]) for each in self.tracers if each.name in values})

    def require_finite_tracers(self) -> None:
        for tracer in self.tracers:
            tracers.require_finite(self.domain, tracer.name)

    def add(self, tendencies: Callable[..., Any], scalars: Mapping[str, Any]) -> None:
        super().add(additions.fitted(self, stencil(tendencies), scalars), scalars)

    def name_for_tapes(self) -> None:
        catalogue = core_of(self.domain).catalogue
        catalogue.starts |= self.starts()
        catalogue.refusals["sea_level"] = "The model's state is measured from it. Name eta, or a driven side's level."
        self.outside.name_for_tapes(catalogue)

    def output(self) -> OutputDescription:
        derived = {} if "speed" in self.domain else {"speed": self.speed}  # a user's own field keeps the name
        attributes = _ATTRIBUTES | self.outside.rain.attributes | dict.fromkeys(derived, _SPEED)
        attributes |= {name: each for name, each in tracking.ATTRIBUTES.items() if name in self.records}
        totals = list(self.outside.rain.totals.values())
        fields = [name for name in self.fields if name not in totals]
        return OutputDescription(fields, attributes, derived, records=self.records, on_request=[*derived, *totals])

    def scenery(self) -> Callable[..., Any]:
        return scenery.of_sea(self)

    def restart(self) -> Restart:
        plain, outside = super().restart(), self.outside
        plain.settings |= {"the forcing": outside.names_in_checkpoints(), "the tracked fields": list(self.records)}
        plain.settings |= outside.edges.settings() | outside.inflows.settings() | outside.weather.settings
        plain.settings |= self.polders.settings if self.polders else {"polders": "flooded"}
        plain.settings["the tracers"] = {each.name: list(each.entering) for each in self.tracers}
        datum = self.domain[tracking.DATUM] if self.records else None
        return SeaRestart(**vars(plain), outside=outside, datum=datum, ruptures=self.ruptures)

    def track(self, arrival_height: float, wet_depth: float, maxima: Sequence[str]) -> None:
        if self.records:
            raise InputError("The model is already tracking. Call track once.")
        limits, records = tracking.limits(arrival_height, wet_depth), tracking.records_for(maxima)
        self._require_free(tracking.fields_for(maxima), "track keeps")
        self.scalars.update(limits)
        self.records = [self.domain.field(name, math.nan).name for name in records]
        # Not constant, or a run could resume only after its script had made the same start again.
        self.domain.field(tracking.DATUM)
        self._shifted_datum = self._of_cell(tracking.shifted_datum, "datum", [tracking.DATUM, "sign"])
        self.measure_arrival_from_here()
        self.use(
            self.parts._replace(records=(self._of_cell(tracking.recorded, "track", tracking.parameters(records)),))
        )
        self.name_for_tapes()
        self.record_the_present()

    def _require_free(self, names: Sequence[str], maker: str) -> None:
        for name in (name for name in names if name in self.domain or name in self.scalars):
            raise InputError(f"The model already has a field or a scalar {name}, which {maker}. Rename one of them.")

    def _of_cell(self, rule: Callable[[Given, Cell], Any], name: str, more: Sequence[str] = ()) -> Stencil:
        cell = self.cell
        return taking([*self.surface_names, *more], lambda **given: rule(given, cell(given)), name)

    def measure_arrival_from_here(self) -> None:
        if self.records:
            self.domain[tracking.DATUM].set(self.now(self._of_cell(tracking.height, "height")))

    def move_floor(self, uplift: Field) -> None:
        """A stage of a rupture. The surface from which arrival is measured rides on the floor."""
        self._shift_datum(-1.0)
        self.lift(uplift)
        self._shift_datum(1.0)

    def _shift_datum(self, sign: float) -> None:
        if self.records:
            self.domain[tracking.DATUM].set(self.now(self._shifted_datum, sign=sign))

    def _is_still(self) -> bool:
        return not any(any(ends) for ends in ranges({name: self.domain[name] for name in "uv"}).values())

    def record_the_present(self) -> None:
        """Before the first step a new state replaces the old one, in the records too.

        Still water has then only been displaced. Moving water is a wave, which has arrived where it stands.
        """
        if self.records and self.clock.steps == 0 and self._is_still():
            self.measure_arrival_from_here()
        for record in self.parts.records:
            for name in self.records if self.clock.steps == 0 else ():
                self.domain[name].set(math.nan)
            self.domain.apply(record, steps=1, **(self._scalars_for(record) | {STEP_END: self.clock.time}))

    def _scalars_for(self, stencil: Stencil) -> dict[str, Any]:
        return {name: self.scalar_now(name) for name in self.scalars if name in stencil.parameters}

    def scalar_now(self, name: str) -> Any:
        value = self.scalars[name]
        return float(value.values[0]) if isinstance(value, PerStep) else in_time.at(value, self.clock.time)

    def now(self, stencil: Stencil, **more: Any) -> Quantity:
        """A derived quantity, with the scalars and the weather as they are at present."""
        for window in self.windows:
            if window.share_name in stencil.parameters:
                window.load(int(window.record(self.clock.time)))
        times = dict.fromkeys(self.times_for(stencil), self.clock.time)
        return self.domain.derived(stencil, **self._scalars_for(stencil) | times | more)

    def uplift(self, sources: Sequence[Any], change: Callable[[Any], None], what: str = "The displacement") -> None:
        """Call `change` with a field that holds the sum of the sources. If one is refused, nothing changes."""
        domain = self.domain
        try:
            total, part = domain.field("the_uplift"), domain.field("a_source")
            for source in sources:
                part.set(source)
                total.set(domain.derived(lambda a_source, the_uplift: the_uplift + a_source))
            if not math.isfinite(total.sum()):
                raise InputError(f"{what} holds NaN or infinity. Give every cell a value, land too.")
            change(total)
        finally:
            core_of(domain).forget(["the_uplift", "a_source"])

    def reloaded(self) -> list[str]:
        return [*super().reloaded(), *self.outside.inflows.names, *self.outside.edges.reloaded]

    def series(self) -> dict[str, Series]:
        return super().series() | self.outside.series()

    def require_forcing(self, until: float, *, whole_run: bool = False) -> None:
        entering = (self.scalars.get(name) for each in self.tracers for name in each.entering.values())
        poured = [*self.outside.inflows.series().values(), *(each for each in entering if isinstance(each, Series))]
        for series in (*self.outside.weather.series.values(), *poured):
            require_start(series)
            require_covered(series, series.times, self.clock.time, until)
        super().require_forcing(until, whole_run=whole_run)
        self.outside.edges.require(self.clock.time, until, whole_run)
        if self.clock.steps == 0 and until > self.clock.time and self.outside.has_set_up:
            balance.check(self, may_resume=whole_run)
