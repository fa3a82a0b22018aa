"""Fingerprints of the forcing that a run has used so far, so that it resumes only with the same.

Records that it has not yet come to, or that lie before its start, are left out. So a series or a file may grow.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oceanhalo.errors import InputError
from oceanhalo.guards import Settled


class Formula(Settled):
    """A function of time whose repr gives all its parameters, and so serves as its fingerprint."""


def records_used(times: NDArray[Any], began: float, now: float) -> slice:
    """The records between which the run has interpolated, with the one before its start and the one after now."""
    return slice(max(0, int(np.searchsorted(times, began, "right")) - 1), int(np.searchsorted(times, now)) + 1)


def digest(*arrays: NDArray[Any]) -> str:
    parts = (np.asarray(each, "<f8") + 0.0 for each in arrays)  # the sum makes 0 of -0
    return hashlib.sha256(b"".join(each.tobytes() for each in parts)).hexdigest()[:16]


def changed(name: str, now: float) -> InputError:
    return InputError(
        f"The run cannot resume: the data of {name} up to time {now:g} has changed, in its times or its values. "
        "Put it back and check its start date, or start a new run."
    )
