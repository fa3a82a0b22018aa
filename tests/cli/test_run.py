import json
import re
import shutil

import h5py
import pytest
from PIL import Image

import oceanhalo as oh
from tests.support import launch


def oceanhalo(*arguments, **options):
    return launch.run("-m", "oceanhalo", *arguments, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name in ("heat", "hump", "island"):
        launch.succeed("-m", "oceanhalo", "run", shutil.copy(launch.ROOT / f"examples/{name}.toml", folder), ranks=2)
    return folder


@pytest.mark.slow
def test_the_stored_run_file_gives_the_same_run(folder, tmp_path):
    (tmp_path / "again.toml").write_text(oceanhalo("inspect", folder / "hump.h5", "--run-file").stdout)
    assert oceanhalo("run", tmp_path / "again.toml", "--layout", "1x3", ranks=3).returncode == 0
    assert oceanhalo("inspect", tmp_path / "hump.h5", "--diff", folder / "hump.h5").returncode == 0
    with h5py.File(tmp_path / "hump.h5", "r+") as file:
        file["u"][4, 7, 9] = 3
    result = oceanhalo("inspect", tmp_path / "hump.h5", "--diff", folder / "hump.h5")
    assert result.returncode == 1
    assert re.match(
        r"Frame 4, at time 1200: u is 3.0 against .* x_face = \S+ \(index 9\), y = \S+ \(index 7\)", result.stdout
    )


def test_inspect_gives_the_files_own_figures(folder):
    found = json.loads(oceanhalo("inspect", folder / "island.h5", "--json").stdout)
    with h5py.File(folder / "island.h5") as file:
        eta = file["eta"][()].astype(float)
    water = eta[eta == eta]
    expected = {
        "min": water.min(),
        "max": water.max(),
        "mean": pytest.approx(water.mean()),
        "nans": eta.size - water.size,
    }
    assert {key: found["fields"]["eta"][key] for key in expected} == expected and expected["nans"] > 0
    assert "finished: 31 of 31 frames" in oceanhalo("inspect", folder / "island.h5").stdout


def test_the_dry_run_foretells_the_real_one(folder):
    text = oceanhalo("run", folder / "hump.toml", "--dry-run", "--ranks", 4096).stdout
    with h5py.File(folder / "hump.h5") as file:
        assert int(re.search(r"about (\d+)", text)[1]) == pytest.approx(file["step"][-1], rel=0.02)
    assert "on 4096 rank(s)" in text and "13 frame(s), 9.75 MiB" in text


@pytest.mark.slow
def test_the_dry_run_finds_what_would_stop_the_real_one(folder):
    dry = ("run", folder / "hump.toml", "--dry-run")
    planned = oceanhalo(*dry, "--set", 'output.path="absent/hump.h5"')
    assert planned.returncode == 0 and "hump.h5 cannot be written" in planned.stderr
    sphere = ("grid.radius=6.4e6", "grid.x.bounds=[0, 10]", "grid.y.bounds=[0, 10]", "model.beta=2e-11")
    launch.assert_one_message(oceanhalo(*dry, *(f"--set={each}" for each in sphere)), "beta is for a plane")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ([], "--overwrite"),
        (["--resume", "--set", "model.coriolis=0"], "model.coriolis is 0.0"),
        (["--set", "run.untl=1"], "--set: there is no key run.untl"),
    ],
)
@pytest.mark.slow
def test_a_refused_run_says_so_once(folder, flags, phrase):
    launch.assert_one_message(oceanhalo("run", folder / "hump.toml", *flags, ranks=2), phrase)


def test_files_that_are_not_whole_output_get_a_sentence(folder, tmp_path):
    (tmp_path / "short.h5").write_bytes((folder / "hump.h5").read_bytes()[:100_000])
    h5py.File(tmp_path / "foreign.h5", "w").close()
    with h5py.File(shutil.copy(folder / "hump.h5", tmp_path / "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 2
    for path, phrase in {
        tmp_path / "short.h5": "cut short",
        tmp_path / "foreign.h5": "did not write",
        tmp_path / "newer.h5": "format version 2",
        tmp_path / "none.h5": "No such file",
        folder / "hump.toml": "not HDF5",
        folder / "hump.checkpoint.h5": "is an oceanhalo checkpoint",
    }.items():
        with pytest.raises(oh.Error, match=phrase):
            oh.inspect(path)


@pytest.mark.slow
def test_pictures_differ_by_what_was_asked(folder, tmp_path):
    asked = [{}, {"frame": 3}, {"field": "speed"}, {"field": "vorticity"}, {"field": "budgets"}, {"slice": "y=2e5"}]
    pictures = [oh.plot(folder / "island.h5", tmp_path / "a.png", **each).read_bytes() for each in asked]
    pictures += [oh.plot(folder / "heat.h5", tmp_path / "a.png", slice=cut).read_bytes() for cut in (None, "x=0.3")]
    assert len(set(pictures)) == 8
    assert oceanhalo("plot", folder / "heat.h5", "-o", tmp_path / "a.gif").returncode == 0
    assert Image.open(tmp_path / "a.gif").n_frames == 5


@pytest.mark.slow
def test_bench_writes_output(tmp_path):
    launch.succeed("-m", "oceanhalo.bench", "--tile", "32x16", "--seconds", 0, "--output", tmp_path / "b.h5", ranks=2)
    assert oh.inspect(tmp_path / "b.h5").items() >= {"frames": 2, "last_time": 48 * 4.0, "grid": [32, 32]}.items()
