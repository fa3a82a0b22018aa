import numpy as np
import pytest
import scipy.stats

import oceanhalo as oh
from oceanhalo.domain.noise import noise
from tests.support.checks import assert_same_bits, grid, layouts


@pytest.mark.parametrize("layout", layouts("1x1x1", "1x2x1", "3x1x1", "2x1x2"))
@pytest.mark.backends("cpu", "staged")
def test_a_seed_gives_the_same_noise_on_any_layout(job, layout):
    domain = job.domain(grid(11, 6, 5), layout=layout)
    for name, stagger in (("a", ""), ("b", "xz")):
        values = noise(domain.grid, seed=7, stagger=stagger)
        assert_same_bits(domain.field(name, values, stagger=stagger), np.asarray(values))


def test_noise_is_normal_and_white_and_no_value_comes_twice():
    seven, eight = (np.asarray(noise(grid(200, 150), seed=seed, mean=3.0, deviation=2.0)) for seed in (7, 8))
    assert len(np.unique([seven, eight])) == 2 * seven.size
    assert scipy.stats.kstest(seven.ravel(), "norm", (3, 2)).pvalue > 0.01
    for other in (seven, eight):
        shifts = np.fft.ifft2(np.fft.fft2(seven - 3) * np.fft.fft2(other - 3).conj()).real.ravel() / (4 * seven.size)
        assert abs(shifts[int(other is seven) :]).max() < 5.5 / seven.size**0.5


def test_noise_needs_a_whole_seed():
    with pytest.raises(oh.Error, match="seed must be a whole number"):
        noise(grid(4), seed=-1)
