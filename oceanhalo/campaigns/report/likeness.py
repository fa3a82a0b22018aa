"""Which runs may be averaged, and which compared."""

from oceanhalo.campaigns.report.records import Run
from oceanhalo.grid.grid import size_text

Traits = dict[str, str]


def size(run: Run, scaling: str) -> str:
    """What that kind of scaling keeps fixed."""
    record = run.record
    if scaling != "weak" or run.asked_tile:
        return size_text(run.asked_tile if scaling == "weak" else record.grid)
    return "x".join(f"{cells / count:.12g}" for cells, count in zip(record.grid, [*record.layout, 1, 1], strict=False))


def work(run: Run) -> Traits:
    """What a run and its baseline must have in common, besides the size."""
    record = run.record
    return _known(
        model=record.model,
        dtype=record.dtype,
        device=record.device,
        hardware=" and ".join(run.hardware),
        threads=record.threads if record.device == "cpu" else None,
        oceanhalo=(record.versions or {}).get("oceanhalo"),
    )


def settings(run: Run) -> Traits:
    """What should be the same throughout a campaign. One rank has no messages, and belongs to both scalings."""
    record, environment = run.record, run.environment
    variables, versions = environment.site_variables, record.versions or {}
    found = work(run) | _known(
        MPI=record.mpi,
        modules=None if environment.modules is None else " ".join(environment.modules) or "none",
        variables=None if variables is None else " ".join(f"{k}={variables[k]}" for k in sorted(variables)) or "none",
        steps=record.steps,
    )
    found |= {name: versions[name] for name in ("python", "numba", "cupy") if name in versions}
    if record.ranks > 1:
        found |= _known(scaling=run.scaling, transport=record.transport, overlap=record.overlap)
    return found | {"size": size(run, run.scaling)}


def chosen(run: Run) -> Traits:
    """What is expected to change with the shape, but not between its repeats."""
    record = run.record
    return _known(layout=size_text(record.layout), steps_per_exchange=record.steps_per_exchange)


def traits(run: Run) -> Traits:
    return settings(run) | chosen(run)


def identity(run: Run) -> tuple[object, ...]:
    """Runs are repeats of each other only if this is equal."""
    return (run.shape, run.record.ranks, tuple(run.record.grid), run.gpus, bool(run.sharing), *traits(run).items())


def _known(**traits: object) -> Traits:
    return {name.replace("_", " "): str(value) for name, value in traits.items() if value is not None}
