"""The tests themselves on a machine with no MPI, as a workstation with one GPU often is."""

import shutil
import site
import subprocess
import sys
import venv

import pytest

from tests.support import launch

TESTS = """
import pytest
import oceanhalo as oh
from tests.support import launch
from tests.support.checks import assert_same_bits, grid, layouts, noise
from tests.support.folders import shared_folder

@pytest.mark.parametrize("layout", layouts("1x1", "2x1"))
@pytest.mark.backends("staged", "cuda-aware")
def test_job(job, layout):
    domains = job.domain(grid(6, 4, periodic="xy"), layout=layout), job.alone(grid(6, 4, periodic="xy"))
    ours, theirs = (domain.field("f", noise((4, 6))) for domain in domains)
    assert [domain.device for domain in domains] == ["gpu", "cpu"]
    assert_same_bits(ours, theirs.gather())
    with shared_folder(job) as folder:
        assert folder.is_dir() and job.comm.allreduce(3) == 3

@pytest.mark.parametrize("ranks", [None, 1, 2])
def test_launch(ranks):
    code = "import oceanhalo as oh; print(oh.Domain(oh.Grid(x=oh.Axis(4))).device)"
    assert launch.succeed("-c", code, ranks=ranks, gpu="standin").stdout.split() == ["gpu"]
"""


def bare_python(folder, start_up):
    """One with this Python's packages, and beside it only what the stand-in compiles with."""
    venv.create(folder, symlinks=True)
    lines = [f"import site; site.addsitedir({path!r})" for path in site.getsitepackages()]
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join([*lines, start_up]))
    for tool in ("g++", "as", "ld"):
        (folder / "bin" / tool).symlink_to(shutil.which(tool))
    return folder / "bin" / "python"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="the stand-in GPU needs Linux and g++")
@pytest.mark.parametrize(
    ("has_mpirun", "start_up", "reason"),
    [
        (False, "import sys; sys.modules['mpi4py'] = None", "there is no mpirun on the path"),
        (True, "import os; os.environ['MPI4PY_LIBMPI'] = '/no/libmpi.so'", "mpi4py cannot load an MPI library"),
    ],
    ids=["no-mpirun-or-mpi4py", "no-library"],
)
@pytest.mark.slow
def test_one_rank_runs_and_more_skip_with_the_reason(tmp_path, has_mpirun, start_up, reason):
    python = bare_python(tmp_path / "venv", start_up)
    if has_mpirun:
        python.with_name("mpirun").symlink_to(launch.mpirun())
    launch.BUILD.mkdir(parents=True, exist_ok=True)
    path = launch.BUILD / f"without_mpi_{int(has_mpirun)}.py"  # the pool imports a test by its path from the root
    path.write_text(TESTS)
    command = [python, "-m", "pytest", "-p", "tests.conftest", "-p", "no:cacheprovider", "-m", "not gpu", path]
    env = launch.environment(PATH=python.parent, CI="")
    result = subprocess.run(command, cwd=launch.ROOT, env=env, capture_output=True, text=True, timeout=180)
    assert " 4 passed, 3 skipped" in result.stdout and result.returncode == 0, result.stdout + result.stderr
    assert f"this needs MPI, and {reason}" in result.stdout
