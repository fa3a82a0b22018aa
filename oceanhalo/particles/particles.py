"""Particles on a domain."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.device import Array
from oceanhalo.domain.domain import Domain, named
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import Quantity
from oceanhalo.errors import InputError, finite_number, one_of
from oceanhalo.faces import core_of, in_turn
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.marks import warn_if_marked
from oceanhalo.particles import collecting, given
from oceanhalo.particles.carried import CarriedParticles
from oceanhalo.particles.taped import Adding, Moving, Painting, Reading


class Particles(Settled, Unpicklable):
    """Moving points with IDs and attributes. Each is held by the rank whose tile it is in.

    `particles[name]` is this rank's values of an attribute, or of `"id"`, and an attribute can be assigned to in that
    form. Methods are collective unless they say otherwise.

    Args:
        domain: A domain whose axes have equal cells.
        positions: The first particles, as for `add`. By default there are none.
        ids: As for `add`.
        attributes: As for `add`.
        local: As for `add`.

    Attributes:
        domain: The domain that they move over.
    """

    def __init__(
        self,
        domain: Domain,
        positions: Any = (),
        *,
        ids: Any = None,
        attributes: Mapping[str, Any] | None = None,
        local: bool = False,
    ) -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"Particles takes a Domain, as in oh.Particles(domain, positions); got {domain!r}.")
        self.domain, self._oh_core = domain, CarriedParticles(self, core_of(domain))
        self.add(positions, ids=ids, attributes=attributes, local=local)

    @property
    def count(self) -> int:
        """The number of particles on all ranks together."""
        return core_of(self).count

    @property
    def local_count(self) -> int:
        """The number of particles on this rank."""
        return core_of(self).store.count

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names of the attributes, without the ID and the coordinates."""
        return core_of(self).attributes

    def __getitem__(self, name: str) -> Array:
        """Return this rank's values of an attribute. Not collective.

        Args:
            name: The attribute's name, or `"id"`.

        Returns:
            A NumPy, CuPy or dpnp view, which is valid until the next `move`, `add` or `sort`.
        """
        return core_of(self).view(core_of(self).known(name, ("id", *self.attributes)))

    def __setitem__(self, name: str, values: Any) -> None:
        """Assign to this rank's values of an attribute, as in `particles["age"] += dt`. Not collective.

        Args:
            name: The attribute's name.
            values: A number, or one for each of this rank's particles.
        """
        core_of(self).assign(core_of(self).known(name, self.attributes), values)

    @in_turn
    def add(
        self, positions: Any, *, ids: Any = None, attributes: Mapping[str, Any] | None = None, local: bool = False
    ) -> None:
        """Add particles.

        Args:
            positions: A row of (x, y, z) for each, with a column for each of the grid's axes. Periodic axes wrap, and
                a position beyond a wall is an error.
            ids: Whole numbers that no other particle has. By default they are the next in turn, from 0.
            attributes: By name, a number or one for each particle. Whole numbers are kept as int64, and others in the
                domain's dtype. An attribute that a particle was not given is 0.
            local: Whether each rank gives particles of its own, from anywhere in the domain. By default every rank
                gives all of them.
        """
        core = core_of(self)
        warn_if_marked([positions, *(attributes.values() if isinstance(attributes, Mapping) else ())], "a new particle")
        newcomers = core.newcomers(positions, ids, attributes, local)
        if core.is_on_tape:
            core.carry_out(Adding(core, newcomers))
        else:  # a tape takes them as they are when it first uses them
            core.add(newcomers)

    @in_turn
    def move(self, dt: float, /, **velocities: str | float) -> None:
        """Move the particles by `dt` times their velocities, as in `move(60.0, x="u", y="v")`.

        They go to their new owners, however far that is. One that meets a wall stops on it.

        Args:
            dt: The length of the step.
            **velocities: By axis, the name of a real attribute, or a number for all the particles. On a sphere they
                are in metres per unit of time, while positions are in degrees.
        """
        core, dt = core_of(self), finite_number("dt", dt)
        if not velocities:
            raise InputError('Name the velocity along each axis that moves, as in move(dt, x="u", y="v").')
        for axis, velocity in velocities.items():
            one_of("An axis to move along", axis, self.domain.grid.axes)
            if isinstance(velocity, str):
                core.real(velocity)
            else:
                finite_number(f"The velocity along {axis}", velocity)
        warn_if_marked([*velocities.values()], "the velocity of a move")
        core.carry_out(Moving(core, dt, velocities))

    @in_turn
    def sort(self) -> None:
        """Put this rank's particles in the order of their cells, for speed. `add` and every fourth `move` do so too."""
        core_of(self).sort()

    @in_turn
    def read(self, field: str | Quantity, *, into: str | None = None) -> None:
        """Interpolate a field linearly to the particles, into an attribute.

        Args:
            field: A field, its name or a derived quantity. It may be staggered or constant. Near a wall its wall
                condition counts.
            into: The attribute's name, by default the field's. The attribute is made if it is new.
        """
        core = core_of(self)
        quantity = core.own(named(self.domain, field))
        name = given.attribute_name(quantity.name if into is None else into)
        if name in self.attributes:
            core.real(name)
        core.carry_out(Reading(core, core_of(quantity), name))

    @in_turn
    def paint(self, field: str | Field, *, weight: str | None = None) -> None:
        """Set a field to the cloud-in-cell sum of the particles, or of one of their attributes.

        What falls beyond a wall is mirrored back. The sums are exact, so neither the layout nor the particles' order
        changes a bit.

        Args:
            field: The field to set, or its name. It must have all the grid's axes, and not be constant.
            weight: The name of a real attribute to add up. By default each particle counts as 1.
        """
        core = core_of(self)
        target = core.own(named(self.domain, field), or_linked=True)
        if not isinstance(target, Field) or target.constant or len(target.shape) < len(self.domain.grid.axes):
            raise InputError(
                f"{target.name} cannot be painted. Give a field that has all the axes, and is not constant."
            )
        if weight is not None:
            core.real(weight)
        context = core_of(target).context
        core.carry_out(Painting(core, core_of(target), weight), is_aside=weight is None, context=context)
        context.painted.add(core_of(target).kind.name)

    @in_turn
    def positions(self) -> NDArray[np.float64] | None:
        """Return all particles' rows of (x, y, z) in the order of the IDs on rank 0, and None on the other ranks."""
        core = core_of(self)
        return core.context.leaving(core.collect("positions", core.coordinates))

    @in_turn
    def local_positions(self) -> NDArray[np.float64]:
        """Return this rank's rows of (x, y, z), in the order of its attributes, as a NumPy copy. Not collective."""
        return core_of(self).context.leaving(core_of(self).coordinates(slice(None)))

    @in_turn
    def gather(self, name: str) -> NDArray[Any] | None:
        """Collect all particles' values of an attribute on rank 0.

        Args:
            name: The attribute's name, or `"id"`.

        Returns:
            A NumPy array in the order of the IDs on rank 0, and None on the other ranks.
        """
        core = core_of(self)
        core.known(name, ("id", *self.attributes))
        return core.context.leaving(core.collect(name, lambda rows: core.store.read(name, rows)))

    @in_turn
    def checksum(self) -> int:
        """Return a 64-bit checksum of the IDs, positions and attributes, on all ranks. No layout changes it."""
        core = core_of(self)
        with core.context.calling(core.number):
            return collecting.checksum(core.comm, core.store)

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        if "_oh_core" in vars(self) and name in self.attributes:
            return f"Write particles[{name!r}] = ... instead."
        return super()._oh_why_fixed(name, value)

    def __repr__(self) -> str:
        names = ", ".join(self.attributes) or "none"
        return f"<Particles: {self.count:,}, {self.local_count:,} on this rank; attributes: {names}>"
