"""What is kept of a universe at one time besides its particles: its power spectrum, and a map of its density."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from oceanhalo.cosmology.particle_mesh import ParticleMesh
from oceanhalo.cosmology.slabs import slab_mean
from oceanhalo.faces import core_of
from oceanhalo.output import hdf5
from oceanhalo.spectral.estimator import PowerSpectrum

GROUP = "Measured"
_SLABS_IN_BOX = 8
_UNITS = {"k": "h/Mpc", "power": "(Mpc/h)^3", "linear_power": "(Mpc/h)^3", "density": "1", "x": "Mpc/h", "y": "Mpc/h"}


class Measurement(NamedTuple):
    a: float
    spectrum: PowerSpectrum
    linear_power: NDArray[Any]
    """NaN where the cosmology's table does not reach."""
    density: NDArray[Any]
    """Over the mean, [y, x] on the lattice, averaged through the lowest eighth of the box in z. On rank 0 alone."""


def take(model: ParticleMesh) -> Measurement:
    """Measure the model as it is now. Collective."""
    spectrum, cosmology = model.power_spectrum(), model.cosmology
    today = [cosmology.power(k) if core_of(cosmology).spectrum.covers(k, k) else np.nan for k in spectrum.k]
    planes = max(1, model.domain.grid.shape[0] // _SLABS_IN_BOX) * model.mesh
    density = slab_mean(core_of(model.density()), range(planes))
    if model.mesh == 2:  # onto the lattice, whose pattern would otherwise fill the early maps
        for axis in (0, 1):
            density = (2 * density + np.roll(density, 1, axis) + np.roll(density, -1, axis)) / 4
        density = density[::2, ::2]
    return Measurement(model.a, spectrum, np.array(today) * cosmology.growth(model.a) ** 2, density.astype(np.float32))


def store(file: h5py.File, model: ParticleMesh, measured: Sequence[Measurement]) -> None:
    group, axes = file.create_group(GROUP), model.domain.grid.axes
    group["a"], group["redshift"] = [each.a for each in measured], [1 / each.a - 1 for each in measured]
    group["k"], group["modes"] = measured[0].spectrum.k, measured[0].spectrum.modes
    group["power"] = [each.spectrum.power for each in measured]
    group["linear_power"] = [each.linear_power for each in measured]
    group["x"], group["y"], group["density"] = axes["x"].faces, axes["y"].faces, [each.density for each in measured]
    for name, units in _UNITS.items():
        hdf5.describe(group[name], {"units": units})


def load(file: h5py.File) -> list[Measurement]:
    group = file[GROUP]
    k, modes = group["k"][()], group["modes"][()]
    rows = zip(*(group[name][()] for name in ("a", "power", "linear_power", "density")), strict=True)
    return [
        Measurement(float(a), PowerSpectrum(k, power, modes), linear, density) for a, power, linear, density in rows
    ]


def power_table(measured: Sequence[Measurement]) -> str:
    names = " ".join(f"P(z={1 / each.a - 1:.6g})" for each in measured)
    columns = zip(
        measured[0].spectrum.k, measured[0].spectrum.modes, *(each.spectrum.power for each in measured), strict=True
    )
    rows = (f"{k:.8e} {modes:d} {' '.join(f'{each:.8e}' for each in powers)}\n" for k, modes, *powers in columns)
    return (
        f"# k in h/Mpc, P in (Mpc/h)^3; cloud-in-cell window divided out, shot noise left in\n# k modes {names}\n"
        + "".join(rows)
    )
