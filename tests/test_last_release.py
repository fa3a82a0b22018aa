"""The last release, from git: its examples and notebooks run on this package, which also carries on what it began."""

import shutil
import subprocess

import pytest

import oceanhalo as oh
from tests.support import launch, outside
from tests.support.notebooks import assert_runs_and_draws

RELEASE, VERSION = "998a39f", "0.1.0"
pytestmark = pytest.mark.slow


def git(*arguments, **options):
    return subprocess.run(["git", "-C", launch.ROOT, *arguments], capture_output=True, **options)


if git("cat-file", "-e", RELEASE).returncode:
    pytest.skip(f"this needs the history back to {RELEASE}: git fetch --unshallow", allow_module_level=True)


def its_files(folder, ending):
    names = git("ls-tree", "--name-only", f"{RELEASE}:{folder}", check=True, text=True).stdout.split()
    return [name for name in names if name.endswith(ending)]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    git("archive", "--output", folder / "all.tar", RELEASE, check=True)
    subprocess.run(["tar", "xf", "all.tar"], cwd=folder, check=True)
    return folder


@pytest.fixture
def in_release(release):
    """Runs Python with the released package in place of this one."""
    cache = launch.BUILD / f"kernels-{RELEASE}"
    return lambda *words, **options: launch.succeed(*words, PYTHONPATH=release, OCEANHALO_CACHE=cache, **options)


@pytest.mark.parametrize("name", its_files("examples", ".py"))
def test_its_example_runs(release, name, tmp_path):
    launch.succeed(release / "examples" / name, ranks=2, cwd=tmp_path)
    assert (tmp_path / name).with_suffix(".png").exists()


@pytest.mark.parametrize("name", its_files("examples", ".toml"))
def test_its_run_file_runs(release, name, tmp_path):
    shorter = {"double_gyre.toml": ["run.until=2592000"], "universe.toml": [f"grid.{a}.cells=32" for a in "xyz"]}
    if name == "chile2010.toml":
        shorter[name] = [f"model.bed.path={outside.data('chile2010/etopo10min120W60W60S0S.asc')}", "run.until=600"]
    case = shutil.copy(release / "examples" / name, tmp_path)
    launch.succeed("-m", "oceanhalo", "run", case, *(f"--set={each}" for each in shorter.get(name, ())))
    assert oh.inspect((tmp_path / name).with_suffix(".h5"))["finished"]


@pytest.mark.parametrize("name", its_files("notebooks", ".ipynb"))
def test_its_notebook_runs(release, name, tmp_path):
    assert_runs_and_draws(release / "notebooks" / name, tmp_path)


@pytest.mark.parametrize(("name", "stop"), [("hump", 1800), ("heat", 100)])
def test_its_checkpoint_resumes_to_the_bits_of_its_own_unbroken_run(release, in_release, name, stop, tmp_path):
    run = ("-m", "oceanhalo", "run", shutil.copy(release / f"examples/{name}.toml", tmp_path))
    in_release(*run, "--set=output.path=whole.h5", cwd=tmp_path)
    in_release(*run, f"--set=run.until={stop}", cwd=tmp_path)
    assert oh.inspect(tmp_path / f"{name}.h5")["versions"]["oceanhalo"] == VERSION
    assert f"resuming from time {stop} s" in launch.succeed(*run, "--resume", ranks=3).stderr
    assert oh.first_difference(tmp_path / "whole.h5", tmp_path / f"{name}.h5") is None


def test_a_custom_models_checkpoint_resumes_likewise(release, in_release, tmp_path):
    example, begun, whole = release / "examples/gray_scott.py", tmp_path / "begun", tmp_path / "whole"
    for folder, until in ((begun, 1000), (whole, 3000)):
        folder.mkdir()
        (folder / "run.py").write_text(example.read_text().replace("until=3000", f"until={until}"))
        in_release("run.py", cwd=folder)
    assert "resuming from time 1000 s" in launch.succeed(example, ranks=2, cwd=begun).stderr
    assert oh.first_difference(whole / "gray_scott.h5", begun / "gray_scott.h5") is None


def test_its_universe_resumes_likewise(release, in_release, tmp_path):
    case = shutil.copy(release / "examples/universe.toml", tmp_path)
    run = ("-m", "oceanhalo", "run", case, *(f"--set=grid.{axis}.cells=16" for axis in "xyz"))
    in_release(*run, "--set=output.path=whole.h5", cwd=tmp_path)
    in_release(*run, "--walltime=0:00:01", cwd=tmp_path)  # which has passed by the end of the first step
    assert (tmp_path / "universe.checkpoint.h5").exists()
    assert "resuming" in launch.succeed(*run, "--resume", ranks=2).stderr
    assert oh.first_difference(tmp_path / "whole_002.h5", tmp_path / "universe_002.h5") is None


def test_it_can_be_raced_and_gives_the_same_answer(release, tmp_path):
    contest = ("--cores=1", "--packages=oceanhalo", "--problems=shallow-water", "--shrink=20", "--rounds=1")
    launch.succeed("-m", "benchmarks.peers", *contest, "--against", release, "--out", tmp_path)
    assert f"oceanhalo in {release}" in (tmp_path / "peers.md").read_text()


def test_its_campaign_gains_a_shape_with_the_same_checksum(in_release, tmp_path):
    flags = ["--model=diffusion", "--grid=32x16", "--seconds=0", "--repeats=1", "--scheduler=none", "--submit"]
    campaign = ("-m", "oceanhalo", "campaign", "--out=study", *flags)
    in_release(*campaign, "--shapes=1x1", cwd=tmp_path)
    assert "1x1: done already" in launch.succeed(*campaign, "--shapes=1x1,1x2", cwd=tmp_path).stdout
    rows = oh.scaling_table(tmp_path / "study")
    assert [row["ranks"] for row in rows] == [1, 2] and not any("checksums differ" in row["flags"] for row in rows)
    assert any("mixed settings" in row["flags"] for row in rows)  # for two versions made them
