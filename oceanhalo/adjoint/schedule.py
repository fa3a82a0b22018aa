"""Where to put checkpoints. All lengths here are in bytes: those that the steps would keep for their adjoints.

This is Griewank's binomial schedule, for checkpoints and steps of different sizes that share one memory.
"""

import numpy as np


def first_part(length: int, free: int, state: int, step: int) -> int:
    """How far to advance from a checkpoint, so that the rest is reversed first, with the fewest steps run again.

    `length` is more than `free`. A checkpoint takes `state`, and a step at most `step`, which is at most `free`.
    """
    checkpoints = (free - step) // state
    if not checkpoints:
        return length - free // step * step
    # How much can be reversed with room for 0, 1, 2... more checkpoints, if no step is run again more than r times.
    reach = (free - state * np.arange(checkpoints, -1, -1.0)) // step * step
    least, rest = reach[0], reach[-1]
    while (further := np.cumsum(reach) + least)[-1] < length:
        reach, rest = further, max(rest, further[-2])
    return int(min(reach[-1], length - rest))
