"""`oceanhalo doctor`."""

import itertools
import json
import os
from pathlib import Path
from typing import Annotated

import typer

from oceanhalo.cli.text import console, table
from oceanhalo.doctor.examination import examine
from oceanhalo.doctor.finding import FAILURE, OK, WARNING, Finding

FORMAT_VERSION = 1
_MOST_RANKS = 32


def doctor(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    output: Annotated[Path, typer.Option(help="The folder to check, to which runs will write their output.")] = Path(),
) -> None:
    """Check MPI, the GPUs, the transports and the folders.

    Launch it as the real job will be launched. The exit status is 1 if a check fails.
    """
    os.environ["OCEANHALO_QUIET"] = "1"
    if not examine(output.absolute(), _print_json if as_json else _print_text):
        raise typer.Exit(1)


def _worst(findings: list[Finding]) -> str:
    return max((finding.status for finding in findings), key=(OK, WARNING, FAILURE).index)


def _print_json(findings: list[Finding]) -> None:
    checks = [finding._asdict() for finding in findings]
    print(
        json.dumps({"format_version": FORMAT_VERSION, "status": _worst(findings), "checks": checks}, indent=1),
        flush=True,
    )


def _print_text(findings: list[Finding]) -> None:
    out = console()
    for finding in findings:
        out.print(f"{finding.status:<9}{finding.check:<22}{finding.message}", soft_wrap=True)
        ranks = (finding.details or {}).get("ranks", [])
        if 0 < len(ranks) <= _MOST_RANKS:
            rows = ([r["rank"], r["host"], _ranges(r["cores"]), r["threads"], r["device"]] for r in ranks)
            out.print(table(["rank", "host", "cores", "threads", "device"], rows, 5))
    counts = [sum(finding.status == status for finding in findings) for status in (FAILURE, WARNING)]
    out.print(f"\n{counts[0]} failure(s), {counts[1]} warning(s)")


def _ranges(numbers: list[int]) -> str:
    """Numbers as runs, such as 0-3,8."""
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
