"""A ShallowWater cell that runs dry is named as the first cause, however late the check comes."""

import re

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.ocean import drying
from tests.support.checks import layouts, noise

GRID = oh.Grid(x=oh.Axis(24, bounds=(0, 24e3)), y=oh.Axis(18, bounds=(0, 18e3)))
FIRST = r"x = 2500 \(index 2\), y = 13500 \(index 13\) the water has run dry"


def coves(domain=None, depth=0.6, **options):
    """A trough empties one cove, and soon after another that comes first in the arrays."""
    bed = np.full((18, 24), -40.0)
    bed[:, :3], bed[13, 2], bed[6, 2] = 5.0, -depth, -depth / 2
    model = oh.ShallowWater(domain or oh.Domain(GRID), bed=bed, **options)
    model.displace(lambda x, y: -4 * np.exp(-((x - 6e3) ** 2 + (y - 13e3) ** 2) / 3e3**2) * (x > 3e3))
    return model


def depths_unmarked(monkeypatch, steps, **options):
    """Of the two coves, after each step of the equations as they are with no marks."""
    with monkeypatch.context() as patch:
        for mark in ("marked_head", "marked_rise"):
            patch.setattr(drying, mark, lambda _, value: value)
        model, depths = coves(**options), []
        dt = model.stable_step()
        for _ in range(steps):
            oh.Model.advance(model, dt)
            depths.append(model.h.gather()[[13, 6], 2])
    return dt, np.array(depths)


@pytest.mark.parametrize(("stepper", "dtype"), [("ab3", "float64"), ("rk3", "float32")])
def test_the_first_cell_to_dry_is_named_with_its_time_and_the_remedy(stepper, dtype, monkeypatch):
    dt, depths = depths_unmarked(monkeypatch, 60, domain=oh.Domain(GRID, dtype=dtype), stepper=stepper)
    first, second = 1 + (depths <= 0).argmax(axis=0)
    assert 1 < first < second
    with pytest.raises(ArithmeticError, match=f"By step 96 .*{FIRST}.*Inundation") as caught:
        oh.Simulation(coves(oh.Domain(GRID, dtype=dtype), stepper=stepper)).run(1e4)
    assert float(re.search(r"about time (\S+)", str(caught.value))[1]) == pytest.approx(first * dt, abs=dt)


def test_a_cell_that_would_have_filled_again_is_not_missed(monkeypatch):
    dt, depths = depths_unmarked(monkeypatch, 100, depth=1.0)
    assert depths[:, 0].min() < 0 < depths[-1].min()
    with pytest.raises(oh.Error, match=FIRST):
        coves(depth=1.0).advance(dt, 100)


def test_every_way_of_stepping_names_it():
    def one_by_one(model):
        for _ in range(100):
            model.advance(5.0)

    def then(call):
        def act(model):
            while model.h.min() >= 0:
                model.advance(5.0)
            call(model)

        return act

    def with_dye(model):
        model.domain.field("dye")
        model.add(lambda dye, eta: {"dye": eta - dye})
        oh.Simulation(model).run(1e4)

    ways = [one_by_one, with_dye, lambda m: m.advance(5.0, 10**7), lambda m: oh.Simulation(m, dt=5.0).run(1e4)]
    ways += [then(lambda m: m.stable_step()), then(lambda m: m.set(u=0.0)), then(lambda m: m.displace(0.0))]
    for way in ways:
        with pytest.raises(oh.Error, match=FIRST):
            way(model := coves())
        assert model.steps < 500


def test_a_new_start_clears_it():
    model = coves()
    with pytest.raises(oh.Error, match="dry"):
        model.advance(5.0, 100)
    model.set(eta=0.0, u=0.0, v=0.0)
    model.advance(5.0, 100)
    assert model.energy() == 0


def test_a_cell_that_a_displacement_empties_becomes_land_with_a_warning(warnings):
    model = coves()
    assert not warnings()
    model.displace(-0.5)
    (line,) = warnings()
    assert "(index 2), y = 6500 (index 6)" in line and "land" in line and model.h.gather()[6, 2] == 0


@pytest.mark.parametrize("options", [{"cfl": 1.3}, {"cfl": 20.0}, {"dt": 60.0}])
def test_too_long_a_step_is_not_called_dry(options):
    model = oh.ShallowWater(oh.Domain(GRID), bed=-50.0)
    model.set(eta=0.01 * noise((18, 24)))
    with pytest.raises(oh.Error, match="over the stable limit") as caught:
        oh.Simulation(model, **options).run(1e5)
    assert "dry" not in str(caught.value)


def test_a_step_that_becomes_too_long_within_a_call_is_not_called_dry():
    grid = oh.Grid(x=oh.Axis(24, bounds=(0, 24e3), periodic=True), y=oh.Axis(4, bounds=(0, 4e3), periodic=True))
    model = oh.ShallowWater(oh.Domain(grid), bed=-10.0, wind_stress=(1.0, 0.0))
    model.set(eta=1e-6 * noise((4, 24)))
    model.advance(model.stable_step(), 20000)  # the current grows without end
    with pytest.raises(oh.Error, match="over the stable limit"):
        model.stable_step()


@pytest.mark.parametrize("layout", layouts("2x2"))
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_all_ranks_name_the_same_cell(job, layout):
    with pytest.raises(oh.Error, match=FIRST):
        oh.Simulation(coves(job.domain(GRID, layout=layout))).run(1e4)
