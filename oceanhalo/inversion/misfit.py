"""`Misfit`: a loss of squared differences from observations."""

import math
import reprlib
from typing import Any

import numpy as np

from oceanhalo.adjoint.loss import core_in_loss
from oceanhalo.domain.taping import Nonlinear
from oceanhalo.errors import InputError
from oceanhalo.guards import Settled
from oceanhalo.inversion.arrays import Floats, fitted, floats, read, require_alike
from oceanhalo.inversion.moments import at_present
from oceanhalo.marks import warn_if_marked


class Squares(Nonlinear):
    def __init__(self, modelled: Any, observed: Floats, weights: Floats) -> None:
        if (core := core_in_loss(modelled)) is None:
            raise InputError(
                "A Misfit takes the record, the quantity or the particles itself, and not its values; or the whole of "
                f"a spectrum or a map that the run computed. Got {reprlib.repr(modelled)}."
            )
        self._context, self._observed, self._weights = core.context, observed, weights
        self._label = "the modelled array" if isinstance(modelled, np.ndarray | tuple) else repr(modelled)
        self.modelled = at_present(modelled)

    def linearised(self) -> tuple[float, tuple[Any, Any]]:
        observed, weights, values = self._observed, self._weights, read(self.modelled)
        require_alike(self._context, [observed, weights], "The ranks' observations differ. Give all on every rank.")
        if values.shape != observed.shape:
            raise InputError(
                f"The observations have the shape {observed.shape}, but {self._label} has {values.shape}. Give one for "
                "each value, with NaN where there is none. A record keeps the rows that it had before the run."
            )
        counts = ~np.isnan(observed) & (weights != 0)
        if (gaps := counts & np.isnan(values)).any():
            raise InputError(
                f"{self._label} is NaN at {gaps.sum()} observation(s), first at {np.argwhere(gaps)[0].tolist()}. If "
                "the run blew up, bound its inputs. If a gauge was dry, give NaN for those observations, or move it."
            )
        residual = np.where(counts, values - observed, 0.0)
        slope = np.where(counts, weights, 0.0) * residual
        return 0.5 * float(np.sum(slope * residual)), (self.modelled, slope)


class Misfit(Settled):
    """A least-squares loss, which is half the sum of `weights * (modelled - observed)**2`.

    Give it to `Tape.gradient`, or return it from the run of an `Objective`.

    Args:
        modelled: A record, a spectrum's power or a light cone's map; or a field, a derived quantity, or particles for
            their positions. The last three are taken as they are now if a run or a tape is under way, and otherwise
            as they are at its end.
        observed: An array with the shape of its values, whole on every rank. NaN or a mask marks what was not
            observed.
        weights: A number, or an array that broadcasts to `observed`, such as 1 / variance. They cannot be negative.
    """

    def __init__(self, modelled: Any, observed: Any, *, weights: Any = 1.0) -> None:
        warn_if_marked([observed, weights], "a Misfit's observation or weight")
        if np.ma.isMaskedArray(observed):
            observed = np.ma.filled(observed.astype(np.float64), math.nan)
        seen = floats("The observations", observed)
        factors = fitted("The weights of a Misfit", weights, seen.shape)
        if np.isinf(seen).any() or np.isnan(seen).all():
            raise InputError("The observations are all missing, or hold infinity. Give NaN only where there is none.")
        if not (np.isnan(seen) | (np.isfinite(factors) & (factors >= 0))).all():
            raise InputError("The weights of a Misfit must be finite, and zero or positive.")
        self._oh_core = Squares(modelled, seen, factors)

    def __repr__(self) -> str:
        return "<Misfit>"
