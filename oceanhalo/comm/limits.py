"""How long a wait may last before it is reported, and before it ends the job."""

import functools
import math
import os
from dataclasses import dataclass

from oceanhalo.errors import InputError


@dataclass
class Limits:
    """In seconds. By default only the command line ends a job: in a script, rank 0 may be drawing a plot."""

    warn: float
    end: float
    exit: float = math.inf
    """How long a rank that has finished waits for the others. A script has no such limit, even if it sets `end`."""


def _from_environment(name: str, default: float) -> float:
    text = os.environ.get(name, "")
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise InputError(f"{name} must be a number of seconds, or 0 for never; it is {text!r}.")
    return seconds or math.inf


@functools.cache
def limits() -> Limits:
    return Limits(_from_environment("OCEANHALO_WARN_AFTER", 30), _from_environment("OCEANHALO_END_AFTER", 0))


def end_hung_jobs() -> None:
    limits().end = limits().exit = _from_environment("OCEANHALO_END_AFTER", 300)
