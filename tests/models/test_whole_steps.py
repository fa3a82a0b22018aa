"""Model(step=...): stencils, and the user's own Python."""

import functools
import gc
import signal
import weakref

import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.domain.halo.passes import Pass
from tests.support import launch
from tests.support.checks import assert_same_bits, grid, layouts, noise


def kick(p, u, dt, push):
    return {"u": u - dt * oh.derivative(p, "x") + dt * push}


def drift(p, u, dt, time):
    return {"p": p - dt * oh.derivative(u, "x") + 0.01 * time * (p.at(y=1) - p)}


def with_wave(domain):
    domain.field("p", noise((10, 12)))
    domain.field("u", stagger="x", walls={"x": "no-flow"})
    domain.field("idle", 1.0)
    return domain


def small(**fields):
    domain = oh.Domain(grid(4), device="cpu")
    for name, value in (fields or {"q": 1.0}).items():
        domain.field(name, value)
    return domain


@pytest.mark.parametrize("layout", layouts("1x1", "3x1", "2x2"))
@pytest.mark.slow
def test_stencils_step_as_apply_does(job, layout):
    plain, times = with_wave(job.alone(grid(12, 10))), 0.125 * np.arange(11)
    plain.apply([kick, drift], steps=11, dt=0.125, time=oh.per_step(times), push=oh.per_step(times**2))
    domain = with_wave(job.domain(grid(12, 10), layout=layout))
    model = oh.Model(domain, step=[kick, drift], scalars={"push": lambda t: t * t})
    for steps in (1, 0, 7, 3):
        model.advance(0.125, steps)
    assert (model.time, model.steps, list(model.state)) == (1.375, 11, ["u", "p"])
    for name in model.state:
        assert_same_bits(domain[name], plain[name].gather())


def test_steps_of_stencils_are_fused(monkeypatch):
    domain = with_wave(oh.Domain(grid(12, 10), device="cpu", steps_per_exchange=4))
    model, passes, run = oh.Model(domain, step=[kick, drift], scalars={"push": 0.0}), [], Pass.run
    model.advance(0.1, 4)
    monkeypatch.setattr(Pass, "run", lambda self, addresses: passes.append(run(self, addresses)))
    model.advance(0.1, 12)
    assert len(passes) == 3 and model.describe().steps_per_exchange == 4


def test_one_function_is_a_step_and_a_field_named_dt_is_the_field():
    model = oh.Model(small(q=1.0, dt=5.0), step=lambda q, dt: {"q": q + dt})
    model.advance(0.5, 2)
    assert (model.domain["q"].max(), model.time, model.stable_step()) == (11, 1, 1)
    assert repr(model) == "<Model of q, whole steps, at time 1>"


def test_scalars_may_change_between_steps_and_for_each():
    model = oh.Model(small(), step=[lambda q, k: {"q": q * k}], scalars={"k": 2.0})
    model.advance(1.0, 2)
    model.scalars["k"] = oh.per_step([3, 5])
    model.advance(1.0, 2)
    assert model.domain["q"].max() == 60


def test_only_a_model_of_whole_steps_keeps_the_name_step():
    rates = oh.Model(small(), lambda q: {"q": q})
    rates.step = 0.5
    assert (rates.step, type(rates.stepper), rates.stepper) == (0.5, str, "ab3")
    with pytest.raises(oh.Error, match="new Model with step="):
        oh.Model(small(), step=grow).step = [grow]


def grow(q):
    return {"q": 2 * q}


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({}, "needs tendencies.*or whole steps"),
        ({"tendencies": grow, "step": grow}, "not both"),
        ({"tendencies": [grow, grow]}, "use step="),
        ({"tendencies": lambda q, dt: {"q": q * dt}}, "give it as step="),
        ({"step": grow, "stepper": "ab3"}, "Leave stepper='ab3' out"),
        ({"step": []}, r"A step is a function.*got \[\]"),
        ({"step": [grow, "q"]}, "got 'q'"),
        ({"step": [[grow]]}, "A step is a function"),
        ({"step": grow, "scalars": {"dt": 0.1}}, "dt is no scalar"),
        ({"step": lambda q, rate=1: {"q": q * rate}, "scalars": {"rat": 2}}, "'rat'. Did you mean 'rate'"),
        ({"step": grow, "scalars": {"q": 2}}, "both a field that evolves and a scalar"),
        ({"step": lambda q, t: {"q": t}}, "name it time"),
        ({"step": lambda q, model: {"q": q}}, "'model'.*a function that takes a field.*is a stencil"),
        ({"step": lambda q: q.interior.fill(0)}, "no .interior.*run as Python"),
        ({"step": lambda dx, dt: None}, "returned None.*run as Python"),
        ({"step": lambda Q: {"q": Q}}, "'Q', which is no field and no scalar.*choices are.* q"),
    ],
)
def test_a_wrong_step_is_refused(options, phrase):
    domain = small()
    with pytest.raises(oh.Error, match=phrase):
        oh.Model(domain, **options)
    assert domain["q"].max() == 1


def test_a_model_of_whole_steps_takes_no_tendencies():
    with pytest.raises(oh.Error, match="takes no tendencies"):
        oh.Model(small(), step=grow).add(grow)


def test_own_python_needs_its_fields_first():
    with pytest.raises(oh.Error, match="Make the fields"):
        oh.Model(oh.Domain(grid(4), device="cpu"), step=lambda dt: None)


def test_own_python_gets_what_it_names_and_the_clock_counts_whole_steps():
    seen = []

    def mine(model, domain, dt, time, k, words, unused=7):
        domain.apply(lambda q: {"q": q + 1}, steps=10)
        seen.append((model is it, model.time, model.steps, dt, time, k, words, unused))

    it = oh.Model(small(), step=[grow, mine, grow], scalars={"k": lambda t: -t, "words": [1, 2]})
    it.advance(0.5, 2)
    it.advance(0.25)
    assert seen == [(True, t, n, dt, t, -t, [1, 2], 7) for n, (t, dt) in enumerate([(0, 0.5), (0.5, 0.5), (1, 0.25)])]
    assert (it.steps, it.time, it.domain["q"].max()) == (3, 1.25, ((24 * 2 + 10) * 2 * 2 + 10) * 2)


def test_own_python_may_be_any_callable():
    domain = small()
    q = domain["q"]

    def add(amount, dt, /, field):
        field.interior += amount * dt

    class Adder:
        def __call__(self, *args, **options):
            add(100, 1, q)

        def method(self, dt, dx=1000):
            add(dx, dt, q)

    step = [functools.partial(add, 1, field=q), lambda dt, q=q: add(10, dt, q), Adder(), Adder().method]
    oh.Model(domain, step=[*step, domain.synchronize]).advance(2.0)
    assert q.max() == 1 + 2 + 20 + 100 + 2000


def test_a_subclass_steps_by_a_method_and_its_scalars_reach_the_next_step():
    class Counter(oh.Model):
        def __init__(self, domain):
            super().__init__(domain, step=[lambda q, k: {"q": q * k}, self.step], scalars={"k": 1})

        def step(self):
            self.scalars["k"] += 1

    (model := Counter(small())).advance(1.0, 5)
    assert model.domain["q"].max() == 120


def test_a_scalar_hides_a_coordinate_from_the_rule():
    oh.Model(domain := small(), step=lambda dx: domain["q"].set(dx), scalars={"dx": 3.0}).advance(1.0)
    assert domain["q"].max() == 3


@pytest.mark.parametrize("before", [[], [grow]])
def test_steps_go_through_the_apply_of_a_users_domain(before):
    class Capped(oh.Domain):
        def apply(self, stencils, /, *, steps=1, **keywords):
            super().apply(stencils, steps=steps, **keywords)
            super().apply(lambda q: {"q": oh.minimum(q, 20)})

    (domain := Capped(grid(4), device="cpu")).field("q", 1.0)
    model = oh.Model(domain, step=[*before, lambda: domain["q"].set(domain["q"].max() * 3)])
    model.advance(1.0, 4)
    assert (model.steps, domain["q"].max()) == (4, 20)


def test_a_stencil_that_reads_no_field_must_be_marked():
    def ramp(time):
        return {"q": time}

    (model := oh.Model(small(), step=oh.stencil(ramp))).advance(2.0, 3)
    assert model.domain["q"].max() == 4
    with pytest.raises(oh.Error, match=r"ramp takes no field.*@oh\.stencil"):
        oh.Model(small(), step=ramp).advance()
    with pytest.raises(oh.Error, match="which nothing would run"):
        oh.Model(small(), step=lambda: oh.stencil(grow)).advance()


@pytest.mark.parametrize("layout", layouts("1x1", "2x2"))
@pytest.mark.backends("cpu", "staged")
def test_own_python_between_stencils_has_the_same_bits_on_any_layout(job, layout):
    def run(domain):
        p = with_wave(domain)["p"]

        def recentre(dt):
            p.interior = job.device(job.host(p.interior) - dt * p.max())

        oh.Model(domain, step=[kick, recentre, drift], scalars={"push": 0.1}).advance(0.125, 5)
        return p

    plain = with_wave(job.alone(grid(12, 10)))
    for step in range(5):
        plain.apply(kick, dt=0.125, push=0.1)
        plain["p"].interior[...] -= 0.125 * plain["p"].max()
        plain.apply(drift, dt=0.125, time=0.125 * step)
    assert_same_bits(run(job.domain(grid(12, 10), layout=layout)), plain["p"].gather())


@pytest.mark.parametrize("before", [[], [grow]])
def test_an_exception_in_own_python_leaves_a_state_that_is_refused(before):
    def fails(domain, time):
        domain["r"].interior += 1
        if time == 2 and not mended:
            raise ZeroDivisionError

    model, mended = oh.Model(small(q=1.0, r=0.0), step=[*before, fails]), False
    with pytest.raises(ZeroDivisionError):
        model.advance(1.0, 5)
    assert (model.steps, model.time) == (2, 2)
    for go_on in (lambda: model.advance(1.0), lambda: oh.Simulation(model).run(2)):
        with pytest.raises(oh.Error, match="left q, r in the middle of a step"):
            go_on()
    mended = True
    model.set(q=1.0, r=2.0)
    model.advance(1.0, 3)
    assert (model.steps, model.domain["r"].max()) == (5, 5)


def test_ctrl_c_waits_for_the_end_of_a_step_of_own_python():
    def mine(domain, time):
        if time == 2:
            signal.raise_signal(signal.SIGINT)
        domain.apply(lambda q: {"q": q + 1}, steps=50)

    model, before = oh.Model(small(q=0.0), step=mine), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.advance(1.0, 9)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (model.steps, model.domain["q"].max()) == (3, 150)
    model.advance(1.0, 6)
    assert model.domain["q"].max() == 450


def test_a_dropped_model_is_freed_at_once():
    model = oh.Model(small(), step=lambda model: None)
    model.advance(1.0)
    gc.disable()
    try:
        alive, model = weakref.ref(model), None
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.slow
def test_each_rank_of_a_job_ends_if_own_python_fails_on_one():
    script = """
import oceanhalo as oh
domain = oh.Domain(oh.Grid(x=oh.Axis(16)))
domain.field("q")
oh.Model(domain, step=[lambda q: {"q": q.at(x=1)}, lambda time: 1 / (domain.rank * time - 3)]).advance(1.0, 9)
"""
    result = launch.run("-c", script, ranks=2)
    assert result.returncode != 0 and "rank 1: ZeroDivisionError" in result.stderr
