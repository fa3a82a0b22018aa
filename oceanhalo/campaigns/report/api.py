"""The public function on campaigns. It imports what it needs only when called."""

import os
from typing import Any


def scaling_table(*folders: str | os.PathLike[str], baseline: str = "1x1") -> list[dict[str, Any]]:
    """The rows of `oceanhalo report`, as dicts with the CSV's columns as keys, and None for what is not known.

    folders   campaigns, or folders of records from `oceanhalo bench --json`
    baseline  the shape, as nodes x ranks per node, that speed-up and efficiency are measured against

    Times are in seconds, and efficiencies are fractions.
    """
    from oceanhalo.campaigns.report import rows

    return [row.values() for row in rows.read_report(folders, baseline).rows]
