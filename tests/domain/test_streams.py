"""The order of work on a GPU."""

import importlib

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.comm import transports
from oceanhalo.domain.halo import passes
from tests.support.checks import assert_same_bits, grid, noise
from tests.support.reference import Reference

pytestmark = [pytest.mark.ranks(2), pytest.mark.backends("staged", "cuda-aware", "nccl")]


def smooth(T, s):
    return {"T": T + s * (T.at(x=1) + T.at(x=-1) + T.at(y=1) + T.at(y=-1) - 4 * T)}


def is_right(job):
    domain = job.domain(grid(24, 40, periodic="x"), layout="1x2", steps_per_exchange=3)
    reference = Reference(domain.grid)
    for each in (domain, reference):
        each.field("T", noise((40, 24)))
        each.apply([smooth], steps=9, s=0.2)
    field = domain["T"]
    return all(job.comm.allgather(np.array_equal(job.host(field.interior), reference.values["T"][field.region])))


def take_out(job, owner, signal, method):
    original = owner.__init__

    def without(self, *args, **keywords):
        original(self, *args, **keywords)
        setattr(getattr(self, signal), method, lambda: None)

    job.patch.setattr(owner, "__init__", without)


def _uploaded(bindings, set_addresses, addresses):
    is_new = addresses not in bindings._rotations
    set_addresses(bindings, addresses)
    if is_new:
        bindings._device.synchronize()


@pytest.mark.standin_only
@pytest.mark.parametrize("method", ["record", "wait"])
@pytest.mark.parametrize("signal", ["packed", "interior_done", "done"])
@pytest.mark.backends("staged", "cuda-aware")
@pytest.mark.slow
def test_taking_out_an_event_is_caught(job, signal, method):
    assert is_right(job)
    take_out(job, passes.Pass, signal, method)
    # Tables that had not reached the device would crash the stand-in.
    bindings = importlib.import_module("oceanhalo.devices.gpu.launches").GpuBindings
    original = bindings.set_addresses
    job.patch.setattr(bindings, "set_addresses", lambda self, given: _uploaded(self, original, given))
    assert not is_right(job)


@pytest.mark.standin_only
@pytest.mark.parametrize("method", ["record", "synchronize"])
@pytest.mark.backends("staged", "cuda-aware")
def test_taking_out_the_hosts_wait_is_caught(job, method):
    take_out(job, transports._GpuAwareChannel, "ready", method)
    assert not is_right(job)


@pytest.mark.standin_only
@pytest.mark.backends("cuda-aware")
def test_while_mpi_moves_the_halos_the_default_stream_does_not_hold_the_interior(job):
    """Open MPI's copies wait for that stream. The stand-in runs only what is waited for, so it shows what does."""
    cupy, wait, waiting = importlib.import_module("cupy"), transports._HostChannel.wait, []

    def wait_as_open_mpi(self):
        cupy.cuda._null.synchronize()
        waiting.append(not passes_made[-1].interior_done._event._task.done)
        wait(self)

    passes_made, run = [], passes.Pass.run
    job.patch.setattr(passes.Pass, "run", lambda self, addresses: (passes_made.append(self), run(self, addresses)))
    job.patch.setattr(transports._HostChannel, "wait", wait_as_open_mpi)
    assert is_right(job) and waiting == [True] * 3


def counts_on_two_streams(job):
    cupy = importlib.import_module("cupy")
    domain = job.domain(grid(8))
    count, add = domain.field("count"), oh.stencil(lambda count: {"count": 2 * count + 1})
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            domain.apply(add)
    return count.max() == 7


@pytest.mark.nvidia
def test_a_change_of_stream_keeps_the_order(job):
    assert counts_on_two_streams(job)


@pytest.mark.standin_only
@pytest.mark.backends("staged")
def test_taking_out_the_wait_at_a_change_of_stream_is_caught(job):
    job.patch.setattr("oceanhalo.devices.gpu.nvidia.runtime.NvidiaGpu.follow_stream", lambda self: None)
    job.patch.setattr("oceanhalo.devices.gpu.device.Gpu.check", lambda self: None)
    assert not counts_on_two_streams(job)


@pytest.mark.nvidia
def test_ghosts_follow_the_users_own_stream(job):
    cupy = importlib.import_module("cupy")
    domain = job.domain(grid(64, 8, periodic="xy"))
    fields = [domain.field(name, halo=2) for name in "abc"]
    with cupy.cuda.Stream(non_blocking=True):
        seen, ballast = cupy.zeros((200, 3)), cupy.zeros(2**16 if "real" not in job.backend else 2**26)
        for step in range(200):
            ballast[...] = 1.0  # slow work ahead of the writes
            for field in fields:
                field.interior[...] = float(step)
            domain.exchange(*fields)
            for number, field in enumerate(fields):
                seen[step, number] = field.data[0, 0]
        assert (seen.get() == np.arange(200)[:, None]).all()


def test_replayed_graphs_see_new_scalars_and_rotated_buffers(job):
    domain = job.domain(grid(24, 40), layout="1x2", steps_per_exchange=3)
    reference, rates = Reference(domain.grid), np.linspace(0.01, 0.2, 30)
    for each in (domain, reference):
        each.field("T", noise((40, 24)))
    domain.apply(smooth, steps=30, s=oh.per_step(rates))
    reference.apply([smooth], steps=30, s=rates)
    assert_same_bits(domain["T"], reference.values["T"])


@pytest.mark.standin_only
@pytest.mark.parametrize("frozen", ["set_addresses", "set_scalars"])
@pytest.mark.backends("staged")
def test_a_frozen_pointer_or_scalar_is_caught(job, frozen):
    launches = importlib.import_module("oceanhalo.devices.gpu.launches")
    original = getattr(launches.GpuBindings, frozen)

    def only_once(self, values):
        if not vars(self).setdefault("seen", 0):
            original(self, values)
        self.seen = 1

    job.patch.setattr(launches.GpuBindings, frozen, only_once)
    try:
        test_replayed_graphs_see_new_scalars_and_rotated_buffers(job)
    except AssertionError:
        return
    assert job.rank > 0


@pytest.mark.standin_only
def test_a_warm_pass_is_two_launches_and_two_graphs_and_allocates_nothing(job):
    cupy = importlib.import_module("cupy")
    domain = job.domain(grid(40, 40, periodic="xy"), steps_per_exchange=4)
    domain.field("T")

    def counts():
        domain.apply(smooth, steps=40, s=0.1)
        return np.array([cupy.RawKernel.launched, cupy.cuda.Graph.launched, cupy.get_default_memory_pool().allocations])

    before = counts()
    assert (counts() - before).tolist() == [20, 20, 0]
    domain.synchronize()


@pytest.mark.standin_only
@pytest.mark.backends("nccl")
def test_nccl_takes_one_group_for_each_exchange_and_the_host_does_not_wait(job):
    cupy, nccl = importlib.import_module("cupy"), importlib.import_module("cupy.cuda.nccl")
    domain = job.domain(grid(12, periodic="x"))
    domain.field("T", np.arange(12), halo=2)
    before = nccl.groups_run
    with pytest.MonkeyPatch.context() as patch:
        for waiter in (cupy.cuda.Event, cupy.cuda.Stream):
            patch.setattr(waiter, "synchronize", lambda _: pytest.fail("the host waited"))
        domain.exchange("T")
    assert nccl.groups_run - before == 1
    assert (
        job.host(domain["T"].data).tolist()
        == (np.arange(-2, 8) % 12 if job.rank == 0 else np.arange(4, 14) % 12).tolist()
    )


@pytest.mark.nvidia
def test_a_stream_that_was_chosen_by_use_stays_current(job):
    cupy = importlib.import_module("cupy")
    before, chosen = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True).use()
    try:
        test_replayed_graphs_see_new_scalars_and_rotated_buffers(job)
        assert cupy.cuda.get_current_stream().ptr == chosen.ptr
    finally:
        before.use()
