"""The Fourier transform of a domain's fields, and Poisson's equation."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.device import Array
from oceanhalo.devices.work import SpectrumBlock
from oceanhalo.domain.core import DomainCore
from oceanhalo.domain.domain import Domain, named
from oceanhalo.domain.field import Field, stored_of
from oceanhalo.domain.gathering import SLAB_ENTRIES, gather_into
from oceanhalo.domain.operation import Operation, perform
from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.domain.storage import StoredField
from oceanhalo.domain.trailing import padded
from oceanhalo.errors import InputError, one_of
from oceanhalo.faces import core_of, in_turn
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import ZERO, Box
from oceanhalo.grid.grid import Grid
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.marks import warn_if_marked
from oceanhalo.spectral.decomposition import DECOMPOSITIONS
from oceanhalo.spectral.filters import Factors
from oceanhalo.spectral.taped import Follower
from oceanhalo.spectral.transform import Transform


class FFTCore:
    """The inside of an `FFT`. The caller of any method holds the `turn`."""

    def __init__(self, domain: DomainCore, decomposition: str) -> None:
        self.context, self.device, self.turn = domain.context, domain.device, domain.turn
        self.transform = Transform(self.context, decomposition)
        self.box: Box = self.transform.boxes.stages[2][domain.comm.rank]
        """This rank's block of the spectrum."""
        whole = _wavenumbers(self.context.grid)
        self.lines = [each[part] for each, part in zip(whole, self.box.slices, strict=True)]
        """This block's wavenumbers along z, y and x."""
        self._halos = domain.halos
        self._green = self.device.routine("spectra", "green")

    def forward(self, quantity: QuantityCore) -> Operation:
        def run() -> None:
            with quantity.reading() as stored:
                self.transform.forward(self.transform.tile(stored))

        return Operation(run, agreed=(quantity.fingerprint(),))

    def inverse(self, field: StoredField) -> Operation:
        transform = self.transform
        return Operation(lambda: transform.inverse(transform.tile(field)), sets=[field], agreed=(field.kind.name,))

    @functools.cached_property
    def follower(self) -> Follower:
        """What runs and records the transforms while a tape is on."""
        return Follower(self._halos, self.transform)

    @functools.cached_property
    def poisson(self) -> Array:
        """The table of the Green's function."""
        return self.table(-1.0)

    def own(self, quantity: Quantity) -> Quantity:
        if not isinstance(quantity, Quantity) or not self._fills(core_of(quantity)):
            raise InputError(f"The FFT takes a field that fills its own domain, or the name of one; got {quantity!r}.")
        return quantity

    def target(self, field: Field) -> Field:
        target = self.own(field)
        if not isinstance(target, Field) or target.constant:
            raise InputError(f"{target.name} cannot take the result. Give a field that is not constant.")
        return target

    def uploaded(self, values: Floats) -> Array:
        return self.device.uploaded(values.astype(self.device.dtype))

    def table(self, scale: float, factors: Mapping[int, Floats] | None = None) -> Array:
        """The table that `filter` takes. `factors` has a value for each wavenumber, by the number of its axis."""
        z, y, x = ((factors or {}).get(axis, np.ones(len(line))) for axis, line in enumerate(self.lines))
        return self.uploaded(np.concatenate([*(line * line for line in self.lines[::-1]), x, y, z * scale]))

    def filter(self, table: Array, source: Array = None, turned: bool = False) -> Operation:
        """spectrum = source * the table's factors / |k|^2, times i if turned, and 0 at k = 0."""

        def run() -> None:
            if (block := self.transform.spectrum).size:
                ends = (block if source is None else source, block)
                reals = [self.device.retyped(each, self.device.dtype) for each in ends]
                self._green(block.size, *reals, table, SpectrumBlock(block.shape, int(turned)))

        return Operation(run)

    def new_block(self) -> Array:
        self.context.storage.require_room(1)
        return self.transform.block(self.device.empty(2 * self.box.size, self.device.dtype))

    def keep(self, block: Array) -> Operation:
        """Copy the spectrum into a block of `new_block`'s."""
        return Operation(lambda: self.device.copy(block, self.transform.spectrum))

    def parts(self) -> Iterator[tuple[tuple[slice, ...], tuple[Floats, ...]]]:
        """Slices of the block that are small enough for the host, each with its wavenumbers along z, y and x."""
        for slab in (each for each in Box(ZERO, self.box.shape).slabs(SLAB_ENTRIES) if each.size):
            lines = np.ix_(*(line[part] for line, part in zip(self.lines, slab.slices, strict=True)))
            yield slab.slices, lines

    def _fills(self, quantity: QuantityCore) -> bool:
        return quantity.context is self.context and quantity.fills_grid


class FFT(Settled, Unpicklable):
    """The distributed Fourier transform of a domain's fields, with the conventions of NumPy's `rfftn` and `irfftn`.

    Every method is collective. On CPUs neither the decomposition nor the layout changes a bit of the result. On GPUs
    both may change its rounding.

    Args:
        domain: A domain whose axes are all periodic and have equal cells.
        decomposition: How a 3-D array is cut while it is transformed. It is `"slabs"`, `"pencils"`, or `"auto"` for
            the one with the fewest transposes that leaves no rank idle.

    Attributes:
        domain: The domain whose fields it transforms.
    """

    def __init__(self, domain: Domain, *, decomposition: str = "auto") -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"FFT takes a Domain, as in oh.FFT(domain); got {domain!r}.")
        require_periodic(domain.grid, "A Fourier transform")
        self.domain = domain
        self._oh_core = FFTCore(core_of(domain), one_of("decomposition", decomposition, DECOMPOSITIONS))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole spectrum, `[z, y, x // 2 + 1]`. Along x it has only the wavenumbers from 0 up."""
        *outer, width = self.domain.grid.shape
        return (*outer, width // 2 + 1)

    @property
    def decomposition(self) -> str:
        """The decomposition that is in use, `"slabs"` or `"pencils"`."""
        return "pencils" if core_of(self).transform.boxes.cuts[1] > 1 and len(self.shape) == 3 else "slabs"

    @property
    def spectrum(self) -> Array:
        """This rank's block of the spectrum, as a complex NumPy, CuPy or dpnp array. It may be empty.

        It is always the same memory. Change it in place, or assign to it, which copies the values in.
        """
        return core_of(self).transform.spectrum.reshape(core_of(self).box.shape[-len(self.shape) :])

    @spectrum.setter
    def spectrum(self, values: Any) -> None:
        core_of(self).device.copy(self.spectrum, values)

    @property
    def region(self) -> tuple[slice, ...]:
        """Where this rank's `spectrum` lies in the whole spectrum, as a slice for each axis."""
        return core_of(self).box.slices[-len(self.shape) :]

    @property
    def wavenumbers(self) -> dict[str, Array]:
        """The wavenumbers of this rank's block by the name of the axis, in radians per unit of length.

        They are arrays on the device that broadcast against `spectrum`.
        """
        names, found = list(self.domain.grid.axes), {}
        for number, (name, line) in enumerate(zip(names, core_of(self).lines[::-1], strict=False)):
            found[name] = (
                core_of(self).uploaded(line).reshape((*[1] * (len(names) - 1 - number), len(line), *[1] * number))
            )
        return found

    @in_turn
    def forward(self, field: str | Quantity) -> Array:
        """Transform a field into `spectrum`.

        Args:
            field: A field, its name or a derived quantity. It must have all the grid's axes.

        Returns:
            This rank's `spectrum`, and not a copy of it.
        """
        core = core_of(self)
        quantity = core.own(named(self.domain, field))
        if core.context.tape is None:
            perform(core.context, core.forward(core_of(quantity)))
        else:
            core.follower.forward(core.context.tape, quantity)
        return self.spectrum

    @in_turn
    def multiply(self, factors: Any) -> None:
        """Multiply `spectrum` in place. A gradient follows this, and no other change of the spectrum.

        Args:
            factors: Real or complex numbers that broadcast against this rank's `spectrum`, such as a function of
                `wavenumbers`.
        """
        core = core_of(self)
        warn_if_marked(factors, "a factor of a spectrum")
        core.device.synchronize()  # with NCCL that waits on other ranks, which the block below must not
        with core.context.comm.together("taking a spectrum's factors"):
            own = Factors(core.device, factors, self.spectrum.shape)
        if core.context.tape is None:
            own.multiply(core.transform.spectrum, conjugate=False)
        else:
            core.follower.multiply(core.context.tape, own)

    @in_turn
    def inverse(self, field: str | Field) -> None:
        """Set a field to the inverse transform of `spectrum`. That uses it up, so a second inverse gives NaN.

        Args:
            field: The field to set, or its name. It must have all the grid's axes, and not be constant.
        """
        core = core_of(self)
        target = stored_of(core.target(named(self.domain, field)))
        if core.context.tape is None:
            perform(core.context, core.inverse(target))
        else:
            core.follower.inverse(core.context.tape, target)

    @in_turn
    def solve_poisson(self, source: str | Quantity, solution: str | Field) -> None:
        """Solve `∇²solution = source - mean(source)` by the Green's function `-1 / k²`. It uses `spectrum` up.

        Args:
            source: A field, its name or a derived quantity.
            solution: The field to set, or its name, with the stagger of `source`. It may be `source` itself. It gets
                a mean of 0.
        """
        core = core_of(self)
        if core.own(named(self.domain, source)).stagger != core.target(named(self.domain, solution)).stagger:
            raise InputError("The source and the solution must have the same stagger. Use oh.interpolate.")
        self.forward(source)
        green = core.filter(core.poisson)
        if core.context.tape is None:
            perform(core.context, green)
        else:
            core.follower.filter(core.context.tape, lambda block, conjugate: perform(core.context, green))
        self.inverse(solution)

    @in_turn
    def gather(self) -> NDArray[Any] | None:
        """Return the whole spectrum as a NumPy array on rank 0, and None on the other ranks."""
        core = core_of(self)
        comm, block = core.context.comm, core.transform.spectrum
        core.device.synchronize()

        def read(slab: Box) -> NDArray[Any]:
            return core.device.read(block[slab.relative_to(core.box.lo).slices])

        whole = None if comm.rank else np.empty(padded(self.shape, 1), block.dtype)
        gather_into(whole, comm, core.transform.boxes.stages[2].__getitem__, read, "gather of a spectrum")
        return None if whole is None else core.context.leaving(whole.reshape(self.shape))


def require_periodic(grid: Grid, user: str) -> None:
    for name, axis in grid.axes.items():
        if not axis.periodic:
            raise InputError(f"{user} needs a periodic box, but the {name} axis has walls. Make it periodic.")
        if not axis.uniform:
            raise InputError(f"{user} needs equal cells, but the {name} axis is stretched. Give cells and bounds.")


def _wavenumbers(grid: Grid) -> list[Floats]:
    x, *others = grid.axes.values()
    lines: list[Any] = [np.arange(x.cells // 2 + 1) * (2 * math.pi / x.length)]
    for axis in others:
        whole = (np.arange(axis.cells) + axis.cells // 2) % axis.cells - axis.cells // 2
        lines.append(whole * (2 * math.pi / axis.length))
    return [*lines, np.zeros(1), np.zeros(1)][2::-1]
