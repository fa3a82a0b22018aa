"""Cases with exact answers. The tests run them coarsely."""

import numpy as np
from scipy.optimize import brentq

import oceanhalo as oh

G = 9.81


def run(model, until, **options):
    oh.Simulation(model, progress=False, **options).run(until)


def dam_break_depth(x, time, left, right):
    """Stoker's solution, or with nothing on the right Ritter's, for a dam at 0."""
    speed, celerity = x / time, np.sqrt(G * left)
    fan = np.clip((2 * celerity - speed) / 3, 0, celerity) ** 2 / G
    if right == 0:
        return fan

    def mismatch(h):
        return 2 * (celerity - np.sqrt(G * h)) - (h - right) * np.sqrt(G * (h + right) / (2 * h * right))

    middle = brentq(mismatch, right, left, xtol=1e-16)
    shock = 2 * (celerity - np.sqrt(G * middle)) * middle / (middle - right)
    return np.where(speed > shock, right, np.maximum(fan, middle))


def dam_break(right, cells=400):
    """x, the depth and the exact depth after 6 s."""
    axis = oh.Axis(cells, bounds=(0.0, 10.0))
    model = oh.Inundation(oh.Domain(oh.Grid(x=axis)), bed=0.0)
    model.set(eta=lambda x: np.where(x < 5, 0.005, right))
    run(model, 6.0)
    return axis.centres, model.h.gather(), dam_break_depth(axis.centres - 5, 6.0, 0.005, right)


def relative_l1(values, exact):
    return abs(values - exact).sum() / abs(exact).sum()


def bowl(x, y):
    return 0.1 * (x**2 + y**2 - 1)


def _radial(x, y, phase):
    spread, frequency = 0.36 / 1.64, np.sqrt(0.8 * G)
    d = 1 - spread * np.cos(phase)
    surface = 0.1 * (np.sqrt(1 - spread**2) / d - 1 - (x**2 + y**2) * ((1 - spread**2) / d**2 - 1))
    outward = frequency * spread * np.sin(phase) / (2 * d)
    return surface, x * outward, y * outward


def _planar(x, y, phase):
    speed = 0.5 * np.sqrt(0.2 * G)
    return 0.05 * (2 * x * np.cos(phase) + 2 * y * np.sin(phase) - 0.5), -speed * np.sin(phase), speed * np.cos(phase)


BOWLS = {"radial": (_radial, 2 * np.pi / np.sqrt(0.8 * G)), "planar": (_planar, 2 * np.pi / np.sqrt(0.2 * G))}
FRACTIONS = (0.25, 0.5, 0.75, 1.0)


def thacker(name, cells, fractions=FRACTIONS):
    """The error in depth at each fraction of a period."""
    (exact, period), axis = BOWLS[name], oh.Axis(cells, bounds=(-2.0, 2.0))
    model = oh.Inundation(oh.Domain(oh.Grid(x=axis, y=axis)), bed=bowl)
    x, y = axis.centres, axis.centres[:, None]
    start = (np.broadcast_to(each, (cells, cells)) for each in exact(x, y, 0.0))
    model.set(**dict(zip(("eta", "u", "v"), start, strict=True)))
    errors = []
    for fraction in fractions:
        run(model, fraction * period)
        errors.append(relative_l1(model.h.gather(), np.maximum(exact(x, y, 2 * np.pi * fraction)[0] - bowl(x, y), 0)))
    return np.array(errors)


def lake(level=0.0, sphere=False, make_domain=oh.Domain):
    """The fastest current after 1,000 steps of a lake with a rough bed and islands."""
    x, y = oh.Axis(60, bounds=(150.0, 210.0)), oh.Axis(40, bounds=(20.0, 60.0))
    bed = level + np.random.default_rng(1).uniform(-40, 10, (40, 60))
    model = oh.Inundation(make_domain(oh.Grid(x=x, y=y, radius=oh.EARTH_RADIUS if sphere else None)), bed=bed)
    model.set(eta=level + 0.3)
    model.advance(model.stable_step(), 1000)
    return model.domain.derived(lambda u, v: oh.sqrt(u * u + v * v)).max()


def stommel(cells):
    """x, and the northward transport across the middle of a basin with its exact value, in the linear limit."""
    width, depth, beta, decay, wind = 1e6, 100.0, 2e-11, 2e-6, 1e-4
    axis = oh.Axis(cells, bounds=(0.0, width))
    model = oh.ShallowWater(
        oh.Domain(oh.Grid(x=axis, y=axis)),
        bed=-depth,
        beta=beta,
        linear_drag=decay * depth,
        wind_stress=(lambda y: -wind * np.cos(np.pi * y / width), 0.0),
    )
    run(model, 10 / decay)
    # The stream function is (1 - p exp(a x) - q exp(b x)) sin(k y), times Sverdrup's size.
    k, x = np.pi / width, axis.centres
    a, b = (-beta / (2 * decay) + sign * np.hypot(beta / (2 * decay), k) for sign in (1, -1))
    p = (1 - np.exp(b * width)) / (np.exp(a * width) - np.exp(b * width))
    size = wind / (1025.0 * decay * k)
    exact = -size * (p * a * np.exp(a * x) + (1 - p) * b * np.exp(b * x)) * np.sin(k * axis.faces[:, None])
    return x, depth * model.v.gather(), exact
