"""Jobs that go wrong end, with one message, and slow ones are left alone."""

import pytest

from tests.support import launch

START = """
import sys, time
import oceanhalo as oh
domain = oh.Domain(oh.Grid(x=oh.Axis(64, periodic=True)), steps_per_exchange=1)
T = domain.field("T")
step = oh.stencil(lambda T: {"T": T.at(x=1)})
domain.apply(step, steps=7)
domain.synchronize()
"""


def run(body, ranks=3, **options):
    return launch.run("-c", START + body, ranks=ranks, timeout=60, **options)


@pytest.mark.parametrize("rank", [0, 2])
def test_an_exception_on_one_rank_ends_the_job(rank):
    result = run(f"if domain.rank == {rank}: raise KeyError('the cause')\ndomain.apply(step, steps=50)")
    assert result.returncode != 0
    assert result.stderr.count(f"rank {rank}: KeyError: 'the cause'") == result.stderr.count("Traceback") == 1


@pytest.mark.parametrize("then", ["domain.apply(step, steps=50)", "T.sum()"])
@pytest.mark.slow
def test_a_rank_that_exits_early_ends_the_job(then):
    result = run(f"if domain.rank == 1: sys.exit(0)\n{then}")
    assert result.returncode != 0
    assert result.stderr.count("rank 1 exited while rank 2 waits in") == 1


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("domain.apply(lambda T: {'T': T if T else 0})", "oh.where"),
        ("domain.apply(lambda T: {'T': T.at(x=30)})", "At most 2 rank"),
    ],
)
@pytest.mark.slow
def test_a_mistake_on_all_ranks_is_reported_once_with_its_line(body, phrase):
    launch.assert_one_message(run(body), phrase, "at <string>, line 9")


def test_a_call_on_one_rank_alone_is_reported_with_the_users_line():
    result = run("if domain.rank == 0: T.gather()\nT.max()", ranks=2)
    assert result.returncode and "if domain.rank == 0" in result.stderr and "at <string>, line" in result.stderr


def test_a_mistake_before_mpi_starts_is_reported_once():
    launch.assert_one_message(launch.run("-c", "import oceanhalo; oceanhalo.Axis(-1)", ranks=3), "whole number")


@pytest.mark.parametrize("ending", ["", "from mpi4py import MPI; MPI.Finalize()"])
@pytest.mark.slow
def test_a_good_job_ends_without_a_word(ending):
    result = run(f"time.sleep(domain.rank == 0)\n{ending}", ranks=2, OCEANHALO_QUIET=1)
    assert (result.returncode, [line for line in result.stderr.splitlines() if "share" not in line]) == (0, [])


@pytest.mark.parametrize(
    ("then", "what"),
    [("domain.apply(step, steps=50)", "the exchange for 1 run(s) of <lambda>"), ("T.max()", "max of T")],
)
@pytest.mark.slow
def test_a_stalled_rank_is_named_and_a_script_goes_on(then, what):
    result = run(f"time.sleep(5 * (domain.rank == 1))\n{then}", ranks=4, OCEANHALO_WARN_AFTER=1.5)
    assert result.returncode == 0
    reports = [line for line in result.stderr.splitlines() if "has waited" in line and "MPI to start" not in line]
    assert all(f"in {what}, at step " in line and "for rank 1, which has not come" in line for line in reports)
    assert any("at step 7," in line for line in reports)  # a rank that only sends to it may have run ahead
    assert 'File "<string>", line 10' in result.stderr


@pytest.mark.parametrize("transport", ["host", "nccl"])
@pytest.mark.slow
def test_the_second_limit_ends_the_job(transport):
    body = START.replace("steps_per_exchange=1", f"transport={transport!r}") + "time.sleep(99 * domain.rank)\n"
    options = {"gpu": "standin" if transport == "nccl" else None, "OCEANHALO_END_AFTER": 4}
    result = launch.run("-c", body + "domain.apply(step); domain.synchronize()", ranks=2, timeout=60, **options)
    assert result.returncode != 0
    assert "in the exchange for 1 run(s) of <lambda>, at step 7, for rank 1" in result.stderr
    assert "Ending the job" in result.stderr


@pytest.mark.slow
def test_ranks_that_wait_in_different_calls_are_named():
    result = run("T.sum() if domain.rank else domain.apply(step)", ranks=2, OCEANHALO_END_AFTER=3)
    assert result.returncode != 0
    assert "instead: the ranks' calls differ" in result.stderr


@pytest.mark.slow
def test_slow_compiling_and_slow_reading_are_no_hang():
    body = """
from oceanhalo.devices.cpu import jit
quick = jit.object_code
jit.object_code = lambda *given: (time.sleep(4 * (domain.rank == 1)), quick(*given))[1]
domain.apply(lambda T: {"T": T.at(x=-1)})
T.set(lambda x: time.sleep(5 * (domain.rank == 2)) or x)
"""
    result = run(body, OCEANHALO_END_AFTER=2)
    assert result.returncode == 0, result.stderr
    assert "has waited" not in result.stderr


@pytest.mark.slow
def test_a_domain_that_only_one_rank_makes_is_reported():
    code = "from mpi4py import MPI; import time, oceanhalo as oh; time.sleep(99 * MPI.COMM_WORLD.rank); "
    result = launch.run("-c", code + "oh.Domain(oh.Grid(x=oh.Axis(4)))", ranks=2, timeout=60, OCEANHALO_END_AFTER=2)
    assert result.returncode != 0
    assert "rank 0 has waited 2 s in the first call" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "comm.barrier('a test')",
        "comm.send(np.ones(1), 0, 'a test') if comm.rank else comm.receive(np.ones(1), 1, 'a test')",
    ],
)
def test_a_call_whose_messages_are_lost_while_the_ranks_still_answer_ends_the_job(call):
    body = f"""
import numpy as np
from oceanhalo.comm.limits import limits
comm, limits().end = domain._oh_core.context.comm, 0.5
wait = comm.watchdog.wait
comm.watchdog.wait = lambda done, *given, **more: wait(lambda: done() and False, *given, **more)
{call}
"""
    result = run(body)
    assert result.returncode != 0
    assert result.stderr.count("in a test, at step 7, for the other ranks, which are all waiting too") == 1


@pytest.mark.slow
def test_a_write_may_outlast_the_limit():
    body = """
from oceanhalo.comm.limits import limits
with (comm := domain._oh_core.context.comm).patient():
    limits().end = 0.7
    time.sleep(3 * (domain.rank == 1))
    comm.barrier("writing a test")
    limits().end = 99
"""
    result = run(body)
    assert result.returncode == 0 and "has waited" not in result.stderr, result.stderr


@pytest.mark.slow
def test_a_job_ends_though_mpi_abort_never_returns():
    body = """
import types
from oceanhalo.comm import failure, startup
stuck = types.SimpleNamespace(COMM_WORLD=types.SimpleNamespace(Abort=lambda status: time.sleep(99)))
startup.load_mpi = lambda: (stuck, "")
failure.abort("the cause")
"""
    result = run(body, ranks=2)
    assert result.returncode != 0 and "the cause" in result.stderr
