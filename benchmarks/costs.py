"""The costs around a step, on one core: python -m benchmarks.costs [PART ...]

The parts are calls, start, defaults, steppers, subnormals, sums and memory.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import oceanhalo as oh
from oceanhalo.applications import case_type
from oceanhalo.devices.host import peak_bytes
from oceanhalo.ocean.benchmarks import DEPTH
from oceanhalo.run.benchmark import ModelCase

FIRST_STEP = {
    "a user's stencil": "d.field('T', 1.0); d.apply(lambda T: {'T': T + 0.2 * (T.at(x=1) + T.at(y=-1) - 2 * T)})",
    "ShallowWater": "oh.ShallowWater(d, bed=-100.0).advance(0.01)",
}


@oh.stencil
def smooth(T, rate):
    return {"T": T + rate * (T.at(x=1) + T.at(x=-1) + T.at(y=1) + T.at(y=-1) - 4 * T)}


def medians(variants, rounds=9):
    """Each variant's seconds, taken in turns after a warm-up."""
    times = {name: [] for name in variants}
    for _ in range(2 + rounds):
        for name, variant in variants.items():
            start = time.perf_counter()
            variant()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[2:]) for name, each in times.items()}


def one_core(cells, **options):
    return oh.Domain(ModelCase.grid(cells), device="cpu", threads=1, **options)


def calls():
    domain = one_core((8, 8))
    domain.field("T", 1.0)
    variants = {
        "the same scalar": lambda: [domain.apply(smooth, rate=0.2) for _ in range(1000)],
        "a new scalar": lambda: [domain.apply(smooth, rate=n * 1e-4) for n in range(1000)],
    }
    for name, seconds in medians(variants).items():
        print(f"apply on 8x8 cells, with {name} each time: {seconds * 1e3:.1f} us")
    context, nothing = domain._oh_core.context, lambda: None
    hooks = medians(
        {
            "off": lambda: [context.timed("", nothing) for _ in range(6000)],
            "none": lambda: [nothing() for _ in range(6000)],
        }
    )
    print(f"the timeline's six hooks in a pass, switched off: {(hooks['off'] - hooks['none']) * 1e3:.2f} us")


def start():
    for name, code in FIRST_STEP.items():
        script = f"import oceanhalo as oh; d = oh.Domain(oh.Grid(x=oh.Axis(512), y=oh.Axis(256)), device='cpu'); {code}"
        with tempfile.TemporaryDirectory() as cache:
            times = []
            for _ in range(4):
                began = time.perf_counter()
                subprocess.run([sys.executable, "-c", script], env=os.environ | {"OCEANHALO_CACHE": cache}, check=True)
                times.append(time.perf_counter() - began)
        cold, warm = times[0], statistics.median(times[1:])
        print(f"from Python's start to its exit, one step of {name}: cold {cold:.1f} s, warm {warm:.2f} s")


def defaults():
    sizes = {
        "shallow-water": [(32, 32), (256, 256), (4096, 256), (64, 4096), (3600, 1800)],
        "diffusion": [(2**22,), (256, 256), (4096, 4096), (32, 32, 32), (96, 96, 96), (256, 256, 256)],
    }
    for model, cells in [(name, size) for name in sizes for size in sizes[name]]:
        runs = {fused: case_type(model)(one_core(cells, steps_per_exchange=fused)) for fused in (None, 1)}
        steps = 48 * max(1, 200_000 // int(np.prod(cells)))
        for case in runs.values():
            case.reset()
        times = medians({fused: lambda case=case, n=steps: case.advance(n) for fused, case in runs.items()})
        chosen = runs[None].model.describe().steps_per_exchange
        print(f"{model} {cells}: {chosen} steps per exchange, {times[1] / times[None]:.2f} times as fast as 1")


def steppers():
    def to_the_end(model):
        steps = int(np.ceil(1000 / model.stable_step()))
        return lambda: model.advance(1000 / steps, steps)

    models = {name: oh.ShallowWater(one_core((2048, 512)), bed=-DEPTH, stepper=name) for name in ("ab3", "rk3")}
    times = medians({name: to_the_end(model) for name, model in models.items()}, 5)
    print(f"to one model time at the stable step, rk3 takes {times['rk3'] / times['ab3']:.2f} times as long as ab3")


def subnormals():
    domains = {value: one_core((1024, 256)) for value in (1.0, 1e-310)}
    for domain in domains.values():
        domain.field("T")

    def run(value):
        domains[value]["T"].interior[...] = value
        domains[value].apply(smooth, rate=0.2)

    times = medians({value: lambda value=value: run(value) for value in domains}, 99)
    print(f"a step on subnormals takes {times[1e-310] / times[1.0]:.2f} times as long")


def sums():
    cells = (1024, 1024)
    x, y = np.meshgrid(*(np.linspace(0, 1, n) for n in cells))
    rng = np.random.default_rng(0)
    starts = {
        "smooth data": (35 + np.sin(7 * x) * y, 10 * np.cos(5 * x + 3 * y)),
        "noise": rng.normal(size=(2, *cells)),
        "noise over 60 powers of ten": rng.normal(size=(2, *cells)) * 10 ** rng.uniform(-15, 15, (2, *cells)),
    }
    for name, values in starts.items():
        times = medians(_reductions(one_core(cells), *values), 199)
        step = times.pop("step")
        ratios = ", ".join(f"{what} {seconds / step:.2f}" for what, seconds in times.items())
        print(f"on {name}, over a step of S + a * T ({step * 1e3:.2f} ms): {ratios}")


def _reductions(domain, salt, heat):
    def step(S, T, a):
        return {"S": S + a * T}

    def product(S, T):
        return S * T

    S, T = domain.field("S", salt), domain.field("T", heat)
    four = (domain.derived(product).sum, S.sum, T.min, T.max)
    return {
        "step": lambda: domain.apply(step, a=1e-9),
        "sum of S * T": lambda: domain.derived(product).sum(),
        "sum of S": S.sum,
        "max of T": T.max,
        "checksum of S": S.checksum,
        "two sums, min and max in turn": lambda: [each() for each in four],
        "at once": lambda: domain.reduce(*four),
    }


def print_peak():
    """On each rank of a job. The small grid comes first, so that the libraries' memory is left out."""
    for cells in (256, 256), (6000, 4000):
        before, domain = peak_bytes(), oh.Domain(ModelCase.grid(cells), device="cpu")
        case = case_type("shallow-water")(domain)
        case.reset()
        case.advance(48)
    peak, arrays = max(domain.comm.allgather(peak_bytes() - before)), 12 * 8 * domain.grid.cells / domain.ranks
    if domain.rank == 0:
        print(f"{domain.ranks} rank(s): peak {peak / 2**20:.0f} MiB, {peak / arrays:.3f} times the 12 arrays' cells")


def memory():
    code = "from benchmarks.costs import print_peak; print_peak()"
    for ranks in (1, 2, 4, 8):
        subprocess.run(["mpirun", "-n", str(ranks), sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    os.environ |= {"OCEANHALO_QUIET": "1"}
    parts = {part.__name__: part for part in (memory, start, calls, defaults, steppers, subnormals, sums)}
    for name in sys.argv[1:] or parts:
        parts[name]()
