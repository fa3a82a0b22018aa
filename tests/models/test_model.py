import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid, noise


def forced(stepper):
    """dy/dt = -y^2 + cos(t) + (2 + sin(t))^2, whose solution is 2 + sin(t)."""
    domain = oh.Domain(grid(3), device="cpu")
    domain.field("q", 2.0)
    rate = lambda q, time, push: {"q": -q * q + oh.cos(time) + push}
    return oh.Model(domain, rate, stepper=stepper, scalars={"push": lambda t: (2 + np.sin(t)) ** 2})


@pytest.mark.parametrize(("stepper", "order"), [("euler", 1), ("rk3", 3), ("ab3", 3)])
@pytest.mark.parametrize("pattern", [(1,), (0.6, 1.1, 1.3)])
def test_steppers_converge_at_their_order_with_even_and_uneven_steps(stepper, order, pattern):
    errors = []
    for count in (60, 120):
        model = forced(stepper)
        for step in range(count):
            model.advance(0.5 / count * pattern[step % len(pattern)])
        assert model.time == pytest.approx(0.5, abs=1e-14)
        errors.append(abs(model.domain["q"].max() - 2 - np.sin(0.5)))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("stepper", ["euler", "rk3", "ab3"])
def test_splitting_the_steps_among_calls_changes_no_bit(stepper):
    whole, parts = forced(stepper), forced(stepper)
    whole.advance(0.01, 37)
    for steps in (1, 0, 2, 19, 15):
        parts.advance(dt=0.01, steps=steps)
    assert (parts.time, parts.steps) == (whole.time, 37)
    assert [f.checksum() for f in parts.state.values()] == [f.checksum() for f in whole.state.values()]


def test_a_very_short_step_does_not_spoil_the_next():
    model = forced("ab3")
    for dt, steps in ((0.01, 20), (1e-15, 1), (0.01, 5)):
        model.advance(dt, steps)
    assert model.domain["q"].max() == pytest.approx(2 + np.sin(model.time), abs=1e-6)


def test_setting_a_field_forgets_the_old_tendencies():
    used, fresh = forced("ab3"), forced("ab3")
    used.domain["q"].set(np.nan)
    used.advance(0.01, 5)
    used.domain["q"].set(2.0)
    used.time = 0
    for model in (used, fresh):
        model.advance(0.01, 5)
    assert used.domain["q"].max() == fresh.domain["q"].max()


def test_the_clock_is_double_precision():
    model = oh.Diffusion(oh.Domain(grid(4), dtype="float32", device="cpu"), diffusivity=0.1)
    model.time = 2.0**25
    model.advance(0.5, 100)
    assert model.time == 2**25 + 50


def test_a_scalar_for_each_step_holds_through_its_stages():
    domain = oh.Domain(grid(3), device="cpu")
    domain.field("q")
    oh.Model(domain, lambda s: {"q": s}, stepper="rk3", scalars={"s": oh.per_step([1, 10, 100])}).advance(1.0, 3)
    assert domain["q"].max() == pytest.approx(111)


@pytest.mark.parametrize(
    ("call", "phrase"), [(lambda m: m.advance(-1.0), "positive"), (lambda m: m.set(Q=1), "choices are: q")]
)
def test_bad_calls_are_refused(call, phrase):
    with pytest.raises(oh.Error, match=phrase):
        call(forced("ab3"))


@pytest.mark.parametrize("cells", [(32,), (32, 24), (16, 12, 10)])
def test_diffusion_damps_a_mode_by_the_exact_factor(cells):
    model = oh.Diffusion(oh.Domain(grid(*cells), device="cpu"), diffusivity=0.3)
    axes = model.domain.grid.axes
    model.set(
        T=lambda **at: np.prod(np.broadcast_arrays(*(np.cos(np.pi * at[n] / axes[n].length) for n in at)), axis=0)
    )
    start, dt = model.T.gather(), model.stable_step()
    model.advance(dt, 50)
    rate = sum(0.3 * (2 * np.sin(np.pi / 2 / axis.cells) / axis.widths[0]) ** 2 for axis in axes.values())
    np.testing.assert_allclose(model.T.gather(), start * (1 - rate * dt) ** 50, atol=1e-14)


def test_diffusion_with_a_varying_diffusivity_converges_on_a_stretched_axis():
    errors = []
    for cells in (10, 20):
        axis = oh.Axis(faces=np.expm1(np.linspace(0, 1, cells + 1)) / np.expm1(1))
        domain = oh.Domain(oh.Grid(x=axis), device="cpu")
        model = oh.Diffusion(domain, diffusivity=lambda x: 1 + x, walls={"x": (oh.Value(0), oh.Value(1))})
        model.advance(model.stable_step(), int(3 / model.stable_step()))
        errors.append(abs(model.T.gather() - np.log2(1 + axis.centres)).max())
    assert np.log2(errors[0] / errors[1]) > 1.9


def test_the_stable_step_is_near_the_limit():
    for factor, grows in ((1, False), (1.2, True)):
        model = oh.Diffusion(oh.Domain(grid(32, 24), device="cpu"))
        model.set(T=noise((24, 32)))
        model.advance(factor * model.stable_step(), 200)
        assert (model.T.max() > 1) == grows


def decay(q, k):
    return {"q": -k * q}


@pytest.mark.parametrize(
    ("tendencies", "options", "phrase"),
    [
        (decay, {"scalars": {"k": lambda x: 1 + x}}, "function of x.*domain.field"),
        (decay, {"scalars": {"k": lambda: 1}}, "called with the time"),
        (decay, {"scalars": {"k": 1, "q": 3}}, "both a field that evolves and a scalar"),
        (decay, {"scalars": [1]}, "map names"),
        (decay, {}, "'k'.*model's scalars"),
        (decay, {"scalars": {"k": 1}, "stable_step": -1}, "stable_step must be positive"),
        (decay, {"scalars": {"k": 1}, "stable_step": lambda model: 1}, "no arguments"),
        (lambda t: {"q": t}, {}, "name it time"),
        (lambda q, dt: {"q": q - dt * q}, {}, "rates of change"),
    ],
)
def test_a_wrong_model_is_refused(tendencies, options, phrase):
    domain = oh.Domain(grid(3), device="cpu")
    domain.field("q", 2.0)
    with pytest.raises(oh.Error, match=phrase):
        oh.Model(domain, tendencies, **options).advance(0.1)
    assert domain["q"].max() == 2


def test_a_second_model_of_a_field_is_refused():
    with pytest.raises(oh.Error, match="Another model already steps q"):
        oh.Model(forced("ab3").domain, decay, scalars={"k": 1})


def test_added_tendencies_cannot_hide_the_models_own_names():
    sea = oh.ShallowWater(oh.Domain(grid(4, 4), device="cpu"), bed=-1.0)
    sea.domain.field("dye"), sea.domain.field("viscosity")
    with pytest.raises(oh.Error, match="already use u"):
        sea.add(lambda dye, u: {"dye": -u * dye}, u=0.5)
    with pytest.raises(oh.Error, match="viscosity is both"):
        sea.add(lambda viscosity: {"viscosity": -viscosity})
    assert not {"dye", "viscosity"} & set(sea.state) and "u" not in sea.scalars


def test_a_librarys_function_of_x_is_one_of_time():
    domain = oh.Domain(grid(3), device="cpu")
    domain.field("q", 1.0)
    oh.Model(domain, decay, scalars={"k": np.cos}).advance(0.01, 100)
    assert domain["q"].max() == pytest.approx(np.exp(-np.sin(1)), rel=1e-5)


@pytest.mark.parametrize("stepper", ["rk3", "ab3"])
def test_tendencies_of_a_list_of_fields_are_those_of_each(stepper):
    def model(tendencies, **scalars):
        domain = oh.Domain(grid(3), device="cpu")
        a, b, c = (domain.field(name, value) for name, value in zip("abc", (1.0, 0.0, 0.5), strict=True))
        given = {"pair": [a, b], "other": c}
        made = oh.Model(domain, tendencies, stepper=stepper, scalars={name: given[name] for name in scalars})
        made.add(lambda a: {"a": -0.1 * a})
        made.advance(0.01, 100)
        return made

    plain = model(lambda a, b, c: {"a": -b, "b": a, "c": -c})
    listed = model(lambda pair, other: {"pair": [-pair[1], pair[0]], "other": -other}, pair=1, other=1)
    assert {n: f.checksum() for n, f in listed.state.items()} == {n: f.checksum() for n, f in plain.state.items()}
    assert listed.domain["c"].max() == pytest.approx(0.5 / np.e, rel=1e-5)
    with pytest.raises(oh.Error, match=r"1 value.* for 'pair', which is 2 fields"):
        model(lambda pair: {"pair": [pair[0]]}, pair=1)
