"""A script that watches MPI's start on rank 0, until its input is closed: start_watcher.py PID WARN END.

MPI_Init holds the GIL, so no thread could. It runs without site-packages, to start quickly.
"""

import math
import os
import select
import signal
import sys

_ADVICE = (
    "Every rank must start MPI, and the network must work. MPICH also waits for ever where a killed job of the same "
    "number has left /dev/shm/mpich_shm_* on a node: remove that job's files."
)


def _lasts(seconds: float) -> bool:
    return not select.select([sys.stdin], [], [], seconds if math.isfinite(seconds) else None)[0]


def _say(seconds: float, more: str = "") -> None:
    sys.stderr.write(f"oceanhalo: rank 0 has waited {seconds:g} s for MPI to start. {_ADVICE}{more}\n")


def watch(process: int, warn: float, end: float) -> None:
    waited = 0.0
    if warn < end and _lasts(warn):
        _say(waited := warn)
    if _lasts(end - waited):
        _say(end, " Ending the job.")
        os.kill(process, signal.SIGKILL)


if __name__ == "__main__":
    watch(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
