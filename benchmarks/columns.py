"""Operations on columns against a 7-point step, on one core: python -m benchmarks.columns"""

import functools

import oceanhalo as oh
from benchmarks.costs import medians, one_core

CELLS, STEPS = (256, 256, 64), 24


def seven_point(T, r):
    return {"T": T + r * (sum(T.at(**{axis: by}) for axis in "xyz" for by in (-1, 1)) - 6 * T)}


def solve(axis):
    return lambda T, r: {"T": oh.tridiagonal(-r, 1 + 2 * r, -r, T, axis)}


def varying(T, kappa, r):
    below, above = r * kappa, r * kappa.at(z=1)
    return {"T": oh.tridiagonal(-below, 1 + below + above, -above, T, "z")}


CASES = {
    "a 7-point step, many in a call": seven_point,
    "tridiagonal along z": solve("z"),
    "the same, with a field as its coefficient": varying,
    "tridiagonal along y": solve("y"),
    "tridiagonal along x": solve("x"),
    "cumsum along z": lambda T, r: {"p": oh.cumsum(T * r, "z", reverse=True)},
    "total along z": lambda T, r: {"eta": oh.total(T * r, "z")},
}


def main():
    domain = one_core(CELLS, whole="z")
    domain.field("T", oh.noise(domain.grid, seed=1, mean=10.0))
    domain.field("kappa", 1.0, stagger="z", walls={"z": "no-flow"}, constant=True)
    domain.field("p"), domain.field("eta", along="xy")
    variants = {name: functools.partial(domain.apply, case, steps=STEPS, r=0.01) for name, case in CASES.items()}
    variants["a 7-point step, one in a call"] = lambda: [domain.apply(seven_point, r=0.01) for _ in range(STEPS)]
    seconds = medians(variants)
    for name, each in seconds.items():
        over = each / seconds["a 7-point step, many in a call"]
        print(f"{name:44}{each / STEPS * 1e3:7.2f} ms {over:6.2f} times the first")


if __name__ == "__main__":
    main()
