import json

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.bench import driver, timing
from oceanhalo.bench.exchange_check import check_exchange
from oceanhalo.bench.meters import isolated
from oceanhalo.bench.record import Rank, Record
from oceanhalo.bench.settings import Settings
from oceanhalo.bench.verdict import verdict, warnings
from oceanhalo.campaigns.record import record_or_fault
from oceanhalo.comm import transports
from oceanhalo.comm.communicator import Communicator
from oceanhalo.diffusion.benchmarks import Heat
from oceanhalo.ocean.benchmarks import Jet
from oceanhalo.run.benchmark import ModelCase
from tests.support.checks import grid


def record(real, isolated, alone, **more):
    """From each rank's time in each variant."""
    everyone = [
        (
            Rank(rank=rank, host="node", device="chip", step_seconds=0.0, busy_fraction=0.9),
            {"real": [times[0]] * 5, "isolated": [times[1]] * 5}
            | ({"alone": [alone * (rank == 0)] * 5} if alone else {}),
        )
        for rank, times in enumerate(zip(real, isolated, strict=True))
    ]
    keys = {"model": "diffusion", "dtype": "float64", "device": "cpu", "transport": "host", "grid": [1000]} | more
    return driver.timed(Record(**keys, ranks=len(real), layout=[len(real)], step_seconds=0.0, per_rank=[]), everyone)


@pytest.mark.parametrize(("slowest", "efficiency"), [(1, 1.0), (1.25, 0.8), (2, 0.5)])
def test_the_slowest_rank_sets_the_efficiency(slowest, efficiency):
    figures = record([1, slowest], [1, 0.9], alone=1)
    assert (figures.efficiency, figures.exchange_efficiency) == (efficiency, efficiency)
    assert (figures.step_seconds, figures.cells_per_second) == (slowest, 1000 / slowest)


def test_the_slowest_rank_is_found_in_each_sample():
    assert timing.slowest([[1, 5, 1, 90, 1], [4, 1, 3, 1, 1]]) == 4


@pytest.mark.parametrize(
    ("figures", "phrase"),
    [
        (record([2, 2], [1, 1], 1), "50% of a step, is communication"),
        (record([2, 2, 2], [1, 2, 1], None), "imbalance: even with no messages the ranks' speeds differ, and rank 1"),
        (record([2, 2], [2, 2], 1), "contention"),
        (record([1, 1], [1, 1], 1), "each cost under"),
        (
            record([4, 4], [4, 4], 1, sharing=["8 ranks share 2 core(s)"]),
            "share 2 core(s). So these times show that sharing",
        ),
    ],
)
def test_the_verdict_names_the_largest_loss(figures, phrase):
    assert phrase in verdict(figures)


def test_small_tiles_and_mixed_hardware_are_flagged():
    assert warnings(record([1, 1], [1, 1], 1, device="gpu", field_bytes=9, cache_bytes=5)) == []
    small = record([1e-5] * 2, [1e-5] * 2, 1, device="gpu", field_bytes=4, cache_bytes=5)
    small.per_rank[1].device = "other"
    assert [any(word in line for line in warnings(small)) for word in ("mixed", "launches", "L2")] == [True] * 3


def test_slow_first_calls_are_left_out(monkeypatch):
    now, calls, advance = [0.0], [0], ModelCase.advance

    def timed_advance(self, steps):
        advance(self, steps)
        calls[0] += 1
        now[0] += 1000 if calls[0] <= 3 else 0.5 * steps

    monkeypatch.setattr(ModelCase, "advance", timed_advance)
    monkeypatch.setattr(timing, "clock", lambda: now[0])
    monkeypatch.setattr(timing, "copy_rate", lambda _: 1.0)
    result = driver.run(Settings(model="diffusion", tile="16x8", device="cpu", seconds=0), Communicator(), print)
    assert (result.step_seconds, result.cells_per_second, result.per_rank[0].step_spread_seconds) == (
        0.5,
        256,
        0,
    )


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_the_exchange_check_catches_messages_that_do_not_arrive(job):
    for name in ("post", "wait"):
        job.patch.setattr(transports._HostChannel, name, lambda self: None)
    with pytest.raises(oh.Error, match="wrong ghost"):
        check_exchange(job.domain(grid(8, 8)))


@pytest.mark.ranks(2)
def test_with_the_exchange_off_nothing_is_sent(job):
    domain = job.domain(ModelCase.grid((32, 32)))
    case = Heat(domain)
    case.advance(4)
    before = domain._oh_core.context.comm.watchdog.operations
    with isolated(domain):
        case.advance(4)
    assert domain._oh_core.context.comm.watchdog.operations == before
    case.advance(4)
    assert domain._oh_core.context.comm.watchdog.operations > before
    domain.synchronize()


@pytest.mark.slow
def test_the_jet_is_unstable_and_stays_finite():
    case = Jet(oh.Domain(ModelCase.grid((96, 128)), device="cpu"))
    case.reset()
    case.advance(2000)
    early = case.model.v.max()
    case.advance(25000)
    assert 10 * early < case.model.v.max() < np.inf


def test_a_record_reads_back_and_keys_that_reports_do_not_use_are_not_checked():
    written = record([1, 2], [1, 1], 1)
    keys = json.loads(json.dumps(written.as_json()))
    assert record_or_fault(keys) == written
    keys["per_rank"][0]["busy_fraction"] = float("nan")
    assert record_or_fault(keys | {"cache_bytes": None, "samples": "many"}).step_seconds == 2
    assert record_or_fault(keys | {"step_seconds": 0}) == "step_seconds: input should be greater than 0"
