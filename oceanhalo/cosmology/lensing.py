"""Density planes on a light cone, and their convergence in Born's approximation, with its adjoint.

The observer looks up z from the middle of the box's lowest face, on a flat sky. The box repeats along the way.
"""

import functools
import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.cosmology.background import Cosmology
from oceanhalo.cosmology.expansion import HUBBLE_DISTANCE
from oceanhalo.cosmology.factors import Variations
from oceanhalo.cosmology.slabs import add_to_slab, slab_mean
from oceanhalo.cosmology.universe import Universe
from oceanhalo.domain.field import FieldCore
from oceanhalo.domain.taping import Backward, Result, Taped
from oceanhalo.errors import InputError, positive_number, whole_number
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.grid import Grid
from oceanhalo.notices import warn_once
from oceanhalo.particles.given import numbers

_THICKNESS, _MOST_DEGREES, _MOST_PIXELS = 128.0, 30.0, 8192


class LightCone(NamedTuple):
    """What `ParticleMesh.light_cone` returns, as a named tuple of NumPy arrays on all ranks.

    Attributes:
        convergence: The map `[y, x]`, or `[source, y, x]` for a list of redshifts.
        angles: The pixels' centres along x or y, in degrees from the middle.
        planes: The mean overdensity through each plane on the mesh's nodes, `[plane, y, x]`, the nearest first.
        distances: The comoving distance to each plane's middle, in Mpc/h.
        scale_factors: The scale factor at which each plane was taken.
    """

    convergence: Floats
    angles: Floats
    planes: Floats
    distances: Floats
    scale_factors: Floats


class _Cone:
    """A light cone's geometry. The planes' distances are fixed, and their times and weights follow from a cosmology."""

    def __init__(
        self, grid: Grid, cosmology: Cosmology, sources: Floats, angles: Floats, cells: int, seed: int
    ) -> None:
        self._grid, self._sources, self._cells, self.angles = grid, sources, cells, angles
        self._thickness = cells * grid.axes["z"].length / grid.axes["z"].cells
        self.count = math.ceil(cosmology.comoving_distance(sources.min()) / self._thickness)
        self.distances = (np.arange(self.count) + 0.5) * self._thickness
        repeats = np.arange(self.count) * cells // grid.axes["z"].cells
        drawn = np.random.PCG64DXSM(seed).random_raw((repeats[-1] + 1, 2)) * 2.0**-64
        self._middles = np.where(repeats[:, None] > 0, drawn[repeats], 0.5)
        """Where the line of sight meets each plane, as fractions of the box along y and x."""
        self._times: dict[int, tuple[Cosmology, Floats]] = {}

    def levels(self, plane: int) -> list[int]:
        return [(plane * self._cells + n) % self._grid.axes["z"].cells for n in range(self._cells)]

    def times(self, cosmology: Cosmology) -> Floats:
        """When light passes the middle of each plane, or of the part that lies before the farthest source."""
        if id(cosmology) not in self._times:
            nearer_part = (self.distances - self._thickness / 2 + cosmology.comoving_distance(self._sources.min())) / 2
            self._times[id(cosmology)] = (cosmology, cosmology.scale_factor(np.minimum(self.distances, nearer_part)))
        return self._times[id(cosmology)][1]

    def weights(self, cosmology: Cosmology, plane: int) -> Floats:
        """For each source, the integral through a plane of 3/2 Om (H0/c)^2 r (1 - r / source's distance) / a."""
        source = cosmology.comoving_distance(self._sources)
        near, far = (np.minimum((plane + side) * self._thickness, source) for side in (0, 1))
        integral = (far**2 - near**2) / 2 - (far**3 - near**3) / (3 * source)
        return np.asarray(1.5 * cosmology.omega_m / HUBBLE_DISTANCE**2 * integral / self.times(cosmology)[plane])

    def corners(self, plane: int) -> Iterator[tuple[tuple[NDArray[Any], ...], Floats]]:
        """For each of the four nodes around a ray: the pixels' indices into a plane, and their weights."""
        lines = []
        for axis, middle in zip((self._grid.axes["y"], self._grid.axes["x"]), self._middles[plane], strict=True):
            at = (middle + np.radians(self.angles) * self.distances[plane] / axis.length) * axis.cells
            below = np.floor(at).astype(np.intp)
            lines.append([(below % axis.cells, below + 1 - at), ((below + 1) % axis.cells, at - below)])
        return ((np.ix_(j, i), np.outer(v, u)) for j, v in lines[0] for i, u in lines[1])

    def seen(self, plane: int, values: Floats) -> Floats:
        return np.asarray(sum(values[nodes] * weights for nodes, weights in self.corners(plane)))


def observe(
    universe: Universe, redshift: Any, degrees: Any, pixels: Any, thickness: Any, steps: Any, seed: Any
) -> LightCone:
    """Step a universe from plane to plane, and on to today. Collective."""
    context, variations, grid = universe.context, universe.variations, universe.context.grid
    cosmology, sources, angles = variations.cosmology, _sources(redshift), _angles(degrees, pixels)
    cone = _Cone(grid, cosmology, sources.ravel(), angles, _cells(grid, thickness), whole_number("seed", seed, least=0))
    times, first_steps, began = cone.times(cosmology), whole_number("steps", steps), universe.a or 0.0
    if began > times[-1] * (1 + 1e-9):
        raise InputError(
            f"The light of these sources left them at a = {sources.min():.4g}, and the model is already at {began:g}. "
            "Call light_cone earlier, in place of the last advance."
        )
    side = min(grid.axes[name].length for name in "xy")
    if math.radians(degrees) * cone.distances[-1] > side and context.comm.rank == 0:
        warn_once(f"a map of {degrees:g} degrees is wider than the box at the farthest planes, which repeat across it.")

    def edges(each: Cosmology) -> Floats:
        far_first = cone.times(each)[::-1]
        return np.concatenate([np.linspace(began, far_first[0], first_steps + 1), far_first[1:], [1.0]])

    maps = Result(context, (*sources.shape, len(angles), len(angles)))
    planes = Result(context, (cone.count, *grid.shape[1:]))
    convergence, found = np.zeros((sources.size, *maps.shape[-2:])), np.empty(planes.shape)
    for step, plane in enumerate(range(cone.count + first_steps - 2, -2, -1)):
        universe.step(functools.partial(lambda each, at: edges(each)[at : at + 2].tolist(), at=step))
        if 0 <= plane < cone.count:
            taken = _Plane(universe.counts(), universe.per_mean, variations, cone, plane, maps, planes)
            found[plane] = taken.values
            convergence += cone.weights(cosmology, plane)[:, None, None] * cone.seen(plane, taken.values)
        universe.allow_interrupt()
    universe.close_kick()
    angles, distances, times = map(np.copy, (angles, cone.distances, times))  # a gradient reads the cone's own
    return LightCone(
        maps.handed_out(convergence.reshape(maps.shape)), angles, planes.handed_out(found), distances, times
    )


class _Plane(Taped):
    """One plane's overdensity, from painted counts. A tape that is on records it. Collective."""

    def __init__(
        self,
        counts: FieldCore,
        per_mean: float,
        variations: Variations,
        cone: _Cone,
        plane: int,
        maps: Result,
        planes: Result,
    ) -> None:
        self._counts, self._per_mean, self._variations, self._cone = counts.stored, per_mean, variations, cone
        self._plane, self._maps, self._planes = plane, maps, planes
        self.reads, self.keywords, context = [counts.stored], variations.parameters, counts.context
        mean = context.comm.broadcast(slab_mean(counts, cone.levels(plane)), "sharing a density plane")
        self.values: Floats = mean * per_mean - 1
        if context.tape is not None:
            context.tape.perform(self)

    def run(self) -> None:
        """It writes no field, and the user has the result."""

    def flows(self) -> list[tuple[Hashable, Hashable]]:
        return [(self._counts, self._maps), (self._counts, self._planes), *self._variations.flows_to(self._maps)]

    def reverse(self, backward: Backward) -> None:
        cone, plane, weights = self._cone, self._plane, np.zeros(self.values.shape)
        if self._planes in backward.records:
            weights += backward.records[self._planes][plane]
        if self._maps in backward.records:
            by_maps = backward.records[self._maps].reshape(-1, *self._maps.shape[-2:])
            by_seen = (cone.weights(self._variations.cosmology, plane)[:, None, None] * by_maps).sum(axis=0)
            for nodes, shares in cone.corners(plane):
                np.add.at(weights, nodes, by_seen * shares)
            by_kernel = (by_maps * cone.seen(plane, self.values)).sum(axis=(1, 2))
            self._variations.pass_back(backward, lambda each: cone.weights(each, plane), by_kernel)
        if self._counts in backward.active:
            add_to_slab(backward.weight(self._counts), cone.levels(plane), weights * self._per_mean)


def _sources(redshift: Any) -> Floats:
    """The sources' scale factors."""
    redshifts = numbers("The sources' redshifts", redshift).astype(float)
    if redshifts.ndim > 1 or not redshifts.size or not ((redshifts >= 1e-4) & (redshifts <= 1e4)).all():
        raise InputError(
            f"redshift is that of the sources: a number from 0.0001 to 10000, or a list of them; got {redshift!r}."
        )
    return np.asarray(1 / (1 + redshifts))


def _angles(degrees: Any, pixels: Any) -> Floats:
    width, count = positive_number("degrees", degrees), whole_number("pixels", pixels)
    if width > _MOST_DEGREES or count > _MOST_PIXELS:
        raise InputError(
            f"A map is flat, and is held whole on each rank, so it has at most {_MOST_DEGREES:g} degrees and "
            f"{_MOST_PIXELS} pixels along a side; got {width:g} and {count}."
        )
    return (np.arange(count) + 0.5 - count / 2) * (width / count)


def _cells(grid: Grid, thickness: Any) -> int:
    wanted = min(_THICKNESS, grid.axes["z"].length) if thickness is None else positive_number("thickness", thickness)
    if wanted > grid.axes["z"].length:
        raise InputError(f"thickness is at most the box's {grid.axes['z'].length:g} Mpc/h along z; got {wanted:g}.")
    return max(1, round(wanted * grid.axes["z"].cells / grid.axes["z"].length))
