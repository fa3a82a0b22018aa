import pytest

from oceanhalo.comm import launcher
from oceanhalo.comm.placement import Seat, local_rank, share_of_cores, sharing
from tests.support import launch

EIGHT = frozenset(range(8))
NO_LIMIT = float("inf")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("seats", "threads"),
    [
        ([Seat("a", EIGHT, NO_LIMIT)] * 4, 2),
        ([Seat("a", frozenset({2 * n, 2 * n + 1}), NO_LIMIT) for n in range(4)], 2),
        ([Seat("a", EIGHT, NO_LIMIT), Seat("b", EIGHT, NO_LIMIT)], 8),
        ([Seat("a", frozenset(range(6)), NO_LIMIT)] * 3, 2),
        ([Seat("a", EIGHT, 4.0)] * 2, 2),
        ([Seat("a", EIGHT, NO_LIMIT)] * 16, 1),
    ],
)
def test_a_rank_takes_its_share_of_the_cores(seats, threads, monkeypatch):
    assert share_of_cores(seats, 0) == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert share_of_cores(seats, 0) == min(3, threads)


def test_sharing_is_found_by_uuid_and_by_core():
    def gpus(*places):
        return [Seat(host, EIGHT, NO_LIMIT, kind="gpu", identity=identity) for host, identity in places]

    assert sharing(gpus(("a", "GPU-0"), ("a", "GPU-1"), ("b", "GPU-0"))) == []
    assert sharing(gpus(("a", "GPU-0"), ("a", "GPU-0"))) == ["2 ranks share 1 GPU(s): 2 of them use GPU-0 on a"]
    pinned_together = [Seat("a", frozenset({0}), NO_LIMIT)] * 2 + [Seat("a", EIGHT, NO_LIMIT)]
    assert sharing(pinned_together) == ["2 ranks share 1 core(s) on a"]
    assert sharing([Seat("a", EIGHT, NO_LIMIT, threads=9)]) == ["9 threads of 1 rank(s) share 8 core(s) on a"]


def test_ranks_dealt_round_the_nodes_get_distinct_gpus():
    seats = [Seat(host, EIGHT, NO_LIMIT) for host in "abababab"]
    assert len({(seat.host, local_rank(seats, rank) % 4) for rank, seat in enumerate(seats)}) == 8


def test_a_batch_shells_variables_are_not_a_launch(monkeypatch):
    monkeypatch.delenv(launcher.SERIAL)
    for name, value in {"SLURM_NTASKS": "8", "SLURM_LOCALID": "0", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    assert (launcher.size()[1], launcher.local_rank()) == (1, None)


SEATS = """
import os
if os.environ.get("ISOLATE"):
    os.environ["STANDIN_FIRST_GPU"] = os.environ.get("MPI_LOCALRANKID") or os.environ["OMPI_COMM_WORLD_LOCAL_RANK"]
import oceanhalo as oh
domain = oh.Domain(oh.Grid(x=oh.Axis(8)))
if domain.rank == 0:
    print(domain.device, domain.transport, len({seat.identity for seat in domain._oh_core.context.placement.seats}))
"""


@pytest.mark.parametrize(
    ("env", "distinct"), [({"STANDIN_GPUS": 4}, 4), ({"STANDIN_GPUS": 1, "ISOLATE": 1}, 4), ({"STANDIN_GPUS": 2}, 2)]
)
@pytest.mark.slow
def test_each_rank_binds_its_own_gpu_and_sharing_is_said(env, distinct):
    result = launch.succeed("-c", SEATS, ranks=4, gpu="standin", **env)
    assert result.stdout.split() == ["gpu", "staged", str(distinct)]
    assert result.stderr.count("transport staged (") == 1
    assert result.stderr.count("ranks share 2 GPU(s)") == (distinct < 4)
