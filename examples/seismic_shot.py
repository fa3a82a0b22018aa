"""A seismic shot under a free surface, at eighth order on a staggered grid. No point lies on the grid."""

import numpy as np
from matplotlib import pyplot as plt

import oceanhalo as oh

WEIGHTS = (1225 / 1024, -245 / 3072, 49 / 5120, -5 / 7168)


def slope(f, axis, high):
    """`high` is the offset of the first value above: 0 from centres to faces, and 1 from faces to centres."""
    pairs = (w * (f.at(**{axis: high + n}) - f.at(**{axis: high - 1 - n})) for n, w in enumerate(WEIGHTS))
    return sum(pairs) / oh.spacing(axis)


def push(p, u, v, dt):
    return {"u": u - dt * slope(p, "x", 0), "v": v - dt * slope(p, "y", 0)}


def squeeze(p, u, v, dt, speed):
    return {"p": p - dt * speed**2 * (slope(u, "x", 1) + slope(v, "y", 1))}


domain = oh.Domain(oh.Grid(x=oh.Axis(200, bounds=(0.0, 2000.0)), y=oh.Axis(100, bounds=(0.0, 1000.0))))  # y is depth
domain.field("p", walls={"y": (oh.Value(0.0), "mirror")})
domain.field("u", stagger="x", walls={"x": "no-flow", "y": (oh.Value(0.0), "mirror")})
domain.field("v", stagger="y", walls={"y": ("mirror", "no-flow")})

dt, steps, receivers = 5e-4, 1200, [[512.3 + 9.7 * n, 23.4] for n in range(100)]
phase = (np.pi * 12.0 * ((np.arange(steps) + 0.5) * dt - 0.1)) ** 2  # a Ricker wavelet of 12 Hz, at each step's middle
wavelet = (1 - 2 * phase) * np.exp(-phase) * dt / 10.0**2  # times the step, over a cell's area
shot = oh.Points(domain, [[1003.7, 302.9]], order=8).inject("p", wavelet)
traces = oh.Points(domain, receivers, order=8).record("p")
domain.apply([push, squeeze, shot, traces], steps=steps, dt=dt, speed=2000.0)
gather = traces.values  # [steps, receivers]; every rank takes part
if domain.rank == 0:
    plt.imsave("seismic_shot.png", gather[::2].repeat(6, axis=1), cmap="gray")
