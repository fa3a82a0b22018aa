import sys

import pytest

import oceanhalo as oh
from oceanhalo.bench.custom import CustomCase
from tests.support.checks import grid

MODULE = """
import oceanhalo as oh
def growth(domain):
    domain.field("a", lambda x: x)
    return oh.Model(domain, lambda a: {"a": a})
def with_step(domain):
    return growth(domain), 0.5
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
