"""Running a model to a time, with output, checkpoints, callbacks and progress."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, finite_number, positive_number, require_takes, whole_number
from oceanhalo.faces import core_of
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.models.model import Model
from oceanhalo.run.family import Family
from oceanhalo.run.gauge_records import GaugeRecord, GaugeRecordCore
from oceanhalo.run.loop import Callback, Loop
from oceanhalo.run.output import Output
from oceanhalo.run.progress import is_shown
from oceanhalo.run.stopping import Stopper


class Simulation(Settled, Unpicklable):
    """Runs a model to a given time, with output, checkpoints, callbacks and progress.

    It chooses the steps, and shortens one only to land on an output time or on the end of the run. If the state stops
    being finite, it raises an `Error` that names the field and the place. If the model is a nest, its parents are
    advanced too, and its checkpoints hold them. All ranks make the simulation, and call its methods together.

    Args:
        model: The `Model` to run: a built-in one, or your own.
        dt: A fixed step, in seconds. By default the step is `cfl` times the model's stable step.
        cfl: The factor on the model's stable step. It has no effect if `dt` is given.
        cfl_every: The number of steps after which the step is chosen anew, and the state is checked for NaN. By default
            it is 96, or 12 for `Inundation`.
        output: An `Output`, for frames and checkpoints. By default nothing is written.
        walltime: The seconds from the start of the process after which the run stops, with a checkpoint if it has an
            output.
        progress: Whether rank 0 shows the progress on standard error.
        nests: The simulations of the nests directly inside this model, which then run side by side with it. If this
            simulation has an output, each of them needs one too.

    Attributes:
        model: The model that it runs.
    """

    def __init__(
        self,
        model: Model,
        *,
        dt: float | None = None,
        cfl: float = 1.0,
        cfl_every: int | None = None,
        output: Output | None = None,
        walltime: float | None = None,
        progress: bool = True,
        nests: Sequence["Simulation"] = (),
    ) -> None:
        if not isinstance(model, Model) or not isinstance(output, Output | None):
            raise InputError("Simulation takes a model, and as output an oh.Output(path, every=...).")
        self.model, comm = model, core_of(model.domain).comm
        self._oh_core = Loop(
            self,
            None if dt is None else positive_number("dt", dt),
            positive_number("cfl", cfl),
            core_of(model).cfl_every if cfl_every is None else whole_number("cfl_every", cfl_every),
            output,
            progress and is_shown(comm.rank),
        )
        self._oh_stopper, self._oh_nests = Stopper(comm, walltime), _checked_nests(nests, model, output)
        self._oh_parent: Simulation | None = None

    @property
    def dt(self) -> float:
        """The length of the step in use, in seconds, or 0 before the first run. It cannot be set."""
        return core_of(self).dt

    @dt.setter
    def dt(self, _: float) -> None:
        raise AttributeError("A Simulation's dt cannot be set. Make a new Simulation with dt= instead.")

    def every(
        self, function: Callable[["Simulation"], object], *, steps: int | None = None, time: float | None = None
    ) -> None:
        """Have a function called at intervals during each run, on all ranks. Give either `steps` or `time`.

        Args:
            function: It is called between steps, with this simulation as its one argument. It may read and set fields
                and scalars.
            steps: Call it whenever the model's count of steps reaches a multiple of this.
            time: Call it after the first step that reaches each multiple of this model time, in seconds. No step is
                shortened for it.
        """
        if (steps is None) == (time is None) or not callable(function):
            raise InputError("Give a function and one of steps and time, as in simulation.every(report, steps=100).")
        require_takes("A callback", function, "the simulation")
        steps = None if steps is None else whole_number("steps", steps)
        time = None if time is None else positive_number("time", time)
        core_of(self).callbacks.append(Callback(function, steps, time))

    def record(self, field: str | Quantity, gauges: Mapping[str, Any] | ArrayLike, *, every: float) -> GaugeRecord:
        """Record a field's values at points from now on, in memory, as the gauges of an `Output` would write them.

        Checkpoints do not hold the record, so after a resume its rows start there.

        Args:
            field: A name as in an `Output`, such as "eta"; or a field or derived quantity of the model's domain.
            gauges: Points by name, as `{"buoy": (x, y)}`, or an array with a row of coordinates for each point, x
                first. Every rank gives all of them.
            every: The model time between rows, in seconds. There is a row at each multiple of it, which is interpolated
                if it falls between two steps.

        Returns:
            A `GaugeRecord`, which grows as the simulation runs, and has all the values on every rank.
        """
        with core_of(self.model).turn:
            record = GaugeRecordCore(self.model, field, gauges, positive_number("every", every))
        core_of(self).records.append(record)
        return GaugeRecord(record)

    def run(self, until: float) -> bool:
        """Advance the model to a time. Call it again with a later time to go on.

        With an output, SIGUSR1, SIGTERM and Ctrl-C stop the run early, with a checkpoint.

        Args:
            until: The model time to reach, in seconds. It is an absolute time, and not a duration.

        Returns:
            True if the run reached `until`, or False if a signal or the wall time stopped it first; on all ranks.
        """
        return Family(_with_parents(self), core_of(self), self._oh_stopper).run(finite_number("until", until))


def _checked_nests(nests: Any, model: Model, output: Output | None) -> list[Simulation]:
    if not isinstance(nests, list | tuple) or not all(isinstance(each, Simulation) for each in nests):
        raise InputError(f"nests is a list of Simulations, as in nests=[oh.Simulation(harbour)]; got {nests!r}.")
    if any(core_of(each.model).parent is not model for each in nests) or len({id(e.model) for e in nests}) < len(nests):
        raise InputError(
            "Each Simulation in nests must be of another model, with edges=oh.Nest of this one. A nest's own nests go "
            "in its own Simulation."
        )
    if output is not None and any(core_of(each).output is None for each in nests):
        raise InputError("A Simulation that has an output needs one for each of its nests too, to hold its checkpoint.")
    return list(nests)


def _with_parents(simulation: Simulation) -> list[Loop]:
    """The loops that run with a Simulation's, parents first. A parent has a Simulation with the defaults."""
    loops, inner = _with_nests(simulation), simulation
    while (parent := core_of(inner.model).parent) is not None:
        outer = inner._oh_parent = inner._oh_parent or Simulation(parent, progress=False)  # noqa: SLF001
        core_of(inner).parent, loops, inner = core_of(outer), [core_of(outer), *loops], outer
    return loops


def _with_nests(simulation: Simulation) -> list[Loop]:
    loops = [core_of(simulation)]
    for nest in simulation._oh_nests:  # noqa: SLF001
        core_of(nest).parent = loops[0]
        loops += _with_nests(nest)
    return loops
