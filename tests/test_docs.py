"""The Python in the README and the docs runs, on two ranks."""

import re

import pytest

from tests.support import launch

PAGES = [
    path
    for path in [launch.ROOT / "README.md", *sorted(launch.ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    launch.succeed("page.py", ranks=2, cwd=tmp_path)
