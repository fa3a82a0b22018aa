"""For a linear run the gradient is the transpose: <A v, w> = <v, A'w>, to round-off. Points are tested so too."""

import random

import numpy as np
import pytest

import oceanhalo as oh
from tests.support import random_cases
from tests.support.checks import grid, layouts, noise, on


def linear_stencil(seed, axes):
    def linear(a, b, c, k):
        choose, fields = random.Random(seed), {"a": a, "b": b, "c": c}

        def shifted(value):
            return choose.uniform(-0.5, 0.5) * value.at(**{name: choose.randint(-1, 1) for name in axes})

        fluxes = [shifted(k) * shifted(choose.choice([a, b, c])) + shifted(choose.choice([a, b, c])) for _ in range(3)]
        names = choose.sample(list(fields), choose.randint(1, 3))
        return {name: choose.choice([a, b, c]) + sum(map(shifted, fluxes)) for name in names}

    return linear


@pytest.mark.backends("cpu", also_real="staged")
@pytest.mark.parametrize("seed", [on((4, 6, 1, 3, 2)[seed % 5], seed) for seed in range(6)])
def test_the_dot_product_identity_holds_on_random_stencils_walls_and_layouts(job, seed):
    axes = ["x", "y", "z"][: (2, 3, 1)[seed % 3]]
    stencils, options = [linear_stencil(seed + n, axes) for n in (0, 50)], random_cases.field_options(seed, axes)
    for new_domain in random_cases.domains(job, random.Random(seed), axes, "float64", count=2):
        domain = new_domain(steps_per_exchange=None)
        start = random_cases.start(domain, options).values
        weights = {name: noise(domain[name].shape, n + 7) for n, name in enumerate("abc")}
        with oh.Tape(domain) as tape:
            domain.apply(stencils, steps=6)
        found = tape.gradient([(domain[name], weights[name]) for name in "abc"], wrt=list("abc"))
        ends = [domain[name].gather() for name in "abc"]
        for name in "abc":  # what the walls' values add
            domain[name].set(0.0)
        domain.apply(stencils, steps=6)
        parts = [(end, domain[name].gather(), found[name].gather()) for end, name in zip(ends, "abc", strict=True)]
        if job.rank == 0:
            forward = [(end - idle) * weights[name] for (end, idle, _), name in zip(parts, "abc", strict=True)]
            backward = sum((start[name] * back).sum() for (_, _, back), name in zip(parts, "abc", strict=True))
            assert abs(sum(map(np.sum, forward)) - backward) < 1e-14 * sum(abs(each).sum() for each in forward)


def wave(p, old, c):
    return {"p": 2 * p - old + c * (p.at(x=1) + p.at(x=-1) + p.at(y=1) + p.at(y=-1) - 4 * p), "old": p}


SHOTS, LINE = [[0.2, 0.1], [12.1, 6.3], [12.3, 6.5]], [[23.9, 12.5], [0.0, 3.0], [8.0, 6.3], [16.2, 4.2]]
STEPS = 22


def survey(domain, wavelet, speed=0.2, memory=None):
    """Two calls of apply, and a record that has rows from before the tape."""
    domain.field("p", stagger="x", walls={"x": "no-flow"}), domain.field("old", stagger="x", walls={"x": "no-flow"})
    domain.field("c", speed, stagger="x", constant=True)
    shots, traces = oh.Points(domain, SHOTS, order=4), oh.Points(domain, LINE).record("p")
    domain.apply([wave, traces], steps=2)
    source = shots.inject("p", wavelet)
    with oh.Tape(domain, memory=memory) as tape:
        domain.apply([wave, source, traces], steps=STEPS)
        domain.apply([traces, wave], steps=5)
    return tape, source, traces


@pytest.mark.backends("cpu", also_real="staged")
@pytest.mark.parametrize("layout", layouts("1x1", "3x2", "1x3"))
@pytest.mark.slow
def test_records_and_injected_values_are_each_others_transposes(job, layout):
    wavelet, weights = noise((STEPS, 3)), noise((STEPS + 7, 4), 1)
    tape, source, traces = survey(job.domain(grid(24, 18), layout=layout), wavelet, memory=50_000)
    values, found = traces.values, tape.gradient([(traces, weights)], wrt=[source, "c"])
    assert (found[source] * wavelet).sum() == pytest.approx((values * weights).sum(), rel=1e-12)
    np.testing.assert_array_equal(traces.values, values)
    tape, alone, traces = survey(job.alone(grid(24, 18)), wavelet)
    expected = tape.gradient((traces, weights), wrt=[alone, "c"])
    np.testing.assert_array_equal(found[source], expected[alone])
    assert found["c"].checksum() == expected["c"].checksum()


def test_the_gradient_of_a_record_with_respect_to_the_speed_is_its_difference_quotient():
    wavelet, weights, change = noise((STEPS, 3)), noise((STEPS + 7, 4), 1), noise((18, 25), 2)
    tape, _, traces = survey(oh.Domain(grid(24, 18)), wavelet)
    slope = (tape.gradient([(traces, weights)], wrt=["c"])["c"].gather() * change).sum()
    high, low = (survey(oh.Domain(grid(24, 18)), wavelet, 0.2 + h * change)[2].values for h in (1e-6, -1e-6))
    assert slope == pytest.approx(((high - low) * weights).sum() / 2e-6, rel=1e-7)


@pytest.mark.parametrize(
    ("values", "reduce"),
    [
        (2.0, np.sum),
        ([1.0, 2.0, 3.0], lambda rows: rows.sum(axis=0)),
        (oh.per_step(np.ones(STEPS)), lambda rows: rows.sum(axis=1)),
    ],
)
def test_the_gradient_of_injected_values_has_their_form(values, reduce):
    def gradient(given):
        tape, source, traces = survey(oh.Domain(grid(24, 18)), given)
        return tape.gradient(traces, wrt=[source])[source]

    np.testing.assert_allclose(gradient(values), reduce(gradient(np.ones((STEPS, 3)))), rtol=1e-13, strict=True)


def test_a_models_wavelet_has_a_gradient_in_the_rows_that_the_tape_used():
    domain = oh.Domain(grid(6, 5))
    T, source = domain.field("T"), oh.Points(domain, [[2.2, 1.3]]).inject("T", np.ones(9))
    model = oh.Model(domain, step=[source, lambda T: {"T": 2 * T}])
    model.advance(steps=2)
    with oh.Tape(domain) as tape:
        model.advance(steps=1), model.advance(steps=3)
    np.testing.assert_allclose(tape.gradient(T, wrt=[source])[source], [0, 0, 16, 8, 4, 2, 0, 0, 0], rtol=1e-15)
    assert not tape.gradient(domain.field("other"), wrt=[source])[source].any()


def test_bad_weights_and_records_are_refused():
    tape, source, traces = survey(domain := oh.Domain(grid(24, 18)), 1.0)
    for loss, wrt, words in [
        ((traces, np.ones((STEPS, 4))), ["c"], r"shape \(22, 4\)\. Give one number, or the \(29, 4\)"),
        ((traces, np.nan), ["c"], "NaN"),
        (oh.Points(domain, LINE).record("p"), ["c"], "took no values while the tape was on"),
        (source, ["c"], "list of pairs"),
        (traces, [traces], "no source that the tape injected"),
    ]:
        with pytest.raises(oh.Error, match=words):
            tape.gradient(loss, wrt=wrt)
