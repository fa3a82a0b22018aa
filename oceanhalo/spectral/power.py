"""`power_spectrum`, of any periodic fields."""

import reprlib
from collections.abc import Sequence

from oceanhalo.domain.quantity import Quantity, QuantityCore
from oceanhalo.errors import InputError, one_of
from oceanhalo.faces import core_of
from oceanhalo.grid.grid import Grid
from oceanhalo.notices import warn_once
from oceanhalo.spectral import waves
from oceanhalo.spectral.estimator import MULTIPOLES, Estimator, PowerSpectrum, measure
from oceanhalo.spectral.fft import FFTCore, require_periodic


def power_spectrum(
    a: Quantity, b: Quantity | None = None, *, multipole: int = 0, line_of_sight: str = "z", deconvolve: bool = False
) -> PowerSpectrum:
    """Measure the power spectrum of a periodic field, or the real part of the cross spectrum of two. Collective.

    The bins are one fundamental wide, and go up to the lowest Nyquist wavenumber. Each field is taken where its
    stagger puts it. Shot noise is left in.

    Args:
        a: A field or a derived quantity that has all the axes of a periodic grid of equal cells.
        b: Another of the same domain, for a cross spectrum.
        multipole: The Legendre multipole, 0, 2 or 4. The last two need three dimensions.
        line_of_sight: The axis that the multipole is about, `"x"`, `"y"` or `"z"`.
        deconvolve: Whether to divide each field by the cloud-in-cell window, as for painted particles.

    Returns:
        A named tuple of NumPy arrays with an entry for each bin, on all ranks. `k` is the mean wavenumber in radians
        per unit of length, `power` the mean of `|f|² V / N²` for a transform f, a volume V and N cells, and `modes`
        the number of modes.
    """
    cores = _checked([a] if b is None or b is a else [a, b])
    context, order = cores[0].context, checked_multipole(multipole)
    if order and len(context.grid.axes) < 3:
        raise InputError("Multipoles need a grid with x, y and z. Leave out multipole.")
    one_of("line_of_sight", line_of_sight, tuple("xyz"))
    how = Estimator(min(waves.nyquists(context.grid)), 1.0, bool(deconvolve), order, line_of_sight)
    with context.turn:
        _warn_if_meant_for_nodes(cores)
        domain = context.domain()
        return measure(lambda: FFTCore(domain, "auto"), cores, how)


def checked_multipole(multipole: int) -> int:
    return int(one_of("multipole", str(multipole), [*map(str, MULTIPOLES)]))


def _checked(given: Sequence[Quantity]) -> list[QuantityCore]:
    for each in given:
        if not isinstance(each, Quantity):
            raise InputError(
                f"power_spectrum takes fields or derived quantities; got {reprlib.repr(each)}. Make a field of an "
                "array with domain.field(name, array). A model has model.power_spectrum()."
            )
        core = core_of(each)
        _require_waves(core.context.grid)
        if not core.fills_grid:
            raise InputError(f"{each.name} lacks an axis of its grid. Put it on a domain that has just its own axes.")
        if core.context is not core_of(given[0]).context:
            raise InputError(
                f"{given[0].name} and {each.name} belong to different domains. Make both on one. For a universe "
                "with mesh=2, paint on the lattice: model.particles.paint(model.domain.field(name, stagger='xyz'))."
            )
        if core.context.domain() is None:
            raise InputError(f"The domain of {each.name} has been dropped. Keep it in a variable.")
    return [core_of(each) for each in given]


def _require_waves(grid: Grid) -> None:
    require_periodic(grid, "A power spectrum")
    if not waves.nyquists(grid):
        raise InputError("A power spectrum needs two or more cells along some axis.")


def _warn_if_meant_for_nodes(cores: Sequence[QuantityCore]) -> None:
    """A universe takes `delta` as values at the nodes, even from a field at the centres, where a paint is right."""
    context = cores[0].context
    if not context.has_lattice or cores[0].kind.stagger == cores[-1].kind.stagger or context.comm.rank:
        return
    for core in (each for each in cores if not all(each.kind.stagger)):
        if not context.painted.issuperset(kind.name for kind in core.kinds_read()):
            warn_once(
                f"{core.kind.name.partition('#')[0]} is taken to lie at the cells' centres, half a cell from the "
                "nodes on which a universe has its delta and its density. If it holds values at the nodes, make it "
                'with stagger="xyz", or this cross spectrum is too low at high k.'
            )
