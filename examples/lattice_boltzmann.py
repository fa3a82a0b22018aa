"""Lattice Boltzmann (D2Q9) past a cylinder. Kill it, and run it again on any number of ranks: it goes on."""

import numpy as np

import oceanhalo as oh

CX, CY = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHT, BACK = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36, [0, 3, 4, 1, 2, 7, 8, 5, 6]


def collide(f, tau, force):
    u, v = f @ CX / f.sum(), f @ CY / f.sum()
    along = [cx * u + cy * v for cx, cy in zip(CX, CY, strict=True)]
    settled = WEIGHT * [f.sum() * (1 + 3 * c + 4.5 * c * c - 1.5 * (u * u + v * v)) for c in along]
    return {"f": [f[i] + (settled[i] - f[i]) * (1 / tau) + 3 * WEIGHT[i] * CX[i] * force for i in range(9)]}


def stream(f, solid):  # what would come from a solid cell bounces back instead
    behind = [{"x": -cx, "y": -cy} for cx, cy in zip(CX, CY, strict=True)]
    return {"f": [oh.where(solid + solid.at(**at) > 0, f[BACK[i]], f[i].at(**at)) for i, at in enumerate(behind)]}


def speed(f):
    return np.hypot(f @ CX, f @ CY) / f.sum()


def channel(domain, radius=0.12, tau=0.52, force=1.5e-5):
    width, beyond = domain.grid.y.length, {"y": oh.Value(1)}  # beyond the walls it is solid too
    domain.field("solid", lambda x, y: np.hypot(x / width - 1, y / width - 0.54) < radius, walls=beyond, constant=True)
    f = [domain.field(f"f{i}", weight) for i, weight in enumerate(WEIGHT)]
    return oh.Model(domain, step=[collide, stream], scalars={"f": f, "tau": tau, "force": force})


if __name__ == "__main__":
    model = channel(oh.Domain(oh.Grid(x=oh.Axis(224, periodic=True), y=oh.Axis(48))))
    output = oh.Output("lattice_boltzmann.h5", every=3000, checkpoint_every=500, resume=True)
    oh.Simulation(model, output=output).run(until=12000)  # the step takes no dt, so time counts the steps
    model.domain.derived(speed, f=model.scalars["f"]).plot("lattice_boltzmann.png")
