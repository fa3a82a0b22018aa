"""Finding where and when a ShallowWater sea first ran dry, many steps after it did.

The step keeps the evidence in eta itself, and so needs no other field. The surface of a wet cell that has no water left
falls at a huge, steady rate from then on, and the flow round it turns to NaN, which spreads through the sea. So
the cell cannot recover unseen, nor drag others dry. The lowest surface is the first to have dried, and tells when.
"""

import math
from typing import Any, NamedTuple

from oceanhalo.stencils.functions import where

_FALL = 1e9
"""How fast a dry cell's surface falls, in m/s. One step's fall dwarfs any depth, and a year's still fits a float32."""


def marked_head(dry: Any, head: Any) -> Any:
    """Bernoulli's head, with NaN in a dry cell, from where its slope spreads it to every face."""
    return where(dry, math.nan, head)


def marked_rise(dry: Any, rise: Any) -> Any:
    return where(dry, -_FALL, rise)


def fallen(eta: Any, bed: Any, wet: Any = 1) -> Any:
    """1 and the metres that a dry cell's surface lies below its bed; 0 in other cells."""
    return where((wet > 0) & (eta <= bed) & (eta > -math.inf), 1 + (bed - eta), 0)


class Sound(NamedTuple):
    """What was known when the state was last found sound. Too long a step also ends with a cell that has no water."""

    steps: int
    time: float
    limit: float
    """The longest stable step."""
    scalars: tuple[Any, ...]
    """The scalars on which the limit depends."""
    longest: float = 0.0
    """The longest of the steps taken since."""

    @property
    def overstepped(self) -> bool:
        return self.longest > self.limit

    def cause(self, now: float, most_fallen: float) -> str:
        """Why a cell has no water, to follow its place in a message."""
        if self.overstepped:
            return (
                f"the run blew up, and is not finite: a step of {self.longest:.4g} s is over the stable limit of "
                f"{self.limit:.4g} s. Run anew with stable_step(), or with no dt and a cfl of 1 or less."
            )
        return (
            f"the water has run dry, at about time {max(self.time, now - most_fallen / _FALL):g} s, which ShallowWater "
            "cannot follow. Deepen the shallowest cells or make them land, or use Inundation, whose coasts move."
        )
