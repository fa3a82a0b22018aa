"""Gradients on a GPU have the CPU's bits, and its host does not wait for each step."""

import contextlib
import importlib
import random

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.adjoint import readings
from oceanhalo.compiler.adjoint import Adjoint
from oceanhalo.devices.cpu import tuning
from oceanhalo.domain.halo import passes
from tests.adjoint.test_random_gradients import case, gradients, summary
from tests.domain.test_variants import watch_trials
from tests.support import random_cases
from tests.support.checks import assert_same_bits, grid, noise, on
from tests.support.folders import shared_folder

COAST = oh.Grid(x=oh.Axis(36, bounds=(0, 36e3)), y=oh.Axis(28, bounds=(0, 28e3)))
_PIN = "OCEANHALO_GPU_KERNEL"


def island(x, y):
    return 30 / (1 + ((x - 17e3) ** 2 + (y - 13e3) ** 2) / 4e3**2) - 20


def hump(x, y):
    return 0.5 / (1 + ((x - 8e3) ** 2 + (y - 9e3) ** 2) / 3e3**2)


def room(domain, fields):
    return fields and fields * domain._oh_core.context.storage.most_bytes((0, 1, 1))


def of_sea(domain, fields=None):
    """`fields` is the tape's memory, in arrays."""
    model = oh.ShallowWater(domain, bed=island, coriolis=1e-4, viscosity=50.0)
    model.set(eta=hump)
    with oh.Tape(domain, memory=room(domain, fields)) as tape:
        model.advance(10.0, 24)
    return checked(tape, (model.eta, noise(COAST.shape)), ["eta", "u", "viscosity"]), model.eta.checksum()


def of_flood(domain, fields=None):
    model = oh.Inundation(domain, bed=island, manning=0.025)
    model.set(eta=hump)
    with oh.Tape(domain, memory=room(domain, fields)) as tape:
        model.advance(10.0, 3)
    return checked(tape, (model.eta, noise(COAST.shape)), list(model.state))


def checked(tape, loss, wrt):
    """The gradient's checksums. It is neither zero nor NaN, and comes out the same a second time."""
    found = tape.gradient(loss, wrt=wrt)
    sizes = [each.max() - each.min() if isinstance(each, oh.Field) else np.abs(each).max() for each in found.values()]
    assert all(0 < size < np.inf for size in sizes), sizes
    assert summary(tape.gradient(loss, wrt=wrt)) == summary(found)
    return list(summary(found).values())


def watch_kernels(job):
    """A list that gets the stencil kernel of each stage that is planned from now on."""
    kernels, original = [], passes.Pass._sweeper

    def sweeper(self, pieces):
        kernels.extend(stage.kernel for stage in self._stages if stage.kernel.is_stencil)
        return original(self, pieces)

    job.patch.setattr(passes.Pass, "_sweeper", sweeper)
    return kernels


SEAS = [on(1, "1x1", 3, None), on(2, "2x1", 2, 60), on(3, "1x3", 1, None), on(4, "2x2", 1, 60), on(6, "3x2", 2, None)]


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("layout", "threads", "fields"), SEAS)
@pytest.mark.slow
def test_a_seas_gradient_has_one_checksum(job, layout, threads, fields):
    job.patch.setattr(tuning, "useful_threads", lambda *_: 99)
    found = of_sea(job.domain(COAST, layout=layout, threads=threads), fields)
    assert job.rank or found == of_sea(job.alone(COAST))


@pytest.mark.ranks(4)
@pytest.mark.backends("cuda-aware", "nccl")
@pytest.mark.slow
def test_a_seas_gradient_has_that_checksum_on_each_transport(job):
    test_a_seas_gradient_has_one_checksum(job, "2x2", 1, 60)


@pytest.mark.slow
@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
def test_a_floods_adjoint_marches_unasked_and_has_the_cpus_bits(job):
    kernels = watch_kernels(job)
    found = of_flood(job.domain(COAST))
    assert max(kernels, key=lambda kernel: kernel.cost).marches
    assert job.rank or found == of_flood(job.alone(COAST))


RANDOM = [
    on(4, 0, "float64", ""),
    on(2, 1, "float32", "march-2"),
    on(2, 6, "float64", "march-warps"),
    on(3, 7, "float32", "march-1"),
    on(2, 8, "float64", "march-1"),
]


@pytest.mark.backends("nccl")
@pytest.mark.parametrize(("seed", "dtype", "variant"), RANDOM)
@pytest.mark.slow
def test_random_gradients_have_the_cpus_bits(job, seed, dtype, variant):
    job.patch.setenv(_PIN, variant)
    axes, stencils, options = case(seed)
    domain = next(random_cases.domains(job, random.Random(seed), axes, dtype))(steps_per_exchange=None)
    found = summary(gradients(domain, stencils, options, seed)[0])
    assert job.rank or found == summary(gradients(job.alone(domain.grid, dtype=dtype), stencils, options, seed)[0])


def spread(T, k):
    return {"T": T + k * (T.at(x=1) * T.at(y=-1) + T.at(x=-1) + T.at(y=1) - 3 * T)}


def of_shot(domain, steps=13, fields=None):
    """With a source, receivers, a field of one axis, and a wall of each kind."""
    walls = {"x": (oh.Value(0.25), "mirror"), "y": (oh.Gradient(-0.5), oh.Value(lambda x, time: 0.01 * x * time))}
    domain.field("T", noise(domain.grid.shape), walls=walls)
    domain.field("k", lambda y: 0.1 + 0.001 * y, along="y", constant=True)
    source = oh.Points(domain, [[11.7, 13.9], [0.2, 0.3]], order=4).inject("T", noise((steps, 2)))
    traces = oh.Points(domain, [[12.2, 14.1], [23.9, 3.0], [3.0, 27.5]], order=4).record("T")
    with oh.Tape(domain, memory=room(domain, fields)) as tape:
        domain.apply([spread, source, traces], steps=steps, time=0.5)
    return checked(tape, [(traces, noise((steps, 3))), domain["T"]], ["T", "k", source])


@pytest.mark.ranks(4)
@pytest.mark.backends("staged", "cuda-aware", "nccl")
@pytest.mark.parametrize(("variant", "fields"), [("cells", None), ("march-1", 12)])
@pytest.mark.slow
def test_points_and_walls_on_the_users_own_stream(job, variant, fields):
    job.patch.setenv(_PIN, variant)
    job.patch.setattr(readings, "_MOST_ENTRIES", 20)
    kernels = watch_kernels(job)
    with contextlib.nullcontext() if job.vendor == "intel" else job.arrays.cuda.Stream(non_blocking=True):
        found = of_shot(job.domain(grid(24, 40), layout="2x2"), fields=fields)
    assert {kernel.marches for kernel in kernels} == {variant != "cells"}
    job.patch.undo()
    assert job.rank or found == of_shot(job.alone(grid(24, 40)))


def of_spreading(domain, steps=13, fields=None):
    domain.field("T", noise(domain.grid.shape), walls={"x": oh.Value(0.25)})
    source = oh.Points(domain, [[11.7, 13.9]]).inject("T", noise((steps, 1)))
    with oh.Tape(domain, memory=room(domain, fields)) as tape:
        domain.apply(spread, steps=steps, k=0.1)
        domain.apply([spread, source], steps=steps, k=0.1)
    return checked(tape, domain["T"], ["T", "k", source])


@pytest.mark.ranks(2)
@pytest.mark.backends("staged", "nccl")
@pytest.mark.slow
def test_a_trial_inside_a_tape_may_choose_fused_steps(job):
    kernels = watch_kernels(job)
    with shared_folder(job) as folder:
        watch_trials(job, folder, lambda steps: {1: 1, 3: 0.1}.get(steps, 9))
        found = of_spreading(job.domain(grid(24, 60), layout="1x2"), fields=14)
    assert any(len(kernel.parts) == 3 for kernel in kernels) and any(isinstance(each, Adjoint) for each in kernels)
    assert job.rank or found == of_spreading(job.alone(grid(24, 60)))


@pytest.mark.ranks(2)
@pytest.mark.standin_only
@pytest.mark.backends("staged")
@pytest.mark.parametrize("signal", ["interior_done", "done"])
def test_the_standin_sees_a_backward_pass_that_does_not_wait(job, signal):
    domain = job.domain(grid(24, 60), layout="1x2", steps_per_exchange=2)
    domain.field("T", noise(domain.grid.shape))
    with oh.Tape(domain) as tape:
        domain.apply(spread, steps=6, k=0.1)
    right = tape.gradient(domain["T"], wrt="T")["T"].checksum()
    job.patch.setattr("oceanhalo.devices.gpu.nvidia.runtime._Signal.wait", _waits_but_for(job, signal))
    assert tape.gradient(domain["T"], wrt="T")["T"].checksum() != right


def _waits_but_for(job, signal):
    wait, run, now = importlib.import_module("oceanhalo.devices.gpu.nvidia.runtime")._Signal.wait, passes.Pass.run, []
    job.patch.setattr(passes.Pass, "run", lambda self, addresses: (now.append(self), run(self, addresses)))
    return lambda self: None if now and self is getattr(now[-1], signal) else wait(self)


def of_tails(domain, steps=8):
    """The weights go down through the subnormals, and so does what spreads from them."""
    tiny = float(np.finfo(domain.dtype).tiny)
    domain.field("T", noise(domain.grid.shape))
    domain.field("idle")
    domain.field("k", 0.1, along="y", constant=True)
    with oh.Tape(domain) as tape:
        domain.apply(spread, steps=steps)
    weights = noise(domain.grid.shape, 1) * tiny * 2.0 ** (20 - np.arange(40))[:, None]
    found = tape.gradient([(domain[name], weights) for name in ("T", "idle")], wrt=["T", "idle", "k"])
    return [each.gather() for each in found.values()]


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_subnormal_weights_change_no_bit_in_float32_and_only_tiny_values_in_float64(job, dtype):
    found = of_tails(job.domain(grid(24, 40), dtype=dtype))
    if job.rank == 0:
        for values, expected in zip(found, of_tails(job.alone(grid(24, 40), dtype=dtype)), strict=True):
            if dtype == "float32":
                assert_same_bits(values, expected)
            np.testing.assert_allclose(values, expected, rtol=0, atol=2**14 * np.finfo(dtype).tiny)


@pytest.mark.ranks(1)
@pytest.mark.standin_only
@pytest.mark.backends("staged")
def test_more_steps_bring_no_more_waits_and_a_tapes_buffers_get_no_graphs(job):
    cuda, calls = importlib.import_module("cupy").cuda, []
    for owner, name in ((cuda.Stream, "synchronize"), (cuda.Event, "synchronize"), (cuda.Stream, "begin_capture")):
        original = getattr(owner, name)
        job.patch.setattr(owner, name, lambda self, own=original: (calls.append(own.__name__), own(self))[1])

    def counts(steps):
        calls.clear()
        of_spreading(job.domain(grid(24, 40), steps_per_exchange=1), steps)
        return calls.count("synchronize"), calls.count("begin_capture")

    job.patch.setattr("oceanhalo.devices.gpu.launches._MOST_ROTATIONS", 8)
    first, fewer, more = map(counts, (2, 4, 20))
    assert more == fewer <= first and more[1] == 0


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
def test_an_exchange_of_more_fields_than_one_launch_takes(job):
    domain = job.domain(grid(12, periodic="x"))
    fields = [domain.field(f"f{number}", np.arange(12) + 100 * number, halo=1) for number in range(70)]
    domain.exchange(*fields)
    expected = np.arange(6 * job.rank - 1, 6 * job.rank + 7) % 12
    assert [job.host(field.data).tolist() for field in fields] == [(expected + 100 * n).tolist() for n in range(70)]
