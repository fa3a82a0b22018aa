"""Which MPIs are given device buffers, and one that says that it takes them and does not."""

import ctypes
import shutil
import signal
import subprocess
import types

import pytest

from oceanhalo.comm import crash, device_buffers, startup
from tests.support import launch

ADVICE = 'Run with --transport staged, or in a script with transport="staged".'
START = """
import cupy, os, signal, oceanhalo as oh
from oceanhalo.comm import device_buffers, transports
device_buffers.support = lambda _: device_buffers.Support(True, "it says so")
def exchange(cells):
    domain = oh.Domain(oh.Grid(x=oh.Axis(cells), y=oh.Axis(4)), layout="1x2")
    domain.field("T", 1.0, halo=1)
    domain.exchange("T")
    print("exchanged", cells, flush=True)
"""


def run(body, **options):
    return launch.run("-c", START + body, ranks=2, gpu="standin", timeout=60, **options)


@pytest.mark.parametrize("from_entries", [0, 10**4])
@pytest.mark.slow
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
@pytest.mark.slow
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


OPEN_MPI_4, OPEN_MPI_5, OPEN_MPI_6 = "Open MPI 4.1.6", "Open MPI 5.0.3", "Open MPI 6.0.0"
INTEL, CRAY = "Intel(R) MPI Library 2021.14", "MPI VERSION : CRAY MPICH version 8.1"
FOR_CUDA, FOR_ZE = {"cuda": 1, "ze": 0}, {"cuda": 0, "ze": 1}


@pytest.fixture
def answers(monkeypatch, tmp_path):
    """What a library of this name says for CUDA and Level Zero. `queries` are its MPIX_Query functions' results."""
    if not shutil.which("g++"):
        pytest.skip("this needs g++")

    def ask(name, variables=(), queries=(), loaded="", kinds="mpi,system", opal_cuda_support=1):
        source = "".join(f"int MPIX_Query_{api}_support() {{ return {said}; }}" for api, said in dict(queries).items())
        source += f"char opal_cuda_support = {opal_cuda_support};"
        path = str(tmp_path / "mpi.so")
        subprocess.run(["g++", "-x", "c", "-shared", "-fPIC", "-", "-o", path], input=source, text=True, check=True)
        vendor, version = name.rsplit(" ", 1)
        info = types.SimpleNamespace(get={"mpi_memory_alloc_kinds": kinds}.get, Free=lambda: None)
        mpi = types.SimpleNamespace(
            Get_library_version=lambda: name,
            get_vendor=lambda: (vendor, tuple(map(int, version.split(".")))),
            COMM_WORLD=types.SimpleNamespace(Get_info=lambda: info),
            __file__=path,
        )
        for module in (device_buffers, startup):
            monkeypatch.setattr(module, "load_mpi", lambda: (mpi, ""))
        monkeypatch.setattr(device_buffers, "_is_loaded", lambda library: library in loaded)
        monkeypatch.setattr(device_buffers, "os", types.SimpleNamespace(environ=dict(variables)))
        assert device_buffers.support("opencl").answer is False
        return device_buffers.support("cuda"), device_buffers.support("level_zero")

    return ask


@pytest.mark.parametrize(
    ("name", "state", "cuda", "level_zero"),
    [
        (INTEL, {}, False, False),
        (INTEL, {"variables": {"I_MPI_OFFLOAD": "1"}}, False, True),
        (INTEL, {"variables": {"I_MPI_OFFLOAD": "2", "I_MPI_OFFLOAD_MODE": "level_zero"}}, False, True),
        (INTEL, {"variables": {"I_MPI_OFFLOAD": "0", "I_MPI_OFFLOAD_MODE": "level_zero"}}, False, False),
        (INTEL, {"variables": {"I_MPI_OFFLOAD": "1", "I_MPI_OFFLOAD_MODE": "cuda"}}, True, False),
        (INTEL, {"variables": {"I_MPI_OFFLOAD": "1"}, "loaded": "libcuda.so.1"}, False, False),
        (CRAY, {"variables": {"MPICH_GPU_SUPPORT_ENABLED": "1"}}, False, False),
        (CRAY, {"variables": {"MPICH_GPU_SUPPORT_ENABLED": "1"}, "loaded": "libmpi_gtl_cuda.so"}, True, False),
        (CRAY, {"variables": {"MPICH_GPU_SUPPORT_ENABLED": "1"}, "loaded": "libmpi_gtl_ze.so"}, False, True),
        (CRAY, {"loaded": "libmpi_gtl_ze.so"}, False, False),
        ("MVAPICH2 2.3.7", {}, False, False),
        ("MVAPICH2 2.3.7", {"variables": {"MV2_USE_CUDA": "1"}}, True, False),
        ("MVAPICH 4.0.0", {"variables": {"MVP_ENABLE_GPU": "1"}, "queries": FOR_CUDA}, True, False),
        ("MVAPICH 4.0.0", {"variables": {"MVP_ENABLE_GPU": "1"}, "queries": FOR_ZE}, False, True),
        ("MPICH 4.2.0", {"queries": FOR_CUDA}, True, False),
        ("MPICH 4.2.0", {"queries": FOR_ZE}, False, True),
        (OPEN_MPI_5, {"queries": {"cuda": 1}}, True, False),
        (OPEN_MPI_6, {"queries": {"cuda": 1}, "kinds": "mpi,system,cuda"}, True, False),
        (OPEN_MPI_6, {"kinds": "mpi,system,level_zero:device"}, False, True),
        (OPEN_MPI_6, {"kinds": "mpi,system,level_zero:host"}, None, False),
        ("Another MPI 1.0", {"queries": {"cuda": 1}}, True, False),
        ("Another MPI 1.0", {}, None, None),
    ],
)
def test_an_mpi_for_one_vendors_buffers_is_refused_the_others(answers, name, state, cuda, level_zero):
    assert [each.answer for each in answers(name, **state)] == [cuda, level_zero]


@pytest.mark.parametrize(
    ("name", "setting", "answer", "reason"),
    [
        (OPEN_MPI_4, 1, True, "Open MPI 4.1.6 was built for CUDA, which says nothing of its UCX"),
        (OPEN_MPI_4, 0, None, "but its setting opal_cuda_support is off"),
        (OPEN_MPI_5, 1, True, "5.0.3 has loaded its CUDA component, which says nothing of its UCX"),
        ("MPICH 4.2.0", 0, True, "MPICH 4.2.0 says that it is CUDA-aware"),
    ],
)
def test_the_reason_claims_no_more_than_the_query_tells(answers, name, setting, answer, reason):
    support, _ = answers(name, queries={"cuda": 1}, opal_cuda_support=setting)
    assert support.answer is answer and reason in support.reason


def test_a_no_names_the_switch_that_is_off(answers):
    _, support = answers("MPICH 4.2.0", {"MPIR_CVAR_ENABLE_GPU": "0"}, {"cuda": 0, "ze": 0})
    assert support.reason.endswith("not Level Zero-aware, with MPIR_CVAR_ENABLE_GPU=0")
