"""Build the manual as a site in build/site: make docs

The Markdown is copied as it lies in the repository, so that its links hold in both places. The pages that only the
site has are written beside it: the reference, the commands and the examples' listings. Any warning is an error.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

from scripts.manual import ROOT
from scripts.manual.reference import reference_pages

SOURCE, SITE = ROOT / "build/site-source", ROOT / "build/site"
LANGUAGES = {".py": "python", ".toml": "toml"}


def contents(pages: list[str], caption: str = "") -> str:
    """Entries for the site's sidebar."""
    return "\n".join(["", "```{toctree}", ":hidden:", *[f":caption: {caption}"] * bool(caption), *pages, "```", ""])


def front_page() -> str:
    """The README, with a section of the sidebar for each row of its table of pages."""
    readme = (ROOT / "README.md").read_text()
    rows = re.findall(r"^\| (.+?) \| (.*\]\(.*) \|$", readme.partition("## The manual")[2], re.MULTILINE)
    return readme + "".join(contents(re.findall(r"\]\((.+?)\.md\)", links), caption) for caption, links in rows)


def listings() -> dict[str, str]:
    examples = sorted(path for path in (ROOT / "examples").rglob("*") if path.suffix in LANGUAGES)
    return {
        f"{path.relative_to(ROOT)}.md": f"# {path.name}\n\n```{LANGUAGES[path.suffix]}\n{path.read_text()}```\n"
        for path in examples
    }


def commands() -> str:
    """Typer's page, without its list of shortened summaries and the hidden command that jobs call."""
    typer = [sys.executable, "-m", "typer", "--app", "app", "oceanhalo.cli.main", "utils", "docs"]
    text = subprocess.check_output([*typer, "--name", "oceanhalo", "--title", "Commands"], text=True)
    # Flags in prose become code, or their two hyphens would become a dash.
    text = re.sub(r"`[^`\n]+`|(--[a-z][\w-]*)", lambda found: f"`{found[1]}`" if found[1] else found[0], text)
    return re.sub(r"(\*\*Commands\*\*:|## `oceanhalo check-job`).*?(?=^## |\Z)", "", text, flags=re.DOTALL | re.M)


def all_pages() -> dict[str, str]:
    written = [ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
    pages = {"index.md": front_page(), **{str(path.relative_to(ROOT)): path.read_text() for path in written}}
    pages = {name: re.sub(r"(\]\([./]*examples/[^)]+)", r"\1.md", text) for name, text in pages.items()}
    examples, reference = listings(), reference_pages() | {"reference/commands.md": commands()}
    pages["docs/gallery.md"] += contents([f"/{name}" for name in examples])
    pages["docs/api.md"] += contents([f"/{name}" for name in reference])
    return pages | examples | reference


def main() -> int:
    for folder in (SOURCE, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in ("docs/pictures", "notebooks"):
        shutil.copytree(ROOT / folder, SOURCE / folder)
    shutil.copy(ROOT / "LICENSE", SOURCE)
    for name, text in all_pages().items():
        (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
        (SOURCE / name).write_text(text)
    options = ["--fail-on-warning", "--quiet", "--conf-dir", Path(__file__).parent, "--doctree-dir", SOURCE / ".trees"]
    if not (status := build_main([*map(str, options), str(SOURCE), str(SITE)])):
        print(f"Open {SITE / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
