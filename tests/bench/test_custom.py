import json
import sys

import pytest

import oceanhalo as oh
from oceanhalo.bench.custom import CustomCase
from tests.support import launch
from tests.support.checks import grid

MODULE = """
import oceanhalo as oh
def growth(domain):
    domain.field("a", lambda x: x)
    return oh.Model(domain, lambda a: {"a": a})
def with_step(domain):
    return growth(domain), 0.5
def spread(a):
    return {"a": 0.5 * a + 0.25 * (a.at(x=1) + a.at(y=-1))}
def own_python(domain):
    a = domain.field("a", lambda x: x)
    return oh.Model(domain, step=[spread, lambda: a.set(domain.derived(lambda a, top: a / top, top=a.max()))])
def solve(domain):
    a = domain.field("a", lambda x: x)
    return oh.Model(domain, step=[spread, oh.Elliptic(a, shift=1e-7).solving(lambda a: -1e-7 * a)])
def points(domain):
    domain.field("a")
    place = oh.Points(domain, [[9e3, 9e3]])
    return oh.Model(domain, step=[spread, place.inject("a", [1.0, 2.0, 3.0, 4.0]), place.record("a")])
def nothing(domain):
    pass
"""


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_custom_case_goes_back_to_its_start():
    case = CustomCase("my_models:with_step", oh.Domain(grid(8), device="cpu"))
    start = case.model.domain["a"].checksum()
    case.advance(3)
    moved = case.model.domain["a"].checksum()
    case.reset()
    assert case.model.time == 1.5 and moved != start == case.model.domain["a"].checksum()


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("my_modles:growth", "no module 'my_modles'"),
        ("my_models:grow", "no function 'grow'"),
        ("my_models:growth", "no stable step"),
        ("my_models:nothing", "must return an oh.Model"),
    ],
)
def test_a_wrong_factory_is_refused(name, phrase):
    with pytest.raises(oh.Error, match=phrase):
        CustomCase(name, oh.Domain(grid(8), device="cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("factory", ["own_python", "solve", "points"])
def test_whole_steps_are_timed_with_one_checksum_on_any_ranks(tmp_path, factory):
    flags = ("--model", f"my_models:{factory}", "--grid", "32x16", "--steps", 4, "--seconds", 0, "--json", "a.json")
    records = []
    for ranks in (1, 2):
        text = launch.succeed("-m", "oceanhalo", "bench", *flags, ranks=ranks, cwd=tmp_path).stdout
        records.append(json.loads((tmp_path / "a.json").read_text()))
    assert records[0]["checksum"] == records[1]["checksum"] and "None" not in text
    assert (records[1].get("bytes_per_cell") is None) == (factory != "points")


@pytest.mark.slow
def test_a_point_beyond_the_baselines_one_tile_is_explained(tmp_path):
    flags = ("--model", "my_models:points", "--tile", "16x4", "--layout", "1x2", "--steps", 4, "--seconds", 0)
    assert "on a grid of one tile" in launch.run("-m", "oceanhalo", "bench", *flags, ranks=2, cwd=tmp_path).stderr
