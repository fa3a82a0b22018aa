"""A Simulation inside a tape, and its gauges as records."""

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import noise, on
from tests.support.taylor import assert_second_order, bits, weighted

LINE, X = oh.Grid(x=oh.Axis(24, bounds=(0, 24))), np.arange(24) + 0.5
GAUGES = {"wall": (0.1,), "sea": (7.3,), "seam": (12.0,), "shore": (15.2,), "flooded": (17.1,), "hill": (23.0,)}
START = {"eta": 0.6 * np.exp(-((X - 11) ** 2) / 12) + 0.01 * noise(24), "bed": 0.07 * (X - 15) + 0.01 * noise(24, 1)}
START["manning"] = 0.03
WRT, UNTIL = list(START), 3.0


def beach(domain, *, eta, **options):
    model = oh.Inundation(domain, **options)
    model.set(eta=eta)
    return model


def recorded(domain, values=START, memory=None, **options):
    simulation = oh.Simulation(beach(domain, **values), progress=False, **options)
    records = [simulation.record("eta", GAUGES, every=0.11), simulation.record("u", [[9.7], [15.9]], every=0.5)]
    with oh.Tape(domain, memory=memory) as tape:
        simulation.run(1.0)
        simulation.run(UNTIL)
    return tape, [(each, noise(each.values.shape)) for each in records]


@pytest.mark.slow
def test_gauges_on_a_moving_shore_pass_the_taylor_test():
    tape, loss = recorded(oh.Domain(LINE), dt=0.07)
    dry = np.isnan(loss[0][0].values)
    assert dry[0, 4] and not dry[-1, 4] and dry[:, 5].all()
    np.testing.assert_allclose(loss[0][0].times, 0.11 * np.arange(28))
    gradient = tape.gradient(loss, wrt=WRT)

    def again(**values):
        return weighted(recorded(oh.Domain(LINE), values, dt=0.07)[1])

    assert_second_order(again, START, gradient, {"eta": 2e-6, "bed": 2e-6, "manning": 1e-5})


def test_the_steps_that_the_run_chose_are_held_fixed():
    model, steps = beach(oh.Domain(LINE), **START), []
    simulation = oh.Simulation(model, cfl_every=3, progress=False)
    simulation.every(lambda _: steps.append(model.time), steps=1)
    with oh.Tape(model.domain) as tape:
        simulation.run(UNTIL)
    lengths = np.diff(steps, prepend=0)
    assert len(set(lengths.round(6))) > 4

    def again(**values):
        model = beach(oh.Domain(LINE), **values)
        for dt in lengths:
            model.advance(dt, 1)
        return weighted([(model.h, noise(24))])

    gradient = tape.gradient([(model.h, noise(24))], wrt=WRT)
    assert_second_order(again, START, gradient, {"eta": 2e-6, "bed": 2e-6})


@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.slow
def test_output_changes_no_gradient_and_is_written_once(tmp_path, mean):
    def output(name):
        files = {"gauges": GAUGES, "gauge_every": 0.11, "checkpoint_every": 0.4}
        return oh.Output(tmp_path / f"{name}.h5", every=1.0, mean=mean, **files)

    plain = oh.Simulation(beach(oh.Domain(LINE), **START), output=output("plain"), progress=False)
    plain.run(1.0)
    plain.run(UNTIL)
    tape, loss = recorded(oh.Domain(LINE), memory=4e4, output=output("taped"))
    files = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    gradient = bits(tape.gradient(loss, wrt=WRT))
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == files
    with h5py.File(tmp_path / "plain.h5") as expected, h5py.File(tmp_path / "taped.h5") as got:
        np.testing.assert_array_equal(got["eta"], expected["eta"])
        np.testing.assert_array_equal(loss[0][0].values, expected["gauges/eta"])

    simulation = oh.Simulation(beach(domain := oh.Domain(LINE), **START), progress=False)
    records = [simulation.record("eta", GAUGES, every=0.11), simulation.record(domain["u"], [[9.7], [15.9]], every=0.5)]
    with oh.Tape(domain) as tape:
        for until in (1.0, 2.0, UNTIL):
            simulation.run(until)
    assert bits(tape.gradient([(each, noise(each.values.shape)) for each in records], wrt=WRT)) == gradient


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("ranks", [on(2, 2)])
@pytest.mark.slow
def test_records_and_their_gradients_are_alike_on_any_layout(job, ranks):
    (alone, expected), (split, loss) = recorded(job.alone(LINE)), recorded(job.domain(LINE), memory=6e4)
    np.testing.assert_array_equal(loss[0][0].values, expected[0][0].values)
    assert bits(split.gradient(loss, wrt=WRT)) == bits(alone.gradient(expected, wrt=WRT))


def heat(T, output=None, diffusivity=0.3):
    model = oh.Diffusion(oh.Domain(LINE), diffusivity=diffusivity, stepper="ab3")
    model.set(T=T)
    return oh.Simulation(model, dt=0.2, output=output, progress=False)


def test_a_resume_is_refused_on_a_tape_and_the_remedy_works(tmp_path):
    output = oh.Output(tmp_path / "heat.h5", every=1.0, resume=True)
    heat(noise(24), output).run(1.0)
    resumed, straight = heat(0.0, output), heat(noise(24))
    with pytest.raises(oh.Error, match=r"run\(until=1.0\) before the tape"), oh.Tape(resumed.model.domain):
        resumed.run(2.0)
    found = []
    for simulation in (resumed, straight):
        record = simulation.record("T", GAUGES, every=0.25)
        simulation.run(until=1.0)
        with oh.Tape(simulation.model.domain) as tape:
            simulation.run(2.0)
        found.append(bits(tape.gradient([(record, 1.0)], wrt=["diffusivity"])))
        assert record.times.tolist() == np.arange(simulation is resumed, 2.1, 0.25).tolist()
    assert found[0] == found[1]


def test_a_callback_that_changes_the_state_is_followed_and_called_once():
    def run(T, diffusivity):
        simulation, calls = heat(T, diffusivity=diffusivity), []
        model = simulation.model
        record = simulation.record(model.domain.derived(lambda T: T * T.at(x=1)), GAUGES, every=0.3)
        simulation.every(lambda _: calls.append(model.set(T=model.domain.derived(lambda T: T + T * T))), steps=4)
        with oh.Tape(model.domain, memory=2e4) as tape:
            simulation.run(2.5)
        return tape, [(record, noise(record.values.shape))], calls

    values = {"T": 0.3 * noise(24), "diffusivity": 0.3}
    tape, loss, calls = run(**values)
    gradient = tape.gradient(loss, wrt=list(values))
    assert len(calls) == 3
    assert_second_order(lambda **given: weighted(run(**given)[1]), values, gradient, dict.fromkeys(values, 1e-4))


@pytest.mark.slow
def test_points_record_a_derived_surface_between_calls_of_advance():
    def run(**values):
        model = beach(domain := oh.Domain(LINE), **values)
        level = domain.field("level")
        traces = oh.Points(domain, [[7.3], [16.1]]).record(level)
        with oh.Tape(domain) as tape:
            for _ in range(6):
                model.advance(0.07, 5)
                level.set(model.eta)
                domain.apply(traces)
        return tape, [(traces, noise((6, 2)))]

    tape, loss = run(**START)
    gradient = tape.gradient(loss, wrt=WRT)
    assert_second_order(lambda **given: weighted(run(**given)[1]), START, gradient, {"eta": 2e-6, "bed": 2e-6})


@pytest.mark.parametrize(
    ("field", "gauges", "every", "words"),
    [
        ("t", GAUGES, 1.0, "field to record"),
        ("T", {}, 1.0, "no gauges"),
        ("T", [[30.0]], 1.0, "Gauge number 0"),
        ("T", [[1.0, 2.0]], 1.0, "gauge"),
        ("T", GAUGES, 0.0, "every"),
    ],
)
def test_bad_records_are_refused(field, gauges, every, words):
    with pytest.raises(oh.Error, match=words):
        heat(0.0).record(field, gauges, every=every)
