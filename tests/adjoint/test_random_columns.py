"""Random columns, and fields that lack axes: the gradient is PyTorch's, and has one checksum."""

import random

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.grid.layout import splits
from tests.support.checks import noise, on
from tests.support.random_columns import NAMES, WRITTEN, Case, OnADomain

TIMES = [0.1, 0.5]
# Ranks, axes, the axes that have columns, and a seed. Between them they have each operation nested, on faces, on a
# periodic axis and beyond a wall; direct writes; and running sums that are read past either end.
CASES = [on(2, "xyz", "xy", 10), on(2, "xyz", "xy", 28), on(2, "xyz", "xy", 73), on(4, "xyz", "z", 90)]
CASES += [on(4, "xyz", "", 35), on(3, "xy", "y", 29), on(2, "xy", "x", 70), on(1, "x", "x", 31), on(1, "x", "x", 40)]


def gradients(domain, case, scalars):
    case.start(domain)
    with oh.Tape(domain) as tape:
        given = {name: oh.per_step(value) if np.ndim(value) else value for name, value in scalars.items()}
        domain.apply(case.stencils(OnADomain), steps=len(TIMES), **given)
    return tape.gradient([(domain[name], noise(domain[name].shape, 10)) for name in WRITTEN], wrt=[*NAMES, "s"])


def bits(found):
    return {k: v.checksum() if isinstance(v, oh.Field) else np.array(v).tobytes() for k, v in found.items()}


@pytest.mark.filterwarnings("ignore:.*does not join")
@pytest.mark.backends("cpu", also_real="staged")
@pytest.mark.parametrize(("axes", "whole", "seed"), CASES)
@pytest.mark.slow
def test_random_columns_have_pytorchs_gradients_and_one_checksum(job, axes, whole, seed):
    layouts = [each for each in splits(job.ranks, len(axes)) if all(each[axes.index(a)] == 1 for a in whole)]
    case, layout = Case(seed, axes, whole), random.Random(seed).choice(layouts)
    grid, scalars = case.grid(layout), {"s": [0.3, -0.2] if seed % 2 else 0.3} | ({"time": TIMES} if case.timed else {})
    found = gradients(job.domain(grid, layout=layout), case, scalars)
    gathered, own = {k: v.gather() if isinstance(v, oh.Field) else v for k, v in found.items()}, bits(found)
    if job.rank == 0:
        for name, expected in case.by_pytorch(grid, len(TIMES), **scalars).items():
            scale = max(1, abs(expected).max())
            np.testing.assert_allclose(gathered[name], expected, rtol=0, atol=1e-11 * scale, err_msg=name)
        if job.ranks > 1:
            assert own == bits(gradients(job.alone(grid), case, scalars))
