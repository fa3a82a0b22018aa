"""Custom models with each stepper, whole steps and Diffusion."""

import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid, noise
from tests.support.taylor import assert_second_order, bits, weighted

LINE = grid(12)


def check(run, values, size=1e-4):
    """`run` gives a tape and a loss. With little memory, and a second time, the bits are the same."""
    tape, loss = run(None, **values)
    gradient = tape.gradient(loss, wrt=list(values))
    assert_second_order(lambda **given: weighted(run(None, **given)[1]), values, gradient, dict.fromkeys(values, size))
    tape, loss = run(1.5e4, **values)
    assert [bits(tape.gradient(loss, wrt=list(values))) for _ in range(2)] == [bits(gradient)] * 2


def growth(a, w, push, rate, time):
    return {"a": w[0] * a.at(x=-1) + w[1] * a * a.at(x=1) + push * np.cos(a + time) - rate * a}


def tracer(c, a, uptake):
    return {"c": uptake * a * c.at(x=1), "a": -0.1 * c}


@pytest.mark.parametrize("stepper", ["euler", "ab3", "rk3"])
@pytest.mark.slow
def test_each_stepper_through_its_start_a_change_of_step_and_added_tendencies(stepper):
    def run(memory, a, c, w, push, rate, uptake):
        domain = oh.Domain(LINE)
        a, c = domain.field("a", a), domain.field("c", c)
        model = oh.Model(domain, growth, stepper=stepper, scalars={"w": w, "push": 0.0, "rate": rate})
        with oh.Tape(domain, memory=memory) as tape:
            for dt, part in zip((0.02, 0.03, 0.2, 0.1), np.split(push, 4), strict=True):  # the third starts ab3 anew
                model.scalars["push"] = oh.per_step(part)
                model.advance(dt, len(part))
                if dt == 0.2:
                    model.add(tracer, uptake=uptake)
        return tape, [(a, noise(12, 5)), (c, noise(12, 6))]

    values = {"a": noise(12), "c": noise(12, 1), "w": np.array([0.4, -0.7]), "push": noise(20, 2)}
    check(run, values | {"rate": 0.3, "uptake": 0.6})


def drift(a, dt, push):
    return {"a": a + dt * push * a * a.at(x=-1)}


def relax(a, b, rate):
    return {"b": b + rate * np.sin(a - b)}


def whole(memory, a, b, push, rate):
    domain = oh.Domain(LINE)
    a, b = domain.field("a", a), domain.field("b", b)

    def mine(model, rate):
        domain.apply(relax, steps=2, rate=rate)
        if model.steps % 3 == 1:
            a.set(domain.derived(lambda a, b: a * np.cos(b)))

    model = oh.Model(domain, step=[drift, mine], scalars={"push": oh.per_step(push), "rate": rate})
    with oh.Tape(domain, memory=memory) as tape:
        model.advance(0.2, len(push))
    return tape, [(a, noise(12, 5)), (b, noise(12, 6))]


WHOLE = {"a": noise(12), "b": noise(12, 1), "push": noise(14, 2), "rate": 0.1}


def test_whole_steps_with_own_python(capsys, nothing_said_yet):
    check(whole, WHOLE)
    assert "the gradient of rate follows it only where it is passed on unchanged" in capsys.readouterr().err
    tape, loss = whole(None, **WHOLE)
    with pytest.raises(oh.Error, match="holds the lengths of a model's steps fixed"):
        tape.gradient(loss, wrt=["dt"])


@pytest.mark.parametrize(("stepper", "diffusivity"), [("rk3", 0.2), ("euler", 0.2 + 0.1 * noise((5, 6)))])
def test_diffusion(stepper, diffusivity):
    def run(memory, T, diffusivity):
        walls = {"x": (oh.Value(1.0), oh.Gradient(0.2))}
        model = oh.Diffusion(oh.Domain(grid(6, 5)), diffusivity=diffusivity, stepper=stepper, walls=walls)
        model.set(T=T)
        with oh.Tape(model.domain, memory=memory and 2 * memory) as tape:
            oh.Simulation(model, dt=0.11, progress=False).run(3.0)
        return tape, [(model.T, noise((5, 6), 5))]

    check(run, {"T": noise((5, 6), 1), "diffusivity": diffusivity})


def test_a_model_made_on_the_tape_leads_back_to_the_fields_that_it_was_made_from(capsys, nothing_said_yet):
    def run(memory, logarithm):
        domain = oh.Domain(LINE)
        domain.field("logarithm", logarithm)
        with oh.Tape(domain, memory=memory) as tape:
            model = oh.Diffusion(domain, diffusivity=domain.derived(lambda logarithm: np.exp(logarithm)))
            model.set(T=noise(12))
            model.advance(0.1, 9)
        return tape, [(model.T, noise(12, 5))]

    check(run, {"logarithm": noise(12, 1) - 1})
    tape, loss = run(None, noise(12))
    assert tape.gradient(loss, wrt=["diffusivity"])["diffusivity"].max() == 0
    assert "diffusivity was set while the tape was on" in capsys.readouterr().err


def test_diffusion_with_a_map_has_a_stable_step_after_a_scalar_is_added():
    model = oh.Diffusion(oh.Domain(LINE), diffusivity=np.full(12, 0.5))
    model.add(lambda T, rate: {"T": -rate * T}, rate=0.1)
    assert model.stable_step() == 0.9
