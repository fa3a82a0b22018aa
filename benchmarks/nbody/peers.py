"""Runs oceanhalo and JaxPM in turn on one core each, after checking that they agree. Needs the `peers` extra."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

from oceanhalo.cosmology.benchmarks import Universe
from oceanhalo.devices.host import processor_name

ENTRIES = (("oceanhalo", 1), ("oceanhalo", 2), ("JaxPM", 1), ("JaxPM, relative", 1))
MOST_APART = 0.02
"""The rms distance at the end, in Mpc/h."""


def start(package, ranks, cells, answer):
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    job = json.dumps([package, cells, str(answer)])
    env = os.environ | {"OCEANHALO_QUIET": "1", "OCEANHALO_WARN_AFTER": "0", "JAX_PLATFORMS": "cpu"}
    command = [*launcher, sys.executable, "-m", "benchmarks.nbody.contestant", job]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, env=env)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder, running, apart = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}, {}
        for number, entry in enumerate(ENTRIES):
            running[entry] = stack.enter_context(start(*entry, options.cells, folder / f"{number}.npy"))
            json.loads(running[entry].stdout.readline())  # the turn that compiles
            length = options.cells * Universe.spacing
            gap = np.load(folder / f"{number}.npy") - np.load(folder / "0.npy")
            apart[entry] = np.sqrt(3 * np.mean(((gap + length / 2) % length - length / 2) ** 2))
            if not apart[entry] < MOST_APART:
                sys.exit(f"{entry[0]} ends {apart[entry]:.3g} Mpc/h from oceanhalo, so the problems differ.")
        times = {entry: [] for entry in ENTRIES}
        for _ in range(options.rounds):
            for entry, process in running.items():
                print("go", file=process.stdin)
                times[entry].append(json.loads(process.stdout.readline()))
    print(
        f"{processor_name()}; {', '.join(f'{name} {version(name)}' for name in ('numba', 'scipy', 'jax', 'jaxpm'))}\n"
    )
    print("| package | ranks | seconds a step | over one rank of ours | rms apart, Mpc/h |\n|---|---|---|---|---|")
    for entry, each in times.items():
        ratio = statistics.median(theirs / ours for theirs, ours in zip(each, times[ENTRIES[0]], strict=True))
        print(f"| {entry[0]} | {entry[1]} | {statistics.median(each):.3f} | {ratio:.2f} | {apart[entry]:.2g} |")


if __name__ == "__main__":
    main()
