"""Timing in turns, and the check that two gradients agree."""

import statistics
import time

import numpy as np


def seconds(run, reset=lambda: None):
    """The CPU time of `run`, on all threads and in the system too."""
    reset()
    start = time.process_time()
    run()
    return time.process_time() - start


def in_turns(rounds, *variants):
    """The median seconds of each variant, which is a pair of what to time and what to do before that."""
    turns = [[seconds(*variant) for variant in variants] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*turns, strict=True)]


def difference(ours, theirs, tolerance):
    """The largest difference over the largest value. It ends the benchmark unless that is within the tolerance."""
    found = np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max()
    if not found <= tolerance:
        raise SystemExit(f"The peer's result differs from ours by {found:.1e} of the largest value.")
    return found
