"""Random stencils, grids, walls and layouts: the gradient is PyTorch's, and has one checksum."""

import random

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import random_cases
from tests.support.checks import noise, on

WRT = [*random_cases.NAMES, "s"]
FORCING = np.linspace(0.1, 0.4, 5)


def varying(x, time):
    return 0.3 * np.sin(x + time)


def gradients(domain, stencils, options, seed, memory=None):
    """Also the Reference that the fields began as."""
    reference = random_cases.start(domain, options)
    scalars = {"s": oh.per_step(FORCING) if seed % 3 == 0 else 0.3}
    if seed % 4 == 3:
        scalars["time"] = oh.per_step(FORCING)
    with oh.Tape(domain, memory=memory) as tape:
        domain.apply(stencils, steps=len(FORCING), **scalars)
    loss = [(domain[name], noise(domain[name].shape, n + 10)) for n, name in enumerate("abc")]
    try:
        return tape.gradient(loss, wrt=WRT), reference
    except oh.Error as error:
        assert "varies smoothly with s" in str(error)
        return tape.gradient(loss, wrt=WRT[:-1]), reference


def by_pytorch(reference, stencils, seed):
    import torch

    from tests.support.autograd import Autograd

    run, s = Autograd(reference), torch.tensor(FORCING if seed % 3 == 0 else np.float64(0.3), requires_grad=True)
    run.apply(stencils, len(FORCING), s=s, **({"time": FORCING} if seed % 4 == 3 else {}))
    loss = sum(
        (run.values[name] * torch.tensor(noise(run.values[name].shape, n + 10))).sum() for n, name in enumerate("abc")
    )
    found = torch.autograd.grad(loss, [*run.start.values(), s], materialize_grads=True)
    return dict(zip(WRT, (each.numpy() for each in found), strict=True))


def case(seed):
    axes = ["x", "y", "z"][: (2, 3, 2, 1, 2)[seed % 5]]
    sides = (oh.Value(varying), oh.Gradient(varying)) if seed % 4 == 3 else ()
    options = random_cases.field_options(seed, axes, sides)
    options["k"] = random_cases.field_options(seed, axes)["k"]
    if sides:  # so that the call may be given a time
        options["a"] = (options["a"][0], dict.fromkeys(axes, sides))
    return axes, random_cases.stencils(seed, axes, reach=2), options


def summary(found):
    return {
        name: each.checksum() if isinstance(each, oh.Field) else np.array(each).tobytes()
        for name, each in found.items()
    }


@pytest.mark.backends("cpu", also_real="staged")
@pytest.mark.parametrize("seed", [on((6, 4, 2, 1, 3, 1, 4)[seed % 7], seed) for seed in range(12)])
@pytest.mark.slow
def test_random_gradients_equal_pytorchs_and_have_one_checksum(job, seed):
    axes, stencils, options = case(seed)
    choose = random.Random(seed)
    for number, new_domain in enumerate(random_cases.domains(job, choose, axes, "float64", count=3)):
        domain = new_domain(steps_per_exchange=None) if number else new_domain(steps_per_exchange=1)
        if all(axis.periodic for axis in domain.grid.axes.values()) and seed % 4 == 3:
            continue
        found, reference = gradients(domain, stencils, options, seed)
        gathered = {name: each.gather() if isinstance(each, oh.Field) else each for name, each in found.items()}
        own = summary(found)
        if job.rank == 0:
            expected = by_pytorch(reference, stencils, seed)
            for name, values in gathered.items():
                scale = max(1, abs(expected[name]).max())
                np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-11 * scale, err_msg=name)
            assert own == summary(gradients(job.alone(domain.grid), stencils, options, seed)[0])
