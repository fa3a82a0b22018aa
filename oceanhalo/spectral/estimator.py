"""Measuring the power of one field or two in shells of |k|, with its adjoint."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oceanhalo.devices.device import Array
from oceanhalo.domain.field import FieldCore, temporary
from oceanhalo.domain.operation import perform
from oceanhalo.domain.quantity import QuantityCore
from oceanhalo.domain.taping import Backward, Result, Taped
from oceanhalo.grid.axis import Floats
from oceanhalo.grid.box import AXES
from oceanhalo.grid.grid import Grid
from oceanhalo.spectral import waves
from oceanhalo.spectral.binning import BinSums
from oceanhalo.spectral.fft import FFTCore

MULTIPOLES = {0: (1.0,), 2: (-0.5, 1.5), 4: (3 / 8, -30 / 8, 35 / 8)}
"""Legendre's polynomials, by the powers of the square of their argument."""


class PowerSpectrum(NamedTuple):
    """A measured spectrum, as a named tuple of NumPy arrays with an entry for each bin. It is the same on all ranks.

    Attributes:
        k: The mean wavenumber.
        power: The mean power.
        modes: The number of modes. k and -k both count.
    """

    k: Floats
    power: Floats
    modes: NDArray[np.int64]


class Estimator(NamedTuple):
    """Bin n has the modes nearest n fundamentals."""

    most_k: float
    scale: float = 1.0
    """Each field is taken times this."""
    deconvolve: bool = False
    multipole: int = 0
    line_of_sight: str = "z"

    def factors(self, grid: Grid, lines: tuple[Floats, ...], k: Floats) -> Any:
        """What each mode's power is multiplied by."""
        found: Any = waves.volume(grid) * (self.scale / grid.cells) ** 2
        by_axis = dict(zip(grid.axes, lines[::-1], strict=False))
        for name, line in by_axis.items() if self.deconvolve else ():
            found = found / waves.cloud_window(line, grid.axes[name]) ** 2
        if self.multipole:
            squared = (by_axis[self.line_of_sight] / np.where(k > 0, k, 1)) ** 2
            found = found * np.polynomial.polynomial.polyval(squared, MULTIPOLES[self.multipole])
        return found * (2 * self.multipole + 1)


def measure(make_fft: Callable[[], FFTCore], quantities: Sequence[QuantityCore], how: Estimator) -> PowerSpectrum:
    """Of one quantity, or across two. A tape that is on records it, and makes an FFT again if it must. Collective."""
    context = quantities[0].context
    if context.tape is not None:
        quantities = [_as_field(each, number) for number, each in enumerate(quantities)]
    k, power, modes = _measured(make_fft(), quantities, how)
    used = modes > 0
    result = Result(context, (int(used.sum()),))
    if context.tape is not None:
        context.tape.perform(_Measuring(make_fft, quantities, how, modes, result))
    return PowerSpectrum(k[used] / modes[used], result.handed_out(power[used] / modes[used]), modes[used])


def _as_field(quantity: QuantityCore, number: int) -> FieldCore:
    if isinstance(quantity, FieldCore):
        return quantity
    catalogue, tape = quantity.context.catalogue(), quantity.context.tape
    name = f"a spectrum's field {number} {quantity.kind.stagger}"
    field: FieldCore = catalogue.hidden_core(replace(quantity.kind, name=name))
    assert tape is not None
    tape.set(field, quantity)
    return field


def _measured(fft: FFTCore, quantities: Sequence[QuantityCore], how: Estimator) -> tuple[Floats, Floats, Any]:
    """Each bin's sum of k and of power, and its count. Bin 0 counts as empty."""
    context, grid, first = fft.context, fft.context.grid, fft.transform.spectrum
    perform(context, fft.forward(quantities[0]))
    if len(quantities) > 1:
        perform(context, fft.keep(first := fft.new_block()), fft.forward(quantities[1]))
    bins = round(how.most_k / waves.fundamental(grid)) + 1
    sums, modes = BinSums(2 * bins), np.zeros(bins, np.int64)
    for slab, lines, k, numbers in _shells(fft, bins):
        a = fft.device.read(first[slab]).astype(complex)
        b = a if len(quantities) == 1 else fft.device.read(fft.transform.spectrum[slab]).astype(complex)
        b, inside = _moved(grid, b, lines, quantities[-1], quantities[0]), numbers > 0
        counts = np.broadcast_to(waves.multiplicity(grid, lines), k.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            power = (a.real * b.real + a.imag * b.imag) * how.factors(grid, lines, k) * counts
        modes += np.bincount(numbers[inside], counts[inside], bins).astype(np.int64)
        sums.add(numbers[inside], (k * counts)[inside])
        sums.add(numbers[inside] + bins, power[inside])
    k_sums, power_sums = sums.over_ranks(context.comm, "the power spectrum").reshape(2, bins)
    return k_sums, power_sums, sum(context.comm.allgather(modes, "counting modes"))


def _shells(fft: FFTCore, bins: int) -> Iterator[tuple[tuple[slice, ...], tuple[Floats, ...], Floats, NDArray[Any]]]:
    """The block's parts, with their wavenumbers, |k| and bins. A mode beyond the last bin is in bin 0."""
    for slab, lines in fft.parts():
        k = waves.magnitude(lines)
        numbers = np.rint(k / waves.fundamental(fft.context.grid)).astype(np.intp)
        yield slab, lines, k, np.where(numbers < bins, numbers, 0)


def _moved(grid: Grid, modes: Array, lines: tuple[Floats, ...], of: QuantityCore, to: QuantityCore) -> Array:
    """The modes of a quantity, had it been sampled where another is. The shortest wave is zero half a cell on.

    The arithmetic is real, since the rounding of NumPy's complex products may depend on an array's shape.
    """
    for (name, axis), k in zip(grid.axes.items(), lines[::-1], strict=False):
        if cells := (of.kind.stagger[AXES.index(name)] - to.kind.stagger[AXES.index(name)]) / 2:
            angle, kept = k * (cells * axis.length / axis.cells), ~waves.is_shortest(k, axis)
            cos, sin = np.cos(angle) * kept, np.sin(angle) * kept
            modes = modes.real * cos - modes.imag * sin + 1j * (modes.real * sin + modes.imag * cos)
    return modes


class _Measuring(Taped):
    def __init__(
        self, make_fft: Callable[[], FFTCore], fields: Sequence[Any], how: Estimator, modes: Any, result: Result
    ) -> None:
        self._make_fft, self._fields, self._how, self._modes, self._result = make_fft, fields, how, modes, result
        self.reads = self.needs = [field.stored for field in fields]

    def run(self) -> None:
        """It writes no field, and the user has the result."""

    def flows(self) -> list[tuple[Hashable, Hashable]]:
        return [(field, self._result) for field in self.reads]

    def reverse(self, backward: Backward) -> None:
        """Each field's weight is the other field, filtered."""
        fft, used, by_mode = self._make_fft(), self._modes > 0, np.zeros(len(self._modes))
        by_mode[used] = backward.records[self._result] / self._modes[used] * fft.context.grid.cells
        by_mode *= 2 if len(self._fields) == 1 else 1
        for field, other in zip(self._fields, self._fields[::-1], strict=True):
            if field.stored in backward.active:
                perform(fft.context, fft.forward(other))
                self._filter(fft, by_mode, other, field)
                with temporary(field.halos, replace(field.kind, name="a spectrum's weights", constant=False)) as own:
                    perform(fft.context, fft.inverse(own.stored))
                    fft.device.add(backward.weight(field.stored).entries(), own.entries())

    def _filter(self, fft: FFTCore, by_mode: Floats, of: FieldCore, to: FieldCore) -> None:
        grid = fft.context.grid
        for slab, lines, k, numbers in _shells(fft, len(by_mode)):
            part = fft.transform.spectrum[slab]
            modes = _moved(grid, fft.device.read(part).astype(complex), lines, of, to)
            fft.device.write(part, modes * (by_mode[numbers] * self._how.factors(grid, lines, k)))
