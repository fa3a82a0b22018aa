import shutil

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import launch
from tests.support.checks import layouts

BAY = oh.Grid(x=oh.Axis(12, bounds=(0, 1200), periodic=True), y=oh.Axis(faces=np.arange(20, 31) ** 2))


def rivers(name, domain):
    """Every kind of rate, two in one cell, and some at the seams and walls. tests/released has this after 20 s."""
    inflows = [
        oh.Inflow(x=600, y=625, rate=50),
        oh.Inflow(x=610, y=630, rate=oh.Series([0, 15, 60], [0, 70, 10])),
        oh.Inflow(x=1200, y=400, rate=lambda time: 3 * time),
        oh.Inflow(x=0, y=700, rate=20.0),
    ]
    return getattr(oh, name)(domain, bed=lambda y: (y - 850) / 50, inflows=inflows)


def run(name, path, until):
    model = rivers(name, oh.Domain(BAY, device="cpu"))
    oh.Simulation(model, dt=0.5, output=oh.Output(path, every=20, fields=["eta"], resume=True)).run(until)
    return model


@pytest.mark.parametrize("name", ["ShallowWater", "Inundation"])
def test_a_released_run_with_inflows_resumes(name, tmp_path, capsys):
    for path in (launch.ROOT / "tests/released/1/inflows").glob(f"{name}.*"):
        shutil.copy(path, tmp_path)
    resumed = run(name, tmp_path / f"{name}.h5", 40)
    assert "resuming from time 20 s" in capsys.readouterr().err
    assert resumed.volume() == pytest.approx(run(name, tmp_path / "new.h5", 40).volume(), abs=1e-6)
    if name == "ShallowWater":  # whose scheme is the released one, to the bit
        assert oh.first_difference(tmp_path / f"{name}.h5", tmp_path / "new.h5") is None


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("name", ["ShallowWater", "Inundation"])
@pytest.mark.parametrize("layout", layouts("2x2"))
@pytest.mark.slow
def test_inflows_bring_their_volume_with_the_same_bits_on_any_layout(job, layout, name):
    model, alone = rivers(name, job.domain(BAY, layout=layout)), rivers(name, job.alone(BAY))
    before = model.volume()
    alone.advance(0.5, 30)
    for steps in (1, 12, 17):
        model.advance(0.5, steps)
    assert model.eta.checksum() == alone.eta.checksum()
    assert model.volume() - before == pytest.approx(15 * (50 + 35 + 22.5 + 20), rel=1e-9)


def test_the_kernel_is_the_same_for_any_number_of_inflows():
    def source(count):
        inflows = [oh.Inflow(x=100 * n, y=500, rate=n) for n in range(count)]
        return oh.ShallowWater(oh.Domain(BAY, device="cpu"), bed=-5.0, inflows=inflows).describe().source

    assert source(0) != source(1) == source(12)


@pytest.mark.parametrize(
    ("rate", "phrase"),
    [
        (lambda time: 1 - time, "x = 50 is -0.5 m3/s at time 1.5. It must not be negative"),
        (lambda time: np.nan if time > 2 else 0, "forcing at time 2.5 must be a finite number, not nan"),
    ],
)
def test_a_bad_rate_is_refused_before_any_step(rate, phrase):
    model = oh.Inundation(oh.Domain(BAY, device="cpu"), bed=-5.0, inflows=[oh.Inflow(x=50, y=500, rate=rate)])
    with pytest.raises(oh.Error, match=phrase):
        model.advance(1.0, 5)
    assert (model.steps, model.eta.max()) == (0, 0)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
def test_an_inflow_on_one_ranks_land_is_refused_on_all(job):
    with pytest.raises(oh.Error, match="An inflow lies on land"):
        oh.ShallowWater(job.domain(BAY), bed=lambda y: (y - 850) / 50, inflows=[oh.Inflow(x=50, y=890, rate=1)])


def test_a_users_scalar_cannot_take_the_place_of_the_inflows_clock():
    model, plain = (rivers("ShallowWater", oh.Domain(BAY, device="cpu")) for _ in range(2))
    model.add(lambda eta, time: {"eta": 0 * time}, time=5.0)
    model.advance(0.5, 4), plain.advance(0.5, 4)
    assert model.eta.checksum() == plain.eta.checksum()
