"""A universe of particles that pull on each other through a mesh."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo import interrupts
from oceanhalo.cosmology import lpt
from oceanhalo.cosmology.background import Cosmology
from oceanhalo.cosmology.gravity import GRADIENTS, NAMES, Gravity
from oceanhalo.cosmology.lpt import MOMENTA
from oceanhalo.domain.context import in_turn
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.noise import noise
from oceanhalo.domain.phases import phase
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, one_of, positive_number, whole_number
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid, cell_counts, index_text
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.particles.particles import Particles
from oceanhalo.particles.store import HEADROOM
from oceanhalo.spectral import power
from oceanhalo.spectral.fft import require_periodic


class ParticleMesh(Settled, Unpicklable):
    """The domain's grid is the particles' lattice, in Mpc/h. Every method is collective.

    gradient  "fd4", fourth-order differences of the potential, or "spectral", which takes two more transforms
    mesh      1 or 2: how many times finer than the lattice the force mesh is
    """

    def __init__(self, domain: Domain, cosmology: Cosmology, *, gradient: str = "fd4", mesh: int = 1) -> None:
        if not isinstance(domain, Domain) or not isinstance(cosmology, Cosmology):
            raise InputError("ParticleMesh takes a Domain and a Cosmology, as in oh.ParticleMesh(domain, cosmology).")
        require_box(domain.grid)
        self.domain, self.cosmology = domain, cosmology
        self.gradient, self.mesh = one_of("gradient", gradient, GRADIENTS), int(one_of("mesh", str(mesh), ("1", "2")))
        needed = bytes_per_particle(domain.dtype.itemsize, self.mesh, domain.ranks) * domain._context.tile.box.size
        domain._context.storage.require_room(math.ceil(needed / domain._context.storage.field_bytes))
        self._gravity = Gravity(domain if self.mesh == 1 else _refined(domain), gradient)
        self.particles = Particles(self._gravity.domain, attributes=dict.fromkeys(MOMENTA, 0.0))
        """On the force mesh's domain. Their momenta are px, py and pz."""
        self._context = self.particles._context
        self._a: float | None = None
        self.steps = 0
        self._owed = 0.0
        """The factor of the last step's closing kick, which waits to share a read-out with the next opening one."""
        self._solved_at = -1

    @property
    def a(self) -> float:
        """The scale factor."""
        if self._a is None:
            raise InputError("The model has no particles yet. Begin with model.start(a=0.1, seed=7).")
        return self._a

    @in_turn
    def start(
        self, a: float, *, delta: Any = None, seed: int | None = None, order: int = 2, fixed_amplitude: bool = False
    ) -> None:
        """Put a particle on each node, and displace them to scale factor `a` by LPT of this order.

        delta            the linear overdensity today at the nodes, given as a field starts
        seed             draws that from the cosmology's spectrum instead, alike on any layout
        fixed_amplitude  each drawn mode has exactly the spectrum's power, and only its phase is random
        """
        self.cosmology.growth(a := positive_number("a", a))
        order = int(one_of("order", str(order), ("1", "2")))
        if (delta is None) == (seed is None) or (fixed_amplitude and seed is None):
            raise InputError(
                "Give either delta, the linear overdensity today, or a seed. fixed_amplitude needs a seed."
            )
        if seed is not None:
            delta = noise(self.domain.grid, seed=seed)
            require_spectrum(self.cosmology, self.domain.grid)
        lattice = self._gravity if self.mesh == 1 else Gravity(self.domain, self.gradient)
        self._solved_at = -1
        try:
            self._transform_density(lattice, delta)
            if seed is not None:
                power.colour(lattice.fft, self.cosmology.power, fixed_amplitude)
            lpt.displace(lattice, self.particles, self.cosmology, a, order)
        finally:
            if self.mesh > 1:
                self.domain._forget(NAMES)
        self._a, self.steps, self._owed = a, 0, 0.0

    @staticmethod
    def _transform_density(lattice: Gravity, delta: Any) -> None:
        if not isinstance(delta, Quantity):
            try:
                lattice.mesh.set(delta)
            except InputError as error:
                raise InputError(str(error).replace("ield mesh", "ield delta").partition(" A staggered")[0]) from None
            delta = lattice.mesh
        if not all(map(math.isfinite, delta._range())):
            raise InputError("delta has entries that are NaN or infinite, so positions would be too. Mend them.")
        lattice.fft.forward(delta)

    @in_turn
    def advance(self, a: float, steps: int = 1) -> None:
        """Go on to this scale factor in even steps: kick, drift and kick, with FastPM's factors."""
        self.cosmology.growth(a := positive_number("a", a))
        if a <= self.a:
            raise InputError(
                f"a is the scale factor to reach, and the model is already at {self.a:g}. Give a later one."
            )
        for edge in np.linspace(self.a, a, whole_number("steps", steps) + 1)[1:]:
            self._step(float(edge))
            if interrupts.pending():
                self._settle()
                interrupts.deliver()
        self._settle()

    @in_turn
    def _step(self, end: float) -> None:
        opening, drift, closing = self.cosmology._step_factors(self.a, end)
        self._kick(opening)
        phase(self._context, "migration", lambda: self.particles.move(drift, x="px", y="py", z="pz"))
        self._a, self.steps, self._owed = end, self.steps + 1, closing

    def _settle(self) -> None:
        """Bring the momenta level with the positions."""
        if self._owed:
            self._kick(0.0)

    def _kick(self, factor: float) -> None:
        self._solve()
        phase(self._context, "readout", self.particles._kick, self._gravity.force, MOMENTA, self._owed, factor)
        self._owed = 0.0

    def _solve(self) -> None:
        if self._solved_at != self.particles._moves:
            phase(self._context, "paint", self.particles.paint, self._gravity.mesh)
            self._gravity.solve(self._per_mean)
            self._solved_at = self.particles._moves

    @property
    def _per_mean(self) -> float:
        return self._gravity.domain.grid.cells / self.particles.count

    def positions(self) -> NDArray[np.float64] | None:
        """Rows of (x, y, z) in Mpc/h on rank 0, ordered by ID: the flat [z, y, x] index of the start."""
        return self._started().positions()

    @in_turn
    def momenta(self) -> NDArray[Any] | None:
        """Likewise a^2 (dx/dt) / H0, in Mpc/h."""
        columns: list[Any] = [self._started().gather(name) for name in MOMENTA]
        return None if self.domain.rank else np.column_stack(columns)

    @in_turn
    def velocities(self) -> NDArray[Any] | None:
        """Likewise the peculiar velocities, in km/s."""
        momenta = self.momenta()
        return None if momenta is None else momenta * (100 / self.a)

    @in_turn
    def density(self) -> Field:
        """Over its mean, on the force mesh's nodes. The field is valid until the model's next call."""
        self._started().paint(self._gravity.mesh)
        self._gravity.domain.apply(_scaled, by=self._per_mean)
        return self._gravity.mesh

    @in_turn
    def power_spectrum(self, *, deconvolve: bool = True) -> power.PowerSpectrum:
        """`k`, `power` and `modes` up to the lattice's Nyquist wavenumber, on all ranks. No shot noise is taken off.

        deconvolve  divide by the cloud-in-cell window
        """
        self._started().paint(self._gravity.mesh)
        self._gravity.fft.forward(self._gravity.mesh)
        return power.measure(self._gravity.fft, min(power.nyquists(self.domain.grid)), self._per_mean, deconvolve)

    def _started(self) -> Particles:
        _ = self.a
        return self.particles

    def _why_fixed(self, name: str, value: Any) -> str | None:
        return None if name == "cosmology" else super()._why_fixed(name, value)  # each step reads that anew

    def __repr__(self) -> str:
        when = "not started" if self._a is None else f"at a = {self._a:g}"
        return f"<ParticleMesh of {index_text(self.domain.grid, cell_counts(self.domain.grid))} particles, {when}>"


def _scaled(mesh: Any, by: Any) -> dict[str, Any]:
    return {"mesh": mesh * by}


def require_box(grid: Grid) -> None:
    if len(grid.axes) != 3 or min(grid.shape) < 2:
        raise InputError("The particle-mesh model needs a grid with x, y and z, and two or more cells along each.")
    require_periodic(grid, "The particle-mesh model")


def require_spectrum(cosmology: Cosmology, grid: Grid) -> None:
    cosmology._require_cover(power.fundamental(grid), math.hypot(*power.nyquists(grid)), "this grid")


def bytes_per_particle(itemsize: int, mesh: int, ranks: int) -> float:
    """The columns, the scratch for sorting or for painting, four fields, the FFT's buffers and one spectrum."""
    columns, scratch = 8 + 6 * itemsize, max(12, 8 * mesh**3)
    return (columns + scratch) * HEADROOM + (5 + (3 if ranks > 1 else 1)) * itemsize * mesh**3


def _refined(domain: Domain) -> Domain:
    context = domain._context
    x, y, z = (Axis(2 * axis.cells, bounds=axis.bounds, periodic=True) for axis in domain.grid.axes.values())
    return Domain(
        Grid(x=x, y=y, z=z),
        layout=domain.layout,
        device=domain.device,
        dtype=domain.dtype,
        comm=context.comm,
        transport=context.transport.wanted,
        threads=domain.threads,
        overlap=context.overlap,
    )
