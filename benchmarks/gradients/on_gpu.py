"""One GPU: what a value and its gradient cost over the forward run, with the chosen kernels and with `cells`."""

import statistics
import sys
import time

import oceanhalo as oh
from benchmarks.peers.on_gpu import chosen, started
from benchmarks.peers.problems import Problem
from oceanhalo.domain.variants import CELLS

ROUNDS, STEPS = 3, 24
PROBLEMS = [Problem(model, (2048, 2048), "float64") for model in ("shallow-water", "inundation")]


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def row(problem, name):
    """With no name, on the kernels that it chooses."""
    contestant = started(problem, name)
    model, checksums = contestant.model, []

    def value_and_gradient():
        with oh.Tape(model.domain) as tape:
            contestant.advance(STEPS)
        first = next(iter(model.state))
        checksums.append(tape.gradient(model.state[first], wrt=first)[first].checksum())

    forward = min(seconds(lambda: contestant.advance(STEPS)) for _ in range(ROUNDS))
    cold, *warm = (seconds(value_and_gradient) for _ in range(1 + ROUNDS))
    both = statistics.median(warm)
    times = {"seconds": both, "over_forward": both / forward, "first_seconds": cold}
    return {"variant": name or "chosen", **times, "checksum": f"{checksums[0]:016x}"}


def main():
    (problems, record), faults = chosen(PROBLEMS, __doc__), []
    print(
        f"| gradient of {STEPS} steps | kernels | seconds | over the forward run | first call |\n|---|---|--:|--:|--:|"
    )
    for problem in problems:
        checksums = set()
        for name in (None, CELLS):
            found = row(problem, name)
            checksums.add(found["checksum"])
            if len(checksums) > 1:
                found["fault"] = "Its bits differ."
                faults.append(f"{problem}, {name}: {found['fault']}")
            figures = " | ".join(f"{found[key]:.3g}" for key in ("seconds", "over_forward", "first_seconds"))
            print(f"| {problem} | {found['variant']} | {figures} |", flush=True)
            record(problem, found)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
