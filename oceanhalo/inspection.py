"""The public functions on output. They import h5py and matplotlib only when called."""

from pathlib import Path
from typing import Any

from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.errors import InputError, SetupError
from oceanhalo.files import PathLike, require_writable
from oceanhalo.readers.series import Series


def inspect(path: PathLike) -> dict[str, Any]:
    """The grid, layout and frames of a run's output, whether it finished, and each field's range, mean and NaNs."""
    from oceanhalo.cosmology import files
    from oceanhalo.output import reading

    kind = files.kind_of(Path(path))
    return files.inspect(Path(path), kind) if kind else reading.inspect(path)


def is_finished(path: PathLike) -> bool:
    """Without reading any field."""
    from oceanhalo.cosmology import files
    from oceanhalo.output import hdf5, reading

    if kind := files.kind_of(Path(path)):
        return files.is_finished(Path(path), kind)
    with hdf5.opened(Path(path), "output") as file:
        return len(reading.finished_times(file)) == len(file["time"])


def first_difference(path: PathLike, other: PathLike) -> str | None:
    """A sentence on where two runs first differ, or None."""
    from oceanhalo.cosmology import files
    from oceanhalo.output import reading

    if kind := files.kind_of(Path(path)):
        return files.first_difference(Path(path), Path(other), kind)
    return reading.first_difference(path, other)


def plot(
    path: PathLike,
    out: PathLike | None = None,
    *,
    field: str | None = None,
    frame: int = -1,
    slice: str | None = None,
    gauge: str | None = None,
    observed: PathLike | Series | None = None,
) -> Path:
    """Draw a field, "speed", "vorticity", "budgets" or "gauges"; to a .gif, all the frames.

    `slice` is as in "z=100". `gauge` picks one gauge, and `observed` is a table of levels, or a Series, to lay over it.
    An N-body run's files have the fields "density" and "power".
    """
    from oceanhalo.cosmology import files, pictures
    from oceanhalo.plots import frames

    if kind := files.kind_of(Path(path)):
        if (slice, gauge, observed) != (None, None, None):
            raise InputError(
                f"{path} is from an N-body run, which has no slices or gauges. Choose a field and a frame."
            )
        return pictures.plot(Path(path), kind, None if out is None else Path(out), field, frame)
    return frames.plot(path, out, field, frame, slice, gauge, observed)


def write_snapshot(model: ParticleMesh, path: PathLike, *, restart: bool = True, overwrite: bool = False) -> None:
    """The particles in Gadget's HDF5 format, with their power spectrum and a map of their density. Collective.

    `restart` adds the exact state that `restore_snapshot` needs, which makes the file 1.8 times as large.
    """
    from oceanhalo.cosmology import measurements, snapshots

    def check() -> None:
        require_writable(target)
        if target.exists() and not (overwrite and target.is_file()):
            raise SetupError(f"{path} exists. Choose another name, or replace a plain file with overwrite=True.")

    target = Path(path).resolve()
    _universe(model).domain._context.comm.on_root(check, "writing a snapshot")
    snapshots.write(model, target, restart, [measurements.take(model)], {})


def restore_snapshot(model: ParticleMesh, path: PathLike) -> None:
    """In place of `start`: go on from a snapshot or a run's checkpoint, on any layout or device. Collective."""
    from oceanhalo.cosmology import snapshots

    snapshots.restore(_universe(model), Path(path))


def _universe(model: ParticleMesh) -> ParticleMesh:
    if not isinstance(model, ParticleMesh):
        raise InputError(f"A snapshot is of a ParticleMesh, not {model!r}. Other models write through oh.Output.")
    return model
