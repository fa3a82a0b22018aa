"""A Model whose step injects and records: its wavelet follows the steps, and its records outlive a checkpoint."""

import h5py
import numpy as np
import pytest

import oceanhalo as oh
from tests.support.checks import grid, noise
from tests.support.folders import shared_folder

WAVELET = noise((12, 1))


def wave(p, before, dt):
    curvature = p.at(x=1) + p.at(x=-1) + p.at(y=1) + p.at(y=-1) - 4 * p
    return {"p": 2 * p - before + dt * dt * curvature, "before": p}


def shot(domain, kind="listed", wavelet=WAVELET, place=5.9):
    """Returns the step's parts, and its record."""
    domain.field("p"), domain.field("before")
    source = oh.Points(domain, [[place, 3.3]]).inject("p", wavelet)
    traces = oh.Points(domain, [[6.1, 3.6], [3.0, 2.0]]).record("p")
    return [wave, source, traces if kind == "listed" else lambda: domain.apply(traces)], traces


def run(domain, path, until, every=1.0, **options):
    step, traces = shot(domain, **options)
    output = oh.Output(path, every=every, resume=True)
    oh.Simulation(oh.Model(domain, step=step), dt=0.25, output=output, progress=False).run(until)
    return traces.values


def alone():
    return oh.Domain(grid(12, 10), device="cpu")


@pytest.mark.ranks(2)
@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("kind", ["listed", "in own Python"])
@pytest.mark.slow
def test_records_resume_on_another_layout_with_the_bits_of_one_apply(job, kind):
    step, expected = shot(plain := job.alone(grid(12, 10)))
    plain.apply(step, steps=12, dt=0.25)
    with shared_folder(job) as folder:
        for layout, until in (("2x1", 0), ("1x2", 1), ("2x1", 3)):
            values = run(job.domain(grid(12, 10), layout=layout), folder / "a.h5", until, kind=kind)
    np.testing.assert_array_equal(values, expected.values, strict=True)
    assert values[-1].all()


def test_a_source_that_is_a_function_gets_each_steps_time():
    step, traces = shot(domain := alone(), wavelet=lambda time: WAVELET[round(4 * time)])
    listed, expected = shot(plain := alone())
    model = oh.Model(domain, step=step)
    model.advance(0.25, 5), model.advance(0.25, 7)
    plain.apply(listed, steps=12, dt=0.25)
    np.testing.assert_array_equal(traces.values, expected.values)


@pytest.mark.parametrize("change", [{"wavelet": 2 * WAVELET}, {"place": 5.0}])
def test_another_source_is_refused(tmp_path, change):
    run(alone(), tmp_path / "a.h5", 1)
    with pytest.raises(oh.Error, match=r"cannot resume.* part 2 of the step"):
        run(alone(), tmp_path / "a.h5", 2, **change)


def test_a_damaged_record_is_refused(tmp_path):
    run(alone(), tmp_path / "a.h5", 1)
    with h5py.File(tmp_path / "a.checkpoint.h5", "r+") as file:
        file["records/0"][2, 0] += 1
    with pytest.raises(oh.Error, match="damaged"):
        run(alone(), tmp_path / "a.h5", 2)


def test_a_shortened_step_is_warned_of(tmp_path, capsys, nothing_said_yet):
    run(alone(), tmp_path / "even.h5", 1)
    assert "shortened" not in capsys.readouterr().err
    run(alone(), tmp_path / "uneven.h5", 1, every=0.6)
    assert "a step was shortened" in capsys.readouterr().err


def test_a_run_that_is_longer_than_its_wavelet_is_refused_before_it_steps(tmp_path):
    with pytest.raises(oh.Error, match="have 12 rows"):
        run(domain := alone(), tmp_path / "a.h5", 4)
    assert domain["p"].max() == 0 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("short", "longer", "changed"),
    [
        (WAVELET[:4], WAVELET, WAVELET * (np.arange(12) != 3)[:, None]),
        (oh.Series([0, 0.75], [1, 4]), oh.Series([0, 0.75, 3], [1, 4, 9]), oh.Series([0, 0.75, 3], [1, 5, 9])),
    ],
)
def test_a_source_may_be_extended_for_the_steps_to_come(tmp_path, short, longer, changed):
    run(alone(), tmp_path / "a.h5", 1, wavelet=short)
    with pytest.raises(oh.Error, match="the source in part 2 of the step up to time 1 has changed"):
        run(alone(), tmp_path / "a.h5", 3, wavelet=changed)
    resumed, whole = (run(alone(), tmp_path / name, 3, wavelet=longer) for name in ("a.h5", "b.h5"))
    np.testing.assert_array_equal(resumed, whole)


def test_a_source_function_is_called_once_for_each_step(tmp_path):
    times = []
    run(alone(), tmp_path / "a.h5", 1, wavelet=lambda time: times.append(time) or 1.0)
    assert times == [0, 0.25, 0.5, 0.75]


@pytest.mark.parametrize("held", ["in a long list", "as an attribute", "as a scalar", "out of sight"])
def test_a_record_in_own_python_is_kept_or_warned_of(tmp_path, capsys, nothing_said_yet, held):
    def go(until):
        (domain := alone()).field("q")
        traces = (points := oh.Points(domain, [[3, 3]])).record("q")
        many, hidden = [None] * 70 + [traces], {traces}
        own = {
            "in a long list": lambda: domain.apply(many[-1]),
            "as an attribute": lambda model: domain.apply(model.traces),
            "as a scalar": lambda given: domain.apply(given),
            "out of sight": lambda: domain.apply(list(hidden)),
        }
        step = [lambda q: {"q": q + 1}, own[held], lambda: domain.apply(points.record("q"))]
        model = oh.Model(domain, step=step, scalars={"given": traces} if held == "as a scalar" else {})
        model.traces = traces
        oh.Simulation(model, output=oh.Output(tmp_path / "a.h5", every=1, resume=True), progress=False).run(until)
        return traces.values.ravel().tolist()

    go(2)
    assert ("checkpoints do not hold" in capsys.readouterr().err) == (held == "out of sight")
    assert go(4) == pytest.approx([3, 4] if held == "out of sight" else [1, 2, 3, 4])
