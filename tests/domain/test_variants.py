"""The GPU's variants of a step: the built-in models on each, and how one is chosen."""

import importlib

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.applications import case_type
from oceanhalo.devices import cache
from oceanhalo.domain import trials, variants
from oceanhalo.ocean.benchmarks import Jet
from oceanhalo.run.benchmark import ModelCase
from tests.support.checks import assert_same_bits, grid, noise, on
from tests.support.folders import shared_folder

pytestmark = pytest.mark.backends("staged")
MODELS = [
    *(on(2, "shallow-water", (70, 41), f"march-{steps}") for steps in (1, 2, 3, 4)),
    on(2, "inundation", (70, 41), "march-1"),
    *(on(2, "diffusion", (37, 30, 21), name) for name in ("march-warps", "march-1", "march-2", "march-4")),
]


def state_after(domain, model, steps=11):
    case = case_type(model)(domain)
    case.reset()
    case.advance(steps)
    return case.model.describe().kernel, [field.checksum() for field in case.model.state.values()]


@pytest.mark.parametrize(("model", "cells", "name"), MODELS)
@pytest.mark.slow
def test_the_models_give_the_cpus_bits_on_every_variant(job, model, cells, name):
    job.patch.setenv("OCEANHALO_GPU_KERNEL", name)
    _, expected = state_after(job.alone(ModelCase.grid(cells)), model)
    assert state_after(job.domain(ModelCase.grid(cells)), model) == (name, expected)


@pytest.mark.ranks(1)
@pytest.mark.standin_only
@pytest.mark.parametrize("needed", ["__syncthreads();", "bank ^= 1;", "offered[bank][0][threadIdx.x] ="])
def test_taking_a_barrier_or_a_write_out_of_a_marching_kernel_is_caught(job, needed):
    runtime = importlib.import_module("oceanhalo.devices.gpu.nvidia.runtime")
    whole, cells = runtime._compiled, grid(30, 20, 21, periodic="xyz")
    job.patch.setenv("OCEANHALO_GPU_KERNEL", "march-2")
    right = state_after(job.domain(cells), "diffusion")
    job.patch.setattr(runtime, "_compiled", lambda source, *rest: whole(source.replace(needed, ""), *rest))
    assert right[1] == state_after(job.alone(cells), "diffusion")[1] != state_after(job.domain(cells), "diffusion")[1]


def counting(T, count, s):
    """`count` is written in place."""
    return {"T": T + s * (T.at(x=1) + T.at(y=-1) - 2 * T), "count": count + 1}


def run_counting(domain, steps=12):
    domain.field("T", noise(domain.grid.shape))
    domain.field("count")
    domain.apply(counting, steps=steps, s=0.2)
    return domain.describe(counting, s=0.2)


def watch_trials(job, folder, seconds=None):
    """Trials run even on a small tile. `seconds` stands in for the clock, by the steps of the kernel."""
    timed, real = [], trials._Trial._time

    def time(self, kernel, first_scalar):
        timed.append(len(kernel.parts))
        measured = real(self, kernel, first_scalar)
        return seconds(len(kernel.parts)) if seconds else measured

    job.patch.setattr(variants, "FEWEST_CELLS", 0)
    job.patch.setattr(cache, "folder", lambda: folder)
    job.patch.setattr(trials._Trial, "_time", time)
    job.patch.setattr(trials, "_MOST_CELLS", 500)
    return timed


@pytest.mark.ranks(2)
@pytest.mark.backends("staged", "nccl")
def test_trials_leave_the_state_alone_and_are_remembered(job):
    run_counting(alone := job.alone(grid(40, 60)))
    with shared_folder(job) as folder:
        timed = watch_trials(job, folder)
        first = run_counting(domain := job.domain(grid(40, 60)))
        assert_same_bits(domain["T"], alone["T"].gather())
        assert (domain["count"].min(), domain["count"].max()) == (12, 12)
        assert timed == [1, 1, 2, 3, 4, 6] * (job.rank == 0), "one rank times each kind of card"
        assert set(job.comm.allgather((first.kernel, first.steps_per_exchange))) == {
            (first.kernel, first.steps_per_exchange)
        }
        timed.clear()
        assert run_counting(job.domain(grid(40, 60))).kernel == first.kernel and not timed
        domain.apply(lambda T, count, s: counting(T, count, s), steps=12, s=0.1)
        assert not timed, "a kernel was timed again under another name"
        if job.rank == 0:
            for path, text in zip(folder.glob("*.json"), ["", "[]", '{"seconds": -1}'], strict=False):
                path.write_text(text)
        run_counting(job.domain(grid(40, 60)))
        assert len(timed) == 3 * (job.rank == 0)


@pytest.mark.ranks(2)
def test_ranks_on_different_cards_agree_on_what_is_best_for_the_slowest(job):
    per_step = [{1: 9, 2: 1, 3: 3, 4: 4, 6: 5}, {1: 9, 2: 6, 3: 2, 4: 1, 6: 5}][job.rank]
    with shared_folder(job) as folder:
        watch_trials(job, folder, lambda steps: steps * per_step[steps])
        domain = job.domain(grid(40, 60))
        seats = domain._oh_core.context.placement.seats
        seats[1] = seats[1]._replace(name="another card")
        domain._oh_core.context.device.name = seats[job.rank].name
        description = run_counting(domain)
    assert description.kernel == "march-3" and description.steps_per_exchange % 3 == 0


@pytest.mark.ranks(1)
def test_only_the_variants_that_a_run_can_use_are_tried(job):
    with shared_folder(job) as folder:
        timed = watch_trials(job, folder, lambda steps: 1.0)
        domain = job.domain(grid(40, 60))
        assert run_counting(domain, steps=1).kernel == "cells" and timed == [1, 1]
        domain.apply(counting, steps=3, s=0.2)
        assert domain.describe(counting, s=0.2).kernel == "march-3" and timed == [1, 1, 2, 3]
        assert run_counting(job.domain(grid(40, 60), steps_per_exchange=2)).kernel == "march-2"


@pytest.mark.ranks(1)
def test_a_variant_whose_spares_would_fill_the_card_is_left_out(job):
    with shared_folder(job) as folder:
        watch_trials(job, folder, lambda steps: 1.0)
        case = Jet(domain := job.domain(ModelCase.grid((40, 30))))
        job.patch.setattr(
            domain._oh_core.context.device, "free_bytes", lambda: 8 * domain._oh_core.context.storage.field_bytes
        )
        case.reset()
        case.advance(12)
        assert case.model.describe().kernel == "cells" and len(domain._oh_core.context.storage.spares) == 3


@pytest.mark.ranks(1)
def test_a_pinned_variant_gives_way_to_the_nearest_that_the_stencil_has(job):
    job.patch.setenv("OCEANHALO_GPU_KERNEL", "march-6")
    domain = job.domain(grid(90, 40, periodic="x"))
    domain.field("T", values := noise((40, 90)))
    for distance, name in ((4, "march-2"), (40, "march-1")):
        shift = oh.stencil(lambda T, distance=distance: {"T": T.at(x=distance) - T.at(x=-distance)})
        domain.apply(shift, steps=2)
        for _ in range(2):
            values = np.roll(values, -distance, 1) - np.roll(values, distance, 1)
        assert domain.describe(shift).kernel == name
        assert_same_bits(domain["T"], values)
    job.patch.setenv("OCEANHALO_GPU_KERNEL", "march2")
    with pytest.raises(oh.Error, match=r"OCEANHALO_GPU_KERNEL.*march-2"):
        job.domain(grid(8))
