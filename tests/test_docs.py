"""The manual runs: its Python on two ranks, its shell blocks in a folder with the examples, and the notebooks."""

import re
import shutil
import subprocess

import pytest

import oceanhalo as oh
from oceanhalo.applications import read_experiment
from tests.support import launch
from tests.support.notebooks import assert_runs_and_draws

pytestmark = pytest.mark.slow

PAGES = [*sorted(launch.ROOT.glob("*.md")), *sorted(launch.ROOT.glob("docs/*.md"))]


def code(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


def name(path):
    return path.name


def has_code(page):
    """The tutorial has tests of its own."""
    return page.stem != "tutorial" and (code(page, "python") or code(page, "sh"))


@pytest.mark.parametrize("page", list(filter(has_code, PAGES)), ids=name)
def test_the_code_on_a_page_runs(page, tmp_path):
    for folder in ("examples", "slurm"):
        shutil.copytree(launch.ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.h5"))
    options = {"env": launch.environment(PATH=launch.PATH), "stdin": subprocess.DEVNULL, "text": True, "timeout": 400}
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


def test_the_gallery_has_each_example_with_a_picture():
    entries = (launch.ROOT / "docs/gallery.md").read_text().split("### ")
    shown = {re.search(r"\.\./(examples/.*?)\)", entry)[1] for entry in entries if '<img src="pictures/' in entry}
    examples = [path for path in launch.ROOT.glob("examples/**/*") if path.suffix in (".py", ".toml")]
    assert shown == {str(path.relative_to(launch.ROOT)) for path in examples} - {"examples/inversions/report.py"}


@pytest.mark.parametrize("notebook", sorted(launch.ROOT.glob("notebooks/*.ipynb")), ids=name)
def test_a_notebook_runs_and_draws(notebook, tmp_path):
    assert_runs_and_draws(notebook, tmp_path)
