"""The public functions on snapshots. They import h5py only when called."""

from pathlib import Path

from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.errors import InputError, SetupError
from oceanhalo.faces import core_of
from oceanhalo.files import PathLike, require_writable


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
    core_of(_universe(model).domain).comm.on_root(check, "writing a snapshot")
    snapshots.write(model, target, restart, [measurements.take(model)], {})


def restore_snapshot(model: ParticleMesh, path: PathLike) -> None:
    """In place of `start`: go on from a snapshot or a run's checkpoint, on any layout or device. Collective."""
    from oceanhalo.cosmology import snapshots

    snapshots.restore(_universe(model), Path(path))


def _universe(model: ParticleMesh) -> ParticleMesh:
    if not isinstance(model, ParticleMesh):
        raise InputError(f"A snapshot is of a ParticleMesh, not {model!r}. Other models write through oh.Output.")
    return model
