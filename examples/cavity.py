"""Flow in a square cavity whose lid slides, at a Reynolds number of 100, by Chorin's projection."""

import oceanhalo as oh
from oceanhalo import derivative, interpolate


def accelerate(u, v, dt, viscosity):
    """Each component's momentum moves by the flow and by friction. The pressure comes afterwards."""
    carried = interpolate(u, "y") * interpolate(v, "x")  # on the cells' corners
    of_u = interpolate(u, "x") ** 2 - viscosity * derivative(u, "x"), carried - viscosity * derivative(u, "y")
    of_v = carried - viscosity * derivative(v, "x"), interpolate(v, "y") ** 2 - viscosity * derivative(v, "y")
    return {"u": u - dt * oh.divergence(*of_u), "v": v - dt * oh.divergence(*of_v)}


def project(u, v, p, dt):
    return {"u": u - dt * derivative(p, "x"), "v": v - dt * derivative(p, "y")}


def speed(u, v):
    return oh.sqrt(interpolate(u, "x") ** 2 + interpolate(v, "y") ** 2)


side = oh.Axis(48, bounds=(0.0, 1.0))
domain = oh.Domain(oh.Grid(x=side, y=side))
u = domain.field("u", stagger="x", walls={"x": "no-flow", "y": (oh.Value(0.0), oh.Value(1.0))})
v = domain.field("v", stagger="y", walls={"x": oh.Value(0.0), "y": "no-flow"})
solver = oh.Elliptic(domain.field("p"))
pressure = solver.solving(lambda u, v, dt: oh.divergence(u, v) / dt, tolerance=1e-6)

model = oh.Model(domain, step=[accelerate, pressure, project], scalars={"viscosity": 1 / 100})
model.advance(dt=0.01, steps=1500)
domain.derived(speed).plot("cavity.png")
