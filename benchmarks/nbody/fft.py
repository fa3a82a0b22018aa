"""Round trips on one rank and one thread, in turn with scipy's `rfftn` and `irfftn` on a plain array."""

import statistics
import timeit

import scipy.fft

from oceanhalo.bench.round_trips import RoundTrips
from oceanhalo.comm.communicator import Communicator
from oceanhalo.domain.domain import Domain

CASES = (((128,) * 3, "float32"), ((128,) * 3, "float64"), ((256,) * 3, "float32"), ((2048, 2048), "float64"))
ROUNDS = 21


def compare(cells, dtype):
    domain = Domain(RoundTrips.grid(cells), dtype=dtype, device="cpu", threads=1, comm=Communicator())
    case = RoundTrips(domain)
    case.reset()
    values = domain["values"].gather()
    turns = (lambda: case.advance(1), lambda: scipy.fft.irfftn(scipy.fft.rfftn(values), values.shape))
    rounds = [[timeit.timeit(turn, number=1) for turn in turns] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(each) * 1e3 for each in zip(*rounds, strict=True))
    return ours, theirs, statistics.median(a / b for a, b in rounds)


if __name__ == "__main__":
    print("| grid | type | ms | scipy's ms | ratio |\n|---|---|---|---|---|")
    for cells, dtype in CASES:
        print("| {} | {} | {:.1f} | {:.1f} | {:.2f} |".format("x".join(map(str, cells)), dtype, *compare(cells, dtype)))
