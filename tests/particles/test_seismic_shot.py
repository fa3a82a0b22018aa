import numpy as np
import pytest

from tests.test_gallery import run

pytestmark = [pytest.mark.slow, pytest.mark.backends("cpu", "staged", also_real="cuda-aware")]


def exact(distances, times, speed=2000.0):
    """The 2-D Green's function, 1 / (2 pi c sqrt(c²t² - r²)), convolved with the Ricker wavelet's rate of change."""
    angles = (np.arange(400) + 0.5) * 0.008
    traces = []
    for distance in distances:
        phase = np.pi * 12.0 * (times[:, None] - distance / speed * np.cosh(angles) - 0.1)
        rate = np.pi * 12.0 * phase * (4 * phase**2 - 6) * np.exp(-np.minimum(phase**2, 200))  # no slow underflow
        traces.append(rate.sum(axis=1) * 0.008 / (2 * np.pi * speed**2))
    return np.transpose(traces)


@pytest.mark.ranks(4)
def test_every_trace_is_the_exact_one_to_one_and_a_half_percent(job):
    it = run(job, "seismic_shot", layout="2x2")
    if job.rank == 0:
        (x, y), times = np.transpose(it.receivers), (1 + np.arange(it.steps)) * it.dt
        direct, ghost = (exact(np.hypot(x - 1003.7, y - depth), times) for depth in (302.9, -302.9))
        errors = np.linalg.norm(it.gather - (direct - ghost), axis=0) / np.linalg.norm(direct - ghost, axis=0)
        assert it.gather.shape == (1200, 100) and errors.max() < 0.015
