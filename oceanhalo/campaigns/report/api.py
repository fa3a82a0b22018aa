"""The public function on campaigns. It imports what it needs only when called."""

import os
from typing import Any


def scaling_table(*folders: str | os.PathLike[str], baseline: str = "1x1") -> list[dict[str, Any]]:
    """Return the scaling table that `oceanhalo report` prints, as a list of rows. It writes no file.

    Args:
        *folders: One or more campaigns, or folders of records from `oceanhalo bench --json`.
        baseline: The shape, as nodes x ranks per node, against which each folder's speed-up and efficiency are
            measured.

    Returns:
        A dict for each row, ready for `pandas.DataFrame`. Its keys are the columns of `report.csv`, such as "shape",
        "step_seconds" and "efficiency". Times are in seconds, efficiencies are fractions, and what is unknown is None.
    """
    from oceanhalo.campaigns.report import rows

    return [row.values() for row in rows.read_report(folders, baseline).rows]
