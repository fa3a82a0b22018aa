"""The manual runs: its Python on two ranks, its shell blocks in a folder with the examples, and the notebooks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import oceanhalo as oh
from oceanhalo.applications import read_experiment
from tests.support import launch

pytestmark = pytest.mark.slow

PAGES = [launch.ROOT / "README.md", *sorted(launch.ROOT.glob("docs/*.md"))]


def code(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


def name(path):
    return path.name


@pytest.mark.parametrize("page", [page for page in PAGES if code(page, "python") or code(page, "sh")], ids=name)
def test_the_code_on_a_page_runs(page, tmp_path):
    for folder in ("examples", "slurm"):
        shutil.copytree(launch.ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.h5"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": launch.environment(PATH=path), "stdin": subprocess.DEVNULL, "text": True, "timeout": 400}
    shell = subprocess.run(["bash", "-ec", code(page, "sh")], cwd=tmp_path, capture_output=True, **options)
    assert shell.returncode == 0, shell.stdout + shell.stderr
    if code(page, "python"):
        (tmp_path / "page.py").write_text(code(page, "python"))
        launch.succeed("page.py", ranks=2, cwd=tmp_path)


def test_the_run_files_are_valid(tmp_path):
    (tmp_path / "case.toml").write_text(code(launch.ROOT / "docs/ocean.md", "toml"))
    assert read_experiment(tmp_path / "case.toml").case.model.edges.east == "open"
    gyre = shutil.copy(launch.ROOT / "examples/double_gyre.toml", tmp_path)
    launch.succeed("-m", "oceanhalo", "run", gyre, "--set", "run.until=2592000")
    eta = oh.inspect(tmp_path / "double_gyre.h5")["fields"]["eta"]
    assert eta["min"] < -5 and eta["max"] > 5 and abs(eta["mean"]) < 1e-4


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("notebook", sorted(launch.ROOT.glob("notebooks/*.ipynb")), ids=name)
def test_a_notebook_runs_and_draws(notebook, tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    book = nbformat.read(notebook, 4)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    nbclient.NotebookClient(book, timeout=300).execute(cwd=tmp_path, env=launch.environment(PATH=path))
    assert any("image/png" in output.get("data", {}) for cell in book.cells for output in cell.get("outputs", []))
