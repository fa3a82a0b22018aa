import math

import numpy as np
import pytest
from scipy.special import eval_legendre

import oceanhalo as oh
from oceanhalo.comm.communicator import Communicator
from oceanhalo.spectral.binning import BinSums
from tests.support.checks import grid, noise, on
from tests.support.universes import box, universe


def by_numpy(shape, a, b, multipole=0):
    """From the whole complex transform."""
    axes = list(shape.axes.values())[::-1]
    lines = np.ix_(*(2 * np.pi * np.fft.fftfreq(axis.cells, axis.length / axis.cells) for axis in axes))
    k, unit = np.sqrt(sum(line**2 for line in lines)), 2 * np.pi / max(axis.length for axis in axes)
    power = (np.fft.fftn(a) * np.fft.fftn(b).conj()).real * math.prod(axis.length for axis in axes) / a.size**2
    power *= (2 * multipole + 1) * eval_legendre(multipole, lines[-1] / np.where(k > 0, k, 1))
    last = round(min(axis.cells // 2 * 2 * np.pi / axis.length for axis in axes) / unit)
    shells = [each for n in range(1, last + 1) if (each := np.rint(k / unit) == n).any()]
    return [[k[each].mean() for each in shells], [power[each].mean() for each in shells], [s.sum() for s in shells]]


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(
    ("cells", "multipole"), [on(2, (12,), 0), on(3, (9, 14), 0), on(4, (8, 10, 7), 2), on(2, (7, 10, 6), 4)]
)
def test_a_spectrum_is_numpys_with_the_same_bits_on_any_layout(job, cells, multipole):
    shape = grid(*cells, periodic="xyz")
    a, b = noise(shape.shape, 1), noise(shape.shape, 2)

    def spectra(domain):
        first, options = domain.field("a", a), {"multipole": multipole, "line_of_sight": "x"}
        second = domain.derived(lambda b: 2 * b, b=domain.field("b", b))
        return [oh.power_spectrum(first, **options), oh.power_spectrum(first, second, **options)]

    found, expected = spectra(job.domain(shape)), [by_numpy(shape, a, each, multipole) for each in (a, 2 * b)]
    np.testing.assert_allclose(found, expected, rtol=1e-11)
    if not job.backend.startswith("real"):  # cuFFT rounds otherwise than scipy
        np.testing.assert_equal(found, spectra(job.alone(shape)))


def test_sums_in_bins_are_exact():
    values = np.random.default_rng(0).normal(size=3000) * 10.0 ** np.linspace(-320, 300, 3000)
    values, bins, sums = (
        np.r_[values, -values[1000:], np.inf],
        np.r_[np.arange(3000) % 2, np.arange(2000) % 2, 3],
        BinSums(4),
    )
    sums.add(bins[:77], values[:77]), sums.add(bins[77:], values[77:])
    np.testing.assert_equal(
        sums.over_ranks(Communicator(), ""), [*(math.fsum(values[bins == n]) for n in range(3)), np.nan]
    )


@pytest.mark.parametrize("stagger", ["x", "yz", "xyz"])
def test_fields_are_compared_where_they_lie(stagger):
    domain = oh.Domain(box(12, 10, 8, spacing=1.0))
    wave = lambda x, y, z: np.sin(2 * np.pi * (2 * x / 12 - y / 10 + z / 8) + 1) + np.cos(2 * np.pi * 3 * y / 10)
    a, b = domain.field("a", wave), domain.field("b", wave, stagger=stagger)
    for pair in ((a, b), (b, a)):
        np.testing.assert_allclose(oh.power_spectrum(*pair).power, oh.power_spectrum(a).power, atol=1e-12)


def test_a_paint_on_a_default_field_matches_the_density_and_an_array_there_is_questioned(capsys, nothing_said_yet):
    model = universe(domain := oh.Domain(box(32)))
    model.start(0.1, seed=3), model.advance(1.0, 3)
    model.particles.paint(painted := domain.field("painted"))
    rho = model.density()
    cross, own, other = (oh.power_spectrum(*each).power[:8] for each in ((painted, rho), (rho,), (painted,)))
    assert (cross / np.sqrt(own * other)).min() > 0.995 and "warning" not in capsys.readouterr().err
    oh.power_spectrum(domain.field("delta", noise((32,) * 3)), rho)
    assert 'make it with stagger="xyz"' in capsys.readouterr().err
    np.testing.assert_allclose(oh.power_spectrum(rho, deconvolve=True), model.power_spectrum(), rtol=1e-13)


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("cells", "multipole"), [on(2, (8, 6), 0), on(3, (6, 8, 6), 2)])
@pytest.mark.slow
def test_the_gradient_of_a_spectrum_is_exact(job, cells, multipole):
    domain = job.domain(shape := grid(*cells, periodic="xyz"))
    a, b = domain.field("a", noise(shape.shape, 1)), domain.field("b", noise(shape.shape, 2), stagger="xy")

    def losses():
        twice, thrice = (domain.derived(lambda a, by: by * a, by=by) for by in (2.0, 3.0))
        found = (
            oh.power_spectrum(*each, multipole=multipole, deconvolve=True) for each in ((a, b), (b,), (twice, thrice))
        )
        return [(each.power, noise(each.power.shape, seed)) for seed, each in enumerate(found)]

    with oh.Tape(domain) as tape:
        pairs = losses()
    found = tape.gradient(pairs, wrt=[a, b])
    for seed, field in enumerate((a, b), 1):
        change, ends = noise(shape.shape, 7), []
        for sign in (1, -1, 0):  # the loss is quadratic, so any step will do
            field.set(noise(shape.shape, seed) + sign * change)
            ends.append(sum(power @ weights for power, weights in losses()))
        assert (job.comm.bcast(found[field].gather()) * change).sum() == pytest.approx(
            (ends[0] - ends[1]) / 2, rel=1e-11
        )


def test_the_multipoles_in_redshift_space_are_kaisers():
    """A field and its negative cancel the leading scatter."""
    model, real, multipoles = universe(oh.Domain(shape := box(64, spacing=20.0), dtype="float32")), 0, 0
    for sign in (1, -1):
        model.start(0.1, noise=sign * np.asarray(oh.noise(shape, seed=1)), fixed_amplitude=True), model.advance(1.0, 3)
        before, (_, power, modes) = model.particles.checksum(), model.power_spectrum()
        found = [[model.power_spectrum(redshift_space=axis, multipole=n).power for n in (0, 2)] for axis in "xyz"]
        real, multipoles = real + power, multipoles + np.mean(found, axis=0)
        assert model.particles.checksum() == before
    f, ratios = model.cosmology.growth_rate(1.0), np.average((multipoles / real)[:, :5], axis=1, weights=modes[:5])
    assert ratios == pytest.approx([1 + 2 * f / 3 + f * f / 5, 4 * f / 3 + 4 * f * f / 7], rel=0.05)


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        (lambda m: oh.power_spectrum(np.ones((4, 4))), r"domain\.field"),
        (lambda m: oh.power_spectrum(oh.Domain(grid(4)).field("a")), "periodic box"),
        (lambda m: oh.power_spectrum(m.domain.field("a", along="xy")), "lacks an axis"),
        (lambda m: oh.power_spectrum(m.domain.field("a"), m.density()), "different domains"),
        (lambda m: oh.power_spectrum(m.density(), multipole=1), "multipole cannot be"),
        (lambda m: oh.power_spectrum(m.density(), multipole=2, line_of_sight="r"), "line_of_sight cannot be"),
        (lambda m: m.power_spectrum(multipole=2), "needs a line of sight"),
        (lambda m: m.density(redshift_space=True), "redshift_space cannot be"),
    ],
)
def test_mistakes_are_named(mistake, phrase):
    (model := universe(oh.Domain(box(4)), mesh=2)).start(0.1, seed=1)
    with pytest.raises(oh.Error, match=phrase):
        mistake(model)
