"""One line of the table: the repeats of one shape."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from oceanhalo.campaigns.report.records import Run
from oceanhalo.campaigns.shape import Shape
from oceanhalo.grid.grid import size_text

_MEASURED = (
    *("model", "dtype", "device", "hardware", "transport", "scaling", "layout", "grid", "gpus"),
    *("step_seconds", "fastest_step_seconds", "slowest_step_seconds", "spread", "cells_per_second"),
    *("exchange_efficiency", "in_job_efficiency"),
)


def plain(text: str) -> str:
    """One line, with nothing that could steer a terminal."""
    return "".join(each if each.isprintable() else " " if each.isspace() else "\ufffd" for each in text)


@dataclass(eq=False)
class Row:
    folder: str
    shape: Shape
    runs: list[Run]
    """Empty where the job gave no result."""
    baseline: "Row | None" = None
    peer: "Row | None" = None
    """The first folder's row for the same work."""
    flags: list[str] = field(default_factory=list)

    @property
    def ranks(self) -> int:
        return self.runs[0].record.ranks if self.runs else self.shape.ranks

    @property
    def seats(self) -> tuple[Shape, int]:
        """A shape alone does not say that its nodes were full."""
        return self.shape, self.ranks

    @property
    def times(self) -> list[float]:
        return sorted(run.record.step_seconds for run in self.runs)

    @property
    def typical(self) -> Run:
        """The middle repeat."""
        return sorted(self.runs, key=lambda run: run.record.step_seconds)[(len(self.runs) - 1) // 2]

    @property
    def throughput(self) -> float:
        return math.prod(self.runs[0].record.grid) / statistics.median(self.times)

    def flag(self, flag: str) -> None:
        if flag not in self.flags:
            self.flags.append(flag)

    def values(self) -> dict[str, Any]:
        speed_up = self.baseline and self.throughput / self.baseline.throughput
        measured = self._measured() if self.runs else {}
        return {
            "folder": self.folder,
            "shape": str(self.shape),
            "nodes": self.shape.nodes,
            "ranks": self.ranks,
            "repeats": len(self.runs),
            **{key: measured.get(key) for key in _MEASURED},
            "speed_up": speed_up,
            "efficiency": self.baseline and speed_up and speed_up * self.baseline.ranks / self.ranks,
            "against_first": self.peer and self.throughput / self.peer.throughput,
            "flags": list(self.flags),
        }

    def _measured(self) -> dict[str, Any]:
        run, times = self.typical, self.times
        record, median = run.record, statistics.median(times)
        return {name: getattr(record, name) for name in ("model", "dtype", "device", "transport")} | {
            "hardware": " and ".join(run.hardware),
            "scaling": run.scaling,
            "layout": size_text(record.layout),
            "grid": size_text(record.grid),
            "gpus": run.gpus,
            "step_seconds": median,
            "fastest_step_seconds": times[0],
            "slowest_step_seconds": times[-1],
            "spread": (times[-1] - times[0]) / median if len(times) > 1 else None,
            "cells_per_second": self.throughput,
            "exchange_efficiency": _median([each.record.exchange_efficiency for each in self.runs]),
            "in_job_efficiency": _median([each.record.efficiency for each in self.runs]),
        }


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
