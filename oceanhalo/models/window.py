"""Forcing from a series of maps: two constant fields hold the records on either side of the present."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.readers.forcing import Forcing
from oceanhalo.readers.series import require_covered


class Window:
    def __init__(self, domain: Domain, name: str, series: Forcing) -> None:
        self.name, self._series, self._times = name, series, series.times
        self.fields = [domain.field(f"{name}_{when}", constant=True) for when in ("before", "after")]
        self.share_name = f"{name}_share"
        self._loaded: int | None = None
        self.load(int(self.record(0.0)))

    def record(self, times: Any) -> Any:
        """The one at or before each time."""
        return np.clip(np.searchsorted(self._times, times, side="right") - 1, 0, len(self._times) - 2)

    def share(self, time: float) -> float:
        before, after = self._times[self.record(time) :][:2]
        return float((time - before) / (after - before))

    def value(self, given: Mapping[str, Any]) -> Any:
        before, after = (given[field.name] for field in self.fields)
        return before + given[self.share_name] * (after - before)

    def load(self, record: int) -> None:
        """Collective."""
        if record != self._loaded:
            follows, self._loaded = self._loaded == record - 1, None
            self.fields[0].set(self.fields[1] if follows else self._series._map(record))
            self.fields[1].set(self._series._map(record + 1))
            self._loaded = record

    def digest(self, time: float) -> str:
        """Of the last map at or before this time. Collective."""
        self.load(record := int(self.record(time)))
        return f"{self.fields[int(time >= self._times[record + 1])].checksum():016x}"

    def require(self, start: float, until: float) -> None:
        require_covered(self._series, self._times[0], self._times[-1], start, until)
