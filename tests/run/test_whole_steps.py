"""A Simulation of whole steps: its dt, its output, and resuming it."""

import os
import signal

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.support import launch
from tests.support.checks import grid, noise
from tests.support.folders import shared_folder


def smooth(q, dt):
    return {"q": q + dt * (q.at(x=1) + q.at(x=-1) + q.at(y=1) + q.at(y=-1) - 4 * q)}


def count(q):
    return {"q": q + 1}


def model_of(step, **options):
    domain = oh.Domain(grid(4, 3), device="cpu")
    domain.field("q")
    return oh.Model(domain, step=step, **options)


def run(model, path, until, every=1.0, dt=None):
    output = oh.Output(path, every=every, checkpoint_every=1.0, resume=True)
    return oh.Simulation(model, dt=dt, output=output, progress=False).run(until)


@pytest.mark.parametrize(("options", "dt", "steps"), [({}, None, 6), ({"stable_step": 0.5}, None, 12), ({}, 0.1, 60)])
def test_a_step_without_dt_has_the_length_given_or_else_one(tmp_path, options, dt, steps):
    assert run(model := model_of(count, **options), tmp_path / "a.h5", 6, every=3, dt=dt)
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["q"][:, 0, 0].tolist() == file["step"][:].tolist() == [0, steps / 2, steps]
    assert model.time == 6


@pytest.mark.parametrize(("every", "until", "time"), [(2.5, 5, "2.5"), (2, 4.5, "4.5")])
def test_a_step_without_dt_is_never_shortened(tmp_path, every, until, time):
    with pytest.raises(oh.Error, match=f"cannot be shortened to land on time {time}"):
        run(model := model_of(count), tmp_path / "a.h5", until, every)
    assert model.steps == 0 and not list(tmp_path.iterdir())


def test_a_step_without_dt_takes_no_cfl_and_no_length_that_misses_the_end():
    with pytest.raises(oh.Error, match="Leave cfl out"):
        oh.Simulation(model_of(count), cfl=0.5).run(4)
    model = model_of(count, stable_step=lambda: 1.0 if model.steps < 2 else 0.75)
    with pytest.raises(oh.Error, match="cannot be shortened"):
        oh.Simulation(model, cfl_every=2, progress=False).run(4)
    assert (model.time, model.domain["q"].max()) == (3.5, 4)


def test_a_step_with_dt_needs_one_and_lands_on_the_times_of_output(tmp_path):
    model = model_of(lambda q, dt: {"q": q + dt})
    with pytest.raises(oh.Error, match="knows no stable step"):
        oh.Simulation(model).run(1)
    run(model, tmp_path / "a.h5", 2, dt=0.375)
    assert (model.steps, model.domain["q"].max()) == (6, 2)


def test_nan_from_own_python_stops_the_run_and_the_checkpoint_stays(tmp_path):
    def spoil(domain, time):
        domain["q"].interior[1, 2] += np.nan if time == 2 and broken else 1

    broken = True
    with pytest.raises(oh.Error, match=r"step 3 .* q is not finite, first at x = 2\.5 \(index 2\)"):
        run(model_of(spoil), tmp_path / "a.h5", 5)
    broken = False
    assert run(model := model_of(spoil), tmp_path / "a.h5", 5) and model.domain["q"].max() == 5


def test_half_a_step_is_never_checkpointed(tmp_path):
    def fail(time):
        if time == 3 and broken:
            raise ZeroDivisionError

    broken, output = True, oh.Output(tmp_path / "a.h5", every=1, checkpoint_every=2, resume=True)
    simulation = oh.Simulation(model_of([count, fail]), output=output)
    with pytest.raises(ZeroDivisionError):
        simulation.run(5)
    broken = False
    with pytest.raises(oh.Error, match="in the middle of a step"):
        simulation.run(5)
    assert run(model := model_of([count, fail]), tmp_path / "a.h5", 5) and model.domain["q"].max() == 5


def stirred(domain, path, mean):
    """Own Python that sets a field, a constant and a scalar, under a step that adapts."""
    q, memory = domain.field("q", noise((10, 12))), domain.field("memory")
    level = domain.field("level", 0.0, constant=True)

    def stir(model, dt, time):
        memory.set(domain.derived(lambda memory, q, level: 0.5 * memory + q + level))
        level.set(np.sin(time) * q.max())
        model.scalars["gain"] += dt

    def force(q, memory, dt, gain):
        return {"q": q + 0.01 * dt * gain * memory}

    options = {"scalars": {"gain": 1.0}, "stable_step": lambda: 0.2 / (1 + q.max())}
    output = oh.Output(path, every=0.9, checkpoint_every=1.0, resume=True, mean=mean, gauges={"a": (6.0, 3.5)})
    return oh.Simulation(oh.Model(domain, step=[smooth, stir, force], **options), cfl_every=7, output=output)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.slow
def test_a_run_of_own_python_resumes_on_another_layout_with_the_same_bits(job):
    mean = job.backend == "cpu"
    with shared_folder(job) as folder:
        stirred(job.domain(grid(12, 10), layout="2x1"), folder / "whole.h5", mean).run(2.7)
        stopped = stirred(job.domain(grid(12, 10), layout="1x2"), folder / "broken.h5", mean)
        stopped.every(lambda _: job.rank == 1 and os.kill(os.getpid(), signal.SIGUSR1), steps=10)
        assert not stopped.run(2.7) and stopped.model.steps == 10
        assert stirred(job.domain(grid(12, 10), layout="2x1"), folder / "broken.h5", mean).run(2.7)
        assert oh.first_difference(folder / "whole.h5", folder / "broken.h5") is None
        assert list(oh.inspect(folder / "whole.h5")["fields"]) == ["memory", "q"]


def test_scalars_that_own_python_changes_come_back_as_they_were(tmp_path):
    def tally(model):
        scalars = model.scalars
        scalars["bins"][scalars["turn"] % 3] += 1
        scalars["turn"] += 1

    for until in (2, 5):
        model = model_of(tally, scalars={"turn": 0, "bins": np.zeros(3, int), "words": ["a", "b"]})
        run(model, tmp_path / "a.h5", until)
    assert (model.scalars["turn"], model.scalars["bins"].tolist()) == (5, [2, 2, 1])


def doubled(q):
    return {"q": 2 * q}


def by_hand(domain):
    domain.apply(count)


def by_hand_with_words(domain):
    """Words change nothing."""
    domain.apply(count)  # nor do comments


@pytest.mark.parametrize(
    ("edited", "phrase"),
    [
        ([doubled, count, by_hand], "part 1 of the step .* is .a stencil"),
        ([count, doubled], "the number of the step's parts is 2"),
        ([count, lambda q: {"q": 3 * q}, by_hand], "part 2 of the step"),
        ([count, doubled, lambda domain: domain.apply(doubled)], "checksum of your step's code in part 3"),
    ],
)
def test_a_run_whose_step_was_edited_is_refused(tmp_path, edited, phrase):
    run(model_of([count, doubled, by_hand]), tmp_path / "a.h5", 1)
    with pytest.raises(oh.Error, match=phrase):
        run(model_of(edited), tmp_path / "a.h5", 2)
    assert run(model_of([count, doubled, by_hand_with_words]), tmp_path / "a.h5", 2)


def test_what_own_python_calls_is_compared_and_its_numbers_are_warned_of(tmp_path, capsys, nothing_said_yet):
    def model(inner, times):
        return model_of(lambda domain: domain.apply(inner, steps=times))

    run(model(count, 2), tmp_path / "a.h5", 1)
    with pytest.raises(oh.Error, match="checksum of your step's code"):
        run(model(doubled, 2), tmp_path / "a.h5", 2)
    run(model(count, 2), tmp_path / "a.h5", 2)
    assert "another value" not in capsys.readouterr().err
    run(model(count, 3), tmp_path / "a.h5", 3)
    assert "another value of times in <lambda>: it is 3, and was 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    "make",
    [
        lambda domain, n: np.full(3, n),
        lambda domain, n: [n] * 99,
        lambda domain, n: oh.Points(domain, [[n, 1]]),
        lambda domain, n: oh.Points(domain, [[1, 1]]).inject("q", n),
        lambda domain, n: oh.Elliptic(domain["q"], shift=n),
        lambda domain, n: oh.Elliptic(domain["q"], shift=n).solving(1.0),
    ],
)
def test_another_array_source_or_solver_in_own_python_is_warned_of(tmp_path, capsys, nothing_said_yet, make):
    def go(number, until):
        domain = oh.Domain(grid(4, 3), device="cpu")
        domain.field("q")
        thing = make(domain, number)
        run(oh.Model(domain, step=lambda: thing is None), tmp_path / "a.h5", until)
        return capsys.readouterr().err

    assert "another value" not in go(1.0, 1) + go(1.0, 2)
    assert "another value of thing" in go(2.0, 3)


def test_a_step_without_dt_advances_by_its_own_length():
    (model := model_of(count, stable_step=0.5)).advance(steps=3)
    model.advance(), model.advance(0.5), model.advance(2.0, steps=1)
    with pytest.raises(oh.Error, match=r"advance\(100\) would take one step"):
        model.advance(100)
    assert (model.steps, model.time, model.domain["q"].max()) == (6, 4.5, 6)
    with pytest.raises(oh.Error, match="step takes dt"):
        model_of(smooth, stable_step=0.1).advance(steps=3)


@pytest.mark.parametrize("step", [lambda q, g: {"q": q + g[0]}, lambda q, g: {"q": q + g}])
def test_a_function_of_time_that_gives_an_array_is_refused(step):
    with pytest.raises(oh.Error, match="g is a function of time, and so one number"):
        model_of(step, scalars={"g": lambda time: np.array([time, 1.0])}).advance()


SCRIPT = """
import sys, oceanhalo as oh
domain = oh.Domain(oh.Grid(x=oh.Axis(4)))
q = domain.field("q")
class Helper:
    def amount(self, word): return word in {"a", "b", "c", "d"}
helper, calls = Helper(), 0
def mine():
    global calls
    calls += 1
    q.interior += sum(helper.amount(word) for word in "abz")
model = oh.Model(domain, step=mine)
oh.Simulation(model, output=oh.Output("a.h5", every=1, resume=True)).run(float(sys.argv[1]))
print(q.max(), calls)
"""


def test_the_code_has_one_checksum_in_every_process(tmp_path):
    launch.succeed("-c", SCRIPT, 2, cwd=tmp_path, PYTHONHASHSEED=1)
    resumed = launch.succeed("-c", "\n\n" + SCRIPT, 5, cwd=tmp_path, PYTHONHASHSEED=2)
    assert resumed.stdout.split() == ["10.0", "3"] and "another value" not in resumed.stderr
    edited = launch.run("-c", SCRIPT.replace("word in {", "word not in {"), 6, cwd=tmp_path)
    assert "checksum of your step's code" in edited.stderr
