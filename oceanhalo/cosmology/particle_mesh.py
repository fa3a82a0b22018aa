"""A universe of particles that pull on each other through a mesh."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oceanhalo.cosmology import lensing
from oceanhalo.cosmology.background import PARAMETERS, Cosmology
from oceanhalo.cosmology.gravity import GRADIENTS, Gravity, require_scheme
from oceanhalo.cosmology.starting import Recipe
from oceanhalo.cosmology.stepping import MOMENTA
from oceanhalo.cosmology.universe import Universe
from oceanhalo.domain import noise as white
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.errors import InputError, one_of, positive_number, whole_number
from oceanhalo.faces import core_of, in_turn
from oceanhalo.grid.axis import Axis
from oceanhalo.grid.grid import Grid, cell_counts, index_text
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.particles.particles import Particles
from oceanhalo.particles.store import HEADROOM
from oceanhalo.spectral import waves
from oceanhalo.spectral.estimator import Estimator, PowerSpectrum, measure
from oceanhalo.spectral.fft import require_periodic
from oceanhalo.spectral.power import checked_multipole

_ON_THE_TAPE = "Call model.start inside the tape. For an oh.Objective, start from a field, and name that."
_HINTS = {
    "delta": _ON_THE_TAPE,
    "noise": f"Start from a seed or from noise=. {_ON_THE_TAPE}",
    **{
        name: f"The cosmology must have it, and the model must run inside the tape. For an oh.Objective, let the run "
        f"take it and make the cosmology: def run({name}=...): model.cosmology = oh.Cosmology({name}={name}, ...)."
        for name in PARAMETERS
    },
}


class ParticleMesh(Settled, Unpicklable):
    """A particle-mesh N-body universe, with one particle for each cell of a periodic box.

    It adds the fields `mesh`, `force_x`, `force_y` and `force_z` to the domain, or with `mesh=2` to a finer domain of
    its own. Every method is collective.

    Args:
        domain: A domain whose grid is the particles' lattice, in comoving Mpc/h. It has x, y and z, all periodic and
            with equal cells.
        cosmology: The background, and the spectrum that a start is drawn from.
        gradient: How the force is found from the potential. `"fd4"` takes fourth-order differences, and `"spectral"`
            multiplies by ik, which takes two more transforms a step.
        mesh: How many times finer than the lattice the force mesh is, 1 or 2.
        sharpen: Whether to divide the force by the cloud-in-cell window of the paint and of the read-out, as Gadget
            does. It needs `gradient="fd4"`.

    Attributes:
        domain: The domain that was given.
        cosmology: The `Cosmology`. It may be replaced, and each step reads it anew.
        gradient: As it was given.
        mesh: As it was given.
        particles: The `Particles`, on the force mesh's domain. Their momenta are the attributes `px`, `py` and `pz`.
        steps: The number of steps taken since the start.
    """

    def __init__(
        self, domain: Domain, cosmology: Cosmology, *, gradient: str = "fd4", mesh: int = 1, sharpen: bool = False
    ) -> None:
        if not isinstance(domain, Domain) or not isinstance(cosmology, Cosmology):
            raise InputError("ParticleMesh takes a Domain and a Cosmology, as in oh.ParticleMesh(domain, cosmology).")
        require_box(domain.grid)
        self.domain, self.cosmology = domain, cosmology
        self.gradient, self.mesh = one_of("gradient", gradient, GRADIENTS), int(one_of("mesh", str(mesh), ("1", "2")))
        require_scheme(self.gradient, sharpen)
        context = core_of(domain).context
        needed = bytes_per_particle(domain.dtype.itemsize, self.mesh, domain.ranks) * context.tile.box.size
        context.storage.require_room(math.ceil(needed / context.storage.field_bytes))
        gravity = Gravity(domain if self.mesh == 1 else _refined(domain), gradient, bool(sharpen))
        if self.mesh > 1:
            context.link(gravity.context)
        context.has_lattice = gravity.context.has_lattice = True
        self.particles = Particles(gravity.domain, attributes=dict.fromkeys(MOMENTA, 0.0))
        self.steps = 0
        self._oh_core = Universe(self, gravity)
        core_of(domain).catalogue.hints |= _HINTS

    @property
    def a(self) -> float:
        """The scale factor that the model has reached. Reading it before `start` is an error."""
        if (a := core_of(self).a) is None:
            raise InputError("The model has no particles yet. Begin with model.start(a=0.1, seed=7).")
        return a

    @in_turn
    def start(
        self,
        a: float,
        *,
        delta: Any = None,
        seed: int | None = None,
        order: int = 2,
        fixed_amplitude: bool = False,
        noise: Any = None,
    ) -> None:
        """Put a particle on each node of the lattice, and displace it by Lagrangian perturbation theory.

        Give exactly one of `delta`, `seed` and `noise`. Calling it again starts the model anew.

        Args:
            a: The scale factor to start at.
            delta: The linear overdensity today at the nodes, in any form that `Field.set` takes.
            seed: A seed from which to draw that overdensity with the cosmology's spectrum, alike on any layout.
            order: The order of the perturbation theory, 1 or 2.
            fixed_amplitude: Whether each mode gets exactly the spectrum's power, so that only its phase is random.
                It needs `seed` or `noise`.
            noise: White noise of variance 1, given as `delta` is, in place of what a seed would draw.
        """
        self.cosmology.growth(a := positive_number("a", a))
        order = int(one_of("order", str(order), ("1", "2")))
        if sum(each is not None for each in (delta, seed, noise)) != 1 or (fixed_amplitude and delta is not None):
            raise InputError(
                "Give either delta, the linear overdensity today, or a seed or the noise that it would draw. "
                "fixed_amplitude needs a seed or noise."
            )
        if delta is None:
            noise = noise if seed is None else white.noise(self.domain.grid, seed=seed)
            require_spectrum(self.cosmology, self.domain.grid)
        name, given = ("noise", noise) if delta is None else ("delta", delta)
        core_of(self).start(Recipe(a, order, name, bool(fixed_amplitude)), given)

    @in_turn
    def advance(self, a: float, steps: int = 1) -> None:
        """Step on to a later scale factor. Each step is a kick, a drift and a kick, with FastPM's factors.

        Args:
            a: The scale factor to reach.
            steps: The number of steps, which are even in the scale factor.
        """
        self.cosmology.growth(a := positive_number("a", a))
        if a <= self.a:
            raise InputError(
                f"a is the scale factor to reach, and the model is already at {self.a:g}. Give a later one."
            )
        for edge in np.linspace(self.a, a, whole_number("steps", steps) + 1)[1:]:
            take_step(self, float(edge))
            core_of(self).allow_interrupt()
        core_of(self).close_kick()

    @in_turn
    def light_cone(
        self,
        redshift: ArrayLike,
        *,
        degrees: float,
        pixels: int = 128,
        thickness: float | None = None,
        steps: int = 5,
        seed: int = 0,
    ) -> lensing.LightCone:
        """Step on to today, and give the density planes that an observer sees along z, with their Born convergence.

        The model must not be past the time of the farthest plane.

        Args:
            redshift: The sources' redshift, or a list of them for a map of each.
            degrees: The width of the square map, at most 30.
            pixels: The pixels along each side of the map, at most 8192.
            thickness: A plane's thickness in Mpc/h, which is rounded to whole cells of the mesh. By default it is 128,
                or the box's length along z if that is less.
            steps: The steps to the farthest plane. After that there is one from each plane to the next.
            seed: The seed of the sideways shift of each repeat of the box.

        Returns:
            A named tuple of NumPy arrays on all ranks. `convergence` is the map `[y, x]`, or `[source, y, x]` for a
            list, and `angles` has its pixels' centres in degrees. `planes` is the overdensity `[plane, y, x]`, the
            nearest first, with their `distances` in Mpc/h and their `scale_factors`.
        """
        _started(self)
        return lensing.observe(core_of(self), redshift, degrees, pixels, thickness, steps, seed)

    def positions(self) -> NDArray[np.float64] | None:
        """Return the particles' rows of (x, y, z) in Mpc/h on rank 0, and None on the other ranks.

        They are in the order of the IDs. An ID is the flat `[z, y, x]` index of the node at which a particle started.
        """
        return _started(self).positions()

    @in_turn
    def momenta(self) -> NDArray[Any] | None:
        """Return rows of `a² (dx/dt) / H0` in Mpc/h, ordered as `positions`, on rank 0, and None on the others."""
        columns: list[Any] = [_started(self).gather(name) for name in MOMENTA]
        return None if self.domain.rank else np.column_stack(columns)

    @in_turn
    def velocities(self) -> NDArray[Any] | None:
        """Return rows of peculiar velocities in km/s, ordered as `positions`, on rank 0, and None on the others."""
        momenta = self.momenta()
        return None if momenta is None else momenta * (100 / self.a)

    @in_turn
    def density(self, *, redshift_space: str | None = None) -> Field:
        """Paint the density over its mean on the force mesh's nodes.

        Args:
            redshift_space: An axis, `"x"`, `"y"` or `"z"`, along which each particle is first shifted by its velocity
                over aH, as a far observer sees it. By default the density is in real space.

        Returns:
            The model's own field `mesh`, which the next step or density overwrites.
        """
        _started(self)
        return core_of(self).density(redshift_space)

    @in_turn
    def power_spectrum(
        self, *, deconvolve: bool = True, redshift_space: str | None = None, multipole: int = 0
    ) -> PowerSpectrum:
        """Measure the power spectrum of the density over its mean, up to the lattice's Nyquist wavenumber.

        Shot noise is left in.

        Args:
            deconvolve: Whether to divide by the cloud-in-cell window.
            redshift_space: The line of sight, as for `density`.
            multipole: The Legendre multipole about that axis, 0, 2 or 4. The last two need `redshift_space`.

        Returns:
            A named tuple of `k` in h/Mpc, `power` in (Mpc/h)³ and `modes`, on all ranks, as from `oh.power_spectrum`.
        """
        _started(self)
        core, order = core_of(self), checked_multipole(multipole)
        if order and redshift_space is None:
            raise InputError(
                'A multipole needs a line of sight, as in power_spectrum(redshift_space="z", multipole=2).'
            )
        counts, fft = core.counts(redshift_space), core.gravity.fft
        how = Estimator(min(waves.nyquists(self.domain.grid)), core.per_mean, deconvolve, order, redshift_space or "z")
        return measure(lambda: fft, [counts], how)

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        return None if name == "cosmology" else super()._oh_why_fixed(name, value)  # each step reads that anew

    def __repr__(self) -> str:
        when = "not started" if core_of(self).a is None else f"at a = {self.a:g}"
        return f"<ParticleMesh of {index_text(self.domain.grid, cell_counts(self.domain.grid))} particles, {when}>"


def take_step(model: ParticleMesh, end: float) -> None:
    """Step to this scale factor. The momenta lag until the next step, or until `close_kick`. Collective."""
    edges = (model.a, end)
    with core_of(model).turn:
        core_of(model).step(lambda cosmology: edges)


def _started(model: ParticleMesh) -> Particles:
    _ = model.a  # which refuses a model with no particles
    return model.particles


def require_box(grid: Grid) -> None:
    if len(grid.axes) != 3 or min(grid.shape) < 2:
        raise InputError("The particle-mesh model needs a grid with x, y and z, and two or more cells along each.")
    require_periodic(grid, "The particle-mesh model")


def require_spectrum(cosmology: Cosmology, grid: Grid) -> None:
    core_of(cosmology).spectrum.require_cover(waves.fundamental(grid), math.hypot(*waves.nyquists(grid)), "this grid")


def bytes_per_particle(itemsize: int, mesh: int, ranks: int) -> float:
    """The columns, the scratch for sorting or for painting, four fields, the FFT's buffers and one spectrum."""
    columns, scratch = 8 + 6 * itemsize, max(12, 8 * mesh**3)
    return (columns + scratch) * HEADROOM + (5 + (3 if ranks > 1 else 1)) * itemsize * mesh**3


def _refined(domain: Domain) -> Domain:
    context = core_of(domain).context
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
