"""The result of one check."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo.comm.communicator import Communicator

OK, WARNING, FAILURE = "ok", "warning", "failure"


class Finding(NamedTuple):
    check: str
    status: str
    message: str
    """What was found and, unless all is well, what to do."""
    details: Mapping[str, Any] | None = None


def from_all(comm: Communicator, own: Sequence[Finding]) -> list[Finding]:
    """Every rank's findings, each once, with the ranks named where they are not all."""
    ranks: dict[Finding, list[int]] = {}
    for rank, findings in enumerate(comm.allgather(list(own), "collecting findings")):
        for finding in findings:
            ranks.setdefault(finding, []).append(rank)
    return [
        finding if len(who) == comm.size else finding._replace(message=f"On {rank_list(who)}: {finding.message}")
        for finding, who in ranks.items()
    ]


def rank_list(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:8]))}{more}"
