"""Reference data that is kept outside the project, in a folder `shared/data` beside the checkout."""

import pytest

from tests.support.launch import ROOT

FOLDER = ROOT.parent / "shared" / "data"
ABSENT = "the outside reference data is not in ../shared/data"
needed = pytest.mark.skipif(not FOLDER.is_dir(), reason=ABSENT)


def data(name):
    """Skips the test where the data is absent. A test on several ranks must be marked `needed` instead."""
    if not FOLDER.is_dir():
        pytest.skip(ABSENT)
    return FOLDER / name
