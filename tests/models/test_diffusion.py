"""The heat equation's own options. Its accuracy is tested with the steppers, in test_model.py."""

import math

import numpy as np

import oceanhalo as oh


def test_a_diffusivity_of_zero_everywhere_allows_any_step():
    model = oh.Diffusion(oh.Domain(oh.Grid(x=oh.Axis(8, bounds=(0, 8))), device="cpu"), diffusivity=np.zeros(8))
    model.set(T=lambda x: x)
    assert model.stable_step() == math.inf
    oh.Simulation(model, dt=5.0).run(until=5.0)
    assert model.time == 5 and (model.T.gather() == np.arange(8) + 0.5).all()
