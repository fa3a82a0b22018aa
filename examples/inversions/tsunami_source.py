"""A tsunami's source, recovered from six buoys. Their records are synthetic: this model's own, with noise added."""

import numpy as np
from report import Report
from scipy.optimize import minimize

import oceanhalo as oh

GRID = oh.Grid(x=oh.Axis(100, bounds=(0.0, 500e3)), y=oh.Axis(90, bounds=(0.0, 450e3)))
BUOYS = 1e3 * np.array([[70, 120], [60, 290], [180, 410], [400, 370], [420, 190], [290, 40]])
NOISE = 0.02  # metres


def ocean():
    return oh.ShallowWater(oh.Domain(GRID), bed=lambda x: -2500 + 1500 * np.tanh((x - 330e3) / 60e3), edges="open")


def record(model):
    simulation = oh.Simulation(model, dt=6.0, progress=False)
    buoys = simulation.record("eta", BUOYS, every=30.0)
    simulation.run(until=2400.0)
    return buoys


real, model = ocean(), ocean()
real.displace(oh.Okada(x=220e3, y=225e3, depth=20e3, strike=340, dip=15, rake=90, length=150e3, width=70e3, slip=5))
truth = real.eta.gather()  # on rank 0
observed = np.random.default_rng(0).normal(record(real).values, NOISE)

penalty = model.domain.derived(lambda eta: 4 * ((eta.at(x=1) - eta) ** 2 + (eta.at(y=1) - eta) ** 2))  # on slopes
runs = [lambda: oh.Misfit(record(model), observed, weights=NOISE**-2), lambda: penalty]  # both from the same start
near = np.hypot(GRID.x.centres - 250e3, GRID.y.centres[:, None] - 230e3) < 130e3
objective = oh.Objective(model, runs, wrt=["eta"], masks={"eta": near})
report = Report(objective, penalty, observed.size)
minimize(objective, objective.start, jac=True, method="L-BFGS-B", callback=report, options={"maxiter": 40})
if model.domain.rank == 0:
    report.show("tsunami_source.png", "uplift (m)", GRID, truth, {"buoys": BUOYS}, cmap="RdBu_r", vmin=-1.8, vmax=1.8)
