"""A dye and some floats, added to ShallowWater from outside, are sheared by a jet."""

import numpy as np

import oceanhalo as oh


def carry(dye, u, v):
    # The second term keeps a concentration as it is where the flow converges and the layer thickens.
    return {"dye": -oh.advection(dye, u, v) + dye * oh.divergence(u, v)}


def drift(simulation):
    floats.read(model.u)
    floats.read(model.v)
    floats.move(10 * simulation.dt, x="u", y="v")


domain = oh.Domain(oh.Grid(x=oh.Axis(160, bounds=(0.0, 2e5), periodic=True), y=oh.Axis(80, bounds=(0.0, 1e5))))
model = oh.ShallowWater(domain, bed=-100.0, coriolis=1e-4)
model.set(u=lambda y: np.cosh((y - 5e4) / 2e4) ** -2, eta=lambda y: -2 / 9.81 * np.tanh((y - 5e4) / 2e4))
dye = domain.field("dye", lambda x: np.exp(-(((x - 6e4) / 2e4) ** 2)))
model.add(carry)
floats = oh.Particles(domain, [[6e4, y] for y in np.linspace(5e3, 95e3, 25)])

simulation = oh.Simulation(model, dt=8.0)
simulation.every(drift, steps=10)
simulation.run(until=40000.0)

figure, places = dye.plot(), floats.positions()
if domain.rank == 0:
    figure.axes[0].plot(*places.T / 1000, "k.")
    figure.savefig("tracer_and_floats.png", bbox_inches="tight")
