"""Each diagnosis, with its fault made for it."""

import json
import os

import pytest

from tests.support import launch

RANK = "import os; rank = int(os.environ.get('PMI_RANK') or os.environ['OMPI_COMM_WORLD_RANK'])\n"
CLAIMS_CUDA = "from oceanhalo.comm import device_buffers as c; c.support = lambda _: c.Support(True, 'it says so')\n"


def doctor(*flags, before="", **options):
    result = launch.run(
        "-c", f"{before}\nfrom oceanhalo.cli.main import main; main()", "doctor", "--json", *flags, **options
    )
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert (result.returncode != 0) == (report["status"] == "failure"), result.stderr
    return report["checks"]


def assert_finds(checks, check, status, phrase):
    assert any((c["check"], c["status"]) == (check, status) and phrase in c["message"] for c in checks), checks


def details(checks, check):
    return next(c["details"] for c in checks if c["check"] == check)


def test_a_healthy_machine_with_no_gpu_passes():
    text = launch.succeed("-m", "oceanhalo", "doctor").stdout
    assert "0 failure(s)" in text and "No GPU" in text


@pytest.mark.slow
def test_links_are_measured_within_and_between_nodes():
    checks = doctor(before=RANK + "import socket; socket.gethostname = lambda: f'node{rank // 2}'", ranks=4)
    assert [each["host"] for each in details(checks, "placement")["ranks"]] == ["node0", "node0", "node1", "node1"]
    links = details(checks, "transport host")
    assert links.keys() == {"within_a_node", "between_nodes"}
    assert all(link["latency_seconds"] > 0 and link["bytes_per_second"] > 0 for link in links.values())


@pytest.mark.parametrize(("library", "phrase"), [("MPICH", "cannot start"), ("Open MPI", "sees each of them alone")])
def test_crossed_mpis_are_a_failure(library, phrase):
    assert_finds(doctor(ranks=2, **launch.crossed(library)), "launcher", "failure", phrase)


def test_a_foreign_mpirun_on_the_path_and_a_shadowed_library_are_warnings():
    checks = doctor(PATH=os.path.dirname(launch.other_mpirun()) + os.pathsep + os.environ["PATH"])
    assert_finds(checks, "launcher", "warning", "does not belong to MPICH")
    assert_finds(checks, "mpi", "warning", "shadows")


def test_no_mpi_is_a_warning():
    assert_finds(doctor(MPI4PY_LIBMPI="/no/libmpi.so"), "mpi", "warning", "only one process")


def test_crowded_cores_and_unequal_versions():
    before = RANK + "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    before += "import oceanhalo.version as v; v.__version__ = str(rank)"
    checks = doctor(before=before, ranks=2, OMPI_MCA_hwloc_base_binding_policy="none")
    assert_finds(checks, "placement", "warning", "2 ranks share 1 core(s)")
    assert_finds(checks, "versions", "failure", "oceanhalo is 0 on rank 0 but 1 on rank 1")


@pytest.mark.parametrize(
    ("before", "env", "status", "phrase"),
    [
        ("import sys; sys.modules['cupy'] = None", {}, "warning", "CuPy is not installed"),
        ("", {"STANDIN_GPUS": 0}, "ok", "sees no GPU"),
        ("", {"STANDIN_FAULT": "stub-driver"}, "warning", "stub"),
        ("", {"STANDIN_FAULT": "old-driver"}, "failure", "too old for this CuPy: it runs CUDA up to 11.4"),
        ("", {"STANDIN_FAULT": "no-nvrtc"}, "failure", "cannot find NVRTC"),
    ],
)
@pytest.mark.slow
def test_the_ways_to_have_no_gpu_are_told_apart(before, env, status, phrase):
    assert_finds(doctor(before=before, gpu="standin", **env), "gpu", status, phrase)


@pytest.mark.slow
def test_every_transport_is_tried_and_idle_gpus_and_links_are_listed():
    checks = doctor(before=CLAIMS_CUDA, ranks=3, gpu="standin", STANDIN_GPUS=4)
    for transport in ("staged", "nccl", "cuda-aware"):
        assert_finds(checks, f"transport {transport}", "ok", "the exchange is exact; within a node")
    assert_finds(checks, "placement", "warning", "1 of 4 GPU(s) in sight are idle")
    assert_finds(checks, "peer access", "ok", "3 of 3 pair(s) of GPUs have peer access; 1 have NVLink")


def test_every_rank_on_one_gpu():
    checks = doctor(ranks=2, gpu="standin", STANDIN_GPUS=1)
    assert_finds(checks, "placement", "warning", "2 ranks share 1 GPU(s)")
    assert_finds(checks, "transport nccl", "ok", "needs a GPU for each rank")
    assert_finds(checks, "transport cuda-aware", "warning", "staged through the host")


def test_gpus_that_are_hidden_from_each_other_and_no_nccl():
    before = RANK + "os.environ['STANDIN_FIRST_GPU'] = str(rank)"
    checks = doctor(before=before, ranks=2, gpu="standin", STANDIN_GPUS=1, STANDIN_FAULT="no-nccl")
    assert_finds(checks, "peer access", "warning", "--gpus-per-node")
    assert_finds(checks, "transport nccl", "ok", "pip install nvidia-nccl-cu12")


@pytest.mark.parametrize("from_entries", [0, 10**6])
@pytest.mark.slow
def test_a_crash_inside_mpi_is_a_finding(from_entries):
    # MPI gets an address that the host cannot read, as a real device's is.
    before = f"""{CLAIMS_CUDA}
import cupy
plain = cupy.ndarray.__cuda_array_interface__.fget
unreadable = lambda a: {{"data": (4096, False)}} if a.size > {from_entries} else {{}}
cupy.ndarray.__cuda_array_interface__ = property(lambda a: plain(a) | unreadable(a))
del cupy.ndarray.__dlpack__, cupy.ndarray.__dlpack_device__  # which mpi4py would take first
"""
    checks = doctor(before=before, ranks=2, gpu="standin")
    assert_finds(checks, "transport cuda-aware", "failure", "when given a device buffer")
    assert_finds(checks, "transport staged", "ok", "exact")


@pytest.mark.slow
def test_folders_that_cannot_be_written():
    checks = doctor("--output", "/proc", OCEANHALO_CACHE="/proc/cache")
    assert_finds(checks, "cache", "warning", "every run compiles anew")
    assert_finds(checks, "output", "failure", "cannot be written")


def test_a_file_system_with_no_locks():
    before = "import fcntl\ndef refuse(*_): raise OSError(37, 'No locks available')\nfcntl.flock = refuse"
    checks = doctor(before=before)
    assert_finds(checks, "output", "warning", "no working locks (No locks available)")
    assert_finds(checks, "transport host", "ok", "exact")
