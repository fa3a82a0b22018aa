"""A run as a differentiable function in PyTorch and in JAX."""

import numpy as np
import pytest

import oceanhalo as oh

RANDOM = np.random.default_rng(5)
START, WAVELET = RANDOM.random((3, 7)), RANDOM.random(3)
GRID = {"x": oh.Axis(7, bounds=(0, 7), periodic=True), "y": oh.Axis(3, bounds=(0, 3))}


def spread(T, rate, gain):
    return {"T": gain * T + rate * (T.at(x=1) + T.at(x=-1) - 2 * T) - 0.05 * T * T}


def heated(make=oh.Domain, **options):
    """A model, a run that gives a derived quantity and a record, and its inputs."""
    domain = make(oh.Grid(**GRID), **options)
    domain.field("T"), domain.field("gain", 1.0, constant=True)
    source, traces = oh.Points(domain, [[5.5, 1.5]]).inject("T", WAVELET), oh.Points(domain, [[2.0, 0.5]]).record("T")
    model = oh.Model(domain, step=[spread, source, traces], scalars={"rate": 0.1})
    squared = domain.derived(lambda T: T * T)
    return model, lambda: model.advance(steps=3) or (squared, traces), ["T", "rate", source]


def test_torch_gradcheck():
    import torch

    from oceanhalo.torch import differentiable

    model, run, wrt = heated()
    inputs = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in (START, 0.2, WAVELET)]
    assert torch.autograd.gradcheck(differentiable(model, run, wrt=wrt), inputs, fast_mode=True, atol=1e-8, rtol=1e-6)
    assert model.steps == 0 and model.domain["T"].max() == 0


def in_torch(T, rate, wavelet, gain=1.0):
    import torch

    rows, cell = [], torch.zeros_like(T)
    cell[1, 5] = 1
    for value in wavelet:
        T = gain * T + rate * (T.roll(1, 1) + T.roll(-1, 1) - 2 * T) - 0.05 * T * T + value * cell
        rows.append(T[0, 1:3].mean())
    return T * T, torch.stack(rows)[:, None]


def test_torch_goes_back_through_several_calls_each_from_the_state_that_it_found():
    import torch

    from oceanhalo.torch import differentiable

    model, run, wrt = heated()
    ours, found = differentiable(model, run, wrt=wrt), []
    for function in (lambda *x, gain: model.domain["gain"].set(gain) or ours(*x), in_torch):
        T, rate, wavelet = (torch.tensor(each, dtype=torch.float64).requires_grad_() for each in (START, 0.2, WAVELET))
        first, rows = function(T, rate, wavelet, gain=0.9)
        second, more = function(first, rate / 2, wavelet.detach(), gain=0.7)
        model.domain["gain"].set(0.0)
        later = model.domain.field(f"later{len(found)}", 2.0)
        (second.sin().sum() + (rows * more).sum()).backward()
        assert model.domain[later.name].max() == 2 and model.domain["gain"].max() == 0
        found.append([second, T.grad, rate.grad, wavelet.grad])
    torch.testing.assert_close(*found, rtol=1e-12, atol=1e-13)


def test_torch_goes_back_through_a_seas_gauges():
    import torch

    from oceanhalo.torch import differentiable

    model = oh.ShallowWater(oh.Domain(oh.Grid(**GRID)), bed=-1.0)
    simulation = oh.Simulation(model, dt=0.02, progress=False)
    gauges = simulation.record("eta", [[2.2, 1.3]], every=0.03)
    function = differentiable(model, lambda: simulation.run(until=0.08) and gauges, wrt="eta")
    eta = torch.tensor(0.1 * START, requires_grad=True)
    assert torch.autograd.gradcheck(function, eta, fast_mode=True, atol=1e-8, rtol=1e-6)


def test_torch_refuses_a_run_that_does_not_repeat_and_wrong_arguments():
    import torch

    from oceanhalo.torch import differentiable

    model, _, _ = heated()
    steps = iter([1, 2, 3])
    function = differentiable(model, lambda: model.advance(steps=next(steps)) or model.domain["T"], wrt="T")
    with pytest.raises(oh.Error, match="gave other results"):
        function(function(torch.tensor(START, requires_grad=True))).sum().backward()
    with pytest.raises(oh.Error, match=r"shape of T is \(3, 7\)"):
        function(torch.zeros(7))
    with pytest.raises(oh.Error, match="one argument for each"):
        function(START, 1.0)


@pytest.mark.backends("cpu")
@pytest.mark.ranks(3)
@pytest.mark.slow
def test_torch_on_ranks_whole_and_as_tiles_after_a_split_layer(job):
    import torch
    from torch.nn.functional import conv2d, pad

    from oceanhalo.torch import differentiable, region, with_halo

    model, run, wrt = heated(job.domain, layout="3x1")
    domain, image = model.domain, torch.tensor(START)[None]
    whole, tiled = (differentiable(model, run, wrt=wrt, tiles=tiles) for tiles in (False, True))
    padded = pad(pad(image, (1, 1), "circular"), (0, 0, 1, 1))
    own = with_halo(image[(..., *region(domain))], domain, 1)
    found = []
    for function, given, ranks in [(in_torch, padded, 1), (whole, padded, 1), (tiled, own, 3)]:
        kernel = torch.linspace(0, 0.2, 9, dtype=torch.float64).reshape(1, 1, 3, 3).requires_grad_()
        rate = torch.tensor(0.2, dtype=torch.float64, requires_grad=True)
        squared, rows = function(conv2d(given, kernel)[0], rate, torch.tensor(WAVELET))
        (squared.sin().sum() + rows.square().sum() / ranks).backward()
        found.append([domain.comm.allreduce(x.grad.numpy()) if ranks > 1 else x.grad.numpy() for x in (kernel, rate)])
    for each in found[1:]:
        assert np.allclose(each[0], found[0][0], rtol=1e-12) and np.isclose(each[1], found[0][1], rtol=1e-12)
    with pytest.raises(oh.Error, match="ranks' losses differ"):
        (whole(START, rate, WAVELET)[0].sum() * domain.rank).backward()


def test_jax_checks_the_gradients_eagerly_and_compiled():
    import jax
    from jax.test_util import check_grads

    from oceanhalo.jax import differentiable

    model, run, wrt = heated()
    with pytest.raises(oh.Error, match="jax_enable_x64"):
        differentiable(model, run, wrt=wrt)
    with jax.enable_x64(True):
        function = differentiable(model, run, wrt=wrt)
        check_grads(function, (START, 0.2, WAVELET), order=1, modes=["rev"], atol=1e-7, rtol=1e-7, eps=1e-5)

        def twice(rate):
            return function(function(START, rate, WAVELET)[0], rate, WAVELET)[1].sum()

        slope = float(twice(0.2 + 1e-6) - twice(0.2 - 1e-6)) / 2e-6
        eager, compiled = float(jax.grad(twice)(0.2)), jax.jit(jax.vmap(jax.grad(twice)))(np.array([0.1, 0.2]))
        assert eager == pytest.approx(slope, rel=1e-7) and float(compiled[1]) == pytest.approx(eager, rel=1e-14)
    assert model.steps == 0


def test_both_learn_a_rate_in_float32():
    import jax
    import torch

    from oceanhalo import jax as for_jax
    from oceanhalo import torch as for_torch

    model, run, _ = heated(dtype="float32")
    model.set(T=START)
    of_jax, of_torch = (room.differentiable(model, lambda: run()[0], wrt="rate") for room in (for_jax, for_torch))
    seen, rate, parameter = of_torch(0.25), 0.05, torch.tensor(0.05, requires_grad=True)
    slope = jax.jit(jax.grad(lambda rate: ((of_jax(rate) - seen.numpy()) ** 2).mean()))
    for _ in range(40):
        rate -= 0.1 * slope(rate)
        parameter = parameter - 0.1 * torch.autograd.grad((of_torch(parameter) - seen).square().mean(), parameter)[0]
    assert [float(rate), parameter.item()] == pytest.approx([0.25, 0.25], abs=1e-3)


@pytest.mark.backends("cpu")
@pytest.mark.ranks(2)
def test_jax_refuses_several_ranks(job):
    from oceanhalo.jax import differentiable

    model, run, wrt = heated(job.domain)
    with pytest.raises(oh.Error, match="one process"):
        differentiable(model, run, wrt=wrt)


def test_torch_refuses_second_derivatives_that_would_come_out_as_zero():
    import torch

    from oceanhalo.torch import differentiable

    domain = oh.Domain(oh.Grid(x=oh.Axis(4)))
    a = domain.field("a")
    cube = differentiable(domain, lambda: domain.apply(lambda a: {"a": a**3}) or a, wrt="a")
    with pytest.raises(oh.Error, match="no second derivatives"):
        torch.autograd.functional.hessian(lambda x: cube(x).sum(), torch.ones(4, dtype=torch.float64))
