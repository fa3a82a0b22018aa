"""What each scheme of advection costs, and what it does to a dye in an unstable jet: python -m benchmarks.advection"""

import functools
import time

import numpy as np

import oceanhalo as oh
from oceanhalo.stencils.advection import SCHEMES

SIDE, STEPS, TURNS = 1024, 4, 9
LENGTH, JET_WIDTH, CORIOLIS = 2e5, 8e3, 1e-4
STARTS = {"a sine": lambda y: np.sin(4 * np.pi * y / LENGTH), "a step": lambda y: np.sign(y)}


def centred(dye, u, v):
    return {"dye": -oh.average(u * oh.derivative(dye, "x"), "x") - oh.average(v * oh.derivative(dye, "y"), "y")}


def carried(dye, u, v, scheme):
    return {"dye": -oh.advection(dye, u, v, scheme=scheme) + dye * oh.divergence(u, v)}


def in_bickley_jet(carry, start=STARTS["a sine"], cells=160, days=5, domain_of=oh.Domain):
    """A jet of 1 m/s rolls up into eddies. Gives the dye's least and greatest value on the way, and the share of its
    variance that is left."""
    along = oh.Axis(cells, bounds=(0, LENGTH), periodic=True)
    domain = domain_of(oh.Grid(x=along, y=oh.Axis(cells // 2, bounds=(-LENGTH / 4, LENGTH / 4))))
    sea = oh.ShallowWater(domain, bed=-100.0, coriolis=CORIOLIS)
    sea.set(
        u=lambda x, y: (
            (1 + 0.1 * np.sin(6 * np.pi * x / LENGTH) * np.tanh(y / JET_WIDTH)) / np.cosh(y / JET_WIDTH) ** 2
        ),
        eta=lambda y: -CORIOLIS * JET_WIDTH / 9.81 * np.tanh(y / JET_WIDTH),
    )
    dye, squares = domain.field("dye", start), domain.derived(lambda dye: dye**2)
    sea.add(carry)
    before, extremes = squares.sum(), []
    for _ in range(24 * days):
        sea.advance(3600 / (3 * cells), 3 * cells)
        extremes += domain.reduce(dye.min, dye.max)
    return min(extremes), max(extremes), squares.sum() / before


def cells_a_second(scheme, dtype="float64", land=False, stretched=""):
    """Euler steps in two dimensions, on one core: the best of some turns."""
    faces = np.linspace(1, 2, SIDE + 1) ** 2 * SIDE
    grid = oh.Grid(**{name: oh.Axis(faces=faces) if name in stretched else oh.Axis(SIDE) for name in "xy"})
    domain = oh.Domain(grid, dtype=dtype, device="cpu", threads=1)
    domain.field("c", oh.noise(grid, seed=1))
    domain.field("u", lambda y: np.sin(y), stagger="x", walls={"x": "no-flow"}, constant=True)
    domain.field("v", lambda x: np.sin(x), stagger="y", walls={"y": "no-flow"}, constant=True)
    if land:
        domain.field("wet", lambda x, y: np.sin(x / 50) * np.sin(y / 50) < 0.5, constant=True)

    def step(c, u, v, wet=None):
        return {"c": c - 0.01 * oh.advection(c, u, v, scheme=scheme, wet=wet)}

    def seconds():
        start = time.process_time()
        domain.apply(step, steps=STEPS)
        return time.process_time() - start

    return SIDE**2 * STEPS / min(seconds() for _ in range(TURNS))


def main():
    cases = {"float64": {}, "float32": {"dtype": "float32"}, "land": {"land": True}}
    cases |= {f"{axis} stretched": {"stretched": axis} for axis in "yx"}
    print(f"Millions of cells a second, for {SIDE}x{SIDE} on one core.\n")
    print(f"| scheme | {' | '.join(cases)} |\n|{'---|' * (len(cases) + 1)}")
    for scheme in SCHEMES:
        rates = (f"{cells_a_second(scheme, **options) / 1e6:.0f}" for options in cases.values())
        print(f"| {scheme} | {' | '.join(rates)} |", flush=True)
    print("\nA dye that starts within [-1, 1], in a Bickley jet: its range, and the variance that is left.\n")
    print(f"| scheme | {' | '.join(STARTS)} |\n|{'---|' * (len(STARTS) + 1)}")
    carriers = {"centred": centred} | {scheme: functools.partial(carried, scheme=scheme) for scheme in SCHEMES}
    for name, carry in carriers.items():
        results = ("[{:.3f}, {:.3f}], {:.0%}".format(*in_bickley_jet(carry, start)) for start in STARTS.values())
        print(f"| {name} | {' | '.join(results)} |", flush=True)


if __name__ == "__main__":
    main()
