"""Times and steps, in a way that round-off cannot double or drop."""

import math
from collections.abc import Iterable

from oceanhalo.errors import InputError

SLACK = 1e-6
"""A share of a step or an interval. Two times that are nearer than this count as one."""
_MOST_FRAMES = 10**7


def multiples_passed(time: float, interval: float) -> int:
    return math.floor(time / interval + SLACK)


def between_steps(times: Iterable[float], start: float, dt: float) -> float | None:
    """The first of these times that whole steps from the start do not land on."""
    return next((time for time in times if abs(math.remainder((time - start) / dt, 1)) > SLACK), None)


def frame_times(after: float, until: float, every: float) -> list[float]:
    """The multiples of `every` after a time, and `until` itself."""
    if (until - after) / every > _MOST_FRAMES:
        raise InputError(
            f"Output every {every:g} s until {until:g} s is over {_MOST_FRAMES:,} frames. Write less often."
        )
    numbers = range(multiples_passed(after, every) + 1, math.ceil(until / every - SLACK))
    return [number * every for number in numbers] + [until] * (until > after)
