"""A sea's gradients with respect to what `set` and the constructor take, from those of the fields that it keeps.

Both models mask what they are given, so that dry cells stay dry and still. These are the adjoints of that.
"""

from collections.abc import Callable, Sequence
from typing import Any

from oceanhalo.domain.catalogue import Start
from oceanhalo.ocean.given import Given
from oceanhalo.ocean.tracking import need_velocity
from oceanhalo.stencils.stencil import taking


def start(weights: Sequence[str], reads: Sequence[str], rule: Callable[[Given], Any], **scalars: float) -> Start:
    """A gradient that `rule` computes from the weights of the fields in `weights`. It lies like the first of those."""
    names = [*reads, *scalars, *(f"by_{name}" for name in weights)]
    return Start(weights[0], weights, taking(names, lambda **given: rule(given), "gradient"), scalars)


def tracked_names(records: Sequence[str]) -> tuple[list[str], list[str]]:
    """The tracked fields whose weights reach the start, and the fields that `weights_of` reads for them."""
    weighted = [name for name in records if name != "arrival"]
    return weighted, [*weighted, *("uv" if need_velocity(records) else "")]
