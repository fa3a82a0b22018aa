"""The contest's own workings. The peers that the tests' environment lacks are checked by the contest itself."""

import json
import types

import pytest

from benchmarks import gpu_report
from benchmarks.peers import on_gpu
from tests.support import launch


def contest(folder, *more):
    chosen = ["--packages", "numpy", "--problems", "diffusion", "--cores", 1, "--shrink", 99, "--rounds", 1]
    return launch.run("-m", "benchmarks.peers", *chosen, "--out", folder, *more)


def test_a_selection_runs_alone(tmp_path):
    assert contest(tmp_path).returncode == 0
    (row,) = (tmp_path / "peers.md").read_text().splitlines()[4:]
    assert row.startswith("| diffusion, 56x56x56, float64 | 1 | NumPy |")


@pytest.mark.slow
def test_another_checkout_runs_its_own_package(tmp_path):
    assert "is not another checkout" in contest(tmp_path, "--against", tmp_path).stderr
    (tmp_path / "oceanhalo").mkdir()
    (tmp_path / "oceanhalo" / "__init__.py").write_text("raise SystemExit('the other one')")
    result = contest(tmp_path, "--against", tmp_path)
    assert result.returncode != 0 and "NumPy is ready" in result.stdout
    assert "the other one" in result.stderr and f"oceanhalo in {tmp_path.resolve()} stopped" in result.stderr


def test_jax_on_the_cpu_gives_no_gpu_figure(monkeypatch):
    monkeypatch.setattr(on_gpu, "Jax", lambda *_: types.SimpleNamespace(platforms=lambda: {"cpu"}))
    with pytest.raises(on_gpu.NoFigure, match="JAX runs on the CPU"):
        on_gpu.of_jax(on_gpu.PROBLEMS[0], None)


def test_the_gpu_report_needs_a_gpu():
    launch.assert_one_message(launch.run("-m", "benchmarks.gpu_report"), "This needs a GPU")


@pytest.mark.slow
def test_the_gpu_report_runs_tests_and_every_variant_and_writes_one_file(tmp_path):
    """On the stand-in, which the report takes for a GPU, while JAX has none."""
    flags = ["--json", tmp_path / "r.json", "--cells", 50, "--problems", 1]
    flags += ["--tests", "tests/stencils/test_numerics.py::test_scalars_are_combined_in_double_precision"]
    result = launch.run("-m", "benchmarks.gpu_report", *flags, gpu="standin")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["tests"]["good"] and report["tests"]["counts"] == {"passed": 1}, report["tests"]["log"]
    *ours, jax = report["speeds"]["rows"]
    assert [row["variant"] for row in ours] == ["cells", *(f"march-{n}" for n in (1, 2, 3, 4)), "cells"]
    assert len({row["checksum"] for row in ours}) == 1 and all(row["share_of_copy_rate"] > 0 for row in ours)
    assert "JAX" in jax["fault"] and "cells_per_second" not in jax and result.returncode == 1
    chosen, cells = report["gradients"]["rows"]
    assert report["gradients"]["good"] and chosen["checksum"] == cells["checksum"] and chosen["over_forward"] > 0


@pytest.mark.slow
def test_a_part_of_the_gpu_report_that_runs_out_of_time_keeps_its_output():
    log = []
    assert gpu_report.run(["-c", "import time; print('so far'); time.sleep(99)"], 2, log) is None
    assert log[0].startswith("so far")
