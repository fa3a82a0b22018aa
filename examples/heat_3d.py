"""Heat spreads through a box in which two lumps hold more of it."""

import numpy as np

import oceanhalo as oh


def lump(cx, cy, cz, radius):
    return lambda x, y, z: np.exp(-((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2) / radius**2)


@oh.stencil
def conduct(T, capacity, dt):
    return {"T": T + dt / capacity * oh.divergence(*(oh.derivative(T, axis) for axis in "xyz"))}


axis = oh.Axis(48, bounds=(0.0, 10.0))
domain = oh.Domain(oh.Grid(x=axis, y=axis, z=axis))
left, right = lump(3, 5, 5, 1.0), lump(7, 4, 5, 1.0)
domain.field("capacity", lambda x, y, z: 1 + 5 * left(x, y, z) + 5 * right(x, y, z), constant=True)
T = domain.field("T", lump(5, 5, 5, 1.5))

domain.apply(conduct, dt=0.005, steps=200)
T.plot("heat_3d.png", slice="z=5")
