"""Initial conditions by Lagrangian perturbation theory: x = q + D1 V[delta] - D2 V[S]."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.cosmology.background import Cosmology
from oceanhalo.cosmology.gravity import Gravity
from oceanhalo.domain.domain import applying
from oceanhalo.domain.field import stored_of
from oceanhalo.domain.gathering import SLAB_ENTRIES
from oceanhalo.domain.operation import perform
from oceanhalo.faces import core_of
from oceanhalo.grid.box import Box
from oceanhalo.grid.grid import cell_counts
from oceanhalo.particles.core import ParticlesCore

MOMENTA = ("px", "py", "pz")


def _from_diagonal(force_x: Any, force_y: Any, force_z: Any) -> dict[str, Any]:
    return {"mesh": force_x * force_y + force_x * force_z + force_y * force_z}


def _less_off_diagonal(mesh: Any, force_x: Any, force_y: Any, force_z: Any) -> dict[str, Any]:
    return {"mesh": mesh - (force_x * force_x + force_y * force_y + force_z * force_z)}


def displace(lattice: Gravity, particles: ParticlesCore, cosmology: Cosmology, a: float, order: int) -> None:
    """One particle for each node, from the linear density whose spectrum the lattice's FFT holds. Collective.

    The momenta's columns hold V[delta] meanwhile, so that the start takes hardly more memory than a step.
    """
    domain, context, spectrum = lattice.domain, lattice.context, lattice.fft.new_block()
    particles.clear(context.tile.box.size)
    perform(context, lattice.keep_spectrum(spectrum), *lattice.pull(spectrum))
    for slab, pulls in _slabs(lattice):
        ids = lattice_ids(slab, cell_counts(context.grid))
        particles.store.append({"id": ids, **dict(zip(MOMENTA, pulls, strict=True))})
    if order == 2:
        perform(
            context,
            *lattice.tides(spectrum, [(2, 2), (1, 1), (0, 0)]),
            applying(domain, _from_diagonal, 1, {}),
            *lattice.tides(spectrum, [(2, 1), (2, 0), (1, 0)]),
            applying(domain, _less_off_diagonal, 1, {}),
            lattice.fft.forward(core_of(lattice.mesh)),
            lattice.keep_spectrum(spectrum),
            *lattice.pull(spectrum),
        )
    del spectrum
    _combine(lattice, particles, cosmology, a, order)
    particles.next_id = lattice.domain.grid.cells
    particles.settle_in()


def _combine(lattice: Gravity, particles: ParticlesCore, cosmology: Cosmology, a: float, order: int) -> None:
    store, geometry, device, done = particles.store, particles.geometry, particles.device, 0
    growth = [cosmology.growth(a), -cosmology.growth(a, order=2) * (order == 2)]
    speeds = [a * a * cosmology.hubble(a) * cosmology.growth_rate(a, order=n + 1) * growth[n] for n in (0, 1)]
    for slab, pulls in _slabs(lattice):
        rows, done = slice(done, done + slab.size), done + slab.size
        for name, momentum, second, node in zip("xyz", MOMENTA, pulls, _nodes(slab)[::-1], strict=True):
            first = store.read(momentum, rows).astype(float)
            start = np.broadcast_to(node * (geometry.periods[name] // lattice.domain.grid.axes[name].cells), slab.shape)
            shift = (growth[0] * first + growth[1] * second) * geometry.per_length(name)
            device.write(store[name][rows], geometry.whole(name, start.ravel() + np.rint(shift)))
            device.write(store[momentum][rows], speeds[0] * first + speeds[1] * second)


def _slabs(lattice: Gravity) -> Iterator[tuple[Box, list[NDArray[Any]]]]:
    """Slabs of the tile in the grid's indices, with the force's three components there."""
    context = lattice.context
    for slab in context.tile.cells.slabs(SLAB_ENTRIES // 4):
        parts = (context.device.read(stored_of(field).buffer.view(slab)) for field in lattice.force)
        yield slab.shifted(context.tile.box.lo), [part.ravel().astype(float) for part in parts]


def _nodes(box: Box) -> tuple[NDArray[Any], ...]:
    return np.ix_(*(np.arange(lo, hi, dtype=np.int64) for lo, hi in zip(*box, strict=True)))


def lattice_ids(box: Box, cells: tuple[int, ...]) -> NDArray[Any]:
    z, y, x = _nodes(box)
    return np.ravel((z * cells[1] + y) * cells[2] + x)
