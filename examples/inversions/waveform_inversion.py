"""Full-waveform inversion between two boreholes. The traces are synthetic: this scheme's own, with noise added."""

import functools

import numpy as np
from report import Report
from scipy.optimize import minimize

import oceanhalo as oh

GRID = oh.Grid(x=oh.Axis(110, bounds=(-150.0, 950.0)), y=oh.Axis(110, bounds=(-950.0, 150.0)))
SHOTS, RECEIVERS = [[20, y] for y in range(-720, 0, 160)], [[780, y] for y in range(-775, 0, 30)]
DT, STEPS, NOISE, X, Y = 2e-3, 352, 0.005, GRID.x.centres, GRID.y.centres[:, None]


def wave(p, old, speed, damping):
    curvature = sum(16 * (p.at(**{a: 1}) + p.at(**{a: -1})) - p.at(**{a: 2}) - p.at(**{a: -2}) - 30 * p for a in "xy")
    push = (speed * DT / oh.spacing("x")) ** 2 * curvature / 12
    return {"p": (2 * p - (1 - damping) * old + push) / (1 + damping), "old": p}


def variation(speed):  # total variation, rounded off at 5 m/s, prefers patches that are uniform
    return 0.1 * np.sqrt((speed.at(x=1) - speed) ** 2 + (speed.at(y=1) - speed) ** 2 + 5**2)


def record(source):
    phase = (np.pi * 14.0 * (np.arange(STEPS) * DT - 0.08)) ** 2  # a Ricker wavelet of 14 Hz
    domain["p"].set(0.0)
    domain["old"].set(0.0)
    traces = receivers.record("p")
    domain.apply([wave, source.inject("p", (1 - 2 * phase) * np.exp(-phase)), traces], steps=STEPS)
    return traces


def misfit(source, observed):
    return oh.Misfit(record(source), observed, weights=NOISE**-2)


truth = 2000 + 200.0 * (np.hypot(X - 300, Y + 270) < 110) - 200.0 * (np.hypot((X - 480) / 2, Y + 540) < 70)
beyond = np.maximum(abs(X - 400), abs(Y + 400)).clip(400) - 400  # how far into the absorbing rim
domain = oh.Domain(GRID)
domain.field("p")
domain.field("old")
domain.field("damping", 0.2 * (beyond / 150) ** 2, constant=True)
speed = domain.field("speed", truth, constant=True)
sources = [oh.Points(domain, [place]) for place in SHOTS]  # made once, since new points are planned for anew
receivers = oh.Points(domain, RECEIVERS)
observed = np.random.default_rng(0).normal([record(source).values for source in sources], NOISE)

speed.set(2000.0)
shots = [functools.partial(misfit, *each) for each in zip(sources, observed, strict=True)]
penalty = domain.derived(variation)
limits = {"masks": {"speed": beyond == 0}, "scales": {"speed": 100.0}, "bounds": {"speed": (1500.0, 2500.0)}}
objective = oh.Objective(domain, [*shots, lambda: penalty], wrt=["speed"], **limits)
report = Report(objective, penalty, observed.size)
minimize(objective, objective.start, jac=True, bounds=objective.bounds, callback=report, options={"maxiter": 100})
if domain.rank == 0:
    places, colours = {"receivers": RECEIVERS, "shots": SHOTS}, {"cmap": "RdBu", "vmin": 1750, "vmax": 2250}
    report.show("waveform_inversion.png", "speed (m/s)", GRID, truth, places, **colours)
