"""A flood plain's roughness, calibrated to gauges. Their records are synthetic: this model's own, with noise added."""

import numpy as np
from report import Report
from scipy.optimize import minimize

import oceanhalo as oh

GRID = oh.Grid(x=oh.Axis(40, bounds=(0.0, 2000.0)), y=oh.Axis(28, bounds=(0.0, 1400.0)))
GAUGES = [[x, y] for x in range(200, 2000, 320) for y in range(250, 1400, 300)]
NOISE = 0.01  # metres


def plain(manning):
    edges = {"west": oh.Driven(lambda time: 2.3 + 1.5 * np.sin(np.pi * time / 2400) ** 2), "east": "open"}
    model = oh.Inundation(oh.Domain(GRID), bed=lambda x: 2 - x / 1000, manning=manning, edges=edges)
    model.set(h=0.3)
    return model


def record(model):
    simulation = oh.Simulation(model, dt=3.0, progress=False)
    gauges = simulation.record("eta", GAUGES, every=60.0)
    simulation.run(until=2400.0)
    return gauges


def patch(x, y):
    return np.exp(-((np.hypot(GRID.x.centres - x, GRID.y.centres[:, None] - y) / 290) ** 4))


def slopes(manning):
    return 5e4 * ((manning.at(x=1) - manning) ** 2 + (manning.at(y=1) - manning) ** 2)


truth = 0.04 + 0.04 * patch(650, 900) - 0.02 * patch(1300, 450)  # a wood and a bare field, among crops
observed = np.random.default_rng(0).normal(record(plain(truth)).values, NOISE)

model = plain(np.full(truth.shape, 0.04))  # an array, since a number would be calibrated as one number
penalty = model.domain.derived(slopes)
runs = [lambda: oh.Misfit(record(model), observed, weights=NOISE**-2), lambda: penalty]
objective = oh.Objective(model, runs, wrt=["manning"], scales={"manning": 0.01}, bounds={"manning": (0.015, 0.15)})
report = Report(objective, penalty, observed.size)
minimize(objective, objective.start, jac=True, bounds=objective.bounds, callback=report, options={"maxiter": 30})
if model.domain.rank == 0:
    report.show("roughness_map.png", "Manning's n", GRID, truth, {"gauges": GAUGES}, cmap="BrBG", vmin=0.0, vmax=0.08)
