"""The gallery's cavity, against the centre lines at Re = 100 of U. Ghia, K. N. Ghia and C. T. Shin (1982), "High-Re
solutions for incompressible flow using the Navier-Stokes equations and a multigrid method", J. Comput. Phys. 48."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import oceanhalo as oh
from tests.test_gallery import run

U_BY_Y = {
    0.0547: -0.03717, 0.0625: -0.04192, 0.0703: -0.04775, 0.1016: -0.06434, 0.1719: -0.10150,
    0.2813: -0.15662, 0.4531: -0.21090, 0.5000: -0.20581, 0.6172: -0.13641, 0.7344: 0.00332,
    0.8516: 0.23151, 0.9531: 0.68717, 0.9609: 0.73722, 0.9688: 0.78871, 0.9766: 0.84123,
}  # fmt: skip
V_BY_X = {
    0.0625: 0.09233, 0.0703: 0.10091, 0.0781: 0.10890, 0.0938: 0.12317, 0.1563: 0.16077,
    0.2266: 0.17507, 0.2344: 0.17527, 0.5000: 0.05454, 0.8047: -0.24533, 0.8594: -0.22445,
    0.9063: -0.16914, 0.9453: -0.10313, 0.9531: -0.08864, 0.9609: -0.07391, 0.9688: -0.05906,
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.backends("cpu", also_real="cuda-aware")
@pytest.mark.ranks(2)
def test_the_cavity_has_the_published_centre_lines(job):
    it = run(job, "cavity")
    assert it.domain.derived(lambda u, v: abs(oh.divergence(u, v))).max() < 1e-5
    u, v, middle = it.u.gather(), it.v.gather(), it.side.cells // 2
    if job.rank == 0:
        for line, published in ((u[:, middle], U_BY_Y), (v[middle], V_BY_X)):
            found = CubicSpline(it.side.centres, line)(list(published))
            np.testing.assert_allclose(found, list(published.values()), rtol=0, atol=0.01)
