"""One launch of the benchmark, from its settings to its record."""

import gc
import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from oceanhalo.bench import timing
from oceanhalo.bench.backward import Backward
from oceanhalo.bench.exchange_check import check_exchange
from oceanhalo.bench.meters import ExchangeOff, WaitsOff
from oceanhalo.bench.record import Rank, Record
from oceanhalo.bench.settings import Settings
from oceanhalo.bench.verdict import verdict, warnings
from oceanhalo.comm import startup
from oceanhalo.comm.communicator import Communicator
from oceanhalo.comm.placement import sharing
from oceanhalo.devices import host
from oceanhalo.domain.domain import Domain
from oceanhalo.errors import InputError
from oceanhalo.faces import core_of
from oceanhalo.run.benchmark import Case, ModelCase
from oceanhalo.run.output import Output
from oceanhalo.version import versions

Progress = Callable[[str], None]
Samples = dict[str, list[float]]
"""Seconds a step: "real", "isolated" with no messages, and under weak scaling "alone" on one rank."""


def run(
    settings: Settings, comm: Communicator, progress: Progress, trace: Path | None = None, output: Output | None = None
) -> Record:
    """Collective. Every rank gets the record."""
    if output is not None:
        comm.on_root(lambda: settings.case_type.require_writable(output), "checking the files")
    progress("checking one exchange")
    check_exchange(settings.domain(comm))
    gc.collect()
    progress("compiling and warming up")
    case = settings.start(domain := settings.domain(comm))
    case.first_steps(settings.steps, output)
    checksum = case.checksum()
    sampling = settings.for_samples(domain)
    steps = sampling.steps
    meter = WaitsOff(case, steps) if case.needs_messages else ExchangeOff(case, steps)
    own = _seat_and_peaks(domain)
    findings, own.findings = case.findings(output)
    if trace is not None:
        case.before_sample()
        with domain.trace(trace):
            case.advance(steps)
    meter.prepare()
    samples = _sample(sampling, case, meter.isolated, progress)
    own.phase_seconds, own.busy_fraction = meter.phases(samples)
    own.copy_bytes_per_second = timing.copy_rate(domain)
    record = timed(_what_ran(settings, steps, case), comm.allgather((own, samples), "collecting the results"))
    return replace(record, checksum=checksum, findings=findings, verdict=verdict(record), warnings=warnings(record))


def _seat_and_peaks(domain: Domain) -> Rank:
    """Call it before rank 0 makes a second model, and before the copy rate takes memory of its own."""
    seat, device = core_of(domain).context.placement.seats[domain.rank], core_of(domain).device
    own = Rank(rank=domain.rank, host=seat.host, device=seat.device, threads=seat.threads, step_seconds=0.0)
    return replace(own, peak_bytes=device.peak_bytes(), peak_host_bytes=host.peak_bytes())


def _sample(settings: Settings, case: Case, isolated: Callable[[], float], progress: Progress) -> Samples:
    variants = {"real": lambda: timing.seconds_per_step(case, settings.steps), "isolated": isolated}
    if settings.weak and case.domain.ranks > 1:
        memory = case.tape_bytes if isinstance(case, Backward) else None
        variants["alone"] = _alone(replace(settings, memory=memory), case.domain)
    samples = timing.interleaved(core_of(case.domain).comm, variants, settings.seconds, progress)
    return {"alone": samples["real"]} | samples if settings.weak else samples


def _alone(settings: Settings, domain: Domain) -> Callable[[], float]:
    """The tile as a whole domain on rank 0, while the others sleep in a barrier."""
    comm, case = core_of(domain).comm, None
    with comm.together("the run on one rank"):
        if comm.rank == 0:
            alone = replace(settings, layout=None, threads=domain.threads, device=domain.device, transport="auto")
            try:
                case = alone.start(alone.domain(Communicator()))
                timing.warm_up(case, settings.steps)
            except InputError as error:
                raise InputError(
                    "--tile also runs the model on a grid of one tile, as the baseline, and there it fails. Take "
                    f"places from domain.grid, or give --grid, which has no baseline. The failure: {error}"
                ) from error

    def take() -> float:
        comm.barrier("the run on one rank")
        with comm.busy("the run on one rank"):
            seconds = 0.0 if case is None else timing.seconds_per_step(case, settings.steps)
        comm.barrier("the run on one rank")
        return seconds

    return take


def _what_ran(settings: Settings, sample_steps: int, case: Case) -> Record:
    """The record without its times."""
    domain, context = case.domain, core_of(case.domain).context
    record = Record(
        model=settings.model,
        scaling="weak" if settings.weak else "strong",
        ranks=domain.ranks,
        layout=list(domain.layout),
        grid=list(domain.grid.shape[::-1]),
        dtype=domain.dtype.name,
        device=domain.device,
        device_is_processor=timing.on_a_processor(domain),
        transport=domain.transport,
        transport_reason=context.transport.reason,
        threads=domain.threads,
        overlap=settings.overlap,
        steps=settings.steps,
        sample_steps=sample_steps,
        cache_bytes=context.device.cache_bytes,
        sharing=sharing(context.placement.seats),
        mpi=startup.library_name(),
        versions=versions(),
        field_bytes=len(domain.fields) * context.storage.field_bytes,
        step_seconds=0.0,
        per_rank=[],
    )
    if isinstance(case, Backward):
        record.gradient, record.tape_bytes, record.recomputed = True, case.tape_bytes, case.recomputed
    if isinstance(case, ModelCase):
        description = case.model.describe()
        if not case.needs_messages:  # else the stencils that are described are only a part of the step
            record.steps_per_exchange = min(sample_steps, description.steps_per_exchange)
            record.kernel, record.bytes_per_cell = description.kernel, description.bytes_per_cell
        record.field_bytes = (len(case.model.state) + len(context.storage.spares)) * context.storage.field_bytes
    return record


def timed(record: Record, everyone: list[tuple[Rank, Samples]]) -> Record:
    """The record with the figures that follow from each rank's samples."""
    times = {name: timing.slowest([samples[name] for _, samples in everyone]) for name in everyone[0][1]}
    step, cells = times["real"], math.prod(record.grid)
    for own, samples in everyone:
        own.step_seconds, own.step_spread_seconds = statistics.median(samples["real"]), timing.spread(samples["real"])
        own.isolated_step_seconds = statistics.median(samples["isolated"])
    return replace(
        record,
        samples=len(everyone[0][1]["real"]),
        step_seconds=step,
        isolated_step_seconds=times["isolated"],
        alone_step_seconds=times.get("alone"),
        cells_per_second=cells / step,
        bytes_per_second=None if record.bytes_per_cell is None else cells / step * record.bytes_per_cell,
        copy_bytes_per_second=sum(own.copy_bytes_per_second for own, _ in everyone),
        efficiency=times["alone"] / step if "alone" in times else None,
        exchange_efficiency=times["isolated"] / step,
        per_rank=[own for own, _ in everyone],
    )
