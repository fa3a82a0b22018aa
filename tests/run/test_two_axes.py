"""Fields with two axes in a run of three: as state, in output, means, gauges, checkpoints and pictures."""

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import oceanhalo as oh
from tests.support.checks import grid, noise
from tests.support.folders import shared_folder

GRID = grid(8, 6, 4)


def rates(T, eta, u, side):
    return {
        "T": 0.1 * eta + T.at(z=1) - T,
        "eta": -oh.derivative(u, "x"),
        "u": -oh.derivative(eta, "x"),
        "side": side.at(z=1) - side,
    }


def whole_step(T, eta, u, side, dt):
    old = {"T": T, "eta": eta, "u": u, "side": side}
    return {name: old[name] + dt * rate for name, rate in rates(T, eta, u, side).items()}


def model(domain, kind="ab3"):
    domain.field("T", noise((4, 6, 8)))
    domain.field("eta", noise((6, 8), 1), along="xy")
    domain.field("u", along="xy", stagger="x", walls={"x": "no-flow"})
    domain.field("side", noise((4, 6), 2), along="yz")
    return oh.Model(domain, step=whole_step) if kind == "step" else oh.Model(domain, rates, stepper=kind)


def run(model, path, until, **options):
    output = oh.Output(path, every=0.25, resume=True, **options)
    oh.Simulation(model, dt=0.0625, output=output, progress=False).run(until)
    return model


@pytest.mark.ranks(4)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize(("kind", "mean"), [("ab3", True), ("step", False)])
@pytest.mark.slow
def test_a_run_resumes_on_another_layout_with_one_ranks_bits(job, kind, mean):
    options = {"mean": mean, "gauges": {"a": (4.0, 2.1, 2.6)}}
    with shared_folder(job) as folder:
        if job.rank == 0:
            run(model(job.alone(GRID), kind), folder / "whole.h5", 0.5, **options)
        job.comm.Barrier()
        for layout, until in (("2x1x2", 0.25), ("1x2x2", 0.5)):
            run(model(job.domain(GRID, layout=layout), kind), folder / "broken.h5", until, **options)
        assert oh.first_difference(folder / "whole.h5", folder / "broken.h5") is None


def alone(kind="ab3"):
    return model(oh.Domain(GRID, device="cpu"), kind)


def test_the_history_has_the_fields_own_axes():
    assert [alone().state[f"{name}_tendency_2"].shape for name in ("u", "side")] == [(6, 9), (4, 6)]


def test_frames_and_means_have_the_fields_own_axes(tmp_path):
    plain, levels = alone(), []
    for _ in range(5):
        levels.append(plain.domain["eta"].gather())
        plain.advance(0.0625)
    run(alone(), tmp_path / "frames.h5", 0.25, stride=2)
    run(alone(), tmp_path / "means.h5", 0.25, mean=True)
    frames, means = xr.load_dataset(tmp_path / "frames.h5"), xr.load_dataset(tmp_path / "means.h5")
    assert (frames.u.dims, means.side.dims) == (("time", "y", "x_face"), ("time", "z", "y"))
    np.testing.assert_array_equal(frames.eta[1], levels[4][::2, ::2])
    np.testing.assert_allclose(means.eta[1], np.average(levels, 0, [1, 2, 2, 2, 1]), atol=1e-15)
    found = oh.inspect(tmp_path / "frames.h5")["fields"]["eta"]
    assert (found["dimensions"], found["max"]) == (["y", "x"], frames.eta.max())


@pytest.mark.parametrize("options", [{}, {"field": "side"}, {"field": "u", "slice": "y=1"}])
def test_they_are_drawn(tmp_path, options):
    run(alone(), tmp_path / "a.h5", 0.25)
    assert np.ptp(Image.open(oh.plot(tmp_path / "a.h5", **options))) > 0


def test_a_slice_along_an_axis_that_it_lacks_is_refused(tmp_path):
    run(alone(), tmp_path / "a.h5", 0.25)
    with pytest.raises(oh.Error, match="axes are x, y"):
        oh.plot(tmp_path / "a.h5", field="eta", slice="z=1")


def test_nan_is_placed_along_its_own_axes():
    broken = alone()
    broken.domain["side"].interior[2, 1] = np.nan
    with pytest.raises(oh.Error, match=r"side is not finite, first at y = 1.05 \(index 1\), z = 3.25 \(index 2\)\."):
        oh.Simulation(broken, dt=0.1).run(1)


@pytest.mark.parametrize("kind", ["rk3", "step"])
def test_a_total_of_columns_drives_a_field_with_two_axes_and_the_run_resumes(tmp_path, kind):
    def build(factor=1.0):
        domain = oh.Domain(GRID, device="cpu", whole="z")
        domain.field("T", noise((4, 6, 8))), domain.field("eta", along="xy")
        if kind == "step":
            return oh.Model(domain, step=lambda eta, T, dt: {"eta": eta + dt * oh.total(factor * T, "z")})
        return oh.Model(domain, lambda T: {"eta": oh.total(factor * T, "z")}, stepper=kind)

    run(build(), tmp_path / "a.h5", 0.25)
    with pytest.raises(oh.Error, match="part 1 of the step" if kind == "step" else "checksum of your stencils"):
        run(build(2.0), tmp_path / "a.h5", 0.5)
    resumed = run(build(), tmp_path / "a.h5", 0.5)
    assert list(oh.inspect(tmp_path / "a.h5")["fields"]) == ["eta"]
    np.testing.assert_allclose(resumed.domain["eta"].gather(), 0.5 * noise((4, 6, 8)).sum(axis=0), atol=1e-14)
