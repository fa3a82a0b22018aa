"""Running a notebook."""

import pytest

from tests.support import launch


def assert_runs_and_draws(notebook, folder):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    book = nbformat.read(notebook, 4)
    nbclient.NotebookClient(book, timeout=300).execute(cwd=folder, env=launch.environment(PATH=launch.PATH))
    assert any("image/png" in output.get("data", {}) for cell in book.cells for output in cell.get("outputs", []))
