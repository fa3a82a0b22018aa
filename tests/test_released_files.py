"""The files in tests/released, which releases wrote and nothing may rewrite, still open and resume."""

import shutil

import pytest

import oceanhalo as oh
from tests.support import launch


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(launch.ROOT / "tests/released/1", tmp_path / "1")


@pytest.mark.parametrize("name", ["sea", "flood"])
@pytest.mark.slow
def test_released_output_opens_and_its_checkpoint_resumes(released, name):
    found = oh.inspect(released / f"{name}.h5")
    assert (found["format_version"], found["frames"], found["finished"], found["gauges"]) == (1, 3, True, ["pier"])
    assert found["fields"]["eta"]["max"] > 0.1 and oh.plot(released / f"{name}.h5", field="gauges").exists()
    (released / "stored.toml").write_text(found["run_file"])
    command = ("-m", "oceanhalo", "run", "--set", "run.until=40")
    assert "resuming from time 20 s" in launch.succeed(*command, released / f"{name}.toml", "--resume").stderr
    launch.succeed(*command, released / "stored.toml", "--set", "output.path=again.h5")
    resumed, again = (oh.inspect(released / each)["fields"]["eta"] for each in (f"{name}.h5", "again.h5"))
    assert [resumed[key] for key in ("min", "mean")] == pytest.approx([again[key] for key in ("min", "mean")], rel=1e-9)


def test_a_released_record_and_snapshot_open(released):
    (row,) = oh.scaling_table(released / "records")
    assert (row["model"], row["ranks"], row["efficiency"]) == ("diffusion", 1, 1.0)
    box = oh.Grid(**{name: oh.Axis(8, bounds=(0.0, 64.0), periodic=True) for name in "xyz"})
    cosmology = oh.Cosmology(omega_m=0.3, omega_b=0.05, h=0.7, n_s=0.96, sigma8=0.8)
    restored, fresh = (oh.ParticleMesh(oh.Domain(box), cosmology) for _ in range(2))
    oh.restore_snapshot(restored, released / "snapshot.h5")
    fresh.start(a=0.1, seed=7)
    assert restored.a == 0.1 and restored.positions() == pytest.approx(fresh.positions(), abs=1e-6)


def test_a_released_campaign_is_reported(released):
    one, two = oh.scaling_table(released / "campaign")
    assert (one["shape"], two["shape"], two["repeats"]) == ("1x1", "1x2", 1)
    assert two["efficiency"] == pytest.approx(one["step_seconds"] / two["step_seconds"])


def test_a_released_record_of_a_backward_pass_opens(released):
    (row,) = oh.scaling_table(released / "from-0.2.0/records")
    assert (row["model"], row["ranks"]) == ("diffusion backward", 1)


@pytest.mark.slow
def test_a_released_coast_resumes_with_its_nest(released):
    folder = released / "from-0.2.0"
    command = ("-m", "oceanhalo", "run", folder / "coast.toml", "--set", "run.until=40")
    assert "resuming from time 20 s" in launch.succeed(*command, "--resume").stderr
    launch.succeed(*command, "--set", "output.path=again.h5")
    for level in ("", "_bay"):
        resumed, again = (oh.inspect(folder / f"{name}{level}.h5")["fields"] for name in ("coast", "again"))
        for name in ("eta", "salt", "max_speed"):
            assert resumed[name]["mean"] == pytest.approx(again[name]["mean"], rel=1e-9)


def test_a_released_checkpoint_keeps_what_its_points_recorded(released):
    folder = released / "from-0.2.0"
    resumed, again = (launch.succeed("shot.py", name, 40, cwd=folder) for name in ("shot.h5", "again.h5"))
    assert "resuming from time 20 s" in resumed.stderr and resumed.stdout == again.stdout
    assert oh.first_difference(folder / "shot.h5", folder / "again.h5") is None
