"""What a run writes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from oceanhalo.errors import InputError, one_of, positive_number, whole_number
from oceanhalo.models.descriptions import OutputDescription
from oceanhalo.readers.dates import DateLike, as_date, in_utc


@dataclass(frozen=True)
class Output:
    """One HDF5 file, with a frame at the start, at each multiple of `every`, and at the end.

    every             in seconds of model time
    fields            by default those that evolve
    mean              means over the time since the frame before, in place of snapshots
    dtype, stride     by default the domain's type, and every cell
    checkpoint_every  in model time. There is always one at the end, and on a stop.
    resume            go on from the checkpoint, or start if there is no output yet
    overwrite         replace an output that exists
    units             by field, where the model does not know them
    start_date        the date at time 0, which gives calendar times and lines dated series up. With no zone it is UTC.
    gauges            points by name, as {"buoy": (x, y)}, at which the fields that evolve are recorded
    gauge_every       in model time; by default a tenth of `every`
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
