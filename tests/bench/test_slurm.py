"""Campaigns and the scripts in slurm/, through a real sbatch."""

import csv
import json
import shutil
import subprocess
import sys
import tempfile
import time

import pytest

import oceanhalo as oh
from oceanhalo.campaigns.report.rows import read_report
from tests.support import launch, slurm

pytestmark = pytest.mark.slow

SCRIPTS = launch.ROOT / "slurm"
QUICK = ("--steps", 9, "--seconds", 0)
TWO_RANKS = ("--nodes=2", "--ntasks-per-node=1")


@pytest.fixture
def cluster():
    """One for each test, so that a job that hangs holds up no other test."""
    with slurm.cluster() as made:
        yield made


def submit(cluster, folder, options, script, *arguments, **env):
    command = ("sbatch", "--parsable", "--output=job.log", *options, SCRIPTS / script, *arguments)
    return cluster.succeed(*command, cwd=folder, SLURM_MPI_TYPE="pmi2", **env)


def assert_completes(cluster, job, folder):
    cluster.drain()
    assert cluster.job(job, "state") == "COMPLETED", (folder / "job.log").read_text() + cluster.log()


def test_jobs_do_not_see_the_machines_shared_memory(cluster):
    with tempfile.NamedTemporaryFile(dir="/dev/shm"):
        assert cluster.succeed("srun", "ls", "/dev/shm") == ""


def test_the_start_sends_slurm_no_line_that_could_overflow(cluster):
    """Slurm reads 1,024 bytes. The length of UCX's lines depends on what was in memory, and passes 500 as a rule."""
    code = "import oceanhalo as oh; oh.Domain(oh.Grid(x=oh.Axis(8)), device='cpu')"
    result = cluster.run("srun", "--mpi=pmi2", *TWO_RANKS, sys.executable, "-c", code, PMI_DEBUG=1)
    sent = [line for line in (result.stdout + result.stderr).splitlines() if "cmd=put " in line]
    assert result.returncode == 0 and 0 < max(map(len, sent)) < 256


def test_a_campaign_runs_on_two_nodes_and_is_reported(cluster, tmp_path):
    """All ranks see the same one stand-in GPU, until the site's launcher gives each its own."""
    comment, out = 'it\'s "a" #b \\ $x', tmp_path / "a b'%j#"
    site = f"gpus_per_node = 4\ncores_per_node = 16\ndirectives = [{json.dumps(f'--comment={comment}')}]\n"
    apart = ["srun", "--mpi=pmi2", "sh", "-c", 'STANDIN_FIRST_GPU=$SLURM_PROCID exec "$@"', "sh"]

    def campaign(shapes, site):
        (tmp_path / "site.toml").write_text(site)
        flags = ("--model", "diffusion", "--tile", "16x8", *QUICK, "--repeats", 1, "--site", "site.toml", "--submit")
        command = ("oceanhalo", "campaign", "--shapes", shapes, "--out", out, *flags)
        return cluster.succeed(*command, cwd=tmp_path, gpu="standin", STANDIN_GPUS=1)

    job = campaign("2x2,1x1", site).split()[4]
    assert cluster.job(job, "comment") == comment
    cluster.drain()
    (note,) = read_report([out], "1x1").notes
    assert note.startswith("2x2: failed") and "The job asked for 4 GPUs, but got 1: 4 ranks share Stand-in" in note

    mended = f"{site}launcher = {json.dumps(apart)}"
    said = campaign("1x1,2x2", mended)
    assert "1x1: done already" in said and "2x2: submitted" in said
    assert "submitted" not in campaign("1x1,2x2", mended)
    cluster.drain()
    printed = cluster.succeed("oceanhalo", "report", out)
    one, two = csv.DictReader((out / "report.csv").read_text().splitlines())
    assert [(row["nodes"], row["gpus"], row["repeats"]) for row in (one, two)] == [("1", "1", "1"), ("2", "4", "1")]
    assert float(two["efficiency"]) == pytest.approx(float(one["step_seconds"]) / float(two["step_seconds"]))
    assert f"{100 * float(two['efficiency']):.1f}" in printed and "failed" not in printed
    found = json.loads((out / "2x2/1.environment.json").read_text())
    assert [rank["node"] for rank in found["ranks"]] == ["n1", "n1", "n2", "n2"]
    assert found["variables"].items() >= {"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_CPUS_PER_TASK": "4"}.items()


def test_slurm_takes_two_ranks_for_each_card_of_two_tiles(cluster, tmp_path):
    (tmp_path / "site.toml").write_text("gpus_per_node = 4\ntiles_per_gpu = 2\ncores_per_node = 16")
    cluster.succeed("oceanhalo", "campaign", "--shapes", "2x8", "--site", "site.toml", "--out", "out", cwd=tmp_path)
    job = submit(cluster, tmp_path, ["--hold"], tmp_path / "out/2x8.sbatch")
    assert (cluster.job(job, "tres-per-node"), cluster.job(job, "numtasks")) == ("gres:gpu:4", "16")
    cluster.succeed("scancel", job)


def test_a_run_is_carried_through_a_requeue_to_the_same_bits(cluster, tmp_path):
    shutil.copy(launch.ROOT / "examples/hump.toml", tmp_path)
    keys = ("run.until=40000", "output.every=10000", "output.checkpoint_every=2000")
    flags = ("--device", "cpu", *(word for key in keys for word in ("--set", key)))
    job = submit(cluster, tmp_path, TWO_RANKS, "long-run.sbatch", "hump.toml", "hump.h5", *flags)
    slurm.wait_until((tmp_path / "hump.checkpoint.h5").exists, "the first checkpoint")
    # As Slurm does before the time limit, which it looks at too seldom for a test.
    cluster.succeed("scancel", "--signal=USR1", job)
    slurm.wait_until(lambda: cluster.job(job, "state") not in ("RUNNING", "COMPLETING"), "the job to stop")
    assert cluster.job(job, "state") == "PENDING" and not oh.inspect(tmp_path / "hump.h5")["finished"]
    time.sleep(1.5)  # Slurm would wait two minutes, and cannot start a job again in the second in which it ended
    cluster.succeed("scontrol", "update", f"job={job}", "StartTime=now")
    launch.succeed("-m", "oceanhalo", "run", "hump.toml", *flags, "--set", "output.path=whole.h5", cwd=tmp_path)
    assert_completes(cluster, job, tmp_path)
    log = (tmp_path / "job.log").read_text()
    assert cluster.job(job, "restartcnt") == "1" and "SIGUSR1 stopped the run" in log and "resuming from" in log
    assert oh.inspect(tmp_path / "hump.h5")["frames"] == 5
    assert oh.first_difference(tmp_path / "whole.h5", tmp_path / "hump.h5") is None


@pytest.mark.parametrize(
    ("script", "flags", "records"),
    [
        ("weak-scaling", ("--model", "diffusion", "--tile", "16x8"), ("weak-4096x256", "weak-4096x4096")),
        ("fft", ("--grid", "8x8x8"), ("fft",)),
    ],
)
def test_a_benchmarks_script_leaves_its_records(cluster, tmp_path, script, flags, records):
    job = submit(cluster, tmp_path, TWO_RANKS, f"{script}.sbatch", *flags, *QUICK, gpu="standin")
    assert_completes(cluster, job, tmp_path)
    for name in records:
        assert (
            json.loads((tmp_path / f"{name}-{job}.json").read_text()).items() >= {"ranks": 2, "device": "gpu"}.items()
        )


def test_the_nbody_script_runs_its_file(cluster, tmp_path):
    shutil.copy(SCRIPTS / "nbody-512.toml", tmp_path)
    keys = (*(f"grid.{axis}.cells=16" for axis in "xyz"), "run.steps=4")
    flags = [word for key in keys for word in ("--set", key)]
    assert_completes(cluster, submit(cluster, tmp_path, TWO_RANKS, "nbody.sbatch", *flags, gpu="standin"), tmp_path)
    assert oh.inspect(tmp_path / "nbody-512.h5").items() >= {"finished": True, "frames": 2, "device": "gpu"}.items()


def test_the_profile_script_starts_nsys_on_each_rank(cluster, tmp_path):
    nsys = '#!/bin/sh\necho "$OCEANHALO_NVTX $4" > "rank$SLURM_PROCID"; shift 4; exec "$@"\n'
    (tmp_path / "nsys").write_text(nsys)
    (tmp_path / "nsys").chmod(0o755)
    flags = ("--model", "diffusion", "--tile", "16x8", *QUICK)
    path = f"{tmp_path}:{launch.PATH}"
    job = submit(cluster, tmp_path, ["--ntasks-per-node=2"], "profile.sbatch", *flags, gpu="standin", PATH=path)
    assert_completes(cluster, job, tmp_path)
    assert (tmp_path / "rank1").read_text() == f"1 --output=profile-{job}-rank%q{{SLURM_PROCID}}\n"


def test_slurm_accepts_each_script_and_its_gpus_per_node(cluster, tmp_path):
    for script in sorted(SCRIPTS.glob("*.sbatch")):
        job = submit(cluster, tmp_path, ["--hold"], script)
        assert (cluster.job(job, "tres-per-node"), cluster.job(job, "tres-per-task")) == ("gres:gpu:4", "N/A")
        cluster.succeed("scancel", job)
    assert (
        cluster.succeed("bash", SCRIPTS / "interactive.sh", "srun", "printenv", "SLURM_GPUS_ON_NODE") == "4\n" * 3 + "4"
    )


def test_the_scripts_pass_shellcheck(tmp_path):
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck not found; .ci/run installs it")
    flags = ("--site", SCRIPTS / "sites/cray.toml", "--trace", "t.json")
    env = launch.environment(PATH=launch.PATH)
    subprocess.run(["bash", SCRIPTS / "campaigns.sh", *flags], cwd=tmp_path, env=env, check=True)
    written = [tmp_path / f"weak-{tile}/4x2.sbatch" for tile in ("4096x256", "4096x4096")]
    subprocess.run(["shellcheck", "-e", "SC1091", *SCRIPTS.glob("*.s[bh]*"), *written], check=True)
