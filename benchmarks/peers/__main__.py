"""Runs the contestants in turn, checks that they agree, and writes peers.md and peers.png."""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers.problems import TOLERANCE, Problem
from oceanhalo.devices.host import processor_name

ROUNDS = 7
STEPS = {"oceanhalo": 48, "Devito": 24, "JAX": 12, "NumPy": 1}
PROBLEMS = (
    Problem("shallow-water", (3600, 1800), "float64"),
    Problem("shallow-water", (3600, 1800), "float32"),
    Problem("diffusion", (384, 384, 384), "float64"),
)


class Entry(NamedTuple):
    package: str
    ranks: int = 1
    threads: int = 1

    def __str__(self):
        return (
            self.package + f", {self.ranks} ranks" * (self.ranks > 1) + f", {self.threads} threads" * (self.threads > 1)
        )


FIELDS = {
    1: [Entry(package) for package in STEPS],
    2: [Entry("oceanhalo", ranks=2), Entry("oceanhalo", threads=2), Entry("Devito", threads=2)],
}


def start(entry, problem, answer):
    job = json.dumps([entry.package, *problem, entry.ranks * entry.threads, entry.threads, str(answer)])
    launcher = ["mpirun", "-n", str(entry.ranks)] if entry.ranks > 1 else []
    command = [*launcher, sys.executable, "-m", "benchmarks.peers.contestant", job]
    env = os.environ | {"OCEANHALO_QUIET": "1", "OCEANHALO_WARN_AFTER": "0", "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, env=env)


def contest(problem, entries):
    """Million cells a second for each entry, the median of its turns."""
    with contextlib.ExitStack() as stack:
        folder, running = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for number, entry in enumerate(entries):
            running[entry] = stack.enter_context(start(entry, problem, folder / f"{number}.npy"))
            print(f"{problem}: {entry} is ready. {json.loads(running[entry].stdout.readline())}", flush=True)
            ours, theirs = np.load(folder / "0.npy"), np.load(folder / f"{number}.npy")
            np.testing.assert_allclose(theirs, ours, rtol=TOLERANCE[problem.dtype], err_msg=f"{entry} disagrees")
        times = {entry: [] for entry in entries}
        for _ in range(1 + ROUNDS):
            for entry, process in running.items():
                print(STEPS[entry.package], file=process.stdin)
                times[entry].append(json.loads(process.stdout.readline()))
    return {entry: math.prod(problem.cells) / statistics.median(each[1:]) / 1e6 for entry, each in times.items()}


def table(results):
    packages = ", ".join(f"{name} {version(name)}" for name in ("oceanhalo", "numba", "devito", "jax", "numpy"))
    lines = [f"{processor_name()}; {packages}", "", "| case | cores | package | million cells/s | ours is faster by |"]
    lines.append("|---|---|---|---|---|")
    for (problem, cores), rates in results.items():
        ours = [rate for entry, rate in rates.items() if entry.package == "oceanhalo"]
        for entry, rate in rates.items():
            ratios = "" if entry.package == "oceanhalo" else ", ".join(f"{each / rate:.2f}x" for each in ours)
            lines.append(f"| {problem} | {cores} | {entry} | {rate:,.0f} | {ratios} |")
    return "\n".join(lines) + "\n"


def plot(results, path):
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    panels = figure.subplots(len(FIELDS), len(PROBLEMS), squeeze=False, sharey="row")
    for (problem, cores), rates in results.items():
        axes = panels[cores - 1, PROBLEMS.index(problem)]
        colours = ["#1f6fb2" if entry.package == "oceanhalo" else "#9aa5ad" for entry in rates]
        axes.bar_label(axes.barh([str(entry) for entry in rates], rates.values(), color=colours), fmt=" %.0f")
        axes.set_title(f"{problem}, {cores} core{'s' * (cores > 1)}", fontsize=10)
        axes.set(xlim=(0, 1.15 * max(rates.values())), ylim=(len(rates) - 0.4, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("million cell updates per second", fontsize=10)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/peers"))
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    results = {(problem, cores): contest(problem, FIELDS[cores]) for cores in FIELDS for problem in PROBLEMS}
    (folder / "peers.md").write_text(table(results))
    plot(results, folder / "peers.png")
    print(f"\n{table(results)}\nWritten to {folder}")


if __name__ == "__main__":
    main()
