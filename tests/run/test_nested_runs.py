"""Nests on several ranks, and through stops and restarts."""

import json
import shutil
import signal

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from oceanhalo.run import loop
from tests.support.checks import layouts


def bed(x, y):
    return -12 + x / 150 + np.sin(y / 170)


def family(domain=oh.Domain, depth=-12.0, stepper="ab3"):
    def grid(x, y, cell):
        return domain(oh.Grid(**{a: oh.Axis(round((b[1] - b[0]) / cell), bounds=b) for a, b in (("x", x), ("y", y))}))

    edges = {"west": oh.Driven(lambda y, time: 0.3 * np.sin(time / 9 + y / 500))}
    ocean = oh.ShallowWater(grid((0, 2400), (0, 1600), 200), bed=depth, edges=edges, stepper=stepper)
    bay = oh.Inundation(grid((200, 2200), (200, 1400), 100), bed=bed, edges=oh.Nest(ocean, name="bay"))
    harbour = oh.Inundation(grid((500, 2000), (500, 1100), 50), bed=bed, edges=oh.Nest(bay, name="harbour"))
    ocean.displace(lambda x: 0.2 * np.cos(x / 700))
    return ocean, bay, harbour


def checksums(models):
    return [(each.time, each.steps, each.eta.checksum(), each.u.checksum()) for each in models]


def simulation(model, path, every=50.0, nests=()):
    return oh.Simulation(model, output=oh.Output(path, every=every, resume=True), progress=False, nests=nests)


def together(models, folder):
    ocean, bay, harbour = models
    inner = simulation(harbour, folder / "harbour.h5", 30.0)
    return simulation(ocean, folder / "ocean.h5", nests=[simulation(bay, folder / "bay.h5", nests=[inner])]), inner


def stop_at(run, steps):
    run.every(lambda run: run.model.steps == steps and signal.raise_signal(signal.SIGUSR1), steps=1)
    return run


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("layout", layouts("2x2"))
@pytest.mark.slow
def test_three_levels_have_the_same_bits_on_any_layout(job, layout):
    found = []
    for domain in (lambda grid: job.domain(grid, layout=layout), job.alone):
        models = family(domain, stepper="rk3")
        oh.Simulation(models[-1], progress=False).run(25.0)
        found.append(checksums(models))
    assert found[0] == found[1] and models[-1].u.max() > 0


@pytest.mark.slow
def test_a_nest_resumes_with_its_parents_to_the_same_bits(tmp_path, monkeypatch):
    simulation((whole := family())[-1], tmp_path / "whole.h5").run(150.0)
    monkeypatch.setattr(loop, "_ROUND_STEPS", 1)
    monkeypatch.setattr(loop, "_SECONDS_PER_BATCH", 0.0)
    assert not stop_at(simulation(family()[-1], tmp_path / "h.h5"), 17).run(100.0)
    with pytest.raises(oh.Error, match=r"bed of the ShallowWater that runs with it is -13\.0"):
        simulation(family(depth=-13.0)[-1], tmp_path / "h.h5").run(100.0)
    simulation(family()[-1], tmp_path / "h.h5").run(100.0)
    simulation((resumed := family())[-1], tmp_path / "h.h5").run(150.0)
    assert checksums(resumed) == checksums(whole)
    assert oh.first_difference(tmp_path / "h.h5", tmp_path / "whole.h5") is None


@pytest.mark.slow
def test_outputs_at_all_levels_resume_after_a_kill_between_two_checkpoints(tmp_path):
    (tmp_path / "whole").mkdir()
    together(whole := family(), tmp_path / "whole")[0].run(120.0)
    for steps in (9, 40):
        outer, inner = together(family(), tmp_path)
        stop_at(inner, steps)
        assert not outer.run(120.0)
        (checkpoint,) = tmp_path.glob("ocean*checkpoint*")
        shutil.copy(*(checkpoint, tmp_path / "older")[:: 1 if steps == 9 else -1])
    assert together(resumed := family(), tmp_path)[0].run(120.0)
    assert checksums(resumed) == checksums(whole)
    for name in ("ocean.h5", "bay.h5", "harbour.h5"):
        assert oh.first_difference(tmp_path / name, tmp_path / "whole" / name) is None
    with h5py.File(tmp_path / "ocean.h5") as file:
        outlines = json.loads(file.attrs["run"])["nests"]
    assert [(each["name"], min(each["x"]), max(each["y"])) for each in outlines] == [
        ("bay", 200, 1400),
        ("harbour", 500, 1100),
    ]
    for lost in tmp_path.glob("harbour*"):
        lost.unlink()
    with pytest.raises(oh.Error, match="its parent has kept its sides only from"):
        together(family(), tmp_path)[0].run(150.0)


@pytest.mark.slow
def test_a_parent_that_ran_first_keeps_its_nests_sides_through_a_restart(tmp_path):
    def in_turn(folder, *untils):
        folder.mkdir(exist_ok=True)
        for until in untils:
            ocean, bay, _ = family()
            simulation(ocean, folder / "ocean.h5").run(until)
            simulation(bay, folder / "bay.h5").run(until)
        return checksums([ocean, bay])

    assert in_turn(tmp_path / "broken", 50.0, 100.0) == in_turn(tmp_path / "whole", 100.0)


@pytest.mark.slow
def test_a_nest_of_a_file_resumes_only_with_the_frames_that_it_has_used(tmp_path):
    def nest(until, name="nest.h5"):
        grid = oh.Grid(x=oh.Axis(10, bounds=(500, 1500)), y=oh.Axis(6, bounds=(500, 1100)))
        model = oh.Inundation(oh.Domain(grid), bed=bed, edges=oh.Nest(tmp_path / "ocean.h5"))
        simulation(model, tmp_path / name, 20.0).run(until)
        return checksums([model])

    simulation(family()[0], tmp_path / "ocean.h5", 2.0).run(60.0)
    nest(20.0)
    assert nest(60.0) == nest(60.0, "whole.h5")
    output = oh.Output(tmp_path / "ocean.h5", every=2.0, overwrite=True)
    oh.Simulation(family(depth=-13.0)[0], output=output, progress=False).run(80.0)
    with pytest.raises(oh.Error, match="the data of the nest's parent up to time 60 has changed"):
        nest(80.0)
