"""What a run writes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from oceanhalo.errors import InputError, one_of, positive_number, whole_number
from oceanhalo.models.descriptions import OutputDescription
from oceanhalo.readers.dates import DateLike, as_date, in_utc


@dataclass(frozen=True)
class Output:
    """What a `Simulation` writes: one HDF5 file, with a frame at the start, at each multiple of `every` and at the end.

    The checkpoint of `NAME.h5` is `NAME.checkpoint.h5`, and a copy of its gauges is `NAME.gauges.csv`. This is a frozen
    dataclass: each argument is an attribute, and `dataclasses.replace` makes a changed copy.

    Args:
        path: The file to write.
        every: The model time between frames, in seconds.
        fields: The names of the fields, or of the model's derived quantities, to write. By default they are those that
            evolve and, unless `mean` is set, those that `track` keeps.
        mean: Whether a frame holds the means over the time since the frame before, in place of snapshots. Steps are
            then not fused, so the run is slower.
        dtype: The type of the values in the file: "float64" or "float32". By default it is the domain's.
        stride: Write only one in so many entries along each axis.
        checkpoint_every: The model time between checkpoints, in seconds. There is always one at the end of a run, and
            when a signal or the wall time stops it.
        resume: Whether to go on from the checkpoint. If there is no output yet, the run starts.
        overwrite: Whether to replace an output that exists. With neither this nor `resume`, such an output is refused.
        units: Units by the name of a field or budget, as `{"T": "K"}`, where the model does not know them.
        start_date: The date at model time 0, as a date, a datetime or ISO 8601 text. With no zone it is UTC. It gives
            the file calendar times, and lines dated series up with the run.
        gauges: Points by name, as `{"buoy": (x, y)}` in the grid's coordinates, at which the fields that evolve are
            recorded.
        gauge_every: The model time between the gauges' rows, in seconds. By default it is a tenth of `every`.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    every: float
    fields: Sequence[str] | None = None
    mean: bool = False
    dtype: str | None = None
    stride: int = 1
    checkpoint_every: float | None = None
    resume: bool = False
    overwrite: bool = False
    units: Mapping[str, str] | None = None
    start_date: DateLike | None = None
    gauges: Mapping[str, Sequence[float]] | None = None
    gauge_every: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f'The output\'s path must name a file, as in "run.h5"; got {self.path!r}.')
        if not isinstance(self.units, Mapping | None):
            raise InputError(f'units go by field, as in {{"T": "K"}}; got {self.units!r}.')
        positive_number("every", self.every)
        whole_number("stride", self.stride)
        for name in ("checkpoint_every", "gauge_every"):
            if getattr(self, name) is not None:
                positive_number(name, getattr(self, name))
        if not isinstance(self.gauges, Mapping | None):
            raise InputError(f'gauges are points by name, as in {{"buoy": (x, y)}}; got {self.gauges!r}.')
        if self.dtype is not None:
            one_of("The output's dtype", self.dtype, ("float64", "float32"))
        if self.fields is not None and (isinstance(self.fields, str) or not self.fields):
            raise InputError(f'fields must be a list of names, as in ["eta"]; got {self.fields!r}.')
        if self.start_date is not None:
            object.__setattr__(self, "start_date", as_date(self.start_date))
        require_one_intent(self.resume, self.overwrite)


def require_one_intent(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("A run either resumes or overwrites. Ask for one of them.")


def written_fields(output: Output, offered: OutputDescription) -> Sequence[str]:
    return output.fields or [*offered.fields, *(() if output.mean else offered.records)]


def time_units(output: Output) -> str:
    return "s" if output.start_date is None else f"seconds since {in_utc(as_date(output.start_date))}"
