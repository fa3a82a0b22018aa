"""Campaigns without a cluster. test_slurm.py has a real one."""

import json
import os
import shlex
import subprocess
import sys

import pytest
import typer

import oceanhalo as oh
from oceanhalo.campaigns.allocation import misplaced, relevant_variables
from oceanhalo.campaigns.folder import JobFiles
from oceanhalo.campaigns.report.api import scaling_table
from oceanhalo.campaigns.shape import Shape
from oceanhalo.campaigns.site import read_site
from oceanhalo.cli.main import app
from tests.support import launch
from tests.support.records import record

NASTY = "a b'\"$(touch made)`touch made`;#%j"
TILES = "gpus_per_node = 4\ntiles_per_gpu = 2"
# It notes its arguments and one variable, and makes the file that --json names.
LAUNCHER = """printf '%s\\0' "$@" "$MINE" >> calls; echo >> calls; echo '{}' > "${@: -1}" """


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script first on the PATH. Slurm's commands are always replaced, so no test reaches a cluster."""

    def make(name, text):
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.chdir(tmp_path)
    make("sbatch", 'echo "${2##*/}" >> sent; echo "$(wc -l < sent);cluster"')
    make("squeue", "touch queue; cat queue")
    return make


@pytest.fixture
def campaign(tmp_path, program, capsys):
    def run(shapes, *flags, site=None, out="out"):
        if site is not None:
            (tmp_path / "site.toml").write_text(site)
        arguments = ["campaign", "--shapes", shapes, "--out", out, *flags, *["--site", "site.toml"] * bool(site)]
        typer.main.get_command(app).main(arguments, standalone_mode=False)
        return capsys.readouterr().out

    return run


def directives(path):
    return [shlex.split(line)[1] for line in path.read_text().splitlines() if line.startswith("#SBATCH")]


def test_the_default_script_asks_for_gpus_per_node_and_a_task_for_each(campaign, tmp_path):
    campaign("1x1, 4X2,1x1,")
    assert sorted(path.name for path in tmp_path.glob("out/*.sbatch")) == ["1x1.sbatch", "4x2.sbatch"]
    asked = directives(tmp_path / "out/4x2.sbatch")
    assert {"--nodes=4", "--ntasks-per-node=2", "--gpus-per-node=2", "--exclusive"} <= set(asked)
    assert not any("gpus-per-task" in each for each in asked) and not (tmp_path / "sent").exists()
    subprocess.run(["bash", "-n", "out/4x2.sbatch"], check=True)


@pytest.mark.parametrize(
    ("site", "flags", "present", "absent"),
    [
        ("gpus_per_node = 4\ncores_per_node = 64", [], "--cpus-per-task=16", "--account"),
        ("gpus_per_node = 0", ["--threads", "3"], "--cpus-per-task=3", "gpu"),
        ('tiles_per_gpu = 2\ndirectives = "--gres=gpu:{cards_per_node}"', [], "--gres=gpu:1", "--gpus-per-node"),
        ("account = 1234", ["--device", "cpu"], "--account=1234", "gpu"),
        ('directives = ["--gres=gpu:a100:{ranks_per_node}"]', [], "--gres=gpu:a100:2", "--gpus-per-node"),
        ("directives = '#SBATCH --constraint \"a|b\"'\nexclusive = false", [], "--constraint=a|b", "--exclusive"),
        ('directives = ["--qos\\u00a0debug"]', [], "--qos=debug", "\xa0"),
        ('directives = ["--gres=gpumem:20g"]', [], "--gpus-per-node=2", "--account"),
        ('directives = ["--gres=tmp:9g,gpu:2"]', [], "--gres=tmp:9g,gpu:2", "--gpus-per-node"),
        ('directives = ["#SBATCH --qos=debug  # it\'s -fast"]', [], "--qos=debug", "fast"),
        ("directives = ['#SBATCH --comment=\"a #b\" # why']", [], "--comment=a #b", "why"),
        ('source = "~no-such-user/setup"', [], "--nodes=2", "--account"),
        ("time = 01:30:00", [], "--time=01:30:00", "00:20"),
        ('directives = ["--time=5"]', [], "--time=5", "00:20"),
    ],
)
def test_a_site_shapes_the_directives(campaign, tmp_path, site, flags, present, absent):
    campaign("2x2", *flags, site=site)
    asked = [each for each in directives(tmp_path / "out/2x2.sbatch") if not each.startswith("--output")]
    assert present in asked and not any(absent in each for each in asked)


def test_values_reach_the_job_as_they_were_given(campaign, program, tmp_path):
    program("start", LAUNCHER)
    program("module", 'echo "$@" >> modules')
    (tmp_path / "my setup").write_text("echo sourced >> modules")
    text = json.dumps(NASTY)
    site = f'account = {text}\nmodules = ["gcc cuda/12", {text}]\nsource = "my setup"\n'
    site += f'launcher = ["start", "-n", "{{ranks}}", {text}]\n[environment]\nMINE = {text}'
    campaign("2x3", "--layout", "2xN", "--no-overlap", "--tune", "--trace", NASTY, site=site, out=NASTY)
    results = tmp_path / NASTY / "2x3"
    (results / "2.json").write_text("{}")
    subprocess.run(["bash", f"{results}.sbatch"], check=True, cwd="/")
    check, first, third = (line.split("\0")[:-1] for line in (tmp_path / "calls").read_text().splitlines())
    start = ["-n", "6", NASTY, sys.executable, "-m", "oceanhalo"]
    assert check[:11] == [*start, "check-job", "--shape", "2x3", "--device", "gpu"]
    flags = ["--layout", "2x3", "--no-overlap", "--tune", "--device", "gpu", "--trace", f"{results}/1.{NASTY}"]
    assert first == [*start, "bench", *flags, "--json", f"{results}/1.json", NASTY]
    assert third[-2] == f"{results}/3.json" and (results / "status").read_text() == "local 0\n"
    assert (tmp_path / "modules").read_text() == f"load gcc cuda/12\nload {NASTY}\nsourced\n"
    assert f"--account={NASTY}" in directives(tmp_path / NASTY / "2x3.sbatch") and not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("arguments", "site", "phrase"),
    [
        (["2x0"], None, "nodes x ranks per node"),
        (["1x1,,2x2"], None, "got ''"),
        (["1x1", "--repeats", "0"], None, "--repeats must be"),
        (["1x1", "--dtype", "float16"], None, "--dtype cannot be"),
        (["1x1", "--model", "difusion"], None, "Did you mean"),
        (["1x1", "--scheduler", "pbs"], None, "auto, slurm, none"),
        (["1x8,1x4", "--layout", "1x8"], None, r"4 rank\(s\) of 1x4. Write N"),
        (["1x3", "--layout", "2xN"], None, "does not fit"),
        (["1x2", "--layout", "1x2N"], None, "got '1x2N'"),
        (["1x1", "--layout", "NxN"], None, "one N"),
        (["1x1"], "account = 2024.10", "account .* quotes"),
        (["1x1", "--trace", "../t.json"], None, "plain name"),
        (["1x1", "--trace", "a\nb"], None, "line break"),
        (["1x1", "--out", "a\nb"], None, "line break"),
        (["1x8"], "gpus_per_node = 4", "needs 8 GPUs on a node"),
        (["1x9"], TILES, "needs 5 GPUs of 2 tiles on a node, but the site has 4"),
        (["1x2", "--transport", "nccl"], TILES, "nccl is for NVIDIA's"),
        (["1x1"], "tiles_per_gpu = 0", "tiles_per_gpu"),
        (["1x8", "--threads", "2"], "gpus_per_node = 0\ncores_per_node = 8", "needs 16 cores"),
        (["1x1", "--device", "gpu"], "gpus_per_node = 0", "Change one of them"),
        (["1x1"], '\naccount = "a\\nb"', "line 2: account .* line break"),
        (["1x1"], 'modules = ["a\\rb"]', "line break"),
        (["1x1"], 'launcher = "srun\\nb"', "line break"),
        (["1x1"], 'directives = ["--qos=a\\nb"]', "line break"),
        (["1x1"], 'environment = {A = "a\\u2028b"}', "line break"),
        (["1x1"], 'environment = {"A;b" = "1"}', "variable's name"),
        (["1x1"], 'directives = ["--gpus-per-task=1"]', "hides"),
        (["1x1"], 'directives = ["-N 3"]', "the shape sets that"),
        (["1x1"], 'directives = ["--qos=a --nodes=3"]', "one option"),
        (["1x1"], 'partiton = "gpu"', "Did you mean 'partition'"),
        (["1x1"], 'time = "1h"', "hours:minutes:seconds"),
        (["1x1"], "format_version = 2", "format version 2"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(campaign, tmp_path, arguments, site, phrase):
    with pytest.raises(oh.Error, match=phrase):
        campaign(*arguments, "--submit", site=site)
    assert {path.name for path in tmp_path.iterdir()} <= {"bin", "site.toml"}


def test_a_second_run_submits_only_what_is_missing(campaign, tmp_path):
    shapes, flags, out = "1x1,1x2,1x3,1x4,1x5", ("--repeats", "1", "--submit"), tmp_path / "out"
    assert "1x5: submitted as job 5" in campaign(shapes, *flags)
    (out / "1x1/1.json").write_text(json.dumps(record("1x1", 1)))
    (out / "1x4/1.json").write_text("{")
    (out / "1x5/status").write_text("5 1")
    (tmp_path / "queue").write_text(f"2 elsewhere\n99 {out}/1x3.sbatch\n")
    (tmp_path / "sent").unlink()
    said = campaign(f"{shapes},2x2", *flags, "--steps=48", site="account = 'mended'")
    assert (tmp_path / "sent").read_text().split() == ["1x4.sbatch", "1x5.sbatch", "2x2.sbatch"]
    assert "1x1: done already" in said and "1x3: already in the queue, as job 99" in said
    assert not (out / "1x4/1.json").exists() and not (out / "1x5/status").exists()
    assert "1x1: submitted" in campaign("1x1", "--repeats", "2", "--submit")
    assert len(scaling_table(out)) == 6


def test_other_flags_are_refused_once_there_may_be_records(campaign, tmp_path):
    campaign("1x1,1x2", "--tile", "8x8")
    campaign("1x1", "--tile", "9x9", "--submit")
    assert not (tmp_path / "out/1x2.sbatch").exists()
    for name, text in (("queue", "1 script"), ("out/1x1/1.json", "{}")):
        (tmp_path / name).write_text(text)
        with pytest.raises(oh.Error, match=r"\[--tile 9x9\], not \[--tile 7x7\]"):
            campaign("1x1", "--tile", "7x7")
        (tmp_path / name).unlink()
    assert "9x9" in (tmp_path / "out/1x1.sbatch").read_text()


@pytest.mark.parametrize("damage", [{"step_seconds": None}, {"per_rank": record("1x1", 1)["per_rank"]}])
def test_a_record_that_the_report_leaves_out_is_made_again(campaign, tmp_path, damage):
    campaign("1x2", "--repeats", "1")
    (tmp_path / "out/1x2/1.json").write_text(json.dumps(record("1x2", 1) | damage))
    assert scaling_table("out")[0]["flags"] == ["damaged record"]
    assert "1x2: submitted" in campaign("1x2", "--repeats", "1", "--submit")
    assert not (tmp_path / "out/1x2/1.json").exists()


def test_a_script_submitted_by_hand_holds_the_flags_by_any_path(campaign, tmp_path):
    campaign("1x1", "--tile", "8x8")
    (tmp_path / "link").symlink_to("out")
    (tmp_path / "queue").write_text(f"7 {tmp_path}/./link/1x1.sbatch\n")
    assert "already in the queue" in campaign("1x1", "--tile", "8x8", "--submit")
    with pytest.raises(oh.Error, match="Give the same flags"):
        campaign("1x1", "--tile", "9x9")


def test_a_job_in_another_clusters_queue_is_not_submitted_twice(campaign, program):
    program("squeue", '[[ " $* " != *" --clusters=gpus "* ]] || printf "CLUSTER: gpus\\n1 script\\n"')
    site = 'directives = ["-M gpus"]'
    assert "submitted as job 1" in campaign("1x1", "--submit", site=site)
    assert "already in the queue" in campaign("1x1", "--submit", site=site)


def test_a_job_in_the_queue_is_not_also_run_here(campaign, tmp_path):
    site = 'python = "false"'
    campaign("1x1", "--submit", site=site)
    (tmp_path / "queue").write_text("1 script")
    assert "already in the queue" in campaign("1x1", "--submit", "--scheduler", "none", site=site)


def test_failures_under_flags_that_were_given_up_are_forgotten(campaign, tmp_path):
    campaign("1x1,9x1", "--tile", "8x8")
    for shape in ("1x1", "9x1"):
        (tmp_path / f"out/{shape}/status").write_text("5 1")
    campaign("1x1", "--tile", "9x9")
    assert [(row["shape"], row["flags"]) for row in scaling_table("out")] == [("1x1", ["unfinished"])]


def test_a_refused_job_does_not_hold_up_the_others(campaign, program, tmp_path):
    program("sbatch", '[[ $2 == */9x1* ]] && echo "error: too many nodes" >&2 && exit 1; echo Submitted batch job 7')
    with pytest.raises(oh.Error, match="9x1 failed"):
        campaign("9x1,1x1", "--submit")
    assert [row["flags"] for row in scaling_table(tmp_path / "out")] == [["unfinished"], ["failed"]]
    program("squeue", "echo timed out >&2; exit 1")
    with pytest.raises(oh.Error, match="whether 1x1 is still in the queue"):
        campaign("9x1,1x1", "--submit")


def test_slurms_commands_without_a_cluster_are_no_scheduler(campaign, program):
    for name in ("sbatch", "squeue"):
        program(name, "echo fatal: Could not establish a configuration source >&2; exit 1")
    assert "more than one node: 2x1" in campaign("2x1", "--submit")
    with pytest.raises(oh.Error, match="no Slurm cluster"):
        campaign("2x1", "--submit", "--scheduler", "slurm")


@pytest.mark.slow
def test_without_a_scheduler_one_node_shapes_run_here(tmp_path):
    (tmp_path / "site.toml").write_text("environment = {MINE = 'yes', MY_TOKEN = 'hunter2'}")
    flags = "--model diffusion --tile 16x8 --steps 9 --seconds 0 --repeats 1 --submit --scheduler none --site site.toml"
    command = ("-m", "oceanhalo", "campaign", "--shapes", "1x1,2x2,1x2", "--out", "out", *flags.split())
    said = launch.succeed(
        *command, cwd=tmp_path, LOADEDMODULES="gcc/13:cuda", UCX_LOG_LEVEL="warn", SLURM_JWT="hunter2"
    )
    assert "more than one node: 2x2\n" in said.stdout
    rows = scaling_table(tmp_path / "out")
    assert [(row["ranks"], row["grid"]) for row in rows] == [(1, "16x8"), (2, "16x16"), (4, None)]
    # So the one rank had no more threads than each of the two.
    assert rows[1]["efficiency"] == pytest.approx(rows[0]["step_seconds"] / rows[1]["step_seconds"])
    text = (tmp_path / "out/1x2/1.environment.json").read_text()
    found = json.loads(text)
    assert found["modules"] == ["gcc/13", "cuda"] and found["variables"]["UCX_LOG_LEVEL"] == "warn"
    assert found["site_variables"] == {"MINE": "yes"} and "hunter2" not in text


def test_a_job_without_its_gpus_fails_and_says_why(tmp_path):
    flags = ("--shapes", "1x1", "--out", tmp_path, "--device", "gpu", "--submit", "--scheduler", "none")
    result = launch.run("-m", "oceanhalo", "campaign", *flags)
    launch.assert_one_message(result, "1x1 failed")
    assert "The job asked for GPUs, but " in result.stdout and scaling_table(tmp_path)[0]["flags"] == ["failed"]


@pytest.mark.parametrize(
    "log",
    [
        "srun: error: task 0\noceanhalo: rank 1: error: the cause\nAbort(1)\n",
        f"{'-' * 74}\nthe\ncause\n\nan error is likely\n{'-' * 74}\n\0",
        "starting\nthe cause\n\n",
    ],
)
def test_a_failures_cause_is_found_in_its_log(tmp_path, log):
    job = JobFiles(tmp_path, Shape(1, 1))
    job.results.mkdir()
    job.log("7").write_text(log)
    (job.results / "status").write_text("7 1")
    assert job.failure() == "exit status 1: the cause (see 1x1/job-7.log)"


def test_ranks_must_lie_on_the_nodes_as_asked():
    def on(hosts, nodes):
        return misplaced(Shape(2, 2), [{"host": host, "node": node} for host, node in zip(hosts, nodes, strict=True)])

    assert on("abab", "abab") is on("aaaa", "aabb") is on("aabb", "aaaa") is None
    assert "got 1 of 4" in on("aaaa", "aaaa") and "got 2 of 1 to 3" in on("aaab", "aaab") and on("ab", "ab")


def test_secrets_are_not_recorded():
    kept = {"NCCL_DEBUG": "INFO", "SLURM_JOB_ID": "7", "PATH": "/bin", "MINE": "1"}
    secret = {"SLURM_JWT": "x", "SLURM_EXPORT_ENV": "A=x", "FI_AUTH_KEY": "x", "HOME": "x", "OMP_PASSWORD": "x"}
    secret |= {"AWS_SECRET_ACCESS_KEY": "x", "PROXY": "http://me:x@localhost"}
    assert relevant_variables(kept | secret, ["MINE", "PROXY", "AWS_SECRET_ACCESS_KEY"]) == kept


@pytest.mark.parametrize("path", sorted(launch.ROOT.glob("slurm/sites/*.toml")), ids=lambda path: path.name)
def test_the_site_files_give_scripts(campaign, tmp_path, path):
    campaign("1x1,4x4", "--site", str(path))
    asked = directives(tmp_path / "out/4x4.sbatch")
    assert set(read_site(path).directives) < set(asked)
    assert len({"--gpus-per-node=4", "--gres=gpu:4"} & set(asked)) == (path.stem != "cpu")


def test_a_site_with_tiles_asks_for_cards_and_starts_a_rank_for_each_tile(campaign, program, tmp_path):
    campaign("1x1,1x3,2x8", site=f"{TILES}\ncores_per_node = 96")
    for shape, cards in (("1x1", 1), ("1x3", 2), ("2x8", 4)):
        asked = {f"--gpus-per-node={cards}", f"--ntasks-per-node={shape[-1]}", "--cpus-per-task=12"}
        assert asked <= set(directives(tmp_path / f"out/{shape}.sbatch"))
    program("module", "true")
    program("mpirun", f'MINE="$I_MPI_OFFLOAD $ZE_AFFINITY_MASK"; {LAUNCHER}')
    campaign("2x8", "--site", str(launch.ROOT / "slurm/sites/intel-max.toml"), out="dawn")
    subprocess.run(["bash", "dawn/2x8.sbatch"], check=True)
    check = (tmp_path / "calls").read_text().splitlines()[0].split("\0")[:-1]
    assert check[:4] == ["-n", "16", "-ppn", "8"] and check[7:12] == ["check-job", "--shape", "2x8", "--device", "gpu"]
    assert check[-1] == "1 0,1,2,3,4,5,6,7"


def test_a_campaign_can_ask_for_the_backward_pass(campaign, tmp_path):
    campaign("1x1", "--gradient", "--memory", "2e9")
    script = JobFiles(tmp_path / "out", Shape(1, 1)).script.read_text()
    assert "--gradient" in script and "--memory 2000000000.0" in script
    for flags, phrase in ((("--model", "nbody"), "no backward pass"), (("--output", "a.h5"), "no run to write")):
        with pytest.raises(oh.Error, match=phrase):
            campaign("1x1", "--gradient", *flags, out="other")
