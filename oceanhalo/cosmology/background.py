"""`Cosmology`: a flat universe's expansion, its growth and its linear spectrum."""

import copy
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.cosmology.expansion import EARLIEST, LATEST, Expansion
from oceanhalo.cosmology.linear import LinearSpectrum, fitted
from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.guards import Settled

PARAMETERS = ("omega_m", "omega_b", "h", "n_s", "sigma8", "w0", "wa")


class Table(NamedTuple):
    """A spectrum as the user gave it."""

    k: Floats
    power: Floats
    redshift: float
    source: str


@dataclass
class Parameters:
    omega_m: float
    h: float
    omega_b: float
    n_s: float | None
    sigma8: float | None
    """As it was given."""
    w0: float
    wa: float
    table: Table | None = None
    spectrum: LinearSpectrum = field(init=False)
    normalised_to: float | None = field(init=False)

    @property
    def expansion(self) -> Expansion:
        return Expansion(self.omega_m, self.w0, self.wa)

    def numbers(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in PARAMETERS} | {"sigma8": self.normalised_to}


class Cosmology(Settled):
    """A flat universe of matter and dark energy, with its expansion, its linear growth and its linear spectrum.

    Lengths are comoving Mpc/h. Radiation and neutrinos are left out. The methods take numbers or arrays of any shape,
    and none is collective.

    Args:
        omega_m: The density of all matter today, over the critical density. It is above 0, and at most 1.
        omega_b: The baryons' part of `omega_m`. The fitted spectrum needs it above 0 and below `omega_m`.
        h: H0 over 100 km/s/Mpc.
        n_s: The primordial spectrum's index. It is needed unless `spectrum` is given.
        sigma8: The linear overdensity's rms today, in spheres of 8 Mpc/h. It is needed unless `spectrum` is given,
            which it then rescales.
        spectrum: The linear P(k) in place of the fit of Eisenstein and Hu, with k in h/Mpc and P in (Mpc/h)³. It is
            the path of a CAMB or CLASS table, or a pair of arrays `(k, P)` for today.
        w0: Dark energy's pressure over its density today, from -5 to 5.
        wa: How that ratio changes, as `w0 + wa * (1 - a)`. It is from -5 to 5, and `w0 + wa` must be negative.
    """

    def __init__(
        self,
        *,
        omega_m: float,
        omega_b: float,
        h: float,
        n_s: float | None = None,
        sigma8: float | None = None,
        spectrum: str | os.PathLike[str] | Sequence[ArrayLike] | None = None,
        w0: float = -1.0,
        wa: float = 0.0,
    ) -> None:
        self._oh_core = core = Parameters(
            positive_number("omega_m", omega_m),
            positive_number("h", h),
            positive_number("omega_b", omega_b, or_zero=True),
            None if n_s is None else finite_number("n_s", n_s),
            None if sigma8 is None else positive_number("sigma8", sigma8),
            finite_number("w0", w0),
            finite_number("wa", wa),
        )
        if not self.omega_b <= self.omega_m <= 1:
            raise InputError(
                f"omega_b <= omega_m <= 1 must hold, for omega_m counts baryons; got {omega_b}, {omega_m}."
            )
        if self.h > 5:
            raise InputError(f"h is H0 over 100 km/s/Mpc, so it cannot be {h}. Did you mean {h / 100:g}?")
        if not (core.w0 + core.wa < 0 and max(abs(core.w0), abs(core.wa)) <= 5):
            raise InputError(
                f"w0 + wa must be negative, or dark energy would rule the early universe, and each must be from -5 to "
                f"5; got w0 = {w0:g} and wa = {wa:g}. A cosmological constant has w0=-1 and wa=0."
            )
        if spectrum is None and (n_s is None or sigma8 is None):
            raise InputError("Give n_s and sigma8 for the fitted spectrum, or spectrum= with a CAMB or CLASS table.")
        core.table = None if spectrum is None else _table(spectrum)
        _find_spectrum(self, warn=True)

    # Read-only, since the spectrum and the growth are worked out from them once.
    @property
    def omega_m(self) -> float:
        """The density of all matter today, over the critical density."""
        return core_of(self).omega_m

    @property
    def omega_b(self) -> float:
        """The density of baryons today, over the critical density."""
        return core_of(self).omega_b

    @property
    def h(self) -> float:
        """H0 over 100 km/s/Mpc."""
        return core_of(self).h

    @property
    def n_s(self) -> float | None:
        """The primordial spectrum's index, or None if it was not given."""
        return core_of(self).n_s

    @property
    def sigma8(self) -> float | None:
        """The linear overdensity's rms today, in spheres of 8 Mpc/h.

        If it was not given it is that of the `spectrum`, or None if that covers too few wavenumbers to tell.
        """
        return core_of(self).normalised_to

    # No plain properties, since a subclass may keep attributes of its own under these names.
    @functools.cached_property
    def w0(self) -> float:
        """Dark energy's pressure over its density today."""
        return core_of(self).w0

    @functools.cached_property
    def wa(self) -> float:
        """How dark energy's pressure over its density changes with the scale factor, as `w0 + wa * (1 - a)`."""
        return core_of(self).wa

    def hubble(self, a: ArrayLike) -> Any:
        """Return the expansion rate over today's, H(a) / H0.

        Args:
            a: Scale factors, from 1e-5 to 100.
        """
        return core_of(self).expansion.hubble(_scale_factors(a))

    def comoving_distance(self, a: ArrayLike) -> Any:
        """Return the comoving distance in Mpc/h to a source whose light arrives today.

        Args:
            a: The scale factors at which the light left, from 1e-5 to 100. Above 1 the distance is negative.
        """
        return core_of(self).expansion.distance(_scale_factors(a))

    def scale_factor(self, distance: ArrayLike) -> Any:
        """Return the scale factor at which light that arrives today left a source. It inverts `comoving_distance`.

        Args:
            distance: Comoving distances in Mpc/h, from 0 to that of a scale factor of 1e-5.
        """
        distances, farthest = np.asarray(distance, float), self.comoving_distance(EARLIEST)
        if not ((distances >= 0) & (distances <= farthest)).all():
            raise InputError(f"A comoving distance must be from 0 to {farthest:.0f} Mpc/h; got {distances}.")
        return core_of(self).expansion.scale_factor(distances)

    def growth(self, a: ArrayLike, *, order: int = 1) -> Any:
        """Return the growth factor D of perturbations.

        Args:
            a: Scale factors, from 1e-5 to 100.
            order: 1 for the linear D1, which is 1 today, or 2 for D2, which is near `-3/7 D1²`.
        """
        return _growth(self, a, order)[0] * _scale_factors(a) ** order / _growth(self, 1.0, 1)[0] ** order

    def growth_rate(self, a: ArrayLike, *, order: int = 1) -> Any:
        """Return the growth rate, d ln D / d ln a.

        Args:
            a: Scale factors, from 1e-5 to 100.
            order: That of the growth factor D, 1 or 2.
        """
        value, slope = _growth(self, a, order)
        return order + slope / value

    def power(self, k: ArrayLike) -> Any:
        """Return the linear power spectrum today, in (Mpc/h)³.

        Args:
            k: Wavenumbers in h/Mpc. One outside the spectrum's table is an error.
        """
        return core_of(self).spectrum(k)

    def _oh_why_fixed(self, name: str, value: Any) -> str | None:
        if name in ("w0", "wa") and type(self) is Cosmology:
            return f"Make a new Cosmology with {name}= instead."
        return super()._oh_why_fixed(name, value)

    def __repr__(self) -> str:
        shown = PARAMETERS if core_of(self).expansion[1:] != (-1, 0) else PARAMETERS[:-2]
        numbers = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"<Cosmology {numbers}, with {core_of(self).spectrum.source}>"


def step_factors(cosmology: Cosmology, start: float, end: float) -> tuple[float, float, float]:
    """FastPM's factors for a kick, a drift and a kick, with which a linear wave grows exactly in any step."""
    times = np.array([start, (start + end) / 2, end])
    growth = cosmology.growth(times)
    momentum = times**2 * cosmology.hubble(times) * cosmology.growth_rate(times) * growth
    opening, closing = np.diff(momentum) / growth[::2]
    return float(opening), float((growth[2] - growth[0]) / momentum[1]), float(closing)


def varied(cosmology: Cosmology, name: str, value: float) -> Cosmology:
    """A copy with one parameter changed a little, unchecked. It keeps a subclass's methods."""
    numbers = core_of(cosmology).numbers()
    own = [key for key in vars(cosmology) if key not in (*numbers, "_oh_core")]
    if own := own + [key for key in ("w0", "wa") if getattr(cosmology, key) != numbers[key]]:
        raise InputError(
            f"{type(cosmology).__name__} keeps {own[0]} of its own, which may depend on {name} in a way that a "
            "gradient cannot follow. Compute it in a method or a plain property, or make a constant an attribute of "
            "the class. Give w0 and wa to Cosmology."
        )
    other = copy.copy(cosmology)
    changes: dict[str, Any] = {name: value}
    other._oh_core = replace(core_of(cosmology), **changes)  # noqa: SLF001
    vars(other).pop(name, None)
    _find_spectrum(other, warn=False)
    return other


def _find_spectrum(cosmology: Cosmology, warn: bool) -> None:
    core = core_of(cosmology)
    core.normalised_to = core.sigma8
    if core.table is None:
        core.spectrum = fitted(cosmology.omega_m, cosmology.omega_b, cosmology.h, cosmology.n_s or 0.0)
    else:
        k, power, redshift, source = core.table
        today = power / cosmology.growth(1 / (1 + redshift)) ** 2 if redshift else power
        core.spectrum = LinearSpectrum(k, today, source)
    core.normalised_to = core.spectrum.normalise(cosmology.sigma8, cosmology.power, warn and core.table is not None)


def _table(spectrum: Any) -> Table:
    from oceanhalo.cosmology import spectrum_table  # pandas is slow to import

    if isinstance(spectrum, str | os.PathLike):
        return Table(*spectrum_table.read_spectrum(Path(spectrum)), os.fspath(spectrum))
    return Table(*spectrum_table.from_arrays(spectrum), 0.0, spectrum_table.ARRAYS)


def _growth(cosmology: Cosmology, a: ArrayLike, order: int) -> Any:
    return core_of(cosmology).expansion.growth(_scale_factors(a), int(one_of("order", str(order), ("1", "2"))))


def _scale_factors(a: ArrayLike) -> Floats:
    factors = np.asarray(a, float)
    if not ((factors >= EARLIEST) & (factors <= LATEST)).all():
        raise InputError(f"A scale factor, 1 / (1 + redshift), must be from {EARLIEST:g} to {LATEST:g}; got {factors}.")
    return factors
