"""`bench --gradient`."""

import json

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.bench import driver, timing
from oceanhalo.bench.meters import isolated
from oceanhalo.bench.settings import Settings
from oceanhalo.bench.solves import Solves
from oceanhalo.campaigns.record import record_or_fault
from oceanhalo.campaigns.report.api import scaling_table
from oceanhalo.cli.bench import bench
from oceanhalo.comm.communicator import Communicator
from oceanhalo.run.benchmark import ModelCase, checksum_of
from tests.support import launch
from tests.support.records import record, save

STEPS = 12


def drifting(domain):
    """A step moves the field one cell along the periodic x, and doubles it."""
    domain.field("a", lambda x, y: x + 3 * y)
    return oh.Model(domain, step=[lambda a: {"a": 2 * a.at(x=1)}])


def started(domain, **options):
    case = Settings(gradient=True, steps=STEPS, **options).start(domain)
    case.advance(STEPS)
    return case


def test_the_checksum_is_that_of_the_gradient():
    domain, other = (oh.Domain(ModelCase.grid((16, 8)), device="cpu") for _ in range(2))
    exact = other.field("a", lambda x, y: 4.0**STEPS * (x + 3 * y))
    assert started(domain, model=f"{__name__}:drifting").checksum() == checksum_of({"a": exact})


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
@pytest.mark.slow
def test_the_checksum_depends_on_neither_layout_nor_memory_nor_isolated_samples(job):
    grid, model = ModelCase.grid((32, 24)), "shallow-water"
    whole = started(oh.Domain(grid, comm=Communicator(), device="cpu"), model=model)
    roomy = started(job.domain(grid), model=model)
    held = roomy._tape._oh_core.recording
    tight = started(job.domain(grid), model=model, memory=held.held_bytes + held._length // 2 + held._longest_step)
    assert (roomy.recomputed, tight.recomputed) == (False, True)
    for case in (roomy, tight):
        with isolated(case.domain):
            case.advance(STEPS)
        assert checksum_of(case._gradient) != whole.checksum()
        case.advance(STEPS)
        assert case.checksum() == whole.checksum()


def test_each_step_of_poisson_is_an_adjoint_solve():
    domain = oh.Domain(Solves.grid((16,)), device="cpu")
    (case := Settings(model="poisson", gradient=True, steps=3).start(domain)).advance(3)
    matrix = np.diag([-3.0, *[-2.0] * 14, -3.0]) + np.eye(16, k=1) + np.eye(16, k=-1)
    exact = 9 * np.linalg.solve(matrix @ matrix, domain["source"].gather())
    np.testing.assert_allclose(case._gradient["source"].gather(), exact, rtol=1e-6)


def test_the_record_has_the_tapes_limit(monkeypatch):
    monkeypatch.setattr(timing, "copy_rate", lambda _: 1.0)
    settings = Settings(tile="32x24", device="cpu", steps=24, seconds=0, gradient=True, memory=1e6)
    found = driver.run(settings, Communicator(), print)
    assert (found.gradient, found.tape_bytes, found.recomputed) == (True, 10**6, True)
    assert any("ran forward again" in line for line in found.warnings)
    assert found.per_rank[0].phase_seconds["interior"] > 0
    assert record_or_fault(json.loads(json.dumps(found.as_json()))) == found


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"model": "nbody", "gradient": True}, "no backward pass"),
        ({"memory": 1e9}, "Give both"),
        ({"gradient": True, "memory": 0.0}, "--memory must be"),
    ],
)
def test_wrong_flags_are_refused(options, phrase):
    with pytest.raises(oh.Error, match=phrase):
        Settings(**options)


def test_a_backward_pass_has_no_output(tmp_path, monkeypatch):
    monkeypatch.setenv("OCEANHALO_QUIET", "1")
    with pytest.raises(oh.Error, match="no run to write"):
        bench(device="cpu", gradient=True, output=tmp_path / "a.h5")


def test_reports_keep_forward_and_backward_runs_apart(tmp_path):
    old = [record("1x1", 1, checksum="a"), record("1x2", 2, checksum="b")]
    new = [record("1x1", 4, checksum="c", gradient=True), record("1x2", 5, checksum="d", gradient=True)]
    rows = scaling_table(save(tmp_path, *old, *new))
    found = sorted((row["model"].endswith(" backward"), row["ranks"], row["efficiency"]) for row in rows)
    assert found == [(False, 1, 1), (False, 2, 0.5), (True, 1, 1), (True, 2, pytest.approx(0.8))]
    assert not any("checksums differ" in row["flags"] for row in rows)


def test_a_backward_folder_is_not_set_against_a_forward_one(tmp_path):
    folders = [save(tmp_path / str(each), record("1x1", 1, gradient=each)) for each in (False, True)]
    assert [row["against_first"] for row in scaling_table(*folders)] == [1, None]


def test_a_run_that_recomputed_is_not_averaged_with_one_that_did_not(tmp_path):
    runs = (record("1x1", time, gradient=True, recomputed=time > 1) for time in (1, 1, 2))
    rows = scaling_table(save(tmp_path, *runs))
    assert [(row["repeats"], row["flags"]) for row in rows] == [(2, []), (1, ["mixed settings"])]


@pytest.mark.slow
def test_two_ranks_explain_their_backward_pass(tmp_path):
    flags = ("--gradient", "--model", "diffusion", "--tile", "16x16", "--steps", 4, "--seconds", 0, "--json", "a.json")
    text = launch.succeed("-m", "oceanhalo.bench", *flags, ranks=2, cwd=tmp_path).stdout
    found = json.loads((tmp_path / "a.json").read_text())
    assert "diffusion backward" in text and "it held every step" in text and "None" not in text
    assert np.isfinite([found["efficiency"], found["exchange_efficiency"]]).all()
    assert all(rank["phase_seconds"]["wait"] > 0 for rank in found["per_rank"])
