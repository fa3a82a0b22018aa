"""A small hydrostatic ocean, linear, with implicit mixing and an implicit free surface. An internal wave crosses it."""

import numpy as np

import oceanhalo as oh

DEPTH, N, G, DT = 200.0, 0.01, 9.81, 100.0  # a surface wave crosses 9 cells in a step


def mixed(value, dt, dz, dz_face, kappa=1e-3):  # nothing passes through the surface or the floor
    inside = (oh.index("z", faces=True) > 0) & (oh.index("z", faces=True) < 20)
    passing = oh.where(inside, dt * kappa / dz_face, 0)
    return oh.tridiagonal(-passing / dz, 1 + (passing + passing.at(z=1)) / dz, -passing.at(z=1) / dz, value, "z")


def momentum(u, v, b, dt, dz, dz_face):
    p = b * dz / 2 - oh.cumsum(b * dz, "z", reverse=True)  # the weight of the water above
    return {name: mixed(f - dt * oh.derivative(p, a), dt, dz, dz_face) for name, f, a in (("u", u, "x"), ("v", v, "y"))}


def surface(eta, u, v, dt, dz):  # ∇·(g H dt² ∇η) - η = this
    return dt * oh.total(oh.divergence(u, v, 0) * dz, "z") - eta


def correct(u, v, b, eta, dt, dz, dz_face):
    u, v = u - dt * G * oh.derivative(eta, "x"), v - dt * G * oh.derivative(eta, "y")
    thinning = oh.divergence(u, v, 0) * dz
    w = thinning / 2 - oh.cumsum(thinning, "z")
    return {"u": u, "v": v, "b": mixed(b - dt * N**2 * w, dt, dz, dz_face)}


side, levels = oh.Axis(40, bounds=(0, 20e3), periodic=True), oh.Axis(faces=-DEPTH * np.linspace(1, 0, 21) ** 1.3)
domain = oh.Domain(oh.Grid(x=side, y=side, z=levels), whole="z")
b = domain.field("b", lambda x, y, z: 1e-4 * np.sin(np.pi * z / DEPTH) * np.cos(np.pi * (x + y) / 10e3))  # buoyancy
domain.field("u", stagger="x"), domain.field("v", stagger="y")
solver = oh.Elliptic(domain.field("eta", along="xy"), coefficient=G * DEPTH * DT**2, shift=1.0)
model = oh.Model(domain, step=[momentum, solver.solving(surface), correct])
model.advance(dt=DT, steps=200)
b.plot("internal_wave.png", slice="y=0")
