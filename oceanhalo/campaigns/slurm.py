"""Slurm's commands."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from oceanhalo.errors import SetupError

_TIMEOUT_S = 120


class NoCluster(SetupError):
    """The commands are installed, but belong to no cluster."""


def _call(*command: str) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except OSError as error:
        raise SetupError(f"{command[0]} cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise SetupError(f"{command[0]} gave no answer in {_TIMEOUT_S} s") from None
    if done.returncode:
        kind = NoCluster if "Could not establish a configuration source" in done.stderr else SetupError
        raise kind("; ".join(done.stderr.strip().splitlines()) or f"{command[0]} exited with {done.returncode}")
    return done.stdout


def submit(script: Path) -> str:
    """Submit a script, and return its job's ID. Some sites wrap sbatch in a script that prints more."""
    said = _call("sbatch", "--parsable", str(script))
    found = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;.*| on cluster .*)?$", said, re.MULTILINE)
    return found[-1] if found else "unknown"


def queue(clusters: Sequence[str]) -> dict[str, str]:
    """The script of each of this user's jobs that is waiting or running, by ID."""
    where = [f"--clusters={names}" for names in clusters]
    lines = _call("squeue", "--noheader", "--all", *where, f"--user={os.getuid()}", "--format=%i %o").splitlines()
    return {job: script for job, _, script in (line.strip().partition(" ") for line in lines)}
