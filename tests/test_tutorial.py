"""The tutorial, as a reader follows it: each script is saved under its name, and each command prints what is shown."""

import re
import subprocess

import pytest

import oceanhalo as oh
from tests.support import launch, slurm

pytestmark = pytest.mark.slow

TEXT = (launch.ROOT / "docs/tutorial.md").read_text()


@pytest.fixture
def folder(tmp_path):
    for script in re.findall(r"```(?:python|bash)\n(.*?)```", TEXT, re.DOTALL):
        (tmp_path / re.search(r"^# (\S+)$", script, re.MULTILINE)[1]).write_text(script)
    return tmp_path


def test_each_command_prints_what_is_shown(folder):
    on_a_laptop = TEXT[TEXT.index("## 2.") : TEXT.index("## 6.")]
    commands = re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", on_a_laptop, re.MULTILINE)
    assert len(commands) == on_a_laptop.count("\n$ ") > 0
    options = {"env": launch.environment(PATH=launch.PATH), "stdin": subprocess.DEVNULL, "text": True, "timeout": 180}
    for command, shown in commands:
        result = subprocess.run(command.split(), cwd=folder, capture_output=True, **options)
        assert result.returncode == 0, result.stderr
        assert not shown or result.stdout == shown, command


def test_its_job_runs_under_slurm_to_the_bits_of_one_process(folder):
    launch.succeed("plate.py", cwd=folder)
    (folder / "plate.h5").rename(folder / "alone.h5")
    (folder / "plate.checkpoint.h5").unlink()
    with slurm.cluster() as cluster:
        job = cluster.succeed("sbatch", "--parsable", "plate.sbatch", cwd=folder, SLURM_MPI_TYPE="pmi2")
        cluster.drain()
        assert cluster.job(job, "state") == "COMPLETED", (folder / f"slurm-{job}.out").read_text()
    assert oh.inspect(folder / "plate.h5")["layout"] in ([2, 2], [4, 1], [1, 4])
    assert oh.first_difference(folder / "alone.h5", folder / "plate.h5") is None
