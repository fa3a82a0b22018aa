import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid
from tests.support.folders import shared_folder


def clock(**options):
    """q is the time."""
    domain = oh.Domain(grid(4), device="cpu")
    domain.field("q")
    return oh.Model(domain, lambda q: {"q": 1 + 0 * q}, stepper="euler", **options)


def test_round_off_neither_doubles_nor_drops_a_frame(tmp_path):
    model = clock()
    assert oh.Simulation(model, dt=0.1, output=oh.Output(tmp_path / "q.h5", every=0.3)).run(until=30)
    found = oh.inspect(tmp_path / "q.h5")
    assert (found["frames"], found["finished"], model.steps, model.time) == (101, True, 300, 30)


def test_only_frames_and_the_end_shorten_a_step(tmp_path):
    output = oh.Output(tmp_path / "q.h5", every=2.5, checkpoint_every=0.7)
    simulation, each, timed, counted = oh.Simulation(clock(), dt=1.0, output=output), [], [], []
    simulation.every(lambda s: each.append(s.model.time), steps=1)
    simulation.every(lambda s: timed.append(s.model.time), time=1.7)
    simulation.every(lambda s: counted.append(s.model.steps), steps=3)
    simulation.run(until=5.2)
    assert (each, timed, counted) == ([1, 2, 2.5, 3.5, 4.5, 5, 5.2], [2, 3.5, 5.2], [3, 6])
    assert simulation.model.domain["q"].max() == pytest.approx(5.2)


def test_the_step_is_chosen_anew_every_so_many_steps():
    asked = []
    model = clock(stable_step=lambda: asked.append(model.steps) or 2.0 / len(asked))
    oh.Simulation(model, cfl=0.5, cfl_every=4).run(until=7)
    assert (asked, model.steps, model.time) == ([0, 4, 8], 11, 7)


def test_a_collapsing_step_stops_the_run():
    model = clock(stable_step=lambda: 0.1**model.steps)
    with pytest.raises(oh.Error, match=r"At step \d .* collapsed from 1 s .* q reaches 1.11 at x = 0.5"):
        oh.Simulation(model, cfl_every=1).run(until=10)


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: oh.Simulation(clock()).run(until=1), "Pass dt="),
        (lambda: oh.Simulation(clock(), dt=1).run(until=-1), "absolute time"),
        (lambda: oh.Simulation(clock(), output="q.h5"), "oh.Output"),
        (lambda: oh.Simulation(clock(), dt=1).every(print), "one of steps and time"),
        (
            lambda: oh.Simulation(clock(), dt=1, output=oh.Output("q.h5", every=1, fields=["Q"])).run(1),
            "choices are: q",
        ),
        (
            lambda: oh.Simulation(clock(), dt=1, output=oh.Output("/no/folder/q.h5", every=1)).run(1),
            "cannot be written",
        ),
    ],
)
def test_bad_runs_are_refused(call, phrase):
    with pytest.raises(oh.Error, match=phrase):
        call()


def test_a_log_gets_plain_lines(capsys, monkeypatch):
    monkeypatch.delenv("OCEANHALO_QUIET", raising=False)
    oh.Simulation(clock(), dt=0.5).run(until=3)
    assert "100%: time 3 s, step 6, dt 0.5 s, 0:00:00 left\n" in capsys.readouterr().err


@pytest.mark.ranks(3)
@pytest.mark.backends("cpu", "staged")
def test_a_nan_on_one_rank_stops_all_and_is_placed(job):
    model = oh.Diffusion(job.domain(grid(12, 9), layout="1x3"))
    simulation, spoilt = oh.Simulation(model, cfl_every=5), np.zeros((9, 12))
    spoilt[7, 10] = np.nan
    simulation.every(lambda _: model.set(T=spoilt), steps=10)
    with pytest.raises(
        oh.Error, match=r"By step 10 .* T is not finite, first at x = 10.5 \(index 10\), y = 5.25 \(index 7\)"
    ):
        simulation.run(until=100)


def test_the_step_is_chosen_anew_after_an_edit():
    model = oh.Diffusion(oh.Domain(oh.Grid(x=oh.Axis(16), y=oh.Axis(16)), device="cpu"))
    simulation = oh.Simulation(model)
    simulation.run(1)
    model.scalars["diffusivity"] = 2.0
    simulation.run(2)
    assert simulation.dt == model.stable_step() == 0.1125


@pytest.mark.parametrize("name", ["eta", "u", "v", "dye"])
def test_a_nan_in_any_field_of_a_sea_is_placed_when_the_step_is_next_chosen(name):
    domain = oh.Domain(oh.Grid(x=oh.Axis(16), y=oh.Axis(16)), device="cpu")
    model, _ = oh.ShallowWater(domain, bed=-1.0), domain.field("dye")
    model.add(lambda dye: {"dye": -dye})
    simulation = oh.Simulation(model, cfl_every=4)
    simulation.every(lambda _: domain[name].interior.__setitem__((5, 7), float("nan")), steps=4)
    with pytest.raises(oh.Error, match=rf"By step 4 .* {name} is not finite, first at x = .*index 7"):
        simulation.run(10)


def test_values_per_step_are_refused_since_each_batch_would_repeat_them():
    model = clock()
    model.add(lambda push: {"q": push}, push=oh.per_step(range(4)))
    with pytest.raises(oh.Error, match="function of time"):
        oh.Simulation(model, dt=1.0, cfl_every=4).run(until=8)


def test_a_callback_that_takes_no_simulation_is_refused_at_once():
    with pytest.raises(oh.Error, match="called with the simulation"):
        oh.Simulation(clock(), dt=1.0).every(lambda: None, steps=10**6)


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu")
def test_wrong_budgets_are_refused_on_all_ranks(job):
    model = oh.Diffusion(job.domain(grid(5)))
    model.set(T=1.0)
    with shared_folder(job) as folder:
        for budgets, phrase in [
            ({"heat": model.T}, "numbers by name"),
            ({"T": 1.0}, "already has a variable T"),
            ({"x": 1.0}, "already has a variable x"),
            ({"heat": model.T.interior.sum()}, "from rank to rank"),
        ]:
            model.budgets = budgets.copy
            with pytest.raises(oh.Error, match=phrase):
                oh.Simulation(model, output=oh.Output(folder / "a.h5", every=1)).run(1)


@pytest.mark.parametrize(("options", "phrase"), [({"path": None}, "name a file"), ({"units": "K"}, "by field")])
def test_wrong_output_options_are_refused(options, phrase):
    with pytest.raises(oh.Error, match=phrase):
        oh.Output(**{"path": "a.h5", "every": 1} | options)
