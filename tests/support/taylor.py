"""Taylor tests whose perturbed runs are made anew, from the values that a user would give."""

import numpy as np

from tests.support.checks import noise


def whole(quantity):
    """A gradient or a field as an array, on one rank."""
    return quantity.gather() if hasattr(quantity, "gather") else np.asarray(quantity)


def bits(gradient):
    return {k: v.checksum() if hasattr(v, "checksum") else np.asarray(v).tobytes() for k, v in gradient.items()}


def weighted(pairs):
    """The loss of a list of (quantity or record, weights). NaN counts as nothing."""
    return sum(np.nansum((whole(v) if hasattr(v, "gather") else v.values) * weights) for v, weights in pairs)


def assert_second_order(loss, values, gradient, sizes):
    """For each name in `sizes`, perturb that value by so much times noise, and by a half and a quarter of it.

    What the gradient does not explain must fall by 4 each time, or be round-off, and be a small part of the change.
    """
    base = loss(**values)
    for seed, (name, size) in enumerate(sizes.items()):
        direction = size * (noise(np.shape(values[name]), seed) if np.ndim(values[name]) else 1.0)
        slope = float(np.sum(whole(gradient[name]) * direction))
        left = [
            abs(loss(**values | {name: values[name] + share * direction}) - base - share * slope)
            for share in (1, 0.5, 0.25)
        ]
        assert slope != 0 and left[0] < 0.02 * abs(slope), (name, slope, left)
        is_linear = max(left) < 1e-7 * abs(slope)
        assert is_linear or (left[0] > 3.6 * left[1] and left[1] > 3.6 * left[2]), (name, slope, left)
