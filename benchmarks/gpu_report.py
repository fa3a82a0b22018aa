"""All that one GPU can tell in under 8 minutes, with no network: python -m benchmarks.gpu_report

It runs the tests that matter most, then times every variant against the copy rate and JAX, and then
gradients, and writes one file. A part that runs out of time is stopped, and what it had found is kept.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from oceanhalo.devices.choice import why_no_gpu
from oceanhalo.errors import Error
from oceanhalo.files import require_writable, write_whole
from oceanhalo.version import versions

ROOT = Path(__file__).parents[1]
TESTS = [
    "tests/stencils/test_numerics.py",
    "tests/domain/test_variants.py",
    "tests/domain/test_reductions.py",
    "tests/domain/test_streams.py",
    "tests/adjoint/test_on_gpu.py",
    "tests/stencils/test_maths.py",
    "tests/spectral/test_fft.py",
    "tests/domain/test_random_stencils.py",
    "tests/particles/test_particles.py",
    "tests/domain/test_exchange.py",
]
"""The most telling first. They run on the staged transport, which needs nothing of MPI."""
_SHARE_FOR_TESTS, _SHARE_FOR_GRADIENTS = 0.4, 0.2
_SECONDS_TO_STOP = 10


def run(arguments, seconds, log):
    """Python's exit status, or None if it had to be stopped."""
    options = {"cwd": ROOT, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-u", *map(str, arguments)], text=True, **options) as process:
        for stop, patience in ((None, seconds), (signal.SIGINT, _SECONDS_TO_STOP), (signal.SIGKILL, None)):
            if stop:
                os.killpg(process.pid, stop)
            try:
                log.append(process.communicate(timeout=patience)[0])
            except subprocess.TimeoutExpired:
                continue
            except KeyboardInterrupt:
                os.killpg(process.pid, signal.SIGKILL)
                raise
            return None if stop else process.returncode


def tests(files, seconds):
    log = []
    chosen = ["-m", "gpu", "-k", "real-staged", "-v", "--tb=short", "-p", "no:cacheprovider"]
    status = run(["-m", "pytest", *chosen, *files], seconds, log)
    outcomes = dict(re.findall(r"^(\S+::.*?) (PASSED|FAILED|ERROR|SKIPPED)", log[0], re.MULTILINE))
    counts = Counter(outcome.lower() for outcome in outcomes.values())
    good = status in (0, None) and counts["passed"] > 0 and not counts["failed"] + counts["error"]
    return {"good": good, "finished": status is not None, "counts": counts, "outcomes": outcomes, "log": log[0]}


def speeds(module, flags, seconds):
    log = []
    with tempfile.NamedTemporaryFile("r") as file:
        status = run(["-m", module, "--rows", file.name, *flags], seconds, log)
        rows = [json.loads(line) for line in file]
    good = status in (0, None) and bool(rows) and not any("fault" in row for row in rows)
    return {"good": good, "finished": status is not None, "rows": rows, "log": log[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the two on_gpu benchmarks.")
    parser.add_argument("--json", type=Path, default=Path("gpu-report.json"), metavar="FILE")
    parser.add_argument("--seconds", type=float, default=450, help="for all parts together")
    parser.add_argument("--tests", nargs="+", default=TESTS, metavar="FILE")
    options, flags = parser.parse_known_args()
    if (reason := why_no_gpu()) is not None:
        raise Error(f"This needs a GPU: {reason[0]}.")
    require_writable(options.json)
    start, report = time.monotonic(), {"versions": versions()}

    def add(name, part):
        report[name], report["seconds"] = part, round(time.monotonic() - start)
        write_whole(options.json, json.dumps(report, indent=1))
        print(part["log"][-6000:], f"\nThe {name} ran out of time.\n" * (not part["finished"]), flush=True)

    print("Running the tests, then the variants, and then gradients.", flush=True)
    add("tests", tests(options.tests, _SHARE_FOR_TESTS * options.seconds))
    end, reserved = start + options.seconds, _SHARE_FOR_GRADIENTS * options.seconds
    add("speeds", speeds("benchmarks.peers.on_gpu", flags, end - reserved - time.monotonic()))
    add("gradients", speeds("benchmarks.gradients.on_gpu", flags, end - time.monotonic()))
    print(f"Tests: {dict(report['tests']['counts'])}. Written to {options.json} after {report['seconds']} s.")
    sys.exit(0 if all(report[part]["good"] for part in ("tests", "speeds", "gradients")) else 1)


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(f"error: {error}")
