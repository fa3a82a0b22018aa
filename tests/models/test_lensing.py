import numpy as np
import pytest
from scipy.integrate import quad

import oceanhalo as oh
from tests.support.universes import NUMBERS, box, universe


def kernel(cosmology, redshift):
    """The lensing kernel times the linear growth, as a function of distance; and the source's distance."""
    source = cosmology.comoving_distance(1 / (1 + redshift))

    def at(r):
        a = cosmology.scale_factor(r)
        return 1.5 * cosmology.omega_m / 2997.92458**2 * r * (1 - r / source) / a * cosmology.growth(a)

    return at, source


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_wave_across_the_sky_has_borns_convergence(job):
    axes = {"x": (64, 800.0), "y": (4, 800.0), "z": (24, 1500.0)}
    shape = oh.Grid(**{name: oh.Axis(n, bounds=(0, length), periodic=True) for name, (n, length) in axes.items()})
    model = oh.ParticleMesh(job.domain(shape), cosmology := oh.Cosmology(**NUMBERS, w0=-0.8), gradient="spectral")
    k = 2 * np.pi / 800
    model.start(0.2, delta=lambda x: 1e-3 * np.cos(k * (x + 6.25 - 400)))
    model.particles.move(1.0, x=6.25)  # off the nodes, where a paint has a kink
    cone = model.light_cone([0.3, 0.5], degrees=25.0, pixels=8, thickness=60.0, steps=2)
    assert model.a == 1 and cone.planes.shape == (21, 4, 64) and cone.angles[-1] == 25 / 2 - 25 / 16
    np.testing.assert_allclose(cosmology.comoving_distance(cone.scale_factors[:-1]), cone.distances[:-1])
    np.testing.assert_allclose(cone.planes[:, 0, 32], 1e-3 * cosmology.growth(cone.scale_factors), rtol=0.005)
    for redshift, found in zip((0.3, 0.5), cone.convergence, strict=True):
        weight, source = kernel(cosmology, redshift)
        exact = [1e-3 * quad(lambda r: weight(r) * np.cos(k * r * t), 0, source)[0] for t in np.radians(cone.angles)]  # noqa: B023
        np.testing.assert_allclose(found, np.tile(exact, (8, 1)), atol=0.005 * max(exact))


def test_the_seed_shifts_the_repeats_of_the_box_and_nothing_else():
    def seen(redshift, seed):
        (model := universe(oh.Domain(box(16, spacing=20.0)))).start(0.5, seed=2)
        return model.light_cone(redshift, degrees=20.0, pixels=32, thickness=160.0, steps=1, seed=seed)

    first, second = seen(0.6, 0), seen(0.6, 1)
    np.testing.assert_array_equal(first.planes, second.planes)
    assert first.convergence.shape == (32, 32)
    assert abs(np.corrcoef(first.convergence.ravel(), second.convergence.ravel())[0, 1]) < 0.5
    np.testing.assert_array_equal(seen(0.1, 0).convergence, seen(0.1, 1).convergence)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"redshift": 1e-18}, "from 0.0001"),
        ({"redshift": []}, "a list of them"),
        ({"redshift": 3.0}, "already at 0.5"),
        ({"degrees": 90.0}, "at most 30 degrees"),
        ({"pixels": 10**6}, "8192 pixels"),
        ({"thickness": 100.0}, "at most the box's 16"),
        ({"steps": 0}, "steps"),
    ],
)
def test_mistakes_are_named_and_change_nothing(options, phrase):
    (model := universe(oh.Domain(box(4)))).start(0.5, seed=1)
    with pytest.raises(oh.Error, match=phrase):
        model.light_cone(**{"redshift": 0.1, "degrees": 1.0} | options)
    assert (model.a, model.steps) == (0.5, 0)
