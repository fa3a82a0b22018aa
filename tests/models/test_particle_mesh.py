import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.cosmology.lpt import lattice_ids
from oceanhalo.grid.box import Box
from oceanhalo.spectral.colouring import colour
from oceanhalo.spectral.fft import FFT
from tests.support import outside
from tests.support.checks import grid, on
from tests.support.universes import apart, box, lattice, universe


def reference(name):
    """Theirs are numbered with z fastest."""
    return np.load(outside.data(f"nbody/{name}.npy")).reshape(32, 32, 32, 3).transpose(2, 1, 0, 3).reshape(-1, 3)


def from_reference_field(job, dtype, **options):
    model = universe(job.domain(box(32), dtype=dtype), **options)
    model.start(a=0.1, delta=np.load(outside.data("nbody/delta_lin_z0.npy")).T)
    return model


def distances(job, model, name):
    found = job.comm.bcast(model.positions())
    return np.linalg.norm(apart(found, reference(f"{name}_pos"), model.domain.grid), axis=1)


def power_ratio(model, name):
    path = outside.data("nbody/pk_measured.txt")
    table, found = np.genfromtxt(path, names=True, skip_header=1), model.power_spectrum(deconvolve=False)
    assert found.modes.tolist() == table["n_modes"].tolist()
    np.testing.assert_allclose(found.k, table["k_mean"], rtol=1e-6)
    return found.power / table[name]


@outside.needed
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("mesh", "dtype"), [on(2, 1, "float32"), on(3, 2, "float32"), on(1, 1, "float64")])
@pytest.mark.slow
def test_every_particle_follows_pmwds(job, mesh, dtype):
    model = from_reference_field(job, dtype, gradient="spectral", mesh=mesh)
    assert distances(job, model, "pmwd_2lpt").max() < 1e-4
    np.testing.assert_allclose(job.comm.bcast(model.momenta()), reference("pmwd_2lpt_mom"), atol=1e-5)
    model.advance(a=1.0, steps=10)
    assert distances(job, model, f"pmwd_mesh{32 * mesh}_10step").max() < 1e-4
    if mesh == 1:
        np.testing.assert_allclose(job.comm.bcast(model.momenta()), reference("pmwd_mesh32_10step_mom"), atol=1e-4)
        np.testing.assert_allclose(power_ratio(model, "pmwd_mesh32_10step"), 1, atol=1e-4)


@outside.needed
@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_the_default_gradient_follows_jaxpm(job):
    model = from_reference_field(job, "float32")
    model.advance(a=1.0, steps=10)
    assert np.sqrt(np.mean(distances(job, model, "jaxpm_mesh32_10step") ** 2)) < 0.005
    np.testing.assert_allclose(power_ratio(model, "jaxpm_mesh32_10step")[:8], 1, atol=2e-3)


@pytest.mark.parametrize(
    ("layout", "dtype", "gradient", "mesh"),
    [on(4, "2x2x1", "float32", "fd4", 1), on(2, "1x1x2", "float64", "spectral", 2)],
)
def test_a_seed_gives_the_same_bits_on_any_layout_and_in_any_calls(job, layout, dtype, gradient, mesh):
    shape = box(12, 10, 9, lower=-7.0)
    alone = universe(job.alone(shape, dtype=dtype), gradient=gradient, mesh=mesh)
    model = universe(job.domain(shape, dtype=dtype, layout=layout), gradient=gradient, mesh=mesh)
    alone.start(a=0.25, seed=7), model.start(a=0.5, seed=8), model.start(a=0.25, seed=7)
    alone.advance(a=1.0, steps=3)
    model.advance(a=0.5), model.power_spectrum(), model.advance(a=1.0, steps=2)
    assert model.density().sum() == pytest.approx(shape.cells * mesh**3, rel=1e-6)
    if job.backend.startswith("real"):  # cuFFT rounds otherwise than scipy
        assert abs(apart(job.comm.bcast(model.positions()), alone.positions(), shape)).max() < 1e-3
    else:
        assert model.particles.checksum() == alone.particles.checksum()


@pytest.mark.parametrize(("omega_m", "end", "gradient"), [(1.0, 0.2, "fd4"), (0.3, 1.0, "spectral")])
def test_a_plane_wave_follows_zeldovich(omega_m, end, gradient):
    shape, k = box(4, 256, 4, spacing=1.0), 2 * np.pi / 256
    model = universe(oh.Domain(shape), omega_m, gradient=gradient)
    model.start(a=0.1, delta=lambda y: 0.2 * np.cos(k * y))
    cosmology, start = model.cosmology, lattice(shape)
    wave = np.sin(k * start[:, 1:2]) * [0, -0.2 / k, 0]
    np.testing.assert_allclose(apart(model.positions(), start, shape), wave * cosmology.growth(0.1), atol=1e-7)
    model.advance(a=end, steps=5)
    moved, speed = wave * cosmology.growth(end), 100 * end * cosmology.hubble(end) * cosmology.growth_rate(end)
    for found, exact in ((apart(model.positions(), start, shape), moved), (model.velocities(), speed * moved)):
        assert (found * exact).sum() / (exact * exact).sum() == pytest.approx(1, abs=1e-3)
        assert (found - exact).std() < 0.01 * exact.std()


@pytest.mark.parametrize("order", [1, 2])
def test_two_crossed_waves_have_their_exact_second_order(order):
    shape, k = box(8, 16, 4), 2 * np.pi / np.array([32.0, 64.0])
    model = universe(oh.Domain(shape), 1.0, gradient="spectral")
    model.start(a=0.5, delta=lambda x, y: np.cos(k[0] * x) + np.cos(k[1] * y), order=order)
    phases = lattice(shape)[:, :2] * k
    second = -3 / 7 * k * np.sin(phases) * np.cos(phases[:, ::-1]) / (k @ k)
    expected = -0.5 * np.sin(phases) / k + 0.25 * second * (order == 2)
    np.testing.assert_allclose(apart(model.positions(), lattice(shape), shape)[:, :2], expected, atol=1e-9)


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu")
@pytest.mark.parametrize("mesh", [1, 2])
def test_a_uniform_lattice_has_flat_density_and_stays_put(job, mesh):
    model = universe(job.domain(box(6, 10, 7), layout="2x2x1"), mesh=mesh)
    model.start(a=0.1, delta=0.0)
    assert mesh == 2 or model.density().min() == model.density().max() == 1
    model.advance(a=1.0, steps=2)
    assert abs(apart(job.comm.bcast(model.positions()), lattice(model.domain.grid), model.domain.grid)).max() < 1e-12


def test_drawn_fields_have_the_spectrum_up_to_nyquist():
    model = universe(domain := oh.Domain(box(48, 40, 32)))
    transform, field = FFT(domain), domain.field("delta")
    lines = np.ix_(*transform._oh_core.lines)
    k = np.sqrt(sum(line**2 for line in lines)).ravel()[1:]
    for fixed, spread in ((True, 0), (False, 1)):
        field.set(oh.domain.noise.noise(domain.grid, seed=3))
        transform.forward(field)
        colour(transform._oh_core, model.cosmology.power, fixed)
        ratios = abs(transform.spectrum.ravel()[1:]) ** 2 * 4.0**3 / domain.grid.cells / model.cosmology.power(k)
        assert (ratios.mean(), ratios.std()) == pytest.approx((1, spread), abs=0.02 * spread + 1e-12)


def test_fixed_amplitude_particles_have_the_linear_power_at_low_k():
    model = universe(oh.Domain(box(64, spacing=8.0), dtype="float32"), gradient="spectral")
    model.start(a=0.01, seed=7, fixed_amplitude=True)
    whole = np.arange(-2, 3)
    k = np.sqrt(whole[:, None, None] ** 2 + whole[:, None] ** 2 + whole**2).ravel()
    expected = [model.cosmology.power(k[np.rint(k) == n] * 2 * np.pi / 512).mean() for n in (1, 2)]
    np.testing.assert_allclose(
        model.power_spectrum().power[:2] / model.cosmology.growth(0.01) ** 2, expected, rtol=0.01
    )


def test_ids_of_2048_cubed_do_not_wrap():
    assert lattice_ids(Box((2047, 2047, 2046), (2048,) * 3), (2048,) * 3).tolist() == [2**33 - 2, 2**33 - 1]


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        (lambda m: universe(oh.Domain(grid(4, 4, 4, periodic="xy"))), "periodic box, but the z axis has walls"),
        (lambda m: universe(oh.Domain(grid(4, 4, periodic="xy"))), "x, y and z"),
        (lambda m: universe(m.domain), "a Domain of its own"),
        (lambda m: universe(m.domain, sharpen="no"), "True or False"),
        (lambda m: universe(m.domain, mesh=3), "mesh cannot be"),
        (lambda m: universe(oh.Domain(box(20000))), "does not fit in memory"),
        (lambda m: universe(oh.Domain(box(4))).advance(1.0), r"model\.start"),
        (lambda m: m.start(0.1), "either delta"),
        (lambda m: m.start(0.1, delta=np.ones((4, 4))), r"delta needs an array.*\(4, 4, 4\)"),
        (lambda m: m.start(0.1, delta=np.nan), "NaN"),
        (lambda m: m.advance(0.05), "already at 0.1"),
        (lambda m: m.advance(1000.0), "scale factor"),
    ],
)
def test_mistakes_are_named_and_change_nothing(mistake, phrase):
    model = universe(oh.Domain(box(4)))
    model.start(0.1, seed=1)
    before = model.particles.checksum()
    with pytest.raises(oh.Error, match=phrase):
        mistake(model)
    assert (model.a, model.particles.checksum()) == (0.1, before)
