"""One launch of the benchmark for the FFT or the N-body model."""

import gc
import statistics
from pathlib import Path

from oceanhalo.bench import driver, timing
from oceanhalo.bench.driver import Progress, Record
from oceanhalo.bench.settings import Settings
from oceanhalo.bench.spectral_cases import SPECTRAL_CASES, SpectralCase, Universe
from oceanhalo.bench.verdict import verdict, warnings
from oceanhalo.comm.communicator import Communicator
from oceanhalo.devices import summary
from oceanhalo.domain import profiling
from oceanhalo.errors import InputError, SetupError
from oceanhalo.inspection import write_snapshot
from oceanhalo.run.output import Output


def run(
    settings: Settings, comm: Communicator, progress: Progress, trace: Path | None = None, output: Output | None = None
) -> Record:
    """Collective. Every rank gets the record."""
    if output is not None:
        comm.on_root(lambda: _require_free(settings, output), "checking the files")
    driver.check(settings.domain(comm), progress)
    gc.collect()
    progress("compiling and warming up")
    case = SPECTRAL_CASES[settings.model](domain := settings.domain(comm))
    case.reset()
    case.advance(settings.steps)
    # cuFFT may round a line differently in another batch, so on a GPU no one value holds for all layouts.
    checksum = f"{summary.HASH_NAME}:{case.checksum():016x}" if domain.device == "cpu" else None
    own = driver.seat_and_peaks(domain)
    if output is not None and isinstance(case, Universe):
        write_snapshot(case.model, output.path, overwrite=True)
    found, own_found = case.findings()
    if trace is not None:
        case.reset()
        with domain.trace(trace):
            case.advance(settings.steps)
    splits: list[dict[str, float]] = []
    variants = {"real": lambda: timing.seconds_per_step(case, settings.steps)}
    variants["isolated"] = lambda: _without_waits(case, settings.steps, splits)
    samples = driver.sample(settings, domain, variants, progress)
    own["phase_seconds"] = {name: statistics.median(each[name] for each in splits) for name in case.phases}
    own["busy_fraction"] = min(1.0, statistics.median(samples["isolated"]) / statistics.median(samples["real"]))
    own["copy_bytes_per_second"] = timing.copy_rate(domain)
    everyone = comm.allgather((own | own_found, samples), "collecting the results")
    record = driver.what_ran(settings, domain) | driver.figures(everyone, domain.grid.cells) | found
    record |= dict.fromkeys(("steps_per_exchange", "kernel", "bytes_per_cell", "bytes_per_second"))
    record |= {"checksum": checksum, "field_bytes": len(domain.fields) * domain._context.storage.field_bytes}
    return record | {"verdict": verdict(record), "warnings": warnings(record)}


def _require_free(settings: Settings, output: Output) -> None:
    if settings.model == "fft":
        raise InputError("A round trip of the FFT leaves no state to write. Leave out --output.")
    if Path(output.path).exists() and not output.overwrite:
        raise SetupError(f"{output.path} exists. Replace it with --overwrite, or choose another name.")


def _without_waits(case: SpectralCase, steps: int, splits: list[dict[str, float]]) -> float:
    """Particles that were not delivered would lie outside their tile. So the messages go, and their time comes off."""
    case.reset()
    with profiling.recording(case.model.domain._context) as timeline:
        total = timing.seconds_per_step(case, steps)
    spans = timeline.spans()
    splits.append({name: timing.covered([s for s in spans if s.phase == name]) / steps for name in case.phases})
    return max(0.0, total - timing.covered([s for s in spans if s.phase in ("post", "wait")]) / steps)
