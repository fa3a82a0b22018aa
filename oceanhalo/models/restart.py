"""A model's part of a checkpoint, other than its fields."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oceanhalo.domain.field import Field
from oceanhalo.domain.parts import Drain
from oceanhalo.models import walls
from oceanhalo.models.clock import Clock
from oceanhalo.models.forcing import Formula, Window, changed, digest, records_used
from oceanhalo.notices import warn_once
from oceanhalo.readers.series import Series
from oceanhalo.stencils.arrays import on_host


@dataclass
class Restart:
    """Made by `ModelCore.restart`. Its methods are collective."""

    clock: Clock
    scalars: dict[str, Any]
    series: Mapping[str, Series]
    windows: Sequence[Window]
    settings: dict[str, Any]
    """What a resumed run must share with its checkpoint, besides scalars and constant fields."""
    after_restore: Callable[[], None]
    fields: Sequence[Field]
    """The domain's, whose walls may be forcing too."""
    records: Sequence[Drain] = field(default=(), kw_only=True)
    """What the step records at points, which a checkpoint holds beside the fields."""
    variables: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """The numbers that the user's own Python took from outside as the run began."""
    arrays: Sequence[str] = field(default=(), kw_only=True)
    """The scalars that are arrays, if the user's own Python may change them."""

    def state(self) -> dict[str, Any]:
        """The clock and the scalars, for JSON. The key "felt" has the fingerprints of the forcing."""
        began, now = self.clock.began, self.clock.time
        scalars = {name: _plain(value) for name, value in self.scalars.items() if isinstance(value, numbers.Real)}
        maps = {window.name: window.used_maps(began, now) for window in self.windows}
        used = {"began": began, "digests": self.digests(began, now), "maps": maps}
        arrays = {name: np.asarray(on_host(self.scalars[name])).tolist() for name in self.arrays}
        own = {"variables": self.variables, "arrays": arrays}
        return self.clock.state() | {"scalars": scalars, "felt": used} | {key: v for key, v in own.items() if v}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Call it after the fields have been restored."""
        self.clock.restore(state)
        self.clock.began = state["felt"]["began"] if "felt" in state else 0.0
        self.scalars |= state["scalars"]
        for name, values in state.get("arrays", {}).items():
            if np.asarray(on_host(now := self.scalars[name])).tolist() != values:
                self.scalars[name] = np.array(values, now.dtype) if isinstance(now, np.ndarray) else values
        self.after_restore()

    def warn_of_variables(self, state: Mapping[str, Any]) -> None:
        """It is no refusal, since such a number may be a rank, a flag or the hour, and change no result."""
        for name, before in state.get("variables", {}).items():
            if f"{(now := self.variables.get(name, before)):.12g}" != f"{before:.12g}":
                warn_once(
                    f"the run resumes with another value of {name}: it is {now:.12g}, and was {before:.12g}. "
                    "If the results depend on it, put it back."
                )

    def require_same_forcing(self, state: Mapping[str, Any], now: float) -> None:
        """Refuse a checkpoint whose run had other forcing up to its time. The model's state is left as it is."""
        if "felt" in state:
            require_digests(state["felt"]["digests"], self.digests(state["felt"]["began"], now), now)
            for window in self.windows:
                window.require_maps(state["felt"]["maps"][window.name], now)

    def digests(self, began: float, now: float) -> dict[str, str]:
        found = walls.in_time(self.fields, began, now)
        for name, series in self.series.items():
            used = records_used(series.times, began, now)
            found[name] = digest(series.times[used], series.values[used])
        found |= {name: repr(each) for name, each in self.scalars.items() if isinstance(each, Formula)}
        return found | {window.name: window.used_times(began, now) for window in self.windows}


def _plain(number: numbers.Real) -> float:
    """A whole number stays one, for a step may count with it."""
    return int(number) if isinstance(number, numbers.Integral) else float(number)


def require_digests(stored: Mapping[str, str], present: Mapping[str, str], now: float) -> None:
    for name in (*present, *stored):
        if stored.get(name) != present.get(name):
            raise changed(name, now)
