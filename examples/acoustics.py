"""Sound in a closed room, on a staggered grid, at eighth order in space."""

import numpy as np

import oceanhalo as oh

WEIGHTS = (1225 / 1024, -245 / 3072, 49 / 5120, -5 / 7168)


def slope(f, axis, high):
    """`high` is the offset of the first value above: 0 from centres to faces, and 1 from faces to centres."""
    pairs = (w * (f.at(**{axis: high + n}) - f.at(**{axis: high - 1 - n})) for n, w in enumerate(WEIGHTS))
    return sum(pairs) / oh.spacing(axis)


def sound(p, u, v, speed):
    squeeze = slope(u, "x", 1) + slope(v, "y", 1)
    return {"p": -(speed**2) * squeeze, "u": -slope(p, "x", 0), "v": -slope(p, "y", 0)}


domain = oh.Domain(oh.Grid(x=oh.Axis(120, bounds=(0.0, 6.0)), y=oh.Axis(80, bounds=(0.0, 4.0))))
p = domain.field("p", lambda x, y: np.exp(-((x - 2) ** 2 + (y - 1.5) ** 2) / 0.2**2))
domain.field("u", stagger="x", walls={"x": "no-flow"})
domain.field("v", stagger="y", walls={"y": "no-flow"})

model = oh.Model(domain, sound, stepper="rk3", scalars={"speed": 343.0})
model.advance(dt=1e-5, steps=900)
p.plot("acoustics.png")
