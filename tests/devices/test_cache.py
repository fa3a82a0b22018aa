"""The cache: damaged entries, and a home folder that cannot be written."""

import importlib.util
import sys

import pytest

from oceanhalo.devices import cache
from tests.support import launch

GPU_SUM = "import oceanhalo as oh; print(oh.Domain(oh.Grid(x=oh.Axis(4)), device='gpu').field('T', 2).sum())"


def zero_the_middle(path):
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(third) + content[2 * third :])


def make_unreadable(path):
    path.unlink()
    path.symlink_to(path.name)  # permissions would not stop root


@pytest.mark.parametrize(
    "damage",
    [
        zero_the_middle,
        make_unreadable,
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.with_name("other").read_bytes()),
    ],
)
def test_a_damaged_entry_counts_as_missing_and_can_be_replaced(damage, tmp_path):
    path, content = tmp_path / "entry", bytes(range(1, 200))
    cache.write_checked(path, content)
    cache.write_checked(tmp_path / "other", content[::-1])
    damage(path)
    assert cache.read_checked(path) is None
    cache.write_checked(path, content)
    assert cache.read_checked(path) == content


@pytest.mark.slow
def test_ranks_that_meet_a_kernel_with_zeroed_bytes_rebuild_it(tmp_path):
    def run(ranks):
        return launch.succeed("-c", GPU_SUM.replace("gpu", "cpu"), ranks=ranks, OCEANHALO_CACHE=tmp_path).stdout

    run(1)
    kernels = list(tmp_path.glob("*.o"))
    for path in kernels:
        zero_the_middle(path)
    assert run(4).count("8.0") == 4
    assert kernels and all(cache.read_checked(path) for path in kernels)


@pytest.fixture
def no_home(tmp_path):
    """Variables for a home in which nothing can be made, even by root."""
    (tmp_path / "home").touch()
    unset = dict.fromkeys(("XDG_CACHE_HOME", "OCEANHALO_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"), "")
    return unset | {"HOME": tmp_path / "home"}


def test_a_gpu_run_needs_no_home(no_home):
    result = launch.succeed("-c", GPU_SUM, gpu="standin", **no_home)
    assert result.stdout.strip() == "8.0" and "Set OCEANHALO_CACHE" in result.stderr


@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.slow
def test_the_real_cupy_keeps_its_kernels_in_our_cache_unless_the_user_chose(chosen, no_home, tmp_path):
    if importlib.util.find_spec("cupy") is None or sys.platform != "linux":
        pytest.skip("CuPy is not installed")
    code = "from oceanhalo.devices import choice; assert choice.why_no_gpu() is None\n"
    code += "import os, cupy; print(cupy.__version__, os.environ['CUDA_CACHE_PATH'])"
    env = no_home | {"OCEANHALO_CACHE": tmp_path / "ours", "CUPY_CACHE_DIR": tmp_path / "theirs" if chosen else ""}
    # The stand-in's driver, and not its CuPy.
    version, drivers = launch.succeed("-c", code, gpu="standin", PYTHONPATH=launch.ROOT, **env).stdout.split()
    assert "standin" not in version and drivers == str(tmp_path / "ours/cuda")
    assert ((tmp_path / "theirs").is_dir(), (tmp_path / "ours/cupy").is_dir()) == (chosen, not chosen)


def test_a_chosen_folder_that_cannot_be_written_is_named():
    result = launch.run("-c", GPU_SUM, ranks=2, gpu="standin", CUPY_CACHE_DIR="/dev/null/cupy")
    launch.assert_one_message(result, "CuPy's cache /dev/null/cupy cannot be written", "Set CUPY_CACHE_DIR")
