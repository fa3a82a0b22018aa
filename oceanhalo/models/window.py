"""Forcing from a series of maps: two constant fields hold the records on either side of the present."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.domain.quantity import checksums
from oceanhalo.models.fingerprints import changed, digest, records_used
from oceanhalo.readers.forcing import Forcing, map_of
from oceanhalo.readers.series import require_covered

_MOST_REMEMBERED = 32
"""Maps that a resumed run reads again, to compare. A long run keeps a sample, which thins toward its start."""


def window_fields(name: str) -> list[str]:
    return [f"{name}_before", f"{name}_after"]


class Window:
    def __init__(self, domain: Domain, name: str, series: Forcing) -> None:
        self.name, self.series, self._times = name, series, series.times
        self.fields = [domain.field(each, constant=True) for each in window_fields(name)]
        self.share_name = f"{name}_share"
        self._loaded: int | None = None
        self._checksums: dict[float, int] = {}
        """Of maps that have been loaded, by their times."""
        self.load(int(self.record(0.0)))

    def record(self, times: Any) -> Any:
        """The number of the record at or before each time."""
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
            self.fields[0].set(self.fields[1] if follows else map_of(self.series, record))
            self.fields[1].set(map_of(self.series, record + 1))
            self._loaded = record
            self._remember(record)

    def _remember(self, record: int) -> None:
        if len(self._checksums) + 2 > _MOST_REMEMBERED:
            self._checksums = dict(sorted(self._checksums.items())[::2])
        found = checksums({field.name: field for field in self.fields}).values()
        self._checksums.update(zip(self._times[record : record + 2].tolist(), found, strict=True))

    def used_times(self, began: float, now: float) -> str:
        return digest(self._times[records_used(self._times, began, now)])

    def used_maps(self, began: float, now: float) -> list[tuple[float, int]]:
        """Times and checksums. Collective."""
        self.load(int(self.record(now)))
        times = self._times[records_used(self._times, began, now)]
        return [(time, found) for time, found in sorted(self._checksums.items()) if times[0] <= time <= times[-1]]

    def require_maps(self, stored: Sequence[tuple[float, int]], now: float) -> None:
        """Check the maps against what `used_maps` gave. Their times have been checked already. Collective."""
        self._loaded = None
        for time, checksum in stored:
            self.fields[0].set(map_of(self.series, int(np.searchsorted(self._times, time))))
            if self.fields[0].checksum() != checksum:
                raise changed(self.name, now)
        self._checksums = dict(stored)
        self.load(int(self.record(now)))

    def last_map(self, time: float) -> str:
        """The checksum of the last map at or before this time. Collective."""
        self.load(record := int(self.record(time)))
        return f"{self.fields[int(time >= self._times[record + 1])].checksum():016x}"

    def require(self, start: float, until: float) -> None:
        require_covered(self.series, self._times, start, until)
