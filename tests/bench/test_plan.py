"""The modelled plan, and the facts that it rests on."""

from unittest import mock

import pytest

from benchmarks import plan
from oceanhalo.bench.settings import Settings
from oceanhalo.comm.communicator import communicator


@pytest.fixture(scope="module")
def strips():
    return plan.Planner("diffusion", "float64", 2, strips=True)


def test_the_model_agrees_with_a_count_by_hand(strips):
    # Two steps of a five-point stencil on 100x10 cells: 12 rows and then 10, of which 8 and 6 need no message.
    work = strips.work(strips.layout((100, 10), 4096), 2)
    assert work.message_bytes == [2 * 100 * 8 + 2 * 2 * 2 * 8] * 2
    assert (work.interior_cells, work.rim_cells) == (102 * 8 + 100 * 6, 102 * 4 + 100 * 4)
    assert plan.pass_seconds(plan.Machine(1, 5, 16, overhead=3), work, 4096) == 3 + 1416 + 808
    assert plan.pass_seconds(plan.Machine(1, 1000, 16), work, 4096) == 2 * (1000 + 104) + 808
    # The largest of 4,096 normal draws lies 3.63 deviations above the mean.
    varied = plan.pass_seconds(plan.Machine(1, 0, 1e30, variation=0.01), work, 4096)
    assert varied / 2224 == pytest.approx(1.0363, abs=2e-4)


def test_the_smallest_tile_is_the_first_to_keep_the_goal(strips):
    machine = plan.Machine(1e10, 3e-5, 6e9, 2e-5)
    side = strips.smallest_side(machine, 2, 4096)
    assert strips.best(machine, [side - 16] * 2, 4096)[0] < 0.95 <= strips.best(machine, [side] * 2, 4096)[0]


def test_the_figures_come_from_the_record_and_its_transports_slowest_link():
    ranks = [{"phase_seconds": {"pack": 1, "unpack": 2}}] * 2
    record = {"grid": [10, 8], "ranks": 2, "isolated_step_seconds": 4, "steps_per_exchange": 8, "per_rank": ranks}
    near, far = ({"latency_seconds": n, "bytes_per_second": 10 * n} for n in (1, 2))
    checks = [
        {"check": "transport staged", "details": {"within_a_node": near, "between_nodes": far}},
        {"check": "transport nccl", "details": {"between_nodes": near}},
    ]
    found = plan.measured(record | {"transport": "staged"}, {"checks": checks})
    assert found == {"cells_per_second": 10, "overhead": 24, "latency": 2, "bandwidth": 20}


@pytest.mark.parametrize(("tile", "few"), [((32, 32), 16), ((32, 32, 32), 64)])
def test_a_ranks_work_does_not_grow_with_the_ranks(tile, few):
    planner = plan.Planner("diffusion", "float32", len(tile))
    cubes = [[round(ranks ** (1 / len(tile)))] * len(tile) for ranks in (few, 4096)]
    layouts = [plan.make_layout(plan.ModelCase.grid([32 * n for n in c]), c[0] ** len(c), c) for c in cubes]
    small, large = (planner.work(layout, 4) for layout in layouts)
    assert small == large and len(large.message_bytes) == 3 ** len(tile) - 1


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu")
def test_a_step_makes_no_collective_call(job):
    settings = Settings(model="diffusion", tile="16x8", layout="2x2", device="cpu")
    comm = communicator(job.comm)
    case = settings.start(settings.domain(comm))
    case.advance(9)
    spy = mock.Mock(wraps=comm.comm)
    job.patch.setattr(comm, "comm", spy)
    case.advance(9)
    assert spy.mock_calls == []
    case.model.domain["T"].max()
    assert spy.mock_calls
