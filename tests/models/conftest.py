import pytest


@pytest.fixture
def warnings(capsys, nothing_said_yet):
    """A function that gives those said since it was last called."""
    return lambda: [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
