"""A benchmark's record on the terminal."""

import statistics
from typing import Any

from oceanhalo.bench.record import Record
from oceanhalo.bench.verdict import processor_mark
from oceanhalo.cli.text import console, table
from oceanhalo.grid.grid import size_text

Figure = tuple[str, str, str]
"""A name, a value and its meaning."""
_MOST_RANKS = 16
_STATISTICS: dict[str, Any] = {"minimum": min, "median": statistics.median, "mean": statistics.fmean, "maximum": max}


def print_record(record: Record, figure: Figure | None) -> None:
    """`figure` is the case's own, in place of the memory throughput."""
    out = console()
    out.print("\n".join(_what_ran(record)), soft_wrap=True)
    out.print(_places(record))
    out.print(_times(record))
    out.print("\n".join(_figures(record, figure or _memory(record))), soft_wrap=True)
    out.print("\n".join(["", record.verdict, *record.warnings]), soft_wrap=True)


def _what_ran(r: Record) -> list[str]:
    return [
        ", ".join(f"{name} {version}" for name, version in (r.versions or {}).items()) + f"; {r.mpi}",
        f"{r.subject}, {size_text(r.grid)} cells of {r.dtype}, on {r.ranks} rank(s) as "
        f"{size_text(r.layout)}, {r.scaling} scaling",
        f"device {r.ran_on}{processor_mark(r.device_is_processor)}, {r.threads} thread(s) a rank; "
        f"transport {r.transport}: {r.transport_reason}",
        f"kernel {r.kernel}, {r.steps_per_exchange} step(s) per exchange, "
        * bool(r.steps_per_exchange)
        + f"overlap {'on' if r.overlap else 'off'}; the exchange is exact; "
        f"{r.samples} samples of {r.sample_steps} steps",
    ]


def _places(record: Record) -> object:
    ranks = record.per_rank
    if len(ranks) <= _MOST_RANKS:
        return table(["rank", "host", "device"], ([r.rank, r.host, r.device] for r in ranks), 3)
    hosts, devices = {r.host for r in ranks}, {(r.host, r.device) for r in ranks}
    return f"{len(hosts)} host(s) and {len(devices)} device(s); --json lists each rank"


def _times(record: Record) -> object:
    ranks, gpu = record.per_rank, record.device == "gpu"
    phases = [r.phase_seconds or {} for r in ranks]
    columns = {
        "ms a step": [r.step_seconds * 1e3 for r in ranks],
        "spread": [r.step_spread_seconds * 1e3 for r in ranks],
        **{phase: [each[phase] * 1e3 for each in phases] for phase in phases[0]},
        **{name: [r.findings[name] for r in ranks] for name in ranks[0].findings},
        "peak MiB": [r.peak_bytes / 2**20 for r in ranks],
    }
    if gpu:
        columns["host MiB"] = [r.peak_host_bytes / 2**20 for r in ranks]
        columns["busy %"] = [r.busy_fraction * 100 for r in ranks]
    rows = [[rank, *values] for rank, values in enumerate(zip(*columns.values(), strict=True))]
    rows = rows if len(ranks) <= _MOST_RANKS else []
    if len(ranks) > 1:
        rows += [[name, *map(function, columns.values())] for name, function in _STATISTICS.items()]
    digits = [0 if "MiB" in name or "%" in name or name in ranks[0].findings else 3 for name in columns]
    return table(
        ["rank", *columns], ([row[0], *(f"{v:.{d}f}" for v, d in zip(row[1:], digits, strict=True))] for row in rows)
    )


def _figures(r: Record, figure: Figure) -> list[str]:
    weak = r.efficiency is not None
    lines = [
        ("time per step", f"{r.step_seconds * 1e3:.4g} ms", "the median of the slowest rank's samples"),
        ("cells per second", f"{r.cells_per_second / 1e6:,.1f} million", "the grid's cells, without halos"),
        figure,
        (
            "efficiency",
            f"{r.efficiency:.3f}" if weak else "none",
            "one rank's time for the tile alone, over the time per step" if weak else "--grid or --tune: no baseline",
        ),
        ("exchange efficiency", f"{r.exchange_efficiency:.3f}", "the time with no messages, over the time per step"),
    ]
    return [f"{name:<21}{value:<16}{meaning}" for name, value, meaning in lines] + [
        f"{'checksum':<21}{r.checksum or 'none'}"
    ]


def _memory(r: Record) -> Figure:
    if r.tape_bytes is not None:
        kept = "it ran parts again; --memory sets it" if r.recomputed else "it held every step"
        return "tape's limit", f"{r.tape_bytes / 2**20:,.1f} MiB", f"on each rank; {kept}"
    if r.bytes_per_second is None:
        return "memory throughput", "none", "what a solve or your own Python moves is not known"
    rate, copy = r.bytes_per_second / 1e9, r.copy_bytes_per_second / 1e9
    return (
        "memory throughput",
        f"{rate:,.1f} GB/s",
        f"{r.bytes_per_cell} bytes a cell; {rate / copy:.0%} of the measured copy rate, {copy:,.1f} GB/s"
        + f" (fused steps stay in {'the cache' if r.device == 'cpu' else 'registers'})" * (rate > copy),
    )
