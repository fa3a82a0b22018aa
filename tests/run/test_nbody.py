import contextlib
import json
import os
import signal

import h5py
import numpy as np
import pytest
import typer.main

import oceanhalo as oh
from oceanhalo.cli.main import app
from oceanhalo.cosmology import experiments
from oceanhalo.cosmology.api import restore_snapshot
from oceanhalo.output import hdf5
from tests.support import launch
from tests.support.universes import NUMBERS, box, universe

SMALL = (launch.ROOT / "examples" / "universe.toml").read_text().replace("128", "12").replace("256.0", "48.0")

CHANGES = {"cosmology.w0": "-0.9", "cosmology.wa": "0.2", "model.sharpen": "true"}
RELEASED_SNAPSHOT = launch.ROOT / "tests/released/1/snapshot.h5"


def command(*words):
    return typer.main.get_command(app).main(list(map(str, words)), "oceanhalo", standalone_mode=False)


def case_in(folder, text=SMALL):
    folder.mkdir(exist_ok=True)
    (folder / "case.toml").write_text(text)
    return folder / "case.toml"


def names(folder):
    return sorted(path.name for path in folder.glob("universe*"))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    command("run", case_in(folder))
    return folder


def test_a_run_writes_its_snapshots_spectra_and_picture(whole, capsys):
    ends = [".h5", "_000.h5", "_001.h5", "_002.h5", "_density.png", "_power.txt"]
    assert names(whole) == [f"universe{end}" for end in ends]
    model = universe(oh.Domain(box(12), dtype="float32"))
    model.start(0.1, seed=7)
    for a in sorted([*np.linspace(0.1, 1, 11)[1:], 0.5]):
        model.advance(a)
    assert oh.inspect(whole / "universe_002.h5")["checksum"] == f"{model.particles.checksum():016x}"
    np.testing.assert_allclose(np.loadtxt(whole / "universe_power.txt")[:, -1], model.power_spectrum().power, rtol=1e-8)
    assert [each["redshift"] for each in oh.inspect(whole / "universe.h5")["snapshots"]] == [9, 1, 0]
    command("inspect", whole / "universe.h5"), command("inspect", whole / "universe_001.h5")
    text = capsys.readouterr().out
    assert "finished: 3 of 3 snapshots" in text and "1,728 particles" in text and 'kind = "nbody"' in text


@pytest.mark.slow
def test_a_stopped_run_resumes_on_other_ranks_and_devices_to_the_same_bits(whole, tmp_path, capsys):
    run = ("-m", "oceanhalo", "run", case_in(tmp_path), "--resume")
    assert "the wall time stopped the run at a = 0.19" in launch.succeed(*run, "--walltime", 0.01, ranks=2).stderr
    command("inspect", tmp_path / "universe.h5", "--finished")
    restore_snapshot(model := universe(oh.Domain(box(12), dtype="float32")), tmp_path / "universe.checkpoint.h5")
    assert (capsys.readouterr().out, model.steps) == ("false\n", 1)
    with pytest.raises(oh.Error, match=r"initial\.seed is 8, but"):
        command(*run[2:], "--set", "initial.seed=8")
    assert "resuming from a = 0.19" in launch.succeed(*run, gpu="standin").stderr
    assert oh.first_difference(whole / "universe.h5", tmp_path / "universe.h5") is None
    assert names(tmp_path) == names(whole)


@pytest.mark.parametrize("failure", ["signal", "crash", "early crash"])
@pytest.mark.slow
def test_a_signal_or_a_crash_loses_nothing(whole, tmp_path, monkeypatch, failure):
    run, step = ("run", case_in(tmp_path), "--resume", "--set", "output.checkpoint_every=3"), experiments.take_step

    def interrupted(model, a):
        if model.steps == (1 if failure == "early crash" else 5):
            os.kill(os.getpid(), signal.SIGUSR1) if failure == "signal" else 1 / 0
        step(model, a)

    with monkeypatch.context() as patch:
        patch.setattr(experiments, "take_step", interrupted)
        with contextlib.nullcontext() if failure == "signal" else pytest.raises(ZeroDivisionError):
            command(*run)
    if failure != "early crash":
        assert oh.inspect(tmp_path / "universe.checkpoint.h5")["steps"] == (6 if failure == "signal" else 3)
    command(*run)
    assert oh.first_difference(whole / "universe.h5", tmp_path / "universe.h5") is None
    assert (tmp_path / "universe_power.txt").read_text() == (whole / "universe_power.txt").read_text()


def test_output_is_replaced_only_when_asked_and_only_by_a_run_that_starts(tmp_path):
    command("run", case := case_in(tmp_path), "--set", "run.steps=1")
    before = {name: (tmp_path / name).stat().st_mtime_ns for name in names(tmp_path)}
    with pytest.raises(oh.Error, match="--overwrite"):
        command("run", case)
    with pytest.raises(oh.Error, match="cannot be read"):
        command("run", case, "--overwrite", "--set", 'initial={delta={kind="file", path="none.h5"}}')
    command("run", case, "--set", "run.steps=1", "--resume")
    assert before == {name: (tmp_path / name).stat().st_mtime_ns for name in names(tmp_path)}
    command("run", case, "--overwrite", "--set", "run.steps=1", "--set", "output.redshifts=[]")
    assert names(tmp_path) == ["universe.h5", "universe_density.png", "universe_power.txt"]


def test_a_run_takes_its_density_and_its_spectrum_from_files(tmp_path):
    delta = 0.3 * np.random.default_rng(0).standard_normal((12, 12, 12))
    with h5py.File(tmp_path / "field.h5", "w") as file:
        file["delta"] = delta
    (tmp_path / "pk.txt").write_text("0.01 100\n10 100\n")
    text = SMALL.replace("seed = 7", 'delta = { kind = "file", path = "field.h5" }')
    text = text.replace("sigma8 = 0.8", 'spectrum = { path = "pk.txt" }')
    command("run", case_in(tmp_path, text), "--set", "run.steps=2", "--set", "output.redshifts=[0.0]")
    model = universe(oh.Domain(box(12), dtype="float32"))
    model.start(0.1, delta=delta), model.advance(1.0, 2)
    assert oh.inspect(tmp_path / "universe_000.h5")["checksum"] == f"{model.particles.checksum():016x}"
    with h5py.File(tmp_path / "universe.h5") as file:
        np.testing.assert_allclose(file["Measured/linear_power"][-1], 100)


def test_a_run_resumes_with_its_spectrum_moved_but_not_changed(tmp_path):
    (tmp_path / "pk.txt").write_text("0.01 100\n10 100\n")
    run = ("run", case_in(tmp_path, SMALL.replace("sigma8 = 0.8", 'spectrum = { path = "pk.txt" }')), "--resume")
    command(*run, "--walltime", "0.001")
    (tmp_path / "pk.txt").rename(tmp_path / "moved.txt")
    (tmp_path / "pk.txt").write_text("0.01 200\n10 200\n")
    with pytest.raises(oh.Error, match=r"cannot resume: the table in cosmology\.spectrum"):
        command(*run)
    command(*run, "--set", 'cosmology.spectrum.path="moved.txt"')
    assert oh.inspect(tmp_path / "universe.h5")["finished"]


@pytest.mark.slow
def test_runs_differ_where_no_snapshot_shows_it(tmp_path):
    for name, change in {"a": "run.steps=2", "b": "run.steps=2", "c": "run.steps=3", "d": "run.redshift=1.0"}.items():
        command("run", case_in(tmp_path / name), "--set", "output.redshifts=[9.0]", "--set", change)
    same, steps, end = (oh.first_difference(tmp_path / "a/universe.h5", tmp_path / n / "universe.h5") for n in "bcd")
    assert same is None and "particles differ at a = 1.0" in steps and "a = 1.0 against 0.5" in end


def test_a_dry_run_plans_2048_cubed_and_writes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OCEANHALO_QUIET", "0")  # the command sets it
    command("run", case_in(tmp_path, SMALL.replace("= 12", "= 2048")), "--dry-run", "--ranks", 512)
    text = capsys.readouterr().out
    assert "256x256x256" in text and "about 11, of 0.09 in a" in text and "3 frame(s), 768 GiB" in text
    assert not names(tmp_path)


@pytest.mark.parametrize(
    ("override", "phrase"),
    [
        ("grid.y.periodic=false", "y axis has walls"),
        ("output.redshifts=[20.0]", "goes from 9 to 0"),
        ("run.redshift=9.0", "below initial.redshift"),
        ("initial={}", "either a seed or a delta"),
        ("cosmology.sigma_8=0.8", "Did you mean 'sigma8'"),
        ("model.mesh=3", r"model\.mesh cannot be 3"),
    ],
)
def test_a_wrong_run_file_is_named(tmp_path, override, phrase):
    with pytest.raises(oh.Error, match=phrase):
        command("run", case_in(tmp_path), "--set", override)
    assert not names(tmp_path)


def changed(*keys):
    return [word for key in keys for word in ("--set", f"{key}={CHANGES[key]}")]


def dark_universe(domain, sharpen=False, **dark_energy):
    return oh.ParticleMesh(domain, oh.Cosmology(**NUMBERS, **dark_energy), sharpen=sharpen)


def test_a_run_takes_dark_energy_and_sharpening_and_inspect_shows_them(tmp_path, capsys):
    command("run", case_in(tmp_path), *changed(*CHANGES), "--set", "run.steps=2", "--set", "output.redshifts=[0.0]")
    model = dark_universe(oh.Domain(box(12), dtype="float32"), sharpen=True, w0=-0.9, wa=0.2)
    model.start(0.1, seed=7), model.advance(1.0, 2)
    oh.write_snapshot(model, tmp_path / "own.h5")
    for path in (tmp_path / "universe_000.h5", tmp_path / "own.h5"):
        found = oh.inspect(path)
        assert found["checksum"] == f"{model.particles.checksum():016x}"
        assert (found["cosmology"], found["sharpen"]) == (NUMBERS | {"w0": -0.9, "wa": 0.2}, True)
        command("inspect", path)
        assert "w0 = -0.9, wa = 0.2; gradient = fd4, mesh = 1, sharpened" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("override", "phrase"),
    [('model.gradient="spectral"', "sharpen needs"), ("cosmology.wa=1.5", "wa must be negative")],
)
def test_a_dry_run_refuses_what_the_model_would(tmp_path, monkeypatch, override, phrase):
    monkeypatch.setenv("OCEANHALO_QUIET", "0")  # the command sets it
    with pytest.raises(oh.Error, match=phrase):
        command("run", case_in(tmp_path), "--dry-run", *changed("model.sharpen"), "--set", override)


def forget_the_newer_keys(path):
    """Make a run's file like one from before there were such keys."""
    newer = {*CHANGES, "w0", "wa", "sharpen"}
    with h5py.File(path, "r+") as file:
        for name in {"settings", "model_settings"} & set(file.attrs):
            kept = {key: value for key, value in hdf5.attribute(file, name).items() if key not in newer}
            hdf5.describe(file, {name: json.dumps(kept)})


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.slow
def test_a_run_does_not_resume_with_other_dark_energy_or_sharpening(whole, tmp_path, finished, older):
    command(*(run := ("run", case_in(tmp_path), "--resume")), *(() if finished else ("--walltime", 0.001)))
    assert oh.inspect(tmp_path / "universe.h5")["finished"] == finished
    for path in {tmp_path / "universe.h5", *tmp_path.glob("*.checkpoint.h5")} if older else ():
        forget_the_newer_keys(path)
    for key in CHANGES:
        with pytest.raises(oh.Error, match=f"cannot resume: {key} is"):
            command(*run, *changed(key))
    command(*run)
    assert oh.first_difference(whole / "universe.h5", tmp_path / "universe.h5") is None


@pytest.mark.parametrize("change", [{"w0": -0.9}, {"wa": 0.2}, {"sharpen": True}], ids=str)
def test_a_snapshot_restores_only_with_its_own_dark_energy_and_sharpening(tmp_path, change):
    def model(**options):
        return dark_universe(oh.Domain(box(8, spacing=8.0)), **options)

    (first := model(**change)).start(0.1, seed=7)
    oh.write_snapshot(first, tmp_path / "own.h5")
    restore_snapshot(second := model(**change), tmp_path / "own.h5")
    assert second.particles.checksum() == first.particles.checksum()
    for other, path in ((model(), tmp_path / "own.h5"), (model(**change), RELEASED_SNAPSHOT)):
        with pytest.raises(oh.Error, match=f"cannot resume: {next(iter(change))} is"):
            restore_snapshot(other, path)


def test_inspect_shows_the_cosmology_of_a_released_snapshot(capsys):
    command("inspect", RELEASED_SNAPSHOT)
    assert "sigma8 = 0.8; gradient = fd4, mesh = 1\n" in capsys.readouterr().out


def bench(tmp_path, *flags, **options):
    words = ("-m", "oceanhalo.bench", "--seconds", 0, "--steps", 2, "--json", tmp_path / "record.json")
    text = launch.succeed(*words, *flags, **options).stdout
    return json.loads((tmp_path / "record.json").read_text()), text


@pytest.mark.slow
def test_the_nbody_benchmark_splits_a_step_and_shows_the_imbalance(tmp_path):
    flags = ("--model", "nbody", "--tile", "8x8x4", "--layout", "1x1x2", "--output", tmp_path / "end.h5")
    record, text = bench(tmp_path, *flags, ranks=2)
    model = universe(oh.Domain(box(8, spacing=2.0)))
    model.start(0.1, seed=7), model.advance(1.0, 2)
    lower = int((model.positions()[:, 2] < 8).sum())
    assert record["checksum"].endswith(f":{model.particles.checksum():016x}")
    assert [each["particles"] for each in record["per_rank"]] == [lower, 512 - lower]
    assert (record["imbalance"], record["scaling"]) == (max(lower, 512 - lower) / 256, "weak")
    assert record["efficiency"] > 0 and record["exchange_efficiency"] > 0 and "imbalance" in text
    phases = record["per_rank"][1]["phase_seconds"]
    assert list(phases) == ["paint", "fft", "readout", "migration"] and all(phases.values())
    assert oh.inspect(tmp_path / "end.h5")["particles"] == 512


@pytest.mark.slow
def test_the_fft_benchmark_splits_a_round_trip_and_reports_its_error(tmp_path):
    flags = ("--model", "fft", "--grid", "12x10x9", "--dtype", "float32", "--layout", "2x1x1", "--tune")
    record, text = bench(tmp_path, *flags, ranks=2, gpu="standin")
    assert 1e-8 < record["round_trip_error"] < 1e-6 and "round-trip error" in text
    assert (record["efficiency"], record["checksum"], record["grid"]) == (None, None, [12, 10, 9])
    phases = record["per_rank"][0]["phase_seconds"]
    assert list(phases) == ["transform", "transpose"] and all(phases.values())
