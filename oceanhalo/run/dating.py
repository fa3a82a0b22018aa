"""Lining a model's dated series up with the run's start date."""

import weakref

import numpy as np

from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.models.model import Model
from oceanhalo.notices import warn_once
from oceanhalo.readers.dates import in_words, instant
from oceanhalo.readers.series import Series, count_from, require_start
from oceanhalo.run.output import Output

_dated: weakref.WeakSet[Model] = weakref.WeakSet()
"""The models that a run has given a start date. A later run of one needs none."""


def line_up(model: Model, output: Output | None) -> None:
    """Called at the start of each run. A series keeps the start that it takes, for other models may hold it too."""
    start = None if output is None or output.start_date is None else instant(output.start_date)
    series = core_of(model).series()
    for name, each in series.items():
        if core_of(each).start_came_from_run and (
            model not in _dated if start is None else core_of(each).start != start
        ):
            raise InputError(_taken(name, each, start))
        if start is None:
            require_start(each)
    if start is None:
        return
    _dated.add(model)
    for each in series.values():
        if core_of(each).start is None and core_of(each).dates is not None:
            count_from(each, start)
            core_of(each).start_came_from_run = True
    sources = {name: core_of(each).start for name, each in series.items()}
    sources |= {window.name: core_of(window.series).start for window in core_of(model).windows}
    for name, own in sources.items():
        if own is not None and own != start and model.domain.rank == 0:
            warn_once(
                f"the data of {name} counts from {in_words(own)}, but the run's start_date is {in_words(start)}. "
                "It keeps its own start. To line them up, give its reader the run's start_date."
            )


def _taken(name: str, series: Series, start: np.datetime64 | None) -> str:
    earlier = core_of(series).start
    assert earlier is not None
    this = "has no start_date" if start is None else f"starts at {in_words(start)}"
    return (
        f"{series}, for {name}, took the start_date of an earlier run, {in_words(earlier)}, and this run {this}. "
        "Read the series again for each start."
    )
