import itertools
import sys

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.comm import transports
from oceanhalo.devices.cpu import fourier
from oceanhalo.domain import gathering
from oceanhalo.spectral import fft as fft_module
from oceanhalo.spectral.decomposition import decompose
from oceanhalo.spectral.fft import FFT
from oceanhalo.spectral.transpose import Traffic, as_reals
from tests.support.checks import assert_same_bits, grid, layouts, noise, on


def check(job, shape, dtype="float64", decomposition="auto", **options):
    """Against NumPy, and against one rank bit for bit where the library is scipy."""
    values = noise(shape.shape).astype(dtype)
    domain, alone = job.domain(shape, dtype=dtype, **options), job.alone(shape, dtype=dtype)
    results, tolerance = [], 4 * np.finfo(dtype).eps
    for each in (domain, alone):
        transform, field = FFT(each, decomposition=decomposition), each.field("f", values)
        transform.forward(field)
        whole, block = transform.gather(), each._oh_core.context.device.read(transform.spectrum)
        field.set(0.0)
        transform.inverse("f")
        results.append((whole, block, transform.region, field.gather()))
    (whole, block, region, back), (one_whole, _, _, one_back) = results
    expected = np.fft.rfftn(values.astype(float))
    np.testing.assert_allclose(block, expected[region], rtol=0, atol=tolerance * abs(expected).max())
    if job.rank == 0:
        np.testing.assert_allclose(whole, expected, rtol=0, atol=tolerance * abs(expected).max())
        np.testing.assert_allclose(back, values, rtol=0, atol=tolerance)
        if not job.backend.startswith("real"):
            np.testing.assert_array_equal(whole, one_whole, strict=True)
            assert_same_bits(back, one_back)


@pytest.mark.parametrize(
    ("layout", "decomposition", "dtype"),
    [
        on(1, "1x1x1", "auto", "float32"),
        on(3, "1x1x3", "auto", "float64"),
        on(4, "1x1x4", "pencils", "float32"),
        on(4, "1x4x1", "auto", "float64"),
        on(2, "1x2x1", "slabs", "float32"),
        on(5, "5x1x1", "auto", "float64"),
        on(8, "2x2x2", "pencils", "float64"),
    ],
)
@pytest.mark.backends("cpu", "staged", also_real="cuda-aware")
@pytest.mark.slow
def test_the_forward_transform_is_numpys_on_every_layout(job, layout, decomposition, dtype):
    check(job, grid(12, 10, 9, periodic="xyz"), dtype, decomposition, layout=layout)


@pytest.mark.parametrize("layout", layouts("1x1", "1x3", "2x2"))
@pytest.mark.backends("cpu", "staged")
def test_two_dimensions_and_odd_sizes(job, layout):
    check(job, grid(13, 7, periodic="xy"), layout=layout)
    check(job, oh.Grid(x=oh.Axis(6, periodic=True), z=oh.Axis(9, periodic=True)), "float32", layout=layout)


@pytest.mark.parametrize(("cells", "layout"), [on(4, (4, 2, 3), "4x1x1"), on(3, (7,), "3")])
def test_ranks_may_have_no_block(job, cells, layout):
    check(job, grid(*cells, periodic="xyz"), "float64", "slabs", layout=layout)


@pytest.mark.ranks(4)
def test_messages_and_batches_are_split_at_their_limits(job):
    job.patch.setattr(transports, "MOST_ENTRIES", 37)
    for module in (fft_module, gathering):
        job.patch.setattr(module, "SLAB_ENTRIES", 37)
    job.patch.setattr(fourier, "_BATCH_BYTES", 100)
    if job.backend != "cpu":
        job.patch.setattr(f"oceanhalo.devices.gpu.{job.vendor}.fourier._BATCH_BYTES", 300)
    check(job, grid(12, 10, 9, periodic="xyz"), "float64", "pencils", layout="2x2x1", threads=2)


@pytest.mark.parametrize("layout", layouts("1x1x1", "3x1x1", "1x2x2"))
@pytest.mark.backends("cpu", "staged")
def test_poisson_gives_the_potential_of_a_wave(job, layout):
    domain = job.domain(grid(12, 10, 9, periodic="xyz"), layout=layout)
    k = 2 * np.pi * np.array([1 / 12, -2 / 7.0, 4 / 11.7])
    wave = lambda x, y, z: np.cos(k[0] * x + k[1] * y + k[2] * z)
    domain.field("rho", lambda x, y, z: 5 + wave(x, y, z)), domain.field("phi"), domain.field("wave", wave)
    transform = FFT(domain)
    transform.solve_poisson("rho", "phi")
    domain.field("wide", halo=2), domain.apply(lambda rho: {"rho": rho + 0 * rho.at(x=2)})  # its strides change
    transform.solve_poisson("rho", "rho")
    for name in ("phi", "rho"):
        assert domain.derived(lambda f, wave: abs(f + wave / (k @ k)), f=domain[name]).max() < 1e-14


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
def test_the_wavenumbers_belong_to_the_block(job):
    domain = job.domain(grid(12, 10, 9, periodic="xyz"), layout="1x2x2")
    transform, values = FFT(domain), noise(domain.grid.shape)
    lines = [np.fft.fftfreq(9, 1.3), np.fft.fftfreq(10, 0.7), np.fft.rfftfreq(12, 1.0)]
    whole = dict(zip("zyx", np.meshgrid(*(2 * np.pi * line for line in lines), indexing="ij"), strict=True))
    spectrum = transform.forward(domain.field("f", values))
    for name, part in transform.wavenumbers.items():
        np.testing.assert_allclose(np.broadcast_to(job.host(part), spectrum.shape), whole[name][transform.region])
    spectrum *= transform.wavenumbers["x"]
    transform.inverse("f")
    expected = np.fft.irfftn(np.fft.rfftn(values) * whole["x"])
    np.testing.assert_allclose(job.host(domain["f"].interior), expected[domain["f"].region], atol=1e-14)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("cells", [(12, 10, 8), (7, 6)])
@pytest.mark.backends("cpu", "staged")
def test_a_derivative_by_ik_is_numpys_though_its_spectrum_is_not_hermitian(job, cells):
    domain = job.domain(grid(*cells, periodic="xyz"))
    transform, values = FFT(domain), noise(domain.grid.shape)
    factor = 2j * np.pi * (np.fft.rfftfreq(cells[0], 1.0) + np.fft.fftfreq(cells[1], 0.7)[:, None])
    spectrum = transform.forward(field := domain.field("f", values))
    spectrum *= job.device(np.broadcast_to(factor, transform.shape)[transform.region].copy())
    transform.inverse(field)
    expected = np.fft.irfftn(np.fft.rfftn(values) * factor, values.shape, range(values.ndim))
    np.testing.assert_allclose(job.host(field.interior), expected[field.region], atol=1e-13)


@pytest.mark.ranks(2)
@pytest.mark.backends("staged")
@pytest.mark.standin_only
def test_a_missing_cufft_is_named(job):
    domain = job.domain(grid(8, 8, periodic="xy"))
    job.patch.setenv("STANDIN_FAULT", "no-cufft")
    job.patch.delattr("cupy.cuda.cufft", raising=False)  # an earlier test may have loaded it
    for module in ("cupy.cuda.cufft", "oceanhalo.devices.gpu.nvidia.fourier"):
        job.patch.delitem(sys.modules, module, raising=False)
    with pytest.raises(oh.Error, match="cannot load cuFFT"):
        FFT(domain)


@pytest.mark.parametrize("layout", [(2, 1, 1), (1, 2, 4), (16, 16, 16)])
def test_a_plan_for_2048_cubed_does_not_wrap(layout):
    plan, reals = decompose((2048,) * 3, layout, "auto"), 2048 * 2048 * 2050
    sides = [as_reals(stage) for stage in plan.stages]
    assert all(sum(box.size for box in side.boxes) == reals and min(box.size for box in side.boxes) for side in sides)
    for old, new in itertools.pairwise(sides):
        traffic = Traffic(1, old, new)
        assert sum(move.box.size for move in traffic.packing) == old.boxes[1].size
        assert traffic.received + traffic.packing[0].box.size == new.boxes[1].size
        pieces = [piece for route in traffic.routes for piece in transports._pieces(route.send)]
        assert sum(piece.stop - piece.start for piece in pieces) == traffic.sent
        assert all(piece.stop - piece.start < 2**31 for piece in pieces)
    assert layout != (2, 1, 1) or traffic.sent > 2**31


def test_what_cannot_be_transformed_is_refused():
    with pytest.raises(oh.Error, match="the y axis has walls"):
        FFT(oh.Domain(grid(4, 4, periodic="x")))
    with pytest.raises(oh.Error, match="stretched"):
        FFT(oh.Domain(oh.Grid(x=oh.Axis(faces=[0, 1, 3], periodic=True))))
    domain, other = (oh.Domain(grid(4, 4, periodic="xy")) for _ in range(2))
    with pytest.raises(oh.Error, match="its own domain"):
        FFT(domain).forward(other.field("f"))
    with pytest.raises(oh.Error, match="not constant"):
        FFT(domain).inverse(domain.field("f", constant=True))
    with pytest.raises(oh.Error, match="same stagger"):
        FFT(domain).solve_poisson("f", domain.field("u", stagger="x"))


@pytest.mark.parametrize("layout", layouts("1x1", "2x1"))
def test_a_spectrum_takes_assignment_and_once_used_up_gives_nan(job, layout):
    domain = job.domain(grid(6, 4, periodic="xy"), layout=layout)
    transform, field = FFT(domain), domain.field("f", 1.0)
    transform.forward(field)
    transform.spectrum += transform.spectrum
    transform.inverse(field)
    assert field.max() == pytest.approx(2)
    transform.inverse(field)
    assert domain.derived(lambda f: np.isnan(f)).min() == 1
