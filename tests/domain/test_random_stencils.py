"""Random stencils, grids, walls, layouts and options give NumPy's bits."""

import random

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.devices.gpu import stencils as launches
from oceanhalo.domain import variants
from oceanhalo.grid.layout import splits
from tests.support import random_cases
from tests.support.checks import assert_same_bits, on

SEEDS = [on((6, 4, 2, 8, 3, 1, 4)[seed % 7], seed) for seed in range(14)]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_stencils_equal_numpy(job, seed):
    axes, dtype = ["x", "y", "z"][: (2, 3, 2, 1, 2)[seed % 5]], ("float64", "float32")[seed % 3 == 1]
    stencils, options = random_cases.stencils(seed, axes), random_cases.field_options(seed, axes)
    choose = random.Random(f"{seed} {job.backend}")
    for domain in random_cases.domains(job, choose, axes, dtype):
        try:
            compare(domain(), stencils, options)
        except oh.Error as error:
            assert "steps for each exchange" in str(error)
            compare(domain(steps_per_exchange=None), stencils, options)


VARIANTS = [(name, "xy") for name in variants.STEPS if name.startswith("march-") and name != variants.WARPS]
VARIANTS += [(name, "xyz") for name, steps in variants.STEPS.items() if name != variants.CELLS and steps <= 4]


@pytest.mark.backends("staged")
@pytest.mark.parametrize(("name", "axes"), [on((4, 2, 1, 3)[n % 4], *each) for n, each in enumerate(VARIANTS)])
@pytest.mark.slow
def test_random_stencils_equal_numpy_on_every_marching_variant(job, name, axes):
    job.patch.setenv("OCEANHALO_GPU_KERNEL", name)
    job.patch.setattr(launches, "_TURNS_PER_WARM_UP", 1)  # short legs, so that their seams are everywhere
    steps, compared = variants.STEPS[name], 0
    for seed in (f"{name} {axes} {number}" for number in range(60)):
        choose = random.Random(seed)
        stencils = random_cases.stencils(seed, list(axes), reach=max(1, 4 - steps - (len(axes) > 2 and steps > 1)))
        layout = choose.choice(list(splits(job.ranks, len(axes))))
        grid = random_cases.grid(choose, layout, 2 * steps + choose.choice((4, 11)))
        dtype = ("float64", "float32")[compared % 2 or steps * len(axes) > 12]
        domain = job.domain(grid, layout=layout, dtype=dtype, overlap=choose.random() < 0.8)
        reference = random_cases.start(domain, random_cases.field_options(seed, list(axes)))
        if domain.describe(stencils, s=0.0).kernel == name:  # not all stencils have all variants
            advance(domain, reference, stencils, steps=2 * steps + 3)
            if (compared := compared + 1) == 3:
                return
    pytest.fail(f"only {compared} of the stencils have this variant")


def compare(domain, stencils, options):
    advance(domain, random_cases.start(domain, options), stencils, steps=7)


def advance(domain, reference, stencils, steps):
    forcing = np.linspace(0.1, 0.4, steps)
    domain.apply(stencils, steps=steps, s=oh.per_step(forcing))
    domain.apply(stencils, steps=2, s=0.3)
    if domain.rank == 0:  # which alone compares
        reference.apply(stencils, steps=steps, s=forcing)
        reference.apply(stencils, steps=2, s=0.3)
    for name, expected in reference.values.items():
        assert np.isfinite(expected).all()
        assert_same_bits(domain[name], expected)
