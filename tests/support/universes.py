"""Small universes for tests."""

import numpy as np

import oceanhalo as oh
from oceanhalo.cosmology.background import Cosmology
from oceanhalo.cosmology.particle_mesh import ParticleMesh

NUMBERS = {"omega_m": 0.3, "omega_b": 0.05, "h": 0.7, "n_s": 0.96, "sigma8": 0.8}


def box(*cells, spacing=4.0, lower=0.0):
    axes = zip("xyz", cells * 3 if len(cells) == 1 else cells, strict=True)
    return oh.Grid(**{a: oh.Axis(n, bounds=(lower, lower + n * spacing), periodic=True) for a, n in axes})


def universe(domain, omega_m=0.3, **options):
    return ParticleMesh(domain, Cosmology(**NUMBERS | {"omega_m": omega_m}), **options)


def lattice(grid):
    """The particles' first places, in the order of their IDs."""
    return np.stack(np.meshgrid(grid.z.faces, grid.y.faces, grid.x.faces, indexing="ij")[::-1], -1).reshape(-1, 3)


def apart(positions, others, grid):
    lengths = np.array([axis.length for axis in grid.axes.values()])
    return (positions - others + lengths / 2) % lengths - lengths / 2
