"""The Fourier transform of a domain's fields, and Poisson's equation."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.device import Array
from oceanhalo.domain.context import in_turn
from oceanhalo.domain.domain import Domain
from oceanhalo.domain.field import Field
from oceanhalo.domain.quantity import SLAB_ENTRIES, Quantity
from oceanhalo.domain.trailing import padded, trailing_view
from oceanhalo.errors import InputError, one_of
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import ZERO, Box
from oceanhalo.grid.grid import Grid
from oceanhalo.guards import Settled, Unpicklable
from oceanhalo.spectral.decomposition import DECOMPOSITIONS
from oceanhalo.spectral.transform import Transform


class FFT(Settled, Unpicklable):
    """As NumPy's `rfftn` and `irfftn`, on a periodic domain. Every method is collective.

    decomposition  how a 3-D array is cut while it is transformed: "slabs", "pencils", or "auto" for the one
                   with the fewest transposes that leaves no rank idle

    On CPUs neither that nor the layout changes a bit of the result. On GPUs both may change its rounding.
    """

    def __init__(self, domain: Domain, *, decomposition: str = "auto") -> None:
        if not isinstance(domain, Domain):
            raise InputError(f"FFT takes a Domain, as in oh.FFT(domain); got {domain!r}.")
        require_periodic(domain.grid, "A Fourier transform")
        self.domain, self._context, self._device = domain, domain._context, domain._context.device
        self._transform = Transform(self._context, one_of("decomposition", decomposition, DECOMPOSITIONS))
        self._box: Box = self._transform.plan.stages[2][domain.rank]
        self._visible = (0,) * (3 - len(domain.grid.axes))
        self._lines = [each[part] for each, part in zip(_wavenumbers(domain.grid), self._box.slices, strict=True)]
        """This block's wavenumbers along z, y and x."""
        self._green = self._device.routine("spectra", "green")
        self._poisson: Array = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the whole spectrum, [z, y, x], which has only the wavenumbers from 0 up along x."""
        *outer, width = self.domain.grid.shape
        return (*outer, width // 2 + 1)

    @property
    def decomposition(self) -> str:
        return "pencils" if self._transform.plan.cuts[1] > 1 and len(self.shape) == 3 else "slabs"

    @property
    def spectrum(self) -> Array:
        """This rank's block, which may be empty: always the same NumPy or CuPy memory, to change in place."""
        return self._transform.spectrum.reshape(self._box.shape[len(self._visible) :])

    @spectrum.setter
    def spectrum(self, values: Any) -> None:
        self._device.copy(self.spectrum, values)

    @property
    def region(self) -> tuple[slice, ...]:
        """Where `spectrum` lies in the whole spectrum."""
        return self._box.slices[len(self._visible) :]

    @property
    def wavenumbers(self) -> dict[str, Array]:
        """By axis, in radians per unit of length: NumPy or CuPy arrays that broadcast against `spectrum`."""
        names, found = list(self.domain.grid.axes), {}
        for number, (name, line) in enumerate(zip(names, self._lines[::-1], strict=False)):
            found[name] = self._uploaded(line).reshape((*[1] * (len(names) - 1 - number), len(line), *[1] * number))
        return found

    @in_turn
    def forward(self, field: str | Quantity) -> Array:
        """Fill `spectrum` from a field, and return it."""
        quantity = self._own(field)
        with self._context.calling(quantity._fingerprint()), quantity._held() as buffer:
            self._transform.forward(trailing_view(self.domain.grid, buffer, self._context.tile.cells))
        return self.spectrum

    @in_turn
    def inverse(self, field: str | Field) -> None:
        """Set a field from `spectrum`, which is used up: a second inverse of it gives NaN."""
        target = self._target(field)
        with self._context.calling(target._fingerprint()):
            self._transform.inverse(trailing_view(self.domain.grid, target._buffer, self._context.tile.cells))
        target._sets += 1

    @in_turn
    def solve_poisson(self, source: str | Quantity, solution: str | Field) -> None:
        """Solve laplacian(solution) = source - mean(source), with mean 0, by the Green's function -1 / |k|^2.

        The two may be one field.
        """
        if self._own(source).stagger != self._target(solution).stagger:
            raise InputError("The source and the solution must have the same stagger. Use oh.interpolate.")
        if self._poisson is None:
            self._poisson = self._table(-1.0)
        self.forward(source)
        self._filter(self._poisson)
        self.inverse(solution)

    @in_turn
    def gather(self) -> NDArray[Any] | None:
        """The whole spectrum on rank 0, and None elsewhere."""
        comm, block = self._context.comm, self._transform.spectrum
        self._device.synchronize()
        whole = np.empty(padded(self.shape, 1), block.dtype) if comm.rank == 0 else None
        for rank in range(comm.size) if comm.rank == 0 else [comm.rank]:
            for slab in _slabs(self._transform.plan.stages[2][rank]):
                if rank == comm.rank:
                    values = self._device.read(block[slab.relative_to(self._box.lo).slices])
                else:
                    comm.receive(values := np.empty(slab.shape, block.dtype), rank, "gather of a spectrum")
                if whole is None:
                    comm.send(values, 0, "gather of a spectrum")
                else:
                    whole[slab.slices] = values
        return None if whole is None else whole.reshape(self.shape)

    def _own(self, field: str | Quantity) -> Quantity:
        quantity = self.domain[field] if isinstance(field, str) else field
        if not isinstance(quantity, Quantity) or quantity._context is not self._context or quantity._kind.one_axis:
            raise InputError(f"The FFT takes a field that fills its own domain, or the name of one; got {field!r}.")
        return quantity

    def _target(self, field: str | Field) -> Field:
        target = self._own(field)
        if not isinstance(target, Field) or target.constant:
            raise InputError(f"{target.name} cannot take the result. Give a field that is not constant.")
        return target

    def _uploaded(self, values: Floats) -> Array:
        array = self._device.empty(len(values), self._device.dtype)
        if len(values):
            self._device.write(array, values)
        return array

    def _table(self, scale: float, factors: Mapping[int, Floats] | None = None) -> Array:
        """For `_filter`. `factors` are along the lines of these numbers."""
        z, y, x = ((factors or {}).get(axis, np.ones(len(line))) for axis, line in enumerate(self._lines))
        return self._uploaded(np.concatenate([*(line * line for line in self._lines[::-1]), x, y, z * scale]))

    def _filter(self, table: Array, source: Array = None, turned: bool = False) -> None:
        """spectrum = source * the table's factors / |k|^2, times i if turned, and 0 at k = 0."""
        block = self._transform.spectrum
        if block.size:
            reals = [each.view(self._device.dtype) for each in (block if source is None else source, block)]
            self._green(block.size, *reals, table, (*block.shape[::-1], int(turned)))

    def _new_block(self) -> Array:
        self._context.storage.require_room(1)
        return self._transform.block(self._device.empty(2 * self._box.size, self._device.dtype))

    def _parts(self) -> Iterator[tuple[Array, tuple[Floats, ...]]]:
        """The block in parts that are small enough for the host, each with its wavenumbers along z, y and x."""
        for slab in _slabs(Box(ZERO, self._box.shape)):
            lines = np.ix_(*(line[part] for line, part in zip(self._lines, slab.slices, strict=True)))
            yield self._transform.spectrum[slab.slices], lines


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


def _slabs(box: Box) -> Iterator[Box]:
    return (slab for slab in box.slabs(SLAB_ENTRIES) if slab.size)
