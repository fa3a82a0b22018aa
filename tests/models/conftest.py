import pytest

from oceanhalo import notices


@pytest.fixture
def warnings(capsys, monkeypatch):
    """A function that gives those said since it was last called."""
    monkeypatch.setattr(notices, "_said", set())
    return lambda: [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
