"""The pull of an overdensity on a periodic mesh: the vector field V with transform i g s / |k|^2.

g is the derivative's factor along each axis: k itself, or that of a fourth-order difference.
"""

import math
from typing import Any

import numpy as np

from oceanhalo.domain.domain import Domain
from oceanhalo.domain.phases import phase
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import cell_counts, three_axes
from oceanhalo.spectral.fft import FFT

GRADIENTS = ("fd4", "spectral")
NAMES = ("mesh", "force_x", "force_y", "force_z")


def _differences(mesh: Any, along_x: Any, along_y: Any, along_z: Any) -> dict[str, Any]:
    def slope(axis: str) -> Any:
        near, far = (mesh.at(**{axis: by}) - mesh.at(**{axis: -by}) for by in (1, 2))
        return 8 * near - far

    return {"force_x": slope("x") * along_x, "force_y": slope("y") * along_y, "force_z": slope("z") * along_z}


class Gravity:
    """Its fields are on the nodes, at the cells' low corners. `mesh` holds the source, and is used up."""

    def __init__(self, domain: Domain, gradient: str) -> None:
        self.domain, self.gradient = domain, gradient
        if gradient == "fd4":  # now, or the fields would be copied into wider ones
            domain._context.layout.require_fit((2, 2, 2), "The fd4 gradient")
            domain._context.epoch += domain._context.storage.widen((2, 2, 2))
        self.fft = FFT(domain)
        self.mesh, *self.force = (domain.field(name, stagger="xyz") for name in NAMES)
        self._widths = [axis.length / axis.cells for axis in three_axes(domain.grid)]
        self._saved: Any = None
        self._tables: dict[Any, Any] = {}

    def solve(self, scale: float) -> None:
        """force = V[scale * mesh]."""
        context = self.domain._context
        if self.gradient == "spectral":
            phase(context, "fft", self._by_transforms, scale)
            return
        phase(context, "fft", self._potential, scale)
        z, y, x = (1 / (12 * width) for width in self._widths)
        phase(context, "readout", lambda: self.domain.apply(_differences, along_x=x, along_y=y, along_z=z))

    def _potential(self, scale: float) -> None:
        self.fft.forward(self.mesh)
        self.fft._filter(self._table(scale))
        self.fft.inverse(self.mesh)

    def _by_transforms(self, scale: float) -> None:
        self.fft.forward(self.mesh)
        if self._saved is None:
            self._saved = self.keep_spectrum()
        else:
            self.keep_spectrum(self._saved)
        self.pull(self._saved, scale)

    def keep_spectrum(self, block: Any = None) -> Any:
        block = self.fft._new_block() if block is None else block
        self.domain._context.device.copy(block, self.fft.spectrum)
        return block

    def pull(self, spectrum: Any, scale: float = 1.0) -> None:
        """force = V[scale * the field of this spectrum]."""
        for axis, field in zip((2, 1, 0), self.force, strict=True):
            self.fft._filter(self._table(scale, axis), spectrum, turned=True)
            self.fft.inverse(field)

    def tides(self, spectrum: Any, pairs: list[tuple[int, int]]) -> None:
        """Each of force's three fields gets g_i g_j s / |k|^2, for a pair of axes."""
        for pair, field in zip(pairs, self.force, strict=True):
            self.fft._filter(self._table(1.0, *pair), spectrum)
            self.fft.inverse(field)

    def _table(self, scale: float, *axes: int) -> Any:
        if (scale, axes) not in self._tables:
            twice = len(set(axes)) < len(axes)
            factors = {axis: self._factor(axis, twice) ** (1 + twice) for axis in axes}
            self._tables[scale, axes] = self.fft._table(scale, factors)
        return self._tables[scale, axes]

    def _factor(self, axis: int, twice: bool) -> Floats:
        """The shortest wave has no slope on the nodes, but it has a curvature."""
        k, width = self.fft._lines[axis], self._widths[axis]
        shortest = (
            np.rint(abs(k) * width * cell_counts(self.domain.grid)[axis] / math.pi)
            == cell_counts(self.domain.grid)[axis]
        )
        if self.gradient == "spectral":
            return k if twice else np.where(shortest, 0.0, k)
        return np.where(shortest, 0.0, (8 * np.sin(k * width) - np.sin(2 * k * width)) / (6 * width))
