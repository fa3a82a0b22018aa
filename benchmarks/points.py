"""What points cost, on one core: python -m benchmarks.points [PART ...]

The parts are shots, inflows and gauges. Each time is the least of many turns, in CPU time.
"""

import sys
import time

import numpy as np

import oceanhalo as oh
from oceanhalo.run.gauges import Gauges

CELLS, LENGTH = 1024, 1e5
WEIGHTS = {2: (-2, 1), 8: (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)}


def fastest(variants, rounds=15):
    """Each variant's seconds, taken in turns."""
    times = {name: [] for name in variants}
    for _ in range(rounds):
        for name, variant in variants.items():
            start = time.process_time()
            variant()
            times[name].append(time.process_time() - start)
    return {name: min(each) for name, each in times.items()}


def square(cells=CELLS):
    axis = oh.Axis(cells, bounds=(0, LENGTH))
    return oh.Domain(oh.Grid(x=axis, y=axis), device="cpu", threads=1)


def scattered(count):
    return np.random.default_rng(count).uniform(0, LENGTH, (count, 2))


def wave_of(order):
    def wave(p, old):
        pairs = (w * (p.at(x=n) + p.at(x=-n) + p.at(y=n) + p.at(y=-n)) for n, w in enumerate(WEIGHTS[order]) if n)
        return {"p": 2 * p - old + 0.1 * sum(pairs, 2 * WEIGHTS[order][0] * p), "old": p}

    return oh.stencil(wave)


def shot(stencil_order, order, steps=240):
    domain, wave = square(), wave_of(stencil_order)
    domain.field("p", oh.noise(domain.grid, seed=1))
    domain.field("old")
    sources, receivers = (oh.Points(domain, scattered(count), order=order) for count in (200, 1000))
    wavelet = np.random.default_rng(0).normal(size=(steps, 200))

    def with_points():
        domain.apply([wave, sources.inject("p", wavelet), traces := receivers.record("p")], steps=steps)
        return traces

    variants = {"none": lambda: domain.apply(wave, steps=steps), "points": with_points}
    times = fastest(variants | {"read": lambda: with_points().values})
    print(
        f"1,000 points recorded and 200 injected at order {order}, in a wave of order {stencil_order} on {CELLS}²: "
        f"{times['points'] / times['none']:.3f} times the {times['none'] / steps * 1e6:.0f} us of a step with none, "
        f"and {times['read'] / times['none']:.3f} with reading the values"
    )


def shots():
    for orders in ((2, 2), (8, 2), (8, 8)):
        shot(*orders)


def inflows(steps=48):
    rates = {"steady": lambda: 1.0, "from series": lambda: oh.Series([0, 1e6], [1, 2])}
    for kind in (oh.ShallowWater, oh.Inundation):
        lists = {name: [oh.Inflow(x=x, y=y, rate=rate()) for x, y in scattered(200)] for name, rate in rates.items()}
        models = {name: kind(square(512), bed=-10.0, inflows=each) for name, each in {"none": [], **lists}.items()}
        times = fastest({name: lambda model=model: model.advance(1.0, steps) for name, model in models.items()}, 7)
        ratios = " and ".join(f"{times[name] / times['none']:.2f} times as long {name}" for name in rates)
        print(f"{kind.__name__} on 512², {times['none'] / steps * 1e3:.2f} ms a step; with 200 inflows, {ratios}")


def gauges():
    for cells, bed in ((CELLS, -10.0), (256, lambda x: x / 1e4 - 9.9), (CELLS, lambda x: x / 1e4 - 9.9)):
        model = oh.ShallowWater(square(cells), bed=bed)
        model.advance(1.0)
        offered = model._oh_core.output()
        points = Gauges(model, {f"gauge {n}": point for n, point in enumerate(scattered(1000))}, every=1.0)
        points.plan({name: offered.shown(name, model.domain[name]) for name in offered.fields}, 0.0, 1.0, print)
        seconds = fastest({"sample": points._sample})["sample"]
        land = "land to mask" if callable(bed) else "no land"
        print(f"a sample of eta, u and v at 1,000 gauges on {cells}², with {land}: {seconds * 1e3:.2f} ms")


PARTS = {"shots": shots, "inflows": inflows, "gauges": gauges}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
