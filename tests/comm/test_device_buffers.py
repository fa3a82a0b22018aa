"""An MPI that says that it takes device buffers, and does not."""

import ctypes
import shutil
import signal
import subprocess
import types

import pytest

from oceanhalo.comm import crash, cuda_support, startup
from tests.support import launch

ADVICE = 'Run with --transport staged, or in a script with transport="staged".'
START = """
import cupy, os, signal, oceanhalo as oh
from oceanhalo.comm import cuda_support, transports
cuda_support.cuda_support = lambda: cuda_support.Support(True, "it says so")
def exchange(cells):
    domain = oh.Domain(oh.Grid(x=oh.Axis(cells), y=oh.Axis(4)), layout="1x2")
    domain.field("T", 1.0, halo=1)
    domain.exchange("T")
    print("exchanged", cells, flush=True)
"""


def run(body, **options):
    return launch.run("-c", START + body, ranks=2, gpu="standin", timeout=60, **options)


@pytest.mark.parametrize("from_entries", [0, 10**4])
def test_memory_that_the_host_cannot_read_names_the_staged_transport(from_entries):
    result = run(f"""
plain = cupy.ndarray.__cuda_array_interface__.fget
unreadable = lambda a: {{"data": (4096, False)}} if a.size > {from_entries} else {{}}
cupy.ndarray.__cuda_array_interface__ = property(lambda a: plain(a) | unreadable(a))
del cupy.ndarray.__dlpack__, cupy.ndarray.__dlpack_device__  # which mpi4py would take first
exchange(8)
exchange(10**5)
""")
    assert result.returncode != 0
    assert ADVICE in result.stderr
    assert ("exchanged 8" in result.stdout) == (from_entries > 0)


@pytest.mark.parametrize(
    ("fault", "how", "then"),
    [
        ("signal.raise_signal(signal.SIGBUS)", "crashed (SIGBUS)", "Fatal Python error: Bus error"),
        ("os.abort()", "crashed (SIGABRT)", "Fatal Python error: Aborted"),
        ("MPI.COMM_WORLD.Send(b'', 99)", "failed", "mpi4py.MPI.Exception"),
    ],
)
def test_other_failures_name_it_too_and_still_reach_the_handler_from_before(fault, how, then):
    body = f"import faulthandler; from mpi4py import MPI; faulthandler.enable()\ndef start(*_): {fault}\n"
    result = run(body + "transports._HostChannel.start = start; exchange(8)")
    assert result.returncode != 0
    assert f"MPI {how} in its first exchange" in result.stderr and ADVICE in result.stderr and then in result.stderr


def test_a_crash_in_a_later_exchange_is_not_blamed_on_device_buffers():
    result = run("""
domain = oh.Domain(oh.Grid(x=oh.Axis(8)))
domain.field("T", 1.0, halo=1)
domain.exchange("T")
transports._HostChannel.start = lambda *_: (print("later", flush=True), os.abort())
domain["T"].set(2.0)
domain.exchange("T")
""")
    assert result.returncode != 0
    assert "later" in result.stdout and "staged" not in result.stderr


def test_the_handlers_from_before_come_back_with_their_flags():
    def action():
        """The handler, and the flags that follow Linux's mask."""
        found = (ctypes.c_uint32 * 64)()
        ctypes.CDLL(None).sigaction(signal.SIGSEGV, None, found)
        return found[:2], found[34]

    before = action()  # pytest's, which asks for a stack of its own
    with crash.reported(print):
        assert action() != before
    assert action() == before


@pytest.mark.parametrize(
    ("vendor", "setting", "answer", "reason"),
    [
        (("Open MPI", (4, 1, 6)), 1, True, "Open MPI 4.1.6 was built for CUDA, which says nothing of its UCX"),
        (("Open MPI", (4, 1, 6)), 0, None, "but its setting opal_cuda_support is off"),
        (("Open MPI", (5, 0, 3)), 1, True, "5.0.3 has loaded its CUDA component, which says nothing of its UCX"),
        (("MPICH", (4, 2, 0)), 0, True, "MPICH 4.2.0 says that it is CUDA-aware"),
    ],
)
def test_the_reason_claims_no_more_than_the_query_tells(vendor, setting, answer, reason, monkeypatch, tmp_path):
    if not shutil.which("g++"):
        pytest.skip("this needs g++")
    source = f'extern "C" {{ int MPIX_Query_cuda_support() {{ return 1; }} bool opal_cuda_support = {setting}; }}'
    path = str(tmp_path / "mpi.so")
    subprocess.run(["g++", "-x", "c++", "-shared", "-fPIC", "-", "-o", path], input=source, text=True, check=True)
    mpi = types.SimpleNamespace(Get_library_version=lambda: vendor[0], get_vendor=lambda: vendor, __file__=path)
    for module in (cuda_support, startup):
        monkeypatch.setattr(module, "load_mpi", lambda: (mpi, ""))
    support = cuda_support.cuda_support()
    assert support.answer is answer and reason in support.reason
