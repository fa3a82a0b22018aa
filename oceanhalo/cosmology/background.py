"""A flat universe of matter and a cosmological constant: its expansion, its growth and its linear spectrum."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oceanhalo.errors import InputError, finite_number, one_of, positive_number
from oceanhalo.grid.axis import Floats
from oceanhalo.guards import Settled
from oceanhalo.notices import warn_once

EARLIEST, LATEST = 1e-5, 100.0
"""The scale factors between which growth is known."""
_CMB_KELVIN = 2.7255
_FIT_WAVENUMBERS = np.logspace(-6, 4, 4001)
_SIGMA8_NEEDS = (0.005, 2.0)
"""The wavenumbers that hold all but a thousandth of sigma8."""


class Cosmology(Settled):
    """Lengths are comoving Mpc/h. Radiation is left out.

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
        self._omega_m, self._h = positive_number("omega_m", omega_m), positive_number("h", h)
        self._omega_b = positive_number("omega_b", omega_b, or_zero=True)
        self._n_s = None if n_s is None else finite_number("n_s", n_s)
        self._sigma8 = None if sigma8 is None else positive_number("sigma8", sigma8)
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
        self._source = "the fitted spectrum" if spectrum is None else os.fspath(spectrum)
        k, power = self._fitted() if spectrum is None else self._tabulated(Path(spectrum))
        self._log_k, self._log_power = np.log(k), np.log(power)
        self._normalise(warn=spectrum is not None)

    # Read-only, since the spectrum and the growth are worked out from them once.
    @property
    def omega_m(self) -> float:
        return self._omega_m

    @property
    def omega_b(self) -> float:
        return self._omega_b

    @property
    def h(self) -> float:
        return self._h

    @property
    def n_s(self) -> float | None:
        return self._n_s

    @property
    def sigma8(self) -> float | None:
        """As given, or else the table's own if it is wide enough to tell."""
        return self._sigma8

    def hubble(self, a: ArrayLike) -> Any:
        """H(a) / H0."""
        return np.sqrt(self.omega_m / _scale_factors(a) ** 3 + 1 - self.omega_m)

    def growth(self, a: ArrayLike, *, order: int = 1) -> Any:
        """D1, which is 1 today, or D2, which is near -3/7 D1^2."""
        return self._growth(a, order)[0] * _scale_factors(a) ** order / self._growth(1.0, 1)[0] ** order

    def growth_rate(self, a: ArrayLike, *, order: int = 1) -> Any:
        """d ln D / d ln a."""
        value, slope = self._growth(a, order)
        return order + slope / value

    def power(self, k: ArrayLike) -> Any:
        """The linear spectrum today, in (Mpc/h)^3, at wavenumbers in h/Mpc."""
        wanted = np.asarray(k, float)
        if wanted.size:
            self._require_cover(float(wanted.min()), float(wanted.max()), "these wavenumbers")
        return np.exp(np.interp(np.log(wanted), self._log_k, self._log_power))

    def _step_factors(self, start: float, end: float) -> tuple[float, float, float]:
        """FastPM's for a kick, a drift and a kick, with which a linear wave grows exactly however long the step."""
        times = np.array([start, (start + end) / 2, end])
        growth = self.growth(times)
        momentum = times**2 * self.hubble(times) * self.growth_rate(times) * growth
        opening, closing = np.diff(momentum) / growth[::2]
        return float(opening), float((growth[2] - growth[0]) / momentum[1]), float(closing)

    def _require_cover(self, least: float, most: float, user: str) -> None:
        if not self._covers(least, most):
            low, high = np.exp(self._log_k[[0, -1]])
            raise InputError(
                f"P(k) is needed from k = {least:.4g} to {most:.4g} h/Mpc for {user}, but {self._source} runs from "
                f"{low:.4g} to {high:.4g}. Give a wider table: kmax in CAMB, P_k_max_h/Mpc in CLASS."
            )

    def _covers(self, least: float, most: float) -> bool:
        low, high = np.exp(self._log_k[[0, -1]])
        return bool(least >= low * (1 - 1e-9) and most <= high * (1 + 1e-9))

    def _fingerprint(self) -> str:
        """Of the spectrum. It is rounded, since logarithms differ between machines in their last bit."""
        return f"{len(self._log_k)} rows, mean ln k {self._log_k.mean():.7f}, ln P {self._log_power.mean():.7f}"

    def _fitted(self) -> tuple[Floats, Floats]:
        from colossus.cosmology import power_spectrum  # slow to import

        if not 0 < self.omega_b < self.omega_m:
            raise InputError("The fitted spectrum needs both baryons and dark matter: 0 < omega_b < omega_m.")
        transfer = power_spectrum.modelEisenstein98(_FIT_WAVENUMBERS, self.h, self.omega_m, self.omega_b, _CMB_KELVIN)
        return _FIT_WAVENUMBERS, transfer**2 * _FIT_WAVENUMBERS ** (self.n_s or 0.0)

    def _tabulated(self, path: Path) -> tuple[Floats, Floats]:
        from oceanhalo.cosmology.spectrum_table import read_spectrum

        k, power, redshift = read_spectrum(path)
        return k, power / self.growth(1 / (1 + redshift)) ** 2 if redshift else power

    def _normalise(self, warn: bool) -> None:
        if self.sigma8 is None and not self._covers(*_SIGMA8_NEEDS):
            return
        self._require_cover(*_SIGMA8_NEEDS, "sigma8 (leave it out to take the table as it is)")
        log_k = np.linspace(self._log_k[0], self._log_k[-1], 20001)
        k = np.exp(log_k)
        x = np.maximum(8 * k, 1e-3)  # below that the window is 1, and its formula all rounding
        window = 3 * (np.sin(x) - x * np.cos(x)) / x**3
        own = math.sqrt(np.trapezoid(k**3 * self.power(k) * window**2, log_k) / (2 * math.pi**2))
        self._sigma8 = wanted = self.sigma8 or own
        self._log_power += 2 * math.log(wanted / own)
        if warn and abs(own / wanted - 1) > 0.02:
            warn_once(f"{self._source} has sigma8 = {own:.4g} and is rescaled to {wanted:g}. Are its units Mpc/h?")

    def _growth(self, a: ArrayLike, order: int) -> Any:
        """D / a^order, with D1 near a early on, and its slope in ln a."""
        first = 2 * int(one_of("order", str(order), ("1", "2"))) - 2
        factors = _scale_factors(a)
        return _solved(self.omega_m)(np.log(factors).ravel())[first : first + 2].reshape(2, *factors.shape)

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={getattr(self, name)}" for name in ("omega_m", "omega_b", "h", "n_s", "sigma8"))
        return f"<Cosmology {numbers}, with {self._source}>"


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
