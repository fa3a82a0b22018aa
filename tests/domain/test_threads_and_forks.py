"""Other threads and forked processes either work or are refused, and change nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.domain.halo.passes import Pass
from tests.support import launch

GRID = oh.Grid(x=oh.Axis(48, bounds=(0, 48e3)), y=oh.Axis(24, bounds=(0, 24e3)))


def sea(domain, kind=oh.ShallowWater):
    model = kind(domain, bed=-100.0)
    model.set(eta=lambda x: np.exp(-(((x - 2e4) / 6e3) ** 2)))
    return model


def state(model):
    return {name: field.checksum() for name, field in model.state.items()}


def test_a_reader_that_comes_in_the_middle_of_a_step_waits_for_the_call(monkeypatch):
    alone, watched = (sea(oh.Domain(GRID, device="cpu")) for _ in range(2))
    alone.advance(5.0, 40)
    run, reads = Pass.run, []

    def visited(self, addresses):
        run(self, addresses)
        if not reads:
            reads.append(pool.submit(watched.h.gather))
            with pytest.raises(TimeoutError):
                reads[0].result(timeout=0.3)

    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(Pass, "run", visited)
        watched.advance(5.0, 40)
    assert state(watched) == state(alone) and np.array_equal(reads[0].result(), alone.h.gather())


@pytest.mark.parametrize("kind", [oh.ShallowWater, oh.Inundation])
def test_a_dashboard_sees_a_run_go_on_and_changes_no_bit(kind):
    def run(model):
        simulation = oh.Simulation(model, progress=False)
        simulation.every(lambda _: model.displace(lambda x: 1e-3 * np.sin(x / 4e3)), steps=10)
        simulation.run(1000.0)

    def watch():
        while not over.is_set():
            seen.add((watched.energy(), watched.stable_step(), watched.h.gather().max(), watched.u.max()))

    alone, watched = (sea(oh.Domain(GRID, device="cpu"), kind) for _ in range(2))
    over, seen = threading.Event(), set()
    run(alone)
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            run(watched)
        finally:
            over.set()
        watching.result()
    assert state(watched) == state(alone) and len(seen) > 1


def test_a_callback_may_wait_for_a_thread_that_reads():
    simulation, seen = oh.Simulation(sea(oh.Domain(GRID, device="cpu")), progress=False), []
    with ThreadPoolExecutor(1) as pool:
        simulation.every(lambda run: seen.append(pool.submit(run.model.volume).result(timeout=60)), time=50.0)
        simulation.run(100.0)
    assert seen == pytest.approx([simulation.model.volume()] * 2)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_on_several_ranks_a_second_thread_is_refused_and_one_alone_works(job):
    domain = job.domain(GRID)
    T = domain.field("T", 1.0)

    def rate(time):
        with pytest.raises(oh.Error, match=r"Two threads.*Simulation\.every"):
            pool.submit(T.max).result()
        return 1.0

    with ThreadPoolExecutor(1) as pool:
        oh.Model(domain, lambda T, rate: {"T": rate + 0 * T}, scalars={"rate": rate}, stepper="euler").advance(1.0, 2)
        assert pool.submit(T.max).result() == 3.0


FORK = """
import multiprocessing, oceanhalo as oh
grid = oh.Grid(x=oh.Axis(1024), y=oh.Axis(1024 if {threads} > 1 else 4))
def build():
    return oh.Diffusion(oh.Domain(grid, threads={threads}))
def member(start):
    try:
        model = build() if start > 2 else inherited
        model.set(T=start)
        model.advance(0.1, 4)
        return model.T.max()
    except oh.Error as error:
        return str(error)
inherited = build()
member(1.0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    results = pool.map_async(member, [2.0, 3.0]).get(60)
assert member(1.5) == 1.5
print(*results, sep="\\n")
"""


def test_a_forked_pool_runs_new_models_and_inherited_ones():
    assert launch.succeed("-c", FORK.format(threads=2)).stdout.split() == ["2.0", "3.0"]


@pytest.mark.parametrize("options", [{"ranks": 2}, {"gpu": "standin"}], ids=["mpi", "gpu"])
def test_a_forked_pool_is_told_what_it_cannot_inherit(options):
    lines = launch.succeed("-c", FORK.format(threads=1), **options).stdout
    assert lines.count("A forked process cannot use") == lines.count("'spawn'") == 2 * options.get("ranks", 1)


def test_a_worker_forked_in_a_callback_takes_signals_and_keeps_no_lock(tmp_path):
    code = """
import multiprocessing, os, signal, time, oceanhalo as oh
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
ends, workers = [], []
def fork(*_):
    workers.append(multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,), daemon=True))
    workers[-1].start()
def end_one(number):
    fork()
    time.sleep(0.5 * (number == signal.SIGINT))  # SIGTERM comes at once, as from a pool that closes
    os.kill(workers[-1].pid, number)
    workers[-1].join(20)
    ends.append(workers[-1].exitcode)
for output in (None, oh.Output("a.h5", every=1)):
    simulation = oh.Simulation(oh.Diffusion(oh.Domain(oh.Grid(x=oh.Axis(8)))), dt=0.25, output=output)
    simulation.every(lambda _: (end_one(signal.SIGTERM), end_one(signal.SIGINT), fork()), steps=4)
    simulation.run(1)
print(ends, simulation.run(1.5))
"""
    assert launch.succeed("-c", code, cwd=tmp_path).stdout == "[-15, 1, -15, 1] True\n"
