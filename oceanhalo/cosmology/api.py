"""The public functions on snapshots. They import h5py only when called."""

from pathlib import Path

from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.errors import InputError, SetupError
from oceanhalo.faces import core_of
from oceanhalo.files import PathLike, require_writable


def write_snapshot(model: ParticleMesh, path: PathLike, *, restart: bool = True, overwrite: bool = False) -> None:
    """Write a universe's particles in Gadget's HDF5 format, with their power spectrum and a map of their density.

    It is collective, and the file appears only when it is whole.

    Args:
        model: A `ParticleMesh` that has started.
        path: The file to write.
        restart: Whether to add the exact state that `restore_snapshot` needs, which nearly doubles the file's size.
        overwrite: Whether to replace a file that exists. By default that is an error.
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
    """Give a universe the particles and the time of a snapshot, in place of `ParticleMesh.start`. Collective.

    Args:
        model: A `ParticleMesh` on any layout or device. Its grid, dtype, `gradient`, `mesh` and `sharpen`, and its
            cosmology's `omega_m`, `w0` and `wa`, must be those of the model that wrote the file.
        path: A snapshot that was written with `restart=True`, or the checkpoint of an N-body run.
    """
    from oceanhalo.cosmology import snapshots

    snapshots.restore(_universe(model), Path(path))


def _universe(model: ParticleMesh) -> ParticleMesh:
    if not isinstance(model, ParticleMesh):
        raise InputError(f"A snapshot is of a ParticleMesh, not {model!r}. Other models write through oh.Output.")
    return model
