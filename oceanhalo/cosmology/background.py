"""A flat universe of matter and a cosmological constant: its expansion, its growth and its linear spectrum."""

import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.faces import core_of
from oceanhalo.grid.axis import Floats
from oceanhalo.guards import Settled
from oceanhalo.notices import warn_once

EARLIEST, LATEST = 1e-5, 100.0
"""The scale factors between which growth is known."""
_CMB_KELVIN = 2.7255
_FIT_WAVENUMBERS = np.logspace(-6, 4, 4001)
_SIGMA8_NEEDS = (0.005, 2.0)
"""The wavenumbers that hold all but a thousandth of sigma8."""


class LinearSpectrum:
    """P(k) today, as a table of logarithms. `source` names it in messages."""

    def __init__(self, k: Floats, power: Floats, source: str) -> None:
        self._log_k, self._log_power, self.source = np.log(k), np.log(power), source

    def __call__(self, k: ArrayLike) -> Any:
        wanted = np.asarray(k, float)
        if wanted.size:
            self.require_cover(float(wanted.min()), float(wanted.max()), "these wavenumbers")
        return np.exp(np.interp(np.log(wanted), self._log_k, self._log_power))

    def covers(self, least: float, most: float) -> bool:
        low, high = np.exp(self._log_k[[0, -1]])
        return bool(least >= low * (1 - 1e-9) and most <= high * (1 + 1e-9))

    def require_cover(self, least: float, most: float, user: str) -> None:
        if not self.covers(least, most):
            low, high = np.exp(self._log_k[[0, -1]])
            raise InputError(
                f"P(k) is needed from k = {least:.4g} to {most:.4g} h/Mpc for {user}, but {self.source} runs from "
                f"{low:.4g} to {high:.4g}. Give a wider table: kmax in CAMB, P_k_max_h/Mpc in CLASS."
            )

    def normalise(self, sigma8: float | None, power: Callable[[Floats], Any], warn: bool) -> float | None:
        """Rescale to sigma8, if it is given. Returns that, or else the table's own if it is wide enough to tell.

        `power` is the cosmology's public method, which a subclass may have shaped.
        """
        if sigma8 is None and not self.covers(*_SIGMA8_NEEDS):
            return None
        self.require_cover(*_SIGMA8_NEEDS, "sigma8 (leave it out to take the table as it is)")
        log_k = np.linspace(self._log_k[0], self._log_k[-1], 20001)
        k = np.exp(log_k)
        x = np.maximum(8 * k, 1e-3)  # below that the window is 1, and its formula all rounding
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        own = math.sqrt(np.trapezoid(k**3 * power(k) * window**2, log_k) / (2 * math.pi**2))
        wanted = sigma8 or own
        self._log_power += 2 * math.log(wanted / own)
        if warn and abs(own / wanted - 1) > 0.02:
            warn_once(f"{self.source} has sigma8 = {own:.4g} and is rescaled to {wanted:g}. Are its units Mpc/h?")
        return wanted

    def fingerprint(self) -> str:
        """A summary for a resumed run to compare. It is rounded, since logarithms differ in their last bit."""
        return f"{len(self._log_k)} rows, mean ln k {self._log_k.mean():.7f}, ln P {self._log_power.mean():.7f}"


@dataclass
class Parameters:
    omega_m: float
    h: float
    omega_b: float
    n_s: float | None
    sigma8: float | None
    spectrum: LinearSpectrum = field(init=False)


class Cosmology(Settled):
    """Lengths are comoving Mpc/h. Radiation is left out. The methods take numbers or arrays, and `a` is a scale factor.

    omega_m   all matter today, over the critical density; `omega_b` is the baryons' part of it
    h         H0 over 100 km/s/Mpc
    n_s       the primordial spectrum's index
    sigma8    the linear overdensity's rms today, in spheres of 8 Mpc/h
    spectrum  a CAMB or CLASS table of the linear P(k), in place of the fit of Eisenstein and Hu. With it `n_s`
              is not needed, and a `sigma8` rescales it.
    """

    def __init__(
        self,
        *,
        omega_m: float,
        omega_b: float,
        h: float,
        n_s: float | None = None,
        sigma8: float | None = None,
        spectrum: str | os.PathLike[str] | None = None,
    ) -> None:
        self._oh_core = core = Parameters(
            positive_number("omega_m", omega_m),
            positive_number("h", h),
            positive_number("omega_b", omega_b, or_zero=True),
            None if n_s is None else finite_number("n_s", n_s),
            None if sigma8 is None else positive_number("sigma8", sigma8),
        )
        if not self.omega_b <= self.omega_m <= 1:
            raise InputError(
                f"omega_b <= omega_m <= 1 must hold, for omega_m counts baryons; got {omega_b}, {omega_m}."
            )
        if self.h > 5:
            raise InputError(f"h is H0 over 100 km/s/Mpc, so it cannot be {h}. Did you mean {h / 100:g}?")
        if not isinstance(spectrum, str | os.PathLike | None):
            raise InputError(f"spectrum must be the path of a table of k and P, not {type(spectrum).__name__}.")
        if spectrum is None and (n_s is None or sigma8 is None):
            raise InputError("Give n_s and sigma8 for the fitted spectrum, or spectrum= with a CAMB or CLASS table.")
        core.spectrum = _fitted(self) if spectrum is None else _tabulated(self, os.fspath(spectrum))
        core.sigma8 = core.spectrum.normalise(self.sigma8, self.power, warn=spectrum is not None)

    # Read-only, since the spectrum and the growth are worked out from them once.
    @property
    def omega_m(self) -> float:
        """All matter today, over the critical density."""
        return core_of(self).omega_m

    @property
    def omega_b(self) -> float:
        """The baryons today, over the critical density."""
        return core_of(self).omega_b

    @property
    def h(self) -> float:
        """H0 over 100 km/s/Mpc."""
        return core_of(self).h

    @property
    def n_s(self) -> float | None:
        """The primordial spectrum's index, if it was given."""
        return core_of(self).n_s

    @property
    def sigma8(self) -> float | None:
        """sigma8 as given, or else the table's own if it is wide enough to tell."""
        return core_of(self).sigma8

    def hubble(self, a: ArrayLike) -> Any:
        """H(a) / H0."""
        return np.sqrt(self.omega_m / _scale_factors(a) ** 3 + 1 - self.omega_m)

    def growth(self, a: ArrayLike, *, order: int = 1) -> Any:
        """D1, which is 1 today, or D2, which is near -3/7 D1^2."""
        return _growth(self, a, order)[0] * _scale_factors(a) ** order / _growth(self, 1.0, 1)[0] ** order

    def growth_rate(self, a: ArrayLike, *, order: int = 1) -> Any:
        """d ln D / d ln a."""
        value, slope = _growth(self, a, order)
        return order + slope / value

    def power(self, k: ArrayLike) -> Any:
        """The linear spectrum today, in (Mpc/h)^3, at wavenumbers in h/Mpc."""
        return core_of(self).spectrum(k)

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={getattr(self, name)}" for name in ("omega_m", "omega_b", "h", "n_s", "sigma8"))
        return f"<Cosmology {numbers}, with {core_of(self).spectrum.source}>"


def step_factors(cosmology: Cosmology, start: float, end: float) -> tuple[float, float, float]:
    """FastPM's factors for a kick, a drift and a kick, with which a linear wave grows exactly in any step."""
    times = np.array([start, (start + end) / 2, end])
    growth = cosmology.growth(times)
    momentum = times**2 * cosmology.hubble(times) * cosmology.growth_rate(times) * growth
    opening, closing = np.diff(momentum) / growth[::2]
    return float(opening), float((growth[2] - growth[0]) / momentum[1]), float(closing)


def _fitted(of: Cosmology) -> LinearSpectrum:
    from colossus.cosmology import power_spectrum  # slow to import

    if not 0 < of.omega_b < of.omega_m:
        raise InputError("The fitted spectrum needs both baryons and dark matter: 0 < omega_b < omega_m.")
    transfer = power_spectrum.modelEisenstein98(_FIT_WAVENUMBERS, of.h, of.omega_m, of.omega_b, _CMB_KELVIN)
    return LinearSpectrum(_FIT_WAVENUMBERS, transfer**2 * _FIT_WAVENUMBERS ** (of.n_s or 0.0), "the fitted spectrum")


def _tabulated(cosmology: Cosmology, path: str) -> LinearSpectrum:
    from oceanhalo.cosmology.spectrum_table import read_spectrum

    k, power, redshift = read_spectrum(Path(path))
    return LinearSpectrum(k, power / cosmology.growth(1 / (1 + redshift)) ** 2 if redshift else power, path)


def _growth(cosmology: Cosmology, a: ArrayLike, order: int) -> Any:
    """D / a^order, with D1 near a early on, and its slope in ln a."""
    first = 2 * int(one_of("order", str(order), ("1", "2"))) - 2
    factors = _scale_factors(a)
    return _solved(cosmology.omega_m)(np.log(factors).ravel())[first : first + 2].reshape(2, *factors.shape)


def _scale_factors(a: ArrayLike) -> Floats:
    factors = np.asarray(a, float)
    if not ((factors >= EARLIEST) & (factors <= LATEST)).all():
        raise InputError(f"A scale factor, 1 / (1 + redshift), must be from {EARLIEST:g} to {LATEST:g}; got {factors}.")
    return factors


@functools.lru_cache(16)
def _solved(omega_m: float) -> Any:
    """The equations of growth to second order in ln a, divided by their solutions in a universe of matter alone."""
    from scipy.integrate import solve_ivp  # slow to import

    def slopes(log_a: float, state: Floats) -> list[float]:
        matter = 1.5 * omega_m / (omega_m + (1 - omega_m) * math.exp(3 * log_a))
        first, first_slope, second, second_slope = state
        return [
            first_slope,
            -(4 - matter) * first_slope - (3 - 2 * matter) * first,
            second_slope,
            -(6 - matter) * second_slope - (8 - 3 * matter) * second - matter * first**2,
        ]

    span = (math.log(EARLIEST), math.log(LATEST))
    return solve_ivp(
        slopes, span, [1, 0, -3 / 7, 0], "DOP853", dense_output=True, rtol=1e-11, atol=1e-14, max_step=0.5
    ).sol
