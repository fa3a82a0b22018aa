"""When each phase of a step ran."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from oceanhalo.devices.device import Device
from oceanhalo.notices import say

Result = TypeVar("Result")


class Span(NamedTuple):
    phase: str
    step: int
    start: float
    end: float
    """Both in seconds from the timeline's start."""


class Timeline:
    """Times the phases of each step. On a GPU it uses events on the phase's own stream, and marks NVTX ranges."""

    def __init__(self, device: Device, *, keep: bool = True, log_as: int | None = None) -> None:
        self._device, self._keep, self._rank = device, keep, log_as
        self._marks: list[tuple[str, int, Any, Any]] = []
        self._spans: list[Span] = []
        device.synchronize()
        self._origin, self._origin_seconds = device.timestamp(), 0.0

    def run(self, phase: str, step: int, action: Callable[..., Result], *args: object) -> Result:
        device = self._device
        self._log("starts", phase, step)
        device.annotate(phase)
        start = device.timestamp()
        result = action(*args)
        if self._keep:
            self._marks.append((phase, step, start, device.timestamp()))
        device.annotate(None)
        self._log("ends", phase, step)
        if len(self._marks) > 4096:
            self._resolve(2048)
        return result

    def spans(self) -> list[Span]:
        self._resolve(len(self._marks))
        return self._spans

    def _resolve(self, count: int) -> None:
        """Free the events. Each is measured from the one before, as CUDA gives intervals in float32."""
        for phase, step, start, end in self._marks[:count]:
            at = self._origin_seconds + self._device.seconds(self._origin, start)
            self._spans.append(Span(phase, step, at, at + self._device.seconds(start, end)))
            self._origin, self._origin_seconds = start, at
        del self._marks[:count]

    def _log(self, verb: str, phase: str, step: int) -> None:
        if self._rank is not None:
            say(f"{time.time():.6f} rank {self._rank} step {step} {verb} {phase}")
