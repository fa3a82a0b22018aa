"""What gradients cost: python -m benchmarks.gradients [CASE ...]

Each case has a new process, on one core unless it has two ranks. A time is the median of turns that alternate.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.gradients import acoustic, inundation, shallow_water

CASES = {
    "shallow-water": shallow_water.over_forward,
    "jax": shallow_water.against_jax,
    "acoustic-2d": acoustic.in_2d,
    "acoustic-3d": acoustic.in_3d,
    "long": shallow_water.in_little_memory,
    "exchange": shallow_water.on_two_ranks,
    "compiling": inundation.compiling,
}


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to see that it runs and that the peers agree")
    parser.add_argument("--rounds", type=int, default=5, help="timed turns for each variant (default: 5)")
    chosen = parser.parse_args()
    if unknown := [name for name in chosen.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}. Choose from {', '.join(CASES)}")
    if chosen.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return chosen


def main():
    chosen, cores = options(), os.sched_getaffinity(0)
    os.environ |= {"OCEANHALO_QUIET": "1", "JAX_PLATFORMS": "cpu"}
    for name in chosen.cases or CASES:
        os.sched_setaffinity(0, cores if name == "exchange" else [max(cores)])  # the new process inherits it
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(f"{name}: {process.submit(CASES[name], chosen.small, chosen.rounds).result()}", flush=True)


if __name__ == "__main__":
    main()
