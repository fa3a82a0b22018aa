"""The public function on campaigns. It imports what it needs only when called."""

import os
from typing import Any


def scaling_table(*folders: str | os.PathLike[str], baseline: str = "1x1") -> list[dict[str, Any]]:
    """The rows of `oceanhalo report`, with the CSV's columns as keys, and None for what is not known."""
    from oceanhalo.campaigns.report import rows

    return [row.values() for row in rows.read_report(folders, baseline).rows]
