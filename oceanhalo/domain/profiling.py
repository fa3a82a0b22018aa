"""Profiling: all ranks' timelines as one file in Chrome's trace format."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from oceanhalo.domain.context import Context
from oceanhalo.domain.timeline import Span, Timeline
from oceanhalo.files import require_writable, write_whole
from oceanhalo.notices import switched_on

_LANES = ("compute", "exchange")


def from_environment(context: Context) -> Timeline | None:
    """OCEANHALO_DEBUG logs every phase, and OCEANHALO_NVTX only marks them for a profiler."""
    if switched_on("OCEANHALO_DEBUG") or switched_on("OCEANHALO_NVTX"):
        return _timeline(context, keep=False)
    return None


def _timeline(context: Context, keep: bool) -> Timeline:
    return Timeline(context.device, keep=keep, log_as=context.comm.rank if switched_on("OCEANHALO_DEBUG") else None)


@contextlib.contextmanager
def recording(context: Context) -> Iterator[Timeline]:
    before, context.timeline = context.timeline, _timeline(context, keep=True)
    try:
        yield context.timeline
    finally:
        context.timeline = before


@contextlib.contextmanager
def profiled(context: Context, path: str | os.PathLike[str]) -> Iterator[None]:
    comm = context.comm
    comm.on_root(lambda: require_writable(Path(path)), "starting a trace")
    context.device.synchronize()
    for _ in range(2):  # ranks leave the second barrier closer together, and the clocks start from there
        comm.barrier("starting a trace")
    began = time.time()
    with recording(context) as timeline:
        yield
    seats = context.placement.seats
    starts = comm.allgather(began, "writing a trace")
    # Ranks on one host have one clock, which is better than the barrier.
    first = min(start for start, seat in zip(starts, seats, strict=True) if seat.host == seats[comm.rank].host)
    label = f"rank {comm.rank} on {seats[comm.rank].host}, {seats[comm.rank].device}"
    events = comm.gather(_events(comm.rank, label, timeline.spans(), began - first), "writing a trace")
    whole = {"traceEvents": [event for each in events for event in each]}
    comm.on_root(lambda: write_whole(Path(path), json.dumps(whole)), "writing a trace")


def _events(rank: int, label: str, spans: Sequence[Span], delay: float) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "pid": rank, "args": {"name": label}}]
    for lane, name in enumerate(_LANES):
        events.append({"ph": "M", "name": "thread_name", "pid": rank, "tid": 2 * rank + lane, "args": {"name": name}})

    def add(name: str, lane: int, step: int, start: float, end: float) -> None:
        begins, ends = round((start + delay) * 1e6, 3), round((end + delay) * 1e6, 3)
        where = {"pid": rank, "tid": 2 * rank + lane, "args": {"step": step}}
        events.append({"ph": "X", "name": name, "ts": begins, "dur": round(ends - begins, 3), **where})

    posted = []
    for phase, step, start, end in spans:
        if phase == "post":
            posted.append(start)
        elif phase == "wait" and posted:
            add("in flight", 1, step, posted.pop(), end)
        add(phase, int(phase not in ("pack", "interior")), step, start, end)
    return events
