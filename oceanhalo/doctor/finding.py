"""The result of one check."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oceanhalo.comm.communicator import Communicator
from oceanhalo.grouping import grouped

OK, WARNING, FAILURE = "ok", "warning", "failure"


class Finding(NamedTuple):
    check: str
    status: str
    message: str
    """What was found and, unless all is well, what to do."""
    details: Mapping[str, Any] | None = None


def from_all(comm: Communicator, own: Sequence[Finding]) -> list[Finding]:
    """Every rank's findings, each once. One that only some ranks made names them. Collective."""
    everyone = comm.allgather(list(own), "collecting findings")
    ranks = grouped((finding, rank) for rank, findings in enumerate(everyone) for finding in findings)
    return [
        finding if len(who) == comm.size else finding._replace(message=f"On {rank_list(who)}: {finding.message}")
        for finding, who in ranks.items()
    ]


def rank_list(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:8]))}{more}"
