"""A model's part of a checkpoint, other than its fields and scalars."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oceanhalo.domain.field import Field
from oceanhalo.models import walls
from oceanhalo.models.clock import Clock
from oceanhalo.models.forcing import Formula, Window, changed, digest, records_used
from oceanhalo.notices import warn_once
from oceanhalo.particles.point_records import Record
from oceanhalo.particles.point_sources import Source
from oceanhalo.readers.series import Series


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
    records: Sequence[Record] = field(default=(), kw_only=True)
    """What the step records at points, which a checkpoint holds beside the fields."""
    sources: Mapping[str, Source] = field(default_factory=dict, kw_only=True)
    """What the step injects at points, by its place in words."""
    variables: Mapping[str, float | str] = field(default_factory=dict, kw_only=True)
    """What the user's own Python took from outside as the run began: numbers, and fingerprints of other things."""

    def state(self) -> dict[str, Any]:
        """The clock, for JSON. The key "felt" has the fingerprints of the forcing."""
        began, now = self.clock.began, self.clock.time
        maps = {window.name: window.used_maps(began, now) for window in self.windows}
        used = {"began": began, "digests": self.digests(began, now), "maps": maps}
        own = {"variables": self.variables, "injected": self._injected(self.clock.state(), began, now)}
        return self.clock.state() | {"felt": used} | {key: v for key, v in own.items() if v}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Call it after the fields and the scalars have been restored."""
        self.clock.restore(state)
        self.clock.began = state["felt"]["began"] if "felt" in state else 0.0
        self.after_restore()

    def warn_of_variables(self, state: Mapping[str, Any]) -> None:
        """It is no refusal, since such a value may be a rank, a flag or the hour, and change no result."""
        for name, stored in state.get("variables", {}).items():
            if (now := _in_words(self.variables.get(name, stored))) != (before := _in_words(stored)):
                warn_once(
                    f"the run resumes with another value of {name}: it is {now}, and was {before}. "
                    "If the results depend on it, put it back."
                )

    def require_same_forcing(self, state: Mapping[str, Any], now: float) -> None:
        """Refuse a checkpoint whose run had other forcing up to its time. The model's state is left as it is."""
        if "felt" in state:
            require_digests(state["felt"]["digests"], self.digests(state["felt"]["began"], now), now)
            for window in self.windows:
                window.require_maps(state["felt"]["maps"][window.name], now)
            require_digests(state.get("injected", {}), self._injected(state, state["felt"]["began"], now), now)

    def _injected(self, clock: Mapping[str, Any], began: float, now: float) -> dict[str, str]:
        """The last step took its values at its start, which round-off must not put past a series's record."""
        last = max(began, now - clock["dt"] * (1 + 1e-6))
        return {
            name: source.used(clock["steps"], lambda times: records_used(times, began, last))
            for name, source in self.sources.items()
            if clock["steps"]
        }

    def digests(self, began: float, now: float) -> dict[str, str]:
        found = walls.in_time(self.fields, began, now)
        for name, series in self.series.items():
            used = records_used(series.times, began, now)
            found[name] = digest(series.times[used], series.values[used])
        found |= {name: repr(each) for name, each in self.scalars.items() if isinstance(each, Formula)}
        return found | {window.name: window.used_times(began, now) for window in self.windows}


def _in_words(variable: float | str) -> str:
    return variable if isinstance(variable, str) else f"{variable:.12g}"


def require_digests(stored: Mapping[str, str], present: Mapping[str, str], now: float) -> None:
    for name in (*present, *stored):
        if stored.get(name) != present.get(name):
            raise changed(name, now)
