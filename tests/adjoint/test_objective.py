"""A run as a function for scipy.optimize, and the Taylor test."""

import functools
import gc
import math
import tracemalloc

import numpy as np
import pytest
import scipy.optimize

import oceanhalo as oh
from oceanhalo.domain.program import Program
from oceanhalo.inversion.function import Evaluation

RANDOM = np.random.default_rng(3)
START, SEEN, WAVELET = RANDOM.random((6, 12)), RANDOM.random((5, 2)), RANDOM.random(5)
PLACES = [[2.3, 1.4], [8.6, 4.2]]


def square(make=oh.Domain, **options):
    return make(oh.Grid(x=oh.Axis(12, bounds=(0, 12), periodic=True), y=oh.Axis(6, bounds=(0, 6))), **options)


def spread(T, rate):
    return {"T": T + rate * (T.at(x=1) + T.at(x=-1) + T.at(y=1) + T.at(y=-1) - 4 * T) - 0.05 * T * T}


def squared(T):
    return T * T


def heated(**options):
    """A model with a source and a record in its step, and a run that compares the record with observations."""
    domain = square(**options)
    domain.field("T", START)
    source, traces = oh.Points(domain, [[5.5, 3.1]]).inject("T", WAVELET), oh.Points(domain, PLACES).record("T")
    model = oh.Model(domain, step=[spread, source, traces], scalars={"rate": 0.1})

    def run():
        model.advance(steps=5)
        return [oh.Misfit(traces, SEEN, weights=[1.0, 3.0]), (domain.derived(squared), 0.1)]

    return model, run, source, traces


def test_an_objective_is_the_plain_runs_loss_and_the_tapes_gradient():
    model, run, source, traces = heated()
    objective = oh.Objective(model, run, wrt=["T", "rate", source])
    assert np.array_equal(objective.start, np.r_[START.ravel(), 0.1, WAVELET])
    objective(objective.start * 1.1)
    loss, gradient = objective(objective.start)
    assert (model.steps, model.time, model.scalars, len(traces.values)) == (0, 0, {"rate": 0.1}, 0)
    with oh.Tape(model.domain) as tape:
        run()
    residual, heat = traces.values - SEEN, model.domain.derived(squared)
    assert loss == pytest.approx(0.5 * (residual**2 * [1, 3]).sum() + 0.1 * heat.sum(), rel=1e-14)
    found = tape.gradient([(traces, residual * [1, 3]), (heat, 0.1)], wrt=["T", "rate", source])
    assert np.array_equal(gradient, np.r_[found["T"].gather().ravel(), found["rate"], found[source]])


def test_a_model_in_mid_run_goes_on_as_if_nothing_had_happened():
    ends = []
    for interrupted in (False, True):
        model = oh.Diffusion(square(), diffusivity=0.1, stepper="ab3")
        model.set(T=START)
        model.advance(0.1, 3)
        if interrupted:
            run = lambda model=model: model.advance(0.2, 4) or model.domain.derived(squared)
            assert oh.taylor_test(model, run, wrt=["T", "diffusivity"])
            assert oh.taylor_test(model.domain, run, wrt="T")
        model.advance(0.1, 3)
        ends.append((model.T.checksum(), model.time, model.steps))
    assert ends[0] == ends[1]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_shots_recover_a_scalar_and_a_masked_field_within_bounds(dtype):
    domain = square(dtype=dtype)
    truth, mask = START.copy(), np.zeros((6, 12), bool)
    truth[2, 3:5], mask[2, 3:5] = (1.5, 3.0), True
    T, receivers = domain.field("T", truth), oh.Points(domain, [[x + 0.5, 2.5] for x in range(2, 7)])
    sources = [oh.Points(domain, [place]).inject("T", WAVELET) for place in PLACES]

    def shoot(source, rate):
        traces = receivers.record("T")
        domain.apply([spread, source, traces], steps=5, rate=rate)
        return traces

    def run(source, seen, rate=0.05):
        return oh.Misfit(shoot(source, rate), seen)

    runs = []
    for place, source in zip(PLACES, sources, strict=True):
        T.set(truth)
        seen = shoot(oh.Points(domain, [place]).inject("T", WAVELET), 0.12).values
        seen[1, 2] = math.nan
        runs.append(functools.partial(run, source, seen))
    T.set(START)
    for high, expected in [(None, 3.0), (2.9, 2.9)]:
        bounds = {"T": (0, high), "rate": (0.01, 0.2)}
        objective = oh.Objective(
            domain, runs, wrt=["T", "rate"], masks={"T": mask}, scales={"rate": 0.03}, bounds=bounds
        )
        result = scipy.optimize.minimize(objective, objective.start, jac=True, bounds=objective.bounds)
        found = objective.unpack(result.x)
        assert len(result.x) == 3 and found["T"][2, 4] == pytest.approx(expected, abs=1e-3)
        if high is None:
            assert found["rate"] == pytest.approx(0.12, abs=1e-4) and abs(found["T"] - truth).max() < 1e-3
    objective.set(result.x)
    assert np.array_equal(T.gather(), found["T"].astype(dtype))


def test_evaluations_trace_nothing_anew_and_take_no_more_memory(monkeypatch):
    domain = oh.Domain(oh.Grid(x=oh.Axis(128), y=oh.Axis(64)))
    domain.field("T", 1.0), domain.field("rate", 0.1, constant=True)
    objective = oh.Objective(
        domain, lambda: domain.apply(spread, steps=6) or domain.derived(squared), wrt=["T", "rate"]
    )
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(3):
            objective(objective.start)
        monkeypatch.setattr(Program, "__init__", None)
        before = tracemalloc.get_traced_memory()[0]
        for number in range(12):
            objective(objective.start * (1 - 0.01 * number))
        assert tracemalloc.get_traced_memory()[0] - before < 2 * 128 * 64 * 8
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.backends("cpu", "staged")
@pytest.mark.ranks(3)
@pytest.mark.slow
def test_ranks_and_memory_change_no_bit(job):
    from mpi4py import MPI

    results = []
    for options, memory in [({"make": job.domain}, 20_000), ({"comm": MPI.COMM_SELF}, None)]:
        model, run, source, _ = heated(**options)
        objective = oh.Objective(model, run, wrt=["T", "rate", source], memory=memory)
        result = scipy.optimize.minimize(
            objective, objective.start, jac=True, method="L-BFGS-B", options={"maxiter": 2}
        )
        results.append((result.x.tolist(), result.fun, repr(oh.taylor_test(model, run, wrt="T"))))
        if memory:
            with pytest.raises(oh.Error, match="ranks gave the run different inputs"):
                objective(objective.start + model.domain.rank)
    assert results[0] == results[1]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_taylor_test_passes_right_gradients_and_fails_wrong_ones(dtype, monkeypatch):
    model, run, source, _ = heated(dtype=dtype)
    wrt = ["T", "rate", source]
    test = oh.taylor_test(model, run, wrt=wrt)
    assert test and test.orders["T"] == pytest.approx(2, abs=0.05), test
    assert "T: passed at order" in str(test)
    right, off = Evaluation.gradients, 1.0001 if dtype == "float64" else 1.05
    monkeypatch.setattr(Evaluation, "gradients", lambda *args: {k: v * off for k, v in right(*args).items()})
    test = oh.taylor_test(model, run, wrt=wrt)
    assert not test and all(order < 1.7 for order in test.orders.values()), test
    assert "rate: FAILED" in str(test)


@pytest.mark.parametrize("slope", [2.0, 2.001])
def test_the_taylor_test_checks_an_adjoint_that_was_written_by_hand(slope):
    domain = square()
    T = domain.field("T", START)

    def forward():
        T.interior **= 2

    def adjoint(after, before):
        before["T"].interior = slope * T.interior * after["T"].interior

    step = oh.with_adjoint(forward, adjoint, reads=[T], writes=[T])
    test = oh.taylor_test(domain, lambda: domain.apply([spread, step], steps=2, rate=0.1) or T, wrt="T")
    assert test.orders["T"] == pytest.approx(2 if slope == 2 else 1, abs=0.05) and bool(test) == (slope == 2)


def test_a_solver_follows_its_coefficient_from_call_to_call():
    domain = square()
    p, k, source = domain.field("p"), domain.field("k", 1 + START, constant=True), domain.field("source", START)
    solver = oh.Elliptic(p, coefficient=k, shift=1.0)
    run = lambda: solver.solve(source, tolerance=1e-13) and oh.Misfit(p, START)
    run()
    first = p.checksum()
    p.set(0.0)
    assert (test := oh.taylor_test(domain, run, wrt="k")), test
    run()
    assert p.checksum() == first


def test_the_taylor_test_sees_a_step_that_the_tape_could_not():
    domain = square()
    T = domain.field("T", START)

    def run():
        domain.apply(spread, rate=0.1 * T.max())
        return domain.derived(squared)

    assert oh.taylor_test(domain, run, wrt="T").orders["T"] == pytest.approx(1, abs=0.05)


def test_the_taylor_test_of_linear_losses_odd_scales_weights_and_series():
    domain = square()
    T, idle = domain.field("T", 1e-9 * START), domain.field("idle")
    series = oh.per_step([1e7, 2e7, 3e7])

    def step(T, w, wind):
        return {"T": w[0] * T.at(x=1) + w[1] * T * (1e-7 * wind) ** 2}

    def run(w=(0.3, 0.7), wind=series):
        domain.apply(step, steps=3, w=w, wind=wind)
        return T, START

    test = oh.taylor_test(domain, run, wrt=["T", "w", "wind", idle])
    assert test.orders["T"] == math.inf and math.isnan(test.orders[idle]) and not test
    assert [test.orders["w"], test.orders["wind"]] == pytest.approx([2, 2], abs=0.1)


def coast(kind, **options):
    domain = oh.Domain(oh.Grid(x=oh.Axis(12, bounds=(0, 120)), y=oh.Axis(6, bounds=(0, 60))))
    model = kind(domain, bed=0.4 * np.arange(12) - 4.0 + 0.2 * START[::-1, ::-1], **options)
    model.set(eta=0.1 * START, u=lambda x, y: 0.05 * np.sin(x + y), v=lambda x, y: 0.05 * np.cos(x * y))
    return model, lambda: model.advance(0.3, 4) or oh.Misfit(model.eta, START)


def test_the_gradient_passes_through_what_shallow_water_does_to_its_start():
    model, run = coast(oh.ShallowWater, viscosity=2.0)
    assert (test := oh.taylor_test(model, run, wrt=["eta", "u", "bed", "viscosity"])), test


@pytest.mark.slow
def test_inundation_is_set_through_its_surface(monkeypatch):
    model, run = coast(oh.Inundation, manning=0.05)
    assert (test := oh.taylor_test(model, run, wrt=["eta", "bed", "manning"])), test
    objective = oh.Objective(model, run, wrt="eta")
    objective(objective.start)
    with monkeypatch.context() as patch:
        patch.setattr(Program, "__init__", None)  # so nothing can be traced anew
        objective(objective.start)
    objective.set(np.full(72, 0.25))
    assert np.allclose(model.eta.gather(), np.maximum(0.25, model.domain["bed"].gather()))


def test_a_simulation_and_its_gauges_are_put_back_too():
    model, _ = coast(oh.Inundation, manning=0.05)
    simulation = oh.Simulation(model, dt=0.3, progress=False)
    gauges = simulation.record("eta", [[23, 14], [71, 42]], every=0.25)
    run = lambda: simulation.run(until=1.0) and oh.Misfit(gauges, SEEN)
    assert (test := oh.taylor_test(model, run, wrt="h")), test
    assert len(gauges.values) == model.steps == 0


def test_mistakes_are_refused_and_leave_the_model_as_it_was():
    model, run, _, traces = heated()
    domain = model.domain

    def doubled(speed=0.1):
        domain.apply(lambda T, speed: {"T": speed * T}, speed=2 * speed)
        return domain["T"]

    for words, given, options in [
        ("Did you mean 'rate'|rate", run, {"wrt": "rat"}),
        ("twice", run, {"wrt": ["T", domain["T"]]}),
        ("no record", run, {"wrt": traces}),
        ("not yet called", None, {}),
        ("has a parameter T", lambda T: T, {}),
        ("another speed", doubled, {"wrt": "speed"}),
        ("no scalar that the tape used", lambda speed=1.0: run(), {"wrt": "speed"}),
        (r"with no \.sum", lambda: run() and domain["T"].sum(), {}),
        ("not its values", lambda: run() and oh.Misfit(traces.values, SEEN), {}),
        (r"shape \(4, 2\)", lambda: run() and oh.Misfit(traces, SEEN[1:]), {}),
        ("The loss is inf", lambda: domain.derived(lambda T: 1 / (T - T)), {}),
        ("not in wrt", run, {"scales": {"rate": 1}}),
        ("positive", run, {"scales": {"T": 0}}),
        ("low <= high", run, {"bounds": {"T": (1, 0)}}),
        (r"shape \(6, 12\)", run, {"masks": {"T": [True, False]}}),
    ]:
        with pytest.raises(oh.Error, match=words):
            objective = oh.Objective(model, given, **{"wrt": "T"} | options)
            objective(objective.start)
    assert np.array_equal(domain["T"].gather(), START) and model.steps == len(traces.values) == 0


def pond(kind, **options):
    model = kind(square(), bed=lambda x, y: y / 10 - 2, **options)
    model.set(eta=0.1 * START)
    return model


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        (oh.ShallowWater, "viscosity", {"viscosity": 0.1}),
        (oh.ShallowWater, "south_level", {"edges": {"south": oh.Driven(0.1)}}),
        (oh.Inundation, "manning", {"manning": 0.03}),
    ],
)
@pytest.mark.slow
def test_a_seas_number_has_a_gradient_at_zero_too(kind, name, options):
    model = pond(kind, **options)
    misfit = model.domain.derived(lambda eta, h=1.0: h * eta**2)
    objective = oh.Objective(model, lambda: (model.advance(0.05, 6), misfit)[1], wrt=[name])
    (loss, slope), near, far = objective([0.0]), objective([1e-6])[0], objective([2e-6])[0]
    assert slope[0] == pytest.approx((4 * near - far - 3 * loss) / 2e-6, rel=1e-5, abs=1e-9)


def test_a_derived_quantity_reads_inundations_surface_and_depth_by_name():
    model = pond(oh.Inundation, sea_level=0.03)
    assert model.domain.derived(lambda eta: eta).checksum() == model.eta.checksum()
    assert model.domain.derived(lambda h: h).checksum() == model.h.checksum()


def test_a_simulation_that_chooses_its_steps_warns_and_one_that_is_stopped_has_no_loss(
    tmp_path, capfd, nothing_said_yet
):
    model = pond(oh.ShallowWater)

    def run():
        oh.Simulation(model, output=oh.Output(tmp_path / "run.h5", every=0.5), walltime=1e-3).run(until=5.0)
        return model.eta

    with pytest.raises(oh.Error, match=r"stopped at time .* short of 5 s"):
        oh.Objective(model, run, wrt=["gravity"])([9.81])
    assert "Give it dt=" in capfd.readouterr().err and model.time == 0
