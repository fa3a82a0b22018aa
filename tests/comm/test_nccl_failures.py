"""An NCCL exchange that hangs or fails ends the job with a message. On the stand-in GPU."""

import pytest

from tests.support import launch

START = """
import time, cupy, oceanhalo as oh
from cupy.cuda import nccl
from oceanhalo.comm.limits import limits
domain = oh.Domain(oh.Grid(x=oh.Axis(64, periodic=True)), transport="nccl", steps_per_exchange=1)
T = domain.field("T")
step = oh.stencil(lambda T: {"T": T.at(x=1)})
"""
WARM = "domain.apply(step, steps=3); T.sum(); limits().end = 0.5\n"


def run(body, ranks=2):
    return launch.run("-c", START + body, ranks=ranks, gpu="standin", timeout=60)


@pytest.mark.parametrize(
    ("ranks", "then"),
    [
        (2, "nccl.link_is_down = True; domain.apply(step); domain.synchronize()"),
        # Ranks further from the dead link get further, so they wait for different exchanges.
        pytest.param(5, "nccl.link_is_down = domain.rank == 3; domain.apply(step, steps=99)", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_an_exchange_that_hangs_on_all_ranks_ends_the_job(ranks, then):
    result = run(WARM + then, ranks)
    assert result.returncode != 0
    assert "in the exchange for 1 run(s) of <lambda>" in result.stderr
    assert "which are all waiting too" in result.stderr and "Ending the job" in result.stderr
    assert "calls differ" not in result.stderr


def test_a_first_group_that_cannot_connect_ends_the_job():
    result = run("""
domain.field("wide", halo=1)
start = nccl.groupStart
def cut_then_start():
    nccl.link_is_down, limits().end = True, 0.5
    start()
nccl.groupStart = cut_then_start
domain.exchange("wide")
""")
    assert result.returncode != 0
    assert "has waited 0.5 s in NCCL's start of the exchange" in result.stderr and "Ending the job" in result.stderr


@pytest.mark.parametrize("then", ["domain.synchronize()", "pass  # it shows only at the exit"])
def test_a_cuda_error_is_an_error_and_not_a_wait(then):
    result = run(f"domain.apply(step, steps=3); cupy.cuda.runtime.sticky_error = 700\n{then}")
    assert result.returncode != 0
    assert "CUDARuntimeError: cudaErrorIllegalAddress" in result.stderr and "has waited" not in result.stderr
